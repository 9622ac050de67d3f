package unpack

import (
	"bufio"
	"context"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"gpudbg/internal/base/terminal"
	"gpudbg/internal/store/safefile"
)

// Archives unpacks archives into a temporary folder. Until Close, package safefile
// finds their files as if each archive were a folder: job.tar.gz/node3/core.
type Archives struct {
	// Progress, if set, is told how many bytes of an archive have been read.
	Progress func(path string, done, total int64)
	// Warnings say what was left out.
	Warnings []string

	dir string
	// alive is held open for as long as dir is needed.
	alive io.Closer
}

// Open unpacks each archive that a path names or leads through, and leaves other paths alone.
func (a *Archives) Open(paths ...string) error {
	for _, name := range paths {
		name = filepath.Clean(name)
		if _, err := safefile.Stat(name); errors.Is(err, syscall.ENOTDIR) {
			if err := a.Open(filepath.Dir(name)); err != nil {
				return err
			}
		}
		if err := a.open(name); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

// Close removes what was unpacked.
func (a *Archives) Close() {
	if a.dir != "" {
		_ = os.RemoveAll(a.dir) // or else the janitor does
		a.alive.Close()
	}
}

func (a *Archives) open(name string) error {
	f, size, err := safefile.Open(name)
	if err != nil {
		return nil //nolint:nilerr // no archive, and whoever reads it says why not
	}
	defer f.Close()
	counted := &countingReader{r: f, total: size}
	plain, err := NewReader(counted)
	if err != nil {
		return nil //nolint:nilerr // likewise
	}
	defer plain.Close()
	small := bufio.NewReader(plain)
	if start, _ := small.Peek(len(elf.ELFMAG)); string(start) == elf.ELFMAG {
		return nil
	}
	stream := bufio.NewReaderSize(small, 64<<10)
	start, _ := stream.Peek(stream.Size())
	if !IsArchive(start) {
		return nil
	}
	root, err := a.newFolder()
	if err != nil {
		return tempError(err)
	}
	defer root.Close()
	e := newExtraction(root)
	if isZip(start) {
		err = walkZip(f, size, e.save) // its index is at the end
	} else {
		if a.Progress != nil {
			counted.report = func(done, total int64) { a.Progress(name, done, total) }
		}
		err = walkTar(stream, e.save)
	}
	switch damaged := err != nil; {
	case isRefusal(err):
		return err
	case damaged && e.members == 0:
		return fmt.Errorf("the archive is cut off or damaged: %w", err)
	case damaged:
		a.Warnings = append(a.Warnings, fmt.Sprintf("%s is cut off or damaged (%v), so files may be missing or wrong", name, err))
	}
	if e.skipped > 0 {
		a.Warnings = append(a.Warnings, fmt.Sprintf("%s: %s left out, such as %s: only regular files are read", name, terminal.Count(e.skipped, "member"), e.firstSkipped))
	}
	safefile.Redirect(name, root.Name())
	return nil
}

func (a *Archives) newFolder() (*os.Root, error) {
	if a.dir == "" {
		dir, err := os.MkdirTemp("", "gpucore-")
		if err != nil {
			return nil, err
		}
		// The janitor outlives a Ctrl-C or a kill, and sees its input end when this process does.
		janitor := exec.CommandContext(context.Background(), "/bin/sh", "-c", `read _; rm -rf -- "$0"`, dir)
		janitor.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
		if a.alive, err = janitor.StdinPipe(); err != nil {
			return nil, errors.Join(err, os.Remove(dir))
		}
		a.dir = dir
		_ = janitor.Start() // without a shell, Close still cleans up
	}
	dir, err := os.MkdirTemp(a.dir, "")
	if err != nil {
		return nil, err
	}
	return os.OpenRoot(dir)
}
