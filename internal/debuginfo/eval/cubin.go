package eval

import (
	"encoding/binary"
	"errors"
	"slices"

	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/internal/debuginfo/unwind"
	"gpudbg/wave"
)

// cubinVariable reads a variable of code built with nvcc -G.
func (e *evaluator) cubinVariable(frame *unwind.Frame, variable symbols.Variable) (Value, error) {
	unknown := Value{Type: variable.Type, from: e}
	lanes, err := e.Wave.Lanes()
	i := slices.IndexFunc(lanes, func(lane wave.Lane) bool { return lane.Number == e.Lane })
	if err != nil || i < 0 || frame.Code == nil {
		return unknown, errors.Join(err, errors.New("the lane or its function is unknown"))
	}
	home, ok := frame.Code.CubinHome(variable, lanes[i].PC)
	switch {
	case ok && home.Registers == nil:
		return e.inMemory(variable.Type, home.Space, home.Address), nil
	case !frame.IsInnermost():
		return unknown, errors.New("a caller's registers and stack are not followed on NVIDIA GPUs")
	case !ok:
		return unknown, errors.New("not in a register here")
	}
	registers, err := e.Wave.Registers()
	if err != nil {
		return unknown, err
	}
	var data []byte
	for _, number := range home.Registers {
		if number >= len(registers.Vector) || registers.Vector[number].Missing.Has(e.Lane) {
			return unknown, wave.ErrNotSaved
		}
		data = binary.LittleEndian.AppendUint32(data, registers.Vector[number].Lanes[e.Lane])
	}
	v := FromBytes(variable.Type, data[:variable.Type.Size])
	v.from = e
	return v, nil
}
