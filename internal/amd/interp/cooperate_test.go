package interp_test

import (
	"math"
	"testing"

	"gpudbg/internal/amd/interp"
	"gpudbg/internal/dev/testenv"
	"gpudbg/wave"
)

const groupSize = 128

func atomicTotals(in []uint64) []uint64 {
	var sum, xor, small uint64
	least, most, cleared := ^uint64(0), int32(0), ^uint64(0)
	for _, v := range in {
		sum, xor, small = sum+v, xor^v, small+v%64
		least, most, cleared = min(least, v|1), max(most, int32(v)), cleared&^(1<<(v%8))
	}
	return []uint64{
		sum, uint64(uint32(-sum)), uint64(most), xor, least, cleared, uint64(math.Float32bits(float32(small))),
		math.Float64bits(float64(small)), 0, groupSize % 10, math.MaxUint32, groupSize,
	}
}

// cooperation gives what each work-item of the kernels in testdata/cooperate.c must compute.
func cooperation(in []uint64) map[string]func(id int) uint64 {
	low := func(id int) uint32 { return uint32(in[id]) }
	word := func(i int) uint32 { return uint32(in[i%groupSize] >> (i / groupSize * 32)) }
	totals := atomicTotals(in)
	return map[string]func(int) uint64{
		"reduce":         func(int) uint64 { return totals[0] },
		"global_atomics": func(id int) uint64 { return totals[id%12] },
		"local_atomics":  func(id int) uint64 { return totals[id%12] },
		"neighbours": func(id int) uint64 {
			return uint64(word(id) + word(id+1) + word(id+64) + uint32(int8(in[id^1]>>16)) + 5 + low(127-id))
		},
		"generic_pointers": func(id int) uint64 {
			return []uint64{11 + 31<<32, 21 + 31<<32, uint64(low(id)+1) + 30<<32}[id%3]
		},
		"shuffles": func(id int) uint64 { return uint64(low(id&^31|(id+5)%32) + 3*low(id^4) + 5*low(id^3)) },
		"rows": func(id int) uint64 {
			right, left, banked := uint32(7), uint32(0), uint32(7)
			if id%16 >= 3 {
				right = low(id - 3)
			}
			if id%16 < 14 {
				left = low(id + 2)
			}
			if id/4%2 == 0 {
				banked = low(id ^ 15)
			}
			return uint64(right + 2*left + 5*banked + 7*(low(id)+low(id&^15|(id-1)&15)))
		},
		"votes": func(id int) uint64 {
			if id%32 < 3 {
				return 0
			}
			return 3 + in[id]&1<<8
		},
		"bounded": func(id int) uint64 { return in[id] & (1<<(32*min(max(201-2*id, 0), 2)) - 1) },
	}
}

func TestCooperatingLanes(t *testing.T) { testCooperation(t, builds(false)) }

func TestCooperatingLanesOnEveryTarget(t *testing.T) {
	testenv.Long(t)
	testCooperation(t, append(builds(true), build{"gfx942", "-O2 -mllvm -amdgpu-kernarg-preload-count=2"},
		build{"gfx90a", "-O2 -mllvm -amdgpu-atomic-optimizer-strategy=DPP -munsafe-fp-atomics"},
		build{"gfx1100", "-O2 -mllvm -amdgpu-atomic-optimizer-strategy=DPP -munsafe-fp-atomics -mwavefrontsize64"}))
}

func testCooperation(t *testing.T, list []build) {
	in := awkward(groupSize)
	for _, b := range list {
		t.Run(b.String(), func(t *testing.T) {
			p := compile(t, b, "testdata/cooperate.c")
			check := func(kernel string, grid, group wave.Dim3, right func(id int, got uint64, quality interp.Quality) bool) {
				m := newMemory()
				m.put(inputAt, in...)
				if err := p.dispatch(m, kernel, grid, group, interp.Nearest); err != nil {
					t.Errorf("%s: %v", kernel, err)
					return
				}
				for id := range int(grid.Volume()) {
					if got, quality := m.get(outputAt + wave.Address(8*id)); !right(id, got, quality) {
						t.Errorf("%s: work-item %d has the wrong result %#x (quality %d)", kernel, id, got, quality)
						return
					}
				}
			}
			line := wave.Dim3{groupSize, 1, 1}
			for kernel, want := range cooperation(in) {
				check(kernel, line, line, func(id int, got uint64, quality interp.Quality) bool {
					return got == want(id) && quality == interp.Exact
				})
			}
			check("approximations", line, line, func(id int, got uint64, quality interp.Quality) bool {
				x := float64(in[id]%1000)/64 + 1
				want := 1/x + 1/math.Sqrt(x) + math.Sin(2*math.Pi*x) + 2*math.Cos(2*math.Pi*x) + math.Log2(x) + math.Exp2(-x)
				return math.Abs(float64(math.Float32frombits(uint32(got)))-want) < 1e-5 && quality == interp.Approximate
			})
			check("positions", wave.Dim3{7, 5, 3}, wave.Dim3{4, 3, 2}, func(id int, got uint64, quality interp.Quality) bool {
				return int(got) == id%7|id/7%5<<8|id/35<<16 && quality == interp.Exact
			})
		})
	}
}
