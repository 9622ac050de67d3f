package location

import (
	"encoding/hex"
	"fmt"
	"strings"
	"testing"

	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/wave"
)

// pattern is a frame in which each word tells where it came from.
type pattern struct{}

const exec64 = 17

// Shape is that of AMD's registers in a wave of 64 lanes.
func (pattern) Shape(r Register) Shape {
	switch {
	case r == 16 || r == exec64:
		return Shape{Size: 8}
	case 32 <= r && r < 96:
		return Shape{Size: 4}
	case 2560 <= r && r < 2816:
		return Shape{Size: 256, PerLane: true}
	}
	return Shape{}
}

func (pattern) Word(r Register, index int, atEntry bool) (uint32, error) {
	switch {
	case r == 65: // s33
		return 0x400, nil
	case r == exec64 && atEntry:
		return 0b01, nil
	}
	return uint32(r)<<8 | uint32(index), nil
}

func (pattern) ReadMemory(p []byte, _ wave.Space, addr wave.Address) error {
	for i := range p {
		p[i] = byte(addr) + byte(i)
	}
	return nil
}

func evaluate(code []byte, size int) string {
	c := Context{State: pattern{}, Lane: 3, PerLane: true, FrameBase: func() (Location, error) { return At(wave.PrivateLane, 0x20), nil }}
	l, err := c.Evaluate(symbols.Expression{Code: code, LoadAddress: 0x1000})
	value := make([]byte, size)
	if err == nil {
		err = l.Read(pattern{}, value)
	}
	switch {
	case err != nil:
		return err.Error()
	case l.Kind == Memory:
		return fmt.Sprintf("%s#%#x", l.Space, l.Offset)
	}
	return hex.EncodeToString(value)
}

var cases = []struct {
	name, code string
	size       int
	want       string
}{
	{"upstream's stack variable", "91 08 35 16 18", 4, "private_lane#0x28"},
	{"the same with its older number", "91 08 31 16 18", 4, "private_lane#0x28"},
	{"AMD's stack variable", "90 41 94 04 36 25 10 08 22 35 e902", 4, "private_lane#0x18"},
	{"the same, older encoding", "92 41 00 36 25 35 e1 38 e3", 4, "private_lane#0x18"},
	{"LDS", "10 40 33 e902 e905 04", 4, "local#0x44"},
	{"aspace_bregx", "36 e909 41 7c", 4, "private_wave#0x3fc"},
	{"a global", "03 2000000000000000", 4, "global#0x1020"},
	{"an address that the linker dropped", "03 0000000000000000", 4, "the compiler did not record its address"},
	{"LDS by symbol", "03 2000000000000000 33 16 18", 4, "the compiler did not record its address"},
	{"upstream's vector register", "90 8214", 4, "03020a00"},
	{"no more than the lane's word", "90 8214", 8, "optimised out"},
	{"AMD's vector register", "90 8214 e903 34 1e e904", 4, "03020a00"},
	{"the same, older encoding", "90 8214 e2 34 1e e3", 4, "03020a00"},
	{"bit_offset", "90 8214 e903 08 20 1e 38 22 e906", 2, "020a"},
	{"two pieces", "90 8214 93 04 90 24 93 04", 8, "03020a0000240000"},
	{"piece_end, then an offset", "90 24 93 04 90 25 93 04 e90a e905 04", 4, "00250000"},
	{"a missing piece", "93 04 90 24 93 04", 8, "optimised out"},
	{"bit pieces", "08 ab 9f 9d 04 04 08 cd 9f 9d 04 00", 1, "da"},
	{"extend", "90 24 e90b 10 03", 6, "002400240024"},
	{"select_bit_piece", "90 24 40 36 e902 e907 11 94 08 e90c 10 02", 4, "10110000"},
	{"undefined", "e908", 4, "optimised out"},
	{"a constant", "11 7e 35 1e 9f", 4, "f6ffffff"},
	{"a branch", "31 28 0100 30 37 9f", 1, "07"},
	{"an unknown operation", "e9 63", 4, "DWARF operation 0xe9 0x63 is unknown"},
	{"an endless loop", "2f fdff", 4, "its DWARF expression is malformed"},
	{"an empty stack", "22", 4, "its DWARF expression is malformed"},
}

func decode(t testing.TB, code string) []byte {
	b, err := hex.DecodeString(strings.ReplaceAll(code, " ", ""))
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func TestEvaluate(t *testing.T) {
	for _, c := range cases {
		if got := evaluate(decode(t, c.code), c.size); got != c.want {
			t.Errorf("%s: got %s, want %s", c.name, got, c.want)
		}
	}
}

func FuzzEvaluate(f *testing.F) {
	for _, c := range cases {
		f.Add(decode(f, c.code))
	}
	f.Fuzz(func(_ *testing.T, code []byte) { evaluate(code, 16) })
}
