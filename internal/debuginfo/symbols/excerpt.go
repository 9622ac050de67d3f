package symbols

import (
	"bytes"
	"cmp"
	"compress/zlib"
	"debug/elf"
	"encoding/binary"
	"maps"
	"slices"
	"strings"

	"github.com/vmihailenco/msgpack/v5"

	"gpudbg/internal/base/elfread"
	"gpudbg/wave"
)

// From these sizes on, a code object without and with lines is a library, of which a dump needs a few functions.
const largeObject, largeObjectWithLines = 256 << 10, 1 << 20

// Excerpt returns an AMD code object that has only the functions asked for so far, at the same addresses.
// It returns nil where the whole file is small, or is not at hand.
func (o *Object) Excerpt() []byte {
	s := o.load()
	if s.problem != nil || s.file.machine != elf.EM_AMDGPU || len(s.file.data) < largeObject {
		return nil
	}
	debug, hasLines := s.debug(), o.HasLines()
	if hasLines && (len(s.file.data) < largeObjectWithLines || len(debug.units) == 0 || debug.units[0].offsetSize != 4) {
		return nil
	}
	o.functions.mu.RLock()
	functions := slices.SortedFunc(maps.Keys(o.functions.answers), func(a, b *symbol) int { return cmp.Compare(a.start, b.start) })
	o.functions.mu.RUnlock()

	e := excerpt{names: []byte{0}, symbols: make([]elf.Sym64, 1)}
	var records []msgpack.RawMessage
	variables := s.symbols().variables
	for _, f := range functions {
		e.addSymbol(*f, elf.STT_FUNC)
		if descriptor, isKernel := variables[f.name+descriptorSuffix]; isKernel {
			e.addSymbol(descriptor, elf.STT_OBJECT)
			if record := s.metadata().record(descriptor.name); record != nil {
				records = append(records, record)
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		if !strings.HasSuffix(name, descriptorSuffix) {
			e.addSymbol(variables[name], elf.STT_OBJECT)
		}
	}
	for _, segment := range s.file.segments {
		if segment.Type == elf.PT_LOAD {
			e.addSegment(s.file, segment, functions)
		}
	}
	e.addMetadata(records)
	if hasLines {
		e.addDebugInfo(debug.excerpt(functions))
	}
	return e.file(s.file.data)
}

// record returns a kernel's metadata, still encoded, or nil.
func (m metadata) record(descriptor string) []byte {
	d := newPackReader(m[descriptor])
	if d.skip(); d.err != nil {
		return nil
	}
	return d.data[:len(d.data)-len(d.rest())]
}

// excerpt is a file in the making. Its body follows the ELF header, and the tables of segments and sections come last.
type excerpt struct {
	body, names []byte
	symbols     []elf.Sym64
	segments    []elf.Prog64
	debugInfo   []elf.Section64
}

func (e *excerpt) add(data []byte) (offset uint64) {
	offset = elfread.HeaderSize + uint64(len(e.body))
	e.body = append(append(e.body, data...), make([]byte, -len(data)&7)...)
	return offset
}

func encoded[T any](value T) []byte {
	raw, _ := binary.Append(nil, le, value) // T has a fixed size
	return raw
}

func (e *excerpt) addSymbol(s symbol, kind elf.SymType) {
	e.symbols = append(e.symbols, elf.Sym64{
		Name: uint32(len(e.names)), Info: elf.ST_INFO(elf.STB_GLOBAL, kind), Other: s.other, Shndx: uint16(elf.SHN_ABS), Value: s.start, Size: s.end - s.start,
	})
	e.names = append(append(e.names, s.name...), 0)
}

// addSegment cuts a segment before each function, so that each piece's leading bytes are in the file.
func (e *excerpt) addSegment(f *elfFile, whole elfread.Segment, functions []*symbol) {
	extent := wave.RangeOf(wave.Address(whole.Address), whole.MemorySize)
	piece := elf.Prog64{Type: uint32(elf.PT_LOAD), Flags: uint32(whole.Flags), Vaddr: whole.Address}
	endAt := func(end uint64) {
		if piece.Memsz = end - piece.Vaddr; piece.Memsz > 0 {
			e.segments = append(e.segments, piece)
		}
	}
	for _, s := range functions {
		if extent.Contains(wave.Address(s.start)) && s.start >= piece.Vaddr+piece.Filesz {
			endAt(s.start)
			code := f.at(s.start)
			code = code[:min(uint64(len(code)), s.end-s.start)]
			piece.Vaddr, piece.Off, piece.Filesz = s.start, e.add(code), uint64(len(code))
		}
	}
	endAt(uint64(extent.End))
}

func (e *excerpt) addMetadata(records []msgpack.RawMessage) {
	const owner = "AMDGPU\x00\x00"
	packed, _ := msgpack.Marshal(map[string][]msgpack.RawMessage{"amdhsa.kernels": records}) // raw messages always encode
	note := slices.Concat(encoded([]uint32{uint32(len(owner) - 1), uint32(len(packed)), metadataNoteType}), []byte(owner), packed, make([]byte, -len(packed)&3))
	e.segments = append(e.segments, elf.Prog64{Type: uint32(elf.PT_NOTE), Off: e.add(note), Filesz: uint64(len(note))})
}

func (e *excerpt) addDebugInfo(sections map[string][]byte) {
	for _, name := range slices.Sorted(maps.Keys(sections)) {
		data, flags := sections[name], elf.SectionFlag(0)
		packed := bytes.NewBuffer(encoded(elf.Chdr64{Type: uint32(elf.COMPRESS_ZLIB), Size: uint64(len(data)), Addralign: 1}))
		w := zlib.NewWriter(packed)
		_, _ = w.Write(data) // a buffer takes all
		if _ = w.Close(); packed.Len() < len(data) && len(data) <= maxRatio*packed.Len() {
			data, flags = packed.Bytes(), elf.SHF_COMPRESSED
		}
		e.debugInfo = append(e.debugInfo, elf.Section64{Name: uint32(len(e.names)), Type: uint32(elf.SHT_PROGBITS), Flags: uint64(flags), Off: e.add(data), Size: uint64(len(data))})
		e.names = append(append(e.names, name...), 0)
	}
}

func (e *excerpt) file(original []byte) []byte {
	const namesSection = 2
	table := encoded(e.symbols)
	sections := []elf.Section64{
		{},
		{Type: uint32(elf.SHT_SYMTAB), Off: e.add(table), Size: uint64(len(table)), Link: namesSection, Info: 1, Entsize: elf.Sym64Size},
		{Type: uint32(elf.SHT_STRTAB), Off: e.add(e.names), Size: uint64(len(e.names))},
	}
	sections = append(sections, e.debugInfo...)
	var header elf.Header64
	_ = binary.Read(bytes.NewReader(original), le, &header) // it has been parsed before
	header.Phoff, header.Phnum = e.add(encoded(e.segments)), uint16(len(e.segments))
	header.Shoff, header.Shnum, header.Shstrndx = e.add(encoded(sections)), uint16(len(sections)), namesSection
	return append(encoded(header), e.body...)
}
