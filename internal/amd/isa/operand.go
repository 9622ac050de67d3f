package isa

import (
	"cmp"
	"iter"
	"math/bits"
	"strconv"
)

// Reg is one 32-bit register, or SCC. The numbering is the same on every GPU.
type Reg uint16

// The registers. A numbered one is its file's first plus its number: V0 + 7.
const (
	S0 Reg = 0
	// FlatScratchLo and FlatScratchHi exist on gfx9; later they are s102 and s103.
	FlatScratchLo Reg = 102
	FlatScratchHi Reg = 103
	VCCLo         Reg = 106
	VCCHi         Reg = 107
	TTMP0         Reg = 108
	M0            Reg = 124
	ExecLo        Reg = 126
	ExecHi        Reg = 127
	SCC           Reg = 128
	V0            Reg = 256
	A0            Reg = 512
	// RegLimit is above every register.
	RegLimit Reg = 768
)

// IsVector reports whether each lane has its own value of r.
func (r Reg) IsVector() bool { return r >= V0 }

// String returns the assembler's name for r, such as "s4", "vcc_lo" or "a17".
func (r Reg) String() string {
	switch {
	case r >= A0:
		return "a" + strconv.Itoa(int(r-A0))
	case r >= V0:
		return "v" + strconv.Itoa(int(r-V0))
	case r < VCCLo:
		return "s" + strconv.Itoa(int(r))
	case r >= TTMP0 && r < M0:
		return "ttmp" + strconv.Itoa(int(r-TTMP0))
	}
	return cmp.Or(regNames[r], "null")
}

var regNames = [V0]string{VCCLo: "vcc_lo", VCCHi: "vcc_hi", M0: "m0", ExecLo: "exec_lo", ExecHi: "exec_hi", SCC: "scc"}

// RegSet is a set of registers. The zero value is empty.
type RegSet [RegLimit / 64]uint64

// Add puts count registers, from first on, in the set.
func (s *RegSet) Add(first Reg, count int) {
	for r := first; r < first+Reg(count) && r < RegLimit; r++ {
		s[r/64] |= 1 << (r % 64)
	}
}

// Has reports whether r is in the set.
func (s RegSet) Has(r Reg) bool { return r < RegLimit && s[r/64]>>(r%64)&1 != 0 }

// Union returns the registers that are in either set.
func (s RegSet) Union(other RegSet) RegSet {
	for i := range s {
		s[i] |= other[i]
	}
	return s
}

// Overlaps reports whether a register is in both sets.
func (s RegSet) Overlaps(other RegSet) bool {
	for i := range s {
		if s[i]&other[i] != 0 {
			return true
		}
	}
	return false
}

// All yields the registers in rising order.
func (s RegSet) All() iter.Seq[Reg] {
	return func(yield func(Reg) bool) {
		for i, word := range s {
			for ; word != 0; word &= word - 1 {
				if !yield(Reg(i*64 + bits.TrailingZeros64(word))) {
					return
				}
			}
		}
	}
}

// OperandKind says where an operand's value comes from.
type OperandKind uint8

// The kinds of operand.
const (
	// Absent is an operand that the instruction does not have, or that is "off".
	Absent OperandKind = iota
	// Register is Count registers from Reg on.
	Register
	// Integer is a small constant; Value holds it sign-extended.
	Integer
	// Float is a constant such as 0.5, in whatever width the instruction reads.
	// Value holds its bits as a float64.
	Float
	// Literal is the 32 bits in Value, which follow the instruction.
	Literal
	// Null reads as zero and drops what is written.
	Null
	// Special is a value that the hardware supplies; Value is a SpecialSource.
	Special
)

// SpecialSource names a read-only value of the hardware.
type SpecialSource uint8

// The special sources, as encoded.
const (
	SharedBase   SpecialSource = 235
	SharedLimit  SpecialSource = 236
	PrivateBase  SpecialSource = 237
	PrivateLimit SpecialSource = 238
	VCCIsZero    SpecialSource = 251
	ExecIsZero   SpecialSource = 252
	SCCValue     SpecialSource = 253
)

// Part is a piece of a 32-bit register.
type Part uint8

// The parts.
const (
	Whole Part = iota
	Byte0
	Byte1
	Byte2
	Byte3
	LowHalf
	HighHalf
)

// Operand is one source or destination.
type Operand struct {
	Kind OperandKind
	// Count is the width in 32-bit words, for constants too.
	Count uint8
	Reg   Reg
	// Part is the piece that is read or written; SignExtend says how SDWA widens it.
	Part       Part
	SignExtend bool
	// Abs and then Neg apply to a float source.
	Abs, Neg bool
	Value    uint64
}

// Regs returns the registers that the operand names; none if it is no Register.
func (o Operand) Regs() RegSet {
	var set RegSet
	if o.Kind == Register {
		set.Add(o.Reg, int(o.Count))
	}
	return set
}

// IsVector reports whether the operand has a value of its own in each lane.
func (o Operand) IsVector() bool { return o.Kind == Register && o.Reg.IsVector() }
