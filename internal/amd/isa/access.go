package isa

import "gpudbg/wave"

// Addressing says how the parts of an [Access] make an address.
type Addressing uint8

// The ways to form an address. An absent part counts as zero.
const (
	// GlobalAddress is Base + Vector + Offset in global memory. Vector has 64
	// bits if Base is absent, and is otherwise an unsigned 32-bit offset.
	GlobalAddress Addressing = iota
	// GenericAddress is Vector + Offset, which may lie in the LDS or scratch aperture.
	GenericAddress
	// ScratchAddress is Base + Vector + Offset in the lane's private memory.
	ScratchAddress
	// LocalAddress is Vector + Offset in the workgroup's LDS.
	LocalAddress
	// ScalarAddress is Base + ScalarOffset + Offset in global memory, once for the wave.
	ScalarAddress
	// BufferAddress goes through the four-word descriptor in Base, which gives
	// a start, a stride and a bound. Vector holds an index, an offset or both.
	BufferAddress
	// ScalarBufferAddress is ScalarOffset + Offset in the buffer that Base describes.
	ScalarBufferAddress
	// OpaqueAddress is formed in a way that is not modelled: images, GDS and the like.
	OpaqueAddress
)

// Access describes an instruction's use of memory.
type Access struct {
	Kind       wave.AccessKind
	Addressing Addressing
	// Size is the number of bytes at each lane's address.
	Size int
	// Base and ScalarOffset are scalar; Vector differs from lane to lane.
	Base, ScalarOffset, Vector Operand
	// Offset is in bytes.
	Offset int32
	// Pair is true if Size more bytes are accessed at Offset2, as by ds_read2.
	Pair    bool
	Offset2 int32
	// HasIndex and HasOffset say what Vector holds for a buffer; the index comes first.
	HasIndex, HasOffset bool
	// Data and Data2 are what is stored or combined. Result receives what is
	// loaded, or an atomic's old value.
	Data, Data2, Result Operand
	// ToLDS is true for a load whose data goes to LDS and not to registers.
	ToLDS bool
}

// AddressRegs returns the registers that the address is made from.
func (a *Access) AddressRegs() RegSet {
	return a.Base.Regs().Union(a.ScalarOffset.Regs()).Union(a.Vector.Regs())
}

// IsScalar reports whether the access happens once for the wave, whatever the exec mask.
func (a *Access) IsScalar() bool {
	return a.Addressing == ScalarAddress || a.Addressing == ScalarBufferAddress
}
