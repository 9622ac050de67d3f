package session

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"gpudbg/internal/base/terminal"
	"gpudbg/internal/debuginfo/eval"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/internal/diagnose"
	"gpudbg/wave"
)

// Address evaluates an expression to the memory that it leads to.
func (s *Session) Address(expression string) (wave.Space, wave.Address, error) {
	value, err := s.Scope().Evaluate(expression)
	if err != nil {
		if functions := s.Symbols.FunctionsNamed(strings.Trim(expression, `'"`)); len(functions) > 0 {
			return wave.Global, functions[0].Start, nil
		}
		return "", 0, err
	}
	return value.Target()
}

// Shown has a number or pointer in Value, and any value as it is shown in Text.
type Shown struct {
	Type  diagnose.Text         `json:"type"`
	Value json.Marshaler        `json:"value"`
	Text  diagnose.Text         `json:"text"`
	Note  diagnose.Text         `json:"note"`
	Error wave.Optional[string] `json:"error"`
}

// Describe reads a value, unless finding it failed with err.
func (v View) Describe(value eval.Value, err error, format eval.Format) Shown {
	var result Shown
	if value.Type != nil {
		result.Type = diagnose.Text(value.Type.Name)
	}
	if err == nil && IsScalar(value.Type) {
		var scalar symbols.Scalar
		if scalar, err = value.Scalar(); err == nil {
			result.Value = scalar
		}
	}
	if err != nil {
		result.Error = wave.Known(err.Error())
	} else {
		result.Text, result.Note = diagnose.Text(value.TextOf(format, cmp.Or(v.Elements, eval.DefaultElements))), diagnose.Text(value.Note)
	}
	return result
}

// IsScalar is true of a number or pointer.
func IsScalar(t *symbols.Type) bool {
	return t.Size <= 8 && (t.IsInteger() || t.IsFloat() || t.Kind == symbols.Pointer)
}

// Kernargs returns the arguments that the wave's kernel was launched with. Hidden ones are the runtime's.
func (v View) Kernargs(hidden bool) ([]eval.Variable, *symbols.Kernel, error) {
	if v.Wave.Dispatch == nil {
		return nil, nil, fmt.Errorf("the GPU did not record which %s this %s belongs to", v.Terms().Dispatch, v.Terms().Wave)
	}
	kernel := v.Symbols.KernelOf(v.Wave.Dispatch)
	if kernel == nil {
		return nil, nil, errors.New("the kernel's code object was not found: try --search-path")
	}
	args := kernel.Args
	if hidden {
		args = slices.Concat(args, kernel.Hidden)
	}
	bytes, err := v.Symbols.Kernargs(v.Wave.Dispatch)
	variables := make([]eval.Variable, len(args))
	for i, arg := range args {
		variable := &variables[i]
		if variable.Name = eval.ArgumentName(arg.Name, i); i >= len(kernel.Args) {
			variable.Name = arg.Kind
		}
		end := uint64(arg.Offset) + uint64(arg.Size)
		if end > uint64(len(bytes)) {
			variable.Err = cmp.Or(err, wave.ErrNotSaved)
			continue
		}
		variable.Value = eval.FromArgument(arg, bytes[arg.Offset:end])
	}
	return variables, kernel, nil
}

// SpaceAddress writes an address as ROCgdb does, and as expressions take it.
func SpaceAddress(space wave.Space, address wave.Address) string {
	if space == wave.Global || space == wave.Generic {
		return address.String()
	}
	return string(space) + "#" + address.String()
}

// Read reads memory as the lane in focus sees it.
func (v View) Read(p []byte, space wave.Space, address wave.Address) (int, error) {
	if v.Wave != nil {
		n, err := v.Wave.ReadAt(p, space, v.Lane, address)
		if failed, ok := errors.AsType[*wave.MemoryError](err); ok && space != wave.Global && space != wave.Generic {
			at, owner := SpaceAddress(space, address+wave.Address(n)), "this "+v.Terms().Wave+"'s "+v.Terms().Private
			if space == wave.Local {
				owner = fmt.Sprintf("the %s's %s of %s", v.Terms().Workgroup, terminal.Size(v.Wave.Workgroup.LocalSize), v.Terms().Local)
			}
			if err = fmt.Errorf("memory at %s: %w", at, failed.Err); errors.Is(err, wave.ErrUnmapped) {
				err = fmt.Errorf("%s is not known to be within %s", at, owner)
			}
		}
		return n, err
	}
	if space != wave.Global && space != wave.Generic {
		return 0, v.NoWave()
	}
	return v.Snapshot.Memory.ReadAt(p, address)
}

// Args returns the frame's arguments. Without debug info for them it returns the kernel's, and
// the kernel too if the frame is another function's.
func (v View) Args() ([]eval.Variable, *symbols.Kernel, error) {
	args, err := v.Scope().Args()
	if len(args) > 0 {
		return args, nil, err
	}
	frame := v.SelectedFrame()
	isKernel := frame.Code != nil && frame.Code.IsKernel && !frame.Inlined
	switch kernargs, kernel, kernelErr := v.Kernargs(false); {
	case kernelErr == nil && isKernel:
		return kernargs, nil, nil
	case kernelErr == nil && err != nil:
		return kernargs, kernel, nil
	}
	return nil, nil, err
}
