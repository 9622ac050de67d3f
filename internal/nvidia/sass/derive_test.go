package sass

import (
	"encoding/binary"
	"slices"
	"strconv"
	"strings"
	"testing"

	"gpudbg/internal/dev/testenv"
	"gpudbg/wave"
)

// launchedLane has a position and constant bank 0, but no registers.
type launchedLane struct {
	fakeLane
	position Position
	bank     []byte
}

func (l launchedLane) Constant(_, offset uint32) (uint32, bool) {
	return binary.LittleEndian.Uint32(l.bank[offset:]), true
}

func (l launchedLane) Position() (Position, bool) { return l.position, true }

// listedCode returns the code for one GPU in a listing of testdata.
func listedCode(t *testing.T, name string, version int) *Code {
	var code []byte
	for line := range strings.Lines(string(testenv.ReadFile(t, "testdata/"+name))) {
		if fields := strings.Fields(line); fields[0] == strconv.Itoa(version) {
			for _, half := range fields[1:3] {
				n, _ := strconv.ParseUint(half, 16, 64)
				code = binary.LittleEndian.AppendUint64(code, n)
			}
		}
	}
	return NewCode(0, code, version)
}

// TestAddressesAreWhatTheSourceSays holds the arithmetic of each GPU's code against addresses.cu.
func TestAddressesAreWhatTheSourceSays(t *testing.T) {
	const out, shift, blockSize, gridSize = 0x7f12_ffff_ff00, 5, 96, 1000
	for version, at := range map[int]int{80: 0x160, 90: 0x210, 100: 0x380, 120: 0x380} {
		code := listedCode(t, "addresses.txt", version)
		for _, c := range [][4]int64{{0, 0, 1, 1}, {95, 999, 1<<35 + 77, 40}, {17, 345, -(1 << 33), -123456}} {
			thread, block, wide, narrow := c[0], c[1], c[2], c[3]
			lane := launchedLane{position: Position{Thread: wave.Dim3{uint32(thread)}, Block: wave.Dim3{uint32(block), 3}}, bank: make([]byte, 0x400)}
			binary.LittleEndian.PutUint32(lane.bank[DriverBank(version).BlockSize:], blockSize)
			binary.LittleEndian.PutUint32(lane.bank[DriverBank(version).GridSize:], gridSize)
			_, _ = binary.Encode(lane.bank[at:], binary.LittleEndian, []int64{out, wide, shift<<32 | narrow&(1<<32-1)})
			i := block*blockSize + thread
			want := []int64{
				i, i*wide - thread, i/7 + i%5*narrow, wide>>shift + (i<<3 ^ 0x55), min(i, narrow) + max(wide, thread),
				map[bool]int64{true: wide, false: -wide}[thread < narrow],
				int64(uint32(int64(int16(i*1001)) + max(narrow-i, i-narrow) + gridSize)),
				map[bool]int64{true: 3, false: int64(uint32(narrow))}[wide > i],
			}
			var got []int64
			for s, in := range code.instructions {
				if access, ok := in.Access(); ok {
					address, _ := code.Derive(code.address(step(s)), lane).Address(access)
					got = append(got, (int64(address)-out)/4)
					if pointers := code.Pointers(code.address(step(s))); !slices.Contains(pointers, uint32(at)) {
						t.Errorf("sm_%d: store %d comes from %#x", version, len(got), pointers)
					}
				}
			}
			if !slices.Equal(got, want) {
				t.Errorf("sm_%d, %v:\n%v, want\n%v", version, c, got, want)
			}
		}
	}
}
