package cuda

import (
	"bytes"
	"encoding/binary"
	"slices"
	"testing"

	"gpudbg/internal/dev/testenv"
	"gpudbg/wave"
)

// What follows lets the tests that need a diagnosis, and so cannot be in this package, edit dumps.

const (
	LaneRegisters, LaneTable, WarpTable, SMTable = laneRegisters, laneTable, warpTable, smTable
	RelocatedCubin, ShrinkRecord                 = relocatedCubin, shrinkRecord
	LaneException, InvalidAddressSpace           = laneException, invalidAddressSpace
)

var (
	OpenBytes = open
	CudaGDB   = cudaGDB
)

func Fixture(t testing.TB, name string) []byte {
	return testenv.ReadFile(t, testenv.Fixture("cuda", name+".core.zst"))
}

// Least returns the dump without global memory.
func Least(t testing.TB, data []byte) []byte { return shrunk(t, open(t, data), least) }

// Place is a section's row in its parent, and the size of its own rows.
type Place struct {
	Row     uint32
	RowSize int
}

// Patch changes the contents of the sections of one type.
func Patch(t testing.TB, data []byte, kind sectionType, change func(Place, []byte)) []byte {
	return editSections(t, data, func(s section, _, contents []byte) []byte {
		if s.kind != kind || len(contents) == 0 {
			return nil
		}
		contents = bytes.Clone(contents)
		change(Place{s.parent.row, int(s.entrySize)}, contents)
		return contents
	})
}

// WithIllegalAddress marks more warps with that exception.
func WithIllegalAddress(t testing.TB, data []byte, guilty func(w *wave.Wave, slot uint32) bool) []byte {
	d, out := open(t, data), bytes.Clone(data)
	for _, w := range d.Snapshot.Waves {
		if source := w.Source.(*warp); guilty(w, source.slot) {
			s := d.file.child(source.at, laneTable)
			for lane := range slices.Chunk(out[s.offset:][:s.size], int(s.entrySize)) {
				binary.LittleEndian.PutUint32(lane[laneException:], uint32(illegalAddress))
			}
		}
	}
	return out
}
