package diagnose

import (
	"fmt"
	"slices"
	"strings"

	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/wave"
)

// remedies are the ways to get a better dump, in a vendor's own terms.
type remedies struct{ lines, waves, python, uncached, precise string }

var vendorRemedies = map[wave.Vendor]remedies{
	wave.AMD: {
		lines:    "Build with -g (or -gline-tables-only) to get source lines; optimisation can stay on.",
		waves:    "Give the host core too, which holds the waves. To get one next time, run with `ulimit -c unlimited`.",
		python:   "AMD_SERIALIZE_KERNEL=3 HIP_LAUNCH_BLOCKING=1 PYTHONFAULTHANDLER=1",
		uncached: "PYTORCH_NO_HIP_MEMORY_CACHING=1 HSA_DISABLE_FRAGMENT_ALLOCATOR=1",
		precise:  "Run it again under `gpudbg watch --precise-memory`, which stops a wave at the guilty instruction.",
	},
	wave.NVIDIA: {
		lines:    "Build with -lineinfo to get source lines; optimisation can stay on.",
		waves:    "Take the dump again with CUDA_ENABLE_COREDUMP_ON_EXCEPTION=1.",
		python:   "CUDA_LAUNCH_BLOCKING=1",
		uncached: "PYTORCH_NO_CUDA_MEMORY_CACHING=1",
		precise:  "Run it again under compute-sanitizer, which names the thread and the address.",
	},
}

// preciseArchs are the AMD GPUs on which the driver offers precise memory (kfd_topology.c).
var preciseArchs = []wave.Arch{"gfx90a", "gfx940", "gfx941", "gfx942", "gfx950", "gfx1250"}

func (q *inquiry) canBeMorePrecise() bool {
	return !q.options.PreciseMemory && (q.snapshot.Vendor != wave.AMD || slices.Contains(preciseArchs, q.verdict.Wave.Queue.Agent.Arch))
}

// linesStep says how to get lines for code that has none. Without its file, nothing shows how it was built.
func linesStep(object *symbols.Object, remedy remedies) string {
	if origin, _ := object.Origin(); origin == symbols.FromLoaded || origin == symbols.NotFound {
		return "The file that holds this kernel was not found. Put it beside the dump, or give --search-path, to get source lines."
	}
	return remedy.lines
}

// nextStep returns the one thing that would teach the user most, or "".
func (q *inquiry) nextStep() string {
	v, remedy := q.verdict, vendorRemedies[q.snapshot.Vendor]
	switch {
	case v.Wave == nil && q.snapshot.Incomplete && slices.ContainsFunc(q.snapshot.Agents, func(a *wave.Agent) bool { return a.Supported }):
		return remedy.waves
	case v.Wave == nil:
		return ""
	case v.Hang != nil && v.Groups[0].Activity != Stopped:
		return q.hangStep()
	case isPyTorch(v.Kernel):
		step := "To find the Python line, run again with " + remedy.python + " and read the traceback."
		if isMemoryFault(v.Fault) {
			step += " PyTorch's caching allocator hides overruns within its large blocks; " +
				remedy.uncached + " brings the fault nearer to its cause."
		}
		return step
	case isMemoryFault(v.Fault) && v.FaultMemory != nil && v.FaultMemory.Kind == PrivateRegion && v.Line != 0:
		return q.causeStep()
	case isMemoryFault(v.Fault) && (!v.FaultPC.Known || v.Confidence == Guess) && q.canBeMorePrecise():
		return remedy.precise
	case v.Line == 0 && q.table.ObjectAt(v.Wave.SourcePC()) != nil && !q.hasLines(v.Wave.SourcePC()):
		return linesStep(q.table.ObjectAt(v.Wave.SourcePC()), remedy)
	case v.Line == 0 && v.FaultPC.Known && q.hasLines(v.FaultPC.Value) && q.snapshot.Vendor == wave.AMD:
		return "Build this kernel with -O0 and run it again, so that each statement keeps its own instructions and line."
	case !v.Workgroup.Known && q.snapshot.Vendor == wave.AMD:
		return "Run with HSA_ENABLE_DEBUG=1, so that this GPU records each wave's dispatch and workgroup."
	case isMemoryFault(v.Fault):
		return q.memoryStep()
	}
	return ""
}

