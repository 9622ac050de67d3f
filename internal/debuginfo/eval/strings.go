package eval

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"gpudbg/internal/debuginfo/symbols"
)

// maxString bounds the search for a string's end.
const maxString = 1 << 16

// fromString returns an array of char with its NUL, as C has it.
func fromString(text string) Value {
	return FromBytes(symbols.ArrayOf(symbols.Builtin("char"), uint64(len(text)+1)), append([]byte(text), 0))
}

// parseString reads a literal. C has escapes that Go lacks, and octal ones of fewer than three digits.
func parseString(literal string) (Value, error) {
	var text []byte
	for rest := literal[1 : len(literal)-1]; rest != ""; {
		escape, escaped := strings.CutPrefix(rest, `\`)
		octal := min(3, len(escape)-len(strings.TrimLeft(escape, "01234567")))
		switch {
		case !escaped:
			text, rest = append(text, rest[0]), rest[1:]
		case escape[0] == '\'' || escape[0] == '?':
			text, rest = append(text, escape[0]), escape[1:]
		case octal > 0:
			c, err := strconv.ParseUint(escape[:octal], 8, 8)
			if err != nil {
				return Value{}, fmt.Errorf(`\%s does not fit in a char`, escape[:octal])
			}
			text, rest = append(text, byte(c)), escape[octal:]
		default:
			c, multibyte, tail, err := strconv.UnquoteChar(rest, '"')
			if err != nil {
				return Value{}, fmt.Errorf("%.2s is no escape that a string may have", rest)
			}
			if rest = tail; multibyte {
				text = append(text, string(c)...)
			} else {
				text = append(text, byte(c))
			}
		}
	}
	return fromString(string(text)), nil
}

// cString reads an array of characters, or those that a pointer leads to, up to a NUL or limit bytes.
func (e *evaluator) cString(v Value, limit uint64) (string, error) {
	switch {
	case v.Type.Kind == symbols.Array && v.Type.Elem().Size == 1:
		limit = min(limit, v.Type.Count)
	case v.Type.IsPointer() || v.Type.IsInteger():
		space, address, err := v.Target()
		if err != nil {
			return "", err
		}
		v = e.inMemory(symbols.Builtin("char"), space, address)
	default:
		return "", fmt.Errorf("a value of type %s is not a string", describe(v.Type))
	}
	var text []byte
	for i := range limit {
		var c [1]byte
		if i == maxString {
			return "", fmt.Errorf("the string does not end within %d bytes", maxString)
		}
		if err := v.where.Plus(i).Read(v.state, c[:]); err != nil || c[0] == 0 {
			return string(text), err
		}
		text = append(text, c[0])
	}
	return string(text), nil
}

// sameString is GDB's $_streq.
func (e *evaluator) sameString(operands []*node) (Value, error) {
	var texts [2]string
	for i := range texts {
		v, err := e.value(operands[i])
		if err == nil {
			texts[i], err = e.cString(v, math.MaxUint64)
		}
		if err != nil {
			return Value{}, err
		}
	}
	return boolean(texts[0] == texts[1]), nil
}
