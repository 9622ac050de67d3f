package cuda

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"fmt"
	"io"
	"slices"

	"gpudbg/internal/base/elfread"
)

// The driver writes its sections depth first, without gaps, and their headers last. So a
// dump that is cut off has tables but no index. salvager makes the index again: it takes
// rows for as long as they agree with those that it has, and stops at the first doubt.
type salvager struct {
	file *file
	// at is the offset of what comes next.
	at uint64
	// window holds the file's bytes from windowAt on.
	window   []byte
	windowAt uint64

	headers []elf.Section64
	names   []byte
	// whole is true once the last section has been passed.
	whole bool

	grids map[uint64]row
	// localSize is that of the last warp, and likely of the next.
	localSize uint64
}

// The sizes of rows, as drivers from 575 on write them.
const (
	deviceRow, contextRow, moduleRow, gridRow, bankRow = 88, 40, 8, 136, 16
	blockRow, laneRow, callerRow, metadataRow          = 56, 56, 24, 32
)

// maxSalvaged bounds the search for the tables, which follow global memory of any size.
const maxSalvaged = 4 << 30

// peek returns the bytes at an offset from s.at, or nil if the file lacks some.
func (s *salvager) peek(offset, size uint64) row {
	at := s.at + offset
	if !s.file.holds(at, size) {
		return nil
	}
	if at < s.windowAt || at+size > s.windowAt+uint64(len(s.window)) {
		s.window, s.windowAt = make([]byte, min(max(size, 256<<10), s.file.size-at)), at
		if s.file.readAt(s.window, at) != nil {
			s.window = nil
			return nil
		}
	}
	return s.window[at-s.windowAt:][:size]
}

// count returns how many of the next rows, up to limit, are valid.
func (s *salvager) count(offset, size uint64, limit int, valid func(i int, entry row) bool) (n int) {
	for ; n < limit; n++ {
		if entry := s.peek(offset+uint64(n)*size, size); entry == nil || !valid(n, entry) {
			break
		}
	}
	return n
}

// take makes a section of the next bytes, and returns its index.
func (s *salvager) take(kind sectionType, name string, parent rowID, size, entrySize uint64) uint32 {
	s.headers = append(s.headers, elf.Section64{
		Name: uint32(len(s.names)), Type: uint32(kind), Off: s.at, Size: size, Link: parent.table, Info: parent.row, Entsize: entrySize,
	})
	s.names = append(append(s.names, name...), 0)
	s.at += size
	return uint32(len(s.headers) - 1)
}

// takeRows takes the valid rows that come next as a table.
func (s *salvager) takeRows(kind sectionType, name string, parent rowID, size uint64, limit int, valid func(int, row) bool) table {
	length := uint64(s.count(0, size, limit, valid)) * size
	data := s.peek(0, length)
	return table{index: s.take(kind, name, parent, length, size), rowSize: int(size), data: data}
}

// salvage indexes a dump whose own index is cut off. It fails unless the file reaches the
// end of a table of SMs, before which nothing says what went wrong.
func (f *file) salvage() bool {
	s := &salvager{file: f, headers: []elf.Section64{{}}, names: []byte{0}}
	if !s.findDevices() {
		return false
	}
	s.keepMemory()
	found := false
	devices := s.takeRows(deviceTable, ".cudbg.devtbl", rowID{}, deviceRow, maxDevices, func(_ int, entry row) bool { return isDevice(entry) })
	for at, entry := range devices.rows(maxDevices) {
		found = s.takeDevice(at, entry) || found
	}
	s.takeEnd()
	index, _ := binary.Append(nil, binary.LittleEndian, s.headers)
	f.index, f.header.Shoff, f.count, f.names = bytes.NewReader(index), 0, uint32(len(s.headers)), 0
	f.madeNames, f.lacksWarps = s.names, !s.whole
	return found
}

// deviceMark is the part of a device's row that all GPUs share: 32 lanes, with 255 registers and 8 predicates each.
var deviceMark = []byte{warpSize, 0, 0, 0, 255, 0, 0, 0, 8, 0, 0, 0}

const deviceMarkAt = 44

func isDevice(entry row) bool {
	return bytes.HasPrefix(entry[deviceMarkAt:], deviceMark) && entry.u32(36)-1 < maxSMs && entry.u32(64) == 16
}

