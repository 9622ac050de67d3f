package cuda_test

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strings"
	"testing"

	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/internal/dev/testenv"
	"gpudbg/internal/diagnose"
	"gpudbg/internal/nvidia/cuda"
	"gpudbg/wave"
)

// These tests edit real dumps into states that are hard to provoke on a GPU.

func verdictOf(t testing.TB, data []byte) *diagnose.Verdict {
	s := cuda.OpenBytes(t, data).Snapshot
	return diagnose.Explain(s, symbols.New(s, symbols.Options{}), diagnose.Options{})
}

var put32 = binary.LittleEndian.PutUint32

// In illegal_inline, lanes 5, 13, 21 and 29 of warp 1 load from `table` + 4 × R2:R3.
func withGoodIndex(t *testing.T, data []byte, lanes ...uint32) []byte {
	return cuda.Patch(t, data, cuda.LaneRegisters, func(s cuda.Place, registers []byte) {
		if slices.Contains(lanes, s.Row) {
			put32(registers[4*2:], 7)
			put32(registers[4*3:], 0)
			put32(registers[4*7:], 0x7ff5)
		}
	})
}

func TestOnlyProvenLanesAreNamed(t *testing.T) {
	data := withGoodIndex(t, cuda.Fixture(t, "illegal_inline"), 5, 13, 29)
	if v := verdictOf(t, data); !slices.Equal(v.FaultingLanes, []int{21}) || v.Confidence != diagnose.Certain {
		t.Errorf("with a memory map: lanes %v, %s", v.FaultingLanes, v.Confidence)
	}
	withoutMap := cuda.Patch(t, data, cuda.ShrinkRecord, func(_ cuda.Place, record []byte) { clear(record[4:16]) })
	if v := verdictOf(t, withoutMap); !slices.Equal(v.FaultingLanes, []int{21}) || v.Confidence != diagnose.Likely || v.Access != wave.Read || v.Line != 7 {
		t.Errorf("without one: lanes %v, address %v, a %s at line %d", v.FaultingLanes, v.FaultAddress, v.Access, v.Line)
	}
}

func TestGlobalAccessIntoTheSharedWindow(t *testing.T) {
	data := cuda.Patch(t, cuda.Fixture(t, "illegal_inline"), cuda.LaneTable, func(s cuda.Place, lanes []byte) {
		for lane := range slices.Chunk(lanes, s.RowSize) {
			put32(lane[cuda.LaneException:], min(uint32(lane[cuda.LaneException]), 1)*uint32(cuda.InvalidAddressSpace))
		}
	})
	snapshot := cuda.OpenBytes(t, data).Snapshot
	before := verdictOf(t, cuda.Fixture(t, "illegal_inline"))
	table, window := before.FaultAddress.Value-wave.Address(before.Origin.Offset), snapshot.Agents[0].LocalAperture.Start
	data = cuda.Patch(t, data, cuda.LaneRegisters, func(s cuda.Place, registers []byte) {
		if s.Row == 13 {
			binary.LittleEndian.PutUint64(registers[4*2:], uint64(int64(window-table)/4))
			put32(registers[4*7:], uint32(window>>32))
		}
	})
	if v := verdictOf(t, data); !slices.Equal(v.FaultingLanes, []int{13}) || v.FaultAddress.Value != window {
		t.Errorf("lanes %v at %v, want 13 at %v: %q", v.FaultingLanes, v.FaultAddress, window, v.Evidence)
	}
}

func TestFaultOutlivesItsWarp(t *testing.T) {
	v := verdictOf(t, cuda.Patch(t, cuda.Fixture(t, "illegal_inline"), cuda.WarpTable, func(s cuda.Place, warps []byte) { put32(warps[s.RowSize+12:], 0) }))
	if v.Fault != wave.MemoryViolation || v.Line != 7 || v.Kernel != "gather_rows<float, 128>" || v.WaveCount != 3 ||
		v.Workgroup.Known || v.FaultingLanes != nil || len(v.KernelArgs) != 4 || !strings.Contains(v.Summary, "has since ended") {
		t.Errorf("%+v", v)
	}
}

func TestNoErrorPCIsAGuess(t *testing.T) {
	data := cuda.Patch(t, cuda.Fixture(t, "illegal_inline"), cuda.WarpTable, func(s cuda.Place, warps []byte) { put32(warps[s.RowSize+24:], 0) })
	data = cuda.Patch(t, data, cuda.SMTable, func(_ cuda.Place, sms []byte) { clear(sms) })
	if v := verdictOf(t, data); v.Fault != wave.MemoryViolation || v.FaultPC.Known || v.Confidence != diagnose.Guess || v.FaultingLanes != nil {
		t.Errorf("%+v", v)
	}
}

func TestUnknownExceptionKeepsItsCode(t *testing.T) {
	data := cuda.Patch(t, cuda.Fixture(t, "illegal_inline"), cuda.LaneTable, func(s cuda.Place, lanes []byte) {
		for lane := range slices.Chunk(lanes, s.RowSize) {
			put32(lane[cuda.LaneException:], 7*uint32(lane[cuda.LaneException]))
		}
	})
	if v := verdictOf(t, data); v.Fault != wave.UnknownFault || v.VendorFault != "exception_98" || v.Line != 7 || v.FaultingLanes != nil {
		t.Errorf("%+v", v)
	}
}

func TestAssertionWithoutGlobalMemory(t *testing.T) {
	const expression = "label >= 0 && label < classes"
	lite := cuda.Least(t, cuda.Fixture(t, "device_assert"))
	if v := verdictOf(t, lite); v.AssertMessage != expression || v.AssertAt.Position() != "labels.cu:8" {
		t.Errorf("%q at %v", v.AssertMessage, v.AssertAt)
	}
	// Cut the function's name to the same length, and nothing tells the two apart.
	ambiguous := cuda.Patch(t, lite, cuda.RelocatedCubin, func(_ cuda.Place, cubin []byte) {
		cubin[bytes.Index(cubin, []byte(expression+"\x00void count_labels"))+2*len(expression)+1] = 0
	})
	if v := verdictOf(t, ambiguous); v.AssertMessage != "" || !strings.Contains(strings.Join(v.Evidence, " "), expression) {
		t.Errorf("%q, with the evidence %q", v.AssertMessage, v.Evidence)
	}
}

func TestBlamesTheWarpThatCudaGDBStartsIn(t *testing.T) {
	testenv.Long(t)
	data := testenv.ReadFile(t, testenv.Corpus(t, "cuda", "full_grid", "core.zst"))
	// Warps of the grid's first block, on a late SM, and of both blocks of an earlier SM.
	data = cuda.WithIllegalAddress(t, data, func(w *wave.Wave, slot uint32) bool {
		return w.Workgroup.Unit == 30 && (slot == 35 || slot == 20) || w.Workgroup.Position.Value == (wave.Dim3{})
	})
	v := verdictOf(t, data)
	if said := cuda.CudaGDB(t, data, "bt"); !strings.Contains(said, "block "+v.Workgroup.String()+", thread "+v.Wave.WorkItem(0).String()) {
		t.Errorf("we blame warp %v of block %v, but cuda-gdb says\n%s", v.WaveInGroup, v.Workgroup, said)
	}
}
