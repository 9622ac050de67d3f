// Package codeobject reads an AMD GPU code object as the runtime's loader does:
// its segments, relocations and kernels. It knows nothing of debug information,
// and is apart from package symbols so that each checks the other.
package codeobject

import (
	"bytes"
	"cmp"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/vmihailenco/msgpack/v5"
	"github.com/vmihailenco/msgpack/v5/msgpcode"

	"gpudbg/wave"
)

// largest bounds a code object, loaded or unpacked.
const largest = 256 << 20

// Object is a linked code object.
type Object struct {
	File []byte
	Arch wave.Arch
	// LoadedSize is the span of its segments, from address 0.
	LoadedSize uint64
	Kernels    []Kernel
	// Defined has each dynamic symbol's distance from the load address.
	Defined map[string]wave.Address

	elf     *elf.File
	symbols []elf.Symbol
}

// Kernel is what the metadata says of a kernel.
type Kernel struct {
	Name               string `msgpack:".name"`
	Symbol             string `msgpack:".symbol"`
	Args               []Arg  `msgpack:".args"`
	KernargSize        uint32 `msgpack:".kernarg_segment_size"`
	GroupSegmentSize   uint32 `msgpack:".group_segment_fixed_size"`
	PrivateSegmentSize uint32 `msgpack:".private_segment_fixed_size"`
	MaxWorkgroupSize   uint32 `msgpack:".max_flat_workgroup_size"`
	Lanes              uint32 `msgpack:".wavefront_size"`
	DynamicStack       bool   `msgpack:".uses_dynamic_stack"`
	// Descriptor is the kernel descriptor's distance from the load address.
	Descriptor wave.Address `msgpack:"-"`
}

// Arg is a kernel's argument.
type Arg struct {
	Kind   string `msgpack:".value_kind"`
	Offset uint32 `msgpack:".offset"`
	Size   uint32 `msgpack:".size"`
}

// Hidden reports whether the runtime supplies the argument.
func (a Arg) Hidden() bool { return strings.HasPrefix(a.Kind, "hidden_") }

// Parse reads a code object of version 4 or later.
func Parse(file []byte) (*Object, error) {
	f, err := elf.NewFile(bytes.NewReader(file))
	switch {
	case err != nil:
		return nil, fmt.Errorf("not a code object or an offload bundle: %w", err)
	case f.Machine != elf.EM_AMDGPU || f.Class != elf.ELFCLASS64:
		return nil, fmt.Errorf("an ELF file for %s, with no AMD GPU code in it", f.Machine)
	case f.Type != elf.ET_DYN:
		return nil, errors.New("the code object is not linked: run 'ld.lld -shared' on it")
	}
	o := &Object{File: file, Arch: ArchOf(file), elf: f, Defined: map[string]wave.Address{}}
	if o.symbols, err = f.DynamicSymbols(); err != nil {
		return nil, fmt.Errorf("reading the code object's symbols: %w", err)
	}
	for _, s := range o.symbols {
		if s.Section != elf.SHN_UNDEF {
			o.Defined[s.Name] = wave.Address(s.Value)
		}
	}
	for _, segment := range f.Progs {
		if segment.Vaddr > largest || segment.Memsz > largest || segment.Filesz > segment.Memsz {
			return nil, fmt.Errorf("the code object has a segment that is damaged or larger than %d MiB", largest>>20)
		}
		if segment.Type == elf.PT_LOAD {
			o.LoadedSize = max(o.LoadedSize, segment.Vaddr+segment.Memsz)
		}
	}
	if err := o.readMetadata(); err != nil {
		return nil, fmt.Errorf("reading the code object's metadata: %w", err)
	}
	return o, nil
}

// metadataNotes has one for each kernel in a library that was assembled in parts.
func (o *Object) metadataNotes() (found [][]byte) {
	const headerSize, metadataType = 12, 32
	for _, segment := range o.elf.Progs {
		if segment.Type != elf.PT_NOTE {
			continue
		}
		notes, _ := io.ReadAll(segment.Open())
		for len(notes) >= headerSize {
			field := func(i int) uint64 { return uint64(binary.LittleEndian.Uint32(notes[4*i:])) }
			start := headerSize + (field(0)+3)&^3
			end := start + field(1)
			if end > uint64(len(notes)) {
				break
			}
			if field(2) == metadataType {
				found = append(found, notes[start:end])
			}
			notes = notes[min((end+3)&^3, uint64(len(notes))):]
		}
	}
	return found
}

