package eval

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"

	"gpudbg/internal/debuginfo/location"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/internal/vendors"
	"gpudbg/wave"
)

// namedRegisters is the state of a value that was asked for as registers. It has been read already.
type namedRegisters struct {
	memory
	names []string
	// width is the bytes of each.
	width uint64
	lane  int
}

func (r namedRegisters) pieces(offset, size uint64) (pieces []piece) {
	for end := offset + size; offset < end; {
		if offset/r.width >= uint64(len(r.names)) {
			return nil
		}
		n := min(end-offset, r.width-offset%r.width)
		pieces = append(pieces, piece{Location{Register: r.names[offset/r.width], Offset: int(offset % r.width), Lane: r.lane}, n})
		offset += n
	}
	return pieces
}

// register returns the wave's register of that name, in either case, or nil.
func (e *evaluator) register(name string) (*wave.Register, error) {
	if e.Wave == nil {
		return nil, nil
	}
	if e.registers == nil {
		var err error
		if e.registers, err = e.Wave.Registers(); err != nil {
			return nil, err
		}
	}
	for r := range e.registers.All() {
		if strings.EqualFold(r.Name, name) {
			return r, nil
		}
	}
	return nil, nil
}

func (e *evaluator) inCaller() bool { return e.Frame != nil && !e.Frame.IsInnermost() }

// read returns a register as the frame has it.
func (e *evaluator) read(r *wave.Register, lane int) (uint64, error) {
	if r.Lanes != nil && (lane < 0 || lane >= len(r.Lanes)) {
		return 0, fmt.Errorf("$%s has no lane %d", r.Name, lane)
	}
	if !e.inCaller() {
		n, ok := r.For(lane)
		if !ok {
			return 0, fmt.Errorf("$%s is %w", r.Name, wave.ErrNotSaved)
		}
		return n, nil
	}
	state, err := e.Frame.State()
	if err != nil {
		return 0, fmt.Errorf("$%s: %w", r.Name, err)
	}
	n, err := state.Register(r.Name, lane)
	return uint64(n), err
}

// registerValue joins registers, the lowest first.
func (e *evaluator) registerValue(registers []*wave.Register, lane int) (Value, error) {
	state := namedRegisters{memory: memory{e}, width: uint64(registers[0].Bits+7) / 8, lane: lane}
	var data []byte
	for _, r := range registers {
		n, err := e.read(r, lane)
		if err != nil {
			return Value{}, err
		}
		data, state.names = binary.LittleEndian.AppendUint64(data, n)[:uint64(len(data))+state.width], append(state.names, r.Name)
	}
	t, ok := map[int]*symbols.Type{1: symbols.Builtin("uint8_t"), 4: unsignedType, 8: unsignedLongType}[len(data)]
	if !ok {
		t = symbols.ArrayOf(unsignedType, uint64(len(data)/4))
	}
	v := Value{where: location.Location{Kind: location.Implicit, Data: data}, state: state, from: e}
	if e.inCaller() {
		v.readOnly = errSavedRegister
	}
	return v.part(t, 0), nil
}

func (e *evaluator) dollar(name string) (Value, error) {
	switch {
	case e.Wave == nil:
	case slices.Contains(IdentityNames(), name):
		return e.identity(name)
	case name == "pc":
		return e.programCounter()
	}
	r, err := e.register(name)
	if r != nil {
		return e.registerValue([]*wave.Register{r}, e.Lane)
	}
	if whole, half, ok := strings.Cut(name, "_"); ok && (whole == "exec" || whole == "vcc") && (half == "lo" || half == "hi") {
		if v, err := e.dollar(whole); err != nil || half == "lo" {
			return v.part(unsignedType, 0), err
		} else if v.Type.Size == 8 {
			return v.part(unsignedType, 4), nil
		}
	}
	if e.Convenience != nil {
		if v, ok := e.Convenience(name); ok {
			return v, nil
		}
	}
	switch {
	case err != nil:
	case !isRegisterName(name):
		err = fmt.Errorf("$%s %w", name, errUnset)
	case e.Wave == nil:
		err = fmt.Errorf("$%s: %w", name, errNoWave)
	default:
		err = fmt.Errorf("the wave has no register $%s", name)
	}
	return Value{}, err
}

// isRegisterName is true of what names a register on some GPU or says which lane this is, even where there is no wave.
func isRegisterName(name string) bool {
	file := strings.TrimRight(name, "0123456789")
	return file != name && slices.Contains([]string{"s", "v", "R", "UR", "ttmp"}, file) ||
		slices.Contains([]string{"pc", "exec", "exec_lo", "exec_hi", "vcc", "vcc_lo", "vcc_hi"}, name) || slices.Contains(IdentityNames(), name)
}

func (e *evaluator) programCounter() (Value, error) {
	pc, t := e.Wave.PC, symbols.PointerTo(symbols.Void, wave.Global)
	if e.inCaller() {
		return fromBits(t, uint64(e.Frame.PC)), nil
	}
	if own, ok := vendors.Of(e.Table.Snapshot()).LanePC(e.Wave, e.Lane); ok {
		pc = own
	}
	v := fromBits(t, uint64(pc))
	v.state, v.from = namedRegisters{memory{e}, []string{"pc"}, 8, e.Lane}, e
	return v.part(t, 0), nil
}

const maxSpan = 32

// span is $s[first:last].
func (e *evaluator) span(file string, first, last int64) (Value, error) {
	if e.Wave == nil {
		return Value{}, errNoWave
	}
	if first < 0 || last < first || last-first >= maxSpan {
		return Value{}, errors.New("a range of registers rises, and has at most 32")
	}
	var registers []*wave.Register
	for n := range last - first + 1 {
		r, err := e.register(fmt.Sprint(file, first+n))
		if err != nil {
			return Value{}, err
		} else if r == nil {
			return Value{}, fmt.Errorf("the wave has no register $%s%d", file, first+n)
		}
		registers = append(registers, r)
	}
	return e.registerValue(registers, e.Lane)
}
