package replay

import (
	"encoding/binary"
	"slices"
	"strings"

	"gpudbg/internal/amd/interp"
	"gpudbg/internal/amd/isa"
	"gpudbg/internal/diagnose/finding"
	"gpudbg/wave"
)

const (
	// QuickPoll is how far a wave is run on to find a plain spin. One that backs off needs more.
	QuickPoll = 4000
	// pollRounds is how often it must repeat a load, and slowRounds how often if that takes longer.
	pollRounds, slowRounds = 8, 3
)

// Poll is a load that a wave repeats, and that a branch hangs on.
type Poll struct {
	finding.Poll
	site site
	// addresses has each lane's.
	addresses [64]wave.Address
	// bounds are the numbers that the loop compares with.
	bounds []perLane
	// round is the instructions from one poll to the next.
	round int
}

// laneAt returns a lane that polls an address, or -1.
func (p *Poll) laneAt(address wave.Address) int {
	for lane := range p.Lanes.All() {
		if p.addresses[lane] == address {
			return lane
		}
	}
	return -1
}

// perLane is a value that may differ from lane to lane, as tickets do.
type perLane [64]uint64

func (v perLane) plus(n uint64) perLane {
	for lane := range v {
		v[lane] += n
	}
	return v
}

// repeated is a load as a watch has seen it.
type repeated struct {
	Poll
	// rounds counts the times in a row that it gave the same value, since the step at first.
	rounds, first, last int
	seen                uint64
	// released is the other access that has since found the word changed by this one, and changed it again.
	released sources
}

// watch looks for a poll in a wave that runs on. It gives up at any sign of progress.
type watch struct {
	*onward
	accesses       []*repeated
	current        *repeated
	taints         taints
	inputs, loaded sources
	// moved is set by progress, such as an access whose address has changed, and unread by a load of memory that is not in the dump.
	moved  bool
	unread *op
	// assumed, if known, stands in for such memory.
	assumed wave.Optional[uint64]
	bounds  []perLane
}

// Spins runs a wave on, for at most so many instructions. If all it does is to read the
// same memory again and again, and a branch hangs on that, Spins returns the loop.
func (p *Program) Spins(subject *Subject, budget int) (loop *Loop, steps int) {
	loop, w := p.watch(subject, budget, wave.Optional[uint64]{})
	if w == nil {
		return nil, 0
	}
	if loop != nil || w.unread == nil || w.moved {
		return loop, w.steps
	}
	// What cannot be read may still be in the register that it was loaded into.
	saved, _ := savedState(p.target, subject.Wave)
	last, _ := saved.Get64(w.unread.Access.Result.Reg, subject.Wave.Exec.First())
	for _, value := range []uint64{last, 0, 1} {
		if loop, w = p.watch(subject, budget, wave.Known(value)); loop != nil {
			// A walk along links stands still only because each link is assumed to be the same.
			if _, other := p.watch(subject, budget, wave.Known(value^8)); other.moved {
				break
			}
			return loop, 2 * w.steps
		}
	}
	return nil, w.steps
}

func (p *Program) watch(subject *Subject, budget int, assumed wave.Optional[uint64]) (*Loop, *watch) {
	r := p.runOn(subject)
	if r == nil {
		return nil, nil
	}
	w := &watch{onward: r, taints: taints{private: map[wave.Address]sources{}}, assumed: assumed}
	r.allow, r.substitute = w.see, w.assume
	visits, sums := map[*op]visit{}, results{last: map[*op]uint64{}, changes: map[*op]int{}}
	// A loop that computes is at work, unless it sleeps or takes a lock: then it is only choosing its next pause.
	computes, pauses := false, false
	for r.steps < budget && (!computes || pauses || r.steps < QuickPoll) {
		o := p.at(r.state.PC)
		if o == nil {
			break
		}
		visits[o] = visit{r.steps, r.depth}
		w.inputs, w.loaded, w.current = w.taints.ofInputs(o), 0, nil
		w.noteBounds(o)
		_, step := r.step()
		if !step.Outcome.Advanced() {
			break
		}
		if w.taints.write(o, w.inputs|w.loaded, true); o.Flow == isa.Branch {
			w.taints.path |= w.inputs
		}
		computes = computes || sums.keepChanging(o, r.state)
		load := w.current
		pauses = pauses || step.Outcome == interp.Slept || load != nil && load.Lock
		if load != nil && w.taints.path&w.loaded != 0 && (!computes || pauses) && (load.rounds >= pollRounds || load.rounds >= slowRounds && r.steps > QuickPoll) {
			if w.moved = !load.Lock && w.hasAnswered(load.Space, load.Lanes.First(), load.Address, load.Size); w.moved {
				break
			}
			return w.loopOf(load, visits), w
		}
	}
	return nil, w
}

func (w *watch) loopOf(load *repeated, visits map[*op]visit) *Loop {
	loop, depth := loopSince(visits, load.first)
	loop.Poll, loop.Steps, loop.PC = &load.Poll, w.steps, load.site.op.pc
	if load.bounds = w.bounds; depth < w.depth {
		loop.PC = w.calls[depth].pc
	}
	return loop
}

