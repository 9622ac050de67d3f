package triage

import (
	"slices"
	"strings"
	"testing"

	"gpudbg/wave"
)

type files = map[string]string

func triageLogs(t *testing.T, logs files) *Report {
	f := newFolder(t)
	for name, text := range logs {
		f.write(name, text)
	}
	return f.triage()
}

const cudaAssert = "Index.cu:93: gather: block: [0,0,0], thread: [3,0,0] Assertion `i < n` failed.\n"

func TestFindings(t *testing.T) {
	for _, c := range []struct {
		name     string
		logs     files
		counts   []int
		kinds    []FindingKind
		headline string
	}{
		{"one culprit", files{"job.out": "17: " + kernelFault("node03", 1, "scatter") + timeouts(64, 17)},
			[]int{63, 1}, []FindingKind{Culprit}, "Rank 17 (node03, GPU index-1) failed while 63 others waited: Memory violation in scatter"},
		{"a culprit without a prefix", files{"job.out": memoryFault(3, 0x7000000) + timeouts(64, 17)},
			[]int{63, 1}, []FindingKind{Culprit, SilentRank}, "One process, probably rank 17, failed while 63 others waited"},
		{"a culprit whose neighbours were ended", files{"job.out": memoryFault(3, 0x7000000) + strings.Replace(timeouts(64, 17), timeout(16, 41), "", 1)},
			[]int{62, 1}, []FindingKind{Culprit, SilentRank}, "GPU node-3 failed while 62 others waited"},
		{"a reset's victims", files{"job.out": "0: HW Exception by GPU node-2 reason :GPU Hang\n1: " + memoryFault(2, 0x7000000) + "2: HW Exception by GPU node-2 reason :GPU Hang\n"},
			[]int{2, 1}, []FindingKind{Culprit}, "Rank 1 (GPU node-2) failed while 2 others"},
		{"a silent rank", files{"job.out": timeouts(64, 17)}, []int{63}, []FindingKind{SilentRank}, "Nothing shows that rank 17 waited, while 63 others did"},
		{"a rank at another collective", files{"job.out": timeouts(8, 5) + timeout(5, 40)}, []int{8}, []FindingKind{OddRank}, "Rank 5 differs from the other 7"},
		{"all wait alike", files{"job.out": timeouts(8, -1)}, []int{8}, nil, "Ranks 0-7: Timed out waiting in ALLREDUCE number 41"},
		{"the earliest, across zones", files{
			"rank0.log": "2026-01-02T03:00:09Z " + kernelFault("a1", 0, "add"),
			"rank1.log": "2026-01-02T04:00:05+01:00 " + kernelFault("a2", 0, "mul"),
		}, []int{1, 1}, []FindingKind{Earliest}, "Rank 1 (a2, GPU index-0): Memory violation in mul"},
		{"a whole second leads nothing within it", files{
			"rank0.log": "2026-01-02T03:00:09Z " + memoryFault(2, 0x7000000), "rank1.log": "2026-01-02T03:00:09.2Z " + memoryFault(3, 0x8000000),
		}, []int{2}, nil, "Ranks 0 and 1: Memory violation"},
		{"a reset without its cause", files{"dmesg": "amdgpu 0000:03:00.0: amdgpu: GPU reset begin!\n"}, []int{1}, nil, "The driver reset the GPU"},
		{"a timeout after another process's fault", files{"dmesg": pageFault("[10.000]", "03:00.0", 7, 0x7000000) +
			"[20.000] amdgpu 0000:03:00.0: ring gfx timeout, signaled seq=1\n[20.001] amdgpu 0000:03:00.0:  Process desk pid 9 thread desk pid 9\n"}, []int{1}, nil, "Page fault"},
		{"an assert without a place", files{"job.out": "unknown:0: unknown: block: [0,0,0], thread: [3,0,0] Assertion `i < 9` failed.\n"}, []int{1}, nil, "Failed assert: i < 9"},
		{"no times, no earliest", files{"rank0.log": memoryFault(2, 0x7000000), "rank1.log": memoryFault(3, 0x8000000)}, []int{2}, nil, "Ranks 0 and 1: Memory violation"},
		{"the order of one log", files{"job.out": "9: " + memoryFault(2, 0x7000000) + "3: " + memoryFault(3, 0x8000000)},
			[]int{2}, []FindingKind{Earliest}, "Ranks 3 and 9: Memory violation"},
		{"a bad GPU", files{
			"a.log": kernelFault("n7", 3, "add"), "b.log": kernelFault("n7", 3, "mul"), "c.log": kernelFault("n7", 3, "sum"),
			"d.log": kernelFault("n1", 0, "mul"), "e.log": kernelFault("n2", 5, "mul"),
		}, []int{3, 1, 1}, []FindingKind{SuspectGPU, Widespread}, "GPU index-3 of n7 failed in 3 unrelated ways"},
		{"a bad host", files{
			"a.log": kernelFault("n7", 1, "add"), "b.log": kernelFault("n7", 2, "mul"), "c.log": kernelFault("n7", 3, "sum"), "d.log": kernelFault("n1", 0, "max"),
		}, []int{1, 1, 1, 1}, []FindingKind{SuspectHost}, "Host n7 failed in 3 unrelated ways"},
		{"the same bugs everywhere blame no GPU", files{
			"a.log": kernelFault("n1", 0, "add"), "b.log": kernelFault("n1", 0, "mul"), "c.log": kernelFault("n2", 0, "add"), "d.log": kernelFault("n2", 0, "mul"),
		}, []int{2, 2}, []FindingKind{Widespread}, "4 failures of 2 kinds"},
		{"hardware", files{"node05/dmesg": "NVRM: Xid (PCI:0000:cb:00): 79, GPU has fallen off the bus.\nNVRM: Xid (PCI:0000:cb:00): 154, GPU recovery action changed\n"},
			[]int{1}, []FindingKind{HardwareFault}, "GPU cb:00.0 of node05 has a hardware error: Xid 79"},
		{"a driver's burst is one failure", files{"dmesg": pageFault("[10.000]", "03:00.0", 7, 0x7000000) + pageFault("[10.001]", "03:00.0", 7, 0x7001000) +
			"[12.000] amdgpu 0000:03:00.0: amdgpu: MES failed to respond to msg=REMOVE_QUEUE\n[13.000] amdgpu 0000:03:00.0: amdgpu: GPU reset begin!\n" +
			pageFault("[900.000]", "03:00.0", 8, 0x7000000)}, []int{2}, []FindingKind{Earliest}, "Page fault (read) by a kernel's vector access"},
		{"Python's error gives the assert its rank", files{"job.out": cudaAssert + "[rank2]: RuntimeError: CUDA error: device-side assert triggered\n" + timeouts(4, 2)},
			[]int{3, 1}, []FindingKind{Culprit}, "Rank 2 failed while 3 others waited: Failed assert at Index.cu:93: i < n"},
		{"and to several", files{"job.out": cudaAssert + cudaAssert + "[rank2]: CUDA error: device-side assert triggered\n[rank0]: CUDA error: device-side assert triggered\n"},
			[]int{2}, []FindingKind{Earliest}, "Failed assert"},
		{"a driver's line that nothing joins is no second fault", files{
			"job.out": "[rank2]: CUDA error: an illegal memory access was encountered\n" + timeouts(4, 2), "node01/dmesg": "NVRM: Xid (PCI:0000:cb:00): 31, pid=9\n",
		}, []int{3, 1, 1}, []FindingKind{Culprit}, "Rank 2 failed while 3 others waited"},
		{"old lines of a kernel's log explain nothing", files{
			"job.out":      "2026-03-01T10:10:00Z " + timeout(0, 41) + "2026-03-01T10:10:00Z " + timeout(1, 41),
			"node01/dmesg": pageFault("2026-01-02T03:00:00Z", "03:00.0", 7, 0x7000000) + "2026-01-09T03:00:00Z NVRM: Xid (PCI:0000:cb:00): 94, Contained\n",
		}, []int{2, 1, 1}, []FindingKind{PastHardwareFault}, "Ranks 0 and 1: Timed out"},
		{"a fault after the others gave up", files{"job.out": "2026-03-01T10:10:00Z " + timeout(0, 41) + "1: 2026-03-01T10:30:00Z " + memoryFault(2, 0x7000000)},
			[]int{1, 1}, nil, "2 failures of 2 kinds"},
		{"a fault before they did", files{"job.out": "2026-03-01T10:10:00Z " + timeout(0, 41) + "1: 2026-03-01T10:00:00Z " + memoryFault(2, 0x7000000)},
			[]int{1, 1}, []FindingKind{Culprit}, "Rank 1 (GPU node-2) failed while 1 other waited"},
		{"one rank in two logs", files{"rank3.err": memoryFault(2, 0x7000000), "job.out": "3: " + memoryFault(2, 0x7000000) + timeouts(8, 3)},
			[]int{7, 2}, []FindingKind{Culprit}, "Rank 3 (GPU node-2) failed while 7 others"},
		{"two bugs on a host do not blame it", files{"node01/a": cudaAssert, "node01/b": memoryFault(2, 0x7000000), "node02/c": kernelFault("node02", 0, "add")},
			[]int{1, 1, 1}, nil, "3 failures of 3 kinds"},
		{"one bug in several words does not blame a GPU", files{
			"node01/a": kernelFault("node01", 0, "add"), "node01/b": memoryFault(2, 0x9000000), "node01/c": kernelFault("node01", 1, "mul"),
			"node01/d": "Callback: Queue 0x1000 aborting with error : HSA_STATUS_ERROR_MEMORY_APERTURE_VIOLATION: text. code: 0x29\n",
		}, []int{1, 1, 1, 1}, nil, "4 failures of 4 kinds"},
		{"a failed reset", files{"node01/dmesg": "amdgpu 0000:03:00.0: amdgpu: GPU reset(2) failed\n"},
			[]int{1}, []FindingKind{HardwareFault}, "GPU 03:00.0 of node01 is out of service: The GPU did not come back"},
		{"hardware known only by its rank", files{"job.out": "[rank6]: CUDA error: uncorrectable ECC error encountered\n"},
			[]int{1}, []FindingKind{HardwareFault}, "Rank 6: Uncorrectable ECC error"},
		{"many GPUs of one job", files{"job.out": memoryFault(2, 0x7000000) + memoryFault(3, 0x8000000) + memoryFault(4, 0x9000000)},
			[]int{3}, []FindingKind{Earliest, Widespread}, "3 reports: Memory violation"},
		{"nothing", files{"job.out": "step 1\n", "empty.log": ""}, nil, nil, "Nothing recognised"},
	} {
		t.Run(c.name, func(t *testing.T) {
			r := triageLogs(t, c.logs)
			var counts []int
			var kinds []FindingKind
			for _, b := range r.Buckets {
				counts = append(counts, b.Count)
			}
			for _, f := range r.Findings {
				kinds = append(kinds, f.Kind)
			}
			if !slices.Equal(counts, c.counts) || !slices.Equal(kinds, c.kinds) || !strings.Contains(r.Headline, c.headline) || len(r.Unreadable) > 0 {
				t.Errorf("buckets of %v with findings %v, want %v with %v and %q:\n%s", counts, kinds, c.counts, c.kinds, c.headline, r.Headline)
			}
		})
	}
}

