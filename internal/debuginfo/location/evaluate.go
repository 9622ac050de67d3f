package location

import (
	"encoding/binary"
	"errors"
	"fmt"

	"gpudbg/internal/debuginfo/cursor"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/wave"
)

// Context is what an expression may refer to.
type Context struct {
	State State
	Lane  int
	// FrameBase and CFA may be nil.
	FrameBase, CFA func() (Location, error)
	// PerLane makes a vector register mean the lane's own word, as upstream LLVM has
	// it, in an expression that does not itself ask for the lane.
	PerLane bool
	// Type is that of the variable, if the expression is one's.
	Type *symbols.Type
}

const (
	maxSteps = 4096
	maxParts = 1024
	// maxPieceBits is far above any variable.
	maxPieceBits = 1 << 32
)

var (
	errMalformed = errors.New("its DWARF expression is malformed")
	errNoAddress = errors.New("the compiler did not record its address")
)

// item is a number or a location on the stack.
type item struct {
	isLocation bool
	// open marks a composite that can take more pieces.
	open bool
	Location
	number uint64
	// base is the number's type; nil for DWARF's generic type.
	base *symbols.Type
	// register is set if the number is just what that register holds.
	register wave.Optional[Register]
}

type machine struct {
	*Context
	expression symbols.Expression
	code       *cursor.Cursor
	stack      []item
	err        error
	// perLane is what Context.PerLane comes to in this run.
	perLane, askedForLane bool
	// usedSymbol is true once a symbol's address has been pushed.
	usedSymbol bool
	// usedRegister is true once a register has been read as a number.
	usedRegister bool
}

// Evaluate returns the location that an expression describes. initial is pushed first.
func (c *Context) Evaluate(expression symbols.Expression, initial ...Location) (Location, error) {
	m := machine{Context: c, expression: expression, perLane: c.PerLane}
	result := m.run(initial)
	if m.perLane && m.askedForLane {
		m = machine{Context: c, expression: expression}
		result = m.run(initial)
	}
	return result, m.err
}

func (m *machine) run(initial []Location) Location {
	for _, l := range initial {
		m.pushLocation(l)
	}
	m.code = cursor.At(m.expression.Code, 0)
	for steps := 0; m.code.Len() > 0 && m.err == nil; steps++ {
		if m.step(opcode(m.code.Byte())); steps == maxSteps || m.code.Failed() {
			m.fail(errMalformed)
		}
	}
	if len(m.stack) == 0 || m.err != nil {
		return Location{}
	}
	return m.popLocation()
}

func (m *machine) fail(err error) {
	if m.err == nil {
		m.err = err
	}
}

func (m *machine) push(it item)            { m.stack = append(m.stack, it) }
func (m *machine) pushNumber(n uint64)     { m.push(item{number: n}) }
func (m *machine) pushLocation(l Location) { m.push(item{isLocation: true, Location: l}) }

func (m *machine) peek(depth int) item {
	if depth >= len(m.stack) {
		m.fail(errMalformed)
		return item{}
	}
	return m.stack[len(m.stack)-1-depth]
}

func (m *machine) pop() item {
	it := m.peek(0)
	m.stack = m.stack[:max(len(m.stack)-1, 0)]
	return it
}

// popLocation takes a number as an address in global memory.
func (m *machine) popLocation() Location {
	it := m.pop()
	if !it.isLocation {
		return At(wave.Global, wave.Address(it.number))
	}
	return it.Location
}

// popValue takes a location in global memory as its address.
func (m *machine) popValue() item {
	it := m.pop()
	if it.isLocation {
		if it.Kind != Memory || it.Space != wave.Global {
			m.fail(errMalformed)
		}
		return item{number: it.Offset}
	}
	return it
}

func (m *machine) popNumber() uint64 { return m.popValue().number }

