package eval

import (
	"encoding/binary"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"gpudbg/internal/debuginfo/location"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/wave"
)

// Write is bytes to put at a location. Those for a register fit in that one register.
type Write struct {
	Location
	Bytes []byte
}

var (
	errSavedRegister = errors.New("a caller's register cannot be changed")
	errLaunchValue   = errors.New("only its value at launch is known, and changing that would not reach the wave")
)

// Execute evaluates an expression that may hold assignments. It sets the user's own $names
// at once, and returns the writes that would carry out the others.
func (s Scope) Execute(statement string) (Value, []Write, error) {
	e := &evaluator{Scope: s, mayWrite: true}
	v, err := e.whole(statement)
	return v, e.writes, err
}

// Assign returns the writes that would give a value that of an expression.
func (s Scope) Assign(target Value, expression string) ([]Write, error) {
	e := &evaluator{Scope: s}
	source, err := e.whole(expression)
	if err == nil {
		_, err = e.store(target, source)
	}
	return e.writes, err
}

// isOwn reports whether a node is a $name that is the user's to set.
func (e *evaluator) isOwn(n *node) bool {
	if n.op != opDollar || n.text == "" || n.text[0] <= '9' || isRegisterName(n.text) {
		return false
	}
	r, _ := e.register(n.text)
	return r == nil
}

func (e *evaluator) assign(n *node) (Value, error) {
	own := e.isOwn(n.operands[0])
	if own && e.Keep == nil || !own && !e.mayWrite {
		return Value{}, errors.New("this is an assignment; to compare, write ==")
	}
	var target Value
	source, err := e.value(n.operands[1])
	if err == nil && (!own || n.text != "") {
		target, err = e.value(n.operands[0])
	}
	postfix := n.text == "++" || n.text == "--"
	if op := n.text; err == nil && op != "" {
		if postfix {
			op = op[:1]
		}
		source, err = e.binary(op, &node{constant: target}, &node{constant: source})
	}
	if err != nil {
		return source, err
	}
	before := target.Frozen()
	if own {
		e.Keep(n.operands[0].text, source.Frozen())
	} else {
		source, err = e.store(target, source)
	}
	if postfix {
		return before, err
	}
	return source, err
}

// store adds the writes of an assignment, and returns the value that the target then has.
func (e *evaluator) store(target, source Value) (_ Value, err error) {
	if target.Type.Kind != symbols.Array {
		if source, err = e.operand(&node{constant: source}); err != nil {
			return source, err
		}
	}
	pieces := target.pieces()
	if target.readOnly != nil {
		return source, target.readOnly
	} else if len(pieces) == 0 {
		return source, errors.New("the target is not stored in memory or a register")
	}
	// A register has no type, so it takes a float's bits and not its whole part.
	t := target.Type
	if _, named := target.state.(namedRegisters); named && source.Type.IsFloat() {
		t = map[bool]*symbols.Type{true: doubleType, false: floatType}[t.Size == 8]
	}
	if source, err = e.convert(source, t); err != nil {
		return source, err
	}
	data, err := source.Bytes()
	if err == nil && target.bits != 0 {
		source.bits = target.bits
		data, err = target.withField(data)
	}
	if err != nil {
		return source, err
	}
	for _, piece := range pieces {
		e.writes, data = append(e.writes, Write{piece.Location, data[:piece.size]}), data[piece.size:]
	}
	return source, nil
}

// size is the number of bytes that the value touches.
func (v Value) size() uint64 {
	if v.bits != 0 {
		return (uint64(v.where.Bit) + uint64(v.bits) + 7) / 8
	}
	return v.Type.Size
}

// withField returns the bytes around a bit field, with a new value in it.
func (v Value) withField(data []byte) ([]byte, error) {
	around, start := make([]byte, v.size()), v.where
	start.Bit = 0
	if err := start.Read(v.state, around); err != nil {
		return nil, err
	}
	n := binary.LittleEndian.Uint64(append(data, make([]byte, 8)...))
	for i := range v.bits {
		at := v.where.Bit + i
		around[at/8] = around[at/8]&^(1<<(at%8)) | byte(n>>i&1)<<(at%8)
	}
	return around, nil
}

type piece struct {
	Location
	size uint64
}

// pieces returns where the value's bytes lie, in order, or nil if any has no place.
func (v Value) pieces() []piece {
	if v.from == nil || v.size() == 0 || v.size() > maxValueSize && v.where.Kind != location.Memory || v.where.Bit != 0 && v.bits == 0 {
		return nil
	}
	where := v.where
	where.Bit = 0
	if r, ok := v.state.(namedRegisters); ok {
		return r.pieces(where.Offset, v.size())
	}
	var pieces []piece
	for done := uint64(0); done < v.size(); {
		size := v.size() - done
		at := where.Plus(done).Narrow(size)
		for try := min(size, 8); at.Kind == location.Composite && try > 0; try-- {
			at, size = where.Plus(done).Narrow(try), try
		}
		p, ok := v.from.pieceAt(v.state, at, size)
		if !ok {
			return nil
		}
		pieces, done = append(pieces, p), done+p.size
	}
	return pieces
}

// pieceAt returns the first of size bytes at a location that lie together.
func (e *evaluator) pieceAt(state location.State, at location.Location, size uint64) (piece, bool) {
	if at.Kind == location.Memory && at.Bit == 0 {
		space, addr := at.Space, wave.Address(at.Offset)
		if space == wave.Generic {
			if space = wave.Global; e.Wave != nil {
				space, addr = e.Wave.Queue.Agent.Resolve(addr)
			}
		}
		return piece{Location{Space: space, Address: addr, Lane: e.Lane}, size}, true
	}
	if at.Kind != location.InRegister || at.AtEntry || at.Bit != 0 {
		return piece{}, false
	}
	shape := state.Shape(at.Register)
	if at.Offset >= shape.Size || shape.Name == "" {
		return piece{}, false
	}
	p := piece{Location{Register: shape.Name, Offset: int(at.Offset % 4), Lane: e.Lane}, min(size, 4-at.Offset%4)}
	if shape.PerLane {
		p.Lane = int(at.Offset / 4)
	}
	return p, true
}

// follows reports whether b lies right after a.
func follows(a, b piece) bool {
	if a.Register == "" {
		return b.Space == a.Space && b.Address == a.Address+wave.Address(a.size)
	}
	file := strings.TrimRight(a.Register, "0123456789")
	n, _ := strconv.Atoi(a.Register[len(file):])
	return b.Register == fmt.Sprint(file, n+1) && b.Lane == a.Lane && b.Offset == 0 && a.Offset+int(a.size) == 4
}
