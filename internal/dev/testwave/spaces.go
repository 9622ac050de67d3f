package testwave

import (
	"gpudbg/internal/amd/interp"
	"gpudbg/internal/amd/isa"
	"gpudbg/wave"
)

// spaces is a run's memory to the interpreter, and its wave's wave.Source.
type spaces struct {
	run                    *Run
	global, local, private []byte
}

func (s *spaces) of(space wave.Space, lane int) ([]byte, wave.Address) {
	switch space {
	case wave.Local:
		return s.local, 0
	case wave.PrivateLane:
		return s.private[lane*privateSize:][:privateSize], 0
	}
	return s.global, LoadAddress
}

func (*spaces) Allow(*interp.Wave, *interp.Access) bool { return true }

func (s *spaces) Load(_ *interp.Wave, space wave.Space, lane int, addr wave.Address, p []byte) interp.Quality {
	n, _ := s.ReadAt(p, space, lane, addr)
	clear(p[n:])
	return interp.Exact
}

func (s *spaces) Store(_ *interp.Wave, space wave.Space, lane int, addr wave.Address, p []byte, _ interp.Quality) {
	memory, base := s.of(space, lane)
	if uint64(addr-base) >= uint64(len(memory)) {
		s.run.t.Fatalf("a store to %s#%s at %s", space, addr, s.run.State.PC)
	}
	copy(memory[addr-base:], p)
}

func (s *spaces) ReadAt(p []byte, space wave.Space, lane int, addr wave.Address) (int, error) {
	if space != wave.PrivateWave {
		memory, base := s.of(space, lane)
		return read(memory, p, addr, base)
	}
	lanes := wave.Address(s.run.Wave.LaneCount)
	for i := range p {
		at := addr + wave.Address(i)
		if _, err := s.ReadAt(p[i:i+1], wave.PrivateLane, int(at/4%lanes), at/4/lanes*4+at%4); err != nil {
			return i, err
		}
	}
	return len(p), nil
}

func (s *spaces) Lanes() (lanes []wave.Lane, _ error) {
	w := s.run.Wave
	for n := range w.LaneCount {
		lanes = append(lanes, wave.Lane{Number: n, Active: w.Exec.Has(n), PC: w.PC, WorkItem: w.WorkItem(n)})
	}
	return lanes, nil
}

func (s *spaces) Registers() (*wave.Registers, error) {
	state, w := s.run.State, s.run.Wave
	registers := &wave.Registers{System: []wave.Register{{Name: "exec", Bits: w.LaneCount, Value: uint64(w.Exec)}}}
	for r := range isa.VCCLo {
		value, _ := state.Get(r, 0)
		registers.Scalar = append(registers.Scalar, wave.Register{Name: r.String(), Bits: 32, Value: uint64(value)})
	}
	for first, file := range map[isa.Reg]*[]wave.Register{isa.V0: &registers.Vector, isa.A0: &registers.Accumulation} {
		*file = make([]wave.Register, 128)
		for n := range *file {
			r := first + isa.Reg(n)
			(*file)[n] = wave.Register{Name: r.String(), Bits: 32, Lanes: state.Lanes(r)[:w.LaneCount]}
		}
	}
	return registers, nil
}
