package gpulog

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
)

// Each log here follows a format string in a runtime's or driver's source, or the shape of a public report.
var formCases = []struct{ name, text, want string }{
	{"HIP and ROCr report one fault", `step 9: 84%|██▍ | 101/120 [02:05<00:21]Warning: Queue error - HSA_STATUS_ERROR_MEMORY_FAULT
VGPU(0x57a0388ccc30) hang analysis:
SWq=0x7f41de348000, HWq=0x7f41d6c00000, id=1, priority=1,
Dispatch Header = 0xb02 (type=2, barrier=1, acquire=1, release=1),
grid=[6144, 1, 1], workgroup=[128, 1, 1]
:0:rocdevice.cpp :3905: 53892590555 us:  Memory Fault Error [host: n01, GPU index: 2,
  faulting addr: 0x7fb3edc00000, kernel: gather<float[4]>]
Memory access fault by GPU node-4 (Agent handle: 0x1) on address 0x7fb3edc00000(may not be exact address). Reason: Unknown.
GPU coredump: handler exited with error (status: 1)
GPU core dump failed`,
		`{"runtime":[{"fault":"memory_violation","host":"n01","gpu_index":2,"node":4,"address":"0x7fb3edc00000","imprecise":true,"uptime":53892.590555,
		"kernel":"gather<float[4]>","dispatch":{"grid":[6144,1,1]},"dump_error":"handler exited with error (status: 1)","interleaved":false}]}`},
	{"the address tells unprefixed processes apart", `Memory Fault Error [host: n01, GPU index: 0, faulting addr: 0x5000000, kernel: a]
Memory Fault Error [host: n01, GPU index: 1, faulting addr: 0x6000000, kernel: b]
Memory access fault by GPU node-2 (Agent handle: 0x1) on address 0x5000000. Reason: Unknown.
Memory access fault by GPU node-3 (Agent handle: 0x1) on address 0x6000000. Reason: Unknown.
GPU core dump created: gpucore.77`,
		`{"runtime":[{"kernel":"a","node":2,"interleaved":false},{"kernel":"b","node":3,"interleaved":true}]}`},
	{"prefixes keep ranks apart", `3: k.hip:9: f(): Device-side assertion ` + "`i < n'" + ` failed.
4: Kernel Name: _Z1gv
4: VGPU=0x1 SWq=0x2, HWq=0x4000, id=1
3: Callback: Queue 0x3000 aborting with error : HSA_STATUS_ERROR_EXCEPTION: text. code: 0x1016
4: Callback: Queue 0x4000 aborting with error : HSA_STATUS_ERROR_OUT_OF_RESOURCES: text. Code: 0x1008 Available Free mem : 0 MB`,
		`{"runtime":[{"rank":3,"fault":"abort","kernel":null,"assertion":{"file":"k.hip","function":"f()"}},{"rank":4,"fault":"out_of_resources","code":"0x1008","kernel":"_Z1gv"}]}`},
	{"ECC", "HW Exception by GPU node-3 (Agent handle: 0x1) reason :ECC", `{"runtime":[{"fault":"hardware_error","reason":"ECC"}]}`},
	{"async error", "Queue at 0x7f00 inactivated due to async error:\n\tHSA_STATUS_ERROR_INVALID_ISA: text.",
		`{"runtime":[{"fault":"invalid_isa","queue":"0x7f00","status":"HSA_STATUS_ERROR_INVALID_ISA"}]}`},
	{"old OpenMP", "AMDGPU fatal error 1: Memory access fault by GPU 8 (agent 0x5) at virtual address (nil). Reasons: Page not present or supervisor privilege",
		`{"runtime":[{"node":8,"address":"0x0","reason":"Page not present or supervisor privilege"}]}`},
	{"two on a line", "Memory access fault by GPU node-1 (Agent handle: 0x1) on address 0x1000. Reason: Unknown.Memory access fault by GPU node-2 (Agent handle: 0x1) on address 0x2000. Reason: Host access only.",
		`{"runtime":[{"node":1,"reason":"Unknown"},{"node":2,"address":"0x2000","reason":"Host access only"}]}`},
	{"progress bar", "0: start\n7: 1%|\r 2%|\r 3%|Memory access fault by GPU node-1 (Agent handle: 0x1) on address 0x1000. Reason: Unknown.\n",
		`{"runtime":[{"rank":7,"log_line":2}],"lines":2}`},
	{"only a dump line", "GPU core dump skipped because PC Sampling active", `{"runtime":[{"fault":"none","dump_error":"GPU core dump skipped because PC Sampling active"}]}`},
	{"CUDA asserts fold, and PyTorch's error joins them", "a/Index.cu:1308: select: block: [5,0,0], thread: [32,0,0] Assertion `i < n` failed.\n" +
		"a/Index.cu:1308: select: block: [5,0,0], thread: [33,0,0] Assertion `i < n` failed.\nRuntimeError: CUDA error: device-side assert triggered\n  what():  CUDA error: device-side assert triggered",
		`{"runtime":[{"fault":"abort","vendor":"nvidia","assertion":{"file":"a/Index.cu","line":1308,"function":"select","expression":"i < n","thread":[32,0,0],"reports":2}}]}`},
	{"CUDA's dump", "[05:23:08.8] coredump: Detected an exception of type CUDBG_EXCEPTION_WARP_ILLEGAL_ADDRESS (14)\n[05:23:08.8] coredump:   - Device: 1\n" +
		"[05:23:08.8] coredump:   #0\t0x7ff5177ac3c0\t_Z1kv\n[05:23:08.8] coredump: Writing ELF file to /d/core",
		`{"runtime":[{"fault":"memory_violation","gpu_index":1,"kernel":"_Z1kv","dump_file":"/d/core","time":"2026-01-10T05:23:08.8Z"}]}`},
	{"the sanitizer's reports fold by instruction", strings.Repeat(`========= Invalid __global__ read of size 4 bytes
=========     at float ns::load<(int)2>(const float *)+0x490 in /src/a b/k.cuh:18
=========     by thread (1,0,0) in block (5,0,0)
=========     Access at 0x7f0000001360 is out of bounds
=========     and is 1 bytes after the nearest allocation at 0x7f0000000a00 of size 2400 bytes
=========         Device Frame: blur(float *, int)+0xc0 in /src/k.cu:40
=========     Saved host backtrace up to driver entry point at kernel launch time
=========         Host Frame: main in k.cu:68 [0xab50] in app
=========
========= Invalid __shared__ write of size 16 bytes
=========     at sum(int *)+0x20
=========     by thread (2,0,0) in block (0,0,0)
=========     Address 0x8 is misaligned
`, 200) + `========= Program hit cudaErrorLaunchFailure (error 719) due to "unspecified launch failure" on CUDA API call to cudaDeviceSynchronize.`,
		`{"runtime":[{"fault":"memory_violation","vendor":"nvidia","kernel":"blur(float *, int)","address":"0x7f0000001360",
		"reason":"out of bounds and is 1 bytes after the nearest allocation at 0x7f0000000a00 of size 2400 bytes",
		"bad_access":{"space":"global","kind":"read","size":4,"function":"float ns::load<(int)2>(const float *)","file":"/src/a b/k.cuh","line":18,"thread":[1,0,0],"block":[5,0,0],"reports":200}},
		{"fault":"misaligned_address","kernel":"sum(int *)","address":null,"bad_access":{"space":"shared","address":"0x8","file":null,"reports":200}}]}`},
	{"the sanitizer's older forms, from two ranks at once", `0: ========= Invalid __global__ write of size 4
1: ========= Invalid __global__ atomic of size 8 bytes
0: =========     at 0x00001570 in /src/f.cuh:99:ns::push(Graph*, int)
1: =========     at 0x3b0 in void ns::add<long>(long*)
0: =========     by thread (0,0,0) in block (1,0,0)
0: =========     Address 0x00000010 is out of bounds
0: =========     Device Frame:/src/main.cu:83:walk(Graph*) (walk(Graph*) : 0x107d0)
1: =========     by thread (7,0,0) in block (0,0,0)`,
		`{"runtime":[{"rank":0,"kernel":"walk(Graph*)","address":"0x10","bad_access":{"function":"ns::push(Graph*, int)","file":"/src/f.cuh","line":99}},
		{"rank":1,"kernel":"void ns::add<long>(long*)","bad_access":{"kind":"atomic","line":null,"thread":[7,0,0]}}]}`},
	{"the sanitizer's other findings are no GPU faults", "========= Uninitialized __global__ memory read of size 4 bytes\n=========     at k()+0x10\n========= ERROR SUMMARY: 1 error",
		`{"runtime":[]}`},
	{"HCC, but not its failure to start", "### HCC STATUS_CHECK Error: HSA_STATUS_ERROR_OUT_OF_RESOURCES (0x1008) at file:mcwamp_hsa.cpp line:27\n" +
		"### HCC STATUS_CHECK Error: HSA_STATUS_ERROR_INVALID_ISA (0x100f) at file:mcwamp_hsa.cpp line:11",
		`{"runtime":[{"fault":"invalid_isa","status":"HSA_STATUS_ERROR_INVALID_ISA","log_line":2}]}`},
	{"PyTorch's error alone", "[rank2]: torch.AcceleratorError: HIP error: an illegal memory access was encountered", `{"runtime":[{"fault":"memory_violation","rank":2}]}`},
	{"a waiting rank", "[rank9]:[E109 10:00:00.5 ProcessGroupNCCL.cpp:632] [Rank 1] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=41, OpType=ALLREDUCE, NumelIn=1)",
		`{"runtime":[{"fault":"collective_timeout","rank":9,"sequence":41,"collective":"ALLREDUCE","time":"2026-01-09T10:00:00.5Z"}]}`},
	{"under torchrun, srun's labels are no ranks", "2: " + faultLineText + "1: [rank9]: RuntimeError: HIP error: unspecified launch failure",
		`{"runtime":[{"rank":null,"label":"task 2"},{"rank":9}]}`},
	{"what() repeats a rank's error", `[rank4]: [Rank 0] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=7, OpType=BROADCAST)
[rank5]: RuntimeError: CUDA error: misaligned address
  what():  [PG 1 Rank 0] terminated with exception: [Rank 0] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=7, OpType=BROADCAST)
  what():  CUDA error: misaligned address
9:   what():  CUDA error: misaligned address`, `{"runtime":[{"rank":4},{"rank":5},{"rank":9}]}`},
	{"OpenMP's first forms", "[GPU Memory Error] Addr: 0x5000000 Reason: No Idea!\n" +
		"Memory access fault by GPU node-2 (Agent handle: 0x1) on address 0x5000000. Reason: Unknown.\n" +
		"1: [GPU Memory Error] Addr: 0x6000000 Reason: No Idea!\n2: [rtl.cpp:30] GPU error in queue 0x7f00 41",
		`{"runtime":[{"node":2,"reason":"Unknown"},{"address":"0x6000000"},{"fault":"aperture_violation","code":"0x29","queue":"0x7f00"}]}`},
	{"errors by their names", "0: RuntimeError: HIP error: hipErrorLaunchFailure\n1: CUDA error: cudaErrorAssert\n2: failed to sync: CUDA_ERROR_LAUNCH_FAILED",
		`{"runtime":[{"fault":"unknown"},{"fault":"abort"},{"fault":"unknown"}]}`},
	{"HIP's prefix with a path", ":0:/src/clr/rocdevice.cpp:26: 1500000 us: [pid:77 tid:0x7f] Callback: Queue 0x7f00 aborting with error : HSA_STATUS_ERROR_EXCEPTION: text. code: 0x1016",
		`{"runtime":[{"pid":77,"uptime":1.5}]}`},
	{"an assert cut into by another", "a.cu:25: sum: block: [0,0,0], thread: [0a.cu:25: sum: block: [0,0,0], thread: [1,0,0] Assertion `t >= 0` failed.",
		`{"runtime":[{"assertion":{"function":"sum","line":25}}]}`},
	{"a runner's JSON", `{"data": "[rank3]: HIP error: unspecified launch failure\n", "pipe": "stderr"}`, `{"runtime":[{"rank":3}]}`},
	{"gfx8 under Linux 4.4", `[15.107] amdgpu 0000:01:00.0: GPU fault detected: 146 0x0000480c
[15.108] amdgpu 0000:01:00.0:   VM_CONTEXT1_PROTECTION_FAULT_ADDR   0x00000010
[15.108] amdgpu 0000:01:00.0:   VM_CONTEXT1_PROTECTION_FAULT_STATUS 0x0204800C
[15.109] VM fault (0x0c, vmid 1) at page 16, read from 'TC4' (0x54433400) (72)`, `{"driver":[{"device":"0000:01:00.0","client":"TC4","access":"read"}]}`},
	{"vmid 0", "amdgpu 0000:03:00.0: [gfxhub] page fault (src_id:0 ring:153 vmid:0 pasid:0)",
		`{"driver":[{"meaning":"The GPU touched a page that it may not. The fault is in the driver's own address space (vmid 0), so suspect it or the firmware before the program."}]}`},
	{"other Xid lines", `NVRM: Xid (PCI:0000:01:00 GPU-I:03): 94, pid=71, Contained: SM (0x1). RST: No
NVRM: Xid (PCI:0000:02:00): 31, Ch 00000003, engmask 00000101, intr 10000000
NVRM: Xid (PCI:0000:03:00): 145, RLW_RX Nonfatal XC0 i0 Link 0 (0x1)
NVRM: Xid (PCI:0000:04:00): 149, NETIR_LINK_EVT Fatal XC0 i0 Link 00 (0x1)`,
		`{"events":[{"xid":94,"device":"0000:01:00","pid":71},{"fault":"memory_violation"},{"blame":"aftermath"},{"blame":"hardware"}]}`},
	{"what Xid 154 asks for", `NVRM: Xid (PCI:0000:01:00): 154, GPU recovery action changed from 0x0 (None) to 0x2 (Node Reboot Required)
NVRM: Xid (PCI:0000:02:00): 154, GPU recovery action changed from 0x0 (None) to 0x4 (Drain and Reset)
NVRM: Xid (PCI:0000:03:00): 154, GPU recovery action changed from 0x0 (None) to 0x1 (GPU Reset Required)
NVRM: Xid (PCI:0000:03:00): 154, GPU recovery action changed from 0x1 (GPU Reset Required) to 0x0 (None)`,
		`{"events":[{"action":"reboot_node"},{"action":"reset_gpu"},{"action":"restart_job"},{"action":null}]}`},
	{"a reboot has mended what came before it", `NVRM: Xid (PCI:0000:01:00): 79, GPU has fallen off the bus.
NVRM: GPU 0000:01:00.0: GPU has fallen off the bus.
Linux version 6.8.0 (a@b) (gcc)
NVRM: GPU at 0000:02:00.0 has fallen off the bus.`, `{"events":[{"xid":79,"action":"restart_job"},{"device":"0000:02:00.0","action":"reboot_node"}]}`},
	{"switches", `nvidia-nvswitch3: SXid (PCI:0000:c1:00.0): 12028, Non-fatal, Link 32 egress non-posted PRIV error (First)
nvidia-nvswitch3: SXid (PCI:0000:c1:00.0): 12028, Data {0x0, 0x0}
nvidia-nvswitch3: SXid (PCI:0000:c1:00.0): 11001, Fatal, Link 46 ingress invalid command`,
		`{"events":[{"event":"sxid","xid":12028,"action":null,"host":null},{"xid":11001,"unit":"link 46","action":"reboot_node"}]}`},
	{"an Xid cut after its number", "NVRM: Xid (PCI:0000:01:00): 48", `{"events":[{"xid":48}]}`},
	{"a switch's data without its error", "nvidia-nvswitch3: SXid (PCI:0000:c1:00.0): 12028, Data {0x0, 0x0}", `{"events":[{"xid":12028,"action":null}]}`},
	{"a refused call without its Xid", "NVRM: GPU2 check: Reset required [NV_ERR_RESET_REQUIRED] (0x62) returned from f()", `{"events":[{"action":"reset_gpu"}]}`},
	{"a refused call after its Xid", `NVRM: Xid (PCI:0000:01:00): 119, Timeout
NVRM: GPU2 check: Reset required [NV_ERR_RESET_REQUIRED] (0x62) returned from f()`, `{"events":[{"xid":119}]}`},
	{"warnings that call for nothing", `NVRM: GPU1 poll: GSP RM heartbeat timed out
NVRM: discover: Getting peer3's postRxDetLinkMask failed!
amdgpu 0000:03:00.0: amdgpu: Ring sdma0 reset failed`,
		`{"events":[{"event":"heartbeat_timeout","action":null},{"event":"link_discovery_failed","action":null},{"unit":"sdma0","action":null}]}`},
	{"a reset without its first line", "amdgpu 0000:03:00.0: amdgpu: GPU reset succeeded, trying to resume", `{"events":[{"event":"gpu_reset"}]}`},
	{"a reset with it", `amdgpu 0000:03:00.0: amdgpu: GPU reset begin!
amdgpu 0000:03:00.0: amdgpu: GPU reset succeeded, trying to resume`, `{"events":[{"event":"gpu_reset","count":1}]}`},
	{"a wave's interrupt on gfx9", "amdgpu: sq_intr: error, se 1, data 0x100000, sh 0, priv 1, wave_id 0, simd_id 0, cu_id 1, err_type 2",
		`{"events":[{"fault":"memory_violation","action":"fix_program"}]}`},
	{"RAS blocks", `amdgpu 0000:03:00.0: amdgpu: socket: 1, die: 0, 3 new correctable hardware errors detected in umc block
amdgpu 0000:03:00.0: amdgpu: socket: 1, die: 0, 1 uncorrectable hardware errors detected in total in gfx block
amdgpu 0000:03:00.0: amdgpu: GPU reset(1) succeeded!`,
		`{"events":[{"event":"corrected_error","unit":"umc"},{"unit":"gfx","action":"restart_job"},{"event":"reset_succeeded"}]}`},
	{"an exception that ends a rank", `[rank3]: Traceback (most recent call last):
[rank3]:   File "/src/data.py", line 7, in get
[rank3]: KeyError: 'a'
[rank3]: During handling of the above exception, another exception occurred:
[rank3]: Traceback (most recent call last):
[rank3]:   File "/src/train.py", line 30, in step
[rank3]:     raise RuntimeError("CUDA error: misaligned address")
[rank3]:   File "/venv/lib/python3.12/site-packages/numpy/a.py", line 9, in f
[rank3]: ValueError: bad shape`, `{"runtime":[],"notices":[{"rank":3,"summary":"ValueError at train.py:30: bad shape","action":"fix_program"}]}`},
	{"an old ring timeout", "[drm:amdgpu_job_timedout [amdgpu]] *ERROR* ring gfx timeout, last signaled seq=5, last emitted seq=7", `{"events":[{"event":"ring_timeout"}]}`},
	{"another device's error", "4xxx 0000:6b:00.0: Uncorrectable error detected in AE: 0x1", `{"events":[]}`},
	{"srun names a task's host", " 9: " + faultLineText + "17: " + faultLineText + "30: " + faultLineText +
		"srun: error: n02: tasks 8,16-18: Terminated\nsrun: error: n01: task 9: Aborted (core dumped)\nsrun: error: n03: tasks 31-99999999999: Killed",
		`{"runtime":[{"rank":9,"host":"n01"},{"rank":17,"host":"n02"},{"rank":30,"host":null}]}`},
	{"look-alikes", "Kernel Name: saxpy\ncase cudaErrorIllegalAddress:\nrocminfo: HSA_STATUS_ERROR_OUT_OF_RESOURCES\nmisaligned address in the header\nRW: 0x1\nNode: 3\n" +
		"amdgpu 0000:03:00.0: amdgpu: 0 uncorrectable hardware errors detected\nnet_ratelimit: 9 callbacks suppressed\nprintf(\"Memory access fault by GPU node-%u\")",
		`{"runtime":[],"driver":[],"events":[],"suppressed":0}`},
	{"gfx8", `amdgpu 0000:01:00.0: GPU fault detected: 146 0x0000480c for process miner pid 19 thread miner:cs0 pid 21
amdgpu 0000:01:00.0:   VM_CONTEXT1_PROTECTION_FAULT_ADDR   0x00000010
amdgpu 0000:01:00.0:   VM_CONTEXT1_PROTECTION_FAULT_STATUS 0x0204800C
amdgpu 0000:01:00.0: VM fault (0x0c, vmid 1, pasid 32784) at page 16, read from 'TC4' (0x54433400) (72)`,
		`{"driver":[{"pid":19,"address":"0x10000","client":"TC4","access":"read","vmid":1,"permission_faults":null}]}`},
	{"Linux 4.15, decoded by us", "amdgpu 0000:03:00.0: [gfxhub] VMC page fault (src_id:0 ring:24 vm_id:8 pas_id:0)\namdgpu 0000:03:00.0:   at page 0x0000000a1a591000 from 27\namdgpu 0000:03:00.0: VM_L2_PROTECTION_FAULT_STATUS:0x00841051",
		`{"driver":[{"address":"0xa1a591000","vmid":8,"client":"TCP","rw":1,"meaning":"A kernel's vector access wrote to a page that is not mapped."}]}`},
	{"wrapped and quoted in a mail", `> > [ 73.156460] amdgpu 0000:0b:00.0: amdgpu: [mmhub] page fault
> > (src_id:0 ring:0 vmid:6 pasid:32779)
> > [ 73.156470] amdgpu 0000:0b:00.0: amdgpu:  in process Web Process pid 239 thread
> > web:cs0 pid 240)
> > [ 73.156490] amdgpu 0000:0b:00.0: amdgpu:   in page starting at
> > address 0x80011fdf5000 from client 18
> > [ 73.156495] amdgpu 0000:0b:00.0: amdgpu:
> > MMVM_L2_PROTECTION_FAULT_STATUS:0x00641A51
> > [ 73.156500] amdgpu 0000:0b:00.0: amdgpu: Faulty UTCL2 client ID: VCN1 (0xd)
> > Any idea (0x1)?`,
		`{"driver":[{"device":"0000:0b:00.0","hub":"mmhub","vmid":6,"process":"Web Process","pid":239,"tid":240,"address":"0x80011fdf5000","status":"0x00641a51","client":"VCN1"}]}`},
	{"without the GPU's address", "[gfxhub] page fault (src_id:0 ring:24 vmid:8 pasid:1)\n in page starting at address 0x0000000000000000 from client 10\n Faulty UTCL2 client ID: SQC (data) (0xa)\n RW: 0x0",
		`{"driver":[{"device":null,"address":"0x0","client":"SQC (data)","rw":0}]}`},
	{"a cleared status names no client", "amdgpu 0000:03:00.0: VM_L2_PROTECTION_FAULT_STATUS:0x00000000\namdgpu 0000:03:00.0: \t Faulty UTCL2 client ID: CB (0x0)\namdgpu 0000:03:00.0: \t RW: 0x0",
		`{"driver":[{"decoded":false,"access":null}]}`},
	{"a timeout's process is no page fault", "amdgpu 0000:03:00.0: amdgpu: ring gfx_0.0.0 timeout, signaled seq=1, emitted seq=3\namdgpu 0000:03:00.0: amdgpu:  Process game pid 5 thread game pid 6\namdgpu 0000:03:00.0: amdgpu: GPU reset begin!",
		`{"driver":[],"events":[{"event":"ring_timeout"},{"event":"gpu_reset","blame":"aftermath"}]}`},
	{"the journal as JSON", `{"MESSAGE":"amdgpu 0000:03:00.0: amdgpu: 2 uncorrectable hardware errors detected in umc block","_HOSTNAME":"n04","__REALTIME_TIMESTAMP":"1767225600000000"}`,
		`{"events":[{"blame":"hardware","host":"n04","device":"0000:03:00.0","time":"2026-01-01T00:00:00Z"}]}`},
	{"Xid", `Dec 31 23:00:00 n02 kernel: NVRM: Xid (PCI:0000:C1:00): 31, pid=128, name=python3, Ch 0000003b, intr 00000000. MMU Fault: ENGINE GRAPHICS GPCCLIENT_T1_0 faulted @ 0x7f1_0c3c0000. Fault is of type FAULT_PDE ACCESS_TYPE_VIRT_WRITE
NVRM: Xid (PCI:0000:cb:00): 13, pid='<unknown>', name=<unknown>, Graphics Exception: ESR 0x57c730=0xc04000b
NVRM: Xid (PCI:0000:cb:00): 13, pid='<unknown>', name=<unknown>, Graphics SM Warp Exception on (GPC 7, TPC 7, SM 0): Misaligned Address
NVRM: Xid (PCI:0000:cb:00): 79, pid='<unknown>', name=<unknown>, GPU has fallen off the bus.`,
		`{"events":[{"xid":31,"fault":"memory_violation","pid":128,"process":"python3","address":"0x7f10c3c0000","access":"write","device":"0000:c1:00","time":"2025-12-31T23:00:00Z"},
		{"xid":13,"count":2,"fault":"misaligned_address","pid":null,"process":null},{"xid":79,"blame":"hardware"}]}`},
	{"HIP's trace of healthy packets", `:4:rocvirtual.cpp :10: 500 us: [pid:7 tid:0x7f] SWq=0x7f01000, HWq=0x7f02000, id=1, Dispatch Header = 0xb02 (type=2), setup=3, grid=[64, 1, 1], workgroup=[64, 1, 1]
:4:rocvirtual.cpp :11: 501 us: SWq=0x7f01000, HWq=0x7f02000, id=1, BarrierAND Header = 0x1503 (type=3)`, `{"runtime":[]}`},
	{"dispatch blocks that come late, one for each stream", "Callback: Queue 0x4000 aborting with error : HSA_STATUS_ERROR_EXCEPTION: text. code: 0x1016\n" +
		strings.Repeat("Kernel Name: _Z1gv\nVGPU=0x1 SWq=0x2, HWq=0x4000, id=1\n\tgrid=[512, 1, 1], workgroup=[64, 1, 1]\n", 3) +
		"Kernel Name: _Z1hv\nVGPU=0x1 SWq=0x2, HWq=0x5000, id=1",
		`{"runtime":[{"fault":"abort","kernel":"_Z1gv","dispatch":{"grid":[512,1,1]}},{"fault":"unknown","kernel":"_Z1hv"}]}`},
	{"the watchdog names the rank of an error", `[E ProcessGroupNCCL.cpp:9] [Rank 3] NCCL watchdog thread terminated with exception: HIP error: an illegal memory access was encountered
  what():  [PG ID 0 PG GUID 0(default_pg) Rank 12] Process group watchdog thread terminated with exception: CUDA error: misaligned address
  what():  [PG ID 0 PG GUID 0(default_pg) Rank 13] Process group watchdog thread terminated with exception: CUDA error: misaligned address
  what():  [PG ID 4 PG GUID 9 Rank 1] Process group watchdog thread terminated with exception: CUDA error: device-side assert triggered
  what():  [PG 2 Rank 6] Process group watchdog thread terminated with exception: [Rank 6] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=7, OpType=SEND)`,
		`{"runtime":[{"rank":3},{"rank":12},{"rank":13},{"rank":null,"local_rank":1},{"rank":null,"local_rank":6,"sequence":7}]}`},
	{"NCCL names the process", `n-1:70:71 [0] a.cc:5 NCCL WARN Cuda failure 'misaligned address'
n-1:80:81 [1] a.cc:5 NCCL WARN Cuda failure 'misaligned address'`, `{"runtime":[{"host":"n-1","pid":70},{"pid":80}]}`},
	{"but not that of the runtime's message", faultLineText + "n-1:70:71 [0] a.cc:5 NCCL WARN HIP failure 'an illegal memory access was encountered'",
		`{"runtime":[{"node":1,"pid":null}]}`},
	{"an engine quotes its worker", `(Worker_TP1 pid=88) RuntimeError: CUDA error: misaligned address
(EngineCore_DP0 pid=20) RuntimeError: Worker failed with error 'CUDA error: misaligned address`, `{"runtime":[{"pid":88}]}`},
	{"a ring's timeout has its process", `[drm:amdgpu_job_timedout [amdgpu]] *ERROR* ring gfx timeout, signaled seq=1, emitted seq=2
[drm:amdgpu_job_timedout [amdgpu]] *ERROR* Process information: process a b pid 5 thread a:cs0 pid 6
amdgpu 0000:03:00.0: ring comp_1.0.0 timeout, signaled seq=1, emitted seq=2
amdgpu 0000:03:00.0:  Process c pid 7 thread c pid 8
amdgpu 0000:03:00.0: ring sdma0 timeout, signaled seq=1, emitted seq=2
amdgpu 0000:04:00.0:  Process d pid 9 thread d pid 9`, `{"driver":[],"events":[{"process":"a b","pid":5},{"process":"c","pid":7},{"pid":null}]}`},
	{"an error that returns weeks later is no repeat", `2026-01-01T00:00:00Z NVRM: Xid (PCI:0000:01:00): 79, GPU has fallen off the bus.
2026-01-01T00:00:09Z NVRM: Xid (PCI:0000:01:00): 79, GPU has fallen off the bus.
2026-01-20T00:00:00Z NVRM: Xid (PCI:0000:01:00): 79, GPU has fallen off the bus.`, `{"events":[{"count":2},{"count":1,"time":"2026-01-20T00:00:00Z"}]}`},
	{"an Xid names its cause", "NVRM: Xid (PCI:0000:01:00): 45, pid=7,  name=job, Ch 00000001 caused by previous Xid 94",
		`{"events":[{"process":"job","meaning":"The driver cleared away a process's work after an earlier Xid 94. An uncorrectable ECC error was contained: it hit one process."}]}`},
	{"a journal printed newest first", "amdgpu 0000:03:00.0: [gfxhub] page fault (src_id:0 ring:24 vmid:2 pasid:9)\n" + strings.Repeat(`amdgpu 0000:03:00.0:   RW: 0x1
amdgpu 0000:03:00.0:   MAPPING_ERROR: 0x0
amdgpu 0000:03:00.0:   PERMISSION_FAULTS: 0x5
amdgpu 0000:03:00.0: GCVM_L2_PROTECTION_FAULT_STATUS:0x00841050
amdgpu 0000:03:00.0:   in page starting at address 0x0000000007000000 from client 10
amdgpu 0000:03:00.0:  Process job pid 7 thread job pid 8
amdgpu 0000:03:00.0: [gfxhub] page fault (src_id:0 ring:24 vmid:8 pasid:1)
`, 2), `{"driver":[{"vmid":2,"rw":null},{"vmid":8,"pid":7,"address":"0x7000000","access":"write"},{"vmid":8,"pid":7,"address":"0x7000000","access":"write"}]}`},
	{"gfx8 in part", `VM fault (0x02, vmid 3) at page 32, write from 'TC1' (0x544>
amdgpu 0000:01:00.0: GPU fault detected: 147 0x00000402
amdgpu 0000:01:00.0:   VM_CONTEXT1_PROTECTION_FAULT_STATUS 0x03004002`, `{"driver":[{"address":"0x20000","client":"TC1","access":"write"},{"access":"write"}]}`},
	{"more of CUDA's errors", `0: could not wait for the stream: CUDA_ERROR_ILLEGAL_INSTRUCTION
1: failed to copy: CUDA_ERROR_ECC_UNCORRECTABLE
2: CUDA error: operation not supported on global/shared address space
3: CUDA error: invalid program counter`,
		`{"runtime":[{"fault":"illegal_instruction"},{"fault":"hardware_error"},{"fault":"memory_violation"},{"fault":"unknown"}]}`},
	{"a node's number blanked out", "Memory access fault by GPU node-N (Agent handle: 0x1) on address 0x5000000. Reason: Unknown.",
		`{"runtime":[{"node":null,"address":"0x5000000"}]}`},
	{"ranks of a subgroup stay apart", `RuntimeError: CUDA error: misaligned address
  what():  [PG 2 Rank 0] Process group watchdog thread terminated with exception: CUDA error: misaligned address
  what():  [PG 2 Rank 1] Process group watchdog thread terminated with exception: CUDA error: misaligned address`,
		`{"runtime":[{"local_rank":0},{"local_rank":1}]}`},
	{"a stuck watchdog", "[rank6]:[E102 03:04:05.5 a.cpp:1] [PG ID 0 PG GUID 0(default_pg) Rank 6] ProcessGroupNCCL's watchdog got stuck for 90 seconds without making progress\n" +
		"[rank6]: CUDA error: misaligned address", `{"runtime":[{"fault":"unknown","rank":6},{"fault":"misaligned_address"}]}`},
	{"the debug agent", strings.Repeat(`wave_7: pc=0x7f00100d0e8 (kernel_code_entry=0x7f00100d000 <void add<int>(int*)>, kernargs=0x7f00200) (stopped, reason: MEMORY_VIOLATION|FP_INEXACT)
scalar registers:
            s0: f520c000            s1: 00007fd5
Disassembly for function store(int*):
    loaded at: [0x7f00100c000-0x7f00100e070]

/src/add.hip:
55        c[i] = 0;
    0x7f00100d0c4 <+196>:    global_store_dword v[0:1], v2, off

53      }
 => 0x7f00100d0e8 <+232>:    s_waitcnt vmcnt(0)
60      other();
End of disassembly.
`, 500) + "wave_9: pc=0x7f00100d000 (running)\n64 wavefront(s) found in XNACK error state @PC: 0x0000001100E01310",
		`{"waves":[{"count":500,"fault":"memory_violation","kernel":"void add<int>(int*)","function":"store(int*)","function_offset":232,"file":"/src/add.hip","line":53,"instruction":"s_waitcnt vmcnt(0)"},
		{"count":1,"stop_reason":null,"function":null},{"count":64,"fault":"memory_violation","pc":"0x1100e01310"}]}`},
}

