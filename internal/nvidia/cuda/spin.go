package cuda

import (
	"math"
	"slices"

	"gpudbg/internal/nvidia/sass"
	"gpudbg/wave"
)

const (
	// pollRounds is how often a thread must repeat a read, and longestRound how many instructions may lie between.
	pollRounds, longestRound = 3, 2000
	// mostWords bounds the global memory that one run reads, which a mini dump then keeps.
	mostWords = 8
)

// frugalLane reads only a few words of global memory.
type frugalLane struct {
	stoppedLane
	words map[wave.Address]bool
	most  int
}

func (l frugalLane) Memory(space wave.Space, addr wave.Address) (uint32, bool) {
	if space == wave.Global && !l.words[addr] {
		if len(l.words) >= l.most {
			return 0, false
		}
		l.words[addr] = true
	}
	return l.stoppedLane.Memory(space, addr)
}

// thread makes one of a lane that reads at most so many words of global memory. It is nil if the lane is in no code.
func (w *warp) thread(lane wave.Lane, words int) *sass.Thread {
	s := w.siteAt(lane.PC)
	if s == nil || w.device.version > sass.NewestVersion {
		return nil
	}
	return s.threadOf(frugalLane{s.stopped(lane), map[wave.Address]bool{}, words}, lane.PC, lane.Callers)
}

func (w *warp) threadOf(state sass.Lane, pc wave.Address, callers []wave.Address) *sass.Thread {
	t := sass.NewThread(state, func(pc wave.Address) *sass.Code {
		code, _ := w.codeAround(pc)
		return code
	}, func(space wave.Space, addr wave.Address) (wave.Space, wave.Address) {
		if space, addr = w.resolve(space, addr); space == wave.Local && uint32(addr/windowSize) == w.rank() {
			addr %= windowSize
		}
		return space, addr
	})
	t.PC, t.Returns = pc, callers
	return t
}

// spin is a loop in which a lane does nothing but read one word, until that changes.
type spin struct {
	sass.Touch
	// returns are the calls around the read, and calls counts those of them that the loop makes.
	returns []wave.Address
	calls   int
	// own lists the jumps and comparisons in the loop's function. Other instructions may bear a caller's line.
	own []wave.Address
	// start is the thread just before it reads.
	start *sass.Thread
	// release is a value that ends the loop, and bound is true if the loop compares with that.
	release uint64
	bound   bool
}

// place returns the read, or the call that leads to it from the loop's own function.
func (s *spin) place() wave.Address {
	if s.calls == 0 {
		return s.PC
	}
	return s.returns[s.calls-1] - sass.Size
}

func (s *spin) isAt(t *sass.Thread) bool { return t.PC == s.PC && slices.Equal(t.Returns, s.returns) }

func (s *spin) isWord(touch sass.Touch) bool {
	return touch.Space == s.Space && touch.Address == s.Address
}

// spinOf runs a lane on, and returns its spin or nil. What the dump lacks is tried as 0 and as 1.
func (w *warp) spinOf(lane wave.Lane) *spin {
	for _, assumed := range []wave.Optional[uint64]{{}, wave.Known[uint64](0), wave.Known[uint64](1)} {
		t := w.thread(lane, mostWords)
		if t == nil {
			return nil
		}
		t.Answer = func(touch sass.Touch) wave.Optional[uint64] {
			if _, saved := t.Memory(touch.Space, touch.Address&^3); saved {
				return wave.Optional[uint64]{}
			}
			return assumed
		}
		if s, lost := findSpin(t); !lost {
			return s
		}
	}
	return nil
}

// findSpin also reports whether the thread came to what it could not follow.
func findSpin(t *sass.Thread) (s *spin, lost bool) {
	var tries []uint64
	depths := map[wave.Address]int{}
	for rounds, steps := 0, 0; rounds < pollRounds; steps++ {
		again, returns := s != nil && s.isAt(t), t.Returns
		if again && s.start == nil {
			s.start = t.Clone()
		}
		step := t.Step()
		if step.Outcome == sass.Compared || t.PC != step.PC+sass.Size {
			depths[step.PC] = len(returns)
		}
		switch {
		case step.Outcome == sass.Lost:
			return nil, true
		case step.Outcome == sass.Ended, step.Outcome == sass.Barred, steps > longestRound:
			return nil, false
		case step.Outcome == sass.Compared && s != nil:
			tries = append(tries, slices.DeleteFunc(step.Sides, func(n uint64) bool { return slices.Contains(tries, n) })...)
		case step.Outcome != sass.Touched:
		case again && s.isWord(step.Touch) && step.Added == 0:
			rounds, steps = rounds+1, 0
		case step.Kind == wave.Write || step.Added != 0 || s != nil && (rounds > 0 || !s.isWord(step.Touch)):
			return nil, false
		default:
			// The first try may be an instruction of its own, before the loop.
			s = &spin{Touch: step.Touch, returns: returns}
			clear(depths)
		}
	}
	outermost := len(s.returns)
	for _, depth := range depths {
		outermost = min(outermost, depth)
	}
	for pc, depth := range depths {
		if depth == outermost {
			s.own = append(s.own, pc)
		}
	}
	slices.Sort(s.own)
	if s.calls = len(s.returns) - outermost; s.findRelease(tries) {
		return s, false
	}
	return nil, false
}

// findRelease tells a spin from a loop that only counts, as no value ends that.
func (s *spin) findRelease(bounds []uint64) bool {
	const most = 12
	var tries []uint64
	for _, bound := range bounds[:min(len(bounds), most)] {
		tries = append(tries, bound, bound+1)
	}
	for i, value := range append(tries, 0, 1, math.MaxUint32) {
		if s.releasedBy(value) != nil {
			s.release, s.bound = value, i < len(tries)
			return true
		}
	}
	return false
}

// releasedBy returns the thread once a value has let it out of the loop, or nil if it stays.
func (s *spin) releasedBy(value uint64) *sass.Thread {
	t := s.start.Clone()
	t.Answer = func(sass.Touch) wave.Optional[uint64] { return wave.Known(value) }
	t.Step()
	t.Answer = nil
	left := t.Clone()
	for range longestRound {
		if s.isAt(t) {
			return nil
		}
		if step := t.Step(); step.Outcome == sass.Lost && slices.Contains(s.own, step.PC) {
			return nil
		} else if step.Outcome != sass.Stepped && step.Outcome != sass.Compared {
			break
		}
	}
	return left
}

// awaited returns the number that a count has to rise to, if the loop waits for one.
func (s *spin) awaited(held wave.Optional[uint64]) wave.Optional[uint64] {
	if s.Swaps || !s.bound || !held.Known || s.release <= max(held.Value, 1) || s.release > math.MaxInt32 ||
		s.releasedBy(s.release-1) != nil || held.Value > 0 && s.releasedBy(held.Value-1) != nil {
		return wave.Optional[uint64]{}
	}
	return wave.Known(s.release)
}
