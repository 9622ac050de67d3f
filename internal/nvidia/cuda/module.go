package cuda

import (
	"bytes"
	"debug/elf"
	"io"
	"slices"
	"sync"

	"gpudbg/internal/base/elfread"
	"gpudbg/wave"
)

// module is a loaded cubin. Its addresses are final.
type module struct {
	file   *file
	at     rowID
	image  *section
	object *wave.CodeObject
	// launched is true if one of the dump's grids is its kernel.
	launched bool
	// layout reads the cubin's section headers, with their offsets made the dump's.
	layout func() cubinLayout
	// decoded maps a code section to its *sass.Code, and byName a name to its *section or nil.
	decoded, byName sync.Map
}

type cubinLayout struct {
	// headers are as the cubin has them, and sections those that lie within it.
	headers  []elfread.Section
	sections []section
	// code is the sections that were loaded as instructions, and unloaded those that never were.
	code, unloaded []*section
	// names is the section that holds the sections' names, or nil.
	names *section
}

func (d *Dump) newModule(at rowID, image *section, uri string) *module {
	m := &module{file: d.file, at: at, image: image, object: &wave.CodeObject{URI: uri}}
	if d.file.holds(image.offset, image.size) {
		m.object.Image = io.NewSectionReader(d.file.reader, int64(image.offset), int64(image.size))
		m.object.Size = int64(image.size)
	} else {
		d.problems["a module's code lies outside the file"]++
	}
	m.layout = sync.OnceValue(m.readLayout)
	return m
}

func (m *module) rank() int {
	if m.launched {
		return 0
	}
	return 1
}

// inside returns a part of the cubin as a section of the dump, or nil if it is no part.
func (m *module) inside(s section) *section {
	if m.object.Image == nil || s.offset > m.image.size || s.size > m.image.size-s.offset {
		return nil
	}
	s.offset += m.image.offset
	return &s
}

func (m *module) readLayout() (layout cubinLayout) {
	if m.object.Image == nil {
		return layout
	}
	header, err := elfread.ReadHeader(m.object.Image)
	headers, names, cut := header.Sections(m.object.Image)
	if err != nil || cut != nil {
		return layout
	}
	layout.headers, layout.sections = headers, make([]section, len(headers))
	for i, entry := range headers {
		s := m.inside(sectionOf(uint32(i), entry))
		if s == nil || s.kind == sectionType(elf.SHT_NOBITS) {
			continue
		}
		layout.sections[i] = *s
		// A function that was never loaded keeps the address 0.
		if isCode := entry.Flags&elf.SHF_EXECINSTR != 0; isCode && s.address != 0 {
			layout.code = append(layout.code, &layout.sections[i])
		} else if isCode {
			layout.unloaded = append(layout.unloaded, &layout.sections[i])
		}
		if s.index == names {
			layout.names = &layout.sections[i]
		}
	}
	return layout
}

// codeAt returns the code section that holds pc, or nil.
func (m *module) codeAt(pc wave.Address) *section {
	for _, s := range m.layout().code {
		if s.addresses().Contains(pc) {
			return s
		}
	}
	return nil
}

// codeAt returns the module and the code section that hold pc, or nils.
func (d *Dump) codeAt(pc wave.Address) (*module, *section) {
	for _, m := range d.modules {
		if s := m.codeAt(pc); s != nil {
			return m, s
		}
	}
	return nil, nil
}

// named returns the first section that has the name, or nil.
func (m *module) named(name string) *section {
	if found, ok := m.byName.Load(name); ok {
		return found.(*section)
	}
	var found *section
	layout := m.layout()
	names, _ := m.file.contents(layout.names, 64<<20)
	for i, s := range layout.sections {
		if bytes.HasPrefix(names[min(int(s.name), len(names)):], []byte(name)) && len(elfread.String(names, uint64(s.name))) == len(name) {
			found = &layout.sections[i]
			break
		}
	}
	m.byName.Store(name, found)
	return found
}

func (m *module) symbols() elfread.SymbolTable {
	table, _ := m.file.contents(m.named(".symtab"), 64<<20)
	return table
}

// literalsAt returns what the string literal at addr may be, for dumps without
// global memory. The cubin has every literal and each one's address and size, but
// loading overwrote which is which, so all of that size are possible.
func (m *module) literalsAt(addr wave.Address) []string {
	initial := m.named(".nv.global.init")
	if initial == nil {
		return nil
	}
	symbols := m.symbols()
	var size uint64
	for i := range symbols.Len() {
		if s := symbols.At(i); wave.Address(s.Value) == addr && uint32(s.Section) == initial.index {
			size = max(size, s.Size)
		}
	}
	data, _ := m.file.contents(initial, 16<<20)
	var literals []string
	for text := range bytes.SplitSeq(data, []byte{0}) {
		if uint64(len(text))+1 == size && len(literals) < 64 && !slices.Contains(literals, string(text)) {
			literals = append(literals, string(text))
		}
	}
	return literals
}
