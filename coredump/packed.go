package coredump

import (
	"bytes"
	"cmp"
	"debug/elf"
	"errors"
	"slices"

	"gpudbg/internal/store/corefile"
	"gpudbg/internal/store/unpack"
	"gpudbg/wave"
)

const (
	// smallBlock is that from which the runtime carves code, kernel arguments and signals.
	smallBlock = 2 << 20
	// largeMapping is above a queue's save area and the arenas of malloc, which are read all over.
	largeMapping = 256 << 20
	// cudaState is ample for what follows global memory in an NVIDIA dump: the code and the warps.
	cudaState = 1 << 30
)

// planUnpacking refuses to unpack what is no core, or more than its headers describe.
// It also says where the buffers are, which make nearly all of a real dump and which few commands read.
func planUnpacking(head []byte) (plan unpack.Plan, err error) {
	header, err := corefile.ParseHeader(head)
	if err != nil {
		return plan, err
	}
	r := bytes.NewReader(head)
	if isCUDA(r) {
		// Its sections, which hold everything, are listed last.
		return unpack.Plan{Bulk: []unpack.Span{{End: int64(min(header.Shoff, unpack.MaxSize)) - cudaState}}}, nil
	}
	d := new(description)
	if d.headers, err = corefile.ReadHeaders(r); errors.Is(err, corefile.ErrBadHeader) {
		return plan, err
	} else if err != nil {
		return plan, nil //nolint:nilerr // headers longer than head are checked once unpacked
	}
	var landmarks []wave.Address
	if d.readNotes(r, r.Size()) == nil && d.note != nil {
		landmarks = slices.Sorted(slices.Values(d.note.Landmarks()))
	}
	for _, s := range d.headers.Loads {
		next, _ := slices.BinarySearch(landmarks, s.Start)
		// The CPU cannot write to scratch, which has the stacks.
		isBuffer := s.FromRuntime && s.Size > smallBlock && s.Flags&elf.PF_W != 0 || s.Size > largeMapping
		if isBuffer && (next == len(landmarks) || !s.Contains(landmarks[next])) {
			plan.Bulk = append(plan.Bulk, unpack.Span{Start: s.Offset, End: s.Offset + s.Size})
		}
	}
	slices.SortFunc(plan.Bulk, func(a, b unpack.Span) int { return cmp.Compare(a.End, b.End) })
	plan.Size = d.headers.Length()
	return plan, nil
}
