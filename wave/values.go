package wave

import (
	"encoding/json"
	"fmt"
	"iter"
	"math/bits"
	"strconv"
)

// Address is a location in one of the address spaces. As text it is lower-case hex.
type Address uint64

func (a Address) String() string { return "0x" + strconv.FormatUint(uint64(a), 16) }

// MarshalText implements [encoding.TextMarshaler].
func (a Address) MarshalText() ([]byte, error) { return []byte(a.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler]. It takes Go's integer syntax.
func (a *Address) UnmarshalText(text []byte) error {
	n, err := strconv.ParseUint(string(text), 0, 64)
	if err != nil {
		return fmt.Errorf("%q is not an address", text)
	}
	*a = Address(n)
	return nil
}

// Range is the addresses from Start up to, but not including, End.
type Range struct {
	Start Address `json:"start"`
	End   Address `json:"end"`
}

// RangeOf returns the size bytes at start, cut off at the end of the address space.
func RangeOf(start Address, size uint64) Range {
	return Range{start, start + Address(min(size, ^uint64(start)))}
}

// Size returns the number of bytes in r.
func (r Range) Size() uint64 { return uint64(max(r.End, r.Start) - r.Start) }

// Contains reports whether a is in r.
func (r Range) Contains(a Address) bool { return r.Start <= a && a < r.End }

// Intersect returns the addresses that are in both ranges. Its size is 0 if there are none.
func (r Range) Intersect(other Range) Range {
	start := max(r.Start, other.Start)
	return Range{start, max(start, min(r.End, other.End))}
}

func (r Range) String() string { return r.Start.String() + "-" + r.End.String() }

// Dim3 is a size or a position in x, y and z.
type Dim3 [3]uint32

// Volume returns x × y × z.
func (d Dim3) Volume() uint64 { return uint64(d[0]) * uint64(d[1]) * uint64(d[2]) }

func (d Dim3) String() string { return fmt.Sprintf("(%d,%d,%d)", d[0], d[1], d[2]) }

// LaneMask has bit n set for lane n.
type LaneMask uint64

// FirstLanes returns the mask of lanes 0 to n-1.
func FirstLanes(n int) LaneMask { return LaneMask(1)<<max(n, 0) - 1 }

// Has reports whether the lane is in m.
func (m LaneMask) Has(lane int) bool { return lane >= 0 && m>>lane&1 != 0 }

// Count returns the number of lanes in m.
func (m LaneMask) Count() int { return bits.OnesCount64(uint64(m)) }

// First returns the lowest lane in m, or 0 if there is none.
func (m LaneMask) First() int { return bits.TrailingZeros64(uint64(m)) % 64 }

// All yields the lanes of m in rising order.
func (m LaneMask) All() iter.Seq[int] {
	return func(yield func(int) bool) {
		for rest := uint64(m); rest != 0; rest &= rest - 1 {
			if !yield(bits.TrailingZeros64(rest)) {
				return
			}
		}
	}
}

func (m LaneMask) String() string { return Address(m).String() }

// Optional is a value that may be unknown. In JSON an unknown one is null.
type Optional[T any] struct {
	Value T
	Known bool
}

// Known returns an Optional that holds value.
func Known[T any](value T) Optional[T] { return Optional[T]{value, true} }

// Get returns the value and whether it is known.
func (o Optional[T]) Get() (T, bool) { return o.Value, o.Known }

func (o Optional[T]) String() string {
	if !o.Known {
		return "unknown"
	}
	return fmt.Sprint(o.Value)
}

// MarshalJSON implements [json.Marshaler].
func (o Optional[T]) MarshalJSON() ([]byte, error) {
	if !o.Known {
		return []byte("null"), nil
	}
	return json.Marshal(o.Value)
}

// UnmarshalJSON implements [json.Unmarshaler].
func (o *Optional[T]) UnmarshalJSON(data []byte) error {
	*o = Optional[T]{Known: string(data) != "null"}
	if !o.Known {
		return nil
	}
	return json.Unmarshal(data, &o.Value)
}
