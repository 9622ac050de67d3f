package flight

import (
	"encoding/binary"
	"errors"
	"fmt"
)

// The opcodes that build plain data, in protocols 2 to 5 (CPython's Lib/pickletools.py).
// There are no others here, so a pickle can neither import nor call. Go's pickle libraries
// allocate for each value and bound neither size nor depth, which a tree of our own does.
const (
	opMark            = '('
	opStop            = '.'
	opNone            = 'N'
	opInt4            = 'J'
	opInt1            = 'K'
	opInt2            = 'M'
	opFloat           = 'G'
	opText4           = 'X'
	opAppend          = 'a'
	opAppends         = 'e'
	opGet1            = 'h'
	opGet4            = 'j'
	opPut1            = 'q'
	opPut4            = 'r'
	opSetItem         = 's'
	opTuple           = 't'
	opSetItems        = 'u'
	opEmptyList       = ']'
	opEmptyDictionary = '}'
	opEmptyTuple      = ')'
	opProtocol        = 0x80
	opTuple1          = 0x85
	opTuple2          = 0x86
	opTuple3          = 0x87
	opTrue            = 0x88
	opFalse           = 0x89
	opLong1           = 0x8a
	opText1           = 0x8c
	opMemoize         = 0x94
	opFrame           = 0x95
)

// operandSize is the bytes that follow each opcode, before any text that they measure.
var operandSize = [256]uint8{
	opProtocol: 1, opInt1: 1, opGet1: 1, opPut1: 1, opLong1: 1, opText1: 1, opInt2: 2,
	opInt4: 4, opText4: 4, opGet4: 4, opPut4: 4, opFloat: 8, opFrame: 8,
}

var errDamaged = errors.New("it is damaged")

// decodePickle builds the tree of a pickle. The libraries for this make a map of every
// entry and frame, which takes over ten times as long, and set no limit on memory.
func (t *tree) decodePickle(data []byte) (value, error) {
	t.reset(data)
	for at := 0; at < len(data); {
		if len(t.stack) == cap(t.stack) {
			t.stack = withRoom(t.stack, 1)
		}
		op := data[at]
		// Half of a dump is this, for the keys of its entries.
		if op == opGet1 && at+1 < len(data) && int(data[at+1]) < len(t.memo) && len(t.stack) < maxValues {
			t.stack = append(t.stack, t.memo[data[at+1]])
			at += 2
			continue
		}
		size := int(operandSize[op])
		if at += 1 + size; at > len(data) {
			break
		}
		operand := littleEndian(data[at-size : at])
		switch op {
		case opStop:
			if len(t.stack) != 1 {
				return value{}, errDamaged
			}
			return t.stack[0], nil
		case opText1, opText4, opLong1:
			length := int(operand)
			if length > len(data)-at {
				return value{}, errCutOff
			}
			v := textAt(at, length)
			if op == opLong1 {
				v = signed(data[at : at+length])
			}
			t.stack, at = append(t.stack, v), at+length
		default:
			if err := t.step(op, operand); err != nil {
				return value{}, fmt.Errorf("%w, at byte %d", err, at-size-1)
			}
		}
		if t.full() {
			return value{}, errTooMany
		}
	}
	return value{}, errCutOff
}

func littleEndian(b []byte) (n uint64) {
	if len(b) == 8 {
		return binary.LittleEndian.Uint64(b)
	}
	for i, digit := range b {
		n |= uint64(digit) << (8 * i)
	}
	return n
}

// signed reads two's complement. No field of a dump needs more than eight bytes.
func signed(b []byte) value {
	if len(b) > 8 {
		return value{}
	}
	unused := 64 - 8*len(b)
	return value{kind: kindNumber, n: int64(littleEndian(b)<<unused) >> unused}
}

func (t *tree) step(op byte, operand uint64) error {
	switch op {
	case opProtocol, opFrame:
	case opNone, opFloat:
		t.stack = append(t.stack, value{})
	case opInt1, opInt2, opInt4, opFalse:
		t.stack = append(t.stack, value{kind: kindNumber, n: int64(int32(operand))})
	case opTrue:
		t.stack = append(t.stack, value{kind: kindNumber, n: 1})
	case opEmptyList, opEmptyDictionary, opEmptyTuple:
		t.stack = append(t.stack, t.newList())
	case opMark:
		if t.marks = append(t.marks, len(t.stack)); len(t.marks) > maxNesting {
			return errTooDeep
		}
	case opGet1, opGet4:
		if operand >= uint64(len(t.memo)) {
			return errDamaged
		}
		t.stack = append(t.stack, t.memo[operand])
	case opMemoize, opPut1, opPut4:
		// Every pickler numbers what it remembers in order.
		if len(t.stack) == 0 || op != opMemoize && operand != uint64(len(t.memo)) {
			return errDamaged
		}
		t.memo = append(withRoom(t.memo, 1), t.stack[len(t.stack)-1])
	case opAppend, opTuple1:
		return t.gather(len(t.stack)-1, op == opTuple1)
	case opSetItem, opTuple2:
		return t.gather(len(t.stack)-2, op == opTuple2)
	case opTuple3:
		return t.gather(len(t.stack)-3, true)
	case opAppends, opSetItems, opTuple:
		if len(t.marks) == 0 {
			return errDamaged
		}
		from := t.marks[len(t.marks)-1]
		t.marks = t.marks[:len(t.marks)-1]
		return t.gather(from, op == opTuple)
	default:
		return fmt.Errorf("it holds opcode %#x, which is not plain data and is never run", op)
	}
	return nil
}

// gather moves the stack's values from there on into a new list, or into the one below them.
func (t *tree) gather(from int, fresh bool) error {
	if from < 0 || from > len(t.stack) || !fresh && (from == 0 || t.stack[from-1].kind != kindList) {
		return errDamaged
	}
	values := t.stack[from:]
	if t.stack = t.stack[:from]; fresh {
		tuple := t.newList()
		t.extend(tuple, values...)
		t.stack = append(t.stack, tuple)
	} else {
		t.extend(t.stack[from-1], values...)
	}
	return nil
}
