package shrink

import (
	"cmp"
	"encoding/binary"
	"slices"

	"gpudbg/coredump"
	"gpudbg/internal/base/ranges"
	"gpudbg/internal/diagnose"
	"gpudbg/wave"
)

// buffer is a mapping that an argument points into.
type buffer struct {
	wave.Range
	// pointers are the arguments that lead into it.
	pointers []wave.Address
}

// keepBuffers returns what the blamed dispatch points into. Small buffers are kept
// whole; the others share what room is left, each from its pointers on.
func (p *Plan) keepBuffers(memory wave.Memory, maxSize int64) (keep []wave.Range) {
	buffers := p.buffers(memory.Map())
	slices.SortFunc(buffers, func(a, b buffer) int { return cmp.Compare(a.Size(), b.Size()) })
	room := uint64(cmp.Or(maxSize, DefaultMaxSize))
	p.Origin.Dropped = slices.Clone(p.Origin.Dropped)
	for i, b := range buffers {
		kept := []wave.Range{b.Range}
		if share := room / uint64(len(buffers)-i); b.Size() > share {
			kept = nil
			for _, pointer := range b.pointers {
				kept = append(kept, wave.RangeOf(pointer, share/uint64(len(b.pointers))).Intersect(b.Range))
			}
			kept = ranges.Union(kept)
			available := coredump.Readable(memory, []wave.Range{b.Range})
			p.Origin.Dropped = append(p.Origin.Dropped, ranges.Subtract(available, kept)...)
		}
		keep, room = append(keep, kept...), room-ranges.Size(kept)
	}
	return keep
}

func (p *Plan) buffers(memoryMap *wave.MemoryMap) (buffers []buffer) {
	w := p.Verdict.Wave
	if w == nil || w.Dispatch == nil {
		return nil
	}
	kernargs, _ := p.Table.Kernargs(w.Dispatch) // the bytes that lead still hold pointers
	for _, pointer := range pointersIn(p.Verdict.KernelArgs, kernargs) {
		mapping, ok := memoryMap.Find(pointer)
		if !ok || mapping.Kind == wave.ReservedMemory {
			continue
		}
		i := slices.IndexFunc(buffers, func(b buffer) bool { return b.End == mapping.End })
		if i < 0 {
			i, buffers = len(buffers), append(buffers, buffer{Range: mapping.Range})
			if mapping.Kind != wave.DeviceMemory {
				buffers[i].Start = pointer // the mapping may be the whole heap
			}
		}
		buffers[i].Start, buffers[i].pointers = min(buffers[i].Start, pointer), append(buffers[i].pointers, pointer)
	}
	return buffers
}

func pointersIn(args []diagnose.Argument, kernargs []byte) (pointers []wave.Address) {
	const pointerSize = 8
	for _, arg := range args {
		if arg.Memory != nil && arg.Size == pointerSize && arg.Offset >= 0 && arg.Offset+pointerSize <= len(kernargs) {
			pointers = append(pointers, wave.Address(binary.LittleEndian.Uint64(kernargs[arg.Offset:])))
		}
		pointers = append(pointers, pointersIn(arg.Fields, kernargs)...)
	}
	return pointers
}
