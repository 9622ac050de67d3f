package eval

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"gpudbg/internal/base/terminal"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/wave"
)

// Format says how numbers are shown. The floating-point ones read an integer's bits as floats.
type Format string

// The formats, named as they follow "print/".
const (
	Natural  Format = ""
	Hex      Format = "x"
	Decimal  Format = "d"
	Unsigned Format = "u"
	Octal    Format = "o"
	Binary   Format = "t"
	Char     Format = "c"
	Address  Format = "a"
	Float    Format = "f"
	F16      Format = "f16"
	BF16     Format = "bf16"
	F32      Format = "f32"
	F64      Format = "f64"
)

// ParseFormat checks a format's name.
func ParseFormat(name string) (Format, error) {
	if !slices.Contains([]Format{Natural, Hex, Decimal, Unsigned, Octal, Binary, Char, Address, Float, F16, BF16, F32, F64}, Format(name)) {
		return Natural, fmt.Errorf("%q is no format: there are x, d, u, o, t, c, a, f, f16, bf16, f32 and f64", name)
	}
	return Format(name), nil
}

const (
	// DefaultElements is how many scalars, or characters of a string, are shown.
	DefaultElements = 200
	// MaxElements is how many can be.
	MaxElements = 1 << 20
	maxNesting  = 16
	// minRepeats equal elements in a row are shown once.
	minRepeats = 10
	// maxVisits bounds the elements that are read to find such runs.
	maxVisits = 1 << 16
)

type printer struct {
	format       Format
	limit        uint64
	left, visits int
}

// Text shows the value on one line, safe for a terminal. Parts that cannot be read say why in <…>.
func (v Value) Text(format Format) string { return v.TextOf(format, DefaultElements) }

// TextOf is Text with a limit of its own on the scalars, or the characters of a string.
func (v Value) TextOf(format Format, elements int) string {
	if v.Type == nil {
		return "<no value>"
	}
	if v.raw && format == Natural {
		format = Hex
	}
	p := printer{format: format, limit: uint64(elements), left: elements, visits: maxVisits + 4*elements}
	return terminal.Clean(p.text(v, 0))
}

func (p *printer) text(v Value, depth int) string {
	switch p.visits--; {
	case depth > maxNesting:
		return "{…}"
	case v.Type.Kind == symbols.Struct:
		return p.members(v, depth)
	case v.Type.Kind == symbols.Array && v.Type.Elem().Character && p.format == Natural:
		return p.quoted(v, v.Type.Count)
	case v.Type.Kind == symbols.Array:
		return p.elements(v, depth)
	case v.Type.Kind == symbols.Opaque && v.Type.Size > 0:
		raw := printer{format: Hex, left: p.left, visits: p.visits}
		defer func() { p.left, p.visits = raw.left, raw.visits }()
		return raw.text(v.part(rawType(v.Type), 0), depth)
	case v.Type.Kind == symbols.Opaque:
		return "<incomplete type>"
	}
	p.left--
	s, err := v.Scalar()
	if err != nil {
		return "<" + err.Error() + ">"
	}
	text := p.scalar(s)
	switch {
	case v.from == nil:
	case v.Type.Kind == symbols.Reference && depth == 0:
		if target, err := v.from.dereference(v); err == nil {
			return "@" + text + ": " + p.text(target, depth+1)
		}
	case v.Type.Kind == symbols.Pointer && v.Type.Elem().Character && p.format == Natural && s.Bits != 0:
		return text + " " + p.quoted(v.from.inMemory(v.Type.Elem(), v.Type.Space, wave.Address(s.Bits)), p.limit+1)
	}
	return text
}

func (p *printer) exhausted() bool { return p.left <= 0 || p.visits <= 0 }

func (p *printer) members(v Value, depth int) string {
	var parts []string
	for _, m := range v.Type.Members() {
		if p.exhausted() {
			parts = append(parts, "…")
			break
		}
		switch text := p.text(v.member(m), depth+1); {
		case m.Base && text == "{}":
		case m.Base:
			parts = append(parts, "<"+describe(m.Type)+"> = "+text)
		case m.Name == "":
			parts = append(parts, text)
		default:
			parts = append(parts, m.Name+" = "+text)
		}
	}
	return "{" + strings.Join(parts, ", ") + "}"
}

