package diagnose

import (
	"cmp"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"slices"

	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/internal/diagnose/finding"
	"gpudbg/wave"
)

const pointerSize = 8

// launch is a dispatch with its arguments read.
type launch struct {
	kernel    *symbols.Kernel
	arguments []Argument
	bytes     []byte
	pointers  []pointer
	// zeros are the offsets of null pointers, and of untyped words that may be such; labels names them.
	zeros  []int
	labels map[int]string
}

// pointerAt returns the pointer at an offset among the arguments.
func (l *launch) pointerAt(offset wave.Optional[int]) (pointer, bool) {
	if !offset.Known {
		return pointer{}, false
	}
	for _, p := range l.pointers {
		if p.offset == offset.Value {
			return p, true
		}
	}
	return pointer{name: l.labels[offset.Value], offset: offset.Value, guessed: true}, true
}

// provePointer records that the code uses the word at an offset as a pointer, and reports whether the arguments have one there.
func (l *launch) provePointer(offset int, a atlas) bool {
	if slices.Contains(l.zeros, offset) || slices.ContainsFunc(l.pointers, func(p pointer) bool { return p.offset == offset }) {
		return true
	}
	i := slices.IndexFunc(l.arguments, func(arg Argument) bool { return arg.Offset <= offset && offset+pointerSize <= arg.Offset+arg.Size })
	if i < 0 || offset+pointerSize > len(l.bytes) {
		return false
	}
	// What is too small or large to be an address is an offset from some other pointer.
	arg, value := &l.arguments[i], wave.Address(binary.LittleEndian.Uint64(l.bytes[offset:]))
	if value>>32 == 0 || value>>addressBits != 0 || arg.Size > pointerSize && arg.Bytes == "" {
		return false
	}
	label := ArgumentLabel(arg.Name, i)
	if arg.Size > pointerSize {
		label = fmt.Sprintf("%s+%d", label, offset-arg.Offset)
		at, _ := slices.BinarySearchFunc(arg.Fields, offset, func(f Argument, offset int) int { return f.Offset - offset })
		arg.Fields = slices.Insert(arg.Fields, at, Argument{Name: Text(label), Offset: offset, Size: pointerSize})
		arg = &arg.Fields[at]
	}
	arg.Value = addressLiteral(value)
	(&argumentReader{launch: l, atlas: a}).addPointer(arg, label, value)
	return true
}

// listNull adds to its struct's fields a word of zeros that has turned out to be a pointer.
func (l *launch) listNull(p pointer, region Region) {
	for i := range l.arguments {
		arg := &l.arguments[i]
		at, listed := slices.BinarySearchFunc(arg.Fields, p.offset, func(f Argument, offset int) int { return f.Offset - offset })
		if arg.Bytes != "" && arg.Size > pointerSize && arg.Offset <= p.offset && p.offset < arg.Offset+arg.Size && !listed {
			arg.Fields = slices.Insert(arg.Fields, at, Argument{
				Name: Text(p.name), Value: addressLiteral(0), Offset: p.offset, Size: pointerSize, Guessed: true, Memory: &region,
			})
		}
	}
}

// pointer is an argument, or a part of one, that holds an address.
type pointer struct {
	name string
	// offset is its place among the bytes of all arguments.
	offset  int
	value   wave.Address
	guessed bool
	// element is the type that it points to, or nil.
	element *symbols.Type
}

func (q *inquiry) launchOf(d *wave.Dispatch) *launch {
	if l, ok := q.launches[d]; ok {
		return l
	}
	l := &launch{kernel: q.table.KernelOf(d), labels: map[int]string{}}
	q.launches[d] = l
	if l.kernel == nil {
		return l
	}
	// After an error the leading bytes still serve, and the other values stay unknown.
	l.bytes, _ = q.table.Kernargs(d)
	reader := argumentReader{launch: l, bytes: l.bytes, atlas: q.atlasFor(d.Queue.Agent), buffers: q.buffersOf(d)}
	names := make([]string, len(l.kernel.Args))
	copy(names, q.tritonArguments(l.kernel, l.bytes))
	if vendor, ok := q.reader.(finding.ArgumentReader); ok {
		reader.fields = func(offset, size int) []finding.Field { return vendor.Fields(d, offset, size) }
	}
	l.arguments = make([]Argument, len(l.kernel.Args))
	for i, arg := range l.kernel.Args {
		arg.Name = cmp.Or(arg.Name, names[i])
		l.arguments[i] = reader.read(arg, ArgumentLabel(Text(arg.Name), i))
	}
	return l
}

// ArgumentLabel returns an argument's name, or for one without a name its position from 1: "#2".
func ArgumentLabel(name Text, index int) string {
	if name != "" {
		return string(name)
	}
	return fmt.Sprintf("#%d", index+1)
}

