package finding

import (
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/wave"
)

// ProductReader is a [Reader] that knows the matrix products of its vendor's libraries.
type ProductReader interface {
	// Product returns nil for any other kernel.
	Product(kernel *symbols.Kernel, kernargs []byte) *MatrixProduct
}

// MatrixProduct is D = alpha A B + beta C.
type MatrixProduct struct {
	Description string
	Matrices    []Matrix
}

// Matrix is as it lies in memory, column by column. Strides count elements.
type Matrix struct {
	// Name is a letter, and Argument names the one that holds Address.
	Name, Argument, Type                                      string
	Address                                                   wave.Address
	ElementSize, Rows, Columns, Leading, Batches, BatchStride uint64
}

// Bytes returns the distance from the first element to the end of the last.
func (m Matrix) Bytes() uint64 {
	if m.Rows == 0 || m.Columns == 0 || m.Batches == 0 {
		return 0
	}
	return (m.Rows + (m.Columns-1)*m.Leading + (m.Batches-1)*m.BatchStride) * m.ElementSize
}
