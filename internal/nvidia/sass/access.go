package sass

import (
	"fmt"
	"strings"

	"gpudbg/wave"
)

// Access is how an instruction touches memory.
type Access struct {
	Kind  wave.AccessKind
	Space wave.Space
	// Size is the bytes for each lane, or 0 if unknown.
	Size int
	// Copy is true if it also writes shared memory, at an address not given here.
	Copy bool
	// Partial is true if some of the lanes that run it may not use their address.
	Partial bool

	// The address is base × scale + uniform + offset.
	base, uniform         Register
	wideBase, wideUniform bool
	scale                 uint64
	offset                int64
}

const sizeField = 73

// accessSize returns the bytes that a load, store or atomic moves for each lane.
func (in Instruction) accessSize() int {
	switch in.opcode() {
	case opLDSM, opSTSM:
		return 16
	case opSYNCS:
		return 8
	case opATOMF, opATOMGF, opREDF:
		// Vectors of two, four and eight halves of each kind, then of floats, then the double.
		return [16]int{4, 8, 16, 4, 8, 16, 0, 0, 0, 4, 8, 16, 4, 8, 16, 8}[in.bits(sizeField, 4)]
	}
	if in.class() == atomic && in.hopper {
		return [8]int{4, 4, 8, 8, 16}[in.bits(sizeField, 3)]
	}
	if in.class() == atomic {
		return [8]int{4, 4, 8, 4, 4, 8, 8, 0}[in.bits(sizeField, 3)]
	}
	return [8]int{1, 1, 2, 2, 4, 8, 16, 0}[in.bits(sizeField, 3)]
}

func (in Instruction) space() wave.Space {
	switch in.opcode() {
	case opLDL, opSTL:
		return wave.PrivateLane
	case opLDS, opSTS, opATOMS, opATOMSCAS, opLDSM, opSTSM, opSYNCS:
		return wave.Local
	case opLD, opST, opATOM, opATOMCAS, opATOMF:
		return wave.Generic
	}
	return wave.Global
}

// Access decodes a load, store or atomic. For a copy from global to shared
// memory it gives the read.
func (in Instruction) Access() (Access, bool) {
	a := Access{
		Space: in.space(), Size: in.accessSize(), scale: 1,
		base: in.register(firstSource), uniform: Register{Uniform, zeroUniform}, offset: in.signed(40, 24),
	}
	uniformField, descriptorBit, wideBit := uint(lastSource), uint(76), uint(90)
	switch in.class() {
	case load:
		a.Kind, uniformField = wave.Read, wideSource
	case store:
		a.Kind = wave.Write
	case atomic:
		a.Kind, descriptorBit = wave.Atomic, 71
		if in.opcode() != opRED && in.opcode() != opREDF {
			wideBit = 70
		}
	default:
		return Access{}, false
	}
	hasUniform := in.bit(hasUniformBit)
	switch {
	case in.opcode() == opLDGSTS:
		a.offset, a.wideBase, a.Copy, a.Partial = in.signed(32, 12), true, true, !in.always(predicateIn)
		if hasUniform && !in.bit(descriptorBit) {
			a.uniform, a.wideUniform, a.wideBase = in.uniformRegister(lastSource), true, in.bit(70)
		}
	case a.Space == wave.Local || a.Space == wave.PrivateLane:
		if a.Partial = in.opcode() == opLDSM || in.opcode() == opSTSM; hasUniform {
			a.uniform = in.uniformRegister(uniformField)
		}
		if op := in.opcode(); op == opLDS || op == opSTS || op == opATOMS || op == opATOMSCAS {
			a.scale = [4]uint64{1, 4, 8, 16}[in.bits(78, 2)]
		}
	case hasUniform && !in.bit(descriptorBit):
		a.uniform, a.wideUniform, a.wideBase = in.uniformRegister(uniformField), true, in.bit(wideBit)
	default:
		// A descriptor holds cache hints, and is no part of the address.
		a.wideBase = in.bit(72)
		if !hasUniform && (in.opcode() == opLD || in.opcode() == opST) {
			a.offset = in.signed(32, 32)
		}
	}
	return a, true
}

// TensorCopy reports whether the instruction copies a tile for the whole block,
// and what it does to global memory. Its address is in a descriptor that is not decoded.
func (in Instruction) TensorCopy() (name string, kind wave.AccessKind, ok bool) {
	switch {
	case in.hopper && in.opcode() == opUTMALDG:
		return "UTMALDG", wave.Read, true
	case in.hopper && in.opcode() == opUTMASTG:
		return "UTMASTG", wave.Write, true
	}
	return "", "", false
}

func (r Register) String() string {
	prefix := [...]string{"R", "UR", "P", "UP"}[r.File]
	if r.constant() {
		return prefix + [...]string{"Z", "Z", "T", "T"}[r.File]
	}
	return fmt.Sprint(prefix, r.Number)
}

// String returns the address operand, such as "[R2.64+0x10]".
func (a Access) String() string {
	var terms []string
	switch {
	case a.base.constant():
	case a.wideBase:
		terms = append(terms, a.base.String()+".64")
	case a.scale > 1:
		terms = append(terms, fmt.Sprintf("%v.X%d", a.base, a.scale))
	default:
		terms = append(terms, a.base.String())
	}
	if !a.uniform.constant() {
		terms = append(terms, a.uniform.String())
	}
	if len(terms) == 0 {
		return fmt.Sprintf("[%#x]", a.offset&(1<<24-1))
	}
	if a.offset != 0 {
		terms = append(terms, fmt.Sprintf("%#x", a.offset))
	}
	return "[" + strings.Join(terms, "+") + "]"
}

// String returns the guard and the mnemonic, and for an access its address and result.
func (in Instruction) String() string {
	text := in.Name()
	if text == "" {
		return ""
	}
	if !in.always(guardField) {
		text = "@" + strings.Repeat("!", int(in.bits(guardField+3, 1))) + in.predicate(guardField).String() + " " + text
	}
	a, ok := in.Access()
	if !ok {
		return text
	}
	if a.Size != 0 && a.Size != 4 {
		text += fmt.Sprint(".", 8*a.Size)
	}
	if opcodes[in.opcode()].results != 0 && in.opcode() != opSYNCS {
		text += " " + in.destination().String() + ","
	}
	return text + " " + a.String()
}
