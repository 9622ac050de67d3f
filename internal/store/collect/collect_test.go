package collect

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"gpudbg/internal/base/elfread"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/internal/dev/testcore"
	"gpudbg/internal/dev/testenv"
	"gpudbg/internal/store/shrink"
	"gpudbg/wave"
)

func optionsFor(t *testing.T, quota int64, caseDir string) Options {
	return Options{Dir: t.TempDir(), Quota: quota, Host: "node7.cluster", Shrink: shrink.Options{Symbols: symbols.Options{SearchPath: []string{caseDir}}}}
}

func pipe(t *testing.T, path string, options Options) *Result {
	t.Helper()
	f, err := os.Open(path)
	testcore.Check(t, err)
	result, err := Run(f, options)
	testcore.Check(t, err)
	return result
}

// contents lists a folder's files and the disk space that they take.
func contents(dir string) (names []string, space int64) {
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || entry.Name() == ".lock" {
			return nil
		}
		if info, err := entry.Info(); err == nil {
			names, space = append(names, entry.Name()), space+diskSpace(info)
		}
		return nil
	})
	return names, space
}

func TestHalvesPairInEitherOrder(t *testing.T) {
	for _, name := range []string{"rocm/assert-gfx942", "shapes/pipe"} {
		for _, hostFirst := range []bool{false, true} {
			dir := testenv.Corpus(t, name)
			halves, options := testenv.DumpFiles(dir), optionsFor(t, 64<<20, dir)
			want := testcore.Open(t, halves...)
			if hostFirst {
				slices.Reverse(halves)
			}
			options.Rank = wave.Known(3)
			first := pipe(t, halves[0], options)
			options.Rank = wave.Optional[int]{}
			second := pipe(t, halves[1], options)

			got := testcore.Open(t, second.Path)
			names, _ := contents(options.Dir)
			if wantName := "node7.rank3." + want.Origin.PID.String() + ".core"; !first.Waiting || second.Waiting || !slices.Equal(names, []string{wantName}) {
				t.Errorf("%s: got %v, then %v, leaving %v", name, first, second, names)
			}
			for i, w := range want.Snapshot.Waves {
				if g := got.Snapshot.Waves[i]; g.PC != w.PC || g.Dispatch.KernelEntry != w.Dispatch.KernelEntry || len(got.Snapshot.Warnings) > 0 {
					t.Fatalf("%s: wave %d differs, with warnings %q", name, i, got.Snapshot.Warnings)
				}
			}
		}
	}
}

func TestManyProcessesAtOnce(t *testing.T) {
	options, cases := optionsFor(t, 256<<20, ""), testenv.Cases(t, "rocm")[:8]
	var all sync.WaitGroup
	for _, dir := range cases {
		for _, half := range testenv.DumpFiles(dir) {
			all.Go(func() {
				f, _ := os.Open(half)
				if _, err := Run(f, options); err != nil {
					t.Error(err)
				}
			})
		}
	}
	all.Wait()
	if names, _ := contents(options.Dir); len(names) != len(cases) || slices.ContainsFunc(names, func(n string) bool { return !strings.HasSuffix(n, ".core") }) {
		t.Errorf("left %v", names)
	}
}

func TestASiblingsCoreIsNotTaken(t *testing.T) {
	dir := testenv.Corpus(t, "rocm", "trap_id-gfx942")
	options := optionsFor(t, 64<<20, dir)
	options.PID = wave.Known(1)
	for _, half := range testenv.DumpFiles(dir) {
		if result := pipe(t, half, options); !result.Waiting {
			t.Errorf("got %v", result)
		}
	}
}

// noise is endless bytes that are not zero. It notes the most disk space in use as it is read.
type noise struct {
	dir   string
	peak  *int64
	reads int
}

func (n *noise) Read(p []byte) (int, error) {
	if n.reads++; n.reads%4 == 0 {
		_, space := contents(n.dir)
		*n.peak = max(*n.peak, space)
	}
	return copy(p, ones), nil
}

var ones = bytes.Repeat([]byte{1}, chunkSize)

// withBuffers streams a core with large buffers put before its own segments. A
// GPU core goes out as the runtime writes it to a pipe, without its padding.
func withBuffers(t *testing.T, path string, first wave.Address, sizes []int64, fill io.Reader) io.ReadCloser {
	file := testenv.ReadFile(t, path)
	parsed, err := elf.NewFile(bytes.NewReader(file))
	testcore.Check(t, err)
	var programs []elf.Prog64
	var parts []io.Reader
	for _, p := range parsed.Progs {
		programs = append(programs, elf.Prog64{Type: uint32(p.Type), Flags: uint32(p.Flags), Vaddr: p.Vaddr, Filesz: p.Filesz, Memsz: p.Memsz, Align: p.Align})
		parts = append(parts, p.Open())
	}
	for i, size := range sizes {
		buffer := programs[1]
		buffer.Flags, buffer.Vaddr, buffer.Filesz, buffer.Memsz = 7, uint64(first)+uint64(i)<<36, uint64(size), uint64(size)
		programs, parts = slices.Insert(programs, 1, buffer), slices.Insert(parts, 1, io.LimitReader(fill, size))
	}
	offset := uint64(elfread.HeaderSize + 56*len(programs))
	for i := range programs {
		if programs[i].Off = offset; i > 0 && parsed.Machine == elf.EM_AMDGPU {
			programs[i].Off = (offset + 15) &^ 15
		}
		offset += programs[i].Filesz
	}
	binary.LittleEndian.PutUint16(file[56:], uint16(len(programs)))
	head, _ := binary.Append(slices.Clone(file[:elfread.HeaderSize]), binary.LittleEndian, programs)
	return io.NopCloser(io.MultiReader(append([]io.Reader{bytes.NewReader(head)}, parts...)...))
}

