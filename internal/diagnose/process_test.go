package diagnose_test

import "gpudbg/wave"

// block is a mapping of the rig's process.
type block struct {
	wave.Mapping
	data []byte
	// reachable is whether the GPU can touch it, which a dump does not record.
	reachable bool
	// unsaved and unlisted leave its bytes, or all mention of it, out of the dump.
	unsaved, unlisted bool
	// reserved is how much unused address space the map shows as one with it.
	reserved wave.Address
}

// process is memory as a dump shows it. It counts the bytes that are read from each block.
type process struct {
	blocks     []*block
	incomplete bool
	read       map[wave.Address]int
}

func (p *process) find(addr wave.Address) *block {
	for _, b := range p.blocks {
		if b.Contains(addr) {
			return b
		}
	}
	return nil
}

func (p *process) add(start wave.Address, data []byte, kind wave.MemoryKind) *block {
	data = append(data, make([]byte, -len(data)&4095)...)
	b := &block{Mapping: wave.Mapping{Range: wave.RangeOf(start, uint64(len(data))), Kind: kind}, data: data, reachable: true}
	p.blocks = append(p.blocks, b)
	return b
}

func (p *process) ReadAt(buffer []byte, addr wave.Address) (int, error) {
	b := p.find(addr)
	if b == nil || b.unsaved || b.unlisted {
		return 0, &wave.MemoryError{Address: addr, Err: wave.ErrNotSaved}
	}
	n := copy(buffer, b.data[addr-b.Start:])
	p.read[b.Start] += n
	if n < len(buffer) {
		return n, &wave.MemoryError{Address: b.End, Err: wave.ErrUnmapped}
	}
	return n, nil
}

func (p *process) Map() *wave.MemoryMap {
	m := &wave.MemoryMap{Complete: !p.incomplete}
	for _, b := range p.blocks {
		if !b.unlisted {
			m.Mappings = append(m.Mappings, b.Mapping)
			m.Mappings[len(m.Mappings)-1].End += b.reserved
		}
	}
	return m
}
