package location

import (
	"bytes"

	"gpudbg/internal/debuginfo/symbols"
)

// spaceTag takes a DW_OP_xderef that reads nothing, and reports whether this is one.
//
// Clang ends each variable's address with "SPACE, swap, xderef", to name its space. The optimiser
// keeps that ending when it takes the variable out of memory, so that what comes
// before it may be the value itself, and nothing but its form and the type says so.
func (m *machine) spaceTag() bool {
	next := opNop
	if m.code.Len() > 0 {
		next = opcode(m.code.Rest()[0])
	}
	isPiece, top := next == opPiece || next == opBitPiece, m.peek(0)
	switch {
	case next != opNop && next != opStackValue && !isPiece:
		return false
	case next != opStackValue && (top.isLocation || m.usedSymbol || m.Type == nil):
		m.pushLocation(m.popSpaceAndAddress())
		return true
	}
	m.pop()
	m.pop()
	scalar := m.Type != nil && (m.Type.IsInteger() || m.Type.IsFloat() || m.Type.IsPointer())
	switch {
	case top.isLocation, next == opStackValue && m.usedRegister:
		// A pointer into the frame lacks the bits that make it generic. And of a value that it no longer
		// computes, LLVM keeps a formula in which it has changed the bits that the program does not use.
		m.pushLocation(Location{})
		if next == opStackValue {
			m.code.Byte()
		}
	case next == opStackValue:
		m.push(top)
	case top.register.Known && (isPiece || scalar && m.Type.Size <= 4):
		m.pushLocation(m.register(uint64(top.register.Value)))
	default: // the value or its address
		m.pushLocation(Location{})
	}
	return true
}

// IsTagged reports whether an expression has the ending that upstream clang gives them.
func IsTagged(e symbols.Expression) bool {
	return bytes.Contains(e.Code, []byte{byte(opSwap), byte(opXderef)})
}