func (m *machine) read(l Location, size uint64) uint64 {
	var b [8]byte
	if size > 8 {
		m.fail(errMalformed)
	} else if m.err == nil {
		m.fail(l.Read(m.State, b[:size]))
	}
	return binary.LittleEndian.Uint64(b[:])
}

func (m *machine) register(number uint64) Location {
	l := Location{Kind: InRegister, Register: Register(number)}
	if m.perLane && m.State.Shape(l.Register).PerLane {
		word := Part{l.Plus(4 * uint64(m.Lane)), 32}
		return Location{Kind: Composite, Parts: []Part{word}}
	}
	return l
}

func (m *machine) registerValue(number uint64) uint64 {
	m.usedRegister = true
	if size := m.State.Shape(Register(number)).Size; size == 8 {
		return m.read(m.register(number), size)
	}
	return m.read(m.register(number), 4)
}

func (m *machine) pushRegisterPlus(number uint64, offset int64) {
	m.push(item{number: m.registerValue(number) + uint64(offset), register: wave.Optional[Register]{Value: Register(number), Known: offset == 0}})
}

func (m *machine) inSpace(number, addr uint64) Location {
	space, ok := symbols.AddressSpace(number)
	if !ok {
		m.fail(fmt.Errorf("DWARF address space %d is unknown", number))
	}
	if space != wave.Global && space != wave.Generic {
		// The compiler lays out LDS itself, so a symbol's value does not say where a variable is.
		if m.usedSymbol {
			m.fail(errNoAddress)
		}
		addr = uint64(uint32(addr))
	}
	return At(space, wave.Address(addr))
}

func (m *machine) fromContext(get func() (Location, error)) Location {
	if get == nil {
		m.fail(errors.New("its frame cannot be found"))
		return Location{}
	}
	l, err := get()
	m.fail(err)
	return l
}

// piece adds the location on top, or else a hole, to the composite under it.
func (m *machine) piece(bits, skip uint64) {
	part := Part{Bits: bits}
	if len(m.stack) > 0 && !m.peek(0).open {
		part.Location = m.popLocation().plusBits(int64(skip))
	}
	composite := item{isLocation: true, open: true, Location: Location{Kind: Composite}}
	if len(m.stack) > 0 && m.peek(0).open {
		composite = m.pop()
	}
	composite.Parts = append(composite.Parts[:len(composite.Parts):len(composite.Parts)], part)
	m.push(composite)
	m.checkComposite(composite.Location)
}

// checkComposite bounds the work of reading it, which nesting multiplies.
func (m *machine) checkComposite(l Location) {
	budget := maxParts
	var visit func(l Location)
	visit = func(l Location) {
		for _, part := range l.Parts {
			if budget--; budget < 0 || part.Bits > maxPieceBits {
				m.fail(errMalformed)
				return
			}
			visit(part.Location)
		}
	}
	visit(l)
}

// repeat pushes a composite of count parts.
func (m *machine) repeat(bits, count uint64, part func(i uint64) Location) {
	l := Location{Kind: Composite}
	for i := range min(count, maxParts+1) {
		l.Parts = append(l.Parts, Part{part(i), bits})
	}
	m.checkComposite(l)
	m.pushLocation(l)
}

func (m *machine) jump(distance int64) {
	m.code = cursor.At(m.expression.Code, uint64(int64(len(m.expression.Code)-m.code.Len())+distance))
}

// baseType returns nil for the generic type.
func (m *machine) baseType(offset uint64) *symbols.Type {
	if offset == 0 {
		return nil
	}
	t := m.expression.BaseType(offset)
	if t == nil || !t.IsInteger() && !t.IsFloat() {
		m.fail(errMalformed)
		return nil
	}
	return t
}

// pushTyped cuts a number to its type's width.
func (m *machine) pushTyped(n uint64, base *symbols.Type) {
	if s, ok := base.Decode(binary.LittleEndian.AppendUint64(nil, n)); ok {
		n = s.Bits
	}
	m.push(item{number: n, base: base})
}
