package eval

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"gpudbg/internal/debuginfo/location"
	"gpudbg/internal/debuginfo/machine"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/internal/debuginfo/unwind"
	"gpudbg/wave"
)

// The notes that a Value may carry.
const (
	// LaunchNote marks a kernel argument that was read from the dispatch: the kernel may have changed its own copy since.
	LaunchNote = "as passed at launch"
	// OptimisedNote marks a value that rests on the compiler's word alone. LLVM's scheduler
	// moves instructions past the notes of where variables lie, which then name reused registers.
	OptimisedNote = "optimised code: its register may have been reused"
)

var errNoDebugInfo = errors.New("this function has no debug info on its variables: compile with -g, and with -O0 to keep them all (nvcc: -G)")

// kernelOf returns the kernel if the frame is its own, and not something inlined into it.
func kernelOf(frame *unwind.Frame) *symbols.Kernel {
	if frame.Inlined {
		return nil
	}
	return frame.Code.Kernel()
}

func (e *evaluator) declared(frame *unwind.Frame) ([]symbols.Variable, bool) {
	return e.Table.Variables(frame.SourcePC, frame.Level, frame.StatePC())
}

func (e *evaluator) list(parameters bool) (list []Variable, err error) {
	frame, err := e.frame()
	if err != nil {
		return nil, err
	}
	add := func(name string, v Value, err error) {
		if err == nil {
			err = v.check()
		}
		list = append(list, Variable{name, v, err})
	}
	declared, described := e.declared(frame)
	if kernel := kernelOf(frame); !described && parameters && kernel != nil {
		for i, arg := range kernel.Args {
			v, err := e.kernelArgument(arg)
			add(ArgumentName(arg.Name, i), v, err)
		}
	} else if !described {
		return nil, errNoDebugInfo
	}
	for i, variable := range declared {
		if variable.Parameter == parameters && (parameters || variable.Name != "") {
			v, err := e.variable(frame, declared, i)
			add(ArgumentName(variable.Name, len(list)), v, err)
		}
	}
	return list, nil
}

// ArgumentName returns an argument's name, or for one without a name its position from 1: "arg2".
func ArgumentName(name string, index int) string {
	if name == "" {
		return "arg" + strconv.Itoa(index+1)
	}
	return name
}

// name looks in the frame, its object or lambda, the file, the built-in ids, and last among the kernel's arguments.
func (e *evaluator) name(name string) (Value, error) {
	frame, err := e.frame()
	if err != nil {
		return Value{}, fmt.Errorf("%s: %w", name, err)
	}
	v, found, err := e.lookup(frame, name)
	switch _, described := e.declared(frame); {
	case err != nil:
		return v, fmt.Errorf("%s: %w", name, err)
	case found:
		return v, nil
	case !described:
		return v, fmt.Errorf("no symbol %q is known here; %w", name, errNoDebugInfo)
	}
	if d := e.Wave.Dispatch; d != nil {
		if k := e.Table.KernelOf(d); k != nil && d.GroupSegmentSize > k.GroupSegmentSize {
			return v, fmt.Errorf("no symbol %q is known here; an extern __shared__ array has no debug info, and starts at or just after local#%#x", name, k.GroupSegmentSize)
		}
	}
	return v, fmt.Errorf("no symbol %q is known here", name)
}

func (e *evaluator) lookup(frame *unwind.Frame, name string) (v Value, found bool, err error) {
	declared, _ := e.declared(frame)
	index := func(name string) int {
		return slices.IndexFunc(declared, func(v symbols.Variable) bool { return v.Name == name })
	}
	if i := index(name); i >= 0 {
		v, err = e.variable(frame, declared, i)
		return v, true, err
	}
	if i := index("this"); i >= 0 && findMember(declared[i].Type.Elem(), name) != nil {
		if v, err = e.variable(frame, declared, i); err == nil {
			v, err = e.member(v, name)
		}
		return v, true, err
	}
	if v, found, err = e.position(name); found {
		return v, true, err
	}
	if global, ok := e.Table.Global(frame.SourcePC, name); ok {
		v, err = e.locateVariable(frame, global, true)
		return v, true, err
	}
	if s, ok := e.Table.Enumerator(frame.SourcePC, name); ok {
		return fromBits(s.Type, s.Bits), true, nil
	}
	kernel := unwind.Kernel(e.Table, e.Wave)
	if kernel == nil {
		return Value{}, false, nil
	}
	for i, arg := range kernel.Args {
		if arg.Name == name || ArgumentName("", i) == name {
			v, err = e.kernelArgument(arg)
			return v, true, err
		}
	}
	return Value{}, false, nil
}

// variable returns declared[i]. A kernel's parameter that is not kept falls back on the dispatch's arguments.
func (e *evaluator) variable(frame *unwind.Frame, declared []symbols.Variable, i int) (Value, error) {
	kernel := kernelOf(frame)
	if declared[i].Static && len(declared[i].Location.Code) == 0 && declared[i].Constant == nil {
		return e.sharedVariable(kernel, declared, declared[i].Type)
	}
	v, err := e.locateVariable(frame, declared[i], false)
	if kernel == nil || !declared[i].Parameter || err == nil && v.check() == nil && v.Note == "" {
		return v, err
	}
	isLocal := func(v symbols.Variable) bool { return !v.Parameter }
	position := len(slices.DeleteFunc(slices.Clone(declared[:i]), isLocal))
	if position < len(kernel.Args) && kernel.Args[position].Name == declared[i].Name {
		return e.kernelArgument(kernel.Args[position])
	}
	return v, err
}

