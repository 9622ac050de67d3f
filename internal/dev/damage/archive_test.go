package damage

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gpudbg/internal/dev/testarchive"
	"gpudbg/internal/dev/testcore"
	"gpudbg/internal/dev/testflight"
)

const faultLine = "[rank3]: RuntimeError: CUDA error: an illegal memory access was encountered\n"

// onArchive runs a command on an archive, and fails the test if any file is left anywhere.
func onArchive(t *testing.T, command string, data []byte) outcome {
	t.Helper()
	dir := t.TempDir()
	path, scratch := filepath.Join(dir, "job"), filepath.Join(dir, "tmp")
	testcore.Check(t, os.WriteFile(path, data, 0o600))
	testcore.Check(t, os.Mkdir(scratch, 0o700))
	got := gpucoreWith(t, []string{"TMPDIR=" + scratch}, command, path)
	for folder, want := range map[string]int{dir: 2, scratch: 0} {
		if left, _ := os.ReadDir(folder); len(left) != want {
			t.Errorf("%s holds %v", folder, left)
		}
	}
	return got
}

func TestDamagedArchives(t *testing.T) {
	files := []testarchive.File{
		{Name: "job/n1/out.log", Text: faultLine}, {Name: "../../../trace_0", Text: string(testflight.Stalled(0, 2, 1, 3))},
		{Name: "/job/same", Link: "job/n1/out.log"}, {Name: "job/" + strings.Repeat("long", 40), Text: "step 1\n"},
	}
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = w.Write(testarchive.Tar(files))
	testcore.Check(t, w.Close())
	for i, subject := range [][]byte{testarchive.Tar(files), testarchive.Zip(files), packed.Bytes()} {
		if got := onArchive(t, "triage", subject); !strings.Contains(got.stdout, "Rank 3") {
			t.Fatalf("archive %d: %v", i, got)
		}
		for way := range 24 {
			data, random := slices.Clone(subject), rand.New(rand.NewPCG(uint64(i), uint64(way)))
			place, patch := mutation(random, data)
			if copy(data[place:], patch); way%6 == 0 {
				data = data[:place]
			}
			onArchive(t, []string{"triage", "log"}[way%2], data)
		}
	}
}

func TestADamagedMemberOfAZipSparesTheOthers(t *testing.T) {
	data := testarchive.Zip([]testarchive.File{{Name: `job\a.log`, Text: "step 1\n"}, {Name: `job\b.log`, Text: faultLine}})
	got := onArchive(t, "triage", bytes.Replace(data, []byte("step"), []byte("stop"), 1))
	if !strings.Contains(got.stdout, "job/b.log:1") || !strings.Contains(got.stderr, "damaged") {
		t.Errorf("%v", got)
	}
}

func TestAbsurdArchives(t *testing.T) {
	named := func(count int, format string) (files []testarchive.File) {
		for i := range count {
			files = append(files, testarchive.File{Name: fmt.Sprintf(format, i)})
		}
		return files
	}
	var huge bytes.Buffer
	testcore.Check(t, tar.NewWriter(&huge).WriteHeader(&tar.Header{Name: "core", Size: 1 << 50, Format: tar.FormatGNU}))

	// Each entry of this one's index leads to the first member's bytes.
	overlapping := testarchive.Zip(append([]testarchive.File{{Name: "0", Text: strings.Repeat("x", 1<<16)}}, named(9, "%d")...))
	const entrySize, sizes, offset, indexEnd = 47, 20, 42, 22
	index := overlapping[len(overlapping)-indexEnd-10*entrySize:]
	for i := 1; i < 10; i++ {
		copy(index[i*entrySize+sizes:], index[sizes:sizes+8])
		binary.LittleEndian.PutUint32(index[i*entrySize+offset:], 0)
	}

	// These names imply many folders. None is made, which spares the disk, as a file stands in their way.
	implying := []testarchive.File{{Name: "a"}}
	implying = append(implying, named(5000, "a/%d/"+strings.Repeat("d/", 60)+"f")...)

	for want, data := range map[string][]byte{
		"limit of 262,144 files":     testarchive.Zip(named(1<<18+1, "%d")),
		"more than the limit of 262": testarchive.Tar(implying),
		"deeper than the limit":      testarchive.Tar(named(1, strings.Repeat("d/", 10_000)+"%d")),
		"limit of 16":                huge.Bytes(),
		"members overlap":            overlapping,
	} {
		if got := onArchive(t, "triage", data); !got.failed || !strings.Contains(got.stderr, want) {
			t.Errorf("want %q, got %.300v", want, got)
		}
	}
}
