package llvm

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gpudbg/internal/debuginfo/machine"
	"gpudbg/internal/dev/testenv"
	"gpudbg/wave"
)

func TestDisassemble(t *testing.T) {
	testenv.Tool(t, "llvm-objdump")
	got, err := Disassemble(t.Context(), machine.Code{Arch: "gfx942:xnack-", Range: wave.RangeOf(0x7f0000001000, 17)}, []byte{
		0x00, 0x80, 0x50, 0xdc, 0x02, 0x00, 0x7f, 0x01,
		0xff, 0xff, 0xff, 0xff,
		0x00, 0x00, 0x81, 0xbf,
		0x01,
	})
	want := []string{"0x7f0000001000 8 global_load_dword v1, v[2:3], off", "0x7f0000001008 4 .long 0xffffffff", "0x7f000000100c 4 s_endpgm"}
	if got := described(got); err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
}

func TestWaveSizeChangesMasks(t *testing.T) {
	testenv.Tool(t, "llvm-objdump")
	for lanes, want := range map[int]string{0: "vcc_lo,", 32: "vcc_lo,", 64: "vcc,"} {
		got, err := Disassemble(t.Context(), machine.Code{Arch: "gfx1201", Lanes: lanes, Range: wave.RangeOf(0, 4)}, []byte{0x00, 0x03, 0x94, 0x7c})
		if err != nil || len(got) != 1 || !strings.Contains(got[0].Text, want) {
			t.Errorf("%d lanes: got %v, %v; want %s", lanes, got, err, want)
		}
	}
}

func TestRemarkBeforeTheAddress(t *testing.T) {
	got := described(parse("\tv_mov_b64 v[0:1], v[3:4]/*Invalid register*/// 000000000000: 7E007103\n", wave.RangeOf(0, 4), make([]byte, 4)))
	if want := []string{"0x0 4 v_mov_b64 v[0:1], v[3:4]/*Invalid register*/"}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestRefusals(t *testing.T) {
	tool := testenv.Tool(t, "llvm-objdump")
	for arch, want := range map[wave.Arch]string{"gfx9999": "too old to know gfx9999", "sm_90": "not an AMD GPU", "gfx942 --help": "not an AMD GPU"} {
		if _, err := DisassembleWith(t.Context(), tool, machine.Code{Arch: arch}, make([]byte, 4)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", arch, err, want)
		}
	}
}

func TestFindPrefersROCmThenNewest(t *testing.T) {
	root := t.TempDir()
	var want []string
	for _, name := range []string{"rocm/llvm/bin/llvm-tool", "bin/llvm-tool", "bin/llvm-tool-22", "bin/llvm-tool-9"} {
		path := filepath.Join(root, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, nil, 0o700); err != nil {
			t.Fatal(err)
		}
		want = append(want, path)
	}
	t.Setenv("ROCM_PATH", filepath.Join(root, "rocm"))
	t.Setenv("PATH", filepath.Join(root, "bin"))
	if got := Find("llvm-tool"); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	if got := Find("llvm-absent"); len(got) != 0 {
		t.Errorf("found %v", got)
	}
}

func FuzzParse(f *testing.F) {
	f.Add("\ts_nop 0 // 000000000000: BF800000\n\ts_endpgm // 000000000004: BF810000\n")
	f.Fuzz(func(t *testing.T, out string) {
		for _, line := range parse(out, wave.RangeOf(0x100, 16), make([]byte, 16)) {
			if len(line.Bytes) == 0 || line.Address < 0x100 || int(line.Address)+len(line.Bytes) > 0x110 {
				t.Errorf("%+v lies outside the code", line)
			}
		}
	})
}

func described(list []machine.Instruction) (lines []string) {
	for _, in := range list {
		lines = append(lines, fmt.Sprint(in.Address, len(in.Bytes), " ", in.Text))
	}
	return lines
}
