package symbols_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/internal/dev/libraries"
	"gpudbg/internal/dev/testenv"
	"gpudbg/internal/dev/testwave"
	"gpudbg/wave"
)

// described is what a table says of some of a function's instructions.
func described(table *symbols.Table, r wave.Range) (lines []string) {
	f := table.FunctionAt(r.Start)
	code, _ := table.Code(r)
	lines = append(lines, fmt.Sprintf("%s %v %v %x", f.Name, f.Range, f.Body(), code))
	if k := f.Kernel(); k != nil {
		lines = append(lines, fmt.Sprint(layout(k.Args), k.Descriptor, k.GroupSegmentSize))
	}
	for pc := r.Start; pc < r.End; pc += wave.Address(max(r.Size()/200&^3, 4)) {
		places := table.Places(pc)
		lines = append(lines, fmt.Sprint(pc, places))
		for level := range places {
			variables, _ := table.Variables(pc, level, pc)
			for _, v := range variables {
				lines = append(lines, fmt.Sprintf("%v %s %s %d %d %x %v", pc, v.Name, v.Type.Name, v.Type.Size, len(v.Type.Members()), v.Constant, v.Span))
				if code := v.Location.Code; len(code) > 0 && code[0] != 0xa1 && code[0] != 0x03 {
					lines = append(lines, fmt.Sprintf("location %v %s % x", pc, v.Name, code))
				}
			}
		}
	}
	return lines
}

// compareExcerpt returns the excerpt, and how many locations it has given up.
func compareExcerpt(t *testing.T, file []byte, choose func(*symbols.Table) wave.Address) (excerpt []byte, lost int) {
	whole := libraries.TableOf(file)
	extent := whole.FunctionAt(choose(libraries.TableOf(file))).Range
	want := described(whole, extent)
	if excerpt = whole.Objects()[0].Excerpt(); excerpt == nil {
		return nil, 0
	}
	got := described(libraries.TableOf(excerpt), extent)
	for _, line := range want {
		if len(got) > 0 && got[0] == line {
			got = got[1:]
		} else if lost++; !strings.HasPrefix(line, "location") {
			t.Fatalf("want %.400s\n got %.400s", line, got)
		}
	}
	return excerpt, lost
}

func TestExcerptSaysTheSameOfItsFunctions(t *testing.T) {
	source := filepath.Join(t.TempDir(), "library.hip")
	original, _ := filepath.Abs("testdata/kernels.hip")
	if err := os.WriteFile(source, fmt.Appendf(nil, "#include %q\n__attribute__((device)) char ballast[2 << 20] = {1};\n", original), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, flags := range []string{"-O0 -g", "-O2 -g", "-O2 -gdwarf-4", "-O2 -gline-tables-only", "-O2 -g0"} {
		file := testwave.Compile(t, source, "gfx942", strings.Fields(flags)...)
		excerpt, lost := compareExcerpt(t, file, func(table *symbols.Table) wave.Address { return table.FunctionsNamed("copy")[0].Start })
		if excerpt == nil || len(excerpt) > 16<<10 || lost > 0 {
			t.Fatalf("%s: %d bytes, with %d locations lost", flags, len(excerpt), lost)
		}
		path := filepath.Join(t.TempDir(), "excerpt")
		if err := os.WriteFile(path, excerpt, 0o600); err != nil {
			t.Fatal(err)
		}
		text, err := exec.Command(testenv.Tool(t, "llvm-dwarfdump"), "--all", path).CombinedOutput()
		if err != nil || strings.Contains(string(text), "error") || strings.Contains(string(text), "DW_TAG_inlined_subroutine") == strings.HasSuffix(flags, "g0") {
			t.Errorf("%s: LLVM reads it so: %v\n%s", flags, err, text)
		}
	}
}

func TestLibrariesInExcerpts(t *testing.T) {
	libraries.Survey(t, func(t *testing.T, o libraries.Object, tally libraries.Tally) {
		sample := slices.DeleteFunc(o.Sample(), func(f *symbols.Function) bool { return !f.IsKernel })
		if len(sample) == 0 || tally["excerpts under 512 KiB"] != nil && tally["excerpts under 512 KiB"][1] >= 4 {
			return
		}
		if excerpt, lost := compareExcerpt(t, o.File, func(*symbols.Table) wave.Address { return sample[0].Start }); excerpt != nil {
			tally.Count("excerpts under 512 KiB", len(excerpt) < 512<<10)
			tally.Count("excerpts with every location", lost == 0)
		}
	})
}