// sharedVariable places a __shared__ variable, to which upstream LLVM gives no
// address, if it is the kernel's only one and fills its LDS.
func (e *evaluator) sharedVariable(kernel *symbols.Kernel, declared []symbols.Variable, t *symbols.Type) (Value, error) {
	statics := slices.DeleteFunc(slices.Clone(declared), func(v symbols.Variable) bool { return !v.Static })
	if kernel == nil || len(statics) != 1 || t.Size == 0 || t.Size != uint64(kernel.GroupSegmentSize) {
		return Value{Type: t}, errors.New("the compiler did not record its address; if it is __shared__, look in local#")
	}
	return e.inMemory(t, wave.Local, 0), nil
}

// FromArgument returns a kernel argument that has these bytes.
func FromArgument(arg symbols.Arg, b []byte) Value {
	t, raw := argumentType(arg)
	v := FromBytes(t, b)
	v.raw = raw
	return v
}

// argumentType gives an argument of unknown layout as words, and reports whether it did.
func argumentType(arg symbols.Arg) (t *symbols.Type, raw bool) {
	if arg.Type.Kind != symbols.Opaque && arg.Type.Size == uint64(arg.Size) {
		return arg.Type, false
	}
	t = rawType(&symbols.Type{Name: arg.Type.Name, Size: uint64(arg.Size)})
	return t, t.Kind == symbols.Array
}

func (e *evaluator) kernelArgument(arg symbols.Arg) (Value, error) {
	d := e.Wave.Dispatch
	t, raw := argumentType(arg)
	var v Value
	switch {
	case d == nil:
		return Value{Type: t}, errors.New("the wave's dispatch, which has the arguments, is unknown")
	case d.Kernargs == nil:
		v = e.inMemory(t, wave.Global, d.KernargAddress+wave.Address(arg.Offset))
	case arg.Bytes(d.Kernargs) == nil:
		return Value{Type: t}, wave.ErrNotSaved
	default:
		v = FromBytes(t, arg.Bytes(d.Kernargs))
	}
	v.Note, v.readOnly, v.from, v.raw = LaunchNote, errLaunchValue, e, raw
	return v, nil
}

// rawType shows bytes of an unknown layout as the widest words that divide them.
func rawType(t *symbols.Type) *symbols.Type {
	for _, word := range []*symbols.Type{unsignedLongType, unsignedType, symbols.Builtin("uint16_t"), symbols.Builtin("uint8_t")} {
		if t.Size == word.Size && t.Name == "" {
			return word
		} else if t.Size%word.Size == 0 && t.Size > 0 {
			return symbols.ArrayOf(word, t.Size/word.Size)
		}
	}
	return t
}

func (e *evaluator) locateVariable(frame *unwind.Frame, variable symbols.Variable, global bool) (Value, error) {
	v := Value{Type: variable.Type, from: e}
	switch {
	case variable.Constant != nil:
		v.where = location.Location{Kind: location.Implicit, Data: variable.Constant}
		return v, nil
	case len(variable.Location.Code) == 0:
		return v, location.ErrOptimisedOut
	}
	role := machine.Local
	if global {
		role = machine.Global
	} else if variable.Parameter && !frame.Inlined && kernelOf(frame) == nil {
		role = machine.Passed
	}
	state, err := frame.State()
	if err != nil {
		return v, err
	}
	home, err := state.Locate(variable, role, e.Lane)
	if err != nil {
		return v, err
	}
	if v.where, v.state = home.Location, home.State; v.state == nil {
		v.state = memory{e}
	}
	if home.Doubtful {
		v.Note = OptimisedNote
	}
	if home.InRegisters && !frame.IsInnermost() {
		v.readOnly = errSavedRegister
	}
	return v.part(v.Type, 0), nil
}

var dim3Type = symbols.StructOf("dim3",
	symbols.Member{Name: "x", Type: unsignedType}, symbols.Member{Name: "y", Type: unsignedType, Offset: 4}, symbols.Member{Name: "z", Type: unsignedType, Offset: 8})

// position gives the variables that HIP and CUDA build in.
func (e *evaluator) position(name string) (Value, bool, error) {
	var position wave.Optional[wave.Dim3]
	switch d := e.Wave.Dispatch; name {
	case "warpSize":
		return fromBits(intType, uint64(e.Wave.LaneCount)), true, nil
	case "threadIdx":
		position = e.workItem()
	case "blockIdx":
		position = e.Wave.Workgroup.Position
	case "blockDim":
		if d != nil {
			position = wave.Known(d.WorkgroupSize)
		}
	case "gridDim":
		if position.Known = d != nil && d.WorkgroupSize.Volume() != 0; position.Known {
			for axis, size := range d.WorkgroupSize {
				position.Value[axis] = uint32((uint64(d.Grid[axis]) + uint64(size) - 1) / uint64(size))
			}
		}
	default:
		return Value{}, false, nil
	}
	if !position.Known {
		return Value{}, true, errNotRecorded
	}
	b, err := binary.Append(nil, binary.LittleEndian, position.Value)
	return FromBytes(dim3Type, b), true, err
}

func (e *evaluator) namedType(name string) *symbols.Type {
	if t := symbols.Builtin(name); t != nil {
		return t
	}
	if t := symbols.Builtin(strings.TrimSuffix(name, " int")); t != nil {
		return t
	}
	if frame, err := e.frame(); err == nil {
		return e.Table.TypeNamed(frame.SourcePC, name)
	}
	return nil
}

// isType is false for a name that a variable hides, as "half" or "f32" may be.
func (e *evaluator) isType(name string) bool {
	if frame, err := e.frame(); err == nil {
		declared, _ := e.declared(frame)
		if slices.ContainsFunc(declared, func(v symbols.Variable) bool { return v.Name == name }) {
			return false
		}
	}
	return e.namedType(name) != nil
}
