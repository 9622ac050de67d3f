package symbols

import (
	"errors"
	"fmt"
	"strings"

	"gpudbg/internal/debuginfo/cursor"
	"gpudbg/wave"
)

// Kernel is a kernel and how it is launched. What its code object does not say is zero.
type Kernel struct {
	*Function
	// Descriptor is the address of the kernel descriptor; 0 where there is none.
	Descriptor wave.Address
	// Args are those in the source, in order. Hidden are those that the runtime adds.
	Args, Hidden                                      []Arg
	KernargSize, GroupSegmentSize, PrivateSegmentSize uint32
	WavefrontSize, MaxWorkgroupSize                   int
}

// Arg is a kernel argument, or a member of one.
type Arg struct {
	// Name is empty if unknown. A member's is its whole path, as in "p.rows[1]".
	Name string
	// Type is never nil. Where nothing is known it is Opaque and its Name is empty.
	Type *Type
	// Offset is from the start of all arguments.
	Offset, Size uint32
	// Kind is the metadata's: "global_buffer", "by_value", "hidden_block_count_x".
	Kind string
	// Members are the scalars inside a struct whose layout is known.
	Members []Arg
}

// Bytes returns the argument's part of the bytes of all arguments, or nil if it is not all there.
func (a Arg) Bytes(kernargs []byte) []byte {
	return cursor.At(kernargs, uint64(a.Offset)).Bytes(uint64(a.Size))
}

// Value reads the argument from the bytes of all arguments. It fails for a struct or an unknown type.
func (a Arg) Value(kernargs []byte) (Scalar, bool) { return a.Type.Decode(a.Bytes(kernargs)) }

func (k *Kernel) add(arg Arg) {
	switch {
	case len(k.Args)+len(k.Hidden) >= maxArgs, uint64(arg.Offset)+uint64(arg.Size) > maxKernargSize:
	case strings.HasPrefix(arg.Kind, "hidden_"):
		k.Hidden = append(k.Hidden, arg)
	default:
		k.Args = append(k.Args, arg)
	}
}

// KernelAt returns the kernel whose code holds pc, or nil.
func (t *Table) KernelAt(pc wave.Address) *Kernel { return t.FunctionAt(pc).Kernel() }

// KernelOf returns the kernel that a dispatch launches, or nil. d may be nil.
func (t *Table) KernelOf(d *wave.Dispatch) *Kernel {
	if d == nil {
		return nil
	}
	if entry, ok := d.KernelEntry.Get(); ok {
		return t.KernelAt(entry)
	}
	// The descriptor's bytes are not in the dump, but its symbol may be.
	if o := t.ObjectAt(d.KernelDescriptor); o != nil && d.KernelDescriptor != 0 {
		if c := o.load().contents; c != nil {
			if s := c.symbols().kernelOfDescriptor(o.fileAddress(d.KernelDescriptor)); s != nil {
				return o.function(c, s).Kernel()
			}
		}
	}
	return nil
}

// KernelName returns the name of a dispatch's kernel, or "".
func (t *Table) KernelName(d *wave.Dispatch) string {
	if k := t.KernelOf(d); k != nil {
		return k.Name
	}
	return ""
}

// Kernel returns f as a kernel, or nil if it is none. f may be nil.
func (f *Function) Kernel() *Kernel {
	if f == nil || !f.IsKernel {
		return nil
	}
	return f.Object.kernels.get(f, func() *Kernel {
		k := f.contents.dialect.kernel(f.contents, f.symbol)
		k.Function = f
		if k.Descriptor != 0 {
			k.Descriptor += f.Object.LoadAddress
		}
		k.typeFromSignature()
		k.describeFromDWARF()
		return &k
	})
}

// Kernargs returns the bytes of a dispatch's arguments. With an error it returns those that lead.
func (t *Table) Kernargs(d *wave.Dispatch) ([]byte, error) {
	if d != nil && d.Kernargs != nil {
		return d.Kernargs, nil
	}
	k := t.KernelOf(d)
	if k == nil {
		return nil, errors.New("the kernel, and so the size of its arguments, is unknown")
	}
	b := make([]byte, min(k.KernargSize, maxKernargSize))
	n, err := memoryReader{t.snapshot.Memory, d.KernargAddress}.ReadAt(b, 0)
	return b[:n], err
}

