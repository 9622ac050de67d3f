// Package location evaluates DWARF expressions, with the operations of LLVM's
// "DWARF Extensions For Heterogeneous Debugging", in which a location is a value
// on the stack and can lie in any address space or in part of a register.
//
// It knows no register, frame, type or debug section.
package location

import (
	"errors"
	"fmt"

	"gpudbg/wave"
)

// Kind says what sort of storage a Location is in.
type Kind uint8

// The kinds of location.
const (
	Undefined Kind = iota
	Memory
	InRegister
	// Implicit is a value that is known but stored nowhere.
	Implicit
	Composite
)

// ErrOptimisedOut is the error for reading an Undefined location.
var ErrOptimisedOut = errors.New("optimised out")

var errBeyond = errors.New("the location is smaller than its value")

// Location is where a value lies.
type Location struct {
	Kind  Kind
	Space wave.Space
	// Offset is in bytes: the address in Memory, or from the start of any other storage.
	Offset uint64
	// Bit is the number of bits after Offset, up to 7.
	Bit      uint8
	Register Register
	// AtEntry means the register as it was when the function was called.
	AtEntry bool
	Data    []byte
	Parts   []Part
}

// Part is a piece of a Composite.
type Part struct {
	Location
	Bits uint64
}

// At returns a location in memory.
func At(space wave.Space, addr wave.Address) Location {
	return Location{Kind: Memory, Space: space, Offset: uint64(addr)}
}

// Plus returns the location a number of bytes further on.
func (l Location) Plus(bytes uint64) Location {
	l.Offset += bytes
	return l
}

func (l Location) plusBits(bits int64) Location {
	bits += int64(l.Bit)
	l.Offset, l.Bit = l.Offset+uint64(bits>>3), uint8(bits&7)
	return l
}

// Narrow returns the one part of a composite that holds all of size bytes, or else l.
func (l Location) Narrow(size uint64) Location {
	if l.Kind != Composite {
		return l
	}
	start := 8*l.Offset + uint64(l.Bit)
	for _, part := range l.Parts {
		if start < part.Bits {
			if size <= (part.Bits-start)/8 {
				return part.plusBits(int64(start)).Narrow(size)
			}
			break
		}
		start -= part.Bits
	}
	return l
}

// Register is a DWARF register number.
type Register uint64

// Shape is what a vendor says of a DWARF register.
type Shape struct {
	// Size is in bytes, and 0 for a number that is unknown.
	Size uint64
	// PerLane is true if it has a 32-bit word for each lane.
	PerLane bool
	// Name is set for a register that may be assigned to.
	Name string
}

// State is the registers and memory of one frame, as one lane sees them.
type State interface {
	Shape(r Register) Shape
	// Word returns 32 bits of a register; of a vector register, those of lane index.
	Word(r Register, index int, atEntry bool) (uint32, error)
	ReadMemory(p []byte, space wave.Space, addr wave.Address) error
}

// Read fills p from the location.
func (l Location) Read(state State, p []byte) error {
	if l.Bit != 0 || l.Kind == Composite {
		clear(p)
		return l.readBits(state, p, 0, 8*uint64(len(p)))
	}
	switch l.Kind {
	case Memory:
		return state.ReadMemory(p, l.Space, wave.Address(l.Offset))
	case Implicit:
		if l.Offset > uint64(len(l.Data)) || copy(p, l.Data[l.Offset:]) < len(p) {
			return errBeyond
		}
	case InRegister:
		return l.readRegister(state, p)
	default:
		return ErrOptimisedOut
	}
	return nil
}

func (l Location) readRegister(state State, p []byte) (err error) {
	size := state.Shape(l.Register).Size
	if size == 0 {
		return fmt.Errorf("DWARF register %d is unknown", l.Register)
	}
	if l.Offset > size || uint64(len(p)) > size-l.Offset {
		return errBeyond
	}
	var word uint32
	for i := range p {
		at := int(l.Offset) + i
		if i == 0 || at%4 == 0 {
			if word, err = state.Word(l.Register, at/4, l.AtEntry); err != nil {
				return err
			}
		}
		p[i] = byte(word >> (8 * (at % 4)))
	}
	return nil
}

// readBits ors count bits into p, from bit to on.
func (l Location) readBits(state State, p []byte, to, count uint64) error {
	if l.Kind != Composite {
		skip := uint64(l.Bit)
		raw := make([]byte, (skip+count+7)/8)
		l.Bit = 0
		if err := l.Read(state, raw); err != nil {
			return err
		}
		for i := range count {
			p[(to+i)/8] |= raw[(skip+i)/8] >> ((skip + i) % 8) & 1 << ((to + i) % 8)
		}
		return nil
	}
	start := 8*l.Offset + uint64(l.Bit)
	for _, part := range l.Parts {
		if start >= part.Bits {
			start -= part.Bits
			continue
		}
		n := min(count, part.Bits-start)
		if err := part.plusBits(int64(start)).readBits(state, p, to, n); err != nil {
			return err
		}
		if to, count, start = to+n, count-n, 0; count == 0 {
			return nil
		}
	}
	// Compilers leave out the last pieces if they are gone.
	return ErrOptimisedOut
}
