package finding

import (
	"math"

	"gpudbg/wave"
)

// Wrap is 32-bit arithmetic on the way to a guilty address.
type Wrap struct {
	PC wave.Address
	// Left and Right are multiplied, or else added.
	Multiplies  bool
	Left, Right int64
	// Rest is what the same instruction adds to a product.
	Rest int64
	// Scale is the bytes by which the address moves when the result grows by one.
	Scale int64
	// Optimised code has its additions regrouped, which then bear each other's lines.
	Optimised bool
	// Fused is a product that one instruction adds to something, and which bears the line of that addition.
	Fused bool
}

// Sum returns an addition.
func Sum(pc wave.Address, left, right int64) Wrap { return Wrap{PC: pc, Left: left, Right: right} }

// Product returns left × right + rest, as whichever of the two operations does not fit.
func Product(pc wave.Address, left, right, rest int64) Wrap {
	if product := left * right; product == int64(int32(product)) && rest != 0 {
		return Sum(pc, product, rest)
	}
	return Wrap{PC: pc, Multiplies: true, Left: left, Right: right, Rest: rest}
}

// Exact returns the result of the one operation, as it would be with more bits.
func (w Wrap) Exact() int64 {
	if w.Multiplies {
		return w.Left * w.Right
	}
	return w.Left + w.Right
}

// MayHaveWrapped reports whether the result is too large for an int, or is a difference that an unsigned
// int cannot hold. A product with a negative factor, such as a hash's, is no index that has grown too large.
func (w Wrap) MayHaveWrapped() bool {
	if w.Left >= 0 && w.Right >= 0 {
		return w.Exact() > math.MaxInt32
	}
	return !w.Multiplies && max(w.Left, w.Right) >= 0 && w.Exact() < 0
}
