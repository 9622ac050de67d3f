package isa_test

import (
	"encoding/binary"
	"errors"
	"testing"

	"gpudbg/internal/amd/isa"
	"gpudbg/wave"
)

func tryDecode(t testing.TB, arch wave.Arch, words ...uint32) (*isa.Instruction, error) {
	t.Helper()
	target, err := isa.Lookup(arch, 0)
	if err != nil {
		t.Fatal(err)
	}
	code, _ := binary.Append(nil, binary.LittleEndian, words)
	return target.Decode(code)
}

func decode(t testing.TB, arch wave.Arch, words ...uint32) *isa.Instruction {
	t.Helper()
	in, err := tryDecode(t, arch, words...)
	if err != nil || in.Size != 4*len(words) {
		t.Fatalf("%#x: %v, %v", words, in, err)
	}
	return in
}

func TestMemoryInstructions(t *testing.T) {
	const load, store, lgkm, ds, km = 1 << isa.LoadCounter, 1 << isa.StoreCounter, 1 << isa.LGKMCounter, 1 << isa.DSCounter, 1 << isa.KMCounter
	for _, c := range []struct {
		arch            wave.Arch
		words           []uint32
		text            string
		kind            wave.AccessKind
		size            int
		address, writes string
		counters        isa.CounterSet
	}{
		{"gfx90a", []uint32{0xdc509ff8, 0x027f0002}, "global_load_dword v2, v[2:3], off offset:-8", wave.Read, 4, "v2 v3", "v2", load},
		{"gfx942", []uint32{0xdc7c8000, 0x00820401}, "global_store_dwordx4 v1, a[4:7], s[2:3]", wave.Write, 16, "s2 s3 v1", "", load},
		{"gfx942", []uint32{0xc0060002, 0x00000010}, "s_load_dwordx2 s[0:1], s[4:5] offset:16", wave.Read, 8, "s4 s5", "s0 s1", lgkm},
		{"gfx90a", []uint32{0xe0681004, 0x21000100}, "buffer_store_short v1, v0, s[0:3], s33 offen offset:4", wave.Write, 2, "s0 s1 s2 s3 s33 v0", "", load},
		{"gfx942", []uint32{0xd8ee0501, 0x00000009}, "ds_read2_b64 v[0:3], v9 offset0:1 offset1:5", wave.Read, 8, "v9", "v0 v1 v2 v3", lgkm},
		{"gfx1030", []uint32{0xdcc50000, 0x007d0402}, "flat_atomic_cmpswap v0, v[2:3], v[4:5]", wave.Atomic, 4, "v2 v3", "v0", load | lgkm},
		{"gfx1100", []uint32{0xdc610003, 0x00200100}, "scratch_store_b8 off, v1, s32 offset:3", wave.Write, 1, "s32", "", store},
		{"gfx1201", []uint32{0xee10c000, 0x01000000, 0x00000000}, "global_atomic_add_u64 v0, v[2:3], s[0:1]", wave.Atomic, 8, "s0 s1 v0", "", store},
		{"gfx1201", []uint32{0xec08407c, 0x00000000, 0xfe796002}, "flat_load_d16_hi_u8 v0, v[2:3] offset:-100000", wave.Read, 1, "v2 v3", "v0", load | ds},
		{"gfx1201", []uint32{0xf400a100, 0xfa000008}, "s_load_b96 s[4:6], s[0:1], m0 offset:8", wave.Read, 12, "s0 s1 m0", "s4 s5 s6", km},
	} {
		in := decode(t, c.arch, c.words...)
		a := in.Access
		if in.String() != c.text || a.Kind != c.kind || a.Size != c.size || names(a.AddressRegs()) != c.address ||
			names(in.Writes()) != c.writes || in.Counters != c.counters {
			t.Errorf("%s: got %v, %s of %d bytes at %s, writes %s, counters %b", c.text, in, a.Kind, a.Size, names(a.AddressRegs()), names(in.Writes()), in.Counters)
		}
	}
}

