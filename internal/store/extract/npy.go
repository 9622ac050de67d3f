package extract

import (
	"encoding/binary"
	"fmt"
	"math/bits"
	"slices"
	"strings"
)

// elementType is a type of array element, under both of its usual names.
type elementType struct {
	name, short string
	size        uint64
	// descr is NumPy's code for what is written.
	descr string
}

const bfloat16 = "bfloat16"

var elementTypes = []elementType{
	{"uint8", "u8", 1, "|u1"}, {"int8", "i8", 1, "|i1"}, {"bool", "bool", 1, "|b1"},
	{"uint16", "u16", 2, "<u2"}, {"int16", "i16", 2, "<i2"},
	{"uint32", "u32", 4, "<u4"}, {"int32", "i32", 4, "<i4"},
	{"uint64", "u64", 8, "<u8"}, {"int64", "i64", 8, "<i8"},
	{"float16", "f16", 2, "<f2"}, {"float32", "f32", 4, "<f4"}, {"float64", "f64", 8, "<f8"},
	// NumPy has no bfloat16, and float32 holds it exactly.
	{bfloat16, "bf16", 2, "<f4"},
}

// Array is how to write bytes as a NumPy .npy file.
type Array struct {
	element elementType
	shape   []uint
}

// NewArray checks an element type such as "float32" or "f32". With no shape the array is flat.
func NewArray(dtype string, shape []uint) (*Array, error) {
	i := slices.IndexFunc(elementTypes, func(t elementType) bool { return t.name == dtype || t.short == dtype })
	if i < 0 {
		var names []string
		for _, t := range elementTypes {
			names = append(names, t.name)
		}
		return nil, fmt.Errorf("no element type is called %q: there are %s", dtype, strings.Join(names, ", "))
	}
	a := &Array{elementTypes[i], shape}
	const mostDimensions = 32
	if len(shape) > mostDimensions || len(shape) > 0 && a.size() == 0 {
		return nil, fmt.Errorf("the shape %v is empty or too large", shape)
	}
	return a, nil
}

// size is the bytes that the shape covers, or 0.
func (a *Array) size() uint64 {
	if len(a.shape) == 0 {
		return 0
	}
	size := a.element.size
	for _, n := range a.shape {
		var overflow uint64
		if overflow, size = bits.Mul64(size, uint64(n)); overflow != 0 {
			return 0
		}
	}
	return size
}

func (a *Array) header(size uint64) ([]byte, error) {
	shape := a.shape
	switch {
	case size%a.element.size != 0:
		return nil, fmt.Errorf("%d bytes are not a whole number of %s", size, a.element.name)
	case len(shape) == 0:
		shape = []uint{uint(size / a.element.size)}
	case a.size() != size:
		return nil, fmt.Errorf("the shape %v of %s takes %d bytes, not %d", shape, a.element.name, a.size(), size)
	}
	var dimensions strings.Builder
	for _, n := range shape {
		fmt.Fprintf(&dimensions, "%d,", n)
	}
	const magic, alignment = "\x93NUMPY\x01\x00", 64
	text := fmt.Sprintf("{'descr': '%s', 'fortran_order': False, 'shape': (%s), }", a.element.descr, &dimensions)
	text += strings.Repeat(" ", alignment-1-(len(magic)+2+len(text))%alignment) + "\n"
	return append(binary.LittleEndian.AppendUint16([]byte(magic), uint16(len(text))), text...), nil
}

func (a *Array) convert(chunk []byte) []byte {
	if a.element.name != bfloat16 {
		return chunk
	}
	wide := make([]byte, 0, 2*len(chunk))
	for pair := range slices.Chunk(chunk, 2) {
		wide = append(wide, 0, 0, pair[0], pair[1])
	}
	return wide
}
