package sparse

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// HoleAt returns the length of the hole at offset in f: 0 if there is data there,
// or the file system does not say. It moves the file's position.
func HoleAt(f *os.File, offset int64) int64 {
	data, err := f.Seek(offset, unix.SEEK_DATA)
	if errors.Is(err, unix.ENXIO) {
		if info, err := f.Stat(); err == nil {
			return max(info.Size()-offset, 0)
		}
	}
	if err != nil {
		return 0
	}
	return max(data-offset, 0)
}

// appends reports whether writes to f ignore their offset.
func appends(f *os.File) bool {
	flags, err := unix.FcntlInt(f.Fd(), unix.F_GETFL, 0)
	return err != nil || flags&unix.O_APPEND != 0
}
