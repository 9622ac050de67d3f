package coredump_test

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"gpudbg/coredump"
	"gpudbg/internal/dev/testcore"
	"gpudbg/internal/dev/testenv"
	"gpudbg/internal/store/corefile"
	"gpudbg/wave"
)

// summary is enough of a snapshot to tell two readings apart.
func summary(s *wave.Snapshot) (lines []string) {
	for _, w := range s.Waves {
		line := fmt.Sprint(w.Queue.ID, w.Workgroup.Position, w.Index, w.PC, w.Exec, w.Reasons())
		if w.Dispatch != nil {
			line += fmt.Sprint(w.Dispatch.ID, w.Dispatch.KernelEntry)
		}
		var stack [64]byte
		n, _ := w.ReadAt(stack[:], wave.PrivateLane, 1, 0)
		lines = append(lines, fmt.Sprintf("%s %x", line, stack[:n]))
	}
	return lines
}

func wantSameWaves(t *testing.T, got, want *wave.Snapshot) {
	t.Helper()
	if len(want.Waves) == 0 || !slices.Equal(summary(got), summary(want)) {
		t.Errorf("got waves %q with warnings %q, want %q", summary(got), got.Warnings, summary(want))
	}
}

func wantWarning(t *testing.T, s *wave.Snapshot, text string) {
	t.Helper()
	if !slices.ContainsFunc(s.Warnings, func(w string) bool { return strings.Contains(w, text) }) {
		t.Errorf("no warning says %q: %q", text, s.Warnings)
	}
}

func TestEveryWayAPairArrives(t *testing.T) {
	c := testcore.Of(t, "rocm/trap_callee-gfx942")
	gpu, host, want := c.Paths[0], c.Paths[1], c.Open().Snapshot

	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	_, _ = packer.Write(testenv.ReadFile(t, gpu))
	testcore.Check(t, packer.Close())
	misnamed := filepath.Join(t.TempDir(), "notes.txt")
	testcore.Check(t, os.WriteFile(misnamed, packed.Bytes(), 0o600))

	// Another process's core lies in the same folder, and must not be taken.
	testenv.Unpack(t, testenv.Corpus(t, "rocm", "assert-gfx942", "core.zst"), filepath.Dir(host), "core.other")
	for _, paths := range [][]string{{host, gpu}, {gpu}, {host}, {misnamed, host}, {filepath.Join(c.Case, "core.zst")}} {
		dump := testcore.Open(t, paths...)
		wantSameWaves(t, dump.Snapshot, want)
		if len(dump.Paths) != 2 || len(dump.Snapshot.Warnings) > 0 || !dump.Origin.PID.Known {
			t.Errorf("%v: opened %v with %+v and warnings %q", paths, dump.Paths, dump.Origin, dump.Snapshot.Warnings)
		}
	}
}

func TestOnlyAProcessesOwnHalvesAreMates(t *testing.T) {
	var infos []*coredump.Info
	for _, dir := range testenv.Cases(t, "rocm") {
		for _, path := range testenv.DumpFiles(dir) {
			info, err := coredump.Identify(path)
			testcore.Check(t, err)
			infos = append(infos, info)
		}
	}
	for _, info := range infos {
		if mates := info.Mates(infos); len(mates) != 1 || filepath.Dir(mates[0].Path) != filepath.Dir(info.Path) {
			t.Errorf("%s has %d mates", info.Path, len(mates))
		}
	}
	if _, err := coredump.Open([]string{infos[0].Path, infos[3].Path}, coredump.Options{}); !errors.Is(err, coredump.ErrMismatch) {
		t.Errorf("got %v for halves of two processes", err)
	}
}

func TestTwoFittingMatesAreNotGuessedBetween(t *testing.T) {
	c := testcore.Of(t, "rocm/trap_id-gfx942")
	testenv.Unpack(t, c.Paths[1], filepath.Dir(c.Paths[1]), "core.sibling")
	dump := testcore.Open(t, c.Paths[0])
	wantWarning(t, dump.Snapshot, "name the right one")
	if !dump.Half {
		t.Errorf("opened %v", dump.Paths)
	}
}

func TestLoneGPUCore(t *testing.T) {
	s := testcore.Of(t, "shapes/gpucore-alone").Open().Snapshot
	wantWarning(t, s, "the waves are in the host core")
	wantWarning(t, s, "ulimit -c")
	if !s.Incomplete || len(s.Queues) == 0 || len(s.Warnings) != 1 {
		t.Errorf("got %+v", s)
	}
}

