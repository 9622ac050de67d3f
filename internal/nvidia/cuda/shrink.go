package cuda

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"fmt"
	"io"
	"slices"

	"gpudbg/elfwriter"
	"gpudbg/internal/base/elfread"
	"gpudbg/internal/base/ranges"
	"gpudbg/wave"
)

// Selection says what a smaller dump keeps. Every warp's and lane's PC, masks,
// exception and callers always stay, and so do the arguments and the memory map.
type Selection struct {
	// Memory is the global memory to keep, sorted and without overlaps.
	Memory []wave.Range
	// Code reports whether a module stays. Those of the launched kernels always do.
	Code func(*wave.CodeObject) bool
	// WholeCode keeps the functions of those modules that were never loaded.
	WholeCode bool
	// Origin is JSON that says where the dump comes from, or nil.
	Origin []byte
	// Detail reports whether a block keeps its registers and its shared and local memory.
	Detail func(*wave.Workgroup) bool

	// shown is set for the outside of a packed dump: the one block that it lists, and those of its warps that keep their details.
	shown *view
}

// DumpOf returns the dump that a snapshot was read from, or nil if it is no CUDA dump's.
func DumpOf(s *wave.Snapshot) *Dump {
	memory := s.Memory
	if view, ok := memory.(interface{ Unwrap() wave.Memory }); ok {
		memory = view.Unwrap()
	}
	if own, ok := memory.(*globalMemory); ok {
		return own.dump
	}
	return nil
}

// WasRead reports whether the registers or the shared or local memory of the warp's block have been read.
func WasRead(w *wave.Wave) bool {
	source, ok := w.Source.(*warp)
	return ok && source.read.Load()
}

// rewriter copies the sections that stay.
type rewriter struct {
	dump *Dump
	core *elfwriter.Core
	// names is the table of section names. cuda-gdb goes by them.
	names []byte
	// index gives the new number of each table, and rows the new row of each module.
	index map[uint32]uint32
	rows  map[rowID]uint32
	// trimmed holds the cubins that were rewritten.
	trimmed map[rowID][]byte
	// brief holds the rows and tables whose bulky sections are dropped.
	brief map[rowID]bool
	// dropped is what the metadata must add to what was skipped.
	dropped skipFlags
	// hidden holds the rows and tables of the blocks that are left out whole.
	hidden map[rowID]bool
	shown  *view
}

// Shrink returns a dump in the driver's own format with only what is selected.
// It reads from d as it is written.
func (d *Dump) Shrink(keep Selection) (*elfwriter.Core, error) {
	f := d.file
	r := &rewriter{
		dump: d, index: map[uint32]uint32{}, rows: map[rowID]uint32{}, brief: map[rowID]bool{}, trimmed: map[rowID][]byte{},
		hidden: map[rowID]bool{}, shown: keep.shown,
		core: &elfwriter.Core{
			Machine: elf.EM_CUDA, OSABI: elf.OSABI(f.header.Ident[elf.EI_OSABI]), ABIVersion: f.header.Ident[elf.EI_ABIVERSION], Flags: f.header.Flags,
		},
	}
	r.names = f.madeNames
	r.chooseModules(keep)
	for _, w := range d.Snapshot.Waves {
		source := w.Source.(*warp)
		lanes := rowID{table: f.child(source.at, laneTable).index}
		if r.brief[source.block.at] = !keep.Detail(w.Workgroup); r.brief[source.block.at] || r.shown != nil && !r.shown.detailed[source] {
			r.brief[source.at], r.brief[lanes] = true, true
		}
		if r.shown != nil && source.block != r.shown.block {
			r.hidden[source.at], r.hidden[lanes] = true, true
		}
	}
	var sections []section
	err := f.eachHeader(run{0, f.count}, func(index uint32, header elfread.RawSection) {
		if s := sectionOf(index, header.Decode()); index == f.names && index != 0 {
			r.names, _ = f.contents(&s, 1<<30)
		} else if index != 0 && r.keeps(&s) {
			sections = append(sections, s)
		}
	})
	if err != nil {
		return nil, fmt.Errorf("the section headers cannot be read: %w", err)
	}

	r.addMemory(keep.Memory)
	r.addBorrowed(keep.Memory)
	if r.dropped = skipOriginalCubins; len(ranges.Subtract(d.memory.Saved(), keep.Memory)) > 0 {
		r.dropped |= skipGlobalMemory
	}
	for i, s := range sections {
		if !s.kind.ofLane() {
			r.index[s.index] = uint32(len(r.core.Sections) + i + 1)
		}
	}
	for i := range sections {
		r.add(&sections[i])
	}
	if f.cutOff != "" && f.strings == nil {
		r.addStrings()
	}
	r.core.Sections = append(r.core.Sections, elfwriter.Section{
		Name: ".gpudbg", Type: elf.SectionType(shrinkRecord), Data: bytes.NewReader(d.memory.encodeRecord(keep.Origin)),
	})
	return r.core, nil
}

