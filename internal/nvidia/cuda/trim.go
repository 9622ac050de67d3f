package cuda

import (
	"debug/elf"
	"encoding/binary"
	"slices"

	"gpudbg/internal/base/elfread"
)

const (
	// worthTrimming is the least unloaded code for which a cubin is rewritten.
	worthTrimming = 256 << 10
	maxTrimmed    = 512 << 20
)

// trimmed returns the cubin without the code, constants and names of the functions that were never
// loaded, which in a library is nearly all of it. It is nil if there is little to gain.
func (m *module) trimmed() []byte {
	layout := m.layout()
	var unloaded uint64
	for _, s := range layout.unloaded {
		unloaded += s.size
	}
	if unloaded < worthTrimming || m.image.size > maxTrimmed {
		return nil
	}
	image, err := m.file.contents(m.image, maxTrimmed)
	if err != nil {
		return nil
	}
	header, _ := elfread.ParseHeader(image) // the layout was read through it
	headers := slices.Clone(image[header.Shoff:][:len(layout.headers)*elfread.SectionSize])
	unused := func(index uint32) bool {
		if index < uint32(len(layout.headers)) && layout.headers[index].Flags&elf.SHF_INFO_LINK != 0 {
			index = layout.headers[index].Info
		}
		return index < uint32(len(layout.headers)) && layout.headers[index].IsCode() && layout.headers[index].Address == 0
	}
	strings := m.shortenNames(image, headers, unused)
	out := make([]byte, elfread.HeaderSize)
	pad := func(alignment int) { out = append(out, make([]byte, -len(out)&(alignment-1))...) }
	for i := 1; i < len(layout.headers); i++ {
		s, start := layout.headers[i], len(out)
		switch {
		case s.Type == elf.SHT_NOBITS || s.Size == 0:
		case layout.sections[i].size == 0:
			return nil
		case unused(uint32(i)):
			s.Size = 0
		case strings[uint32(i)] != nil:
			out, s.Size = append(out, strings[uint32(i)]...), uint64(len(strings[uint32(i)]))
		case uint64(len(out))+s.Size > m.image.size:
			return nil
		default:
			if pad(8); s.Align > 8 {
				pad(128)
			}
			start, out = len(out), append(out, image[s.Offset:][:s.Size]...)
		}
		const offsetField = 24
		_, _ = binary.Encode(headers[i*elfread.SectionSize+offsetField:], binary.LittleEndian, []uint64{uint64(start), s.Size}) // it fits
	}
	pad(8)
	// The program headers, which nothing needs once a cubin is loaded, go too.
	header.Phoff, header.Phnum, header.Shoff = 0, 0, uint64(len(out))
	_, _ = binary.Encode(out, binary.LittleEndian, header) // it fits
	return append(out, headers...)
}

// shortenNames makes the tables of names again, with only the start of those of unused sections and their
// symbols. It points the headers and the image's symbols to the new tables, which it returns by their index.
func (m *module) shortenNames(image, headers []byte, unused func(index uint32) bool) map[uint32][]byte {
	const kept = 24
	layout, tables := m.layout(), map[uint32][]byte{}
	rename := func(table uint32, entry []byte, shorten bool) {
		if table >= uint32(len(layout.headers)) || layout.sections[table].size == 0 || uint64(len(tables[table])) > m.image.size {
			return
		}
		name := elfread.String(image[layout.headers[table].Offset:][:layout.headers[table].Size], uint64(row(entry).u32(0)))
		if shorten {
			name = name[:min(len(name), kept)]
		}
		binary.LittleEndian.PutUint32(entry, uint32(len(tables[table])))
		tables[table] = append(append(tables[table], name...), 0)
	}
	for i, s := range layout.headers {
		if layout.names != nil {
			rename(layout.names.index, headers[i*elfread.SectionSize:], unused(uint32(i)))
		}
		if s.Type == elf.SHT_SYMTAB && layout.sections[i].size != 0 {
			for symbol := range slices.Chunk(image[s.Offset:][:s.Size/elf.Sym64Size*elf.Sym64Size], elf.Sym64Size) {
				rename(s.Link, symbol, unused(uint32(row(symbol).u16(6))))
			}
		}
	}
	return tables
}