func (p *printer) elements(v Value, depth int) string {
	var parts []string
	elem := v.Type.Elem()
	for i := uint64(0); i < v.Type.Count; {
		if p.exhausted() {
			parts = append(parts, "…")
			break
		}
		first := v.part(elem, i*elem.Size)
		text, run := p.text(first, depth+1), p.run(first, v.Type.Count-i)
		if run >= minRepeats {
			text += fmt.Sprintf(" <repeats %d times>", run)
		} else {
			run = 1
		}
		parts, i = append(parts, text), i+run
		// Memory that is missing is missing for a page at least.
		if _, err := first.Bytes(); err != nil && v.Location.Space != "" && i < v.Type.Count {
			parts = append(parts, "…")
			break
		}
	}
	return "{" + strings.Join(parts, ", ") + "}"
}

// run counts the elements from first on that equal it, up to limit.
func (p *printer) run(first Value, limit uint64) (n uint64) {
	want, err := first.Bytes()
	for n = 1; err == nil && n < limit && p.visits > 0; n++ {
		p.visits -= 1 + len(want)/64
		var next []byte
		if next, err = first.part(first.Type, n*first.Type.Size).Bytes(); err != nil || !bytes.Equal(next, want) {
			break
		}
	}
	return n
}

// quoted shows the text that starts at v, up to a NUL or limit characters.
func (p *printer) quoted(v Value, limit uint64) string {
	var text []byte
	for i := range limit {
		var c [1]byte
		if err := v.where.Plus(i).Read(v.state, c[:]); err != nil && i == 0 {
			return "<" + err.Error() + ">"
		} else if err != nil || i == p.limit {
			return strconv.Quote(string(text)) + "…"
		} else if c[0] == 0 {
			break
		}
		text = append(text, c[0])
	}
	return strconv.Quote(string(text))
}

func (p *printer) scalar(s symbols.Scalar) string {
	unused := 64 - 8*s.Type.Size
	bits := s.Bits << unused >> unused
	switch p.format {
	case Hex:
		return "0x" + strconv.FormatUint(bits, 16)
	case Decimal:
		if s.Type.IsFloat() {
			return strconv.FormatFloat(math.Trunc(s.Float()), 'f', 0, 64)
		}
		return strconv.FormatInt(int64(bits<<unused)>>unused, 10)
	case Unsigned:
		return strconv.FormatUint(bits, 10)
	case Octal:
		return fmt.Sprintf("%#o", bits)
	case Binary:
		return strconv.FormatUint(bits, 2)
	case Char:
		return character(int64(int8(bits)))
	case Float, F16, BF16, F32, F64:
		return floats(s, bits, p.format)
	}
	switch {
	case s.Type.IsPointer() && s.Type.Space != wave.Global && s.Type.Space != wave.Generic:
		return fmt.Sprintf("%s#%#x", s.Type.Space, bits)
	case p.format == Address:
		return wave.Address(bits).String()
	case s.Type.Character:
		return character(int64(s.Bits))
	}
	return s.String()
}

func character(c int64) string {
	if c < 0 {
		return fmt.Sprintf(`%d '\x%02x'`, c, byte(c))
	}
	return fmt.Sprintf("%d %q", c, rune(c))
}

// floats reads bits as floats: as several, lowest first, if they are narrower than the value.
func floats(s symbols.Scalar, bits uint64, format Format) string {
	if format == Float {
		if s.Type.IsFloat() {
			return s.String()
		}
		format = Format(fmt.Sprint("f", 8*s.Type.Size))
	}
	t := symbols.Builtin(string(format))
	if t == nil || t.Size > s.Type.Size {
		if s.Type.IsFloat() {
			return s.String()
		}
		return fmt.Sprintf("<%s is too few for %s>", terminal.Count(int(s.Type.Size), "byte"), format)
	}
	var parts []string
	for offset := uint64(0); offset+t.Size <= s.Type.Size; offset += t.Size {
		part, _ := fromBits(t, bits>>(8*offset)).Scalar()
		parts = append(parts, part.String())
	}
	if len(parts) == 1 {
		return parts[0]
	}
	return "{" + strings.Join(parts, ", ") + "}"
}
