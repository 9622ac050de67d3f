package isa_test

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"regexp"
	"slices"
	"testing"

	"gpudbg/internal/amd/isa"
	"gpudbg/internal/amd/isa/layout"
	"gpudbg/internal/dev/testenv"
	"gpudbg/wave"
)

// scrambled returns instructions of every opcode, with random bits in their other fields.
func scrambled(target isa.Target, each int) []byte {
	const padding = 0x80000000 // An instruction, and harmless as the rest of one.
	random := rand.New(rand.NewPCG(3, 4))
	var code []byte
	for _, e := range layout.All(int(target.Generation())) {
		for n := range uint32(each) << (e.Opcode.Width + e.OpcodeHigh.Width) {
			var words layout.Words
			for i := range words {
				// Unused fields must be zero, so most samples have few bits set.
				words[i] = random.Uint32()
				for range random.IntN(4) {
					words[i] &= random.Uint32()
				}
			}
			words[0] = words[0]&^e.Mask | e.Match
			for field, value := range map[layout.Field]uint32{e.Opcode: n, e.OpcodeHigh: n >> e.Opcode.Width} {
				words[field.Low/32] &^= (1<<field.Width - 1) << (field.Low % 32)
				field.Add(&words, value)
			}
			sample := slices.Concat(words[:e.Length], []uint32{random.Uint32(), padding, padding})
			for i, word := range sample[:e.Length+1] {
				// LLVM crashes on a constant as a comparison's result, and on SDWA's undefined selectors.
				if word&0xff000000 == 0xd0000000 {
					sample[i] &^= 0x80
				}
				if next := &sample[i+1]; word&0x800001ff == 0xf9 {
					*next &^= 1<<(8+random.IntN(3)) | 1<<(11+random.IntN(2)) | 1<<(16+random.IntN(3)) | 1<<(24+random.IntN(3))
				}
			}
			code, _ = binary.Append(code, binary.LittleEndian, sample)
		}
	}
	return code
}

// meaningless matches what LLVM refuses, and what it accepts although no GPU here could mean it.
var meaningless = regexp.MustCompile(`^\.long|/\*|src_flat_scratch|:2(5[6-9]|[6-9]\d)\]|(store|atomic).* tfe|buffer_store_lds|` +
	`^v_cmp\S* src_|^t?buffer.*\], 0x|^(global|scratch).*null`)

func TestEveryOpcodeWithRandomFields(t *testing.T) {
	testenv.Long(t)
	for _, arch := range everyVariant {
		target, err := isa.Lookup(arch, 0)
		if err != nil {
			t.Fatal(err)
		}
		count := tally{skip: meaningless.MatchString}
		for piece := range slices.Chunk(scrambled(target, 8), 1<<15) {
			compareWithLLVM(t, arch, 0, append(slices.Clip(piece), bytes.Repeat([]byte{0, 0, 0, 0x80}, 4)...), &count)
		}
		t.Logf("%s: %v", arch, count)
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(uint8(4), []byte{0x00, 0x80, 0x50, 0xdc, 0x02, 0x00, 0x7f, 0x01})
	f.Add(uint8(10), []byte{0xff, 0x00, 0x10, 0xca, 0x80, 0x00, 0x00, 0x00, 1, 2, 3, 4})
	f.Fuzz(func(t *testing.T, which uint8, code []byte) {
		checkDecode(t, everyVariant[int(which)%len(everyVariant)], code)
	})
}

func TestScrambledCodeIsSafeToDecode(t *testing.T) {
	for _, arch := range []wave.Arch{"gfx950", "gfx1030", "gfx1100", "gfx1201"} {
		target, _ := isa.Lookup(arch, 0)
		for code := scrambled(target, 2); len(code) > 0; code = code[4:] {
			checkDecode(t, arch, code)
		}
	}
}

func checkDecode(t *testing.T, arch wave.Arch, code []byte) {
	target, _ := isa.Lookup(arch, 0)
	in, err := target.Decode(code)
	if err != nil {
		return
	}
	if in.Size < 4 || in.Size > min(len(code), isa.MaxSize) || in.String() == "" {
		t.Fatalf("%v has %d bytes", in, in.Size)
	}
	if a := in.Access; a != nil && (a.AddressRegs().Union(in.Reads()) != in.Reads() || a.Result.Regs().Union(in.Writes()) != in.Writes()) {
		t.Fatalf("%v: its access names registers that it does not", in)
	}
}
