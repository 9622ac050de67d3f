package eval

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"

	"github.com/x448/float16"

	"gpudbg/internal/base/terminal"
	"gpudbg/internal/debuginfo/location"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/wave"
)

// Value is the result of an expression. One that lies somewhere is read only when
// it is used, so that the readable parts of a large one can be shown.
type Value struct {
	Type *symbols.Type
	// Location is where the value lies; the zero Location for a computed one.
	Location Location
	// Note qualifies the value, as in "as passed at launch". Show it after the text.
	Note string

	where location.Location
	state location.State
	// bits is the width of a bit field, else 0.
	bits uint8
	// raw marks words that stand for a type of unknown layout. In decimal they would pass for its members.
	raw bool
	// from is nil for a value that leads nowhere.
	from *evaluator
	// readOnly says why it cannot be assigned to, though it lies somewhere.
	readOnly error
}

// Location is a place in memory or in a register.
type Location struct {
	// Space is empty unless the value is in memory. It is never Generic.
	Space   wave.Space
	Address wave.Address
	// Register is empty unless the value is in a register, Offset bytes from its low
	// end. A value that is wider goes on in the registers of the next numbers.
	Register string
	Offset   int
	// Lane is whose private memory or vector register it is.
	Lane int
}

// maxValueSize bounds what is read at once.
const maxValueSize = 1 << 20

var (
	boolType         = symbols.Builtin("bool")
	intType          = symbols.Builtin("int")
	unsignedType     = symbols.Builtin("unsigned int")
	longType         = symbols.Builtin("long")
	unsignedLongType = symbols.Builtin("unsigned long")
	floatType        = symbols.Builtin("float")
	doubleType       = symbols.Builtin("double")
)

// Pointer returns a void pointer.
func Pointer(space wave.Space, address wave.Address) Value {
	return fromBits(symbols.PointerTo(symbols.Void, space), uint64(address))
}

// Integer returns a value of type long.
func Integer(n int64) Value { return fromBits(longType, uint64(n)) }

// FromBytes returns a value of the type, which lies nowhere.
func FromBytes(t *symbols.Type, b []byte) Value {
	return Value{Type: t, where: location.Location{Kind: location.Implicit, Data: b}}
}

// Frozen returns a copy that keeps its bytes when the process runs on, unless it is large.
func (v Value) Frozen() Value {
	const small = 64 << 10
	if v.Type != nil && v.Type.Size <= small {
		if bytes, err := v.Bytes(); err == nil {
			return FromBytes(v.Type, bytes)
		}
	}
	return v
}

func fromBits(t *symbols.Type, bits uint64) Value {
	return FromBytes(t, binary.LittleEndian.AppendUint64(nil, bits)[:min(t.Size, 8)])
}

func boolean(b bool) Value {
	if b {
		return fromBits(boolType, 1)
	}
	return fromBits(boolType, 0)
}

func fromFloat(t *symbols.Type, f float64) Value {
	single := math.Float32bits(float32(f))
	switch {
	case t.Kind == symbols.BFloat && math.IsNaN(f):
		return fromBits(t, uint64(single>>16))
	case t.Kind == symbols.BFloat: // to the nearest, and to even in a tie
		return fromBits(t, uint64((single+0x7fff+single>>16&1)>>16))
	case t.Size == 2:
		return fromBits(t, uint64(float16.Fromfloat32(float32(f)).Bits()))
	case t.Size == 4:
		return fromBits(t, uint64(single))
	}
	return fromBits(t, math.Float64bits(f))
}

// part returns the value of a type that lies some bytes into v.
func (v Value) part(t *symbols.Type, offset uint64) Value {
	v.Type, v.where, v.bits = t, v.where.Plus(offset).Narrow(t.Size), 0
	v.Location = v.locate()
	return v
}

func (v Value) member(m symbols.Member) Value {
	if m.BitSize == 0 {
		return v.part(m.Type, m.Offset)
	}
	v.Type, v.where, v.bits = m.Type, v.where.Plus(m.Offset), m.BitSize
	v.where.Bit += m.BitOffset
	v.Location = v.locate()
	return v
}

