package sass

import (
	"fmt"

	"gpudbg/wave"
)

// Bulk is a copy that one lane hands to the tensor memory accelerator.
type Bulk struct {
	// Kind is what it does to global memory, and empty if it stays in shared memory.
	Kind wave.AccessKind
	// Rank is the number of coordinates of a tile, and 0 for a plain run of bytes.
	Rank int
	// Irregular is true if the coordinates do not simply give a box's corner, as in im2col.
	Irregular bool

	// global holds the address of the bytes or of the tensor map.
	global, shared, size, coordinates Register
	first, second                     Register
}

// Bulk decodes such a copy. Its operands are two runs of uniform registers.
func (in Instruction) Bulk() (Bulk, bool) {
	if in.class() != bulk || in.version < hopper {
		return Bulk{}, false
	}
	first, second := in.uniformRegister(wideSource), in.uniformRegister(firstSource)
	b := Bulk{Kind: wave.Read, first: first, second: second, shared: first, global: second, size: in.uniformRegister(lastSource)}
	if in.op == opUTMAREDG || in.op == opUBLKRED {
		b.Kind = wave.Atomic
	}
	const toShared, fromShared = 73, 74
	switch in.op {
	case opUBLKCP, opUBLKRED:
		if !in.bit(toShared) {
			b.shared, b.global = second, first
		}
		if in.bit(toShared) && in.bit(fromShared) {
			b.Kind = ""
		} else if in.op == opUBLKCP && in.bit(fromShared) {
			b.Kind = wave.Write
		}
		return b, true
	case opUTMALDG:
		b.coordinates = first.plus(2) // after the barrier
	case opUTMAPF:
		b.coordinates, b.shared = first, Register{Uniform, zeroUniform}
	case opUTMASTG:
		b.coordinates, b.Kind = first.plus(1), wave.Write
	default:
		b.coordinates = first.plus(1)
	}
	b.Rank, b.Irregular = int(in.bits(79, 3))+1, in.bits(82, 2) != 0
	return b, true
}

func (b Bulk) operands() string {
	if b.Rank == 0 {
		return fmt.Sprintf(" [%v], [%v], %v", b.first, b.second, b.size)
	}
	return fmt.Sprintf(".%dD [%v], [%v]", b.Rank, b.first, b.second)
}

// Copy is the operands of a bulk copy, as one lane gave them.
type Copy struct {
	// Global is the address of the bytes, or of a tile's tensor map.
	Global, Shared wave.Optional[wave.Address]
	// Size is the length of a plain run of bytes.
	Size wave.Optional[int]
	// Corner is a tile's coordinates, innermost first; nil if one is unknown.
	Corner []int32
}

// Copy returns the operands of the instruction.
func (r *Recovery) Copy(b Bulk) Copy {
	address := func(v value) wave.Optional[wave.Address] {
		return wave.Optional[wave.Address]{Value: wave.Address(v.n), Known: v.ok}
	}
	c := Copy{Global: address(r.operand(r.at, b.global, true)), Shared: address(r.register(r.at, b.shared))}
	if b.Rank == 0 {
		// It counts units of 16 bytes, below the mask of a multicast.
		size := r.register(r.at, b.size)
		c.Size = wave.Optional[int]{Value: int(size.n&0xffff) * 16, Known: size.ok}
	}
	for i := range b.Rank {
		v := r.register(r.at, b.coordinates.plus(i))
		if !v.ok {
			c.Corner = nil
			break
		}
		c.Corner = append(c.Corner, int32(v.n))
	}
	return c
}
