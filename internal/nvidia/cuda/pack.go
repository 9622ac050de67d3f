package cuda

import (
	"bytes"
	"cmp"
	"debug/elf"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/klauspost/compress/zstd"

	"gpudbg/elfwriter"
	"gpudbg/wave"
)

// In the driver's format the bare PCs of a full GPU's lanes take 16 MiB, and cuda-gdb reads
// no compression. So a large dump goes, compressed, into one section of a small one. We read
// the inner dump, and cuda-gdb the outer, which lists only the block that is to blame.
const (
	worthPacking = 1 << 20
	maxPacked    = 256 << 20
	// outerDetail is the room in the outer dump for registers and local memory.
	outerDetail = 512 << 10
	zstdMagic   = "\x28\xb5\x2f\xfd"
)

// view is what the outer dump shows.
type view struct {
	// block is nil if there is none.
	block    *block
	detailed map[*warp]bool
}

// Pack returns a shrunk dump in two layers if it is large, or if its fault outlived
// its warp, at which cuda-gdb 13.2 crashes. Any other comes back as it is. blamed may be nil.
func (d *Dump) Pack(shrunk *elfwriter.Core, keep Selection, blamed *wave.Wave) (*elfwriter.Core, error) {
	var size int64
	for _, s := range shrunk.Sections {
		size += s.Data.Size() + sectionCost
	}
	orphaned := slices.ContainsFunc(d.Snapshot.Queues, func(q *wave.Queue) bool { return q.Orphan != nil })
	if size > maxPacked || size < worthPacking && !orphaned {
		return shrunk, nil
	}
	// These many names end in the section's place in the tree, which the links give too.
	for i := range shrunk.Sections {
		if s := &shrunk.Sections[i]; sectionType(s.Type).ofLane() || sectionType(s.Type) == laneTable {
			s.Name, _, _ = strings.Cut(s.Name, ".dev")
		}
	}
	plain := bytes.NewBuffer(make([]byte, 0, size))
	if _, err := shrunk.WriteTo(plain); err != nil {
		return nil, err
	}
	// The outer dump is made from the inner, which has far fewer sections to go through than the driver's.
	inner, err := Open(bytes.NewReader(plain.Bytes()), int64(plain.Len()))
	if err != nil {
		return nil, err
	}
	detailed := map[*wave.Workgroup]bool{}
	for i, w := range inner.Snapshot.Waves[:min(len(inner.Snapshot.Waves), len(d.Snapshot.Waves))] {
		if detailed[w.Workgroup] = keep.Detail(d.Snapshot.Waves[i].Workgroup); blamed == d.Snapshot.Waves[i] || i == 0 {
			keep.shown = viewOf(w)
		}
	}
	keep.shown, keep.Code = cmp.Or(keep.shown, &view{}), func(*wave.CodeObject) bool { return true }
	keep.Detail = func(block *wave.Workgroup) bool { return detailed[block] }
	encoder, _ := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1)) // the options are valid
	packed := encoder.EncodeAll(fold(bytes.Clone(plain.Bytes())), nil)
	outer, err := inner.Shrink(keep)
	if err == nil {
		outer.Sections = append(outer.Sections, elfwriter.Section{Name: ".gpudbg.packed", Type: elf.SectionType(packedDump), Data: bytes.NewReader(packed)})
	}
	return outer, err
}

// sectionCost is about what a section's header and name take.
const sectionCost = 112

// viewOf shows a warp's block, with the details of that warp and of as many others as there is room for.
func viewOf(blamed *wave.Wave) *view {
	v := &view{block: blamed.Source.(*warp).block, detailed: map[*warp]bool{}}
	var used uint64
	for _, w := range append([]*wave.Wave{blamed}, blamed.Workgroup.Waves...) {
		source := w.Source.(*warp)
		if v.detailed[source] {
			continue
		}
		_, sections, _ := source.laneRows(true)
		for _, s := range sections {
			used += s.size + sectionCost
		}
		v.detailed[source] = w == blamed || used <= outerDetail
	}
	return v
}

// rewrite leaves the other blocks, and their SMs' exceptions, out of a section.
func (v *view) rewrite(f *file, s *section, out *elfwriter.Section) {
	switch s.kind {
	case warpTable, sharedMemory:
		out.Info = 0
	case blockTable:
		if out.Data = bytes.NewReader(nil); v.block != nil && v.block.at.table == s.index {
			blocks, _ := f.readTable(nil, s)
			out.Data = bytes.NewReader(blocks.data[int(v.block.at.row)*blocks.rowSize:][:blocks.rowSize])
		}
	case smTable:
		sms, _ := f.readTable(nil, s)
		for at, entry := range sms.rows(maxSMs) {
			blocks := f.child(at, blockTable)
			if v.block == nil || blocks == nil || blocks.index != v.block.at.table || !v.hasFault() {
				clear(entry[8:])
			}
		}
		out.Data = bytes.NewReader(sms.data)
	}
}

func (v *view) hasFault() bool {
	for w := range v.detailed {
		if w.Stop != nil {
			return true
		}
	}
	return false
}

// unpack returns the inner dump, or nil if there is none.
func (f *file) unpack() (*file, error) {
	s := f.child(rowID{}, packedDump)
	if s == nil {
		return nil, nil
	}
	packed, err := f.contents(s, maxPacked)
	if err != nil {
		return nil, err
	}
	decoder, _ := zstd.NewReader(nil, zstd.WithDecoderMaxMemory(maxPacked), zstd.WithDecoderConcurrency(1)) // the options are valid
	defer decoder.Close()
	data, err := decoder.DecodeAll(packed, nil)
	// A section that was salvaged goes on after its frame.
	if err != nil && (len(data) == 0 || !errors.Is(err, zstd.ErrMagicMismatch)) {
		return nil, fmt.Errorf("zstd: %w", err)
	}
	if data, err = unfold(data); err != nil {
		return nil, err
	}
	return openFile(bytes.NewReader(data), int64(len(data)))
}
