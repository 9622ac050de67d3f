// Package testcore makes changed copies of corpus dumps for tests.
package testcore

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gpudbg/coredump"
	"gpudbg/internal/amd/amdgpu"
	"gpudbg/internal/dev/testenv"
	"gpudbg/internal/store/corefile"
	"gpudbg/wave"
)

// Copy is the unpacked files of a corpus case, which a test may change.
type Copy struct {
	t testing.TB
	// Case is the folder in the corpus, and Paths are the copies, the GPU's first.
	Case  string
	Paths []string
}

// Of copies a case such as "rocm/assert-gfx942" into a folder of its own.
func Of(t testing.TB, name string) *Copy {
	t.Helper()
	c, dir := &Copy{t: t, Case: testenv.Corpus(t, name)}, t.TempDir()
	for _, path := range testenv.DumpFiles(c.Case) {
		c.Paths = append(c.Paths, testenv.Unpack(t, path, dir, strings.TrimSuffix(filepath.Base(path), ".zst")))
	}
	return c
}

// Open opens files until the test ends.
func Open(t testing.TB, paths ...string) *coredump.Dump {
	t.Helper()
	dump, err := coredump.Open(paths, coredump.Options{})
	Check(t, err)
	t.Cleanup(func() { dump.Close() })
	return dump
}

// Check ends the test at an error.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Open opens the copy as it is now.
func (c *Copy) Open() *coredump.Dump {
	c.t.Helper()
	return Open(c.t, c.Paths...)
}

// Edit gives each file and its headers to change.
func (c *Copy) Edit(change func(*os.File, *corefile.Headers)) {
	c.t.Helper()
	for _, path := range c.Paths {
		f, err := os.OpenFile(path, os.O_RDWR, 0)
		Check(c.t, err)
		headers, err := corefile.ReadHeaders(f)
		Check(c.t, err)
		change(f, headers)
		Check(c.t, f.Close())
	}
}

// Poke changes saved memory.
func (c *Copy) Poke(addr wave.Address, data []byte) {
	c.t.Helper()
	found := false
	c.Edit(func(f *os.File, headers *corefile.Headers) {
		for _, s := range headers.Loads {
			if s.Contains(addr) && int64(addr-s.Start)+int64(len(data)) <= s.Size {
				_, err := f.WriteAt(data, s.Offset+int64(addr-s.Start))
				Check(c.t, err)
				found = true
			}
		}
	})
	if !found {
		c.t.Fatalf("%v is not saved in %s", addr, c.Case)
	}
}

// Note returns the AMDGPU note.
func (c *Copy) Note() *amdgpu.Note {
	c.t.Helper()
	note, _, err := amdgpu.ParseNote(c.Open().Image.State)
	Check(c.t, err)
	return note
}

// SetNote replaces the AMDGPU note's body with one of the same length.
func (c *Copy) SetNote(body []byte) {
	c.t.Helper()
	c.Edit(func(f *os.File, headers *corefile.Headers) {
		notes, _ := headers.ReadNotes(f, headers.Length())
		for _, note := range notes {
			if _, offset, size := note.Data.Outer(); note.Name == amdgpu.NoteName && size == int64(len(body)) {
				_, err := f.WriteAt(body, offset)
				Check(c.t, err)
			}
		}
	})
}
