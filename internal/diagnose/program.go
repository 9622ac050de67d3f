package diagnose

import (
	"gpudbg/internal/amd/isa"
	"gpudbg/internal/amd/replay"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/wave"
)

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
func (q *inquiry) programOf(w *wave.Wave) *replay.Program {
	target, err := isa.Lookup(w.Queue.Agent.Arch, w.LaneCount)
	if err != nil {
		return nil
	}
	if q.programs[target] == nil {
		q.programs[target] = replay.NewProgram(target, tableCode{q.table})
	}
	return q.programs[target]
}

// instructionAt returns the text of the instruction at pc, or "".
func (q *inquiry) instructionAt(w *wave.Wave, pc wave.Address) Text {
	if program := q.programOf(w); program != nil {
		if in := program.Instruction(pc); in != nil {
			return Text(in.String())
		}
	}
	return ""
}

// subjectOf gathers what a replay needs to know of a wave.
func (q *inquiry) subjectOf(w *wave.Wave) *replay.Subject {
	s := &replay.Subject{Wave: w, Memory: q.snapshot.Memory, Precise: q.options.PreciseMemory}
	judge := judge{atlas: q.atlasFor(w.Queue.Agent), reported: q.options.FaultPages}
	if s.Dispatch, _ = q.dispatchOf(w); s.Dispatch != nil {
		l := q.launchOf(s.Dispatch)
		s.Kernargs, s.Zeros, judge.pointers = l.bytes, l.zeros, l.pointers
		for _, p := range l.pointers {
			if p.value != 0 {
				s.Pointers = append(s.Pointers, p.offset)
			}
		}
	}
	s.Judge = judge.page
	s.ValueAt = func(addr wave.Address) (wave.Range, bool) {
		f, ok := judge.fieldAt(judge.pointers, addr)
		return f.Range, ok
	}
	return s
}

const pageSize = 4096

// judge decides whether a kernel could reach an address.
type judge struct {
	atlas
	pointers []pointer
	reported []FaultPage
}

func (j judge) page(addr wave.Address, kind isa.AccessKind) replay.Validity {
	region := j.region(addr)
	mapping, _ := j.memory.Find(addr)
	_, reported := reportOf(j.reported, addr)
	switch region.Kind {
	case DeviceRegion:
		switch {
		case !reported:
			return replay.Valid
		case kind == isa.Read:
			// The report may be of a write to a page that can be read.
			return replay.Undecided
		}
		return replay.Invalid
	case HostRegion, UnknownRegion:
		if reported || mapping.ReadOnly && kind != isa.Read {
			return replay.Invalid
		}
		if j.wasGiven(addr, region) {
			return replay.Plausible
		}
		return replay.Undecided
	default:
		return replay.Invalid
	}
}

// wasGiven reports whether addr seems to lie in the buffer of one of the kernel's arguments.
func (j judge) wasGiven(addr wave.Address, region Region) bool {
	const usualBuffer = 64 << 20
	for _, p := range j.pointers {
		if region.Mapping != nil && region.Mapping.Contains(p.value) {
			return true
		}
		if region.Mapping == nil && addr+pageSize-p.value < usualBuffer && j.region(p.value).Kind == UnknownRegion {
			return true
		}
	}
	return false
}

// reportOf returns the report of a fault at addr's page.
func reportOf(reports []FaultPage, addr wave.Address) (FaultPage, bool) {
	for _, report := range reports {
		if report.Address/pageSize == addr/pageSize {
			return report, true
		}
	}
	return FaultPage{}, false
}