func TestControlFlowAndWaits(t *testing.T) {
	const pc = 0x1000
	for _, c := range []struct {
		arch   wave.Arch
		word   uint32
		flow   isa.Flow
		target wave.Address
		wait   string
	}{
		{"gfx942", 0xbf88fffd, isa.Branch, pc - 8, ""},              // s_cbranch_execz -3
		{"gfx1100", 0xbfa00002, isa.Jump, pc + 12, ""},              // s_branch 2
		{"gfx942", 0xba9e0001, isa.Call, pc + 8, ""},                // s_call_b64 s[30:31], 1
		{"gfx1201", 0xbe9e4900, isa.Call, 0, ""},                    // s_swappc_b64 s[30:31], s[0:1]
		{"gfx1030", 0xbe80201e, isa.IndirectJump, 0, ""},            // s_setpc_b64 s[30:31]
		{"gfx1100", 0xbfb00000, isa.End, 0, ""},                     // s_endpgm
		{"gfx1100", 0xbf900002, isa.Trap, 0, ""},                    // s_trap 2
		{"gfx90a", 0xbf8a0000, isa.Barrier, 0, ""},                  // s_barrier
		{"gfx1201", 0xbe804ec1, isa.BarrierSignal, 0, ""},           // s_barrier_signal -1
		{"gfx1201", 0xbf94ffff, isa.Barrier, 0, ""},                 // s_barrier_wait -1
		{"gfx942", 0xbf8c4071, isa.Next, 0, "vmcnt(17) lgkmcnt(0)"}, // s_waitcnt vmcnt(17) lgkmcnt(0)
		{"gfx1030", 0xbf8ccf7f, isa.Next, 0, "lgkmcnt(15)"},         // s_waitcnt lgkmcnt(15)
		{"gfx1100", 0xbf890bf7, isa.Next, 0, "vmcnt(2)"},            // s_waitcnt vmcnt(2)
		{"gfx1100", 0xbc7c0000, isa.Next, 0, "vscnt(0)"},            // s_waitcnt_vscnt null, 0
		{"gfx1030", 0xbb800000, isa.Next, 0, ""},                    // s_waitcnt_vscnt s0, 0
		{"gfx1201", 0xbfc80103, isa.Next, 0, "vmcnt(1) dscnt(3)"},   // s_wait_loadcnt_dscnt 0x103
		{"gfx1201", 0xbfc70000, isa.Next, 0, "kmcnt(0)"},            // s_wait_kmcnt 0
	} {
		in := decode(t, c.arch, c.word)
		if target, _ := in.BranchTarget(pc); in.Flow != c.flow || target != c.target || in.Wait().String() != c.wait {
			t.Errorf("%v: flow %d to %v, waits for %q", in, in.Flow, target, in.Wait())
		}
	}
}

func TestRefusals(t *testing.T) {
	for _, c := range []struct {
		words []uint32
		want  error
	}{
		{nil, isa.ErrTruncated},
		{[]uint32{0xdc508000}, isa.ErrTruncated},
		{[]uint32{0xbe8000ff}, isa.ErrTruncated}, // Its literal is missing.
		{[]uint32{0xffffffff, 0}, isa.ErrInvalid},
		{[]uint32{0xdc5c8000, 0xfe7f0002}, isa.ErrInvalid}, // It would load v254 to v257.
	} {
		if in, err := tryDecode(t, "gfx942", c.words...); !errors.Is(err, c.want) {
			t.Errorf("%#x: got %v, %v; want %v", c.words, in, err, c.want)
		}
	}
	for arch, lanes := range map[wave.Arch]int{"gfx1250": 0, "gfx803": 0, "sm_90": 32, "gfx942": 32, "gfx1100": 16} {
		if _, err := isa.Lookup(arch, lanes); !errors.Is(err, isa.ErrUnsupported) {
			t.Errorf("%s with %d lanes: got %v", arch, lanes, err)
		}
	}
}

func BenchmarkDecode(b *testing.B) {
	target, _ := isa.Lookup("gfx942", 0)
	for b.Loop() {
		if _, err := target.Decode([]byte{0x00, 0x80, 0x50, 0xdc, 0x02, 0x00, 0x7f, 0x01}); err != nil {
			b.Fatal(err)
		}
	}
}
