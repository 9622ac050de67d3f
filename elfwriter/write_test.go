package elfwriter

import (
	"bytes"
	"debug/elf"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"pgregory.net/rapid"

	"gpudbg/internal/dev/testenv"
	"gpudbg/internal/store/corefile"
)

func writeFile(t *testing.T, core *Core) string {
	t.Helper()
	f, err := os.Create(filepath.Join(t.TempDir(), "core"))
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	if _, err := core.WriteTo(f); err != nil {
		t.Fatal(err)
	}
	return f.Name()
}

func TestWriteThenRead(t *testing.T) {
	contents := rapid.Custom(func(t *rapid.T) []byte {
		size := rapid.SampledFrom([]int{0, 1, 13, pageSize, 3 * pageSize, bufferSize + 5}).Draw(t, "size")
		return bytes.Repeat([]byte{rapid.ByteMax(2).Draw(t, "fill")}, size)
	})
	rapid.Check(t, func(r *rapid.T) {
		core, parts := &Core{Notes: [][]Note{nil}}, rapid.SliceOfN(contents, 1, 4).Draw(r, "parts")
		for i, data := range parts {
			core.Notes[0] = append(core.Notes[0], Note{strings.Repeat("N", i+1), uint32(i), bytes.NewReader(data)})
			core.Segments = append(core.Segments, Segment{Address: uint64(i)<<30 + uint64(len(data)%2), Data: bytes.NewReader(data)})
			core.Sections = append(core.Sections, Section{Name: "part", Type: elf.SHT_PROGBITS, Data: bytes.NewReader(data)})
		}
		var piped bytes.Buffer
		if n, err := core.WriteTo(&piped); err != nil || n != int64(piped.Len()) {
			r.Fatalf("wrote %d of %d bytes: %v", n, piped.Len(), err)
		}
		path := writeFile(t, core)
		defer os.Remove(path)
		if stored, _ := os.ReadFile(path); !bytes.Equal(stored, piped.Bytes()) {
			r.Fatal("a file and a pipe got different bytes")
		}
		file := bytes.NewReader(piped.Bytes())
		parsed, err := elf.NewFile(file)
		if err != nil {
			r.Fatal(err)
		}
		headers, _ := corefile.ReadHeaders(file)
		notes, _ := headers.ReadNotes(file, file.Size())
		for i, want := range parts {
			program := parsed.Progs[i+1]
			for _, read := range []io.Reader{program.Open(), parsed.Sections[i+1].Open(), notes[i].Data} {
				if got, _ := io.ReadAll(read); !bytes.Equal(got, want) || (program.Off-program.Vaddr)%program.Align != 0 {
					r.Fatalf("part %d came back as %d bytes, in %+v", i, len(got), program.ProgHeader)
				}
			}
		}
	})
}

func TestCountsBeyondTheHeader(t *testing.T) {
	const count = 70_000
	core := &Core{Machine: elf.EM_X86_64, Sections: slices.Repeat([]Section{{Name: "s", Type: elf.SHT_PROGBITS}}, count)}
	for i := range uint64(count) {
		core.Segments = append(core.Segments, Segment{Address: 16 * i, Flags: elf.PF_R, Data: strings.NewReader("x")})
	}
	output, err := exec.Command(testenv.Tool(t, "readelf"), "-h", writeFile(t, core)).CombinedOutput()
	for _, want := range []string{"65535 (70000)", "0 (70002)", "65535 (70001)"} {
		if err != nil || !bytes.Contains(output, []byte(want)) || bytes.Contains(output, []byte("arning")) {
			t.Fatalf("readelf does not show %s: %v\n%s", want, err, output)
		}
	}
}

// hole is zeros that must never be read.
type hole int64

func (h hole) Size() int64                     { return int64(h) }
func (h hole) ZerosAt(offset int64) int64      { return int64(h) - offset }
func (hole) ReadAt([]byte, int64) (int, error) { return 0, errors.New("a hole was read") }

func TestZerosTakeNoSpace(t *testing.T) {
	info, err := os.Stat(writeFile(t, &Core{Segments: []Segment{{Data: bytes.NewReader(make([]byte, 8<<20))}, {Address: 1 << 32, Data: hole(8 << 30)}}}))
	if err != nil || info.Size() < 8<<30 || info.Sys().(*syscall.Stat_t).Blocks*512 > 1<<20 {
		t.Errorf("got %+v, %v", info.Sys(), err)
	}
}

func TestShortDataIsAnError(t *testing.T) {
	core := &Core{Segments: []Segment{{Data: io.NewSectionReader(strings.NewReader("abc"), 0, 10)}}}
	if _, err := core.WriteTo(io.Discard); err == nil {
		t.Error("missing bytes were filled in")
	}
}
