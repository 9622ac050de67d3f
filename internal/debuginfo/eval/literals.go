package eval

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"gpudbg/internal/debuginfo/symbols"
)

func parseCharacter(text string) (Value, error) {
	if text == `'\0'` {
		text = `'\x00'`
	}
	c, _, rest, err := strconv.UnquoteChar(text[1:], '\'')
	if err != nil || rest != "'" || c > math.MaxUint8 {
		return Value{}, fmt.Errorf("%s is not one character", text)
	}
	return fromBits(symbols.Builtin("char"), uint64(c)), nil
}

// parseNumber gives a literal the first of C's types that holds it.
func parseNumber(text string) (Value, error) {
	lower := strings.ReplaceAll(strings.ToLower(text), "'", "")
	digits := strings.TrimRight(lower, "ul")
	n, err := strconv.ParseUint(digits, 0, 64)
	if err == nil {
		unsigned, long := strings.Contains(lower[len(digits):], "u"), strings.Contains(lower[len(digits):], "l")
		switch decimal := digits[0] != '0'; {
		case !long && !unsigned && n <= math.MaxInt32:
			return fromBits(intType, n), nil
		case !long && (unsigned || !decimal) && n <= math.MaxUint32:
			return fromBits(unsignedType, n), nil
		case !unsigned && n <= math.MaxInt64:
			return fromBits(longType, n), nil
		}
		return fromBits(unsignedLongType, n), nil
	}
	if errors.Is(err, strconv.ErrRange) {
		return Value{}, fmt.Errorf("%s does not fit in 64 bits", text)
	}
	digits, single := strings.CutSuffix(lower, "f")
	f, err := strconv.ParseFloat(digits, 64)
	if err != nil || !strings.ContainsAny(lower, ".ef") {
		return Value{}, fmt.Errorf("%q is not a number", text)
	}
	if single {
		return fromFloat(floatType, f), nil
	}
	return fromFloat(doubleType, f), nil
}
