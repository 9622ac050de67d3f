package symbols_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"gpudbg/coredump"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/internal/dev/testenv"
	"gpudbg/internal/dev/testwave"
	"gpudbg/wave"
)

// compareWithLLVM holds the inline chain of every word of code against llvm-symbolizer's.
func compareWithLLVM(t *testing.T, table *symbols.Table, o *symbols.Object) (compared int) {
	data, err := o.ELF()
	if err != nil {
		t.Fatal(err)
	}
	file := filepath.Join(t.TempDir(), "object.co")
	if err := os.WriteFile(file, data, 0o600); err != nil {
		t.Fatal(err)
	}
	var addresses bytes.Buffer
	for _, f := range o.Functions() {
		for pc := f.Start; pc < f.End; pc += 4 {
			fmt.Fprintln(&addresses, pc-o.LoadAddress)
			compared++
		}
	}
	command := exec.Command(testenv.Tool(t, "llvm-symbolizer"), "--output-style=JSON", "--no-demangle", "--no-debuginfod", "--obj", file)
	command.Stdin = &addresses
	output, err := command.Output()
	if err != nil || bytes.Count(output, []byte("\n")) != compared {
		t.Fatalf("llvm-symbolizer: %v", err)
	}
	for line := range bytes.Lines(output) {
		var answer struct {
			Address wave.Address
			Symbol  []struct {
				FunctionName, FileName string
				Line, Column           int
			}
		}
		if err := json.Unmarshal(line, &answer); err != nil {
			t.Fatal(err)
		}
		var got, want strings.Builder
		describe := func(to *strings.Builder, function, file string, line, column int) {
			if line == 0 { // LLVM then gives the symbol table's file, if any
				file = ""
			}
			fmt.Fprintf(to, "%s %s:%d:%d; ", function, path.Clean(file), line, column)
		}
		for _, s := range answer.Symbol {
			describe(&want, symbols.Demangle(s.FunctionName), s.FileName, s.Line, s.Column)
		}
		for _, p := range table.Places(o.LoadAddress + answer.Address) {
			describe(&got, p.Function, p.File, p.Line, p.Column)
		}
		if got.String() != want.String() {
			t.Fatalf("%s at %s:\n got %s\nwant %s", o.Name(), answer.Address, &got, &want)
		}
	}
	return compared
}

func TestCorpusAgreesWithLLVM(t *testing.T) {
	seen, total := map[string]bool{}, 0
	for _, dir := range append(testenv.Cases(t, "rocm"), testenv.Cases(t, "matrix")...) {
		t.Run(filepath.Base(dir), func(t *testing.T) {
			if name := filepath.Base(dir); !strings.HasPrefix(name, "oob_store") && name != "assert-gfx1201" && name != "compressed_bundle-gfx942" {
				testenv.Long(t)
			}
			dump, err := coredump.Open(testenv.DumpFiles(dir), coredump.Options{})
			if err != nil {
				t.Fatal(err)
			}
			defer dump.Close()
			table := symbols.New(dump.Snapshot, symbols.Options{SearchPath: []string{dir}})
			for _, o := range table.Objects() {
				if data, err := o.ELF(); err == nil && !seen[string(data)] {
					seen[string(data)] = true
					total += compareWithLLVM(t, table, o)
				} else if err != nil && strings.Contains(dir, "rocm") {
					t.Error(err)
				}
			}
			for _, warning := range table.Warnings() {
				if strings.Contains(warning, "rebuilt") {
					t.Error(warning)
				}
			}
		})
	}
	t.Logf("%d addresses in %d code objects", total, len(seen))
}

func TestOtherFormsAgreeWithLLVM(t *testing.T) {
	for _, flags := range []string{"-O2 -gdwarf-4", "-O0 -gdwarf-2", "-O2 -gline-tables-only", "-O2 -g -Xoffload-linker --compress-debug-sections=zlib", "-O2 -g -Xoffload-linker --compress-debug-sections=zstd", "-O1 -g -ffunction-sections"} {
		t.Run(flags, func(t *testing.T) {
			table := symbols.New(testwave.Load(t, testwave.Compile(t, "testdata/kernels.hip", "gfx942", strings.Fields(flags)...)), symbols.Options{})
			if o := table.Objects()[0]; compareWithLLVM(t, table, o) == 0 || !o.HasLines() {
				t.Error("there was nothing to compare")
			}
		})
	}
}
