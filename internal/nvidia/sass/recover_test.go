package sass

import (
	"encoding/binary"
	"slices"
	"testing"

	"gpudbg/internal/dev/testenv"
	"gpudbg/wave"
)

// Instructions of sm_90, as nvcc encodes them.
var (
	pointerPlusIndex = Instruction{low: 0x0000000405027825, high: 0x078e0006} // IMAD.WIDE.U32 R2, R5, 0x4, R6
	loadOverAddress  = Instruction{low: 0x0000000402027981, high: 0x0c1e1900} // LDG.E R2, desc[UR4][R2.64]
	zeroIndex        = Instruction{low: 0x000000ff00057202, high: 0x00000f00} // MOV R5, RZ
	zeroAddress      = Instruction{low: 0x000000ff00027202, high: 0x00000f00} // MOV R2, RZ
	skipOne          = Instruction{low: 0x0000000000040947, high: 0x03800000} // @P0 BRA over the next
	backThree        = Instruction{low: 0xfffffffc00f00947, high: 0x0383ffff} // @P0 BRA to three before it
	loadFlag         = Instruction{low: 0x0000000402007981, high: 0x0c1f5900} // LDG.E.STRONG.SYS R0, desc[UR4][R2.64]
	testFlag         = Instruction{low: 0x000000ff0000720c, high: 0x03f05270} // ISETP.NE.AND P0, PT, R0, RZ, PT
	nextAddress      = Instruction{low: 0x0000000402027810, high: 0x07ffe0ff} // IADD3 R2, R2, 0x4, RZ
	nop              = Instruction{low: 0x0000000000007918}
	unknownOne       = Instruction{low: 0x0000000000187161}
	exit             = Instruction{low: 0x000000000000794d, high: 0x03800000}
)

func assemble(program ...Instruction) (code []byte) {
	const scheduling = 0x000fea << 40
	for _, in := range program {
		code = binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(code, in.low), in.high|scheduling)
	}
	return code
}

func TestAddressIsRecoveredOnlyWhereProven(t *testing.T) {
	lane := fakeLane{{General, 2}: 0xbad, {General, 3}: 0x7f00, {General, 5}: 3, {General, 6}: 0x1000, {General, 7}: 0x7f00}
	for _, c := range []struct {
		name    string
		program []Instruction
		load    wave.Address
		want    wave.Optional[wave.Address]
	}{
		{"computed again", []Instruction{pointerPlusIndex, loadOverAddress, nop, exit}, 1, wave.Known[wave.Address](0x7f00_0000_100c)},
		{"index overwritten since", []Instruction{pointerPlusIndex, loadOverAddress, zeroIndex, exit}, 1, wave.Optional[wave.Address]{}},
		{"unknown instruction since", []Instruction{pointerPlusIndex, loadOverAddress, unknownOne, exit}, 1, wave.Optional[wave.Address]{}},
		{"two writers", []Instruction{pointerPlusIndex, skipOne, zeroAddress, loadOverAddress, exit}, 3, wave.Optional[wave.Address]{}},
		{"passed by the caller", []Instruction{loadOverAddress, exit}, 0, wave.Optional[wave.Address]{}},
	} {
		code := NewCode(0, assemble(c.program...), 90)
		access, _ := code.instructions[c.load].Access()
		got, ok := code.Recover(code.Passage(c.load*Size, wave.Address(len(c.program)-1)*Size), lane).Address(access)
		if ok != c.want.Known || ok && got != c.want.Value {
			t.Errorf("%s: %v (%v), want %v", c.name, got, ok, c.want)
		}
	}
}

// indexedLane has the index 3 at every address.
type indexedLane struct{ fakeLane }

func (indexedLane) Memory(wave.Space, wave.Address) (uint32, bool) { return 3, true }

