//go:build linux

package sim

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"gpudbg/internal/amd/live/kfd"
	"gpudbg/internal/sim/driver"
	"gpudbg/wave"
)

const (
	yamaPath = "/proc/sys/kernel/yama/ptrace_scope"
	// longestPath is longer than any path that is faked.
	longestPath = 256
)

var sysfsRoots = []string{"/sys/class/kfd", "/sys/devices/virtual/kfd"}

func (s *Simulator) open(call notification, pathAt uint64, flags int) {
	thread := driver.PID(call.Thread)
	raw := make([]byte, longestPath)
	raw, _, _ = bytes.Cut(raw[:thread.ReadMemory(raw, pathAt)], []byte{0})
	fd, err := s.fake(thread, path.Clean(string(raw)), flags)
	switch errno, known := errors.AsType[unix.Errno](err); {
	case err == nil:
		s.listener.give(call, fd, flags)
	case errors.Is(err, errNotFaked):
		s.listener.pass(call)
	case known:
		s.listener.answer(call, 0, errno)
	default:
		s.listener.answer(call, 0, unix.EIO)
	}
}

var errNotFaked = errors.New("the kernel opens this file")

func (s *Simulator) fake(thread driver.PID, name string, flags int) (int, error) {
	if name == kfd.DevicePath {
		return s.driver.Open(thread)
	}
	if name == yamaPath && s.options.Yama > 0 {
		return fileOf(fmt.Sprintln(s.options.Yama))
	}
	for _, root := range sysfsRoots {
		if rest, ok := strings.CutPrefix(name+"/", root+"/"); ok {
			return s.sysfs.open(s.driver.Sysfs(), rest, flags)
		}
	}
	if folder, ok := strings.CutSuffix(name, "/maps"); ok {
		if buffers := s.buffers(thread, folder); len(buffers) > 0 {
			text, err := os.ReadFile(processOf(thread, folder).Path("maps"))
			if err != nil {
				return -1, err
			}
			return fileOf(showBuffers(string(text), buffers))
		}
	}
	return -1, errNotFaked
}

// buffers lists the device memory of the process that has this folder in /proc.
func (s *Simulator) buffers(caller driver.PID, folder string) []driver.Buffer {
	if pid := processOf(caller, folder); pid != 0 {
		return s.driver.Buffers(pid)
	}
	return nil
}

func processOf(caller driver.PID, folder string) driver.PID {
	rest, ok := strings.CutPrefix(folder, "/proc/")
	if !ok {
		return 0
	}
	name, _, _ := strings.Cut(rest, "/")
	thread := caller
	if number, err := strconv.Atoi(name); err == nil {
		if thread, ok = caller.Resolve(number); !ok {
			thread = driver.PID(number)
		}
	}
	status, _ := thread.Status()
	return status.Process
}

func descriptorPath(thread driver.PID, fd uint64) string {
	target, _ := os.Readlink(thread.Path(fmt.Sprint("fd/", int32(fd))))
	return target
}

func fileOf(text string) (int, error) {
	fd, err := unix.MemfdCreate("gpusim", unix.MFD_CLOEXEC)
	if err == nil {
		_, err = unix.Pwrite(fd, []byte(text), 0)
	}
	return fd, err
}

// showBuffers rewrites /proc/PID/maps. Device memory is really anonymous, and
// the kernel runs it together with the reserved space around it.
func showBuffers(maps string, buffers []driver.Buffer) string {
	const mmapOffset, deviceInode = 0x100000000, 512
	var out strings.Builder
	for line := range strings.Lines(maps) {
		var start, end uint64
		span, rest, _ := strings.Cut(line, " ")
		if _, err := fmt.Sscanf(span, "%x-%x", &start, &end); err != nil {
			continue
		}
		for i, buffer := range buffers {
			part := buffer.Intersect(wave.Range{Start: wave.Address(start), End: wave.Address(end)})
			if part.Size() == 0 {
				continue
			}
			if uint64(part.Start) > start {
				fmt.Fprintf(&out, "%08x-%08x %s", start, uint64(part.Start), rest)
			}
			start = uint64(part.End)
			fields := fmt.Sprintf("%08x-%08x rw-s %08x 00:06 %d", uint64(part.Start), start, mmapOffset*(i+1), deviceInode)
			fmt.Fprintf(&out, "%-72s %s\n", fields, buffer.Node)
		}
		if start < end {
			fmt.Fprintf(&out, "%08x-%08x %s", start, end, rest)
		}
	}
	return out.String()
}

// sysfs is a folder that stands for /sys/class/kfd. It is made when first needed.
type sysfs struct {
	mutex sync.Mutex
	root  string
	files map[string]string
}

// open brings the folder up to date, and opens a file or folder in it.
func (s *sysfs) open(files map[string]string, name string, flags int) (fd int, err error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.root == "" {
		if s.root, err = os.MkdirTemp("", "gpusim"); err != nil {
			return -1, err
		}
	}
	if err := s.update(files); err != nil {
		return -1, err
	}
	return unix.Open(filepath.Join(s.root, name), flags&unix.O_DIRECTORY|unix.O_RDONLY|unix.O_CLOEXEC, 0)
}

func (s *sysfs) update(files map[string]string) error {
	top := filepath.Join(s.root, "kfd")
	wanted := map[string]bool{top: true}
	for name, text := range files {
		for at := filepath.Join(top, name); !wanted[at]; at = filepath.Dir(at) {
			wanted[at] = true
		}
		if old, ok := s.files[name]; ok && old == text {
			continue
		}
		folder, base := path.Split(name)
		err := os.MkdirAll(filepath.Join(top, folder), 0o700)
		if err == nil && base != "" {
			err = os.WriteFile(filepath.Join(top, name), []byte(text), 0o600)
		}
		if err != nil {
			return err
		}
	}
	s.files = files
	return filepath.WalkDir(top, func(name string, _ fs.DirEntry, err error) error {
		if err != nil || wanted[name] {
			return nil //nolint:nilerr // it was just removed
		}
		return os.RemoveAll(name)
	})
}

func (s *sysfs) remove() {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.root != "" {
		_ = os.RemoveAll(s.root) // it is in the temporary folder
	}
}
