package symbols

import (
	"debug/elf"
	"io"
	"sync"

	"gpudbg/internal/base/elfread"
	"gpudbg/wave"
)

// memoryReader reads process memory from base on, as a file.
type memoryReader struct {
	memory wave.Memory
	base   wave.Address
}

func (m memoryReader) ReadAt(p []byte, offset int64) (int, error) {
	addr := m.base + wave.Address(offset)
	if m.memory == nil {
		return 0, &wave.MemoryError{Address: addr, Err: wave.ErrNotSaved}
	}
	return m.memory.ReadAt(p, addr)
}

// loadedCopy reads the object's segments by their addresses in the file. The first holds the headers.
func (o *Object) loadedCopy() io.ReaderAt {
	return memoryReader{o.table.snapshot.Memory, o.LoadAddress}
}

// maxLoadedTable bounds a table of a loaded copy, since a sparse dump can claim any size.
const maxLoadedTable = 64 << 20

// readLoadedCopy returns what the loaded segments say: the kernels' symbols and
// metadata, but no other function and no debug info. It returns nil if they are unreadable.
func readLoadedCopy(r io.ReaderAt, loadAddress uint64) *contents {
	l, err := readLayout(r, false)
	if err != nil {
		return nil
	}
	read := func(addr, size uint64) []byte {
		b, _ := elfread.ReadAt(r, addr, min(size, maxLoadedTable))
		return b
	}
	c := &contents{dialect: dialects[l.machine], loaded: l.ranges(false), code: l.ranges(true)}
	c.metadata = sync.OnceValue(func() metadata {
		return readMetadata(l.segments, func(s elfread.Segment) []byte { return read(s.Address, s.FileSize) })
	})
	c.symbols = sync.OnceValue(func() *symbolTable {
		tags := dynamicTags(l, read)
		table := func(tag elf.DynTag) uint64 { // some loaders relocate these
			if tags[tag] >= loadAddress {
				return tags[tag] - loadAddress
			}
			return tags[tag]
		}
		// Nothing gives the symbol table's size, but linkers put one of these right after it.
		start, end := table(elf.DT_SYMTAB), ^uint64(0)
		for _, tag := range []elf.DynTag{elf.DT_HASH, elf.DT_GNU_HASH, elf.DT_STRTAB, elf.DT_VERSYM} {
			if next := table(tag); next > start {
				end = min(end, next)
			}
		}
		if start == 0 || end == ^uint64(0) {
			return &symbolTable{}
		}
		return readSymbols(read(start, end-start), read(table(elf.DT_STRTAB), tags[elf.DT_STRSZ]), c.code)
	})
	return c
}

func dynamicTags(l *layout, read func(addr, size uint64) []byte) map[elf.DynTag]uint64 {
	const entrySize = 16
	tags := map[elf.DynTag]uint64{}
	for _, s := range l.segments {
		if s.Type == elf.PT_DYNAMIC {
			for b := read(s.Address, min(s.FileSize, pageSize)); len(b) >= entrySize && le.Uint64(b) != 0; b = b[entrySize:] {
				tags[elf.DynTag(le.Uint64(b))] = le.Uint64(b[8:])
			}
			break
		}
	}
	return tags
}
