package interp_test

import (
	"math"
	"testing"

	"github.com/x448/float16"

	"gpudbg/internal/amd/interp"
	"gpudbg/internal/amd/isa"
	"gpudbg/wave"
)

func TestMatrixProducts(t *testing.T) {
	left := func(row, k int) int { return (row*3+k*5)%7 - 3 }
	right := func(k, column int) int { return (k*k+column*2)%11 - 4 }
	half := func(n int) uint64 { return uint64(float16.Fromfloat32(float32(n)).Bits()) }
	single := func(n int) uint64 { return uint64(math.Float32bits(float32(n))) }
	double := func(n int) uint64 { return math.Float64bits(float64(n)) }
	for _, c := range []struct {
		text              string
		size, depth, bits int
		factor, result    func(int) uint64
		// row is that of a lane's nth result, as AMD's Matrix Instruction Calculator lists it.
		row func(lane, n int) int
	}{
		{"v_mfma_f32_16x16x16_f16 v[0:3], v[40:41], v[42:43], 2.0", 16, 16, 16, half, single, func(lane, n int) int { return lane/16*4 + n }},
		{"v_mfma_f32_32x32x2_f32 v[0:15], v40, v42, 2.0", 32, 2, 32, single, single, func(lane, n int) int { return n/4*8 + lane/32*4 + n%4 }},
		{"v_mfma_f64_16x16x4_f64 v[0:7], v[40:41], v[42:43], 2.0", 16, 4, 64, double, double, func(lane, n int) int { return n*4 + lane/16 }},
		{
			"v_mfma_i32_16x16x32_i8 v[0:3], v[40:41], v[42:43], 1\nv_mfma_i32_16x16x32_i8 v[0:3], v[44:45], v[44:45], v[0:3]", 16, 32, 8,
			func(n int) uint64 { return uint64(uint8(n)) }, func(n int) uint64 { return uint64(uint32(n)) }, func(lane, n int) int { return lane/16*4 + n },
		},
	} {
		m, w := assemble(t, newMemory(), c.text)
		m.Matrices = true
		w.SetExec(wave.FirstLanes(64))
		for lane := range 64 {
			var a, b uint64
			for n, each := 0, c.size*c.depth/64; n < each; n++ {
				k := lane/c.size*each + n
				a, b = a|c.factor(left(lane%c.size, k))<<(n*c.bits), b|c.factor(right(k, lane%c.size))<<(n*c.bits)
			}
			w.Set64(isa.V0+40, lane, a, interp.Exact)
			w.Set64(isa.V0+42, lane, b, interp.Exact)
			w.Set64(isa.V0+44, lane, uint64(1>>(lane/16)), interp.Exact) // This adds the second 1.
		}
		runOn(m, w)
		for i := range c.size * c.size {
			lane, n, want := i%64, i/64, 2
			for k := range c.depth {
				want += left(c.row(lane, n), k) * right(k, lane%c.size)
			}
			word, quality := w.Get(isa.V0+isa.Reg(n), lane)
			got := uint64(word)
			if c.bits == 64 {
				got, quality = w.Get64(isa.V0+isa.Reg(2*n), lane)
			}
			if got != c.result(want) || quality == interp.Unknown {
				t.Fatalf("%s: result %d of lane %d is %#x of quality %d, want %d", c.text, n, lane, got, quality, want)
			}
		}
	}
}

func TestMatrixProductsThatAreNotModelled(t *testing.T) {
	for _, text := range []string{
		"v_mfma_f32_16x16x1_4b_f32 v[0:15], v40, v42, 0 cbsz:1", "v_mfma_f32_16x16x4_f32 v[0:3], v40, v42, 0 blgp:2",
		"v_mfma_f32_16x16x32_fp8_fp8 v[0:3], v[40:41], v[42:43], 0",
	} {
		m, w := assemble(t, newMemory(), text)
		m.Matrices = true
		w.SetExec(wave.FirstLanes(64))
		if step := runOn(m, w); step.Outcome != interp.Unsupported {
			t.Errorf("%s: %v", text, step.Outcome)
		}
	}
}