func isContext(entry row) bool {
	return entry.u64(0) != 0 && entry.u64(8) != 0 && (entry.u64(8)|entry.u64(16))%windowSize == 0 && entry.u32(32) < maxDevices
}

// findDevices searches backwards for the table of devices.
func (s *salvager) findDevices() bool {
	const chunk = 1 << 20
	for end := s.file.size; end > elfread.HeaderSize && s.file.size-end < maxSalvaged; end -= min(end, chunk) {
		start := end - min(end, chunk)
		s.at = start
		data := s.peek(0, min(end+deviceRow, s.file.size)-start)
		for i := len(data); bytes.Contains(data[:i], deviceMark); {
			i = bytes.LastIndex(data[:i], deviceMark)
			s.at = start + uint64(i) - deviceMarkAt
			if last := s.peek(0, deviceRow+contextRow); last == nil || !isDevice(last) || !isContext(last[deviceRow:]) {
				continue
			}
			for s.count(0, deviceRow, 1, func(_ int, entry row) bool { return isDevice(entry) }) == 1 {
				s.at -= deviceRow
			}
			s.at += deviceRow
			return true
		}
	}
	return false
}

// keepMemory keeps the headers of global memory, which come first, if the file has them all.
func (s *salvager) keepMemory() {
	var memory []elfread.Section
	tables, whole := s.at, false
	_ = s.file.header.EachSection(s.file.reader, 1, maxTableSize/elfread.SectionSize, func(_ uint32, header elfread.RawSection) {
		if kind := sectionType(header.Type()); !whole && (kind == globalMemorySection || kind == managedMemorySection) {
			memory = append(memory, header.Decode())
		} else {
			whole = true
		}
	}) // the error is that they are cut off
	for _, m := range memory {
		if s.at = m.Offset; whole {
			s.headers[s.take(sectionType(m.Type), ".cudbg.global", rowID{}, m.Size, 0)].Addr = m.Address
		}
	}
	s.at = tables
}

// takeDevice takes all that hangs from a device, and reports whether that includes its SMs.
func (s *salvager) takeDevice(at rowID, device row) bool {
	path := fmt.Sprint(".dev", at.row)
	contexts := s.takeRows(contextTable, ".cudbg.ctxtbl"+path, at, contextRow, maxContexts, func(_ int, entry row) bool {
		return isContext(entry) && entry.u32(32) == at.row
	})
	known := map[uint64]bool{}
	for at, entry := range contexts.rows(maxContexts) {
		known[entry.u64(0)] = true
		s.takeModules(at, fmt.Sprint(path, ".ctx", at.row))
	}
	grids := s.takeRows(gridTable, ".cudbg.gridtbl"+path, at, gridRow, maxGrids, func(_ int, entry row) bool {
		return known[entry.u64(8)] && entry.dim3(84).Volume()-1 < maxWarpsPerBlock*warpSize
	})
	s.grids = map[uint64]row{}
	for at, entry := range grids.rows(maxGrids) {
		s.grids[entry.u64(0)] = entry
		s.takeArguments(at, entry, fmt.Sprint(path, ".grid", at.row))
	}
	count := int(device.u32(36))
	for _, size := range []uint64{48, 40} {
		numbered := func(i int, entry row) bool { return entry.u32(0) == uint32(i) }
		if s.count(0, size, count, numbered) < count {
			continue
		}
		// An idle SM leaves no trace, so the blocks go to the first ones, whichever really ran them.
		for at := range s.takeRows(smTable, ".cudbg.smtbl"+path, at, size, count, numbered).rows(count) {
			if !s.takeBlocks(at, fmt.Sprint(path, ".sm", at.row)) {
				break
			}
		}
		return true
	}
	return false
}

func (s *salvager) takeModules(context rowID, path string) {
	modules := s.takeRows(moduleTable, ".cudbg.modtbl"+path, context, moduleRow, maxModules, func(_ int, entry row) bool {
		return entry.u64(0) != 0 && entry.u64(0) <= highestAddress
	})
	var sizes []uint64
	for offset := uint64(0); len(sizes) < 2*modules.len(); {
		size, whole := s.cubinSize(offset)
		if !whole {
			break
		}
		sizes, offset = append(sizes, size), offset+size
	}
	// Unless it was skipped, each cubin comes first as it was before it was loaded.
	for i, size := range sizes {
		switch {
		case len(sizes) <= modules.len():
			s.take(relocatedCubin, ".cudbg.relfimg"+path, rowID{modules.index, uint32(i)}, size, 0)
		case i%2 == 1:
			s.take(relocatedCubin, ".cudbg.relfimg"+path, rowID{modules.index, uint32(i / 2)}, size, 0)
		default:
			s.at += size
		}
	}
}

