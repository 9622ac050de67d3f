package interp_test

import (
	"os"
	"path/filepath"
	"testing"

	"gpudbg/internal/amd/interp"
	"gpudbg/internal/amd/isa"
	"gpudbg/wave"
)

// assemble returns a machine for some gfx950 code, and a wave at its start with four lanes and nothing else known.
func assemble(t testing.TB, memory interp.Memory, text string) (*interp.Machine, *interp.Wave) {
	t.Helper()
	source := filepath.Join(t.TempDir(), "code.s")
	if err := os.WriteFile(source, []byte(".text\n.globl start\nstart:\n"+text+"\ns_endpgm\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	p := compile(t, build{arch: "gfx950"}, source)
	target, err := isa.Lookup(p.arch, 0)
	if err != nil {
		t.Fatal(err)
	}
	w := interp.NewWave(target)
	w.PC = codeAt + p.symbols["start"]
	w.SetExec(wave.FirstLanes(4))
	return interp.New(target, p, memory), w
}

func runOn(m *interp.Machine, w *interp.Wave) interp.Step {
	for {
		if step := m.Step(w); !step.Outcome.Advanced() || step.Outcome == interp.Unsupported {
			return step
		}
	}
}

func TestOutcomes(t *testing.T) {
	for text, want := range map[string]interp.Outcome{
		"s_waitcnt vmcnt(0)":   interp.Ended,
		"s_barrier":            interp.AtBarrier,
		"s_trap 2":             interp.Trapped,
		".long 0xffffffff":     interp.Illegal,
		"s_cbranch_scc1 1":     interp.UnknownBranch,
		"s_setpc_b64 s[30:31]": interp.UnknownBranch,
		"s_mov_b64 s[0:1], 8\ns_setpc_b64 s[0:1]": interp.NoCode,
		"global_load_dword v0, v[2:3], off":       interp.Refused,
		"s_memtime s[0:1]":                        interp.Unsupported,
		// One lane that is known to be active settles the branch.
		"s_or_b64 exec, s[0:1], 1\ns_cbranch_execz -2":  interp.Ended,
		"s_and_b64 exec, s[0:1], 1\ns_cbranch_execz -2": interp.UnknownBranch,
	} {
		m, w := assemble(t, newMemory(), text)
		if step := runOn(m, w); step.Outcome != want || !want.Advanced() && w.PC != step.PC {
			t.Errorf("%q: %v at %v with the PC at %v, want %v", text, step.Outcome, step.PC, w.PC, want)
		}
	}
}

func TestResults(t *testing.T) {
	const lanes = "v_mbcnt_lo_u32_b32 v1, -1, 0\nv_mbcnt_hi_u32_b32 v1, -1, v1\n"
	const allLanes = "s_mov_b64 exec, -1\n" + lanes + "v_add_u32 v0, 100, v1\n"
	for _, c := range []struct {
		text    string
		lane    int
		want    uint32
		quality interp.Quality
	}{
		{"v_mov_b32 v0, 5\nv_mfma_f32_4x4x1_16b_f32 v[0:3], v4, v5, 0", 0, 0, interp.Unknown},
		{"v_mov_b32 v0, 5", 4, 0, interp.Unknown},
		{"v_mov_b32 v0, 5\ns_and_b64 exec, exec, s[0:1]\nv_mov_b32 v0, 6", 1, 0, interp.Unknown},
		{"s_mov_b64 vcc, 2\nv_cndmask_b32_e64 v0, v9, 7, vcc", 1, 7, interp.Exact},
		{"v_mov_b32 v2, 1\nv_mad_u64_u32 v[0:1], vcc, 3, 4, v[2:3]", 0, 13, interp.Exact},
		{"v_rcp_f32 v0, 4.0\nv_add_f32 v0, v0, v0", 0, 0x3f000000, interp.Approximate},
		{lanes + "v_lshlrev_b32 v2, 2, v1\nds_permute_b32 v0, v2, v1 offset:4", 3, 2, interp.Exact},
		{allLanes + "v_permlane32_swap_b32 v0, v1", 35, 3, interp.Exact},
		{allLanes + "v_permlane32_swap_b32 v1, v0", 3, 35, interp.Exact},
		{allLanes + "v_permlane16_swap_b32 v0, v1", 50, 34, interp.Exact},
		{"v_mov_b32 v1, 0x01ff0203\nv_dot4_i32_i8 v0, v1, v1, 10", 0, 25, interp.Exact},
	} {
		m, w := assemble(t, newMemory(), c.text)
		runOn(m, w)
		if got, quality := w.Get(isa.V0, c.lane); quality != c.quality || quality != interp.Unknown && got != c.want {
			t.Errorf("%q: lane %d has %#x of quality %d, want %#x of quality %d", c.text, c.lane, got, quality, c.want, c.quality)
		}
	}
}

func TestAccessIsSeenBeforeItHappens(t *testing.T) {
	memory := newMemory()
	var seen interp.Access
	memory.allow = func(a *interp.Access) bool { seen = *a; return false }
	m, w := assemble(t, memory, "flat_store_dword v[0:1], v0 offset:8")
	w.LocalBase, w.PrivateBase = wave.Known(localBase), wave.Known(privateBase)
	for lane, addr := range []wave.Address{outputAt, localBase + 16, privateBase + 32} {
		w.Set64(isa.V0, lane, uint64(addr), interp.Exact)
	}
	step := m.Step(w)
	if _, quality := memory.get(outputAt + 8); step.Outcome != interp.Refused || len(memory.cells) > 0 {
		t.Errorf("%v, and memory is of quality %d", step.Outcome, quality)
	}
	for _, a := range []*interp.Access{&seen, interp.AccessOf(w, step.PC, step.Instruction)} {
		if a.PC != step.PC || a.Kind != wave.Write || a.Lanes != 0b1111 || a.Local != 0b10 || a.Private != 0b100 ||
			a.UnknownAddress != 0b1000 || [3]wave.Address(a.Address[:]) != [3]wave.Address{outputAt + 8, 24, 40} {
			t.Errorf("got %+v", a)
		}
	}
}

// plain is memory that costs nothing, so that the benchmark measures the machine.
type plain struct{}

func (plain) Allow(*interp.Wave, *interp.Access) bool                                   { return true }
func (plain) Store(*interp.Wave, wave.Space, int, wave.Address, []byte, interp.Quality) {}
func (plain) Load(*interp.Wave, wave.Space, int, wave.Address, []byte) interp.Quality {
	return interp.Exact
}

// BenchmarkStep runs the loop of a dot product on 64 lanes.
func BenchmarkStep(b *testing.B) {
	m, w := assemble(b, plain{}, `
	loop:
		v_ashrrev_i32 v1, 31, v0
		v_lshl_add_u64 v[2:3], v[0:1], 2, s[4:5]
		global_load_dword v4, v[2:3], off
		v_add_u32 v0, s6, v0
		s_add_i32 s7, s7, 1
		v_cmp_le_i32 vcc, s8, v0
		s_or_b64 s[0:1], vcc, s[0:1]
		s_waitcnt vmcnt(0)
		v_fmac_f32 v5, s9, v4
		s_cbranch_execnz loop`)
	w.ZeroUnknown()
	w.SetExec(wave.FirstLanes(64))
	for b.Loop() {
		if step := m.Step(w); !step.Outcome.Advanced() {
			b.Fatal(step.Outcome)
		}
	}
}
