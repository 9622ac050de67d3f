// Package sass reads as much of NVIDIA's machine code, from Volta on, as it takes
// to explain a stop: control flow, memory accesses, which registers an instruction
// writes, and the integer arithmetic that addresses are made of.
//
// It knows nothing of dumps. An instruction that it does not know is taken to
// write every register that it could. Tests check the encodings against nvdisasm,
// and the arithmetic against the registers in real dumps.
package sass

import "encoding/binary"

// Size is the length of every instruction.
const Size = 16

// Instruction is one encoded instruction.
type Instruction struct {
	low, high uint64
	// hopper is true from sm_90 on, which moved some fields.
	hopper bool
	// incomplete is true if an operand awaits a relocation.
	incomplete bool
}

// Decode returns the instruction at the start of code, which must hold one. version is 90 for sm_90.
func Decode(code []byte, version int) Instruction {
	return Instruction{low: binary.LittleEndian.Uint64(code), high: binary.LittleEndian.Uint64(code[8:]), hopper: version >= 90}
}

func (in Instruction) bits(first, count uint) uint64 {
	value := in.high >> (first - 64)
	if first < 64 {
		value = in.low>>first | in.high<<(64-first)
	}
	return value & (1<<count - 1)
}

func (in Instruction) bit(n uint) bool { return in.bits(n, 1) != 0 }

func (in Instruction) signed(first, count uint) int64 {
	return int64(in.bits(first, count)<<(64-count)) >> (64 - count)
}

// The fields that most instructions share, by first bit.
const (
	formField        = 9
	guardField       = 12
	destinationField = 16
	firstSource      = 24
	wideSource       = 32 // a register, a uniform register, a constant or 32 bits
	lastSource       = 64
	predicateOut     = 81
	secondOut        = 84
	predicateIn      = 87
	hasUniformBit    = 91
)

func (in Instruction) opcode() opcode { return opcode(in.bits(0, 9)) }

// Name returns the mnemonic without its modifiers, or "" for an unknown instruction.
func (in Instruction) Name() string { return opcodes[in.opcode()].name }

func (in Instruction) class() class { return opcodes[in.opcode()].class }

// uniform reports whether the instruction runs once for the warp, on uniform registers.
func (in Instruction) uniform() bool { return in.opcode()&0x180 == 0x080 && in.opcode() != opR2UR }

// File is a set of registers.
type File uint8

// The register files.
const (
	General File = iota
	Uniform
	Predicate
	UniformPredicate
)

// Register names a register.
type Register struct {
	File   File
	Number uint8
}

// The last register of each file is a constant: zero, or true.
const (
	zeroRegister  = 255
	zeroUniform   = 63
	truePredicate = 7
)

func (r Register) constant() bool {
	return r.Number == [...]uint8{zeroRegister, zeroUniform, truePredicate, truePredicate}[r.File]
}

// plus returns the nth register of the run that starts at r.
func (r Register) plus(n int) Register {
	if !r.constant() {
		r.Number += uint8(n)
	}
	return r
}

// register reads a register field, which is a uniform one in a uniform instruction.
func (in Instruction) register(field uint) Register {
	if in.uniform() {
		return in.uniformRegister(field)
	}
	return Register{General, uint8(in.bits(field, 8))}
}

func (in Instruction) uniformRegister(field uint) Register {
	return Register{Uniform, uint8(in.bits(field, 6))}
}

func (in Instruction) predicate(field uint) Register {
	if in.uniform() {
		return Register{UniformPredicate, uint8(in.bits(field, 3))}
	}
	return Register{Predicate, uint8(in.bits(field, 3))}
}

// always reports whether a predicate field, with the negation bit after it, is the constant true.
func (in Instruction) always(field uint) bool { return in.bits(field, 4) == truePredicate }

// registerSet is a set of registers of all files.
type registerSet [6]uint64

var allRegisters = registerSet{^uint64(0), ^uint64(0), ^uint64(0), ^uint64(0), ^uint64(0), ^uint64(0)}

func (r Register) index() int { return [...]int{0, 256, 320, 328}[r.File] + int(r.Number) }

func (s *registerSet) has(r Register) bool {
	return !r.constant() && s[r.index()/64]>>(r.index()%64)&1 != 0
}

func (s *registerSet) add(first Register, count int) {
	for r := first; count > 0 && !r.constant(); r, count = r.plus(1), count-1 {
		s[r.index()/64] |= 1 << (r.index() % 64)
	}
}

func (s *registerSet) merge(other registerSet) {
	for i := range s {
		s[i] |= other[i]
	}
}

func (in Instruction) destination() Register {
	if in.class() == toUniform {
		return in.uniformRegister(destinationField)
	}
	return in.register(destinationField)
}

// writes returns every register that the instruction may write.
func (in Instruction) writes() registerSet {
	var set registerSet
	info := opcodes[in.opcode()]
	switch {
	case info.class == call || info.class == unknown:
		return allRegisters
	case info.results == sized:
		set.add(in.destination(), max(in.accessSize()/4, 1))
	default:
		set.add(in.destination(), int(info.results))
	}
	if info.predicates > 0 {
		set.add(in.predicate(predicateOut), 1)
	}
	if info.predicates > 1 {
		set.add(in.predicate(secondOut), 1)
	}
	if in.opcode() == opPLOP3 || in.opcode() == opSYNCS {
		// These can write uniform predicates too.
		set.add(Register{UniformPredicate, 0}, truePredicate)
	}
	return set
}
