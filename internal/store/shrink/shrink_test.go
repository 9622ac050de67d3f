package shrink_test

import (
	"bytes"
	"debug/elf"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"gpudbg/coredump"
	"gpudbg/internal/amd/amdgpu"
	"gpudbg/internal/base/ranges"
	"gpudbg/internal/debug/wavelist"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/internal/dev/testcore"
	"gpudbg/internal/dev/testenv"
	"gpudbg/internal/diagnose"
	"gpudbg/internal/diagnose/report"
	"gpudbg/internal/store/corefile"
	"gpudbg/internal/store/safefile"
	"gpudbg/internal/store/shrink"
	"gpudbg/wave"
)

// write shrinks a dump into an empty folder.
func write(t *testing.T, dump *coredump.Dump, options shrink.Options) string {
	t.Helper()
	plan, err := shrink.Prepare(dump.Image, options)
	testcore.Check(t, err)
	path := filepath.Join(t.TempDir(), "core")
	testcore.Check(t, plan.WriteFile(path, safefile.WriteOptions{}, nil))
	if info, _ := os.Stat(path); options.Level == "" && info.Size() > plan.Size()*3/2 {
		t.Errorf("%d bytes were written where %d were expected", info.Size(), plan.Size())
	}
	return path
}

func besideCase(dir string) symbols.Options { return symbols.Options{SearchPath: []string{dir}} }

// answers is all that gpucore says of a dump.
func answers(t *testing.T, dump *coredump.Dump, options symbols.Options) string {
	t.Helper()
	var out strings.Builder
	table := symbols.New(dump.Snapshot, options)
	testcore.Check(t, report.JSON(&out, diagnose.Explain(dump.Snapshot, table, diagnose.OptionsFor(dump.Origin))))
	testcore.Check(t, wavelist.Text(&out, table, wavelist.Options{}))
	testcore.Check(t, wavelist.JSON(&out, dump.Snapshot, wavelist.Options{Registers: true, LDS: true}))
	return out.String()
}

func wantSameText(t *testing.T, got, want string) {
	t.Helper()
	gotLines, wantLines := strings.Split(got, "\n"), strings.Split(want, "\n")
	for i := range min(len(gotLines), len(wantLines)) {
		if gotLines[i] != wantLines[i] {
			t.Fatalf("line %d: got %.300s\nwant %.300s", i+1, gotLines[i], wantLines[i])
		}
	}
}

func TestMiniDumpAnswersAsTheOriginal(t *testing.T) {
	for _, dir := range slices.Concat(testenv.Cases(t, "rocm"), testenv.Cases(t, "matrix")) {
		t.Run(filepath.Base(dir), func(t *testing.T) {
			t.Parallel()
			original := testcore.Open(t, testenv.DumpFiles(dir)...)
			path := write(t, original, shrink.Options{Symbols: besideCase(dir)})
			mini := testcore.Open(t, path)
			wantSameText(t, answers(t, mini, symbols.Options{}), answers(t, original, besideCase(dir)))
			if !slices.Equal(mini.Image.Memory.Map().Mappings, original.Image.Memory.Map().Mappings) {
				t.Error("the memory map changed")
			}
			if info, _ := os.Stat(path); len(original.Paths) == 2 && len(original.Snapshot.Waves) <= 50 && info.Size() > 1<<20 {
				t.Errorf("%d bytes", info.Size())
			}
		})
	}
}

// gdb's word on a dump made without a host core is about its contents, not its structure.
var noHostThreads = regexp.MustCompile("warning: Couldn't find general-purpose registers in core file.\n")

func TestOtherToolsReadMiniDumps(t *testing.T) {
	readelf, gdb, oracle := testenv.Tool(t, "readelf"), testenv.Tool(t, "gdb"), testenv.Oracle(t)
	cases := slices.Concat(testenv.Cases(t, "rocm"), testenv.Cases(t, "matrix"))
	for i, dir := range cases {
		t.Run(filepath.Base(dir), func(t *testing.T) {
			if t.Parallel(); i%4 != 0 {
				testenv.Long(t)
			}
			path := write(t, testcore.Open(t, testenv.DumpFiles(dir)...), shrink.Options{Symbols: besideCase(dir)})
			for _, cmd := range []*exec.Cmd{exec.Command(readelf, "-hlS", "--notes", path), exec.Command(gdb, "-nx", "-batch", "-ex", "core-file "+path)} {
				var complaints bytes.Buffer
				cmd.Stderr = &complaints
				if err := cmd.Run(); err != nil || len(noHostThreads.ReplaceAll(complaints.Bytes(), nil)) > 0 {
					t.Errorf("%s: %v\n%s", cmd.Path, err, &complaints)
				}
			}
			read := func(paths ...string) []byte {
				output, _ := exec.Command(oracle, append([]string{"--registers", "--lds"}, paths...)...).Output()
				return output
			}
			wantSameText(t, string(read(path)), string(read(testenv.DumpFiles(dir)...)))
		})
	}
}

