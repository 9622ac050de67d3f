package interp_test

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/rand/v2"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"gpudbg/internal/amd/interp"
	"gpudbg/internal/dev/testenv"
	"gpudbg/wave"
)

// awkward returns numbers that are hard cases as integers and as floats of each width.
func awkward(count int) []uint64 {
	random := rand.New(rand.NewPCG(1, 2))
	words := []uint64{
		0, 1, 2, 0x7f, 0x80, 0xffff, 0x8000, 0x7fffffff, 0x80000000, 0xffffffff, 0x3f800000, 0x7f800000, 0xff800000,
		0x7fc00000, 0x00800000, 0x007fffff, 0x7f7fffff, 0x7e800001, 0x3ff00000, 0x7ff00000, 0x00100000, 0x7fefffff, 0x3c007c00,
	}
	list := make([]uint64, count)
	for i := range list {
		moderate := random.NormFloat64() * math.Exp2(float64(random.IntN(24)-8))
		switch random.IntN(6) {
		case 0:
			list[i] = words[random.IntN(len(words))]<<32 | words[random.IntN(len(words))]
		case 1:
			list[i] = uint64(int64(random.Uint64()) >> random.IntN(64))
		case 2:
			list[i] = math.Float64bits(moderate)&^math.MaxUint32 | uint64(math.Float32bits(float32(moderate*1.5)))
		default:
			list[i] = random.Uint64()
		}
	}
	return list
}

// onHost returns the results of each case of testdata/cases.h, as this machine's own processor computes them.
func onHost(t *testing.T, inputs []uint64) map[string][]uint64 {
	host := filepath.Join(t.TempDir(), "host")
	command(t, nil, testenv.Tool(t, "clang"), "-O0", "-ffp-contract=off", "-o", host, "testdata/compute.c", "testdata/brain.c", "-lm")
	data, _ := binary.Append(nil, binary.LittleEndian, inputs)
	results := map[string][]uint64{}
	for line := range strings.Lines(string(command(t, bytes.NewReader(data), host))) {
		fields := strings.Fields(line)
		for _, field := range fields[1:] {
			value, err := strconv.ParseUint(field, 16, 64)
			if err != nil {
				t.Fatal(err)
			}
			results[fields[0]] = append(results[fields[0]], value)
		}
	}
	if len(results) == 0 {
		t.Fatal("the host ran no case")
	}
	return results
}

func TestKernelsAgreeWithHost(t *testing.T) { compareWithHost(t, builds(false), 128, 8) }

func TestKernelsAgreeWithHostOnEveryTarget(t *testing.T) {
	testenv.Long(t)
	compareWithHost(t, builds(true), 1024, 128)
}

func compareWithHost(t *testing.T, list []build, vectors, scalars uint32) {
	inputs := awkward(3 * int(vectors))
	want := onHost(t, inputs)
	for _, b := range list {
		t.Run(b.String(), func(t *testing.T) {
			p := compile(t, b, "testdata/compute.c")
			for name, results := range want {
				biases := []interp.Bias{interp.Nearest}
				if strings.HasPrefix(name, "div") {
					// An integer division must not depend on the last bit of the reciprocal.
					biases = append(biases, interp.TowardZero, interp.AwayFromZero)
				}
				for _, bias := range biases {
					checkKernel(t, p, "vector_"+name, 64, bias, inputs, results)
					checkKernel(t, p, "scalar_"+name, 1, bias, inputs, results[:scalars])
				}
			}
		})
	}
}

func checkKernel(t *testing.T, p *program, kernel string, group uint32, bias interp.Bias, inputs, want []uint64) {
	t.Helper()
	m := newMemory()
	m.put(inputAt, inputs[:3*len(want)]...)
	if err := p.dispatch(m, kernel, wave.Dim3{uint32(len(want)), 1, 1}, wave.Dim3{group, 1, 1}, bias); err != nil {
		t.Errorf("%s: %v", kernel, err)
		return
	}
	for i := range want {
		if got, quality := m.get(outputAt + wave.Address(8*i)); got != want[i] || quality == interp.Unknown {
			t.Errorf("%s%#x = %#x (quality %d, bias %d), want %#x", kernel, inputs[3*i:3*i+3], got, quality, bias, want[i])
			return
		}
	}
}