// cubinSize measures the ELF file at an offset: it ends with its headers or its last section.
func (s *salvager) cubinSize(offset uint64) (size uint64, whole bool) {
	h, err := elfread.ParseHeader(s.peek(offset, elfread.HeaderSize))
	if err != nil {
		return 0, false
	}
	image := io.NewSectionReader(s.file.reader, int64(s.at+offset), int64(s.file.size))
	count, _ := h.SectionCount(image)
	size = max(h.Shoff+count*elfread.SectionSize, h.Phoff+uint64(h.Phnum)*elfread.SegmentSize, elfread.HeaderSize)
	if h.Shoff == elfread.HeaderSize {
		err = h.EachSection(image, 0, min(count, maxSections), func(_ uint32, header elfread.RawSection) {
			if section := header.Decode(); section.Type != elf.SHT_NOBITS {
				size = max(size, section.Offset+section.Size)
			}
		})
	}
	return size, err == nil && s.file.holds(s.at+offset, size)
}

// takeArguments finds their end by the table of constant banks, whose first row is the bank that holds them.
func (s *salvager) takeArguments(at rowID, grid row, path string) {
	isBank := func(entry row) bool {
		const near, largest = 1 << 40, 64 << 10
		return max(entry.u64(0), grid.u64(24))-min(entry.u64(0), grid.u64(24)) < near && entry.u32(8)-1 < largest && entry.u32(12) < maxBanks
	}
	for size := range uint64(maxArguments) {
		first := s.peek(size, bankRow)
		if first == nil {
			return
		}
		const rounding = 256
		if !isBank(first) || first.u32(12) != 0 || uint64(first.u32(8))-grid.u64(48)-size >= rounding || first.u64(0)%rounding != 0 {
			continue
		}
		// An argument can look like that row, but not like the next as well.
		if second := s.peek(size+bankRow, bankRow); second != nil && isBank(second) && second.u32(12) > 0 {
			s.take(kernelArguments, ".cudbg.param"+path, at, size, 0)
			last := uint32(0)
			s.takeRows(constantBankTable, ".cudbg.cbankstbl"+path, at, bankRow, maxBanks, func(i int, entry row) bool {
				rising := i == 0 || entry.u32(12) > last
				last = entry.u32(12)
				return rising && isBank(entry)
			})
			return
		}
	}
}

// takeEnd takes the metadata, the strings and our own sections, if the file reaches them.
func (s *salvager) takeEnd() {
	const firstDriver, lastDriver = 565, 2000
	if entry := s.peek(0, metadataRow+1); entry == nil || entry.u32(8)-firstDriver > lastDriver || entry.u32(16)-12 > 32 || entry[metadataRow] != 0 {
		return
	}
	s.take(metadata, ".cudbg.meta", rowID{}, metadataRow, 0)
	start, rest := s.at, s.peek(0, min(s.file.size-s.at, maxTableSize))
	// The sections' names come last. A file that ends before them may have had most of its warps packed.
	size := bytes.Index(rest, []byte("\x00.cudbg."))
	s.whole = size > 0
	// Ours follow the strings, and each knows its own end. The first starts with its version, which is no text.
	if record := slices.IndexFunc(rest[:max(size, 0)], func(b byte) bool { return b != 0 && b <= recordVersion }); record > 0 {
		size = record
		s.at = start + uint64(record)
		s.take(shrinkRecord, ".gpudbg", rowID{}, uint64(len(rest)-record), 0)
		if packed := bytes.Index(rest, []byte(zstdMagic)); packed > 0 {
			s.at = start + uint64(packed)
			s.take(packedDump, ".gpudbg.packed", rowID{}, uint64(len(rest)-packed), 0)
		}
	}
	if s.at = start; s.whole {
		s.take(stringTable, ".strtab", rowID{}, uint64(size), 0)
	}
}
