package cuda

import (
	"cmp"
	"slices"

	"gpudbg/internal/base/terminal"
	"gpudbg/internal/diagnose/finding"
	"gpudbg/wave"
)

// Vendor is NVIDIA. It reads the snapshots that this package makes.
type Vendor struct{}

// Advice implements [finding.Vendor].
func (Vendor) Advice(wave.Arch) finding.Advice {
	return finding.Advice{
		Lines:       "Build with -lineinfo to get source lines; optimisation can stay on.",
		Waves:       "Take the dump again with CUDA_ENABLE_COREDUMP_ON_EXCEPTION=1.",
		Precise:     "Run it again under compute-sanitizer, which names the thread and the address.",
		Synchronous: "CUDA_LAUNCH_BLOCKING=1",
		Uncached:    "PYTORCH_NO_CUDA_MEMORY_CACHING=1",
	}
}

// Read implements [finding.Vendor].
func (Vendor) Read(c *finding.Case) finding.Reader { return &reader{Case: c, spins: map[*warp]*spin{}} }

type reader struct {
	*finding.Case
	// probed counts the spots at which polls were looked for. Each loads registers.
	probed int
	// spins has that of each warp that was run on, and steps counts the instructions of forecasts.
	spins map[*warp]*spin
	steps int
}

// Fault implements [finding.Reader].
func (r *reader) Fault(faulted []*wave.Wave) *finding.Fault {
	inGrid := faulted
	// The dump lists first the warp that the driver's own messages and cuda-gdb name.
	faulted = slices.SortedFunc(slices.Values(faulted), func(a, b *wave.Wave) int { return cmp.Compare(a.ID, b.ID) })
	w, ok := faulted[0].Source.(*warp)
	if !ok {
		f := &finding.Fault{Wave: faulted[0], PC: faulted[0].Stop.Instruction}
		f.Doubt(finding.Guess, "The warp is not from a CUDA dump, so its code was not read.")
		return f
	}
	var access *execution
	if fault := w.Fault(); finding.IsMemoryFault(fault) || fault == wave.StackOverflow {
		w, access = bestAccess(faulted)
	}
	pc := w.guiltyPC()
	f := &finding.Fault{Wave: &w.Wave, PC: pc, Assertion: w.Assertion(pc.Value, r.Position)}
	switch {
	case !f.PC.Known:
		f.Doubt(finding.Guess, "The GPU did not record the guilty instruction, so the line is where the warp stopped, which may be past it.")
	case w.Fault() == wave.Abort || w.Fault() == wave.Trap:
		if f.Lanes = w.Trapped(); f.Lanes == 0 {
			f.Doubt(finding.Guess, "The warp reports a trap, but the code and registers do not confirm where.")
		} else {
			f.Note("The warp stopped right after the instruction, with the lanes that ran it still active.")
		}
	default:
		f.Note("The GPU recorded the guilty instruction.")
	}
	if len(faulted) > 1 {
		f.Note("%s have this fault, and this is one of them.", terminal.Count(len(faulted), "warp"))
	}
	if w.Stop.Detail != "" {
		f.Note("The driver adds: %s", w.Stop.Detail)
	}
	if access != nil {
		f.Instruction, f.Lanes, f.Access = access.instruction, access.lanes, &access.Access
		f.Evidence = append(f.Evidence, access.Evidence...)
		if load := access.lacked; load != nil && len(access.Addresses) == 0 {
			f.Note("The access overwrote its address, which was made from values that the lanes read at %s, the first from %s. They are not in this dump.",
				r.Position(load.PC), w.siteAt(load.PC).describeLoad(load))
		}
		f.Access.Dangling = f.Access.Dangling || firstDangles(inGrid, w, access)
	}
	if w.Fault() == wave.IllegalInstruction && f.PC.Known && r.Table.ObjectAt(f.PC.Value) == nil {
		f.Lanes, f.Jump = w.Exec, f.PC
		f.Doubt(finding.Likely, "No loaded code is at %v: the warp jumped there, through a bad function pointer or return address.", f.PC)
	}
	return f
}

// AccessAt implements [finding.OrphanReader]. It reads the code through any other warp of the grid.
func (r *reader) AccessAt(d *wave.Dispatch, pc wave.Address) (string, *finding.Access) {
	for _, other := range r.Table.Snapshot().Waves {
		if w, ok := other.Source.(*warp); ok && w.Dispatch == d {
			if e := w.executionAt(pc, 0); e != nil {
				return e.instruction, &e.Access
			}
			break
		}
	}
	return "", nil
}

// firstDangles reports whether a warp at the grid's start shows that the blamed access's pointer leads to no memory.
func firstDangles(faulted []*wave.Wave, blamed *warp, access *execution) bool {
	return access.Argument.Known && slices.ContainsFunc(faulted[:min(len(faulted), finding.WavesExamined)], func(other *wave.Wave) bool {
		w, ok := other.Source.(*warp)
		if !ok || w == blamed || w.Dispatch != blamed.Dispatch {
			return false
		}
		e := w.guiltyAccess()
		return e != nil && e.Dangling && e.Argument == access.Argument
	})
}

// bestAccess returns the first of the faulted warps whose lanes are proven, or else the first.
func bestAccess(faulted []*wave.Wave) (best *warp, bestFound *execution) {
	for _, candidate := range faulted[:min(len(faulted), finding.WavesExamined)] {
		w, ok := candidate.Source.(*warp)
		// All must tell of one bug, or the place would depend on what happens to be provable.
		if !ok || best != nil && (w.SourcePC() != best.SourcePC() || w.Workgroup != best.Workgroup) {
			break
		}
		access := w.guiltyAccess()
		if access != nil && access.lanes != 0 {
			return w, access
		}
		if best == nil {
			best, bestFound = w, access
		}
	}
	return best, bestFound
}

// NearestLine implements [finding.Reader]. NVIDIA's compilers give every instruction a line.
func (*reader) NearestLine(_ *wave.Wave, pc wave.Address) wave.Address { return pc }

// Idle implements [finding.Reader].
func (*reader) Idle() (evidence finding.Evidence) {
	evidence.Doubt(finding.Guess, "The driver's dump holds only the faults of warps, and one taken on request may miss the warps of a busy job.")
	return evidence
}