// see refuses an access that shows progress: one whose address moves.
func (w *watch) see(a *interp.Access) bool {
	if a.Private != 0 {
		w.loaded |= w.taints.throughScratch(a, w.inputs)
	}
	lanes := a.Lanes &^ a.Private
	if lanes == 0 {
		return true
	}
	lane, at := lanes.First(), w.siteOf(w.program.at(a.PC))
	i := slices.IndexFunc(w.accesses, func(r *repeated) bool { return r.site == at })
	if i < 0 {
		i, w.accesses = len(w.accesses), append(w.accesses, &repeated{Poll: Poll{site: at}})
	}
	load := w.accesses[i]
	for l := range (lanes & load.Lanes).All() {
		w.moved = w.moved || load.addresses[l] != a.Address[l]
	}
	if w.moved || i >= 64 {
		return false
	}
	load.addresses, load.Lanes, load.Size, load.Space, load.Address = a.Address, lanes, a.Size, a.Space(lane), a.Address[lane]
	lock := slices.IndexFunc(w.accesses, func(r *repeated) bool {
		return r != load && r.Lock && r.Space == load.Space && r.laneAt(load.Address) >= 0
	})
	if a.Kind == wave.Write && lock < 0 || w.image.subject.isLaunchData(load.Address) {
		return true
	}
	var data [8]byte
	read := a.Size <= len(data) && w.peek(load.Space, lane, load.Address, data[:a.Size]) == interp.Exact
	value := binary.LittleEndian.Uint64(data[:])
	if lock >= 0 && a.Kind != wave.Read && read && value != w.accesses[lock].seen {
		w.accesses[lock].released = 1 << i
	}
	if a.Kind == wave.Write {
		return true
	}
	// A wave that takes a lock, gives it back and finds it free again is at work. No branch hangs on a release, as one does on a second try.
	if w.moved = load.released&^w.taints.path != 0 && read && value == load.seen; w.moved {
		return false
	}
	load.released = 0
	if load.rounds == 0 {
		// Only the first round shows the dump's value, as a lock may swap in its own.
		if load.first = w.steps; read && !w.assumed.Known {
			load.Value = wave.Known(value)
		}
	}
	if load.seen != value && load.rounds > 1 {
		// The wave changes the value itself, as when it takes tickets.
		load.rounds = 1
	}
	load.rounds, load.seen, load.round, load.last = load.rounds+1, value, w.steps-load.last, w.steps
	load.Lock = a.Kind == wave.Atomic && (strings.Contains(at.op.Name, "swap") || strings.Contains(at.op.Name, "xchg") || strings.Contains(at.op.Name, "_cmpst"))
	w.loaded, w.current = w.loaded|1<<i, load
	return true
}

func (w *watch) assume(_ int, p []byte, quality interp.Quality) interp.Quality {
	if quality != interp.Unknown || w.current == nil || len(p) > 8 {
		return quality
	}
	if w.unread = w.current.site.op; !w.assumed.Known {
		return quality
	}
	copy(p, binary.LittleEndian.AppendUint64(nil, w.assumed.Value))
	return interp.Exact
}

// noteBounds collects the operands of a comparison with something that was loaded.
func (w *watch) noteBounds(o *op) {
	const most = 6
	if w.inputs == 0 || w.steps > QuickPoll && w.bounds != nil || len(w.bounds) >= most || !strings.Contains(o.Name, "_cmp") || o.Access != nil {
		return
	}
	active, _ := w.state.Exec()
	for _, source := range o.Src {
		var bound perLane
		first, _ := valueOf(w.state, source, active.First())
		bound = bound.plus(uint64(first))
		for lane := range active.All() {
			value, _ := valueOf(w.state, source, lane)
			bound[lane] = uint64(value)
		}
		if !slices.Contains(w.bounds, bound) {
			w.bounds = append(w.bounds, bound)
		}
	}
}

// valueOf returns the low word of a plain integer operand.
func valueOf(state *interp.Wave, source isa.Operand, lane int) (uint32, bool) {
	switch source.Kind {
	case isa.Register:
		value, quality := state.Get(source.Reg, lane)
		return value, quality != interp.Unknown && source.Part == isa.Whole
	case isa.Integer, isa.Literal:
		return uint32(source.Value), true
	default:
		return 0, false
	}
}

// results tells a loop that computes from one that waits, which at most counts its rounds.
type results struct {
	last    map[*op]uint64
	changes map[*op]int
}

// keepChanging notes what o has just produced, and reports whether the loop's arithmetic gives new results round after round.
func (r *results) keepChanging(o *op, state *interp.Wave) bool {
	if !o.computes {
		return false
	}
	const mixer = 0x100000001b3
	var digest uint64
	for reg := range o.Dst[0].Regs().All() {
		for lane := range state.Target.Lanes() {
			if value, quality := state.Get(reg, lane); quality != interp.Unknown {
				digest = digest*mixer + uint64(value)
			}
		}
	}
	if last, ran := r.last[o]; ran && last != digest {
		r.changes[o]++
	}
	r.last[o] = digest
	return r.changes[o] >= pollRounds/2
}

// isWork reports whether an instruction is arithmetic beyond counting. The xor of exec masks is none.
func isWork(in *isa.Instruction) bool {
	if in.Access != nil || len(in.Dst) == 0 || in.Dst[0].Kind != isa.Register || in.Name == "s_xor_b64" || strings.Contains(in.Name, "saveexec") {
		return false
	}
	return slices.ContainsFunc([]string{"_f16", "_f32", "_f64", "bf16", "_mul", "_mad", "_xor", "_dot"},
		func(part string) bool { return strings.Contains(in.Name, part) })
}
