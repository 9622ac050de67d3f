package shrink

import (
	"io"
	"strings"

	"gpudbg/coredump"
	"gpudbg/internal/debug/wavelist"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/internal/debuginfo/unwind"
	"gpudbg/wave"
)

// lookAround asks what a user will ask beyond the verdict, so that the answers
// are recorded: the list of waves, each place's callers and code, and the
// arguments of what runs.
func lookAround(table *symbols.Table) {
	_ = wavelist.Text(io.Discard, table, wavelist.Options{}) // Discard does not fail
	type spot struct {
		dispatch *wave.Dispatch
		pc       wave.Address
	}
	spots, dispatches, functions := make(map[spot]bool), make(map[*wave.Dispatch]bool), make(map[*symbols.Function]bool)
	for _, w := range table.Snapshot().Waves {
		if spots[spot{w.Dispatch, w.PC}] {
			continue
		}
		spots[spot{w.Dispatch, w.PC}] = true
		// What cannot be read now cannot be kept either, so errors change nothing.
		if w.Dispatch != nil && !dispatches[w.Dispatch] {
			dispatches[w.Dispatch] = true
			_, _ = table.Kernargs(w.Dispatch)
		}
		for _, frame := range unwind.Stack(table, w, -1).Frames {
			if frame.Code != nil && !functions[frame.Code] {
				functions[frame.Code] = true
				_, _ = table.Code(frame.Code.Range)
			}
		}
	}
}

// everything is all that a dump has. Of a live process it is what Linux would
// dump, and the GPU's buffers: never another device's mapping, as reading one can act on it.
func everything(memory wave.Memory) (keep []wave.Range) {
	if saved, ok := memory.(coredump.SavedMemory); ok {
		return saved.Saved()
	}
	for _, m := range memory.Map().Mappings {
		otherDevice := strings.HasPrefix(m.Path, "/dev/") && !strings.HasPrefix(m.Path, "/dev/zero") && !strings.HasPrefix(m.Path, "/dev/shm/")
		unchangedFile := m.ReadOnly && strings.HasPrefix(m.Path, "/")
		if m.Kind == wave.DeviceMemory || m.Kind != wave.ReservedMemory && !otherDevice && !unchangedFile {
			keep = append(keep, m.Range)
		}
	}
	return keep
}
