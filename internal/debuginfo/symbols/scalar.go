package symbols

import (
	"encoding/json"
	"math"
	"strconv"

	"github.com/x448/float16"

	"gpudbg/internal/debuginfo/cursor"
	"gpudbg/wave"
)

// Scalar is a number, bool or pointer with its type.
type Scalar struct {
	Type *Type
	// Bits holds the bytes, sign-extended for a Signed type.
	Bits uint64
}

// Decode reads a value from the start of b. It fails if t is no scalar or b is too short.
func (t *Type) Decode(b []byte) (Scalar, bool) {
	if t == nil || t.Size == 0 || t.Size > 8 || uint64(len(b)) < t.Size || !t.IsInteger() && !t.IsFloat() && !t.IsPointer() {
		return Scalar{}, false
	}
	if t.Kind == Signed {
		return Scalar{t, uint64(cursor.At(b, 0).Int(t.Size))}, true
	}
	return Scalar{t, cursor.At(b, 0).Uint(t.Size)}, true
}

// Float returns the value of a number of any kind.
func (s Scalar) Float() float64 {
	switch t := s.Type; {
	case t.Kind == Signed:
		return float64(int64(s.Bits))
	case t.Kind == BFloat:
		return float64(math.Float32frombits(uint32(s.Bits) << 16))
	case t.Kind != Float:
		return float64(s.Bits)
	case t.Size == 2:
		return float64(float16.Frombits(uint16(s.Bits)).Float32())
	case t.Size == 4:
		return float64(math.Float32frombits(uint32(s.Bits)))
	}
	return math.Float64frombits(s.Bits)
}

// String gives pointers in hex, enums by name and numbers in decimal.
func (s Scalar) String() string {
	for _, e := range s.Type.Enumerators {
		if e.Value == int64(s.Bits) {
			return e.Name
		}
	}
	switch t := s.Type; {
	case t.IsPointer():
		return wave.Address(s.Bits).String()
	case t.Kind == Bool && s.Bits <= 1:
		return strconv.FormatBool(s.Bits == 1)
	}
	return s.decimal()
}

func (s Scalar) decimal() string {
	switch {
	case s.Type.Kind == Signed:
		return strconv.FormatInt(int64(s.Bits), 10)
	case !s.Type.IsFloat():
		return strconv.FormatUint(s.Bits, 10)
	}
	switch f := s.Float(); {
	case math.IsNaN(f):
		return "nan"
	case math.IsInf(f, 1):
		return "inf"
	case math.IsInf(f, -1):
		return "-inf"
	case s.Type.Size == 2:
		// Five digits tell any two 16-bit numbers apart.
		return strconv.FormatFloat(f, 'g', 5, 32)
	case f == math.Trunc(f) && math.Abs(f) < 1e9:
		return strconv.FormatFloat(f, 'f', 0, 64)
	default:
		return strconv.FormatFloat(f, 'g', -1, 8*int(max(s.Type.Size, 4)))
	}
}

// MarshalJSON writes numbers as numbers, and pointers, infinities and NaN as strings.
func (s Scalar) MarshalJSON() ([]byte, error) {
	switch {
	case s.Type == nil:
		return []byte("null"), nil
	case s.Type.IsPointer(), math.IsNaN(s.Float()), math.IsInf(s.Float(), 0):
		return json.Marshal(s.String())
	case s.Type.Kind == Bool:
		return json.Marshal(s.Bits != 0)
	}
	return []byte(s.decimal()), nil
}
