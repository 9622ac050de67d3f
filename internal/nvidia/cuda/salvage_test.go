package cuda

import (
	"bytes"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"testing"

	"gpudbg/internal/dev/testenv"
	"gpudbg/wave"
)

// stateOf returns all that is known of a warp, and apart from that what its registers and own memory hold.
func stateOf(w *wave.Wave) (place, detail string) {
	lanes, _ := w.Lanes()
	for i := range lanes {
		detail += fmt.Sprint(lanes[i].Callers)
		lanes[i].Callers = nil
	}
	place = fmt.Sprint(w.Dispatch.ID, string(w.Dispatch.Kernargs), w.Workgroup.Position, w.Index, w.PC, w.Exec, w.Fault(), lanes)
	registers, err := w.Registers()
	if err != nil {
		return place, ""
	}
	stack, shared := make([]byte, 256), make([]byte, w.Workgroup.LocalSize)
	_, _ = w.ReadAt(stack, wave.PrivateLane, lanes[len(lanes)-1].Number, windowSize-0x300)
	_, _ = w.ReadAt(shared, wave.Local, 0, 0)
	return place, fmt.Sprint(detail, *registers, string(stack), string(shared))
}

func TestCutOffDumpGivesWhatItHolds(t *testing.T) {
	for _, dir := range testenv.Cases(t, "cuda") {
		t.Run(filepath.Base(dir), func(t *testing.T) {
			cuts := 12
			if strings.Contains(dir, "full") {
				testenv.Long(t)
				cuts = 2
			}
			data := corpusDump(t, filepath.Base(dir))
			whole := open(t, data)
			sms, end := whole.file.child(rowID{whole.file.child(rowID{}, deviceTable).index, 0}, smTable), whole.file.child(rowID{}, metadata).offset
			first := sms.offset + sms.size
			for _, size := range []uint64{64, first / 2, first - 1} {
				if _, err := Open(bytes.NewReader(data), int64(size)); err == nil || !strings.Contains(err.Error(), "before the GPU's state") {
					t.Errorf("%d bytes: %v", size, err)
				}
			}
			truth := map[string]string{}
			for _, w := range whole.Snapshot.Waves {
				place, detail := stateOf(w)
				truth[place] = detail
			}
			for cut := range cuts + 2 {
				size := first + (end-first)*uint64(cut)/uint64(cuts)
				if cut > cuts {
					size = uint64(len(data) - 1)
				}
				s := open(t, data[:size]).Snapshot
				if len(s.Warnings) != 1 || !strings.HasPrefix(s.Warnings[0], "cut off at") || s.Incomplete != (cut <= cuts) {
					t.Errorf("%d bytes: incomplete: %v, warnings: %q", size, s.Incomplete, s.Warnings)
				}
				if size >= end && len(s.Waves) != len(whole.Snapshot.Waves) {
					t.Errorf("%d bytes: %d of %d warps", size, len(s.Waves), len(whole.Snapshot.Waves))
				}
				for _, w := range s.Waves {
					place, detail := stateOf(w)
					if want, ok := truth[place]; !ok || detail != want && (detail != "" || size >= end) {
						t.Fatalf("%d bytes: warp %d differs from the whole dump's", size, w.ID)
					}
				}
				if cut > cuts && len(s.Memory.Map().Mappings) != len(whole.Snapshot.Memory.Map().Mappings) {
					t.Error("global memory is lost with the last byte")
				}
			}
		})
	}
}

// FuzzSalvage damages a dump that has lost its index.
func FuzzSalvage(f *testing.F) {
	data := corpusDump(f, "trap_callee")
	tables := open(f, data).file.child(rowID{}, metadata).offset
	f.Add(uint16(0), uint16(100), []byte{1})
	f.Add(uint16(3000), uint16(9000), []byte{0xff, 0xff, 0xff, 0xff})
	f.Fuzz(func(_ *testing.T, cut, at uint16, patch []byte) {
		damaged := bytes.Clone(data[:tables-uint64(cut)])
		copy(damaged[len(damaged)-int(at):], patch)
		if d, err := Open(bytes.NewReader(damaged), int64(len(damaged))); err == nil {
			describe(d)
			if core, err := d.Shrink(least); err == nil {
				_, _ = core.WriteTo(io.Discard)
			}
		}
	})
}