func (o *Object) readMetadata() error {
	const largestKernargs = 1 << 20
	notes := o.metadataNotes()
	if len(notes) == 0 {
		return errors.New("there is none")
	}
	for _, note := range notes {
		var metadata struct {
			Kernels []Kernel `msgpack:"amdhsa.kernels"`
		}
		if err := walk(msgpack.NewDecoder(bytes.NewReader(note)), 0); err != nil {
			return err
		}
		if err := msgpack.Unmarshal(note, &metadata); err != nil {
			return err
		}
		o.Kernels = append(o.Kernels, metadata.Kernels...)
	}
	for i := range o.Kernels {
		k := &o.Kernels[i]
		var found bool
		if k.Descriptor, found = o.Defined[k.Symbol]; !found {
			return fmt.Errorf("there is no symbol %q", k.Symbol)
		}
		if k.KernargSize > largestKernargs ||
			slices.ContainsFunc(k.Args, func(a Arg) bool { return uint64(a.Offset)+uint64(a.Size) > uint64(k.KernargSize) }) {
			return fmt.Errorf("the arguments of %q do not fit in their segment", k.Name)
		}
	}
	return nil
}

// walk proves that a value is shallow and that its counts are true, which the library takes on trust.
func walk(decoder *msgpack.Decoder, depth int) error {
	const deepest = 16
	code, err := decoder.PeekCode()
	children := 0
	switch {
	case err != nil:
	case depth > deepest:
		err = errors.New("it is nested too deeply")
	case msgpcode.IsFixedArray(code) || code == msgpcode.Array16 || code == msgpcode.Array32:
		children, err = decoder.DecodeArrayLen()
	case msgpcode.IsFixedMap(code) || code == msgpcode.Map16 || code == msgpcode.Map32:
		children, err = decoder.DecodeMapLen()
		children *= 2
	default:
		err = decoder.Skip()
	}
	for ; children > 0 && err == nil; children-- {
		err = walk(decoder, depth+1)
	}
	return err
}

// machines has the numbers in the ELF header's flags, from LLVM's AMDGPUUsage.
var machines = map[byte]wave.Arch{
	0x2c: "gfx900", 0x2f: "gfx906", 0x30: "gfx908", 0x3f: "gfx90a", 0x4c: "gfx942", 0x4f: "gfx950", 0x33: "gfx1010", 0x36: "gfx1030",
	0x41: "gfx1100", 0x46: "gfx1101", 0x47: "gfx1102", 0x4a: "gfx1151", 0x48: "gfx1200", 0x4e: "gfx1201",
}

// ArchOf reads the GPU from a code object's header, since Tensile's metadata does not name it.
func ArchOf(file []byte) wave.Arch {
	const flagsAt = 48
	if len(file) <= flagsAt {
		return ""
	}
	return cmp.Or(machines[file[flagsAt]], "another GPU")
}

// Load returns the memory of the object when it lies at base.
func (o *Object) Load(base wave.Address) ([]byte, error) {
	image := make([]byte, o.LoadedSize)
	for _, segment := range o.elf.Progs {
		if segment.Type != elf.PT_LOAD {
			continue
		}
		if _, err := io.ReadFull(segment.Open(), image[segment.Vaddr:][:segment.Filesz]); err != nil {
			return nil, fmt.Errorf("the code object is cut off: %w", err)
		}
	}
	for _, section := range o.elf.Sections {
		if section.Type != elf.SHT_RELA || section.Flags&elf.SHF_ALLOC == 0 { //nolint:misspell // ELF's name
			continue
		}
		var r elf.Rela64
		for table := section.Open(); binary.Read(table, binary.LittleEndian, &r) == nil; {
			if err := o.relocate(image, base, r); err != nil {
				return nil, err
			}
		}
	}
	return image, nil
}

func (o *Object) relocate(image []byte, base wave.Address, r elf.Rela64) error {
	const absolute64, relative64 = 3, 13
	value := uint64(base) + uint64(r.Addend)
	kind, index := elf.R_TYPE64(r.Info), int(elf.R_SYM64(r.Info))
	if kind != absolute64 && kind != relative64 || index > len(o.symbols) || r.Off > uint64(len(image)) || uint64(len(image))-r.Off < 8 {
		return fmt.Errorf("the code object has a relocation that is damaged or unknown (type %d at %#x)", kind, r.Off)
	}
	if kind == absolute64 && index > 0 {
		symbol := o.symbols[index-1]
		if symbol.Section == elf.SHN_UNDEF {
			return fmt.Errorf("the code object needs %q, which it does not define", symbol.Name)
		}
		value += symbol.Value
	}
	binary.LittleEndian.PutUint64(image[r.Off:], value)
	return nil
}
