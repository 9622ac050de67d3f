package replay

import (
	"encoding/binary"
	"math/bits"
	"slices"
	"strings"

	"gpudbg/internal/amd/interp"
	"gpudbg/internal/amd/isa"
	"gpudbg/wave"
)

// BarrierAt returns the barrier at which a wave with this PC waits. Depending on
// how the wave was saved, its PC is on the barrier or just past it.
func (p *Program) BarrierAt(pc wave.Address) (wave.Address, bool) {
	if o := p.at(pc); o != nil && o.Flow == isa.Barrier {
		return pc, true
	}
	// Barriers are one word long. Looking at that word first spares decoding the whole function.
	if o := p.at(pc - 4); o != nil && o.Flow == isa.Barrier && p.previous(pc) == o {
		return o.pc, true
	}
	return 0, false
}

// OnlyTraps reports whether the trap at pc is all that its kernel does.
func (p *Program) OnlyTraps(pc wave.Address) bool {
	f := p.functionAt(pc)
	if f == nil || !f.kernel {
		return false
	}
	trap, _ := f.search(pc)
	return !slices.ContainsFunc(f.ops[:trap], func(o *op) bool {
		return o.Flow == isa.Branch || o.Flow == isa.Call || o.Access != nil && o.Access.Addressing == isa.GlobalAddress
	})
}

// MayLoop reports whether pc could be in a loop, and whether that could read memory. It reads no registers.
func (p *Program) MayLoop(pc wave.Address) (loops, reads bool) {
	const longestLoop = 1024
	f := p.functionAt(pc)
	if f == nil || f.opAt(pc) == nil {
		// Stripped code does not show where its functions are.
		return f == nil && p.at(pc) != nil, true
	}
	if !f.kernel {
		return true, true // The loop may be a caller's.
	}
	start, visited := f.opAt(pc), 0
	reachable(start, func(o *op) []*op {
		if visited++; visited > longestLoop {
			return nil
		}
		loops = loops || slices.Contains(o.after, start)
		reads = reads || o.Flow == isa.Call || o.Access != nil && o.Access.Kind != wave.Write
		return o.after
	})
	return loops, reads
}

// Poll is a load that a wave repeats.
type Poll struct {
	PC      wave.Address
	Space   wave.Space
	Address wave.Address
	Value   wave.Optional[uint64]
	// Loop holds the address of each instruction that is repeated with it.
	Loop map[wave.Address]bool
	// Endless marks a loop that polls nothing, but whose state repeats. Only PC and Loop are set with it.
	Endless bool
}

const (
	// pollSteps is how far a wave is run on, and pollRounds how often it must repeat a load.
	pollSteps  = 4000
	pollRounds = 8
)

// Polls runs a wave on from where it was saved. If all it does is to read the
// same memory again and again, and a branch hangs on that, Polls returns the load.
func (p *Program) Polls(subject *Subject) (Poll, bool) {
	state, err := savedState(p.target, subject.Wave)
	if err != nil {
		return Poll{}, false
	}
	w := &watcher{image: image{subject: subject}, taints: taints{private: map[wave.Address]sources{}}}
	machine := interp.New(p.target, p, w)
	visits, sums := map[wave.Address]int{}, results{last: map[*op]uint64{}, changes: map[*op]int{}}
	for range pollSteps {
		visits[state.PC]++
		o := p.at(state.PC)
		if o == nil {
			break
		}
		w.inputs, w.loaded = w.taints.ofInputs(o), 0
		outcome := machine.Step(state).Outcome
		w.taints.write(o, w.inputs|w.loaded, true)
		if o.Flow == isa.Branch {
			w.taints.path |= w.inputs
		}
		if !outcome.Advanced() || sums.keepChanging(o, state) {
			break
		}
		for i, load := range w.loads {
			if load.rounds >= pollRounds && w.taints.path>>i&1 != 0 {
				load.Loop = map[wave.Address]bool{}
				for pc, n := range visits {
					load.Loop[pc] = n > 1
				}
				return load.Poll, true
			}
		}
	}
	return Poll{}, false
}

// results tells a loop that computes from one that waits, which at most counts its rounds.
type results struct {
	last    map[*op]uint64
	changes map[*op]int
}

// keepChanging notes what o has just produced, and reports whether the loop's arithmetic gives new results round after round.
func (r *results) keepChanging(o *op, state *interp.Wave) bool {
	computes := slices.ContainsFunc([]string{"_f16", "_f32", "_f64", "bf16", "_mul", "_mad", "_xor", "_dot"},
		func(part string) bool { return strings.Contains(o.Name, part) })
	if !computes || o.Access != nil || len(o.Dst) == 0 || o.Dst[0].Kind != isa.Register {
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

// watcher is the dump's memory, frozen. It refuses an access that shows progress: one whose address moves.
type watcher struct {
	image          image
	private        overlay
	loads          []*repeated
	taints         taints
	inputs, loaded sources
}

type repeated struct {
	Poll
	rounds int
}

func (w *watcher) Allow(_ *interp.Wave, a *interp.Access) bool {
	if a.Private != 0 {
		w.loaded |= w.taints.throughScratch(a, w.inputs)
	}
	lanes := a.Lanes &^ a.Private
	if lanes == 0 {
		return true
	}
	lane := bits.TrailingZeros64(uint64(lanes))
	i := slices.IndexFunc(w.loads, func(r *repeated) bool { return r.PC == a.PC })
	if i < 0 {
		i = len(w.loads)
		w.loads = append(w.loads, &repeated{Poll: Poll{PC: a.PC, Space: a.Space(lane), Address: a.Address[lane]}})
	}
	load := w.loads[i]
	if load.Address != a.Address[lane] || a.UnknownAddress.Has(lane) || i >= 64 {
		return false
	}
	if a.Kind == wave.Write || w.image.subject.isLaunchData(load.Address) {
		return true
	}
	load.rounds++
	w.loaded |= 1 << i
	var value [8]byte
	if a.Size <= len(value) && w.image.read(load.Space, lane, load.Address, value[:a.Size]) == interp.Exact {
		load.Value = wave.Known(binary.LittleEndian.Uint64(value[:]))
	}
	return true
}

func (w *watcher) Load(_ *interp.Wave, space wave.Space, lane int, addr wave.Address, p []byte) interp.Quality {
	if space != wave.PrivateLane {
		return w.image.read(space, lane, addr, p)
	}
	if quality, _, all := w.private.read(privateKey(lane, addr), p); all {
		return quality
	}
	saved := w.image.read(space, lane, addr, p)
	quality, _, _ := w.private.read(privateKey(lane, addr), p)
	return max(saved, quality)
}

func (w *watcher) Store(_ *interp.Wave, space wave.Space, lane int, addr wave.Address, p []byte, quality interp.Quality) {
	if space == wave.PrivateLane {
		w.private.write(privateKey(lane, addr), p, quality)
	}
}
