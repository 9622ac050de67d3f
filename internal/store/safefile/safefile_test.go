package safefile

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

func TestOpenRefusesWhatIsNotAFile(t *testing.T) {
	fifo := filepath.Join(t.TempDir(), "fifo")
	if err := syscall.Mkfifo(fifo, 0o600); err != nil {
		t.Fatal(err)
	}
	for _, path := range []string{fifo, filepath.Dir(fifo), os.DevNull} {
		if _, _, err := Open(path); !errors.Is(err, ErrNotRegular) {
			t.Errorf("%s: got %v", path, err)
		}
	}
}

func TestWriteLosesNothing(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "out")
	check := func(want string) {
		t.Helper()
		entries, _ := os.ReadDir(dir)
		info, _ := os.Stat(path)
		if got, _ := ReadFile(path, 100); string(got) != want || len(entries) != 1 || info.Mode() != 0o600 {
			t.Fatalf("got %q with mode %v among %v, want %q alone", got, info.Mode(), entries, want)
		}
	}
	if err := WriteBytes(path, WriteOptions{}, []byte("first")); err != nil {
		t.Fatal(err)
	}
	if err := WriteBytes(path, WriteOptions{}, []byte("second")); !errors.Is(err, fs.ErrExist) {
		t.Errorf("replacing: got %v", err)
	}
	if err := WriteBytes(path, WriteOptions{Replace: true, Inputs: []string{dir + "/./out"}}, nil); err == nil {
		t.Error("an input was replaced")
	}
	err := Write(path, WriteOptions{Replace: true}, func(f *os.File) error {
		_, _ = f.WriteString("half")
		return syscall.ENOSPC
	})
	if !errors.Is(err, syscall.ENOSPC) {
		t.Errorf("full disk: got %v", err)
	}
	check("first")
	if err := WriteBytes(path, WriteOptions{Replace: true}, []byte("third")); err != nil {
		t.Fatal(err)
	}
	check("third")
}

func TestWriteKeepsAFileThatAppearsMeanwhile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "out")
	err := Write(path, WriteOptions{}, func(*os.File) error { return os.WriteFile(path, []byte("theirs"), 0o600) })
	if got, _ := os.ReadFile(path); !errors.Is(err, fs.ErrExist) || string(got) != "theirs" {
		t.Errorf("got %q, %v", got, err)
	}
}
