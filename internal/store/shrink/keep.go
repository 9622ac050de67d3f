package shrink

import (
	"bytes"
	"io"
	"strings"

	"gpudbg/coredump"
	"gpudbg/elfwriter"
	"gpudbg/internal/amd/amdgpu"
	"gpudbg/internal/base/ranges"
	"gpudbg/internal/debug/wavelist"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/internal/debuginfo/unwind"
	"gpudbg/internal/store/corefile"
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

// stateOf lists what any debugger needs, though we may not have read it yet:
// queue descriptors, the used parts of save areas, and the waves' scratch.
func stateOf(img *coredump.Image, snapshot *wave.Snapshot, seen wave.Memory) (keep []wave.Range) {
	note, _, err := amdgpu.ParseNote(img.State)
	if err != nil {
		return nil
	}
	note.Repair(seen)
	for i := range note.Queues {
		q := &note.Queues[i]
		agent := note.Agent(q.GPUID)
		if q.Type != amdgpu.QueueAQL || agent == nil {
			continue
		}
		keep = append(keep, wave.RangeOf(q.Descriptor(), amdgpu.DescriptorSize))
		for xcc := range agent.XCCs() {
			base := q.SaveAreaOf(xcc)
			if header, err := amdgpu.ReadSaveAreaHeader(seen, base); err == nil {
				keep = append(keep, header.Used(base).Intersect(wave.RangeOf(base, uint64(q.SaveAreaSize))))
			}
		}
	}
	for _, w := range snapshot.Waves {
		if scratch, err := amdgpu.RecordOf(w).Scratch(); err == nil && scratch.Size() > 0 {
			keep = append(keep, scratch)
		}
	}
	return keep
}

// carryCodeObjects takes along the whole file of each object that was used. It
// returns the buffers that no longer hold theirs, but whatever the heap put there.
func (p *Plan) carryCodeObjects() (reused []wave.Range) {
	p.Image.CodeObjects = make(map[string]*io.SectionReader)
	for _, object := range p.Table.Used() {
		origin, _ := object.Origin()
		switch buffer, inMemory := amdgpu.InMemory(object.CodeObject); {
		case inMemory && origin == symbols.FromImage:
			p.Keep = append(p.Keep, buffer)
		case inMemory:
			reused = append(reused, buffer)
		case origin == symbols.FromFile || origin == symbols.FromImage:
			if file, err := object.ELF(); err == nil {
				p.Image.CodeObjects[object.URI] = io.NewSectionReader(bytes.NewReader(file), 0, int64(len(file)))
			}
		}
	}
	return ranges.Union(reused)
}

// harmlessNotes keeps each thread's general registers, the signal, and the
// process without its command line. Vector registers hold whatever was last copied.
func harmlessNotes(notes []elfwriter.Note) (kept []elfwriter.Note) {
	const largestKept = 4 << 10
	for _, note := range notes {
		if note.Name != corefile.LinuxNoteName || note.Data.Size() > largestKept {
			continue
		}
		data := make([]byte, note.Data.Size())
		if n, _ := note.Data.ReadAt(data, 0); n < len(data) {
			continue
		}
		switch note.Type {
		case corefile.NoteProcess:
			corefile.BlankArguments(data)
		case corefile.NoteThread, corefile.NoteSignal:
		default:
			continue
		}
		note.Data = bytes.NewReader(data)
		kept = append(kept, note)
	}
	return kept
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
