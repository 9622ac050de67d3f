package eval

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"gpudbg/internal/base/lazy"
	"gpudbg/internal/base/terminal"
	"gpudbg/internal/debuginfo/symbols"
)

// conversionPattern matches at every "%". It has no verb where the conversion is not understood.
var conversionPattern = lazy.Regexp(`%%|%([-+ #0]*)(\d{0,3})(\.\d{0,3})?(hh|ll|[hlzjtL])?(?:([diuxXocspfFeEgG])|.?)`)

// conversion is one "%…" of C's printf.
type conversion struct {
	flags, length string
	// precision is negative if none was given.
	width, precision int
	verb             byte
}

// Printf evaluates `"FORMAT", EXPRESSION...`: each value is converted to
// the type that its conversion names. The text may hold control characters.
func (s Scope) Printf(arguments string) (string, error) {
	e := &evaluator{Scope: s}
	tokens, err := lex(arguments)
	if err != nil {
		return "", err
	}
	p := &parser{tokens: tokens, isType: e.isType}
	if p.peek().kind != stringToken {
		return "", errors.New("the format must come first, in double quotes")
	}
	operands := p.list()
	if p.peek().kind != endToken {
		p.unexpected()
	}
	if p.err != nil {
		return "", p.err
	}
	if operands[0].op != opConstant {
		return "", errors.New("a comma must follow the format")
	}
	format, err := e.cString(operands[0].constant, math.MaxUint64)
	if err != nil {
		return "", err
	}
	return e.printf(format, operands[1:])
}

func (e *evaluator) printf(format string, operands []*node) (string, error) {
	var err error
	used := 0
	text := conversionPattern().ReplaceAllStringFunc(format, func(spec string) (text string) {
		if spec == "%%" || err != nil {
			return "%"
		}
		var c conversion
		if c, err = parseConversion(spec); err == nil && used < len(operands) {
			text, err = e.formatted(c, operands[used])
		}
		used++
		return text
	})
	if err == nil && used != len(operands) {
		err = fmt.Errorf("the format takes %s, not %d", terminal.Count(used, "value"), len(operands))
	}
	return text, err
}

func parseConversion(spec string) (conversion, error) {
	parts := conversionPattern().FindStringSubmatch(spec)
	if parts[5] == "" || parts[4] != "" && strings.ContainsAny(parts[5], "csp") {
		return conversion{}, fmt.Errorf("%q is not a conversion that printf has: see \"help printf\"", spec)
	}
	c := conversion{flags: parts[1], length: parts[4], precision: -1, verb: parts[5][0]}
	c.width, _ = strconv.Atoi(parts[2]) // No digits mean 0.
	if parts[3] != "" {
		c.precision, _ = strconv.Atoi(parts[3][1:])
	}
	return c, nil
}

func (e *evaluator) formatted(c conversion, n *node) (string, error) {
	if c.verb == 's' {
		v, err := e.value(n)
		if err != nil {
			return "", err
		}
		text, err := e.cString(v, uint64(c.precision)) // none is the largest limit
		return c.pad("", text, false), err
	}
	v, err := e.operand(n)
	if err != nil {
		return "", err
	}
	s, err := v.Scalar()
	switch {
	case err != nil:
		return "", err
	case strings.IndexByte("fFeEgG", c.verb) >= 0:
		s, err = registersAsFloat(v).Scalar()
		return c.float(s.Float()), err
	case v.Type.IsFloat() && !(math.Abs(s.Float()) < math.MaxInt64):
		return "", fmt.Errorf("%v is no whole number that %%%c can show", s, c.verb)
	case v.Type.IsFloat():
		s = symbols.Scalar{Type: longType, Bits: uint64(int64(s.Float()))}
	}
	switch c.verb {
	case 'c':
		return c.pad("", string([]byte{byte(s.Bits)}), false), nil
	case 'p':
		return c.pad("", (&printer{format: Address}).scalar(s), false), nil
	}
	return c.integer(s.Bits), nil
}

// registersAsFloat reads the bits of $v3 or $v[2:3], which have no type of their own, as GDB's %f does.
func registersAsFloat(v Value) Value {
	t := map[*symbols.Type]*symbols.Type{unsignedType: floatType, unsignedLongType: doubleType}[v.Type]
	if _, named := v.state.(namedRegisters); named && t != nil {
		return v.part(t, 0)
	}
	return v
}

func (c conversion) has(flag string) bool { return strings.Contains(c.flags, flag) }

func (c conversion) sign(negative bool) string {
	switch {
	case negative:
		return "-"
	case c.has("+"):
		return "+"
	case c.has(" "):
		return " "
	}
	return ""
}

// integer does not leave flags to package fmt, whose "#" and "+" differ from C's.
func (c conversion) integer(bits uint64) string {
	unused := map[string]int{"hh": 56, "h": 48, "": 32}[c.length]
	signed, magnitude := int64(bits<<unused)>>unused, bits<<unused>>unused
	prefix, verb := "", string(c.verb)
	switch c.verb {
	case 'd', 'i':
		if prefix, verb = c.sign(signed < 0), "d"; signed < 0 {
			magnitude = uint64(-signed)
		}
	case 'u':
		verb = "d"
	case 'x', 'X':
		if c.has("#") && magnitude != 0 {
			prefix = "0" + verb
		}
	}
	digits := fmt.Sprintf("%.*"+verb, c.precisionOr(1), magnitude)
	if c.verb == 'o' && c.has("#") && !strings.HasPrefix(digits, "0") {
		prefix = "0"
	}
	return c.pad(prefix, digits, c.precision < 0)
}

func (c conversion) float(f float64) string {
	spec := "%.*" + string(c.verb)
	if c.has("#") {
		spec = "%#" + spec[1:]
	}
	digits, finite := fmt.Sprintf(spec, c.precisionOr(6), math.Abs(f)), !math.IsNaN(f) && !math.IsInf(f, 0)
	if !finite {
		if digits = strings.ToLower(strings.TrimPrefix(digits, "+")); c.verb < 'a' {
			digits = strings.ToUpper(digits)
		}
	}
	return c.pad(c.sign(math.Signbit(f)), digits, finite)
}

func (c conversion) precisionOr(usual int) int {
	if c.precision < 0 {
		return usual
	}
	return c.precision
}

func (c conversion) pad(prefix, text string, takesZeros bool) string {
	missing := max(0, c.width-len(prefix)-len(text))
	switch {
	case c.has("-"):
		return prefix + text + strings.Repeat(" ", missing)
	case c.has("0") && takesZeros:
		return prefix + strings.Repeat("0", missing) + text
	}
	return strings.Repeat(" ", missing) + prefix + text
}
