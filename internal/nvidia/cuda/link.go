package cuda

import (
	"debug/elf"
	"encoding/binary"

	"gpudbg/internal/nvidia/sass"
)

// The relocations that put a half of an address into an instruction's immediate.
const (
	relocateLow  = 56
	relocateHigh = 57
)

const symbolSize = 24

// link applies the relocations of a code section. A dump's cubins have their
// symbols relocated but not their instructions, where an address is still 0. It
// returns the offsets of the instructions that it could not complete.
func (m *module) link(text *section, code []byte) (incomplete []uint64) {
	var symbols row
	tables := 0
	for _, s := range m.layout().sections {
		size := map[elf.SectionType]int{elf.SHT_REL: 16, elf.SHT_RELA: 24}[elf.SectionType(s.kind)] //nolint:misspell // ELF's name
		if size == 0 || s.parent.row != text.index {
			continue
		}
		if symbols == nil {
			symbols, _ = m.file.contents(m.named(".symtab"), 64<<20)
		}
		entries, _ := m.file.contents(&s, maxCodeSize)
		for ; len(entries) >= size; entries = entries[size:] {
			entry := row(entries[:size])
			offset, kind := entry.u64(0), entry.u32(8)
			if offset%sass.Size != 0 || offset/sass.Size >= uint64(len(code)/sass.Size) {
				continue
			}
			address := symbols.u64(int(entry.u32(12))*symbolSize + 8)
			switch immediate := code[offset+4:]; {
			case address != 0 && kind == relocateLow:
				binary.LittleEndian.PutUint32(immediate, uint32(address+entry.u64(16)))
			case address != 0 && kind == relocateHigh:
				binary.LittleEndian.PutUint32(immediate, uint32((address+entry.u64(16))>>32))
			default:
				incomplete = append(incomplete, offset)
			}
		}
		// A section has at most one table of each kind.
		if tables++; tables == 2 {
			break
		}
	}
	return incomplete
}
