package location

import (
	"encoding/binary"
	"errors"
	"fmt"

	"gpudbg/wave"
)

type opcode uint16

// DWARF 5's operations.
const (
	opAddr, opDeref, opConst1u, opConst8s, opConstu, opConsts opcode = 0x03, 0x06, 0x08, 0x0f, 0x10, 0x11
	opDup, opDrop, opOver, opPick, opSwap, opRot, opXderef    opcode = 0x12, 0x13, 0x14, 0x15, 0x16, 0x17, 0x18
	opAbs, opAnd, opDiv, opMinus, opMod, opMul, opNeg         opcode = 0x19, 0x1a, 0x1b, 0x1c, 0x1d, 0x1e, 0x1f
	opNot, opOr, opPlus, opPlusUconst, opShl, opShr, opShra   opcode = 0x20, 0x21, 0x22, 0x23, 0x24, 0x25, 0x26
	opXor, opBra, opEq, opGe, opGt, opLe, opLt, opNe, opSkip  opcode = 0x27, 0x28, 0x29, 0x2a, 0x2b, 0x2c, 0x2d, 0x2e, 0x2f
	opLit0, opReg0, opBreg0, opRegx, opFbreg, opBregx         opcode = 0x30, 0x50, 0x70, 0x90, 0x91, 0x92
	opPiece, opDerefSize, opXderefSize, opNop, opCallFrameCFA opcode = 0x93, 0x94, 0x95, 0x96, 0x9c
	opBitPiece, opImplicitValue, opStackValue                 opcode = 0x9d, 0x9e, 0x9f
	opImplicitPointer, opAddrx, opConstx, opEntryValue        opcode = 0xa0, 0xa1, 0xa2, 0xa3
	opConstType, opRegvalType, opDerefType                    opcode = 0xa4, 0xa5, 0xa6
	opConvert, opReinterpret, opGNUEntryValue                 opcode = 0xa8, 0xa9, 0xf3
)

// opUser is DW_OP_LLVM_user, after which a number names one of the extensions.
const opUser opcode = 0xe9

// The extensions, by that number.
const (
	userNop = iota + 1
	userFormAspaceAddress
	userPushLane
	userOffset
	userOffsetUconst
	userBitOffset
	userCallFrameEntryReg
	userUndefined
	userAspaceBregx
	userPieceEnd
	userExtend
	userSelectBitPiece
)

// olderEncodings are the opcodes that AMD's compiler gave the extensions before
// opUser. The one that opUser took over, aspace_implicit_pointer, was never emitted.
var olderEncodings = map[opcode]uint64{
	0xe1: userFormAspaceAddress, 0xe2: userPushLane, 0xe3: userOffset, 0xe4: userOffsetUconst,
	0xe5: userBitOffset, 0xe6: userCallFrameEntryReg, 0xe7: userUndefined, 0xe8: userAspaceBregx,
	0xea: userPieceEnd, 0xeb: userExtend, 0xec: userSelectBitPiece,
}

func (m *machine) step(op opcode) {
	c := m.code
	switch {
	case opLit0 <= op && op < opReg0:
		m.pushNumber(uint64(op - opLit0))
	case opReg0 <= op && op < opBreg0:
		m.pushLocation(m.register(uint64(op - opReg0)))
	case opBreg0 <= op && op < opRegx:
		m.pushRegisterPlus(uint64(op-opBreg0), c.SLEB())
	case opConst1u <= op && op <= opConst8s:
		if size := uint64(1) << ((op - opConst1u) / 2); op%2 == 0 {
			m.pushNumber(c.Uint(size))
		} else {
			m.pushNumber(uint64(c.Int(size)))
		}
	case op == opUser:
		m.extension(c.ULEB())
	case olderEncodings[op] != 0:
		m.extension(olderEncodings[op])
	default:
		m.operation(op)
	}
}

func (m *machine) operation(op opcode) {
	switch c := m.code; op {
	case opNop:
	case opDup:
		m.push(m.peek(0))
	case opDrop:
		m.pop()
	case opOver:
		m.push(m.peek(1))
	case opPick:
		m.push(m.peek(int(m.code.Byte())))
	case opSwap:
		first, second := m.pop(), m.pop()
		m.stack = append(m.stack, first, second)
	case opRot:
		first, second, third := m.pop(), m.pop(), m.pop()
		m.stack = append(m.stack, first, third, second)
	case opSkip:
		m.jump(m.code.Int(2))
	case opBra:
		if distance := m.code.Int(2); m.popNumber() != 0 {
			m.jump(distance)
		}
	case opConstu:
		m.pushNumber(c.ULEB())
	case opConsts:
		m.pushNumber(uint64(c.SLEB()))
	case opAddr:
		m.pushAddress(c.Uint(8))
	case opAddrx, opConstx:
		switch n, ok := m.expression.IndexedAddress(c.ULEB()); {
		case !ok:
			m.fail(errMalformed)
		case op == opAddrx:
			m.pushAddress(n)
		default:
			m.pushNumber(n)
		}
	case opBregx:
		m.pushRegisterPlus(c.ULEB(), c.SLEB())
	case opDeref:
		m.pushNumber(m.read(m.popLocation(), 8))
	case opDerefSize:
		m.pushNumber(m.read(m.popLocation(), uint64(c.Byte())))
	case opDerefType:
		m.pushTyped(m.read(m.popLocation(), uint64(c.Byte())), m.baseType(c.ULEB()))
	case opXderef:
		if !m.spaceTag() {
			m.pushNumber(m.read(m.popSpaceAndAddress(), 8))
		}
	case opXderefSize:
		m.pushNumber(m.read(m.popSpaceAndAddress(), uint64(c.Byte())))
	case opConstType:
		base := m.baseType(c.ULEB())
		m.pushTyped(c.Uint(uint64(c.Byte())), base)
	case opRegvalType:
		m.pushTyped(m.registerValue(c.ULEB()), m.baseType(c.ULEB()))
	case opConvert, opReinterpret:
		from, to := m.popValue(), m.baseType(c.ULEB())
		if op == opConvert && (from.base != nil && from.base.IsFloat() || to != nil && to.IsFloat()) {
			m.fail(errFloat)
		}
		m.pushTyped(from.number, to)
	case opEntryValue, opGNUEntryValue, opImplicitPointer:
		m.fail(ErrOptimisedOut)
	case opRegx:
		m.pushLocation(m.register(c.ULEB()))
	case opFbreg:
		m.pushLocation(m.fromContext(m.FrameBase).Plus(uint64(c.SLEB())))
	case opCallFrameCFA:
		m.pushLocation(m.fromContext(m.CFA))
	case opPiece:
		m.piece(8*c.ULEB(), 0)
	case opBitPiece:
		m.piece(c.ULEB(), c.ULEB())
	case opImplicitValue:
		m.pushLocation(Location{Kind: Implicit, Data: c.Bytes(c.ULEB())})
	case opStackValue:
		m.pushLocation(Location{Kind: Implicit, Data: binary.LittleEndian.AppendUint64(nil, m.popNumber())})
	case opPlusUconst:
		if n := c.ULEB(); m.peek(0).isLocation && m.peek(0).Kind == Memory {
			m.pushLocation(m.popLocation().Plus(n))
		} else {
			top := m.popValue()
			m.pushTyped(top.number+n, top.base)
		}
	default:
		m.arithmetic(op)
	}
}

