package control

import (
	"encoding/binary"
	"testing"

	"gpudbg/internal/amd/interp"
	"gpudbg/internal/amd/isa"
	"gpudbg/wave"
)

type oneInstruction []byte

func (oneInstruction) Map() *wave.MemoryMap { return &wave.MemoryMap{} }

func (code oneInstruction) ReadAt(p []byte, _ wave.Address) (int, error) {
	clear(p)
	copy(p, code)
	return len(p), nil
}

// The simulator executes none of these GPUs. The words are llvm-mc's.
func TestWhatIsEmulated(t *testing.T) {
	const pc = 0x7f0000001000
	for _, c := range []struct {
		arch     wave.Arch
		text     string
		words    []uint32
		emulated bool
	}{
		{"gfx1100", "s_sendmsg sendmsg(MSG_DEALLOC_VGPRS)", []uint32{0xbfb60003}, true},
		{"gfx1201", "s_sendmsg sendmsg(MSG_DEALLOC_VGPRS)", []uint32{0xbfb60003}, true},
		{"gfx1100", "s_sendmsg sendmsg(MSG_INTERRUPT)", []uint32{0xbfb60001}, false},
		{"gfx1030", "s_sendmsg sendmsg(MSG_GS_DONE, GS_OP_NOP)", []uint32{0xbf900003}, false},
		{"gfx1201", "s_getpc_b64 s[0:1]", []uint32{0xbe804700}, true},
		{"gfx1201", "s_prefetch_inst_pc_rel 0, null, 0", []uint32{0xf404a000, 0xf8000000}, true},
		{"gfx1201", "s_barrier_wait 0xffff", []uint32{0xbf94ffff}, false},
	} {
		code, _ := binary.Append(nil, binary.LittleEndian, c.words)
		target, _ := isa.Lookup(c.arch, 32)
		in, _, err := decodeAt(oneInstruction(code), target, pc)
		if err != nil || isEmulated(in) != c.emulated {
			t.Fatalf("%s on %s: decoded as %v (%v), want emulated %v", c.text, c.arch, in, err, c.emulated)
		}
		state := interp.NewWave(target)
		state.PC = pc
		if step := interp.New(target, oneInstruction(code), nil).Step(state); c.emulated && (step.Outcome != interp.Executed || state.PC != pc+wave.Address(len(code))) {
			t.Errorf("%s on %s: %v, and on to %v", c.text, c.arch, step.Outcome, state.PC)
		}
	}
}