// Bytes reads the value.
func (v Value) Bytes() ([]byte, error) {
	if v.Type == nil {
		return nil, errors.New("there is no value")
	}
	if v.Type.Size > maxValueSize {
		return nil, fmt.Errorf("the value has %s, and the limit is %s", terminal.Size(v.Type.Size), terminal.Size(maxValueSize))
	}
	b := make([]byte, v.Type.Size)
	if v.bits == 0 {
		return b, v.where.Read(v.state, b)
	}
	var field [8]byte
	one := location.Location{Kind: location.Composite, Parts: []location.Part{
		{Location: v.where, Bits: uint64(v.bits)}, {Location: location.Location{Kind: location.Implicit, Data: make([]byte, 8)}, Bits: 64},
	}}
	err := one.Read(v.state, field[:])
	n := binary.LittleEndian.Uint64(field[:])
	if unused := 64 - v.bits; v.Type.Kind == symbols.Signed {
		n = uint64(int64(n<<unused) >> unused)
	}
	copy(b, binary.LittleEndian.AppendUint64(nil, n))
	return b, err
}

// check returns why a scalar cannot be read, or nothing of anything else.
func (v Value) check() error {
	if v.Type.Kind == symbols.Struct || v.Type.Kind == symbols.Array || v.Type.Kind == symbols.Opaque {
		if v.where.Kind == location.Composite || v.Type.Size == 0 {
			return nil
		}
		return v.where.Read(v.state, make([]byte, 1))
	}
	_, err := v.Bytes()
	return err
}

// Scalar reads a number or pointer.
func (v Value) Scalar() (symbols.Scalar, error) {
	b, err := v.Bytes()
	if err != nil {
		return symbols.Scalar{}, err
	}
	s, ok := v.Type.Decode(b)
	if !ok {
		return s, fmt.Errorf("a value of type %s is not a number", describe(v.Type))
	}
	return s, nil
}

func describe(t *symbols.Type) string {
	if t.Name == "" {
		return "unknown"
	}
	return terminal.Clean(symbols.Shorten(t.Name, 80))
}

// Truth reports whether the value is not zero.
func (v Value) Truth() (bool, error) {
	s, err := v.Scalar()
	return err == nil && s.Float() != 0, err
}

// Target returns the memory that a pointer or integer leads to, or that an array lies in, as "x" needs.
func (v Value) Target() (wave.Space, wave.Address, error) {
	if v.Type != nil && !v.Type.IsPointer() && !v.Type.IsInteger() {
		if v.where.Kind != location.Memory {
			return "", 0, fmt.Errorf("a value of type %s is no address, and this one is not in memory", describe(v.Type))
		}
		return v.where.Space, wave.Address(v.where.Offset), nil
	}
	s, err := v.Scalar()
	if err == nil && v.Type.IsPointer() {
		return v.Type.Space, wave.Address(s.Bits), nil
	}
	return wave.Generic, wave.Address(s.Bits), err
}

// memory is the state of a value that a pointer leads to.
type memory struct{ *evaluator }

func (m memory) ReadMemory(p []byte, space wave.Space, addr wave.Address) (err error) {
	switch {
	case m.Wave != nil:
		_, err = m.Wave.ReadAt(p, space, m.Lane, addr)
	case space != wave.Global && space != wave.Generic:
		err = fmt.Errorf("%s memory belongs to a wave, and %w", space, errNoWave)
	case m.Table == nil || m.Table.Snapshot().Memory == nil:
		err = &wave.MemoryError{Address: addr, Err: wave.ErrNotSaved}
	default:
		_, err = m.Table.Snapshot().Memory.ReadAt(p, addr)
	}
	return err
}

func (memory) Shape(location.Register) location.Shape { return location.Shape{} }

func (memory) Word(location.Register, int, bool) (uint32, error) { return 0, location.ErrOptimisedOut }

func (e *evaluator) inMemory(t *symbols.Type, space wave.Space, addr wave.Address) Value {
	return Value{where: location.At(space, addr), state: memory{e}, from: e}.part(t, 0)
}

// locate gives the one place where all of the value lies, if there is one.
func (v Value) locate() Location {
	if pieces := v.pieces(); len(pieces) > 0 && !errors.Is(v.readOnly, errSavedRegister) {
		for i, piece := range pieces[1:] {
			if !follows(pieces[i], piece) {
				return Location{}
			}
		}
		return pieces[0].Location
	}
	return Location{}
}
