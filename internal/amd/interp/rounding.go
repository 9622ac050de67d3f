package interp

import (
	"math"

	"gpudbg/internal/amd/isa"
	"gpudbg/wave"
)

// rounding turns a float64 into the bits of an instruction's float result.
type rounding struct {
	to                           number
	scale                        float64
	clamp, estimate, noDenormals bool
}

func roundingOf(in *isa.Instruction, f *function) rounding {
	return rounding{
		to: f.result, scale: [...]float64{1, 2, 4, 0.5}[in.OutputScale],
		clamp: in.Clamp, estimate: f.approximate, noDenormals: f.flushes,
	}
}

// vague reports whether the hardware's results may differ from ours in the last
// bits, which they do under any rounding mode but to nearest.
func (r *rounding) vague(w *Wave) bool {
	return r.estimate || w.modeUnknown || w.Mode&modeRounding != 0
}

// narrow rounds a value in place and reports whether it is Approximate, as every NaN is: its payload is not modelled.
func (r *rounding) narrow(m *Machine, w *Wave, value *uint64) bool {
	x := toReal(*value) * r.scale
	if r.clamp {
		if math.IsNaN(x) && (w.Mode&modeDX10Clamp != 0 || w.Target.Generation() >= isa.GFX12) {
			x = 0
		}
		x = min(max(x, 0), 1)
	}
	vague, bias := r.vague(w), Nearest
	if vague {
		bias = m.Bias
	}
	*value = r.to.encodeBiased(x, bias)
	if _, flush := r.to.flushes(w.Mode); flush || r.noDenormals {
		*value = r.to.flush(*value)
	}
	return vague || math.IsNaN(x)
}

// narrowAll rounds each lane's value, and returns the lanes that are Approximate.
func (r *rounding) narrowAll(m *Machine, w *Wave, values []uint64) (approximate wave.LaneMask) {
	_, flush := r.to.flushes(w.Mode)
	if flush || r.noDenormals || r.clamp || r.scale != 1 || r.vague(w) {
		for lane := range values {
			approximate |= wave.LaneMask(bit(r.narrow(m, w, &values[lane])) << lane)
		}
		return approximate
	}
	for lane, value := range values {
		x := toReal(value)
		if math.IsNaN(x) {
			approximate |= 1 << lane
		}
		if r.to.bits == 32 {
			values[lane] = uint64(math.Float32bits(float32(x)))
		} else {
			values[lane] = r.to.encode(x)
		}
	}
	return approximate
}
