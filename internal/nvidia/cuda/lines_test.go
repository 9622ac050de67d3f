package cuda_test

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unsafe"

	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/internal/dev/testenv"
	"gpudbg/wave"
)

var (
	placeComment    = regexp.MustCompile(`//## File "([^"]*)", line (\d+)`)
	instructionLine = regexp.MustCompile(`^\s+/\*([0-9a-f]{12})\*/`)
)

// withoutCodeRelocations empties the tables for which nvdisasm refuses a cubin that has its load addresses.
func withoutCodeRelocations(t *testing.T, cubin []byte) []byte {
	t.Helper()
	file, err := elf.NewFile(bytes.NewReader(cubin))
	if err != nil {
		t.Fatal(err)
	}
	cubin = slices.Clone(cubin)
	headers := cubin[binary.LittleEndian.Uint64(cubin[unsafe.Offsetof(elf.Header64{}.Shoff):]):]
	for i, section := range file.Sections {
		if strings.HasPrefix(section.Name, ".rela.text.") {
			header := headers[i*binary.Size(elf.Section64{}):]
			binary.LittleEndian.PutUint64(header[unsafe.Offsetof(elf.Section64{}.Size):], 0)
		}
	}
	return cubin
}

// nvdisasm, unlike cuda-gdb, prints the whole inline chain of each instruction.
func TestInlineChainsAgreeWithNvdisasm(t *testing.T) {
	tool := testenv.Tool(t, "nvdisasm")
	files, _ := filepath.Glob(testenv.Fixture("cuda", "*inline.core.zst"))
	if os.Getenv("GPUDBG_LONG") != "" {
		files, _ = filepath.Glob(testenv.Fixture("cuda", "*.core.zst"))
		for _, name := range []string{"full_grid", "shared_range", "stack_overflow", "misaligned_then_exit"} {
			files = append(files, testenv.Corpus(t, "cuda", name, "core.zst"))
		}
	}
	checked, deepest := 0, 0
	for _, file := range files {
		if strings.Contains(file, "_debug") {
			continue // with -G nvdisasm shows no inlining
		}
		table := symbols.New(openDump(t, file).Snapshot, symbols.Options{})
		image, _ := table.Objects()[0].ELF()
		cubin := filepath.Join(t.TempDir(), "module.cubin")
		if err := os.WriteFile(cubin, withoutCodeRelocations(t, image), 0o600); err != nil {
			t.Fatal(err)
		}
		listing, err := exec.Command(tool, "--print-code", "--print-line-info-inline", cubin).CombinedOutput()
		if err != nil {
			t.Errorf("%s: nvdisasm: %v: %s", file, err, listing)
			continue
		}
		var pending, want []string
		for line := range strings.Lines(string(listing)) {
			if m := placeComment.FindStringSubmatch(line); m != nil {
				pending = append(pending, path.Base(m[1])+":"+m[2])
			}
			m := instructionLine.FindStringSubmatch(line)
			if m == nil {
				continue
			}
			if pending != nil {
				want, pending = pending, nil
			}
			pc, _ := strconv.ParseUint(m[1], 16, 64)
			var got []string
			for _, place := range table.Places(wave.Address(pc)) {
				got = append(got, fmt.Sprint(path.Base(place.File), ":", place.Line))
			}
			if checked, deepest = checked+1, max(deepest, len(got)); !slices.Equal(got, want) {
				t.Errorf("%s: %#x is at %v, but nvdisasm says %v", file, pc, got, want)
			}
		}
	}
	if t.Log(checked, "instructions, at most", deepest, "deep"); deepest < 3 {
		t.Error("no chain is three deep")
	}
}