func (q *inquiry) hangStep() string {
	for _, g := range q.verdict.Groups {
		if g.Endless && len(g.Polls) == 0 {
			return "Look at what ends this loop: a step of 0, a counter that wraps and a cycle in the data are the usual causes."
		}
		if len(g.Polls) > 0 && q.verdict.Hang.Waiting {
			return "Find the code that should write what they read, and why it has not. A second snapshot would show whether anything moves."
		}
	}
	return "Take a second snapshot and compare: in a hang, nothing moves."
}

func (q *inquiry) memoryStep() string {
	v := q.verdict
	step := q.causeStep()
	private := v.FaultMemory != nil && v.FaultMemory.Kind == PrivateRegion
	if v.Confidence != Certain && len(q.options.FaultPages) == 0 && !private && v.Fault == wave.MemoryViolation && q.snapshot.Vendor == wave.AMD {
		step += " To check the verdict, add --log with the job's error output, which names the page."
	}
	return strings.TrimSpace(step)
}

// causeStep says where to look for the bug behind a memory fault.
func (q *inquiry) causeStep() string {
	v := q.verdict
	if v.FaultMemory != nil && v.FaultMemory.Kind == PrivateRegion {
		return "Look for deep recursion or a bad index into a local array. If the stack is merely too small, raise the runtime's stack size limit."
	}
	if o := v.Operand; o != nil && o.Explains && v.Origin == nil {
		if o.Origin != nil {
			return fmt.Sprintf("Find why %s holds %v.", o.Origin.Description, o.Value)
		}
		return fmt.Sprintf("Find what wrote %v to %v.", o.Value, o.Address)
	}
	if len(v.Candidates) > 0 && !v.FaultPC.Known {
		return "Check the indices and pointers that each candidate uses."
	}
	if !v.FaultAddress.Known && q.snapshot.Vendor == wave.AMD {
		return "Check the indices and pointers that this access uses. `gpudbg run` can stop at it, to show them."
	}
	if v.Origin == nil {
		return ""
	}
	name := "`" + v.Origin.Argument + "`"
	base := v.FaultAddress.Value - wave.Address(v.Origin.Offset)
	kind := q.atlasFor(v.Wave.Queue.Agent).region(base).Kind
	if kind == DeviceRegion && !v.Origin.Traced && q.snapshot.Vendor == wave.AMD {
		return "Check this access's index against the size of its buffer. That may not be " + name + ": a large index can land near any."
	}
	switch kind {
	case NullRegion:
		return "Find why the host passed null as " + name + ": a failed or forgotten allocation is the usual cause."
	case UnmappedRegion:
		return "Check that " + name + " is memory for the GPU, and is not freed before this kernel has finished."
	case HostRegion:
		return "Check that " + name + " is device, pinned or managed memory: the GPU cannot reach what malloc or new returns."
	case DeviceRegion:
		if o := v.Operand; o != nil && o.Explains && o.Origin != nil {
			return fmt.Sprintf("Check %s, which holds %v, and the index into %s that is made from it.", o.Origin.Description, o.Value, name)
		}
		return "Check the index or offset that is added to " + name + " against the size of its buffer."
	case UnknownRegion:
		return "Check the index or offset that is added to " + name + ", and that " + name + " is GPU memory that has not been freed."
	default:
		return "Find where the host got the value of " + name + "."
	}
}

// isPyTorch recognises the kernels of PyTorch and of its compiler. It only chooses advice.
func isPyTorch(kernel Text) bool {
	return slices.ContainsFunc([]string{"at::native::", "at::cuda::", "c10::", "triton_poi_", "triton_red_", "triton_per_"},
		func(mark string) bool { return strings.Contains(string(kernel), mark) })
}
