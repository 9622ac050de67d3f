package damage

import (
	"bytes"
	"debug/elf"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"gpudbg/coredump"
	"gpudbg/internal/amd/amdgpu"
	"gpudbg/internal/base/elfread"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/internal/dev/testcore"
	"gpudbg/internal/diagnose"
	"gpudbg/internal/store/corefile"
	"gpudbg/wave"
)

// span is some bytes of one of a dump's files.
type span struct {
	path         string
	offset, size int64
}

// targets holds, by kind, the bytes that are read. Most of a dump never is, so
// damage at random places would show little.
type targets map[string][]span

func (t targets) add(kind string, s span) {
	if s.size > 0 {
		t[kind] = append(t[kind], s)
	}
}

// pick gives each kind the same chance, however few its bytes are.
func (t targets) pick(random *rand.Rand) (string, span) {
	kind := oneOf(random, slices.Sorted(maps.Keys(t)))
	return kind, oneOf(random, t[kind])
}

func oneOf[T any](random *rand.Rand, list []T) T { return list[random.IntN(len(list))] }

func targetsOf(t *testing.T, paths []string, searchPath string) targets {
	found, dump := targets{}, testcore.Open(t, paths...)
	var reads map[wave.Range]string
	if dump.Image != nil {
		reads = memoryReads(t, dump, searchPath)
	}
	for _, path := range paths {
		f, err := os.Open(path)
		testcore.Check(t, err)
		defer f.Close()
		if dump.Image == nil {
			found.addSections("", f, span{path, 0, 1 << 40})
			continue
		}
		headers, err := corefile.ReadHeaders(f)
		testcore.Check(t, err)
		found.add("ELF header", span{path, 0, elfread.HeaderSize})
		found.add("program headers", span{path, elfread.HeaderSize, headers.End - elfread.HeaderSize})
		found.addNotes(f, headers)
		for read, kind := range reads {
			for _, s := range headers.Loads {
				if part := read.Intersect(wave.RangeOf(s.Start, uint64(s.Size))); part.Size() > 0 {
					at := span{path, s.Offset + int64(part.Start-s.Start), int64(part.Size())}
					found.add(kind, at)
					found.addSections("code object ", f, at)
				}
			}
		}
	}
	for _, spans := range found {
		slices.SortFunc(spans, compareSpans)
	}
	return found
}

func compareSpans(a, b span) int {
	if a.path != b.path {
		return strings.Compare(a.path, b.path)
	}
	return slices.Compare([]int64{a.offset, a.size}, []int64{b.offset, b.size})
}

func (t targets) addNotes(f *os.File, headers *corefile.Headers) {
	notes, _ := headers.ReadNotes(f, headers.Length())
	for _, note := range notes {
		const headerAndName, longestURI = 20, 1024
		_, offset, size := note.Data.Outer()
		t.add("note headers", span{f.Name(), offset - headerAndName, headerAndName})
		if note.Name == corefile.LinuxNoteName && note.Type != corefile.NoteMappedFiles && note.Type != corefile.NoteProcess || note.Name == "LINUX" {
			continue
		}
		t.add(fmt.Sprintf("note %s %#x", note.Name, note.Type), span{f.Name(), offset, size})
		head := make([]byte, min(size, longestURI))
		_, _ = note.Data.ReadAt(head, 0) // a short read finds no object
		if start := int64(bytes.Index(head, []byte(elf.ELFMAG))); start >= 0 {
			t.addSections("code object ", f, span{f.Name(), offset + start, size - start})
		}
	}
}

// addSections adds the parts of an ELF file, if there is one: a code object, or NVIDIA's dump and the cubins in it.
func (t targets) addSections(prefix string, f *os.File, at span) {
	contents := io.NewSectionReader(f, at.offset, at.size)
	file, err := elf.NewFile(contents)
	if err != nil {
		return
	}
	var head [elfread.HeaderSize]byte
	_, _ = contents.ReadAt(head[:], 0) // it has just been parsed
	const sectionHeaderSize, tableOffset = 64, 40
	t.add(prefix+"ELF header", span{at.path, at.offset, elfread.HeaderSize + 56*int64(len(file.Progs))})
	table := at.offset + int64(file.ByteOrder.Uint64(head[tableOffset:]))
	for i, s := range file.Sections {
		t.add(prefix+"section headers", span{at.path, table + int64(i)*sectionHeaderSize, sectionHeaderSize})
		if s.Type == elf.SHT_NOBITS {
			continue
		}
		kind, part := s.Type.String(), span{at.path, at.offset + int64(s.Offset), int64(s.FileSize)}
		if strings.Contains(s.Name, "debug_") {
			kind = s.Name
		}
		t.add(prefix+kind, part)
		if prefix == "" {
			t.addSections("code object ", f, part)
		}
	}
}

// watcher sorts reads by when they come and by their size, which tells one structure from another.
type watcher struct {
	wave.Memory
	mu    sync.Mutex
	stage string
	reads map[wave.Range]string
}

func (w *watcher) ReadAt(p []byte, addr wave.Address) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	const largestStructure = 256
	if read := wave.RangeOf(addr, uint64(len(p))); w.reads[read] == "" {
		w.reads[read] = fmt.Sprintf("%s read of %d", w.stage, min(len(p), largestStructure))
	}
	return w.Memory.ReadAt(p, addr)
}

func memoryReads(t *testing.T, dump *coredump.Dump, searchPath string) map[wave.Range]string {
	seen := &watcher{Memory: dump.Image.Memory, stage: "decoding's", reads: map[wave.Range]string{}}
	snapshot, err := dump.Image.DecodeThrough(seen)
	testcore.Check(t, err)
	seen.stage = "diagnosis's"
	diagnose.Explain(snapshot, symbols.New(snapshot, symbols.Options{SearchPath: []string{searchPath}}), diagnose.OptionsFor(dump.Origin))
	for _, object := range snapshot.CodeObjects {
		if file, ok := amdgpu.InMemory(object); ok {
			seen.reads[file] = "code object in memory"
		}
	}
	return seen.reads
}