var errFloat = errors.New("its DWARF expression computes with floating point")

// pushAddress refuses 0, which is what the linker leaves for a variable that it has dropped.
func (m *machine) pushAddress(fileAddress uint64) {
	if fileAddress == 0 {
		m.fail(errNoAddress)
	}
	m.usedSymbol = true
	m.pushNumber(fileAddress + uint64(m.expression.LoadAddress))
}

func (m *machine) popSpaceAndAddress() Location {
	// An address from the frame base is private, however a version of LLVM numbers that space.
	if top := m.peek(0); top.isLocation && top.Kind == Memory && top.Space != wave.Global {
		m.pop()
		m.pop()
		return top.Location
	}
	addr := m.popNumber()
	return m.inSpace(m.popNumber(), addr)
}

func (m *machine) extension(number uint64) {
	switch c := m.code; number {
	case userNop:
	case userFormAspaceAddress:
		m.pushLocation(m.inSpace(m.popNumber(), m.popNumber()))
	case userPushLane:
		m.askedForLane = true
		m.pushNumber(uint64(m.Lane))
	case userOffset:
		n := m.popNumber()
		m.pushLocation(m.popLocation().Plus(n))
	case userOffsetUconst:
		m.pushLocation(m.popLocation().Plus(c.ULEB()))
	case userBitOffset:
		n := m.popNumber()
		m.pushLocation(m.popLocation().plusBits(int64(n)))
	case userCallFrameEntryReg:
		m.pushLocation(Location{Kind: InRegister, Register: Register(c.ULEB()), AtEntry: true})
	case userUndefined:
		m.pushLocation(Location{})
	case userAspaceBregx:
		m.pushLocation(m.inSpace(m.popNumber(), m.registerValue(c.ULEB())+uint64(c.SLEB())))
	case userPieceEnd:
		if !m.peek(0).open {
			m.fail(errMalformed)
		}
		m.pushLocation(m.popLocation())
	case userExtend:
		l := m.popLocation()
		m.repeat(c.ULEB(), c.ULEB(), func(uint64) Location { return l })
	case userSelectBitPiece:
		mask, set, unset, bits := m.popNumber(), m.popLocation(), m.popLocation(), c.ULEB()
		m.repeat(bits, c.ULEB(), func(i uint64) Location {
			if mask>>i&1 != 0 {
				return set.plusBits(int64(i * bits))
			}
			return unset.plusBits(int64(i * bits))
		})
	default:
		m.fail(fmt.Errorf("DWARF operation %#x %#x is unknown", uint16(opUser), number))
	}
}

func (m *machine) arithmetic(op opcode) {
	if op < opAbs || op > opNe {
		m.fail(fmt.Errorf("DWARF operation %#x is unknown", uint16(op)))
		return
	}
	right := m.popValue()
	left := right
	if op != opAbs && op != opNeg && op != opNot {
		left = m.popValue()
	}
	if left.base != nil && left.base.IsFloat() {
		m.fail(errFloat)
	}
	a, b := left.number, right.number
	if op == opShr && left.base != nil && left.base.Size < 8 {
		a &= 1<<(8*left.base.Size) - 1
	}
	if b == 0 && (op == opDiv || op == opMod) {
		m.fail(errMalformed)
		return
	}
	m.pushTyped(compute(op, a, b), left.base)
}

func compute(op opcode, a, b uint64) uint64 {
	x, y := int64(a), int64(b)
	switch {
	case op == opDiv:
		return uint64(x / y)
	case op == opMod:
		return a % b
	case map[opcode]bool{opEq: x == y, opNe: x != y, opGe: x >= y, opGt: x > y, opLe: x <= y, opLt: x < y}[op]:
		return 1
	}
	return map[opcode]uint64{
		opAbs: uint64(max(x, -x)), opNeg: -a, opNot: ^a,
		opAnd: a & b, opOr: a | b, opXor: a ^ b,
		opPlus: a + b, opMinus: a - b, opMul: a * b,
		opShl: a << b, opShr: a >> b, opShra: uint64(x >> b),
	}[op]
}
