package amdgpu

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/url"
	"sort"
	"strconv"
	"strings"

	"gpudbg/internal/base/elfread"
	"gpudbg/trap"
	"gpudbg/wave"
)

const (
	maxCodeObjects = 1 << 17
	maxURILength   = 16 << 10
	maxURIBytes    = 64 << 20
	// maxKernels bounds the descriptors that are looked up.
	maxKernels = 1 << 16

	// RDebugSize is the size of r_debug, and linkSize that of an entry of its list. Both are glibc's.
	RDebugSize = 40
	linkSize   = 40

	// KernelDescriptorSize is the size of the structure that a packet names its kernel by.
	KernelDescriptorSize  = 64
	descriptorEntryOffset = 16
)

// RDebug is the runtime's r_debug: the head of its list of code objects.
type RDebug struct {
	Version trap.Version
	First   wave.Address
	// Breakpoint is the host function that is called before and after each change.
	Breakpoint wave.Address
	// Changing is true while the list is being edited.
	Changing bool
}

// ReadRDebug reads r_debug.
func ReadRDebug(memory wave.Memory, addr wave.Address) (RDebug, error) {
	var raw [RDebugSize]byte
	if _, err := memory.ReadAt(raw[:], addr); err != nil {
		return RDebug{}, err
	}
	le := binary.LittleEndian
	return RDebug{trap.Version(le.Uint32(raw[:])), wave.Address(le.Uint64(raw[8:])), wave.Address(le.Uint64(raw[16:])), le.Uint32(raw[24:]) != 0}, nil
}

// CodeObjects walks the list. With an error it returns those that it could read.
func (r RDebug) CodeObjects(memory wave.Memory) ([]*wave.CodeObject, error) {
	return r.codeObjects(memory, memory)
}

func (r RDebug) codeObjects(memory, peek wave.Memory) (objects []*wave.CodeObject, err error) {
	seen := make(map[wave.Address]bool)
	for at, uriBytes := r.First, 0; at != 0; {
		if seen[at] || len(seen) == maxCodeObjects || uriBytes > maxURIBytes {
			return objects, errors.New("it never ends")
		}
		seen[at] = true
		var link [linkSize]byte
		if _, err := memory.ReadAt(link[:], at); err != nil {
			return objects, err
		}
		le := binary.LittleEndian
		uri, uriErr := readString(memory, peek, wave.Address(le.Uint64(link[8:])))
		if uriBytes += len(uri); uriErr != nil {
			err, uriBytes = uriErr, uriBytes+maxURILength // looking for its end may have cost that much
		}
		objects = append(objects, newCodeObject(memory, uri, wave.Address(le.Uint64(link[:]))))
		at = wave.Address(le.Uint64(link[24:]))
	}
	return objects, err
}

// readString looks for the end in peek, so that memory sees only the string's own bytes read.
func readString(memory, peek wave.Memory, addr wave.Address) (string, error) {
	var chunk [256]byte
	for length := 0; length < maxURILength; length += len(chunk) {
		n, err := peek.ReadAt(chunk[:], addr+wave.Address(length))
		if end := bytes.IndexByte(chunk[:n], 0); end >= 0 {
			text := make([]byte, length+end+1)
			_, err := memory.ReadAt(text, addr)
			return string(text[:len(text)-1]), err
		}
		if err != nil {
			return "", err
		}
	}
	return "", fmt.Errorf("the name at %v never ends", addr)
}

// newCodeObject understands file://PATH#offset=N&size=N and memory://PID#offset=ADDRESS&size=N.
func newCodeObject(memory wave.Memory, uri string, load wave.Address) *wave.CodeObject {
	object := &wave.CodeObject{URI: uri, LoadAddress: load}
	scheme, rest, _ := strings.Cut(uri, "://")
	path, fragment := rest, ""
	if i := strings.IndexAny(rest, "#?"); i >= 0 {
		path, fragment = rest[:i], rest[i+1:]
	}
	var offset, size uint64
	for pair := range strings.SplitSeq(fragment, "&") {
		switch key, value, _ := strings.Cut(pair, "="); key {
		case "offset":
			offset, _ = strconv.ParseUint(value, 0, 63)
		case "size":
			size, _ = strconv.ParseUint(value, 0, 62)
		}
	}
	switch scheme {
	case "file":
		if decoded, err := url.PathUnescape(path); err == nil {
			path = decoded
		}
		object.Path, object.Offset, object.Size = path, int64(offset), int64(size)
	case "memory":
		object.Image = io.NewSectionReader(memoryFile{memory}, int64(offset), int64(size))
	}
	return object
}

// memoryFile reads memory as a file whose offsets are addresses.
type memoryFile struct{ memory wave.Memory }

func (m memoryFile) ReadAt(p []byte, offset int64) (int, error) {
	return m.memory.ReadAt(p, wave.Address(offset))
}

// InMemory returns where a memory:// code object's file lies in the process.
func InMemory(object *wave.CodeObject) (wave.Range, bool) {
	if object.Image == nil {
		return wave.Range{}, false
	}
	file, offset, size := object.Image.Outer()
	_, ok := file.(memoryFile)
	return wave.RangeOf(wave.Address(offset), uint64(size)), ok
}

// readLoaded reads loaded code or data. Where the dump lacks the GPU's copy, it
// takes the bytes from a code object's file that the dump does hold.
func (d *decoder) readLoaded(p []byte, addr wave.Address) bool {
	if _, err := d.memory.ReadAt(p, addr); err == nil && len(bytes.Trim(p, "\x00")) > 0 {
		return true
	}
	after := sort.Search(len(d.byAddress), func(i int) bool { return d.byAddress[i].LoadAddress > addr })
	if after == 0 {
		return false
	}
	nearest := d.byAddress[after-1]
	return nearest.Image != nil && readFromELF(nearest.Image, p, uint64(addr-nearest.LoadAddress))
}

func readFromELF(file io.ReaderAt, p []byte, address uint64) bool {
	header, err := elfread.ReadHeader(file)
	if header.Phnum = min(header.Phnum, 64); err != nil {
		return false
	}
	segments, _ := header.Segments(file) // a mini dump may have only those that lead
	for _, s := range segments {
		if within := address - s.Address; s.Type == elf.PT_LOAD && within < s.FileSize {
			_, err := file.ReadAt(p, int64(s.Offset+within))
			return err == nil
		}
	}
	return false
}

func (d *decoder) kernelEntry(descriptor wave.Address) wave.Optional[wave.Address] {
	entry, ok := d.entries[descriptor]
	if !ok && len(d.entries) < maxKernels {
		var raw [KernelDescriptorSize]byte
		if d.readLoaded(raw[:], descriptor) {
			entry = wave.Known(descriptor + wave.Address(binary.LittleEndian.Uint64(raw[descriptorEntryOffset:])))
		}
		d.entries[descriptor] = entry
	}
	return entry
}
