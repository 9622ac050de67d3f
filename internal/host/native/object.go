// Package native walks the stacks of a process's CPU threads, by the unwind tables
// of its programs and libraries. It does not know whether the process lives.
package native

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-delve/delve/pkg/dwarf/frame"

	"gpudbg/internal/store/safefile"
	"gpudbg/wave"
)

const pageSize = 4 << 10

// Process is an address space and the files that are loaded in it. It is not safe for concurrent use.
type Process struct {
	memory wave.Memory
	// root is the folder in which the process's paths start.
	root    string
	objects map[wave.Address]*Object
	rules   map[wave.Address]*frame.FrameContext
}

// NewProcess reads nothing yet. Close it to close the files that it opens.
func NewProcess(memory wave.Memory, root string) *Process {
	return &Process{memory: memory, root: root, objects: map[wave.Address]*Object{}, rules: map[wave.Address]*frame.FrameContext{}}
}

// Close closes the files.
func (p *Process) Close() {
	for _, o := range p.objects {
		if o != nil && o.file != nil {
			_ = o.file.Close() // It was only read.
		}
	}
}

// Object is a program or a library.
type Object struct {
	// Path is the process's name for it. File is where we can open the very same file, or empty.
	Path, File string
	// Bias is added to the file's addresses.
	Bias     wave.Address
	Segments []elf.Prog64

	memory wave.Memory
	file   *os.File
}

// ObjectAt returns the object that holds an address, or nil.
func (p *Process) ObjectAt(addr wave.Address) *Object {
	mappings := p.memory.Map().Mappings
	i, found := slices.BinarySearchFunc(mappings, addr, func(m wave.Mapping, addr wave.Address) int {
		switch {
		case m.End <= addr:
			return -1
		case m.Start > addr:
			return 1
		}
		return 0
	})
	// A linker makes few segments, and the header is in the first.
	const mostMappings = 16
	for at := i; found && at >= max(i-mostMappings, 0); at-- {
		if m := mappings[at]; m.Path == mappings[i].Path && m.Kind != wave.DeviceMemory {
			if _, tried := p.objects[m.Start]; !tried {
				p.objects[m.Start] = p.load(m)
			}
			if o := p.objects[m.Start]; o != nil && o.segmentAt(addr) != nil {
				return o
			}
		}
	}
	return nil
}

// load returns nil unless a mapping starts with an ELF header. Linux keeps that page in a core, so that files can be told.
func (p *Process) load(m wave.Mapping) *Object {
	page := make([]byte, pageSize)
	var header elf.Header64
	if _, err := p.memory.ReadAt(page, m.Start); err != nil || !bytes.HasPrefix(page, []byte(elf.ELFMAG)) {
		return nil
	}
	_, _ = binary.Decode(page, binary.LittleEndian, &header) // It fits.
	o := &Object{Path: strings.TrimSuffix(m.Path, " (deleted)"), memory: p.memory, Segments: make([]elf.Prog64, min(header.Phnum, pageSize))}
	if _, err := binary.Decode(page[min(header.Phoff, pageSize):], binary.LittleEndian, o.Segments); err != nil {
		return nil
	}
	first := slices.IndexFunc(o.Segments, func(s elf.Prog64) bool { return s.Type == uint32(elf.PT_LOAD) })
	if first < 0 {
		return nil
	}
	if o.Bias = m.Start - wave.Address(o.Segments[first].Vaddr-o.Segments[first].Off); filepath.IsAbs(o.Path) {
		o.openFile(filepath.Join(p.root, o.Path), page[:min(o.Segments[first].Filesz, pageSize)])
	}
	return o
}

// openFile takes a file only if it starts as the loaded one does, build id and all. Another build would give wrong names.
func (o *Object) openFile(path string, start []byte) {
	file, _, err := safefile.Open(path)
	if err != nil {
		return
	}
	own := make([]byte, len(start))
	if _, err := file.ReadAt(own, 0); err != nil || !bytes.Equal(own, start) {
		_ = file.Close() // It was only read.
		return
	}
	o.File, o.file = path, file
}

func (o *Object) segmentAt(addr wave.Address) *elf.Prog64 {
	for i, s := range o.Segments {
		if s.Type == uint32(elf.PT_LOAD) && uint64(addr-o.Bias)-s.Vaddr < s.Memsz {
			return &o.Segments[i]
		}
	}
	return nil
}

// ReadAt reads the object's memory, and from its file what a core leaves out as unchanged.
func (o *Object) ReadAt(p []byte, addr wave.Address) (int, error) {
	n, err := o.memory.ReadAt(p, addr)
	if s := o.segmentAt(addr); err != nil && s != nil && s.Flags&uint32(elf.PF_W) == 0 && o.file != nil {
		return io.NewSectionReader(o.file, int64(s.Off), int64(s.Filesz)).ReadAt(p, int64(uint64(addr-o.Bias)-s.Vaddr))
	}
	return n, err
}

// ELF returns the object's file, or nil if that is gone or has changed.
func (o *Object) ELF() *elf.File {
	if o.file == nil {
		return nil
	}
	file, _ := elf.NewFile(o.file) // What cannot be parsed is as good as gone.
	return file
}
