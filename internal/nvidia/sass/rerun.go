package sass

import (
	"slices"

	"gpudbg/wave"
)

// blindLane knows nothing that is in memory.
type blindLane struct{ Lane }

func (blindLane) Memory(wave.Space, wave.Address) (uint32, bool) { return 0, false }

// Rerun runs a thread from its kernel's start to the call of a failed assertion, and returns its last tests of
// values from memory, the latest first. The driver's handler has overwritten the registers that held those.
// It returns nil unless the thread does come to the call, which shows that the memory still leads there.
func (t *Thread) Rerun(call wave.Address) []Comparison {
	const longest, most = 20000, 16
	// What a twin that sees no memory cannot compute comes from memory.
	blind := t.Clone()
	blind.Lane = blindLane{t.Lane}
	var tests []Comparison
	for range longest {
		pc := t.PC
		code := t.program(pc)
		if code == nil {
			return nil
		}
		s, _ := code.stepAt(pc)
		in := code.instructions[s]
		if in.operation() == opISETP {
			// The low halves of 64 bits are tested first, and the high halves' test has both.
			tests = slices.DeleteFunc(tests, func(c Comparison) bool { return in.bit(72) && c.result == in.predicate(68) })
			seen, unseen := t.at(code, s).comparison(), blind.at(code, s).comparison()
			for side := range seen.Terms {
				if !unseen.Terms[side].Value.Known && seen.Terms[side].Value.Known {
					seen.Terms[side].Loaded = true
				}
			}
			if seen.Terms[0].Loaded || seen.Terms[1].Loaded {
				tests = slices.Insert(tests[:min(len(tests), most-1)], 0, seen)
			}
		}
		ran, _ := t.at(code, s).Ran()
		if pc == call && ran {
			return tests
		}
		if outcome := t.Step().Outcome; outcome == Lost || outcome == Ended {
			return nil
		}
		if blind.PC = pc; blind.Step().Outcome == Lost && in.class() == load {
			blind.setLoaded(in, value{})
		}
	}
	return nil
}

func (t *Thread) at(code *Code, s step) *Recovery {
	r := code.Recover(Passage{from: s}, t)
	r.timeless = true
	return r
}
