package replay

import (
	"bytes"

	"gpudbg/internal/amd/interp"
	"gpudbg/internal/amd/isa"
	"gpudbg/wave"
)

// onward is a wave that runs on alone from where it was saved: no other writes memory.
type onward struct {
	program *Program
	state   *interp.Wave
	machine *interp.Machine
	steps   int
	// calls holds the call that was last made at each depth, and depth counts from the stop's.
	calls map[int]*op
	depth int
	// lastAccess is the last instruction that touched memory, or the outermost call since the stop that led to it.
	lastAccess wave.Address

	image   image
	written map[wave.Space]*overlay
	// changed is set by a store of anything but what the wave stored there before.
	changed bool
	// careless lets it pass a store to an unknown address.
	careless bool
	// allow, if set, sees each access that leaves the lane's stack. substitute may replace what a lane loads from there.
	allow      func(*interp.Access) bool
	substitute func(lane int, p []byte, quality interp.Quality) interp.Quality
}

// runOn returns nil if the wave's registers cannot be read.
func (p *Program) runOn(subject *Subject) *onward {
	state, err := savedState(p.target, subject.Wave)
	if err != nil {
		return nil
	}
	r := &onward{program: p, state: state, calls: map[int]*op{}, image: image{subject: subject}, written: map[wave.Space]*overlay{}}
	r.machine = interp.New(p.target, p, r)
	// Time is long past any that the wave has read, and flies, so that a delay ends at once.
	const longPast, tick = 1 << 60, 1 << 10
	r.machine.Clock = func() uint64 { return longPast + tick*uint64(r.steps) }
	return r
}

// step executes the next instruction, which is nil if there is none.
func (r *onward) step() (*op, interp.Step) {
	o := r.program.at(r.state.PC)
	if o == nil {
		return nil, interp.Step{Outcome: interp.NoCode}
	}
	r.steps++
	if o.Access != nil {
		r.lastAccess = o.pc
		for depth := r.depth - 1; r.calls[depth] != nil; depth-- {
			r.lastAccess = r.calls[depth].pc
		}
	}
	step := r.machine.Step(r.state)
	switch {
	case !step.Outcome.Advanced():
	case o.Flow == isa.Call:
		r.calls[r.depth] = o
		r.depth++
	case o.Flow == isa.IndirectJump && len(o.Src) > 0 && o.Src[0].Reg == returnAddress:
		r.depth--
	}
	return o, step
}

// site is an instruction and the call through which it is reached, so that two uses of one helper differ.
type site struct{ op, call *op }

func (r *onward) siteOf(o *op) site { return site{o, r.calls[r.depth-1]} }

// Allow implements [interp.Memory]. A wave that keeps reaching new data is at work, and that data is the user's.
func (r *onward) Allow(_ *interp.Wave, a *interp.Access) bool {
	const mostLines = 64
	return (a.UnknownAddress == 0 || r.careless && a.Kind == wave.Write) && len(r.image.global.lines) <= mostLines && (r.allow == nil || r.allow(a))
}

func (r *onward) place(space wave.Space, lane int, addr wave.Address) (*overlay, wave.Address) {
	if r.written[space] == nil {
		r.written[space] = &overlay{}
	}
	if space == wave.PrivateLane {
		addr = privateKey(lane, addr)
	}
	return r.written[space], addr
}

// peek reads memory as the wave has left it.
func (r *onward) peek(space wave.Space, lane int, addr wave.Address, p []byte) interp.Quality {
	written, key := r.place(space, lane, addr)
	if quality, _, all := written.read(key, p); all {
		return quality
	}
	saved := r.image.read(space, lane, addr, p)
	quality, _, _ := written.read(key, p)
	return max(saved, quality)
}

// hasAnswered reports whether the wave itself has changed a word since the dump, which may be what another waits for.
func (r *onward) hasAnswered(space wave.Space, lane int, addr wave.Address, size int) bool {
	saved, now := make([]byte, size), make([]byte, size)
	return r.image.read(space, lane, addr, saved) == interp.Exact && r.peek(space, lane, addr, now) == interp.Exact && !bytes.Equal(saved, now)
}

// Load implements [interp.Memory].
func (r *onward) Load(_ *interp.Wave, space wave.Space, lane int, addr wave.Address, p []byte) interp.Quality {
	quality := r.peek(space, lane, addr, p)
	if r.substitute != nil && space != wave.PrivateLane {
		return r.substitute(lane, p, quality)
	}
	return quality
}

// Store implements [interp.Memory].
func (r *onward) Store(_ *interp.Wave, space wave.Space, lane int, addr wave.Address, p []byte, quality interp.Quality) {
	written, key := r.place(space, lane, addr)
	before := make([]byte, len(p))
	_, _, all := written.read(key, before)
	r.changed = r.changed || !all || quality == interp.Unknown || !bytes.Equal(before, p)
	written.write(key, p, quality)
}
