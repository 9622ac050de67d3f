package unpack

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"

	"gpudbg/internal/store/safefile"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestEveryCompressionIsReadAndACutIsNoticed(t *testing.T) {
	plain := bytes.Repeat([]byte("Memory access fault by GPU node-2\n"), 999)
	pack := func(open func(io.Writer) io.WriteCloser) []byte {
		var packed bytes.Buffer
		w := open(&packed)
		_, err := w.Write(plain)
		check(t, errors.Join(err, w.Close()))
		return packed.Bytes()
	}
	decode := func(text string) []byte { packed, _ := base64.StdEncoding.DecodeString(text); return packed }
	samples := map[string][]byte{
		".zst": pack(func(w io.Writer) io.WriteCloser { z, _ := zstd.NewWriter(w); return z }),
		".gz":  pack(func(w io.Writer) io.WriteCloser { return gzip.NewWriter(w) }),
		".lz4": pack(func(w io.Writer) io.WriteCloser { return lz4.NewWriter(w) }),
		".xz":  decode("/Td6WFoAAATm1rRGAgAhARYAAAB0L+Wj4IStAGddACaZSach4xxCqwTmFWN44uDYkn/uM7LSODEVzsZcMWpcM6T380eZvoTVkE2OytjBkiMPXntE/7tspokwceKo8UzgfHH7YE1nviYlw8COc9lLTS0wTJTHWqM98RcQ7JMiCiCwdklyAAAAAHZTR7N/La61AAGDAa6JAgCgt3cXscRn+wIAAAAABFla"),
		".bz2": decode("QlpoOTFBWSZTWYxrzbAAE4LfgAAQQAIQAACCQgA/B54gMAD4AoAMRppo0KADEaaaNBNVUaaNGg0HpMhQbwoMCgwKDsKD0KDQUGgoNBQdRQaigyFBsKDgKDwKD0KD8KD2KDYUGQoMxQbig7ig4igwKDAoNBQbCgzFBgUGooMCg3FB/F3JFOFCQjGvNsA="),
	}
	for _, ending := range Endings {
		packed := bytes.Repeat(samples[ending], 2) // as `cat a.gz b.gz` and parallel packers leave them
		for _, cut := range []int{0, 9} {
			r, err := NewReader(bytes.NewReader(packed[:len(packed)-cut]))
			check(t, err)
			if got, err := io.ReadAll(r); (err != nil) != (cut > 0) || cut == 0 && !bytes.Equal(got, bytes.Repeat(plain, 2)) {
				t.Errorf("%s less %d bytes: got %d bytes and %v", ending, cut, len(got), err)
			}
		}
	}
}

func TestAWindowOverTheLimitIsRefusedWithAdvice(t *testing.T) {
	const twoGiB = "\x28\xb5\x2f\xfd\x00\xa8\x09\x00\x00x"
	r, err := NewReader(strings.NewReader(twoGiB))
	check(t, err)
	if _, err := io.ReadAll(r); err == nil || !strings.Contains(err.Error(), "limit of 128.0 MiB: unpack it first with `zstd -d --long") {
		t.Errorf("got %v", err)
	}
	for size, want := range map[int64]uint64{7 << 20: 224 << 20, 1 << 62: 2 << 30} {
		if got := windowFor(io.NewSectionReader(nil, 0, size)); got != want {
			t.Errorf("%d bytes: got %d, want %d", size, got, want)
		}
	}
}

func TestAnArchiveStaysInItsFolder(t *testing.T) {
	outside, scratch, when := t.TempDir(), t.TempDir(), time.Unix(1700000000, 0)
	t.Setenv("TMPDIR", scratch)
	var data bytes.Buffer
	w := tar.NewWriter(&data)
	for _, h := range []tar.Header{
		{Name: "../../up", Size: 2}, {Name: outside + "/absolute", Size: 2}, {Name: "same", Typeflag: tar.TypeLink, Linkname: "up"},
		{Name: "link", Typeflag: tar.TypeSymlink, Linkname: outside}, {Name: "link/through", Size: 2}, {Name: "last", Size: 2},
	} {
		h.ModTime = when
		check(t, w.WriteHeader(&h))
		_, err := w.Write([]byte("ok")[:h.Size])
		check(t, err)
	}
	name := filepath.Join(outside, "job")
	check(t, os.WriteFile(name, data.Bytes()[:data.Len()-1], 0o600))

	var opened Archives
	check(t, opened.Open(name+"/same"))
	for _, member := range []string{"up", outside + "/absolute", "same", "link/through"} {
		got, err := safefile.ReadFile(filepath.Join(name, member), 2)
		check(t, err)
		if info, _ := safefile.Stat(filepath.Join(name, member)); string(got) != "ok" || !info.ModTime().Equal(when) {
			t.Errorf("%s: got %q of %v", member, got, info.ModTime())
		}
	}
	if w := opened.Warnings; len(w) != 2 || !strings.Contains(w[0], "cut off") || !strings.Contains(w[1], "1 member left out, such as link") {
		t.Errorf("got the warnings %q", w)
	}
	opened.Close()
	for dir, want := range map[string]int{outside: 1, scratch: 0} {
		if left, _ := os.ReadDir(dir); len(left) != want {
			t.Errorf("%s holds %v", dir, left)
		}
	}
}

// Read as zeros, these holes would outlast the tests' time limit.
func TestHolesInAMemberCostNothing(t *testing.T) {
	const size = 4 << 40
	dir := t.TempDir()
	core, err := os.Create(filepath.Join(dir, "core"))
	check(t, err)
	_, err = core.WriteAt([]byte("data"), size/2)
	check(t, errors.Join(err, core.Truncate(size), core.Close()))
	for _, format := range []string{"gnu", "posix"} {
		name := filepath.Join(dir, format+".tar")
		if err := exec.Command("tar", "--sparse", "--format", format, "-cf", name, "-C", dir, "core").Run(); err != nil {
			t.Skipf("needs GNU tar: %v", err)
		}
		var opened Archives
		check(t, opened.Open(name))
		member, err := Open(name+"/core", Options{})
		check(t, err)
		got := make([]byte, 6)
		if _, err := member.ReadAt(got, size/2-1); err != nil || string(got) != "\x00data\x00" || member.Size != size || opened.Warnings != nil {
			t.Errorf("%s: %q of %d bytes, %v, %q", format, got, member.Size, err, opened.Warnings)
		}
		member.Close()
		opened.Close()
	}
}
