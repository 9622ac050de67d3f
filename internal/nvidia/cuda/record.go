package cuda

import (
	"encoding/binary"
	"fmt"
	"slices"

	"gpudbg/wave"
)

// A shrunk dump has one section more than the driver's, which cuda-gdb ignores.
// It keeps the memory maps, so that memory that was dropped is not taken for memory
// that never existed. docs/formats.md has its layout, to which versions may only add.
const (
	recordVersion    = 2
	recordHeaderSize = 16

	recordListsAll   = 1
	recordLacksWarps = 2
)

func (m *globalMemory) encodeRecord(origin []byte) []byte {
	var flags uint32
	if m.listsAll {
		flags = recordListsAll
	}
	if m.dump.file.lacksWarps {
		flags |= recordLacksWarps
	}
	le := binary.LittleEndian
	data, _ := binary.Append(nil, le, []uint32{recordVersion, flags, uint32(len(m.known.Mappings)), uint32(len(origin))})
	for _, mapping := range m.known.Mappings {
		data, _ = binary.Append(data, le, mapping.Range)
	}
	data = le.AppendUint32(append(data, origin...), uint32(len(m.host.Mappings)))
	for _, mapping := range m.host.Mappings {
		data, _ = binary.Append(data, le, mapping.Range)
		data, _ = binary.Append(data, le, mapping.Kind == wave.HostMemory)
	}
	return data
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
	const mappingSize = 16
	originAt, originSize := recordHeaderSize+mappingSize*int(record.u32(8)), int(record.u32(12))
	if record.u32(0) == 0 || !record.has(originAt, originSize) {
		return errOutside
	}
	device, err := decodeMappings(record[recordHeaderSize:originAt], mappingSize)
	if err != nil {
		return err
	}
	m.dump.Origin = record[originAt:][:originSize]
	m.known.Mappings, m.listsAll = device, record.u32(4)&recordListsAll != 0
	m.dump.file.lacksWarps = record.u32(4)&recordLacksWarps != 0
	rest := record[originAt+originSize:]
	if size := (mappingSize + 1) * int(rest.u32(0)); size != 0 && rest.has(4, size) {
		m.host.Mappings, err = decodeMappings(rest[4:][:size], mappingSize+1)
		m.host.Complete = err == nil
	}
	return err
}

// decodeMappings reads ranges of the GPU's memory, or if a byte follows each, of the process's.
func decodeMappings(data row, size int) (mappings []wave.Mapping, err error) {
	var end wave.Address
	for entry := range slices.Chunk(data, size) {
		mapping := wave.Mapping{Range: wave.Range{Start: entry.address(0), End: entry.address(8)}, Kind: wave.DeviceMemory}
		if mapping.Start < end || mapping.Size() == 0 {
			return nil, fmt.Errorf("mapping %v is out of order", mapping.Range)
		}
		if entry.has(16, 1) {
			mapping.Kind = map[bool]wave.MemoryKind{true: wave.HostMemory, false: wave.UnknownMemory}[entry[16] == 1]
		}
		mappings, end = append(mappings, mapping), mapping.End
	}
	return mappings, nil
}
