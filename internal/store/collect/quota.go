package collect

import (
	"crypto/rand"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"gpudbg/internal/base/terminal"
)

// share is how much of the quota may be in use, in percent, for a kind of bytes to
// get more. So one rank's buffers leave room for the others' essentials, and
// those for the finished dumps.
type share int64

const (
	bufferShare    share = 50
	essentialShare share = 85
	finishedShare  share = 100
)

const (
	// A draft is a file being received. Its reservation is an empty, sparse file
	// whose length is the space promised to it, locked while its collector lives.
	reservationSuffix = ".reserved"
	draftSuffix       = ".draft"
	lockName          = ".lock"
	// mateDeadline is how long a half is safe from being removed to make room.
	mateDeadline = time.Hour
	blockSize    = 512
)

// quota shares the disk space of a folder between collectors.
type quota struct {
	dir      string
	limit    int64
	warnings *[]string
}

func (q *quota) full() error {
	return fmt.Errorf("the quota of %s for %s is used up: remove old dumps, or raise --quota", terminal.Size(q.limit), q.dir)
}

// tryLock opens for writing, without which NFS gives no exclusive lock.
func tryLock(path string) (*os.File, error) {
	return lock(path, os.O_RDWR, unix.LOCK_EX|unix.LOCK_NB)
}

func lock(path string, mode, how int) (*os.File, error) {
	f, err := os.OpenFile(path, mode|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0o600)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(f.Fd()), how); err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

// locked runs f while no other collector counts or changes the space in use.
func (q *quota) locked(f func() error) error {
	held, err := lock(filepath.Join(q.dir, waitingDir, lockName), os.O_RDWR, unix.LOCK_EX)
	if err != nil {
		return err
	}
	defer held.Close()
	return f()
}

// used counts the space taken or promised, and clears up after killed collectors.
func (q *quota) used() (total int64, overdue []fs.FileInfo) {
	for _, dir := range []string{q.dir, filepath.Join(q.dir, waitingDir)} {
		entries, _ := os.ReadDir(dir) // what cannot be listed cannot be counted
		for _, entry := range entries {
			path := filepath.Join(dir, entry.Name())
			info, err := entry.Info()
			switch {
			case err != nil || !info.Mode().IsRegular() || strings.HasSuffix(path, draftSuffix):
			case !strings.HasSuffix(path, reservationSuffix):
				total += diskSpace(info)
				if dir != q.dir && parseHalfName(path).prefix != "" && time.Since(info.ModTime()) > mateDeadline {
					overdue = append(overdue, info)
				}
			case !removeIfAbandoned(path):
				total += info.Size()
			}
		}
	}
	slices.SortFunc(overdue, func(a, b fs.FileInfo) int { return a.ModTime().Compare(b.ModTime()) })
	return total, overdue
}

func diskSpace(info fs.FileInfo) int64 {
	if stat, ok := info.Sys().(*syscall.Stat_t); ok {
		return stat.Blocks * blockSize
	}
	return info.Size()
}

func removeIfAbandoned(path string) bool {
	held, err := tryLock(path)
	if err != nil {
		return false
	}
	(&reservation{file: held}).close()
	return true
}

// reservation is the space promised to one file.
type reservation struct {
	quota *quota
	file  *os.File
	size  int64
}

func (q *quota) open() (*reservation, error) {
	r := &reservation{quota: q}
	return r, q.locked(func() (err error) {
		r.file, err = lock(filepath.Join(q.dir, waitingDir, "."+rand.Text()+reservationSuffix), os.O_RDWR|os.O_CREATE|os.O_EXCL, unix.LOCK_EX)
		return err
	})
}

func (r *reservation) draftPath() string {
	return strings.TrimSuffix(r.file.Name(), reservationSuffix) + draftSuffix
}

// grow asks for more bytes. For anything but buffers it removes, oldest first,
// halves whose mate never came. It never removes a finished dump.
func (r *reservation) grow(more int64, allowed share) (granted bool) {
	q := r.quota
	err := q.locked(func() error {
		used, overdue := q.used()
		limit := q.limit / 100 * int64(allowed)
		for ; used+more > limit && allowed != bufferShare && len(overdue) > 0; overdue = overdue[1:] {
			if path := filepath.Join(q.dir, waitingDir, overdue[0].Name()); os.Remove(path) == nil {
				used -= diskSpace(overdue[0])
				*q.warnings = append(*q.warnings, fmt.Sprintf("removed %s to make room: its other half never came", path))
			}
		}
		if granted = used+more <= limit; !granted {
			return nil
		}
		return r.resize(r.size + more)
	})
	return granted && err == nil
}

func (r *reservation) resize(size int64) error {
	r.size = size
	return r.file.Truncate(size)
}

// publish names the draft, which from then on counts for itself.
func (r *reservation) publish(path string) error {
	return r.quota.locked(func() error {
		if err := os.Rename(r.draftPath(), path); err != nil {
			return err
		}
		return r.resize(0)
	})
}

func (r *reservation) close() {
	os.Remove(r.draftPath())
	os.Remove(r.file.Name())
	r.file.Close()
}
