package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/internal/diagnose/finding"
	"gpudbg/wave"
)

func (q *inquiry) advice() finding.Advice { return q.vendor.Advice(wave.Arch(q.verdict.Arch)) }

// linesStep says how to get lines for code that has none. Without its file, nothing shows how it was built.
func linesStep(object *symbols.Object, remedy finding.Advice) string {
	if origin, _ := object.Origin(); origin == symbols.FromLoaded || origin == symbols.NotFound {
		return "The file that holds this kernel was not found. Put it beside the dump, or give --search-path, to get source lines."
	}
	return remedy.Lines
}

// nextStep returns the one thing that would teach the user most, or "".
func (q *inquiry) nextStep() string {
	v, remedy := q.verdict, q.advice()
	switch {
	case v.Wave == nil && q.options.Launches == nil && q.snapshot.Incomplete && slices.ContainsFunc(q.snapshot.Agents, func(a *wave.Agent) bool { return a.Supported }):
		return remedy.Waves
	case v.Wave == nil:
		return ""
	case v.Hang != nil && v.Groups[0].Activity != Stopped:
		return q.hangStep()
	case strings.Contains(string(v.Arithmetic), "inf") && q.mathError == wave.StopFPInvalidOperation:
		return "An operand was infinite already. To find where it became so, run under `gpudbg watch --trap-math overflow,divide`."
	case isPyTorch(v.Kernel):
		return q.pyTorchStep(remedy)
	case IsCollective(v.Kernel) && finding.IsMemoryFault(v.Fault):
		return "Check the buffers, counts and types that this rank passes to the collective, and that neither they nor the communicator are freed before it ends."
	case isLibraryKernel(v) && finding.IsMemoryFault(v.Fault):
		return q.memoryStep()
	case finding.IsMemoryFault(v.Fault) && v.FaultMemory != nil && v.FaultMemory.Kind == PrivateRegion && v.Line != 0:
		return q.causeStep()
	case finding.IsMemoryFault(v.Fault) && (!v.FaultPC.Known || v.Confidence == Guess) && !q.options.PreciseMemory && remedy.Precise != "":
		return remedy.Precise
	case v.Line == 0 && q.table.ObjectAt(v.Wave.SourcePC()) != nil && !q.facts.HasLines(v.Wave.SourcePC()):
		return linesStep(q.table.ObjectAt(v.Wave.SourcePC()), remedy)
	case v.Line == 0 && v.FaultPC.Known && q.facts.HasLines(v.FaultPC.Value) && remedy.Unoptimised != "":
		return remedy.Unoptimised
	case !v.Workgroup.Known && remedy.Identity != "":
		return remedy.Identity
	case finding.IsMemoryFault(v.Fault):
		return q.memoryStep()
	}
	return ""
}

// pyTorchStep is for a kernel that the user did not write.
func (q *inquiry) pyTorchStep(remedy finding.Advice) string {
	v := q.verdict
	var step string
	switch {
	case v.Launch != nil && v.Launch.Confidence == Guess:
		step = "Check the tensors that each of these launches passes on."
	case v.Launch != nil && v.Launch.Backward:
		step = "Check the tensors that the forward pass saved for this operator: one may have been changed since, through .data or by another stream."
	case v.Launch != nil && v.AssertAt != nil:
		step = "Check the indices or values that" + cmp.Or(at(" ", v.Launch.Stack), " the launch") + " passes on, against the sizes of its tensors."
	case v.Launch != nil:
		step = "Check the sizes, strides and lifetimes of the tensors that" + cmp.Or(at(" ", v.Launch.Stack), " the launch") + " passes on."
	case q.options.Launches == nil:
		step = "To get the Python line and the tensors from the first failure, start the job with `gpudbg watch -o DIR -- PROGRAM`."
	default:
		step = "To find the Python line, start the job under `gpudbg watch` with its recorder, or run again with " + remedy.Synchronous + "."
	}
	if finding.IsMemoryFault(v.Fault) {
		step += " PyTorch's caching allocator hides overruns within its large blocks; " + remedy.Uncached + " brings the fault nearer to its cause."
	}
	return step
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
	if q.options.Stalled > 0 {
		return "Look at what ends this kernel's loops. If it is only slow, give --hang-after more time."
	}
	return "Take a second snapshot and compare: in a hang, nothing moves."
}

func (q *inquiry) memoryStep() string { return strings.TrimSpace(q.causeStep() + q.logStep()) }

// logStep suggests a log where its page could settle something, after a space.
func (q *inquiry) logStep() string {
	v := q.verdict
	private := v.FaultMemory != nil && v.FaultMemory.Kind == PrivateRegion
	if v.Confidence == Certain || len(q.options.FaultPages) > 0 || private || v.Fault != wave.MemoryViolation || !q.advice().LogsNamePages {
		return ""
	}
	return " To check the verdict, add --log with the job's error output, which names the page."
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
	if step := q.advice().Step; !v.FaultAddress.Known && step != "" {
		return "Check the indices and pointers that this access uses. " + step
	}
	if v.Origin == nil {
		return ""
	}
	name := "`" + v.Origin.Argument + "`"
	base := v.FaultAddress.Value - wave.Address(v.Origin.Offset)
	kind := q.atlasFor(v.Wave.Queue.Agent).region(base).Kind
	if q.dangling {
		kind = UnmappedRegion
	}
	if kind == DeviceRegion && !v.Origin.Traced {
		return "Check this access's index against the size of its buffer. That may not be " + name + ": a large index can land near any."
	}
	switch kind {
	case NullRegion:
		return "Find why the host passed null as " + name + ": a failed or forgotten allocation is the usual cause."
	case ReservedRegion:
		if v.Origin.Offset < 0 || v.Origin.Offset >= finding.PageSize {
			return reservedStep(name)
		}
		fallthrough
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

func reservedStep(name string) string {
	return "Check that " + name + " is not freed before this kernel has finished. If it is from hipMemMap or an expandable segment, check the index against its size."
}
