package diagnose

import (
	"slices"

	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/internal/debuginfo/unwind"
	"gpudbg/internal/diagnose/finding"
	"gpudbg/wave"
)

// scene is an inquiry as a vendor sees it.
type scene struct{ *inquiry }

func (s scene) Launch(w *wave.Wave) finding.Launch {
	d, _ := s.dispatchOf(w)
	if d == nil {
		return finding.Launch{}
	}
	l := s.launchOf(d)
	found := finding.Launch{Dispatch: d, Kernargs: l.bytes, Zeros: l.zeros}
	for _, p := range l.pointers {
		if p.value != 0 {
			found.Pointers = append(found.Pointers, p.offset)
		}
	}
	return found
}

// pointersOf returns the pointers among the arguments of a wave's dispatch.
func (q *inquiry) pointersOf(w *wave.Wave) []pointer {
	if d, _ := q.dispatchOf(w); d != nil {
		return q.launchOf(d).pointers
	}
	return nil
}

func (s scene) Reach(w *wave.Wave, addr wave.Address, kind wave.AccessKind) finding.Validity {
	atlas := s.atlasFor(w.Queue.Agent)
	region := atlas.region(addr)
	mapping, _ := atlas.memory.Find(addr)
	_, reported := s.facts.ReportOf(addr)
	switch region.Kind {
	case DeviceRegion:
		switch {
		case !reported:
			return finding.Valid
		case kind == wave.Read:
			// The report may be of a write to a page that can be read.
			return finding.Undecided
		}
		return finding.Invalid
	case ReservedRegion:
		return s.reachReserved(w, addr, mapping.Range)
	case HostRegion, UnknownRegion:
		if reported || mapping.ReadOnly && kind != wave.Read {
			return finding.Invalid
		}
		if atlas.wasGiven(s.pointersOf(w), addr, region) {
			return finding.Plausible
		}
		return finding.Undecided
	default:
		return finding.Invalid
	}
}

// reachReserved judges an address in reserved space. If an argument points in there too, before
// it, then it may well be a live buffer: up to a page that was reported, after which it is over.
func (s scene) reachReserved(w *wave.Wave, addr wave.Address, reserved wave.Range) finding.Validity {
	if _, reported := s.facts.ReportOf(addr); reported {
		return finding.Invalid
	}
	for _, p := range s.pointersOf(w) {
		start := p.value &^ (finding.PageSize - 1)
		ended := func(report FaultPage) bool { return start <= report.Address && report.Address < addr }
		if reserved.Contains(p.value) && start <= addr && !slices.ContainsFunc(s.facts.Reports, ended) {
			return finding.Plausible
		}
	}
	return finding.Vacant
}

// wasGiven reports whether addr seems to lie in the buffer of one of the kernel's arguments.
func (a atlas) wasGiven(pointers []pointer, addr wave.Address, region Region) bool {
	const usualBuffer = 64 << 20
	for _, p := range pointers {
		if region.Mapping != nil && region.Mapping.Contains(p.value) {
			return true
		}
		if region.Mapping == nil && addr+finding.PageSize-p.value < usualBuffer && a.region(p.value).Kind == UnknownRegion {
			return true
		}
	}
	return false
}

func (s scene) MemoryAt(w *wave.Wave, addr wave.Address) wave.MemoryKind {
	return s.atlasFor(w.Queue.Agent).memory.KindAt(addr)
}

func (s scene) ValueAt(w *wave.Wave, addr wave.Address) (wave.Range, bool) {
	f, ok := s.atlasFor(w.Queue.Agent).fieldAt(s.pointersOf(w), addr)
	return f.Range, ok
}

func (s scene) Returns(w *wave.Wave) []wave.Address {
	if f := s.table.FunctionAt(w.SourcePC()); f != nil && f.IsKernel {
		return nil
	}
	return returnsIn(unwind.Stack(s.table, w, -1))
}

func (s scene) UserFrame(w *wave.Wave, lane int) symbols.Place {
	return userPlace(framesOf(unwind.Stack(s.table, w, lane))).InSource()
}

func (s scene) LineAt(pc wave.Address) symbols.Place { return s.placeAt(pc).InSource() }

func (s scene) Position(pc wave.Address) string { return s.position(s.placeAt(pc), pc) }