func TestTheDriversLinesJoinTheRuntimes(t *testing.T) {
	r := triageLogs(t, files{
		"logs/job.out": "4: " + memoryFault(2, 0x7000000) + "5: " + memoryFault(3, 0x9000000),
		"sys/journal":  pageFault("2026-01-02T03:04:05+0000 n01 kernel:", "c6:00.0", 77, 0x9000000),
	})
	if f := r.Failures[0]; len(r.Failures) != 2 || f.Rank != wave.Known(5) || f.Host != "n01" || f.GPU != "c6:00.0" || !f.Time.Known || len(f.Logs) != 1 {
		t.Errorf("%d failures, the first %+v", len(r.Failures), f)
	}
}

func TestSignaturesOfLogsNeverChange(t *testing.T) {
	for text, want := range (files{
		kernelFault("n1", 0, "_Z7scatterIfLi3EEvPT_PKi"):                   "memory_violation/scatter/log-c62953c1",
		kernelFault("n2", 7, "void scatter<float, 3>(float*, int const*)"): "memory_violation/scatter/log-c62953c1",
		memoryFault(2, 0x7000000):                                          "memory_violation/log-3e9904f8",
		memoryFault(2, 0x1000):                                             "memory_violation/log-e475da82",
		cudaAssert:                                                         "abort/Index.cu:93/log-4d70857e",
		"/other/build/" + cudaAssert:                                       "abort/Index.cu:93/log-4d70857e",
		timeout(1, 5):                                                      "collective_timeout/ALLREDUCE/log-6e74f7ab",
		pageFault("", "03:00.0", 7, 0x7000000):                             "memory_violation/page_fault/log-1219979b",
	}) {
		if got := triageLogs(t, files{"log": text}).Buckets[0].Signature; got != want {
			t.Errorf("%s gives %s, want %s", strings.Fields(text)[0], got, want)
		}
	}
}

