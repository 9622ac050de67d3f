package cuda

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gpudbg/internal/dev/testenv"
	"gpudbg/wave"
)

func shrunk(t testing.TB, d *Dump, keep Selection) []byte {
	t.Helper()
	core, err := d.Shrink(keep)
	var out bytes.Buffer
	if err == nil {
		_, err = core.WriteTo(&out)
	}
	if err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

// least keeps the details of the blocks that faulted and nothing optional.
var least = Selection{
	Code: func(*wave.CodeObject) bool { return false },
	Detail: func(g *wave.Workgroup) bool {
		for _, w := range g.Waves {
			if w.Fault() != wave.NoFault {
				return true
			}
		}
		return false
	},
}

func TestShrunkDumpKeepsItsWarpsAndMap(t *testing.T) {
	d := open(t, corpusDump(t, "illegal_inline"))
	table := wave.Address(row(d.Snapshot.Queues[0].Dispatches[0].Kernargs).u64(0))
	keep := least
	keep.Memory = []wave.Range{wave.RangeOf(table+4, 8)}
	data := shrunk(t, d, keep)
	small := open(t, data)
	if got, want := describe(small), describe(d); got != want || len(small.Snapshot.CodeObjects) != 1 || len(data) > 400<<10 {
		t.Errorf("%d bytes and %d modules:\n%s\nwant\n%s", len(data), len(small.Snapshot.CodeObjects), got, want)
	}
	// The program's table holds 0.5, 1.5 and so on.
	if word, err := wave.ReadUint32(small.Snapshot.Memory, table+4); word != 0x3fc00000 || err != nil {
		t.Errorf("the memory that was kept reads %#x, %v", word, err)
	}
	for addr, want := range map[wave.Address]error{table: wave.ErrNotSaved, table + 1<<40: wave.ErrUnmapped} {
		if _, err := wave.ReadUint32(small.Snapshot.Memory, addr); !errors.Is(err, want) {
			t.Errorf("%v: %v, want %v", addr, err, want)
		}
	}
	if again := shrunk(t, small, keep); !bytes.Equal(again, data) {
		t.Error("shrinking again changes the file")
	}
}

func cudaGDB(t *testing.T, dump []byte, commands ...string) string {
	t.Helper()
	debugger := testenv.Tool(t, "cuda-gdb")
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "core"), dump, 0o600); err != nil {
		t.Fatal(err)
	}
	args := []string{"-nx", "-batch", "-ex", "target cudacore core"}
	for _, command := range commands {
		args = append(args, "-ex", command)
	}
	cmd := exec.Command(debugger, args...)
	cmd.Dir = dir
	output, err := cmd.CombinedOutput()
	if err != nil || !strings.Contains(string(output), "#0 ") {
		t.Fatalf("cuda-gdb: %v\n%s", err, output)
	}
	return string(output)
}

func TestCudaGDBSeesNoDifferenceInAShrunkDump(t *testing.T) {
	names := []string{"device_assert", "trap_callee"}
	for _, dir := range testenv.Cases(t, "cuda") {
		t.Run(filepath.Base(dir), func(t *testing.T) {
			if name := filepath.Base(dir); name != names[0] && name != names[1] {
				testenv.Long(t)
			}
			commands := []string{"bt", "info cuda kernels", "info cuda warps sm all", "info cuda lanes", "info cuda threads", "info registers R0 R1 R5 P0 UR4", "x/2i $pc"}
			data := corpusDump(t, filepath.Base(dir))
			keep := least
			if strings.Contains(dir, "hang") {
				keep.Detail = func(*wave.Workgroup) bool { return true }
			}
			small := shrunk(t, open(t, data), keep)
			if got, want := cudaGDB(t, small, commands...), cudaGDB(t, data, commands...); got != want {
				t.Errorf("after shrinking:\n%.3000s\nbefore:\n%.3000s", got, want)
			}
			t.Logf("%d bytes become %d", len(data), len(small))
		})
	}
}

// packed returns the least of a dump in two layers.
func packed(t *testing.T, d *Dump) []byte {
	blamed, keep := d.Snapshot.Waves[0], least
	if i := slices.IndexFunc(d.Snapshot.Waves, func(w *wave.Wave) bool { return w.Stop != nil }); i >= 0 {
		blamed = d.Snapshot.Waves[i]
	}
	keep.Detail = func(block *wave.Workgroup) bool { return block == blamed.Workgroup }
	core, err := d.Shrink(keep)
	if err == nil {
		core, err = d.Pack(core, keep, blamed)
	}
	var out bytes.Buffer
	if err == nil {
		_, err = core.WriteTo(&out)
	}
	if err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

func TestFullGPUFitsInHalfAMiB(t *testing.T) {
	d := open(t, corpusDump(t, "full_grid"))
	data := packed(t, d)
	small := open(t, data)
	if len(data) > 512<<10 || len(small.Snapshot.Waves) != len(d.Snapshot.Waves) {
		t.Fatalf("%d bytes hold %d warps", len(data), len(small.Snapshot.Waves))
	}
	for i, w := range small.Snapshot.Waves {
		if want := d.Snapshot.Waves[i]; w.PC != want.PC || w.Exec != want.Exec || w.Workgroup.Position != want.Workgroup.Position || w.Fault() != want.Fault() {
			t.Fatalf("warp %d has changed", w.ID)
		}
	}
	damaged := open(t, Patch(t, data, packedDump, func(_ Place, contents []byte) { clear(contents[:8]) })).Snapshot
	if len(damaged.Waves) != 32 || !damaged.Incomplete || len(damaged.Warnings) != 1 {
		t.Errorf("without the inner dump: %d warps, warnings: %q", len(damaged.Waves), damaged.Warnings)
	}
	if got := cudaGDB(t, data, "bt"); !strings.Contains(got, "block (201,0,0)") || !strings.Contains(got, "Illegal Address") {
		t.Errorf("cuda-gdb shows:\n%s", got)
	}
}

func TestCudaGDBOpensWhatItRefusesOfTheDriver(t *testing.T) {
	cudaGDB(t, packed(t, open(t, Fixture(t, "gone"))), "bt")
	data := corpusDump(t, "illegal_inline_lite")
	cut := open(t, data[:open(t, data).file.child(rowID{}, metadata).offset-1])
	if got := cudaGDB(t, packed(t, cut), "bt"); !strings.Contains(got, "gather.cu") {
		t.Errorf("of a cut-off dump, cuda-gdb shows:\n%s", got)
	}
}
