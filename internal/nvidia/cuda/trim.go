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

// trimmed returns the cubin without the code of the functions that were never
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
	out := make([]byte, elfread.HeaderSize)
	pad := func(alignment int) { out = append(out, make([]byte, -len(out)&(alignment-1))...) }
	for i := 1; i < len(layout.headers); i++ {
		s, start := layout.headers[i], len(out)
		switch {
		case s.Type == elf.SHT_NOBITS || s.Size == 0:
		case layout.sections[i].size == 0:
			return nil
		case s.IsCode() && s.Address == 0:
			s.Size = 0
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
