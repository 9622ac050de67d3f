// Package checkup is the doctor's checks for AMD: when ROCr and Linux write their dumps, and where.
package checkup

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"gpudbg/internal/amd/amdgpu"
	"gpudbg/internal/base/terminal"
	"gpudbg/internal/watch/doctor"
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
)

// gpuModel is the GPUs of one kind.
type gpuModel struct {
	arch                     wave.Arch
	debuggable, recordsWaves bool
}

// AMD is the checks.
var AMD = doctor.Checkup{Vendor: wave.AMD, Traces: []string{kfdNodes, kfdDevice}, Run: func(e *doctor.Exam) { exam{e}.run() }}

type exam struct{ *doctor.Exam }

func (e exam) run() {
	runtime := e.findRuntime()
	e.checkRuntime(runtime)
	memory := e.checkAMDGPUs(runtime)
	e.checkCoreLimit()
	e.checkHSAVariables(runtime)
	e.checkGPUCore(runtime, memory)
	e.checkHostCore()
	e.CheckPtrace()
}

// checkAMDGPUs returns the memory of all the GPUs.
func (e exam) checkAMDGPUs(runtime rocr) (memory uint64) {
	var models []gpuModel
	counts := map[gpuModel]int{}
	for _, node := range e.Glob(kfdNodes + "/*") {
		// A CPU has no SIMDs, and a GPU outside our cgroup cannot be read.
		properties := e.Read(node + "/properties")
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
		memory += numberField(e.Read(node+"/mem_banks/0/properties"), "size_in_bytes")
	}
	if len(models) == 0 {
		e.Add("gpus", doctor.Warn, "No AMD GPU is visible here.", "Run this where the job runs, as with srun gpucore doctor.")
		return 0
	}
	for _, model := range models {
		e.checkModel(model, counts[model], runtime)
	}
	e.checkKFD()
	return memory
}

func (e exam) checkModel(model gpuModel, count int, runtime rocr) {
	gpus := terminal.Count(count, string(model.arch)+" GPU")
	arch := string(model.arch)
	_, decodable := trap.Lookup(model.arch)
	const watch = "Run the job under gpudbg watch, which writes its own."
	switch {
	case !model.debuggable:
		e.Add("gpus", doctor.Fail, gpus+": the driver or firmware has no debug interface, through which dumps are made.", "Update the amdgpu driver and the GPU's firmware.")
	case !decodable:
		e.Add("gpus", doctor.Warn, gpus+": gpucore cannot decode the waves of this GPU.", "")
	case strings.HasPrefix(arch, "gfx110"), strings.HasPrefix(arch, "gfx11") && !runtime.patterns:
		e.Add("gpus", doctor.Fail, gpus+": the runtime writes no dump for this GPU.", watch)
	case strings.HasPrefix(arch, "gfx11"):
		e.Add("gpus", doctor.Warn, gpus+": only the newest runtimes write a dump for this GPU.", watch)
	default:
		e.Add("gpus", doctor.OK, gpus+".", "")
	}
	if model.debuggable && !model.recordsWaves && e.Getenv("HSA_ENABLE_DEBUG") != "1" {
		e.Add("wave_identity", doctor.Note, "On "+arch+" a dump will not say which dispatch and workgroup a wave belongs to.", "export HSA_ENABLE_DEBUG=1")
	}
}

func (e exam) checkKFD() {
	fix := "Join the group that owns it, usually render."
	if e.InContainer() {
		fix = "Start the container with --device /dev/kfd --device /dev/dri, and --group-add for the group that owns them."
	}
	if err := e.OpenDevice(kfdDevice); err != nil {
		e.Add("kfd", doctor.Fail, fmt.Sprintf("%s cannot be opened: %v.", kfdDevice, err), fix)
	} else {
		e.Add("kfd", doctor.OK, kfdDevice+" can be opened.", "")
	}
}

func numberField(text, name string) uint64 {
	n, _ := strconv.ParseUint(doctor.Field(text, name), 10, 64)
	return n
}
