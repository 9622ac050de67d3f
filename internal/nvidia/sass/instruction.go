// Package sass reads as much of NVIDIA's machine code, from Volta on, as it takes
// to explain a stop: control flow, memory accesses, which registers an instruction
// writes, and the integer arithmetic that addresses are made of.
//
// It knows nothing of dumps. An instruction that it does not know is taken to
// write every register that it could. Tests check the encodings against nvdisasm,
// and the arithmetic against the registers in real dumps.
package sass

import (
	"cmp"
	"encoding/binary"
	"iter"
	"math/bits"
)

// Size is the length of every instruction.
const Size = 16

// The GPUs that changed the encoding. sm_100 and sm_120 are both Blackwell.
const (
	hopper    = 90
	blackwell = 100
	sm120     = 120
)

// Instruction is one encoded instruction.
type Instruction struct {
	low, high uint64
	// version is 90 for sm_90.
	version uint16
	op      opcode
	// incomplete is true if an operand awaits a relocation.
	incomplete bool
}

// Decode returns the instruction at the start of code, which must hold one. version is 90 for sm_90.
func Decode(code []byte, version int) Instruction {
	in := Instruction{low: binary.LittleEndian.Uint64(code), high: binary.LittleEndian.Uint64(code[8:]), version: uint16(version)}
	if in.op = opcode(in.bits(0, 9)); version >= sm120 {
		in.op = cmp.Or(reusedOpcodes[in.op], in.op)
	}
	return in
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

func (in Instruction) opcode() opcode { return in.op }

// form says what kind of operand the wide field holds, or tells instructions with one opcode apart.
func (in Instruction) form() uint64 { return in.bits(formField, 3) }

// Name returns the mnemonic without its modifiers, or "" for an unknown instruction.
func (in Instruction) Name() string { return opcodes()[in.opcode()].name }

func (in Instruction) class() class { return opcodes()[in.opcode()].class }

// uniform reports whether the instruction runs once for the warp, on uniform registers.
func (in Instruction) uniform() bool { return opcodes()[in.op].uniform }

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
	zeroUniform   = 255
	truePredicate = 7
	// falsePredicate is that with the negation bit.
	falsePredicate = 15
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
	const oldZero = 63
	switch {
	case in.version >= blackwell:
		return Register{Uniform, uint8(in.bits(field, 8))}
	case in.bits(field, 6) == oldZero:
		return Register{Uniform, zeroUniform}
	}
	return Register{Uniform, uint8(in.bits(field, 6))}
}

func (in Instruction) predicate(field uint) Register {
	// VOTEU turns the lanes' predicates into a uniform one.
	if in.uniform() && (in.op != opVOTEU || field == predicateOut) {
		return Register{UniformPredicate, uint8(in.bits(field, 3))}
	}
	return Register{Predicate, uint8(in.bits(field, 3))}
}

// always reports whether a predicate field, with the negation bit after it, is the constant true.
func (in Instruction) always(field uint) bool { return in.bits(field, 4) == truePredicate }

// registerSet is a set of registers of all files.
type registerSet [9]uint64

var allRegisters = func() (all registerSet) {
	for i := range all {
		all[i] = ^uint64(0)
	}
	return all
}()

func (r Register) index() int { return [...]int{0, 256, 512, 520}[r.File] + int(r.Number) }

func (s *registerSet) has(r Register) bool {
	return !r.constant() && s[r.index()/64]>>(r.index()%64)&1 != 0
}

func (s *registerSet) add(first Register, count int) {
	for r := first; count > 0 && !r.constant(); r, count = r.plus(1), count-1 {
		s[r.index()/64] |= 1 << (r.index() % 64)
	}
}

func (s *registerSet) all() iter.Seq[Register] {
	return func(yield func(Register) bool) {
		for i, set := range s {
			for ; set != 0; set &= set - 1 {
				index := 64*i + bits.TrailingZeros64(set)
				r := Register{File(index / 256), uint8(index)}
				if r.File == Predicate {
					r = Register{Predicate + File(r.Number/8), r.Number % 8}
				}
				if !yield(r) {
					return
				}
			}
		}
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

// wide reports whether an integer instruction works on pairs of registers, as sm_120's can.
func (in Instruction) wide() bool {
	if in.op == opUIADD64 || in.op == opMOV64 {
		return true
	}
	if in.version < blackwell {
		return false
	}
	switch in.operation() {
	case opMOV:
		return in.bit(80) || in.form() == 2
	case opSEL:
		return in.form() == 2 || in.form() == 3 || in.form() == 7
	case opISETP:
		return in.bit(80)
	case opIADD:
		return in.bit(73)
	case opIMNMX:
		return in.bit(74)
	}
	return false
}

// results returns how many registers the instruction may write from its destination on.
func (in Instruction) results() int {
	switch results := opcodes()[in.op].results; {
	case in.op == opSYNCS && in.TestsPhase():
		return 0
	case in.op == opLDCU && in.form() != 3 && in.form() != 4:
		return 8
	case in.op == opHGMMA:
		// The accumulator has 8 columns more for each step of this field, and at most 4 registers for those.
		return 4 * (int(in.bits(53, 5)) + 1)
	case results == sized:
		return max(in.accessSize()/4, 1)
	case results == 1 && in.wide():
		return 2
	default:
		return int(results)
	}
}

// writes returns every register that the instruction may write.
func (in Instruction) writes() registerSet {
	var set registerSet
	info := opcodes()[in.op]
	if info.class == call || info.class == unknown {
		return allRegisters
	}
	set.add(in.destination(), in.results())
	if in.op == opIMNMX && in.version < blackwell || in.op == opSYNCS && !in.TestsPhase() || in.op == opATOMSCAS && in.form() != 2 {
		info.predicates = 0
	}
	if info.predicates > 0 {
		set.add(in.predicate(predicateOut), 1)
	}
	if info.predicates > 1 {
		set.add(in.predicate(secondOut), 1)
	}
	switch in.operation() {
	case opLDG256:
		set.add(in.register(lastSource), 4)
	case opLDCU:
		if in.results() == 8 {
			set.add(in.register(lastSource), 4)
		}
	case opR2P:
		set.add(Register{in.predicate(guardField).File, 0}, truePredicate)
	}
	return set
}
