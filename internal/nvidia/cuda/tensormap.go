package cuda

import (
	"fmt"
	"slices"
	"strings"

	"gpudbg/internal/base/terminal"
	"gpudbg/wave"
)

// tensorMap is a CUtensorMap: the tensor of which the tensor memory accelerator copies boxes.
// NVIDIA calls it opaque. The fields are where its assembler puts them for PTX's tensormap.replace.
type tensorMap struct {
	base    wave.Address
	element elementType
	// sizes and box count elements and strides bytes, innermost first.
	sizes, strides, box []uint64
	// interleaved is true of a layout for which the strides do not give an element's address.
	interleaved bool
}

const (
	tensorMapSize      = 128
	tensorMapAlignment = 64
)

type elementType struct {
	name string
	size uint64
}

// elementTypes lacks the packed types, of 4 and 6 bits.
var elementTypes = [16]elementType{
	{"uint8", 1}, {"uint16", 2}, {"uint32", 4}, {"int32", 4}, {"uint64", 8}, {"int64", 8},
	{"float16", 2}, {"float32", 4}, {"float32", 4}, {"float64", 8}, {"bfloat16", 2},
}

// decodeTensorMap fails for bytes that the driver cannot have made.
func decodeTensorMap(data row) (m tensorMap, ok bool) {
	const flagsAt, stridesAt, strideTopsAt, sizesAt, boxAt, maxRank, unit = 8, 12, 28, 32, 55, 5, 16
	flags := data.u32(flagsAt)
	m = tensorMap{base: data.address(0), element: elementTypes[flags>>7&0xf], interleaved: flags>>11&3 != 0}
	rank := int(flags>>4&7) + 1
	if len(data) < tensorMapAlignment || rank > maxRank || m.element.size == 0 || m.base%unit != 0 || m.base < lowestAddress || m.base > highestAddress {
		return m, false
	}
	for axis := range maxRank {
		size, box, stride := uint64(data.u32(sizesAt+4*axis))+1, uint64(data[boxAt+axis])+1, m.element.size
		if axis > 0 {
			stride = unit * (uint64(data.u32(strideTopsAt)>>(4*(axis-1))&0xf)<<32 | uint64(data.u32(stridesAt+4*(axis-1))))
		}
		if axis < rank {
			m.sizes, m.strides, m.box = append(m.sizes, size), append(m.strides, stride), append(m.box, box)
		} else if size != 1 || box != 1 {
			return m, false
		}
	}
	return m, m.interleaved || m.box[0]*m.element.size%unit == 0
}

// span returns the first and the last byte that a copy of the box at a corner touches.
// What lies outside the tensor's sizes is not touched, so there may be none.
func (m tensorMap) span(corner []int32) (first, last wave.Address, ok bool) {
	first, last = m.base, m.base+wave.Address(m.element.size)-1
	for axis, at := range corner {
		low, high := max(int64(at), 0), min(int64(at)+int64(m.box[axis]), int64(m.sizes[axis]))-1
		if low > high {
			return 0, 0, false
		}
		first, last = first+wave.Address(uint64(low)*m.strides[axis]), last+wave.Address(uint64(high)*m.strides[axis])
	}
	return first, last, true
}

// String gives the sizes outermost first, as a tensor's shape is written.
func (m tensorMap) String() string {
	return fmt.Sprintf("%s %s over %s, in boxes of %s", m.element.name, shape(m.sizes), terminal.Size(m.extent()), shape(m.box))
}

func (m tensorMap) extent() uint64 {
	_, last, _ := tensorMap{m.base, m.element, m.sizes, m.strides, m.sizes, false}.span(make([]int32, len(m.sizes)))
	return uint64(last-m.base) + 1
}

func shape[T int32 | uint64](innermostFirst []T) string {
	var parts []string
	for _, n := range slices.Backward(innermostFirst) {
		parts = append(parts, fmt.Sprint(n))
	}
	return "[" + strings.Join(parts, ", ") + "]"
}