// addStrings stands in for those that a cut-off dump has lost. cuda-gdb needs each GPU's instruction set.
func (r *rewriter) addStrings() {
	f, strings := r.dump.file, make([]byte, 1<<10)
	devices, _ := f.readTable(nil, f.child(rowID{}, deviceTable))
	for at, entry := range devices.rows(len(r.dump.Snapshot.Agents)) {
		copy(strings[min(entry.u64(16), uint64(len(strings))):], r.dump.Snapshot.Agents[at.row].Arch)
	}
	r.core.Sections = append(r.core.Sections, elfwriter.Section{Name: ".strtab", Type: elf.SHT_STRTAB, Data: bytes.NewReader(strings)})
}

func (r *rewriter) chooseModules(keep Selection) {
	var kept []rowID
	for _, m := range r.dump.modules {
		if m.object.Image != nil && (m.launched || keep.Code(m.object)) {
			if kept = append(kept, m.at); !keep.WholeCode {
				r.trimmed[m.at] = m.trimmed()
			}
		}
	}
	slices.SortFunc(kept, func(a, b rowID) int { return int(a.row) - int(b.row) })
	counts := map[uint32]uint32{}
	for _, at := range kept {
		r.rows[at] = counts[at.table]
		counts[at.table]++
	}
}

func (r *rewriter) keeps(s *section) bool {
	if r.shown != nil && (r.hidden[s.parent] || s.kind.ofLane() && r.hidden[rowID{table: s.parent.table}]) {
		return false
	}
	if (s.kind == warpTable || s.kind == sharedMemory) && r.shown != nil && (r.shown.block == nil || s.parent != r.shown.block.at) {
		return false
	}
	switch s.kind {
	case globalMemorySection, managedMemorySection, originalCubin, shrinkRecord, packedDump:
		return false
	case relocatedCubin:
		_, kept := r.rows[s.parent]
		return kept
	case sharedMemory, uniformRegisters, uniformPredicates, convergenceMasks:
		if r.brief[s.parent] {
			return false
		}
	case laneRegisters, lanePredicates, localMemory, callerTable:
		if r.brief[rowID{table: s.parent.table}] && (s.kind != callerTable || s.size == 0) {
			return false
		}
	}
	return r.dump.file.holds(s.offset, s.size)
}

func (r *rewriter) contents(offset, size uint64) elfwriter.Data {
	return io.NewSectionReader(r.dump.file.reader, int64(offset), int64(size))
}

func (r *rewriter) addMemory(keep []wave.Range) {
	for _, s := range r.dump.memory.saved {
		first, _ := slices.BinarySearchFunc(keep, s.address, func(r wave.Range, start wave.Address) int {
			if r.End <= start {
				return -1
			}
			return 1
		})
		for _, wanted := range keep[first:] {
			part := wanted.Intersect(s.addresses())
			if wanted.Start >= s.addresses().End || !r.dump.file.holds(s.offset, s.size) {
				break
			}
			name := ".cudbg.global"
			if s.kind == managedMemorySection {
				name = ".cudbg.managed"
			}
			r.core.Sections = append(r.core.Sections, elfwriter.Section{
				Name: fmt.Sprintf("%s.%d", name, len(r.core.Sections)), Type: elf.SectionType(s.kind), Flags: elf.SHF_ALLOC,
				Address: uint64(part.Start), Data: r.contents(s.offset+uint64(part.Start-s.address), part.Size()),
			})
		}
	}
}

func (r *rewriter) add(s *section) {
	name := elfread.String(r.names, uint64(s.name))
	out := elfwriter.Section{
		Name: string(name[:min(len(name), 256)]), Type: elf.SectionType(s.kind), Flags: elf.SHF_ALLOC, Address: uint64(s.address),
		Link: r.index[s.parent.table], Info: s.parent.row, EntrySize: uint64(s.entrySize), Data: r.contents(s.offset, s.size),
	}
	if r.shown != nil {
		r.shown.rewrite(r.dump.file, s, &out)
	}
	switch s.kind {
	case stringTable:
		out.Flags = 0
	case relocatedCubin:
		if out.Info = r.rows[s.parent]; r.trimmed[s.parent] != nil {
			out.Data = bytes.NewReader(r.trimmed[s.parent])
		}
	case moduleTable:
		var kept []byte
		modules, _ := r.dump.file.readTable(nil, s)
		for at, entry := range modules.rows(maxModules) {
			if _, ok := r.rows[at]; ok {
				kept = append(kept, entry...)
			}
		}
		out.Data = bytes.NewReader(kept)
	case metadata:
		// Any other reader must not take the memory that is here for all that there was.
		if data, _ := r.dump.file.contents(s, maxRowSize); row(data).has(metadataFlags, 4) {
			binary.LittleEndian.PutUint32(data[metadataFlags:], uint32(r.dump.skipped|r.dropped))
			out.Data = bytes.NewReader(data)
		}
	}
	r.core.Sections = append(r.core.Sections, out)
}

// ConstantBanks returns where the launched kernels' constants lie in global memory.
func (d *Dump) ConstantBanks() []wave.Range {
	var banks []wave.Range
	for _, g := range d.grids {
		for _, bank := range g.banks {
			banks = append(banks, bank)
		}
	}
	return banks
}