func TestWhatIsNoDumpIsNamed(t *testing.T) {
	dir := t.TempDir()
	sample := testenv.ReadFile(t, testenv.Fixture("dumps", "scatter.core.zst"))
	self, _ := os.Executable()
	testcore.Check(t, syscall.Mkfifo(filepath.Join(dir, "fifo"), 0o600))
	for name, data := range map[string][]byte{
		"empty": nil, "text": []byte("hello"), "stub": sample[:30], "headers": sample[:200],
		"xz": []byte("\xfd7zXZ\x00....."), "broken.zst": []byte("\x28\xb5\x2f\xfd\xff\xff\xff\xff\xff\xff\xff"),
	} {
		testcore.Check(t, os.WriteFile(filepath.Join(dir, name), data, 0o600))
	}
	for path, want := range map[string]string{
		"empty": "is empty", "text": "not an ELF file", "stub": "cut off", "headers": "cut off", "xz": "damaged",
		"broken.zst": "damaged", "fifo": "is a pipe", ".": "is a folder", "absent": "no such file", self: "it is a program",
	} {
		if !filepath.IsAbs(path) {
			path = filepath.Join(dir, path)
		}
		if _, err := coredump.Open([]string{path}, coredump.Options{}); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), path) {
			t.Errorf("%s: got %v, want %q", path, err, want)
		}
	}
}

func TestPlainCPUCore(t *testing.T) {
	host := testcore.Of(t, "rocm/trap_id-gfx942").Paths[1]
	if _, err := coredump.Open([]string{host}, coredump.Options{Alone: true}); !errors.Is(err, coredump.ErrNoGPU) {
		t.Errorf("got %v", err)
	}
}

func TestMissingBytesAreNeverZeros(t *testing.T) {
	whole := testcore.Of(t, "shapes/split").Open().Snapshot.Memory
	for _, name := range []string{"cut-old-rocr", "cut-new-rocr", "cut-before-code", "pipe"} {
		s, lost := testcore.Of(t, "shapes/"+name).Open().Snapshot, 0
		for _, m := range whole.Map().Mappings {
			want, got := make([]byte, m.Size()), make([]byte, m.Size())
			wantN, _ := whole.ReadAt(want, m.Start)
			n, err := s.Memory.ReadAt(got, m.Start)
			if lost += wantN - n; !bytes.Equal(got[:n], want[:n]) || n < len(got) && !errors.Is(err, wave.ErrNotSaved) {
				t.Errorf("%s: %v differs: %v", name, m.Range, err)
			}
		}
		if isCut := name != "pipe"; isCut != (lost > 0) || isCut != (len(s.Warnings) > 0) {
			t.Errorf("%s: lost %d bytes, with warnings %q", name, lost, s.Warnings)
		}
	}
}

// Wherever a piped file ends, its bytes are right or absent, never shifted.
func TestPipedAndCutOff(t *testing.T) {
	whole := testcore.Of(t, "shapes/split").Open().Snapshot.Memory
	for _, name := range []string{"shapes/pipe", "shapes/split"} {
		c := testcore.Of(t, name)
		info, _ := os.Stat(c.Paths[0])
		for size := info.Size() - 5; size > 2000; size -= 50_001 {
			testcore.Check(t, os.Truncate(c.Paths[0], size))
			memory := c.Open().Snapshot.Memory
			for _, m := range whole.Map().Mappings {
				want, got := make([]byte, min(m.Size(), 1<<16)), make([]byte, min(m.Size(), 1<<16))
				_, _ = whole.ReadAt(want, m.Start)
				if n, _ := memory.ReadAt(got, m.Start); !bytes.Equal(got[:n], want[:n]) {
					t.Fatalf("%s cut at %d: %v differs", name, size, m.Range)
				}
			}
		}
	}
}

func TestFileShrinksWhileOpen(t *testing.T) {
	c := testcore.Of(t, "matrix/gfx1030-wave32")
	w := c.Open().Snapshot.Waves[0]
	testcore.Check(t, os.Truncate(c.Paths[0], 100))
	if _, err := w.Registers(); !errors.Is(err, wave.ErrNotSaved) {
		t.Errorf("got %v", err)
	}
}

