package cuda

import (
	"encoding/binary"
	"errors"
	"fmt"
	"iter"

	"gpudbg/wave"
)

// row is one entry of a table. Newer drivers add fields at its end, so a field
// that an older driver's row does not reach reads as zero.
type row []byte

func (r row) has(offset, size int) bool { return offset+size <= len(r) }

func (r row) u16(offset int) uint16 {
	if !r.has(offset, 2) {
		return 0
	}
	return binary.LittleEndian.Uint16(r[offset:])
}

func (r row) u32(offset int) uint32 {
	if !r.has(offset, 4) {
		return 0
	}
	return binary.LittleEndian.Uint32(r[offset:])
}

func (r row) u64(offset int) uint64 {
	if !r.has(offset, 8) {
		return 0
	}
	return binary.LittleEndian.Uint64(r[offset:])
}

func (r row) address(offset int) wave.Address { return wave.Address(r.u64(offset)) }

func (r row) dim3(offset int) wave.Dim3 {
	return wave.Dim3{r.u32(offset), r.u32(offset + 4), r.u32(offset + 8)}
}

// oldestRowSize is that of each table's rows as the first drivers wrote them.
func (t sectionType) oldestRowSize() uint32 {
	switch t {
	case deviceTable:
		return 72
	case gridTable:
		return 104
	case laneTable:
		return 48
	case contextTable:
		return 40
	case warpTable:
		return 32
	case blockTable, callerTable:
		return 24
	case constantBankTable:
		return 16
	}
	return 8
}

const (
	maxRowSize   = 4 << 10
	maxTableSize = 4 << 20
)

// table is the rows of a section.
type table struct {
	index   uint32
	rowSize int
	data    []byte
}

// table reads a table while the dump is opened. That of a nil section is empty.
func (f *file) table(s *section) (table, error) { return f.tableInto(nil, s) }

// tableInto is table with a buffer that it may use.
func (f *file) tableInto(buffer []byte, s *section) (table, error) {
	if s != nil && f.holds(s.offset, s.size) && f.tableBytes.Add(s.size) > f.size {
		return table{}, errors.New("it overlaps others")
	}
	return f.readTable(buffer, s)
}

func (f *file) readTable(buffer []byte, s *section) (table, error) {
	switch {
	case s == nil || s.size == 0:
		return table{}, nil
	case s.entrySize < s.kind.oldestRowSize() || s.entrySize > maxRowSize:
		return table{}, fmt.Errorf("no driver writes rows of %d bytes", s.entrySize)
	case !f.holds(s.offset, s.size):
		return table{}, errOutside
	case s.size > maxTableSize:
		return table{}, errors.New("it is too large")
	}
	if uint64(cap(buffer)) < s.size {
		buffer = make([]byte, s.size)
	}
	if err := f.readAt(buffer[:s.size], s.offset); err != nil {
		return table{}, err
	}
	return table{index: s.index, rowSize: int(s.entrySize), data: buffer[:s.size]}, nil
}

func (t table) len() int { return len(t.data) / max(t.rowSize, 1) }

// rows yields the first limit rows.
func (t table) rows(limit int) iter.Seq2[rowID, row] {
	return func(yield func(rowID, row) bool) {
		for i := range min(t.len(), limit) {
			if !yield(rowID{t.index, uint32(i)}, t.data[i*t.rowSize:(i+1)*t.rowSize]) {
				return
			}
		}
	}
}