// typeFromName builds what a type's spelling alone tells about an argument.
func typeFromName(name string, arg Arg) *Type {
	size := uint64(arg.Size)
	pointee, isPointer := strings.CutSuffix(strings.TrimSpace(strings.TrimSuffix(name, "restrict")), "*")
	space, isBuffer := spaceOfKind[arg.Kind]
	if isBuffer && size <= 8 || isPointer && size == 8 {
		elem := Void
		if isPointer {
			elem = spelledType(strings.TrimSpace(pointee))
		}
		if !isBuffer {
			space = wave.Generic
		}
		t := PointerTo(elem, space)
		t.Size = size
		if !isPointer {
			t.Name = name // a reference, a struct of one pointer, or nothing
		}
		return t
	}
	if t := Builtin(name); t != nil && t.Size == size {
		return t
	}
	return &Type{Name: name, Size: size}
}

// spelledType returns a type as a demangler or OpenCL writes it, under the name that DWARF would give.
func spelledType(name string) *Type {
	const maxStars = 8
	if inner, ok := strings.CutSuffix(name, "*"); ok && !strings.HasSuffix(name, strings.Repeat("*", maxStars)) {
		return PointerTo(spelledType(strings.TrimSpace(inner)), wave.Generic)
	}
	plain, qualifiers := name, ""
	for _, qualifier := range []string{"const", "volatile", "const"} {
		if rest, ok := strings.CutSuffix(plain, " "+qualifier); ok && !strings.HasSuffix(rest, "*") {
			plain, qualifiers = rest, qualifier+" "+qualifiers
		}
	}
	t := Type{}
	if known := Builtin(plain); known != nil {
		t = *known
	}
	t.Name = qualifiers + plain
	return &t
}

// typeFromSignature takes types from the mangled name, which even a stripped kernel has.
func (k *Kernel) typeFromSignature() {
	if names := parameterTypes(k.Symbol); len(names) == len(k.Args) {
		for i, name := range names {
			k.Args[i].Type = typeFromName(name, k.Args[i])
		}
	}
}

// describeFromDWARF names and opens the arguments if the parameters line up with them, one to one.
func (k *Kernel) describeFromDWARF() {
	if k.contents.file == nil {
		return
	}
	parameters := k.contents.debug().parameters(k.symbol.start)
	if len(parameters) != len(k.Args) {
		return
	}
	for i, p := range parameters {
		if p.Type.Size != uint64(k.Args[i].Size) && p.Type.Kind != Opaque {
			return
		}
	}
	for i, p := range parameters {
		arg := &k.Args[i]
		if p.Name != "" {
			arg.Name = p.Name
		}
		if p.Type.Kind != Opaque {
			arg.Type = p.Type
		}
		if p.Type.Kind == Struct || p.Type.Kind == Array {
			o := opener{budget: maxOpenSteps, end: uint64(arg.Offset + arg.Size)}
			o.open(p.Name, p.Type, uint64(arg.Offset), 0)
			arg.Members = o.members
		}
	}
}

const (
	maxOpenSteps = 4096
	maxOpenDepth = 32
)

// opener flattens a struct into its scalars.
type opener struct {
	members []Arg
	budget  int
	end     uint64
}

func (o *opener) open(path string, t *Type, offset uint64, depth int) {
	if o.budget--; o.budget < 0 || depth > maxOpenDepth || offset > o.end || t.Size > o.end-offset {
		return
	}
	switch t.Kind {
	case Opaque:
	case Array:
		for i := uint64(0); i < t.Count && o.budget > 0; i++ {
			o.open(fmt.Sprintf("%s[%d]", path, i), t.Elem(), offset+i*t.Elem().Size, depth+1)
		}
	case Struct:
		for _, m := range t.Members() {
			if o.budget <= 0 {
				return
			}
			if m.BitSize == 0 {
				o.open(strings.Trim(path+"."+m.Name, "."), m.Type, offset+m.Offset, depth+1)
			}
		}
	default:
		o.members = append(o.members, Arg{Name: path, Type: t, Offset: uint32(offset), Size: uint32(t.Size), Kind: "by_value"})
	}
}
