// Package recorder learns which of a job's lines launched a kernel, and allocated and freed its buffers.
//
// A small C library, preloaded into each process, writes that into memory that the watcher owns, so it
// outlives the process. At a dump, the record is joined with the snapshot. On NVIDIA the same library
// keeps the driver's dumps from hiding a fault, so it is loaded even if nothing is to be recorded.
package recorder

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"gpudbg/internal/host/procfs"
	"gpudbg/internal/store/safefile"
)

//go:generate library/build.sh library
//go:embed library/*.so
var libraries embed.FS

const (
	preloadVariable = "LD_PRELOAD"
	// recordVariable, followed by a pid, is the path of that process's record.
	recordVariable = "GPUDBG_RECORD"
)

// Recorder serves one job.
type Recorder struct {
	// dir is private, and has a link to each process's record.
	dir, library string
	records      bool
}

// New puts the library where the job can load it. Unless records is true, it only guards.
func New(records bool) (*Recorder, error) {
	parent, _ := filepath.Abs(os.TempDir())
	dir, err := os.MkdirTemp(parent, "gpudbg-")
	if err != nil {
		return nil, err
	}
	r := &Recorder{dir: dir, records: records}
	// In the cache it is there for the programs that outlast the watcher, and on other machines that share the folder.
	cache, err := privateCache()
	if err == nil {
		r.library, err = install(cache)
	}
	if err != nil {
		r.library, err = install(dir)
	}
	if err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

// privateCache fails if another user could put a library of theirs there, as with HOME=/tmp.
func privateCache() (string, error) {
	dir, err := os.UserCacheDir()
	if dir = filepath.Join(dir, "gpudbg"); err == nil {
		err = os.MkdirAll(dir, 0o700)
	}
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	for at := dir; err == nil && at != "/"; at = filepath.Dir(at) {
		var stat unix.Stat_t
		err = unix.Stat(at, &stat)
		if open := stat.Mode&0o022 != 0 && (at == dir || stat.Mode&unix.S_ISVTX == 0); open || stat.Uid != 0 && int(stat.Uid) != os.Geteuid() {
			err = fmt.Errorf("%s is open to others", at)
		}
	}
	return dir, err
}

func install(dir string) (string, error) {
	library, err := libraries.ReadFile("library/" + runtime.GOARCH + ".so")
	if err != nil {
		return "", errors.New("it is not built for " + runtime.GOARCH)
	}
	var disk unix.Statfs_t
	if strings.ContainsAny(dir, ": $") || unix.Statfs(dir, &disk) != nil || disk.Flags&unix.ST_NOEXEC != 0 {
		return "", fmt.Errorf("no library can be preloaded from %s: set XDG_CACHE_HOME to another folder", dir)
	}
	path := filepath.Join(dir, fmt.Sprintf("recorder-%.6x.so", sha256.Sum256(library)))
	if present, _ := safefile.ReadFile(path, int64(len(library))); bytes.Equal(present, library) {
		return path, nil
	}
	return path, safefile.WriteBytes(path, safefile.WriteOptions{Replace: true}, library)
}

// Close is for a job that has ended.
func (r *Recorder) Close() { _ = os.RemoveAll(r.dir) } // Nothing in it is worth a warning.

// Leave is for a job that runs on. A folder that it preloads from stays, or another user could take the name.
func (r *Recorder) Leave() {
	if filepath.Dir(r.library) != r.dir {
		r.Close()
	}
}

func (r *Recorder) prefix() string { return filepath.Join(r.dir, "record.") }

// Environment returns the given one with the library after the user's own preloads.
func (r *Recorder) Environment(given []string) []string {
	ours := func(pair string) bool {
		return strings.HasPrefix(pair, preloadVariable+"=") || strings.HasPrefix(pair, recordVariable+"=")
	}
	return append(slices.DeleteFunc(slices.Clone(given), ours), r.preloadIn(given), recordVariable+"="+r.prefix())
}

// preloadIn returns the pair that adds the library to an environment's preloads.
func (r *Recorder) preloadIn(env []string) string {
	var paths []string
	for _, pair := range env {
		if list, ok := strings.CutPrefix(pair, preloadVariable+"="); ok {
			paths = strings.FieldsFunc(list, func(c rune) bool { return c == ':' || c == ' ' })
		}
	}
	if !slices.Contains(paths, r.library) {
		paths = append(paths, r.library)
	}
	return preloadVariable + "=" + strings.Join(paths, ":")
}

// LostPreload returns the pair that gives the library back to a program whose parent has replaced
// the preloads, as a script does that exports its own allocator. It is empty for any other.
func (r *Recorder) LostPreload(pid procfs.PID) string {
	env := pid.Environment()
	pair := r.preloadIn(env)
	if slices.Contains(env, pair) || !slices.Contains(env, recordVariable+"="+r.prefix()) || unix.Access(pid.Path("root")+r.library, unix.R_OK) != nil {
		return ""
	}
	return pair
}

// Record is one address space's. It takes memory only as it is written.
type Record struct {
	file     *os.File
	link     string
	unlinked sync.Once
	records  bool
	// These two are the header's at the last look.
	unready uint64
	blocked blockedCalls
	// root is where the process's files are.
	root string
}

// Open makes the record of a process that stands at its fork or exec.
func (r *Recorder) Open(pid procfs.PID) (*Record, error) {
	fd, err := unix.MemfdCreate("gpudbg record", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	record := &Record{file: os.NewFile(uintptr(fd), "record"), link: r.prefix() + strconv.Itoa(int(pid)), records: r.records}
	if !pid.SharesNamespace("mnt") {
		record.root = pid.Path("root")
	}
	size := int64(headerSize)
	if r.records {
		size = int64(unsafe.Sizeof(layout{}))
	}
	if err = record.file.Truncate(size); err == nil {
		_, err = unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, unix.F_SEAL_SHRINK|unix.F_SEAL_GROW)
	}
	if err == nil {
		err = procfs.LinkTo(fd, record.link)
	}
	if err != nil {
		record.Close()
		return nil, err
	}
	record.setWord(unsafe.Offsetof(aHeader.wanted), 1)
	return record, nil
}

// Unlink frees the process's name for the program that it execs. It must come before Close,
// or the name would lead to whichever file gets the descriptor next.
func (r *Record) Unlink() { r.unlinked.Do(func() { _ = os.Remove(r.link) }) }

// Close frees the record, once the process has too.
func (r *Record) Close() {
	r.EndLoan()
	_ = r.file.Close()
}
