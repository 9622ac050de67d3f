package doctor

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"gpudbg/internal/amd/amdgpu"
	"gpudbg/internal/base/terminal"
	"gpudbg/trap"
	"gpudbg/wave"
)

const (
	kfdDevice = "/dev/kfd"
	kfdNodes  = "/sys/class/kfd/kfd/topology/nodes"

	// debugSupport is HSA_CAP_TRAP_DEBUG_SUPPORT and HSA_CAP_TRAP_DEBUG_FIRMWARE_SUPPORTED in a node's capability.
	debugSupport = 0x8000 | 0x20000000
	// dispatchInfoAlwaysValid, in debug_prop, means that waves record their dispatch without being asked.
	dispatchInfoAlwaysValid = 0x400
	capSysPtrace            = 19
)

// gpuModel is the GPUs of one kind.
type gpuModel struct {
	arch                     wave.Arch
	debuggable, recordsWaves bool
}

func (e *exam) amd() {
	runtime := e.findRuntime()
	e.checkRuntime(runtime)
	memory := e.checkAMDGPUs(runtime)
	e.checkCoreLimit()
	e.checkHSAVariables(runtime)
	e.checkGPUCore(runtime, memory)
	e.checkHostCore()
	e.checkPtrace()
}

// checkAMDGPUs returns the memory of all the GPUs.
func (e *exam) checkAMDGPUs(runtime rocr) (memory uint64) {
	var models []gpuModel
	counts := map[gpuModel]int{}
	for _, node := range e.glob(kfdNodes + "/*") {
		// A CPU has no SIMDs, and a GPU outside our cgroup cannot be read.
		properties := e.read(node + "/properties")
		if numberField(properties, "simd_count") == 0 {
			continue
		}
		agent := amdgpu.AgentEntry{GFXTargetVersion: uint32(numberField(properties, "gfx_target_version"))}
		model := gpuModel{
			arch:         agent.Arch(),
			debuggable:   numberField(properties, "capability")&debugSupport == debugSupport,
			recordsWaves: numberField(properties, "debug_prop")&dispatchInfoAlwaysValid != 0,
		}
		if counts[model]++; !slices.Contains(models, model) {
			models = append(models, model)
		}
		memory += numberField(e.read(node+"/mem_banks/0/properties"), "size_in_bytes")
	}
	if len(models) == 0 {
		e.add("gpus", Warn, "No AMD GPU is visible here.", "Run this where the job runs, as with srun gpucore doctor.")
		return 0
	}
	for _, model := range models {
		e.checkModel(model, counts[model], runtime)
	}
	e.checkKFD()
	return memory
}

func (e *exam) checkModel(model gpuModel, count int, runtime rocr) {
	gpus := terminal.Count(count, string(model.arch)+" GPU")
	arch := string(model.arch)
	_, decodable := trap.Lookup(model.arch)
	const watch = "Run the job under gpudbg watch, which writes its own."
	switch {
	case !model.debuggable:
		e.add("gpus", Fail, gpus+": the driver or firmware has no debug interface, through which dumps are made.", "Update the amdgpu driver and the GPU's firmware.")
	case !decodable:
		e.add("gpus", Warn, gpus+": gpucore cannot decode the waves of this GPU.", "")
	case strings.HasPrefix(arch, "gfx110"), strings.HasPrefix(arch, "gfx11") && !runtime.patterns:
		e.add("gpus", Fail, gpus+": the runtime writes no dump for this GPU.", watch)
	case strings.HasPrefix(arch, "gfx11"):
		e.add("gpus", Warn, gpus+": only the newest runtimes write a dump for this GPU.", watch)
	default:
		e.add("gpus", OK, gpus+".", "")
	}
	if model.debuggable && !model.recordsWaves && e.Getenv("HSA_ENABLE_DEBUG") != "1" {
		e.add("wave_identity", Note, "On "+arch+" a dump will not say which dispatch and workgroup a wave belongs to.", "export HSA_ENABLE_DEBUG=1")
	}
}

func (e *exam) checkKFD() {
	fix := "Join the group that owns it, usually render."
	if e.inContainer() {
		fix = "Start the container with --device /dev/kfd --device /dev/dri, and --group-add for the group that owns them."
	}
	if err := e.OpenDevice(kfdDevice); err != nil {
		e.add("kfd", Fail, fmt.Sprintf("%s cannot be opened: %v.", kfdDevice, err), fix)
	} else {
		e.add("kfd", OK, kfdDevice+" can be opened.", "")
	}
}

// checkPtrace checks what gpudbg needs. The runtime's own dump needs none of it.
func (e *exam) checkPtrace() {
	capabilities, _ := strconv.ParseUint(field(e.read("/proc/self/status"), "CapEff"), 16, 64)
	capable := capabilities>>capSysPtrace&1 != 0
	fix := "Run gpudbg with sudo."
	if e.inContainer() {
		fix = "Start the container with --cap-add SYS_PTRACE."
	}
	switch scope := e.read("/proc/sys/kernel/yama/ptrace_scope"); {
	case scope == "3":
		e.add("ptrace", Note, "ptrace_scope is 3, so gpudbg cannot work here.", "Only a reboot with a lower kernel.yama.ptrace_scope changes that.")
	case scope == "2" && !capable:
		e.add("ptrace", Note, "ptrace_scope is 2, so gpudbg needs CAP_SYS_PTRACE.", fix)
	case scope == "1" && !capable:
		e.add("ptrace", Note, "ptrace_scope is 1, so gpudbg can start a program but not attach to a running one.", fix)
	default:
		e.add("ptrace", OK, "ptrace_scope lets gpudbg attach to your processes.", "")
	}
}