func TestIndexIsNotReadFromALaterTurn(t *testing.T) {
	var (
		firstIndex = Instruction{low: 0x000000ff00087202, high: 0x00000f00} // MOV R8, RZ
		loadIndex  = Instruction{low: 0x0000000408057981, high: 0x0c1e1900} // LDG.E R5, desc[UR4][R8.64]
		nextIndex  = Instruction{low: 0x0000000408087810, high: 0x07ffe0ff} // IADD3 R8, R8, 0x4, RZ
		backSix    = Instruction{low: 0xfffffffc00e40947, high: 0x0383ffff} // @P0 BRA to six before it
	)
	lane := indexedLane{fakeLane{{General, 3}: 0x7f00, {General, 6}: 0x1000, {General, 7}: 0x7f00, {General, 8}: 4, {General, 9}: 0x7f00}}
	for want, step := range map[bool]Instruction{true: nop, false: nextIndex} {
		code := NewCode(0, assemble(firstIndex, loadIndex, pointerPlusIndex, loadOverAddress, zeroIndex, step, nop, backSix, exit), 90)
		access, _ := code.instructions[3].Access()
		if got, ok := code.Recover(code.Passage(3*Size, 6*Size), lane).Drifting(6 * Size).Address(access); ok != want {
			t.Errorf("with %v: %v, %v", step, got, ok)
		}
	}
}

func TestLanesMayHaveSkippedAnAccess(t *testing.T) {
	p := NewCode(0, assemble(skipOne, loadFlag, nop, exit), 90).Passage(Size, 3*Size)
	if !p.Possible || p.Forced {
		t.Errorf("%+v", p)
	}
}

func TestPollingIsToldFromProgress(t *testing.T) {
	for name, c := range map[string]struct {
		body [3]Instruction
		want bool
	}{
		"a flag":              {[3]Instruction{loadFlag, nop, testFlag}, true},
		"a search":            {[3]Instruction{loadFlag, nextAddress, testFlag}, false},
		"a load that is idle": {[3]Instruction{loadFlag, nop, nop}, false},
	} {
		code := NewCode(0, assemble(c.body[0], c.body[1], c.body[2], backThree, exit), 90)
		if pc, polls := code.Poll(2 * Size); polls != c.want || pc != 0 {
			t.Errorf("%s: polls %v at %v", name, polls, pc)
		}
	}
}

func TestDisassemble(t *testing.T) {
	code := assemble(loadOverAddress, skipOne, zeroIndex, exit)
	lines := Disassemble(90, 0x1000, code)
	check := func(t *testing.T, want ...string) {
		for i, line := range lines {
			if line.Text != want[i] {
				t.Errorf("%v: %q, want %q", line.Address, line.Text, want[i])
			}
		}
	}
	t.Run("alone", func(t *testing.T) {
		check(t, "LDG R2, [R2.64]", "@P0 BRA 0x1030", "MOV …", "EXIT")
	})
	t.Run("nvdisasm", func(t *testing.T) {
		testenv.Tool(t, "nvdisasm")
		if err := Reword(t.Context(), 90, lines, code); err != nil {
			t.Fatal(err)
		}
		check(t, "LDG.E R2, desc[UR4][R2.64]", "@P0 BRA 0x1030", "MOV R5, RZ", "EXIT")
	})
}

func TestOnlyTestsThatLeadToAnAssertionAreItsOwn(t *testing.T) {
	exitIfSet := Instruction{low: 0x000000000000094d, high: 0x03800000} // @P0 EXIT
	for name, c := range map[string]struct {
		// The assertion's call would come next.
		program []Instruction
		want    []step
	}{
		"a branch over it":                    {[]Instruction{testFlag, skipOne}, []step{0}},
		"an exit":                             {[]Instruction{testFlag, exitIfSet, nop}, []step{0}},
		"an exit after another branch":        {[]Instruction{testFlag, skipOne, nop, testFlag, exitIfSet, nop}, []step{3}},
		"another branch in between":           {[]Instruction{testFlag, exitIfSet, testFlag, skipOne, nop, nop}, []step{0}},
		"a branch to it, and then an exit":    {[]Instruction{testFlag, skipOne, exitIfSet}, []step{0}},
		"nothing but a branch that ends soon": {[]Instruction{testFlag, skipOne, nop}, nil},
	} {
		code := NewCode(0, assemble(append(c.program, nop, exit)...), 90)
		if got := code.testsBefore(step(len(c.program))); !slices.Equal(got, c.want) {
			t.Errorf("%s: %v, want %v", name, got, c.want)
		}
	}
}