func TestForms(t *testing.T) {
	for _, c := range formCases {
		t.Run(c.name, func(t *testing.T) {
			var want object
			if err := json.Unmarshal([]byte(c.want), &want); err != nil {
				t.Fatal(err)
			}
			contains(t, "", asJSON(t, scan(t, c.text)), want)
			// The first lines of a log are read whatever they hold, and later ones only for their anchors.
			alone, later := scan(t, c.text), scan(t, lead+c.text)
			if !slices.Equal(summaries(alone), summaries(later)) || len(alone.Driver) != len(later.Driver) || len(alone.Events) != len(later.Events) || len(alone.Waves) != len(later.Waves) {
				t.Errorf("further down a log it gives %v", asJSON(t, later))
			}
		})
	}
}

const faultLineText = "Memory access fault by GPU node-1 (Agent handle: 0x1) on address 0x7f0000001000. Reason: Unknown.\n"

func TestPrefixes(t *testing.T) {
	for prefix, want := range map[string]string{
		"[default3]:":                           `{"rank":null,"local_rank":3}`,
		"[gpu-a12:3]:[rank19]: ":                `{"host":"gpu-a12","local_rank":3,"rank":19}`,
		"1月 02 03:04:05 n1 kernel: ":            `{"host":"n1","time":null}`,
		"nid0012 17: ":                          `{"host":"nid0012","rank":17}`,
		"[4] start\n[5] ":                       `{"rank":5}`,
		"9: ":                                   `{"rank":null,"label":"9"}`,
		"9: Test command: /bin/k\n8: ok\n9: ":   `{"rank":null}`,
		"[80746] step\n[80747] ":                `{"rank":null}`,
		"3: a\n4: b\n5: c\n6: d\n7: e\n8: ":     `{"rank":null}`,
		"srun: error: n1: task 9: Aborted\n9: ": `{"rank":9,"host":"n1"}`,
		"1: 14: ":                               `{"rank":14}`,
		"9: amrex::Abort::2::":                  `{"rank":2}`,
		"10.0.0.9: kern: warning: [2026-01-02T03:04:05Z]: ": `{"host":"10.0.0.9","time":"2026-01-02T03:04:05Z"}`,
		"[2026-01-02 03:04:05 DP1 ATTN_CP0 TP2 EP2] ":       `{"local_rank":2}`,
		"(Map(Batches(A)) pid=88, ip=10.0.0.4) ":            `{"host":"10.0.0.4","pid":88}`,
		"0: [rank12]: ":                                     `{"rank":12}`,
		"[prterun-n1-9@1,6]<stderr>: ":                      `{"rank":6}`,
		"(Worker_TP3 pid=88) ":                              `{"local_rank":3,"pid":88}`,
		"(Actor pid=88, ip=10.0.0.4) ":                      `{"host":"10.0.0.4","pid":88}`,
		"[2026-01-02 03:04:05 TP2] ":                        `{"local_rank":2,"time":"2026-01-02T03:04:05Z"}`,
		"2026-01-02 03:04:05,250 ":                          `{"time":"2026-01-02T03:04:05.25Z"}`,
		"2026-01-02T03:04:05+0100 ":                         `{"time":"2026-01-02T02:04:05Z"}`,
		"Jan  2 03:04:05 n1 job.sh[7]:":                     `{"host":"n1","pid":7,"time":"2026-01-02T03:04:05Z"}`,
		"[Tue Sep  9 02:30:28 2025] ":                       `{"time":"2025-09-09T02:30:28Z"}`,
		"[1767225600.500] ":                                 `{"time":"2026-01-01T00:00:00.5Z"}`,
		"ERROR 01-02 03:04:05 ":                             `{"time":"2026-01-02T03:04:05Z"}`,
		"[E102 03:04:05.900000001 a.cpp:7] ":                `{"time":"2026-01-02T03:04:05Z"}`,
		"E0102 03:04:05.900000 77 a.cc:7] ":                 `{"time":"2026-01-02T03:04:05.9Z"}`,
		" 40%|██ | 4/10 [00:04<00:06][rank7]:":              `{"rank":7}`,
		"[36m(Actor pid=88)[0m [rank2]:":                    `{"pid":88,"rank":2}`,
		"(Worker_DP1_TP3_EP7 pid=88) ":                      `{"local_rank":3}`,
		"(Engine_DP0 pid=2) (Actor pid=88) ":                `{"pid":88,"local_rank":null}`,
		"server  | [rank3]: ":                               `{"label":"server","rank":3}`,
		"python3: ":                                         `{"host":null}`,
		"epoch 3: ":                                         `{"host":null,"rank":null}`,
	} {
		var origin object
		if err := json.Unmarshal([]byte(want), &origin); err != nil {
			t.Fatal(err)
		}
		contains(t, prefix, asJSON(t, scan(t, prefix+faultLineText)), object{"runtime": []any{origin}})
	}
}

func TestKernelName(t *testing.T) {
	for printed, want := range map[Text]string{
		"_Z11gather_rowsIfLi128EEvPKT_PKxPS0_S0_": "gather_rows<float, 128>",
		"_Z1kPi.kd": "k",
		"void (anonymous namespace)::k<void (*)(int)>(float)": "(anonymous namespace)::k<void (*)(int)>",
		"triton_poi_0": "triton_poi_0",
	} {
		if got := KernelName(printed); got != want {
			t.Errorf("%s: %q, want %q", printed, got, want)
		}
	}
}
