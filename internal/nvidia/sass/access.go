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
	// Copy is true if it goes on to write shared memory: see [Instruction.Target].
	Copy bool
	// Padded is true of a copy whose addresses also hold how much of it is zeros.
	Padded bool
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
	case opLDG256, opSTG256:
		return 32
	case opSYNCS:
		return 8
	case opLDGSTS:
		if in.version >= blackwell {
			return [4]int{4, 8, 16}[in.bits(sizeField+1, 2)]
		}
	case opATOMF, opATOMGF, opREDF:
		// Vectors of two, four and eight halves of each kind, then of floats, then the double.
		return [16]int{4, 8, 16, 4, 8, 16, 0, 0, 0, 4, 8, 16, 4, 8, 16, 8}[in.bits(sizeField, 4)]
	}
	if in.class() == atomic && in.version >= hopper {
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
	case opLDS, opSTS, opATOMS, opATOMSCAS, opLDSM, opSTSM, opSYNCS, opSTAS, opREDAS:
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
		// A load can have a second guard.
		a.Partial = in.op == opLDG && in.bits(lastSource, 4) != 0 || in.op == opLDG256 && in.bits(predicateIn, 4) != 0
	case store:
		a.Kind = wave.Write
	case atomic:
		a.Kind = wave.Atomic
		switch reduces := in.op == opRED || in.op == opREDF; {
		case in.version < blackwell && reduces:
			descriptorBit = 71
		case in.version < blackwell:
			descriptorBit, wideBit = 71, 70
		case reduces:
			descriptorBit = 81
		case in.bit(hasUniformBit) && a.Space != wave.Local:
			if a.offset, wideBit = in.signed(40, 23), 63; in.op == opATOMF || in.op == opATOMGF {
				descriptorBit = 90
			}
		}
	default:
		return Access{}, false
	}
	hasUniform := in.bit(hasUniformBit)
	switch {
	case in.op == opLDGSTS:
		a.offset, a.wideBase, a.Copy, a.Padded = in.signed(32, 12), true, true, in.bit(82)
		if wideBit = 70; in.version >= blackwell {
			wideBit = 83
		}
		if hasUniform && in.form() == 7 && !in.bit(descriptorBit) {
			a.uniform, a.wideUniform, a.wideBase = in.uniformRegister(lastSource), true, in.bit(wideBit)
		}
	case in.op == opLDG256 || in.op == opSTG256:
		a.offset, a.wideBase = 32*in.signed(40, map[opcode]uint{opLDG256: 17, opSTG256: 19}[in.op]), in.bit(75)
		if !in.bit(descriptorBit) {
			a.uniform, a.wideUniform = in.uniformRegister(uniformField), true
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

// Target returns the write to shared memory of a copy from global memory.
func (in Instruction) Target() Access {
	a := Access{
		Kind: wave.Write, Space: wave.Local, Size: in.accessSize(), Padded: in.bit(82), scale: 1,
		base: in.register(destinationField), uniform: Register{Uniform, zeroUniform}, offset: in.signed(44, 20),
	}
	if in.bit(hasUniformBit) && in.form() != 7 {
		a.uniform = in.uniformRegister(lastSource)
	}
	return a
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
	if c, isBulk := in.Bulk(); isBulk {
		return text + c.operands()
	} else if !ok {
		return text
	}
	if a.Size != 0 && a.Size != 4 {
		text += fmt.Sprint(".", 8*a.Size)
	}
	if a.Copy {
		text += " " + in.Target().String() + ","
	} else if in.results() != 0 && in.op != opSYNCS {
		text += " " + in.destination().String() + ","
	}
	return text + " " + a.String()
}
