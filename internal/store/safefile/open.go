// Package safefile opens files whose names cannot be trusted, and writes files so
// that nothing is lost. It knows nothing of their contents.
package safefile

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"syscall"

	"gpudbg/internal/base/terminal"
)

// ErrNotRegular is wrapped by the error for a folder, pipe, socket or device.
var ErrNotRegular = errors.New("not a regular file")

// Open opens a regular file for reading, and returns its size. It never waits on
// a named pipe or opens a device.
func Open(path string) (*os.File, int64, error) {
	// Opening a device can have effects, so look first, and again afterwards.
	if _, err := regularSize(path, func() (fs.FileInfo, error) { return os.Stat(Actual(path)) }); err != nil {
		return nil, 0, err
	}
	f, err := os.OpenFile(Actual(path), os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
	if err != nil {
		return nil, 0, named(path, err)
	}
	size, err := regularSize(path, f.Stat)
	if err != nil {
		f.Close()
		return nil, 0, err
	}
	return f, size, nil
}

// ReadFile returns the contents of a regular file of at most limit bytes.
func ReadFile(path string, limit int64) ([]byte, error) {
	f, size, err := Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	if size > limit {
		return nil, fmt.Errorf("%s: %s is over the limit of %s", path, terminal.Size(size), terminal.Size(limit))
	}
	data := make([]byte, size)
	if _, err := io.ReadFull(f, data); err != nil {
		return nil, named(path, err)
	}
	return data, nil
}

func regularSize(path string, stat func() (fs.FileInfo, error)) (int64, error) {
	info, err := stat()
	if err != nil {
		return 0, named(path, err)
	}
	kind := "a device or socket"
	switch mode := info.Mode(); {
	case mode.IsRegular():
		return info.Size(), nil
	case mode.IsDir():
		kind = "a folder"
	case mode&fs.ModeNamedPipe != 0:
		kind = "a pipe"
	}
	return 0, fmt.Errorf("%s: is %s, %w", path, kind, ErrNotRegular)
}

// named puts the user's own path in front of the cause, without the system call's name.
func named(path string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	} else if linkErr, ok := errors.AsType[*os.LinkError](err); ok {
		err = linkErr.Err
	}
	return fmt.Errorf("%s: %w", path, err)
}
