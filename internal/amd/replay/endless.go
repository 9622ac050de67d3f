package replay

import (
	"bytes"

	"gpudbg/internal/amd/interp"
	"gpudbg/internal/amd/isa"
	"gpudbg/wave"
)

// Endless runs a wave on from where it was saved, with no other wave writing memory. If it comes
// back to the very same state it can never end, and Endless returns the instructions of that loop.
func (p *Program) Endless(subject *Subject) (loop map[wave.Address]bool, endless bool) {
	state, err := savedState(p.target, subject.Wave)
	if err != nil {
		return nil, false
	}
	memory := &solitude{image: image{subject: subject}, written: map[wave.Space]*overlay{}}
	machine := interp.New(p.target, p, memory)
	var mark *interp.Wave
	var touched isa.RegSet
	// Moving the mark at each power of two finds a cycle of any length.
	for step, nextMark := 0, 0; step < pollSteps; step++ {
		switch {
		case mark != nil && state.PC == mark.PC && !memory.changed && sameRegisters(state, mark, touched):
			return loop, true
		case step == nextMark:
			mark, touched, loop, memory.changed = state.Clone(), isa.RegSet{}, map[wave.Address]bool{}, false
			nextMark = max(2*step, 16)
		}
		o := p.at(state.PC)
		if o == nil || !machine.Step(state).Outcome.Advanced() {
			break
		}
		loop[o.pc], touched = true, touched.Union(o.writes)
	}
	return nil, false
}

// sameRegisters reports whether some registers are known, and equal in two states.
func sameRegisters(a, b *interp.Wave, regs isa.RegSet) bool {
	for r := range regs.All() {
		lanes := 1
		if r.IsVector() {
			lanes = a.Target.Lanes()
		}
		for lane := range lanes {
			x, xQuality := a.Get(r, lane)
			y, yQuality := b.Get(r, lane)
			if x != y || max(xQuality, yQuality) == interp.Unknown {
				return false
			}
		}
	}
	return true
}

// solitude is memory as it would be if one wave ran on alone.
type solitude struct {
	image   image
	written map[wave.Space]*overlay
	// changed is set by a store of anything but what the wave stored there before.
	changed bool
}

// Allow implements [interp.Memory]. A wave that keeps reaching new data is at work, and that data is the user's.
func (m *solitude) Allow(_ *interp.Wave, a *interp.Access) bool {
	const mostLines = 64
	return a.UnknownAddress == 0 && len(m.image.global.lines) <= mostLines
}

func (m *solitude) place(space wave.Space, lane int, addr wave.Address) (*overlay, wave.Address) {
	if m.written[space] == nil {
		m.written[space] = &overlay{}
	}
	if space == wave.PrivateLane {
		addr = privateKey(lane, addr)
	}
	return m.written[space], addr
}

// Load implements [interp.Memory].
func (m *solitude) Load(_ *interp.Wave, space wave.Space, lane int, addr wave.Address, p []byte) interp.Quality {
	written, key := m.place(space, lane, addr)
	if quality, _, all := written.read(key, p); all {
		return quality
	}
	saved := m.image.read(space, lane, addr, p)
	quality, _, _ := written.read(key, p)
	return max(saved, quality)
}

// Store implements [interp.Memory].
func (m *solitude) Store(_ *interp.Wave, space wave.Space, lane int, addr wave.Address, p []byte, quality interp.Quality) {
	written, key := m.place(space, lane, addr)
	before := make([]byte, len(p))
	_, _, all := written.read(key, before)
	m.changed = m.changed || !all || quality == interp.Unknown || !bytes.Equal(before, p)
	written.write(key, p, quality)
}
