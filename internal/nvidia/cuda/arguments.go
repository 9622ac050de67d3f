package cuda

import (
	"slices"

	"gpudbg/internal/diagnose/finding"
	"gpudbg/wave"
)

// Fields implements [finding.ArgumentReader]. The unused parts of a struct hold what the
// CPU's stack did, pointers of its own among it, so only those into the GPU's memory count.
func (r *reader) Fields(d *wave.Dispatch, offset, size int) (fields []finding.Field) {
	const (
		// allocators align their blocks at least so, and put them near the kernel's code.
		aligned, nearCode = 512, 1 << 38
		nearBuffer        = 16 * blockSize
		largestTensor     = 1 << 40
	)
	dump := DumpOf(r.Table.Snapshot())
	if dump == nil {
		return nil
	}
	m, data := dump.memory, row(d.Kernargs[:offset+size])
	var likely []wave.Address
	for at := (offset + 7) &^ 7; data.has(at, 8); at += 8 {
		if value := data.address(at); value%aligned == 0 && distance(value, d.KernelEntry.Value) < nearCode && value>>32 != 0 && uint32(value) != 0 {
			likely = append(likely, value)
		}
	}
	for at := (offset + 7) &^ 7; data.has(at, 8); at += 8 {
		if tensor, ok := decodeTensorMap(data[at:]); ok && data.has(at, tensorMapSize) && (at-offset)%tensorMapAlignment == 0 &&
			tensor.base>>32 != 0 && tensor.extent() < largestTensor {
			fields = append(fields, finding.Field{Offset: at, Type: "tensor map", Detail: tensor.String()})
			at += tensorMapSize - 8
			continue
		}
		value := data.address(at)
		_, listed := m.known.Find(value)
		mapping, reserved := m.host.Find(value)
		near := slices.ContainsFunc(likely, func(buffer wave.Address) bool { return distance(value, buffer) < nearBuffer })
		if listed || near && mapping.Kind != wave.HostMemory || reserved && mapping.Kind != wave.HostMemory && uint32(value) > lowestAddress && value%2 == 0 {
			fields = append(fields, finding.Field{Offset: at})
		}
	}
	return fields
}

func distance(a, b wave.Address) uint64 { return uint64(max(a, b) - min(a, b)) }
