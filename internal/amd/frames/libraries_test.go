package frames

import (
	"slices"
	"testing"

	"gpudbg/internal/amd/isa"
	"gpudbg/internal/dev/libraries"
	"gpudbg/wave"
)

// keeps reports whether a register's value at entry can be found once a call is made.
func (s *snapshot) keeps(r isa.Reg) bool {
	o := atEntry(r).origin
	for reg, v := range s.scalars {
		if v.origin == o && isa.Reg(reg) != returnLow && isa.Reg(reg) != returnHigh {
			return true
		}
	}
	return slices.ContainsFunc(s.places, func(p place) bool {
		v := s.vectors[p]
		return p.slot.known() && v.active.origin == o || slices.ContainsFunc(v.lanes, func(l laneValue) bool { return l.origin == o })
	})
}

// A stack ends at a kernel, so only the calls that other functions make have to be unwound.
func TestLibrariesUnwind(t *testing.T) {
	libraries.Survey(t, func(t *testing.T, o libraries.Object, tally libraries.Tally) {
		for _, f := range o.Sample() {
			if f.IsKernel {
				continue
			}
			target, _ := isa.Lookup(o.Arch, o.KernelFor(f).WavefrontSize)
			code, _ := o.Table.Code(f.Range)
			for at := 0; at < len(code); {
				in, err := target.Decode(code[at:])
				if err != nil {
					break
				}
				if in.Flow == isa.Call {
					r := routineOf(o.Table, f.Range, target)
					s := r.stateAt(f.Start + wave.Address(at))
					found := s != nil && s.keeps(returnLow) && s.keeps(returnHigh) && s.keeps(stackPointer)
					if tally.Count("call sites", found); !found && tally["call sites"][1]-tally["call sites"][0] < 4 {
						t.Logf("%s: lost at %s+%#x: reached %v, %v", o.Arch, f.Symbol, at, s != nil, r.err)
					}
				}
				at += in.Size
			}
		}
	})
}
