package replay

import (
	"gpudbg/internal/amd/interp"
	"gpudbg/internal/amd/isa"
	"gpudbg/internal/diagnose/finding"
	"gpudbg/wave"
)

// Subject is a stopped wave and what is known around it.
type Subject struct {
	Wave *wave.Wave
	// Launch has the wave's dispatch. Without one nothing is replayed.
	finding.Launch
	Memory wave.Memory
	// Judge says whether the GPU could make an access to the page of a global address.
	Judge func(addr wave.Address, kind wave.AccessKind) finding.Validity
	// ValueAt, if set, returns the extent of the number or pointer at a global address, where types tell it.
	ValueAt func(addr wave.Address) (wave.Range, bool)
	// Returns lists the return addresses of the calls that the wave is in, innermost first.
	Returns []wave.Address
	// Precise is true if the GPU waited for each access before it went on.
	Precise bool
	// Quick limits the search to what takes a few milliseconds.
	Quick bool
}

func (s *Subject) identified() bool {
	return s.Dispatch != nil && s.Wave.Workgroup.Position.Known && s.Wave.Index.Known
}

func (s *Subject) identity() finding.Identity {
	return finding.Identity{Workgroup: s.Wave.Workgroup.Position.Value, Index: s.Wave.Index.Value}
}

// launch describes how the wave was started, but for its identity.
func (s *Subject) launch() (*interp.Launch, bool) {
	d := s.Dispatch
	if d == nil || !d.KernelEntry.Known {
		return nil, false
	}
	agent := d.Queue.Agent
	// The dispatch id stays unknown: under AMD's emulator it is not the packet's number.
	l := &interp.Launch{
		Entry: d.KernelEntry.Value, Kernargs: s.Kernargs, Grid: d.Grid, WorkgroupSize: d.WorkgroupSize,
		Packet: ifSet(d.Packet), Queue: ifSet(d.Queue.Descriptor), Kernarg: ifSet(d.KernargAddress),
		PrivateSegmentSize: wave.Known(d.PrivateSegmentSize),
		LocalBase:          ifSet(agent.LocalAperture.Start), PrivateBase: ifSet(agent.PrivateAperture.Start),
	}
	_, err := s.Memory.ReadAt(l.Descriptor[:], d.KernelDescriptor)
	return l, err == nil
}

func ifSet(a wave.Address) wave.Optional[wave.Address] {
	return wave.Optional[wave.Address]{Value: a, Known: a != 0}
}

// isLaunchData reports whether addr is in what the runtime keeps unchanged, and
// within the GPU's reach, for as long as the dispatch runs.
func (s *Subject) isLaunchData(addr wave.Address) bool {
	const packetSize, queueSize, widestLoad = 64, 256, 64
	d := s.Dispatch
	if d == nil {
		return false
	}
	within := func(start wave.Address, size int) bool {
		return start != 0 && wave.RangeOf(start, uint64(size)).Contains(addr)
	}
	// The compiler rounds loads of arguments up, past their end.
	return within(d.KernargAddress, len(s.Kernargs)+widestLoad) || within(d.Packet, packetSize) || within(d.Queue.Descriptor, queueSize)
}

// SavedState returns a wave's registers as the interpreter holds them.
func SavedState(w *wave.Wave) (*interp.Wave, error) {
	target, err := isa.Lookup(w.Queue.Agent.Arch, w.LaneCount)
	if err != nil {
		return nil, err
	}
	return savedState(target, w)
}

// savedState returns a wave's saved registers as the interpreter holds them.
func savedState(target isa.Target, w *wave.Wave) (*interp.Wave, error) {
	registers, err := w.Registers()
	if err != nil {
		return nil, err
	}
	state := interp.NewWave(target)
	state.PC = w.PC
	state.LocalBase, state.PrivateBase = ifSet(w.Queue.Agent.LocalAperture.Start), ifSet(w.Queue.Agent.PrivateAperture.Start)
	load := func(file []wave.Register, first isa.Reg, most int) {
		for n := range file[:min(len(file), most)] {
			reg, lanes := first+isa.Reg(n), 1
			if reg.IsVector() {
				lanes = target.Lanes()
			}
			for lane := range lanes {
				if value, ok := file[n].For(lane); ok {
					state.Set(reg, lane, uint32(value), interp.Exact)
				}
			}
		}
	}
	load(registers.Scalar, isa.S0, int(isa.VCCLo))
	load(registers.Vector, isa.V0, int(isa.A0-isa.V0))
	load(registers.Accumulation, isa.A0, int(isa.RegLimit-isa.A0))
	state.SetExec(w.Exec)
	for _, r := range registers.System {
		value, ok := r.For(0)
		switch {
		case !ok:
		case r.Name == "vcc" && target.MaskWords() == 2:
			state.Set64(isa.VCCLo, 0, value, interp.Exact)
		case r.Name == "vcc" || r.Name == "vcc_lo":
			state.Set(isa.VCCLo, 0, uint32(value), interp.Exact)
		case r.Name == "m0":
			state.Set(isa.M0, 0, uint32(value), interp.Exact)
		default:
			for _, field := range r.Fields {
				if field.Name == "scc" {
					state.Set(isa.SCC, 0, uint32(field.Of(value)), interp.Exact)
				}
			}
		}
	}
	return state, nil
}

// Agreement counts the registers in which computed values were compared with saved ones.
type Agreement struct {
	// Equal leaves out registers that hold only zeros, which are equal too often by chance.
	Equal, Different int
	// FirstDifferent names one of the latter.
	FirstDifferent isa.Reg
	// loose are the registers that differ only in values that rest on an approximation.
	loose isa.RegSet
}

// compare adds one register. Values that rest on an approximation count as different only if they are firm.
func (a *Agreement) compare(computed, saved *interp.Wave, r isa.Reg, firm bool) {
	lanes := 1
	if r.IsVector() {
		lanes = saved.Target.Lanes()
	}
	telling := false
	for lane := range lanes {
		value, quality := computed.Get(r, lane)
		if quality == interp.Unknown {
			continue
		}
		want, held := saved.Get(r, lane)
		switch {
		case held != interp.Exact:
		case value == want:
			telling = telling || value != 0
		case quality != interp.Exact && !firm:
			a.loose.Add(r, 1)
		default:
			if a.Different++; a.Different == 1 {
				a.FirstDifferent = r
			}
			return
		}
	}
	if telling && !a.loose.Has(r) && r != isa.ExecLo && r != isa.ExecHi {
		a.Equal++
	}
}

// isComparable reports whether r is the program's own, so that the trap handler leaves it alone.
func isComparable(target isa.Target, r isa.Reg) bool {
	switch r {
	case isa.ExecLo, isa.VCCLo:
		return true
	case isa.ExecHi, isa.VCCHi:
		return target.MaskWords() == 2
	}
	return r.IsVector() || r < isa.FlatScratchLo || r < isa.VCCLo && target.Generation() > isa.GFX9
}
