package sparse

import (
	"os"

	"golang.org/x/sys/unix"
)

// Punch gives back the disk space of a part of f, which then reads as zeros. Where
// the file system cannot, the error matches [errors.ErrUnsupported].
func Punch(f *os.File, offset, length int64) error {
	return unix.Fallocate(int(f.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, offset, length)
}