func TestOriginOfName(t *testing.T) {
	for path, want := range (files{
		"job/rank-017/gpucore.4711":                     "|17|unknown",
		"job/node03/local_rank2/core":                   "node03|unknown|unknown",
		"job/gpucore.gpu-a12.4711":                      "gpu-a12|unknown|unknown",
		"job/gpucore.python3.4711":                      "|unknown|unknown",
		"job/gpucore.train2.4711":                       "|unknown|unknown",
		"job/core_1767225600_h100-7_4711.nvcudmp":       "h100-7|unknown|2026-01-01 00:00:00 +0000 UTC",
		"job/cuda_coredump_x9.example.org.1.1767225600": "x9.example.org|unknown|2026-01-01 00:00:00 +0000 UTC",
		"frank2/crank3.core":                            "|unknown|unknown",
	}) {
		if o := originOfDumpName(path, "train2"); string(o.Host)+"|"+o.Rank.String()+"|"+o.Time.String() != want {
			t.Errorf("%s: %+v, want %s", path, o, want)
		}
	}
	for name, want := range (files{"gpucore.4711": "4711", "gpucore.4711.gpu.zst": "4711", "gpucore.n01.4711": "4711", "core.4711.1767225600": "4711", "gpucore.rank.3": "unknown", "gpucore": "unknown"}) {
		if got := pidOfDumpName(name).String(); got != want {
			t.Errorf("the pid in %s is %s, want %s", name, got, want)
		}
	}
}

func TestNameRanges(t *testing.T) {
	for names, want := range (files{
		"node01 node02 node03 node07 node10 login": "login, node[01-03,07,10]",
		"n9 n10 n11":                 "n[9-11]",
		"a1.x.org a2.x.org 10.0.0.4": "10.0.0.4, a[1-2].x.org",
		"03:00.0 04:00.0 node-2":     "03:00.0, 04:00.0, node-2",
	}) {
		if got := nameRanges(strings.Fields(names)); got != want {
			t.Errorf("%s: %q, want %q", names, got, want)
		}
	}
}

func TestALaterTimeoutNamesNoCulprit(t *testing.T) {
	r := triageLogs(t, files{"dmesg": "amdgpu 0000:03:00.0: MES failed to respond to msg=REMOVE_QUEUE\n" +
		"amdgpu 0000:03:00.0: ring gfx timeout, signaled seq=1\namdgpu 0000:03:00.0:  Process desk pid 9 thread desk pid 9\n"})
	if len(r.Failures) != 1 || r.Failures[0].PID.Known {
		t.Errorf("%d failures, the first of pid %v", len(r.Failures), r.Failures[0].PID)
	}
}