func TestMiniDumpHoldsNoSecret(t *testing.T) {
	const secret = "hf_Token"
	c := testcore.Of(t, "rocm/oob_store-gfx90a")
	original := c.Open()
	// The secret fills all host memory but the structures that docs/dumps.md names.
	note := c.Note()
	rDebug, err := amdgpu.ReadRDebug(original.Image.Memory, note.Runtime.RDebug)
	testcore.Check(t, err)
	named := []wave.Range{wave.RangeOf(note.Runtime.RDebug, amdgpu.RDebugSize)}
	link := rDebug.First
	for _, object := range original.Snapshot.CodeObjects {
		uri, _ := wave.ReadUint64(original.Image.Memory, link+8)
		next, _ := wave.ReadUint64(original.Image.Memory, link+24)
		named = append(named, wave.RangeOf(link, 40), wave.RangeOf(wave.Address(uri), uint64(len(object.URI)+1)))
		if inMemory, ok := amdgpu.InMemory(object); ok {
			named = append(named, inMemory)
		}
		link = wave.Address(next)
	}
	for _, q := range note.Queues {
		header, _ := amdgpu.ReadSaveAreaHeader(original.Image.Memory, q.SaveArea)
		named = append(named, wave.RangeOf(q.Ring, uint64(q.RingSize)), wave.RangeOf(q.Descriptor(), amdgpu.DescriptorSize),
			wave.RangeOf(q.SaveArea, amdgpu.SaveAreaHeaderSize), header.Used(q.SaveArea), wave.RangeOf(header.ErrorReason, 8))
	}
	w := original.Snapshot.Waves[0]
	kernel := symbols.New(original.Snapshot, besideCase(c.Case)).KernelOf(w.Dispatch)
	named = ranges.Union(append(named, wave.RangeOf(w.Dispatch.KernargAddress, uint64(kernel.KernargSize))))
	want := answers(t, original, besideCase(c.Case))

	c.Edit(func(f *os.File, headers *corefile.Headers) {
		plant := func(offset, size int64) {
			_, err := f.WriteAt(bytes.Repeat([]byte(secret), int(size)/len(secret)), offset)
			testcore.Check(t, err)
		}
		for _, s := range headers.Loads {
			for _, r := range ranges.Subtract([]wave.Range{wave.RangeOf(s.Start, uint64(s.Size))}, named) {
				if !s.FromRuntime {
					plant(s.Offset+int64(r.Start-s.Start), int64(r.Size()))
				}
			}
		}
		notes, _ := headers.ReadNotes(f, headers.Length())
		for _, n := range notes {
			switch _, offset, size := n.Data.Outer(); n.Type {
			case corefile.NoteProcess:
				plant(offset+size-80, 80)
			case corefile.NoteThread, corefile.NoteSignal, corefile.NoteMappedFiles, amdgpu.NoteType:
			default:
				plant(offset, size)
			}
		}
	})
	for level, holdsIt := range map[shrink.Level]bool{shrink.Mini: false, shrink.Full: true} {
		path := write(t, c.Open(), shrink.Options{Level: level, Symbols: besideCase(c.Case)})
		if bytes.Contains(testenv.ReadFile(t, path), []byte(secret[:5])) != holdsIt {
			t.Errorf("level %s: holding the secret should be %v", level, holdsIt)
		}
		wantSameText(t, answers(t, testcore.Open(t, path), symbols.Options{}), want)
	}
}

func TestLevelArgs(t *testing.T) {
	dir := testenv.Corpus(t, "rocm", "oob_store-gfx942")
	original := testcore.Open(t, testenv.DumpFiles(dir)...)
	const in, size = 0x7f07c4600000, 2048 * 4 // the kernel's second argument
	want := make([]byte, size)
	_, err := original.Image.Memory.ReadAt(want, in)
	testcore.Check(t, err)
	for _, c := range []struct {
		options shrink.Options
		kept    int
		dropped bool
	}{{shrink.Options{}, 0, false}, {shrink.Options{Level: shrink.Args}, size, false}, {shrink.Options{Level: shrink.Args, MaxSize: 3000}, 1000, true}} {
		c.options.Symbols = besideCase(dir)
		dump, got := testcore.Open(t, write(t, original, c.options)), make([]byte, size)
		n, err := dump.Image.Memory.ReadAt(got, in)
		if n != c.kept || !bytes.Equal(got[:n], want[:n]) || n < size && !errors.Is(err, wave.ErrNotSaved) || c.dropped != (len(dump.Origin.Dropped) > 0) {
			t.Errorf("%+v: kept %d bytes (%v), and dropped %v", c.options, n, err, dump.Origin.Dropped)
		}
	}
}

