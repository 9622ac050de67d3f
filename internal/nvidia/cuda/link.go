package cuda

import (
	"encoding/binary"
	"sync"

	"gpudbg/internal/nvidia/sass"
	"gpudbg/wave"
)

// The relocations that put a half of an address into an instruction's immediate.
const (
	relocateLow  = 56
	relocateHigh = 57
)

// link applies the relocations of a code section. A dump's cubins have their
// symbols relocated but not their instructions, where an address is still 0. It
// returns those that it could not complete.
func (m *module) link(text *section, code []byte) (incomplete []sass.Relocation) {
	symbols, layout, tables := sync.OnceValue(m.symbols), m.layout(), 0
	for i, header := range layout.headers {
		if !header.IsRelocations() || header.Info != text.index {
			continue
		}
		entries, _ := m.file.contents(&layout.sections[i], maxCodeSize)
		for r := range header.Relocations(entries) {
			if r.Offset%sass.Size != 0 || r.Offset/sass.Size >= uint64(len(code)/sass.Size) {
				continue
			}
			switch address, immediate := symbols().At(r.Symbol).Value, code[r.Offset+4:]; {
			case address != 0 && r.Type == relocateLow:
				binary.LittleEndian.PutUint32(immediate, uint32(address+r.Addend))
			case address != 0 && r.Type == relocateHigh:
				binary.LittleEndian.PutUint32(immediate, uint32((address+r.Addend)>>32))
			default:
				incomplete = append(incomplete, sass.Relocation{Offset: r.Offset, Address: wave.Address(address)})
			}
		}
		// A section has at most one table of each kind.
		if tables++; tables == 2 {
			break
		}
	}
	return incomplete
}
