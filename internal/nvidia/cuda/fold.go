package cuda

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"

	"gpudbg/internal/base/elfread"
)

// A full GPU's lanes and section headers each differ from the one before by a count, which zstd
// cannot see. Folding leaves only the differences, and puts like bytes side by side, so that the
// same dump packs into a tenth of the room. docs/formats.md has the layout.
const (
	foldMagic   = "FOLD"
	foldVersion = 1
	// foldedHead is how much of the start of each lane table is moved: what differs among warps.
	foldedHead = 48
)

var errBadFold = errors.New("its folding is damaged")

// fold rearranges a dump that we have just written, which it overwrites. Its section headers come last.
func fold(dump []byte) []byte {
	header, _ := elfread.ParseHeader(dump)
	body, headers := dump[:header.Shoff], dump[header.Shoff:]
	var heads []byte
	for _, t := range laneTablesIn(body, headers) {
		subtractRows(t.data, t.rowSize)
		heads = append(heads, t.data[:foldedHead]...)
		clear(t.data[:foldedHead])
	}
	subtractRows(headers, elfread.SectionSize)
	start, _ := binary.Append([]byte(foldMagic), binary.LittleEndian, []uint32{foldVersion, uint32(len(body)), uint32(len(headers))})
	return bytes.Join([][]byte{start, body, transposed(headers, elfread.SectionSize), transposed(heads, foldedHead)}, nil)
}

// unfold undoes fold, in place. A dump that was not folded comes back as it is.
func unfold(data []byte) ([]byte, error) {
	const startSize = 16
	start := row(data)
	if !bytes.HasPrefix(data, []byte(foldMagic)) {
		return data, nil
	}
	if version := start.u32(4); version != foldVersion {
		return nil, fmt.Errorf("its folding is of version %d: use a newer gpucore", version)
	}
	bodySize, headersSize := int(start.u32(8)), int(start.u32(12))
	if !start.has(startSize, bodySize+headersSize) || headersSize%elfread.SectionSize != 0 {
		return nil, errBadFold
	}
	dump, heads := data[startSize:][:bodySize+headersSize], data[startSize+bodySize+headersSize:]
	headers := dump[bodySize:]
	copy(headers, transposed(headers, headersSize/elfread.SectionSize))
	addRows(headers, elfread.SectionSize)
	tables := laneTablesIn(dump[:bodySize], headers)
	if len(heads) != len(tables)*foldedHead {
		return nil, errBadFold
	}
	heads = transposed(heads, len(tables))
	for i, t := range tables {
		copy(t.data, heads[i*foldedHead:][:foldedHead])
		addRows(t.data, t.rowSize)
	}
	return dump, nil
}

// laneTablesIn returns those that can be folded. None overlaps another.
func laneTablesIn(body, headers []byte) (tables []table) {
	var end uint64
	for ; len(headers) >= elfread.SectionSize; headers = headers[elfread.SectionSize:] {
		s := elfread.RawSection(headers).Decode()
		inside := s.Offset >= end && s.Offset <= uint64(len(body)) && s.Size <= uint64(len(body))-s.Offset
		if sectionType(s.Type) == laneTable && inside && s.EntrySize >= foldedHead && s.EntrySize <= s.Size && s.EntrySize%4 == 0 {
			end = s.Offset + s.Size
			tables = append(tables, table{rowSize: int(s.EntrySize), data: body[s.Offset:end]})
		}
	}
	return tables
}

// subtractRows takes from each 32-bit word the one in the row before, and addRows puts that back.
func subtractRows(data []byte, rowSize int) {
	for at := len(data)&^3 - 4; at >= rowSize; at -= 4 {
		binary.LittleEndian.PutUint32(data[at:], row(data).u32(at)-row(data).u32(at-rowSize))
	}
}

func addRows(data []byte, rowSize int) {
	for at := rowSize; at+4 <= len(data); at += 4 {
		binary.LittleEndian.PutUint32(data[at:], row(data).u32(at)+row(data).u32(at-rowSize))
	}
}

// transposed returns the first byte of each row, then the second, and so on.
func transposed(rows []byte, rowSize int) []byte {
	columns := make([]byte, 0, len(rows))
	for column := range rowSize {
		for at := column; at < len(rows); at += rowSize {
			columns = append(columns, rows[at])
		}
	}
	return columns
}