func TestMergeRepairsAndNeverFillsIn(t *testing.T) {
	merge := func(name string, reversed bool) (*coredump.Dump, string) {
		paths := testenv.DumpFiles(testenv.Corpus(t, "shapes", name))
		if reversed {
			slices.Reverse(paths)
		}
		path := write(t, testcore.Open(t, paths...), shrink.Options{Level: shrink.Full})
		return testcore.Open(t, path), path
	}
	whole, wholePath := merge("split", false)
	for _, name := range []string{"split", "pipe"} {
		if _, path := merge(name, true); !bytes.Equal(testenv.ReadFile(t, path), testenv.ReadFile(t, wholePath)) {
			t.Errorf("%s, given in the other order, merges into another file", name)
		}
	}
	saved := func(d *coredump.Dump) []wave.Range { return d.Image.Memory.(coredump.SavedMemory).Saved() }
	cut, _ := merge("cut-new-rocr", false)
	lost := ranges.Subtract(saved(whole), saved(cut))
	if ranges.Size(lost) != 256<<10 || len(cut.Snapshot.Warnings) != 1 || !strings.Contains(cut.Snapshot.Warnings[0], "cut off") {
		t.Errorf("lost %v, with warnings %q", lost, cut.Snapshot.Warnings)
	}
}

// This file is never remade: it stands for the dumps that users have stored.
func TestFormatVersion1OpensWhole(t *testing.T) {
	dump := testcore.Open(t, testenv.Fixture("dumps", "format-1.core.zst"))
	v := diagnose.Explain(dump.Snapshot, symbols.New(dump.Snapshot, symbols.Options{}), diagnose.OptionsFor(dump.Origin))
	origin := dump.Origin
	if origin.Host != "node7" || origin.Rank != wave.Known(3) || origin.PID != wave.Known(12062) || origin.Level != "mini" || origin.Time.IsZero() ||
		origin.Message == "" || !slices.Equal(origin.FaultPages, []wave.Address{0x7f0744602000}) || !dump.Image.Memory.Map().Complete {
		t.Errorf("got %+v", origin)
	}
	if v.Line != 8 || v.FaultAddress.Value != 0x7f0744602014 || !slices.Equal(v.FaultingLanes, []int{5, 17, 18, 40}) || len(v.Warnings) > 0 {
		t.Errorf("got %s with warnings %q", v.Summary, v.Warnings)
	}
}

// Nor is this one, which has version 1 of the .gpudbg section.
func TestCUDASectionVersion1OpensWhole(t *testing.T) {
	dump := testcore.Open(t, testenv.Fixture("dumps", "format-1-cuda.core.zst"))
	v := diagnose.Explain(dump.Snapshot, symbols.New(dump.Snapshot, symbols.Options{}), diagnose.OptionsFor(dump.Origin))
	if dump.Origin.Level != "mini" || v.Line != 15 || v.FaultAddress.Value != 0x6d4 || !slices.Equal(v.FaultingLanes, []int{13}) || len(v.Warnings) > 0 {
		t.Errorf("got %s with warnings %q, from %+v", v.Summary, v.Warnings, dump.Origin)
	}
}

func TestKernelsKeepTheirNamesWithoutTheListOfCodeObjects(t *testing.T) {
	for _, name := range []string{"rocm/lds_barrier-gfx942", "rocm/oob_store-gfx1201"} {
		c := testcore.Of(t, name)
		explain := func(dump *coredump.Dump) *diagnose.Verdict {
			return diagnose.Explain(dump.Snapshot, symbols.New(dump.Snapshot, symbols.Options{}), diagnose.Options{})
		}
		want := explain(c.Open())
		c.Poke(c.Note().Runtime.RDebug, make([]byte, amdgpu.RDebugSize))
		for _, dump := range []*coredump.Dump{c.Open(), testcore.Open(t, write(t, c.Open(), shrink.Options{}))} {
			if got := explain(dump); got.Summary != want.Summary || got.FaultAddress != want.FaultAddress {
				t.Errorf("%s: got %q, want %q", name, got.Summary, want.Summary)
			}
		}
	}
}

// A JIT compiler frees its buffer once the runtime has loaded the code.
func TestAReusedCodeBufferIsNeitherBelievedNorKept(t *testing.T) {
	const secret = "hf_Token"
	for _, headerSurvives := range []bool{false, true} {
		c := testcore.Of(t, "rocm/compressed_bundle-gfx942")
		s := c.Open().Snapshot
		kernel := symbols.New(s, symbols.Options{}).FunctionAt(s.Waves[0].PC)
		buffer, _ := amdgpu.InMemory(kernel.Object.CodeObject)
		if headerSurvives {
			file, err := elf.NewFile(kernel.Object.Image)
			testcore.Check(t, err)
			text := file.Section(".text")
			buffer = wave.RangeOf(buffer.Start+wave.Address(text.Offset), text.Size)
		}
		c.Poke(buffer.Start, bytes.Repeat([]byte(secret), int(buffer.Size())/len(secret)))

		path := write(t, c.Open(), shrink.Options{})
		if bytes.Contains(testenv.ReadFile(t, path), []byte(secret)) {
			t.Errorf("header survives %v: the mini dump holds the heap", headerSurvives)
		}
		for _, dump := range []*coredump.Dump{c.Open(), testcore.Open(t, path)} {
			got := symbols.New(dump.Snapshot, symbols.Options{}).FunctionAt(s.Waves[0].PC)
			if origin, _ := got.Object.Origin(); origin != symbols.FromLoaded || got.Name != kernel.Name {
				t.Errorf("header survives %v: got %s from %q", headerSurvives, got.Name, origin)
			}
		}
	}
}