func TestPairLargerThanTheQuota(t *testing.T) {
	const quota, small = 64 << 20, 3 << 20
	dir := testenv.Corpus(t, "rocm", "trap_callee-gfx942")
	halves, options, peak := testenv.DumpFiles(dir), optionsFor(t, quota, dir), int64(0)
	options.Shrink.Level = shrink.Full
	fill := &noise{dir: options.Dir, peak: &peak}

	// Both halves get large buffers.
	const gpuBuffers, hostBuffers = 0x6100_0000_0000, 0x6200_0000_0000
	gpu := withBuffers(t, halves[0], gpuBuffers, []int64{small, 2 << 30, 24 << 20}, fill)
	_, err := Run(gpu, options)
	testcore.Check(t, err)
	result, err := Run(withBuffers(t, halves[1], hostBuffers, []int64{1 << 30}, fill), options)
	testcore.Check(t, err)

	waiting, _ := filepath.Glob(filepath.Join(options.Dir, waitingDir, "*core*"))
	if result.Waiting {
		t.Fatalf("still waiting: %v", waiting)
	}
	got := testcore.Open(t, result.Path)
	if peak > quota || peak < small || !strings.Contains(result.Summary, ".hip:") {
		t.Errorf("took %d bytes at most, and says %q", peak, result.Summary)
	}
	var b [8]byte
	_, keptErr := got.Image.Memory.ReadAt(b[:], gpuBuffers+small-8)
	_, droppedErr := got.Image.Memory.ReadAt(b[:], gpuBuffers+1<<36)
	dropped := got.Origin.Dropped
	if keptErr != nil || b != [8]byte(ones) || !errors.Is(droppedErr, wave.ErrNotSaved) ||
		!slices.Contains(dropped, wave.RangeOf(gpuBuffers+1<<36, 2<<30)) || !slices.Contains(dropped, wave.RangeOf(hostBuffers, 1<<30)) {
		t.Errorf("dropped %v; the small buffer gives %v, the large one %v", dropped, keptErr, droppedErr)
	}
}

func TestAFullFolderLosesNoFinishedDump(t *testing.T) {
	dir := testenv.Corpus(t, "rocm", "trap_id-gfx942")
	options, half := optionsFor(t, 8<<20, dir), testenv.DumpFiles(dir)[0]
	finished, stale := filepath.Join(options.Dir, "old.core"), filepath.Join(options.Dir, waitingDir, halfName{prefix: "core"}.String())
	testcore.Check(t, os.WriteFile(finished, bytes.Repeat(ones, 7), 0o600))
	f, _ := os.Open(half)
	_, err := Run(f, options)
	if names, _ := contents(options.Dir); err == nil || !strings.Contains(err.Error(), "quota") || !slices.Equal(names, []string{"old.core"}) {
		t.Errorf("got %v, leaving %v", err, names)
	}

	// A half whose mate is long overdue does make room, as does what a killed collector left.
	testcore.Check(t, os.Rename(finished, stale))
	testcore.Check(t, os.Chtimes(stale, time.Time{}, time.Now().Add(-2*mateDeadline)))
	for _, suffix := range []string{reservationSuffix, draftSuffix} {
		testcore.Check(t, os.WriteFile(filepath.Join(options.Dir, waitingDir, ".killed"+suffix), ones, 0o600))
	}
	result := pipe(t, half, options)
	if names, _ := contents(options.Dir); len(names) != 1 || len(result.Warnings) != 1 {
		t.Errorf("left %v, with warnings %q", names, result.Warnings)
	}
}

func TestEveryUserOfTheFolderCanCollect(t *testing.T) {
	dir := t.TempDir()
	testcore.Check(t, os.Chmod(dir, 0o777|fs.ModeSticky))
	testcore.Check(t, prepare(dir))
	for name, want := range map[string]fs.FileMode{"": fs.ModeDir | fs.ModeSticky | 0o777, lockName: 0o666} {
		info, err := os.Stat(filepath.Join(dir, waitingDir, name))
		if testcore.Check(t, err); info.Mode() != want {
			t.Errorf("%s has mode %v, want %v", info.Name(), info.Mode(), want)
		}
	}
}

func TestSaveAreasSurviveWhenTheHostHalfComesFirst(t *testing.T) {
	dir := testenv.Corpus(t, "rocm", "lds_barrier-gfx942")
	halves, options := testenv.DumpFiles(dir), optionsFor(t, 2<<20, dir)
	pipe(t, halves[1], options)
	result := pipe(t, halves[0], options)
	if got, want := testcore.Open(t, result.Path).Snapshot, testcore.Open(t, halves...).Snapshot; len(got.Waves) != len(want.Waves) || got.Incomplete {
		t.Errorf("kept %d of %d waves, with warnings %q", len(got.Waves), len(want.Waves), got.Warnings)
	}
}