type argumentReader struct {
	launch *launch
	bytes  []byte
	atlas  atlas
	// buffers are those that the launch record has for it.
	buffers []wave.Buffer
	// fields is the vendor's way to find the pointers in a struct, if it has one.
	fields func(offset, size int) []finding.Field
}

func (r *argumentReader) read(arg symbols.Arg, label string) Argument {
	out := Argument{Name: Text(arg.Name), Type: Text(arg.Type.Name), Offset: int(arg.Offset), Size: int(arg.Size)}
	for _, member := range arg.Members {
		out.Fields = append(out.Fields, r.read(member, member.Name))
	}
	if out.Fields != nil || out.Offset+out.Size > len(r.bytes) {
		return out
	}
	scalar, isScalar := arg.Value(r.bytes)
	if isScalar {
		if text, err := scalar.MarshalJSON(); err == nil {
			out.Value = Literal(text)
		}
	}
	switch {
	case isScalar && arg.Type.IsPointer() && out.Size == pointerSize:
		r.addPointer(&out, label, wave.Address(scalar.Bits))
		r.launch.pointers[len(r.launch.pointers)-1].element = arg.Type.Elem()
	case !isScalar:
		r.readUntyped(&out, label)
	case out.Size == pointerSize && arg.Type.IsInteger() && r.looksLikePointer(wave.Address(scalar.Bits)):
		out.Guessed = true
		r.addPointer(&out, label, wave.Address(scalar.Bits))
	}
	return out
}

// readUntyped shows a few bytes as a number, unless their type has a name that says
// otherwise, and looks for pointers among many.
func (r *argumentReader) readUntyped(out *Argument, label string) {
	raw := r.bytes[out.Offset : out.Offset+out.Size]
	if len(raw) <= pointerSize {
		var word [pointerSize]byte
		copy(word[:], raw)
		value := binary.LittleEndian.Uint64(word[:])
		switch {
		case len(raw) == pointerSize && r.looksLikePointer(wave.Address(value)):
			out.Value, out.Guessed = addressLiteral(wave.Address(value)), true
			r.addPointer(out, label, wave.Address(value))
		case out.Type != "":
			out.Bytes = Text(hex.EncodeToString(raw))
		default:
			out.Value = Literal(fmt.Sprint(value))
		}
		if len(raw) == pointerSize && value == 0 {
			r.addZero(out.Offset, label)
		}
		return
	}
	out.Bytes = Text(hex.EncodeToString(raw))
	var found []finding.Field
	if r.fields != nil {
		found = r.fields(out.Offset, out.Size)
	}
	for at := -out.Offset & (pointerSize - 1); at+pointerSize <= len(raw); at += pointerSize {
		value := wave.Address(binary.LittleEndian.Uint64(raw[at:]))
		name := fmt.Sprintf("%s+%d", label, at)
		if value == 0 {
			r.addZero(out.Offset+at, name)
		}
		i := slices.IndexFunc(found, func(f finding.Field) bool { return f.Offset == out.Offset+at })
		if i < 0 && (r.fields != nil || !r.looksLikePointer(value)) {
			continue
		}
		field := Argument{Name: Text(name), Value: addressLiteral(value), Offset: out.Offset + at, Size: pointerSize, Guessed: true}
		if i >= 0 && found[i].Type != "" {
			field.Type, field.Detail, field.Guessed = Text(found[i].Type), Text(found[i].Detail), false
		}
		r.addPointer(&field, name, value)
		out.Fields = append(out.Fields, field)
	}
}

// looksLikePointer accepts what lies in a mapping, or among the mappings, where
// freed buffers are. Sizes and strides are far smaller than either.
func (r *argumentReader) looksLikePointer(value wave.Address) bool {
	const (
		lowest = 1 << 32
		nearby = 1 << 36
	)
	if value < lowest {
		return false
	}
	if _, mapped := r.atlas.memory.Find(value); mapped || slices.ContainsFunc(r.buffers, func(b wave.Buffer) bool { return b.Contains(value) }) {
		return true
	}
	// Without a map, go by the kernel's code, which the driver places near its buffers.
	if len(r.atlas.memory.Mappings) == 0 {
		return value%4 == 0 && distance(value, r.launch.kernel.Start) < nearby
	}
	return value%4 == 0 && r.atlas.isNearDevice(value, nearby)
}

func (r *argumentReader) addPointer(out *Argument, label string, value wave.Address) {
	region := r.atlas.region(value)
	out.Memory = &region
	if value == 0 {
		r.launch.zeros = slices.Insert(r.launch.zeros, 0, out.Offset)
	}
	r.launch.pointers = append(r.launch.pointers, pointer{name: label, offset: out.Offset, value: value, guessed: out.Guessed})
}

func (r *argumentReader) addZero(offset int, label string) {
	r.launch.zeros, r.launch.labels[offset] = append(r.launch.zeros, offset), label
}
