package interp

import (
	"encoding/binary"
	"math/rand/v2"
	"testing"

	"gpudbg/internal/amd/isa"
	"gpudbg/internal/amd/isa/layout"
	"gpudbg/internal/dev/testenv"
	"gpudbg/wave"
)

// bytesAt is code that starts at address 0.
type bytesAt []byte

func (b bytesAt) ReadAt(p []byte, addr wave.Address) (int, error) {
	return copy(p, b[min(uint64(addr), uint64(len(b))):]), nil
}

// pattern is memory whose bytes follow from their address. It ignores stores.
type pattern struct{}

func (pattern) Allow(*Wave, *Access) bool                                   { return true }
func (pattern) Store(*Wave, wave.Space, int, wave.Address, []byte, Quality) {}
func (pattern) Load(_ *Wave, _ wave.Space, _ int, addr wave.Address, p []byte) Quality {
	for i := range p {
		p[i] = byte((uint64(addr) + uint64(i)) * 0x9e3779b97f4a7c15 >> 56)
	}
	return Exact
}

func sparse(random *rand.Rand) uint32 {
	v := random.Uint32()
	for range random.IntN(4) {
		v &= random.Uint32()
	}
	return v
}

// randomWave returns a wave in which the given registers have values and the others are zero.
func randomWave(random *rand.Rand, target isa.Target, regs isa.RegSet) *Wave {
	w := NewWave(target)
	w.ZeroUnknown()
	for r := range regs.All() {
		for lane := range 1 + (target.Lanes()-1)*int(bit(r.IsVector())) {
			w.Set(r, lane, sparse(random)^-uint32(random.IntN(2)), Exact)
		}
	}
	return w
}

// blur makes random parts of the registers unknown, and changes their bits.
func blur(random *rand.Rand, w *Wave, regs isa.RegSet) {
	for r := range regs.All() {
		switch {
		case random.IntN(2) == 0:
		case r == isa.SCC:
			w.Set(r, 0, 0, Unknown)
		case !r.IsVector():
			s := &w.scalars[r]
			s.unknown = [...]uint32{sparse(random), 0xffff0000, ^uint32(0)}[random.IntN(3)]
			s.bits &^= s.unknown
		default:
			v := w.vector(r)
			v.lowUnknown, v.highUnknown = wave.LaneMask(random.Uint64()&random.Uint64()), wave.LaneMask(random.Uint64())
			for lane := range v.lanes {
				v.lanes[lane] ^= random.Uint32() & v.scalar(lane).unknown
			}
		}
	}
}

// difference returns a register in which got claims to know a bit that want has otherwise.
func difference(got, want *Wave, skip isa.RegSet) (isa.Reg, int, bool) {
	differs := func(got, want scalar) bool { return (got.bits^want.bits)&^(got.unknown|want.unknown) != 0 }
	for r := range isa.SCC + 1 {
		if !skip.Has(r) && differs(got.scalars[r], want.scalars[r]) {
			return r, 0, true
		}
	}
	for r := isa.V0; r < isa.RegLimit; r++ {
		if skip.Has(r) || got.vectors[r-isa.V0] == nil && want.vectors[r-isa.V0] == nil {
			continue
		}
		for lane := range got.Target.Lanes() {
			if differs(got.vector(r).scalar(lane), want.vector(r).scalar(lane)) {
				return r, lane, true
			}
		}
	}
	return 0, 0, false
}

// checkSoundness runs one instruction on known registers, and again with some of them unknown.
func checkSoundness(t *testing.T, random *rand.Rand, target isa.Target, code []byte) (executed bool) {
	in, err := target.Decode(code)
	if err != nil {
		return false
	}
	used := in.Reads().Union(in.Writes())
	before := randomWave(random, target, used)
	known, vague := before.Clone(), before.Clone()
	blur(random, vague, used)
	m := New(target, bytesAt(code), pattern{})
	if !m.Step(known).Outcome.Advanced() {
		return false
	}
	if r, lane, found := difference(known, before, in.Writes()); found {
		t.Errorf("%v changed %v in lane %d, which Writes leaves out", in, r, lane)
	}
	if !m.Step(vague).Outcome.Advanced() {
		return true
	}
	if r, lane, found := difference(vague, known, isa.RegSet{}); found || vague.PC != known.PC {
		t.Errorf("%v claims to know %v in lane %d, but it depends on what is unknown", in, r, lane)
	}
	return true
}

var soundnessTargets = []wave.Arch{"gfx900", "gfx950", "gfx1030", "gfx1100", "gfx1201"}

func TestUnknownsNeverYieldWrongValues(t *testing.T) { testSoundness(t, 2) }

func TestUnknownsNeverYieldWrongValuesAtLength(t *testing.T) {
	testenv.Long(t)
	testSoundness(t, 20)
}

func testSoundness(t *testing.T, each uint32) {
	random := rand.New(rand.NewPCG(5, 6))
	executed := 0
	for i, arch := range soundnessTargets {
		target, err := isa.Lookup(arch, 64*(i%2))
		if err != nil {
			t.Fatal(err)
		}
		for _, e := range layout.All(int(target.Generation())) {
			for n := range each << e.Opcode.Width {
				words := layout.Words{sparse(random)&^e.Mask | e.Match, sparse(random), sparse(random)}
				words[0] &^= (1<<e.Opcode.Width - 1) << e.Opcode.Low
				e.Opcode.Add(&words, n)
				if e.Kind >= layout.VOP1 && e.Length == 1 && random.IntN(3) == 0 {
					words[0] = words[0]&^0x1ff | [...]uint32{0xf9, 0xfa, 0xe9}[random.IntN(3)] // SDWA or DPP.
				}
				code, _ := binary.Append(nil, binary.LittleEndian, append(words[:], random.Uint32()))
				executed += int(bit(checkSoundness(t, random, target, code)))
			}
		}
	}
	if t.Logf("%d instructions executed", executed); executed < 3000*int(each) {
		t.Error("that is too few")
	}
}

func FuzzStep(f *testing.F) {
	f.Add(uint8(1), uint64(1), []byte{0x00, 0x80, 0x50, 0xdc, 0x02, 0x00, 0x7f, 0x01})
	f.Add(uint8(0), uint64(2), []byte{0x00, 0x09, 0x11, 0xbf, 0x01, 0x03, 0x00, 0x7e})
	f.Fuzz(func(t *testing.T, which uint8, seed uint64, code []byte) {
		target, _ := isa.Lookup(soundnessTargets[int(which)%len(soundnessTargets)], 0)
		random := rand.New(rand.NewPCG(seed, 0))
		checkSoundness(t, random, target, code)
		var scalars isa.RegSet
		scalars.Add(isa.S0, int(isa.SCC))
		m, w := New(target, bytesAt(code), pattern{}), randomWave(random, target, scalars)
		for steps := 0; steps < 20 && m.Step(w).Outcome.Advanced(); steps++ {
			continue
		}
	})
}
