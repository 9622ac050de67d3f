package diagnose

import (
	"encoding/json"
	"strconv"
	"strings"

	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/wave"
)

const null = "null"

// Text is a string that is empty if unknown, and then null in JSON.
type Text string

// MarshalJSON implements [json.Marshaler].
func (t Text) MarshalJSON() ([]byte, error) {
	if t == "" {
		return []byte(null), nil
	}
	var b strings.Builder
	encoder := json.NewEncoder(&b)
	encoder.SetEscapeHTML(false) // C++ names are full of angle brackets.
	err := encoder.Encode(string(t))
	return []byte(b.String()), err
}

// Line is a line number that is 0 if unknown, and then null in JSON.
type Line int

// MarshalJSON implements [json.Marshaler].
func (l Line) MarshalJSON() ([]byte, error) {
	if l == 0 {
		return []byte(null), nil
	}
	return strconv.AppendInt(nil, int64(l), 10), nil
}

// InSource is the inverse of [PlaceOf].
func (p Place) InSource() symbols.Place {
	return symbols.Place{Function: string(p.Function), File: string(p.File), Line: int(p.Line)}
}

// Position returns "file:line" with the file's base name, or "" if there is no line.
func (p Place) Position() string { return p.InSource().Position() }

// Literal is a value as JSON text, so that a 64-bit number keeps all its
// digits: a number, a boolean, or a string for a pointer. Empty is unknown.
type Literal string

// MarshalJSON implements [json.Marshaler].
func (l Literal) MarshalJSON() ([]byte, error) {
	if l == "" {
		return []byte(null), nil
	}
	return []byte(l), nil
}

// UnmarshalJSON implements [json.Unmarshaler].
func (l *Literal) UnmarshalJSON(data []byte) error {
	if *l = Literal(data); *l == null {
		*l = ""
	}
	return nil
}

func (l Literal) String() string { return strings.Trim(string(l), `"`) }

func addressLiteral(a wave.Address) Literal { return Literal(`"` + a.String() + `"`) }
