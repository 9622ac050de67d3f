package diagnose

import (
	"encoding/binary"
	"fmt"
	"strconv"

	"gpudbg/internal/base/terminal"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/internal/diagnose/finding"
	"gpudbg/wave"
)

// field is a number or pointer in the array that an argument points to.
type field struct {
	wave.Range
	// name is how the source would spell it, such as "edges[10].row".
	name string
	kind *symbols.Type
}

// fieldAt returns the field that holds the byte at addr, going by the type of the argument below it.
func (a atlas) fieldAt(pointers []pointer, addr wave.Address) (field, bool) {
	p, found := a.holding(pointers, addr)
	if !found || p.element == nil || p.element.Size == 0 {
		return field{}, false
	}
	offset := uint64(addr - p.value)
	path, kind, within := p.element.ScalarAt(offset % p.element.Size)
	if kind == nil {
		return field{}, false
	}
	return field{wave.RangeOf(addr-wave.Address(within), kind.Size), fmt.Sprintf("%s[%d]%s", p.name, offset/p.element.Size, path), kind}, true
}

// setOperand records the value in memory that the faulting address was computed from.
func (q *inquiry) setOperand(found *finding.Operand) {
	v := q.verdict
	o := &Operand{
		Place: q.placeAt(found.PC), PC: found.PC, Space: found.Space, Address: found.Address,
		Value: untypedValue(found), Explains: found.Explains(),
	}
	var remark string
	if found.Space == wave.Global && q.dispatch != nil {
		remark = q.nameOperand(o, found)
	}
	from := o.Address.String()
	if found.Space == wave.Local {
		from = q.terms.Local + " address " + from
	} else if o.Origin != nil {
		from += " (" + o.Origin.Description + ")"
	}
	made := "made"
	if !o.Explains {
		made = "made in part"
	}
	o.Description = fmt.Sprintf("%s from %v, read at %s from %s%s", made, o.Value, q.position(o.Place, o.PC), from, remark)
	v.Operand = o
}

// untypedValue shows a value as a signed number, unless that is unlikely to be how it is meant.
func untypedValue(found *finding.Operand) Literal {
	const largestIndex = 1 << 40
	unused := 64 - 8*found.Size
	number := int64(found.Value<<unused) >> unused
	if found.Pointer || number > largestIndex || number < -largestIndex || found.Size < 4 && number < 0 {
		return addressLiteral(wave.Address(found.Value))
	}
	return Literal(strconv.FormatInt(number, 10))
}

// nameOperand gives an operand the name and type that the arguments imply, and remarks on a value that the code cut short.
func (q *inquiry) nameOperand(o *Operand, found *finding.Operand) (remark string) {
	atlas, pointers := q.atlasFor(q.verdict.Wave.Queue.Agent), q.launchOf(q.dispatch).pointers
	o.Origin = atlas.holder(pointers, found.Address)
	f, typed := atlas.fieldAt(pointers, found.Address)
	if !typed || found.Address+wave.Address(found.Size) > f.End {
		return ""
	}
	data := binary.LittleEndian.AppendUint64(nil, found.Value)
	partial := f.Size() > uint64(found.Size)
	if partial {
		if _, err := q.snapshot.Memory.ReadAt(data[:f.Size()], f.Start); err != nil {
			return ""
		}
	}
	value, _ := f.kind.Decode(data)
	text, err := value.MarshalJSON()
	if err != nil {
		return ""
	}
	if partial && f.kind.IsInteger() && Literal(text) != o.Value {
		remark = ", of which the code reads only " + terminal.Count(found.Size, "byte")
	}
	if !found.Pointer {
		o.Value = Literal(text)
	}
	o.Origin.Offset -= int64(found.Address - f.Start)
	o.Address, o.Origin.Description = f.Start, "`"+f.name+"`"
	return remark
}
