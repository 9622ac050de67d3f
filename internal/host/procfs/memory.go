package procfs

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"gpudbg/wave"
)

// Memory is one address space of a process: it ends when the process exits or
// execs. It goes through /proc/PID/mem, which alone reaches VRAM and read-only code.
type Memory struct {
	pid  PID
	file *os.File
}

// OpenMemory opens the process's memory for reading and writing.
func (pid PID) OpenMemory() (*Memory, error) {
	file, err := os.OpenFile(pid.Path("mem"), os.O_RDWR, 0)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ESRCH) {
		return nil, fmt.Errorf("process %d: %w", pid, ErrGone)
	}
	if err != nil {
		return nil, err
	}
	return &Memory{pid, file}, nil
}

// Close closes the memory.
func (m *Memory) Close() error { return m.file.Close() }

// Alive reports whether the address space still exists.
func (m *Memory) Alive() bool {
	_, err := m.ReadAt(make([]byte, 1), 0)
	return !errors.Is(err, ErrGone)
}

// ReadAt reads as [wave.Memory] does.
func (m *Memory) ReadAt(p []byte, addr wave.Address) (int, error) {
	if addr > math.MaxInt64 {
		return 0, failure(addr, unix.EIO)
	}
	n, err := m.file.ReadAt(p, int64(addr))
	return n, failure(addr+wave.Address(n), err)
}

// WriteAt writes all of p, or returns a [*wave.MemoryError].
func (m *Memory) WriteAt(p []byte, addr wave.Address) error {
	if addr > math.MaxInt64 {
		return failure(addr, unix.EIO)
	}
	n, err := m.file.WriteAt(p, int64(addr))
	return failure(addr+wave.Address(n), err)
}

func failure(addr wave.Address, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, fs.ErrClosed):
		err = ErrGone
	case errors.Is(err, unix.EIO), errors.Is(err, unix.EINVAL), errors.Is(err, unix.EOVERFLOW):
		err = wave.ErrUnmapped
	}
	return &wave.MemoryError{Address: addr, Err: err}
}

// Map reads the process's memory map.
func (pid PID) Map() (*wave.MemoryMap, error) {
	data, err := pid.read("maps")
	if err != nil {
		return nil, err
	}
	return parseMap(string(data)), nil
}

func parseMap(text string) *wave.MemoryMap {
	memoryMap := &wave.MemoryMap{Complete: text != ""}
	var end wave.Address
	for line := range strings.Lines(text) {
		mapping, ok := parseMapping(strings.TrimSuffix(line, "\n"))
		// The file is read in pieces while the process runs, so a range can come twice.
		if mapping.Start = max(mapping.Start, end); ok && mapping.Size() > 0 {
			memoryMap.Mappings = append(memoryMap.Mappings, mapping)
			end = mapping.End
		}
	}
	return memoryMap
}

// parseMapping reads "START-END PERMISSIONS OFFSET DEVICE INODE   PATH".
func parseMapping(line string) (wave.Mapping, bool) {
	fields := strings.SplitN(line, " ", 6)
	if len(fields) < 5 || len(fields[1]) < 3 {
		return wave.Mapping{}, false
	}
	low, high, _ := strings.Cut(fields[0], "-")
	start, startErr := strconv.ParseUint(low, 16, 64)
	end, endErr := strconv.ParseUint(high, 16, 64)
	permissions := fields[1][:3]
	mapping := wave.Mapping{
		Range:      wave.Range{Start: wave.Address(start), End: wave.Address(end)},
		Kind:       wave.HostMemory,
		ReadOnly:   permissions[:2] == "r-",
		Executable: permissions[2] == 'x',
	}
	if len(fields) == 6 {
		mapping.Path = strings.TrimLeft(fields[5], " ")
	}
	switch {
	// The runtime's own dump writer tells a GPU buffer by the same text anywhere in the name.
	case strings.Contains(mapping.Path, "/dev/dri/renderD"):
		mapping.Kind = wave.DeviceMemory
	case permissions == "---" && mapping.Path == "":
		mapping.Kind = wave.ReservedMemory
	}
	return mapping, startErr == nil && endErr == nil
}
