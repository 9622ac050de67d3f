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

// Assignment evaluates "target = value", or "target += value" and the like, and
// returns the writes that carry it out. It changes nothing.
func (s Scope) Assignment(statement string) ([]Write, error) {
	e := &evaluator{Scope: s}
	tree, err := parse(statement, e.isType)
	if err != nil {
		return nil, err
	}
	if tree.op != opAssign {
		return nil, errors.New("an assignment has the form TARGET = VALUE")
	}
	target, err := e.value(tree.operands[0])
	if err != nil {
		return nil, err
	}
	source, err := e.operand(tree.operands[1])
	if err != nil {
		return nil, err
	}
	pieces := target.pieces()
	if target.readOnly != nil {
		return nil, target.readOnly
	} else if len(pieces) == 0 {
		return nil, errors.New("the target is not stored in memory or a register")
	}
	// A register has no type, so it takes a float's bits and not its whole part.
	t := target.Type
	if op := tree.operands[0].op; target.Location.Register != "" && (op == opDollar || op == opSpan) && source.Type.IsFloat() {
		t = map[bool]*symbols.Type{true: doubleType, false: floatType}[t.Size == 8]
	}
	if source, err = e.convert(source, t); err != nil {
		return nil, err
	}
	data, err := source.Bytes()
	if err == nil && target.bits != 0 {
		data, err = target.withField(data)
	}
	if err != nil {
		return nil, err
	}
	var writes []Write
	for _, piece := range pieces {
		writes, data = append(writes, Write{piece.Location, data[:piece.size]}), data[piece.size:]
	}
	return writes, nil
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
