package main

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/internal/dev/libraries"
	"gpudbg/internal/dev/testenv"
	"gpudbg/internal/sim/codeobject"
	"gpudbg/wave"
)

// crashes runs a kernel under watch, and returns its verdict on one line, which the mini dump must give too.
func (m *machine) crashes(app string) string {
	m.Helper()
	m.ok(os.RemoveAll(m.path("dumps")))
	live := strings.Join(strings.Fields(m.start("gpudbg watch --no-record -o dumps -- gpusim app "+app).ends(aborted)), " ")
	headline, _, _ := strings.Cut(m.fromMiniDump(), "Confidence")
	if !strings.Contains(live, headline) {
		m.Fatalf("the dump says %q, and watch said:\n%s", headline, live)
	}
	return live
}

func (m *machine) fromMiniDump() string {
	m.Helper()
	dump := m.dumps(1)[0]
	if info, _ := os.Stat(dump); info.Size() >= 1<<20 {
		m.Errorf("the mini dump has %d bytes", info.Size())
	}
	return strings.Join(strings.Fields(m.run("gpucore explain "+dump)), " ")
}

// product returns the flags that launch one workgroup of a file's first plain product, with a long stride for one matrix.
func product(t *testing.T, path, long string) string {
	objects, err := codeobject.Split(testenv.ReadFile(t, path))
	if err != nil {
		t.Fatal(err)
	}
	functions := libraries.TableOf(objects[0]).Objects()[0].Functions()
	k := functions[slices.IndexFunc(functions, func(f *symbols.Function) bool {
		// Other kinds take arrays of pointers or more strides, or multiply in xf32, which the simulator lacks.
		return f.IsKernel && (strings.Contains(f.Symbol, "_SB_MT") && strings.Contains(f.Symbol, "_GSU1_") || strings.Contains(f.Symbol, "UserArgs"))
	})].Kernel()
	values := map[string]string{
		"SizesFree": "u32:32 u32:32 u32:1", "SizesFree0": "u32:32", "SizesFree1": "u32:32", "SizesFree2": "u32:1", "SizesSum": "u32:32", "SizesSum0": "u32:32",
		"Alpha": "f32:1", "alpha": "f32:1",
		"NumWorkGroups0": "u32:1", "NumWorkGroups1": "u32:1", "WgmRemainder1": "u32:1", "MagicNumberWgmRemainder1": "u32:0x80000001",
		"Gemm info": "u32:1", "kernel info0": "u32:1", "kernel info1": "u32:1", "numWG": "u32:1",
	}
	for _, matrix := range []string{"A", "B", "C", "D"} {
		leading := map[bool]int{false: 32, true: 65536}[matrix == long]
		stride := fmt.Sprint("u32:", leading)
		values["Tensor2dSize"+matrix] = fmt.Sprint("u64:", 31*leading+32)
		values[matrix], values["Address"+matrix], values["Strides"+matrix], values["stride"+matrix+"0"] = "buf:4096", "buf:4096", stride+" u32:0", stride
	}
	var flags strings.Builder
	fmt.Fprintf(&flags, "--code %s --kernel %s --grid %d --block %[3]d", path, k.Symbol, k.MaxWorkgroupSize)
	for _, arg := range k.Args {
		for value := range strings.FieldsSeq(cmp.Or(values[arg.Name], fmt.Sprintf("u%d:0", 8*arg.Size))) {
			flags.WriteString(" --arg " + value)
		}
	}
	return flags.String()
}

func TestLibrariesSayWhichMatrix(t *testing.T) {
	for _, c := range []struct {
		library, file, reading string
		arch                   wave.Arch
	}{
		{"librocblas5", "Type_SS_Contraction_l_Ailk_Bljk_Cijk_Dijk_gfx942.co", "A times B", "gfx942"},
		{"libhipblaslt1", "SS_SS_HA_Bias_SAV_Type_SS_Contraction_l_Alik_Bjlk_Cijk_Dijk_gfx90a.co", "transposed A times transposed B", "gfx90a"},
	} {
		t.Run(c.library, func(t *testing.T) {
			m, path := newMachine(t, c.arch, nil), libraries.Files(t, c.library, c.file)[0]
			for _, matrix := range []string{"A", "B", "D"} {
				text := m.crashes(product(t, path, matrix))
				m.match(text, `Matrix `+matrix+` \(32 x 32 f32, leading dimension 65536\) needs 7.8 MiB, and its memory ends after`)
				m.match(text, `M 32, N 32, K 32: `+c.reading+`, f32 to f32, in tiles of \d+ x \d+ x \d+`)
				m.match(text, "Descriptor base 0x[0-9a-f]+ \\([^)]*`(Address)?"+matrix+".*, size .*, stride 0")
			}
		})
	}
}

func TestLibrariesNameTritonsLineAndArguments(t *testing.T) {
	before, _, _ := strings.Cut(string(testenv.ReadFile(t, "../../internal/dev/libraries/kernels.py")), "# guilty")
	for _, arch := range libraries.GPUs {
		for _, kind := range []string{"pointers", "buffers"} {
			t.Run(string(arch)+"/"+kind, func(t *testing.T) {
				path := libraries.Files(t, "triton-kernels", "gather_rows", kind, string(arch))[0]
				m := newMachine(t, arch, nil)
				m.write("rows", string(binary.LittleEndian.AppendUint32(nil, 50257)))
				text := m.crashes(fmt.Sprintf("--code %s --grid %d --block %[2]d --arg buf:4096 --arg buf:4096 --arg file:rows --arg i32:256 --arg u64:0 --arg u64:0", path, 4*testenv.Lanes(arch)))
				m.match(text, fmt.Sprintf("in gather_rows at kernels.py:%d: it read from unmapped memory, 49.1 MiB past argument `table`", strings.Count(before, "\n")+1))
				m.match(text, `made from 50257, read at kernels.py.* width .*256`)
				if kind == "buffers" {
					m.match(text, "Descriptor base 0x[0-9a-f]+ \\(`table`")
				}
			})
		}
	}
}

// The kernel's arguments ask for a broadcast from rank 1. A buffer of pointers to itself stands for the communicator.
func TestLibrariesWaitForAPeer(t *testing.T) {
	path := libraries.Files(t, "librccl1")[0]
	m := newMachine(t, "gfx942", nil)
	args := "self:1M u64:1 u64:0 u64:0 u64:0 u64:0 u32:0x8000 u32:64 u64:1 u32:0x40000 u32:0x10001 u64:1" + strings.Repeat(" u64:4096", 14)
	job := m.start("gpudbg watch --no-record -o dumps --hang-after 2s -- gpusim app --code " + path + " --kernel ncclDevKernel_Generic_1 --grid 256 --block 256 --arg " + strings.ReplaceAll(args, " ", " --arg "))
	job.await(`gpudbg: wrote`)
	m.match(m.fromMiniDump(), `^ncclDevKernel_Generic_1 waits for a peer in a collective.* 4 waves spin at prims_ll.h.*ncclDevFunc_Broadcast_RING_LL`)
	if report := decode[struct {
		Culprits []int `json:"culprit_ranks"`
	}](m, "gpucore triage --json dumps"); report.Culprits != nil {
		t.Errorf("the culprits are %v", report.Culprits)
	}
	job.signal(syscall.SIGTERM)
	job.ends(-int(syscall.SIGTERM))
}
