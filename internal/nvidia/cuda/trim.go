package cuda

import (
	"debug/elf"
	"encoding/binary"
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
	le := binary.LittleEndian
	headers := append([]byte(nil), image[row(image).u64(40):][:len(layout.sections)*sectionHeaderSize]...)
	for _, s := range layout.unloaded {
		le.PutUint64(headers[s.index*sectionHeaderSize+32:], 0)
	}
	out := append([]byte(nil), image[:elfHeaderSize]...)
	pad := func(alignment int) { out = append(out, make([]byte, -len(out)&(alignment-1))...) }
	for i := 1; i < len(layout.sections); i++ {
		header := headers[i*sectionHeaderSize:]
		s := parseSection(uint32(i), header)
		if s.kind != sectionType(elf.SHT_NOBITS) && s.size != 0 {
			if m.inside(s) == nil || uint64(len(out))+s.size > m.image.size {
				return nil
			}
			if pad(8); row(header).u64(48) > 8 {
				pad(128)
			}
			le.PutUint64(header[24:], uint64(len(out)))
			out = append(out, image[s.offset:][:s.size]...)
		} else {
			le.PutUint64(header[24:], uint64(len(out)))
		}
	}
	pad(8)
	// The program headers, which nothing needs once a cubin is loaded, go too.
	le.PutUint64(out[32:], 0)
	le.PutUint64(out[40:], uint64(len(out)))
	le.PutUint16(out[56:], 0)
	return append(out, headers...)
}