// roccoremerge appends the GPU's segments to the host's, so they are unsorted and overlap.
func TestMergedByAMDsTool(t *testing.T) {
	c := testcore.Of(t, "rocm/trap_callee-gfx942")
	host, gpu := testenv.ReadFile(t, c.Paths[1]), testenv.ReadFile(t, c.Paths[0])
	var table []byte
	for _, part := range []struct {
		file  []byte
		shift uint64
	}{{host, 0}, {gpu, uint64(len(host))}} {
		headers, err := corefile.ReadHeaders(bytes.NewReader(part.file))
		testcore.Check(t, err)
		for entry := range slices.Chunk(slices.Clone(part.file[headers.Header.Phoff:headers.End]), 56) {
			le.PutUint64(entry[8:], le.Uint64(entry[8:])+part.shift)
			table = append(table, entry...)
		}
	}
	merged := slices.Concat(host, gpu, table)
	le.PutUint64(merged[32:], uint64(len(host)+len(gpu)))
	le.PutUint16(merged[56:], uint16(len(table)/56))
	path := filepath.Join(t.TempDir(), "merged")
	testcore.Check(t, os.WriteFile(path, merged, 0o600))

	got, want := testcore.Open(t, path).Snapshot, c.Open().Snapshot
	wantSameWaves(t, got, want)
	if !slices.Equal(got.Memory.Map().Mappings, want.Memory.Map().Mappings) || !got.Memory.Map().Complete {
		t.Error("the memory map differs")
	}
}

func TestALinkIsNoSecondMate(t *testing.T) {
	c := testcore.Of(t, "rocm/trap_id-gfx942")
	testcore.Check(t, os.Symlink(c.Paths[1], filepath.Join(filepath.Dir(c.Paths[1]), "latest")))
	if dump := testcore.Open(t, c.Paths[0]); dump.Half || len(dump.Snapshot.Warnings) > 0 {
		t.Errorf("opened %v, with warnings %q", dump.Paths, dump.Snapshot.Warnings)
	}
}

func TestABrokenMateIsNamed(t *testing.T) {
	c := testcore.Of(t, "rocm/trap_id-gfx942")
	testcore.Check(t, os.Truncate(c.Paths[1], 3000))
	wantWarning(t, testcore.Open(t, c.Paths[0]).Snapshot, c.Paths[1]+": cut off after 3000 bytes")
	testcore.Check(t, os.Truncate(c.Paths[1], 0))
	wantWarning(t, testcore.Open(t, c.Paths[0]).Snapshot, c.Paths[1]+": is empty")
}

func TestStoredWarningsKeepDoubtsButNoFolder(t *testing.T) {
	c := testcore.Of(t, "rocm/trap_id-gfx942")
	dir := filepath.Dir(c.Paths[0])
	renamed := filepath.Join(dir, "gpucore.1")
	testcore.Check(t, os.Rename(c.Paths[0], renamed))
	testcore.Check(t, os.Truncate(c.Paths[1], 1<<20))
	stored := strings.Join(testcore.Open(t, renamed, c.Paths[1]).Origin.Warnings, "; ")
	if strings.Contains(stored, dir) || !strings.Contains(stored, "core: cut off") || !strings.Contains(stored, "forked sibling") {
		t.Errorf("got %q", stored)
	}
}

func TestLightweightGPUCoreIsNamed(t *testing.T) {
	c := testcore.Of(t, "rocm/trap_id-gfx942")
	whole := c.Open().Snapshot
	waves := len(whole.Waves)
	c.Edit(func(f *os.File, headers *corefile.Headers) {
		if headers.Loads[0].FromRuntime {
			const segmentCountAt, noteAndOneLoad = 56, 2
			_, err := f.WriteAt([]byte{noteAndOneLoad, 0}, segmentCountAt)
			testcore.Check(t, err)
		}
	})
	s := c.Open().Snapshot
	if wantWarning(t, s, "LIGHTWEIGHT"); len(s.Waves) != waves || len(whole.Warnings) > 0 {
		t.Errorf("got %d of %d waves; the whole dump has warnings %q", len(s.Waves), waves, whole.Warnings)
	}
}

func TestHostCoreBesideACUDADumpStaysReachable(t *testing.T) {
	host := testenv.Corpus(t, "rocm", "assert-gfx942", "core.zst")
	dump := testcore.Open(t, testenv.Corpus(t, "cuda", "shared_range", "core.zst"), host)
	if dump.Image != nil || dump.Host == nil || len(dump.Host.HostNotes) == 0 || !dump.Host.Memory.Map().Complete {
		t.Errorf("got the image %v and the host %+v", dump.Image, dump.Host)
	}
}
