// Package inquest answers diagnosis's questions about AMD waves. It puts what
// package replay finds into neutral facts, and its doubts into words.
package inquest

import (
	"slices"

	"gpudbg/internal/amd/isa"
	"gpudbg/internal/amd/replay"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/internal/diagnose/finding"
	"gpudbg/wave"
)

// Vendor is AMD.
type Vendor struct{}

// preciseArchs are the GPUs on which the driver offers precise memory (kfd_topology.c).
var preciseArchs = []wave.Arch{"gfx90a", "gfx940", "gfx941", "gfx942", "gfx950", "gfx1250"}

// Advice implements [finding.Vendor].
func (Vendor) Advice(arch wave.Arch) finding.Advice {
	advice := finding.Advice{
		Lines:         "Build with -g (or -gline-tables-only) to get source lines; optimisation can stay on.",
		Waves:         "Give the host core too, which holds the waves. To get one next time, run with `ulimit -c unlimited`.",
		Identity:      "Run with HSA_ENABLE_DEBUG=1, so that this GPU records each wave's dispatch and workgroup.",
		Unoptimised:   "Build this kernel with -O0 and run it again, so that each statement keeps its own instructions and line.",
		Step:          "`gpudbg run` can stop at it, to show them.",
		Synchronous:   "AMD_SERIALIZE_KERNEL=3 HIP_LAUNCH_BLOCKING=1 PYTHONFAULTHANDLER=1",
		Uncached:      "PYTORCH_NO_HIP_MEMORY_CACHING=1 HSA_DISABLE_FRAGMENT_ALLOCATOR=1",
		LogsNamePages: true,
	}
	if slices.Contains(preciseArchs, arch) {
		advice.Precise = "Run it again under `gpudbg watch --precise-memory`, which stops a wave at the guilty instruction."
	}
	return advice
}

// Read implements [finding.Vendor].
func (Vendor) Read(c *finding.Case) finding.Reader {
	return &reader{Case: c, programs: map[isa.Target]*replay.Program{}, spins: map[*wave.Wave]*replay.Loop{}}
}

type reader struct {
	*finding.Case
	programs map[isa.Target]*replay.Program
	effort   *effort
	// loops lists the spins found, and spins has that of each wave that was run on.
	loops []*replay.Loop
	spins map[*wave.Wave]*replay.Loop
}

// Fault implements [finding.Reader].
func (r *reader) Fault(faulted []*wave.Wave) *finding.Fault {
	switch w := faulted[0]; {
	case r.isLost(w):
		return r.badJump(w)
	case finding.IsMemoryFault(w.Fault()) && !w.Stop.Instruction.Known:
		return r.lateFault(faulted)
	default:
		return r.promptFault(w)
	}
}

// Idle implements [finding.Reader]. The driver records faults only while a debugger is attached,
// and takes a process's queues off the GPU for good after a page fault.
func (r *reader) Idle() (evidence finding.Evidence) {
	evidence.Note("Every queue was read. None holds a wave, and no fault is recorded against a queue or a GPU.")
	for _, queue := range r.Table.Snapshot().Queues {
		unfinished := slices.IndexFunc(queue.Dispatches, func(d *wave.Dispatch) bool { return d.State != wave.Finished })
		if unfinished >= 0 && (len(queue.Barriers) == 0 || queue.Barriers[0].ID > queue.Dispatches[unfinished].ID) {
			evidence.Doubt(finding.Likely, "Queue %d has work but no wave. It may be between two launches, or stopped by a fault from before anyone listened: see the kernel's log.", queue.ID)
			break
		}
	}
	return evidence
}

// tableCode is a symbol table as the source of a program's code.
type tableCode struct{ *symbols.Table }

func (t tableCode) Function(pc wave.Address) (extent wave.Range, kernel, found bool) {
	f := t.FunctionAt(pc)
	if f == nil {
		return wave.Range{}, false, false
	}
	return f.Range, f.IsKernel, true
}

// programOf returns the code that a wave runs, or nil if its instructions cannot be decoded.
func (r *reader) programOf(w *wave.Wave) *replay.Program {
	target, err := isa.Lookup(w.Queue.Agent.Arch, w.LaneCount)
	if err != nil {
		return nil
	}
	if r.programs[target] == nil {
		r.programs[target] = replay.NewProgram(target, tableCode{r.Table})
	}
	return r.programs[target]
}

// subjectOf gathers what a replay needs to know of a wave.
func (r *reader) subjectOf(w *wave.Wave) *replay.Subject {
	return &replay.Subject{
		Wave: w, Launch: r.Launch(w), Memory: r.Table.Snapshot().Memory, Precise: r.PreciseMemory,
		Judge:   func(addr wave.Address, kind wave.AccessKind) finding.Validity { return r.Reach(w, addr, kind) },
		ValueAt: func(addr wave.Address) (wave.Range, bool) { return r.ValueAt(w, addr) },
	}
}
