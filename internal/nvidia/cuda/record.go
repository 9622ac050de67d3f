package cuda

import (
	"encoding/binary"
	"fmt"

	"gpudbg/wave"
)

// A shrunk dump has one section more than the driver's, which cuda-gdb ignores.
// It keeps the memory map, so that memory that was dropped is not taken for
// memory that never existed. It is little-endian:
//
//	0  u32 version, 1
//	4  u32 flags: 1 if the map is a full dump's
//	8  u32 number of mappings
//	12 u32 length of the origin
//	16 for each mapping, in rising order: u64 start, u64 end
//	   the origin, as JSON
//
// Later versions may only add to the end.
const (
	recordVersion    = 1
	recordHeaderSize = 16
	recordListsAll   = 1
)

func (m *globalMemory) encodeRecord(origin []byte) []byte {
	var flags uint32
	if m.listsAll {
		flags = recordListsAll
	}
	var data []byte
	for _, field := range []uint32{recordVersion, flags, uint32(len(m.known.Mappings)), uint32(len(origin))} {
		data = binary.LittleEndian.AppendUint32(data, field)
	}
	for _, mapping := range m.known.Mappings {
		data = binary.LittleEndian.AppendUint64(data, uint64(mapping.Start))
		data = binary.LittleEndian.AppendUint64(data, uint64(mapping.End))
	}
	return append(data, origin...)
}

// readShrinkRecord replaces the map with that of the dump that this one was made from.
func (d *Dump) readShrinkRecord(m *globalMemory) {
	s := d.file.child(rowID{}, shrinkRecord)
	if s == nil {
		return
	}
	m.listsAll = false
	data, err := d.file.contents(s, 64<<20)
	if err == nil {
		err = m.decodeRecord(data)
	}
	if err != nil {
		d.problems[fmt.Sprintf("the memory map that shrink kept cannot be read (%v)", err)]++
	}
}

func (m *globalMemory) decodeRecord(record row) error {
	count := int(record.u32(8))
	if record.u32(0) == 0 || !record.has(recordHeaderSize, 16*count+int(record.u32(12))) {
		return errOutside
	}
	mappings := make([]wave.Mapping, count)
	var end wave.Address
	for i := range mappings {
		r := wave.Range{Start: record.address(recordHeaderSize + 16*i), End: record.address(recordHeaderSize + 16*i + 8)}
		if r.Start < end || r.Size() == 0 {
			return fmt.Errorf("mapping %v is out of order", r)
		}
		mappings[i], end = wave.Mapping{Range: r, Kind: wave.DeviceMemory}, r.End
	}
	m.dump.Origin = record[recordHeaderSize+16*count:][:record.u32(12)]
	m.known.Mappings, m.listsAll = mappings, record.u32(4)&recordListsAll != 0
	return nil
}
