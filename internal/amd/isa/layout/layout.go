// Package layout says where the fields of AMD GPU instructions lie, for each
// encoding of each generation. The decoder and the generator of its opcode
// table share it. It knows no opcodes.
package layout

// Words holds the fixed part of an instruction.
type Words [3]uint32

// Field is a run of bits within one word. A field of no width does not exist, and reads as 0.
type Field struct{ Low, Width uint8 }

// Of returns the field's value.
func (f Field) Of(w *Words) uint32 { return w[f.Low/32] >> (f.Low % 32) & (1<<f.Width - 1) }

// Is reports whether the field is not zero.
func (f Field) Is(w *Words) bool { return f.Of(w) != 0 }

// Add adds to the field's value. The sum must fit.
func (f Field) Add(w *Words, n uint32) { w[f.Low/32] += n & (1<<f.Width - 1) << (f.Low % 32) }

// Slot is the role of a field that holds an operand.
type Slot uint8

// The slots.
const (
	Dst Slot = iota
	// Carry is the second, scalar result of a vector instruction.
	Carry
	Src0
	Src1
	Src2
	Address
	Base
	ScalarOffset
	NumSlots
)

// SlotLetters has the letter that stands for each slot in the opcode table.
const SlotLetters = "DCXYZABO"

// Slots places each operand.
type Slots [NumSlots]Field

// Kind names an encoding. It is the first column of the opcode table.
type Kind string

// The encodings.
const (
	SOP1    Kind = "sop1"
	SOP2    Kind = "sop2"
	SOPK    Kind = "sopk"
	SOPC    Kind = "sopc"
	SOPP    Kind = "sopp"
	SMEM    Kind = "smem"
	VOP1    Kind = "vop1"
	VOP2    Kind = "vop2"
	VOPC    Kind = "vopc"
	VOP3    Kind = "vop3"
	VOP3P   Kind = "vopp"
	VOPD    Kind = "vopd"
	DS      Kind = "locl"
	Flat    Kind = "flat"
	Scratch Kind = "scra"
	Global  Kind = "glob"
	MUBUF   Kind = "mbuf"
	MTBUF   Kind = "tbuf"
	Image   Kind = "imag"
	Export  Kind = "expo"
	// Interpolate covers the instructions that read a pixel's attributes.
	Interpolate Kind = "intp"
)

// Encoding is one way to lay an instruction out.
type Encoding struct {
	Kind Kind
	// An instruction has this encoding if its first word, under Mask, equals Match.
	Mask, Match uint32
	// Length counts words, without a literal or another extension.
	Length int
	// OpcodeHigh holds more bits above those of Opcode.
	Opcode, OpcodeHigh Field
	Slots              Slots
	Memory
}

// Memory holds the fields that only memory instructions have.
type Memory struct {
	Offset Field
	// Returns makes an atomic give back the old value.
	Returns Field
	// LDS sends loaded data to LDS. In a DS instruction it selects GDS.
	LDS Field
	// Accumulation puts the data in accumulation registers, on the GPUs that allow it.
	Accumulation Field
	// UsesVector, UsesIndex say that the address register supplies an offset, an index.
	UsesVector, UsesIndex Field
	// Status adds a word that tells whether the access failed.
	Status Field
	// Channels selects an image's components; MoreAddresses counts extra words of address registers.
	Channels, MoreAddresses Field
}

// OpcodeOf returns the instruction's opcode.
func (e *Encoding) OpcodeOf(w *Words) uint32 {
	return e.OpcodeHigh.Of(w)<<e.Opcode.Width | e.Opcode.Of(w)
}

// Find returns the encoding of an instruction that starts with the given word, or nil.
func Find(generation int, first uint32) *Encoding {
	for _, list := range [...][]Encoding{everywhere, specific(generation)} {
		for i := range list {
			if first&list[i].Mask == list[i].Match {
				return &list[i]
			}
		}
	}
	return nil
}

// All returns a generation's encodings.
func All(generation int) []Encoding {
	return append(append([]Encoding{}, everywhere...), specific(generation)...)
}

func specific(generation int) []Encoding {
	return [...][]Encoding{gfx9, gfx10, gfx11, gfx12}[generation-9]
}
