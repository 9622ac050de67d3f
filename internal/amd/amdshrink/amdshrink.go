// Package amdshrink makes a smaller dump of an AMD GPU process: one core that ROCgdb opens.
package amdshrink

import (
	"bytes"
	"io"
	"maps"
	"slices"

	"gpudbg/coredump"
	"gpudbg/elfwriter"
	"gpudbg/internal/amd/amdgpu"
	"gpudbg/internal/base/ranges"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/internal/store/corefile"
	"gpudbg/internal/store/shrink/format"
	"gpudbg/wave"
)

type source struct {
	image    coredump.Image
	view     wave.Memory
	snapshot *wave.Snapshot
	keep     []wave.Range
}

// New returns the dump's image as a source.
func New(dump *coredump.Dump) format.Source { return &source{image: *dump.Image} }

func (s *source) Memory() wave.Memory { return s.image.Memory }

func (s *source) DecodeThrough(view wave.Memory) (_ *wave.Snapshot, err error) {
	s.view = view
	s.snapshot, err = s.image.DecodeThrough(view)
	return s.snapshot, err
}

// State lists the queues' descriptors, the used parts of save areas, and the waves' scratch.
func (s *source) State(*wave.Wave, bool) (keep []wave.Range) {
	note, _, err := amdgpu.ParseNote(s.image.State)
	if err != nil {
		return nil
	}
	note.Repair(s.view)
	for i := range note.Queues {
		q := &note.Queues[i]
		agent := note.Agent(q.GPUID)
		if q.Type != amdgpu.QueueAQL || agent == nil {
			continue
		}
		keep = append(keep, wave.RangeOf(q.Descriptor(), amdgpu.DescriptorSize))
		for xcc := range agent.XCCs() {
			base := q.SaveAreaOf(xcc)
			if header, err := amdgpu.ReadSaveAreaHeader(s.view, base); err == nil {
				keep = append(keep, header.Used(base).Intersect(wave.RangeOf(base, uint64(q.SaveAreaSize))))
			}
		}
	}
	for _, w := range s.snapshot.Waves {
		if scratch, err := amdgpu.RecordOf(w).Scratch(); err == nil && scratch.Size() > 0 {
			keep = append(keep, scratch)
		}
	}
	return keep
}

func (s *source) Cut(selection format.Selection) (format.File, error) {
	carried := s.image.CodeObjects
	reused := s.carry(selection.Code, selection.All)
	if s.image.Origin = selection.Origin; selection.All {
		maps.Copy(s.image.CodeObjects, carried)
	} else {
		s.image.HostNotes = harmlessNotes(s.image.HostNotes)
	}
	// The list of code objects may itself lie in a reused buffer by now, so only what was read to look for the file goes.
	s.keep = ranges.Union(slices.Concat(s.keep, selection.Memory, ranges.Subtract(selection.Read, reused)))
	return s, nil
}

// carry takes along the file of each object, or of a library the functions in use. It returns the buffers
// not to keep: those of such libraries, and those that no longer hold their file but whatever the heap put there.
func (s *source) carry(objects []*symbols.Object, whole bool) (reused []wave.Range) {
	s.image.CodeObjects = make(map[string]*io.SectionReader)
	for _, object := range objects {
		origin, _ := object.Origin()
		var excerpt []byte
		if !whole {
			excerpt = object.Excerpt()
		}
		switch buffer, inMemory := amdgpu.InMemory(object.CodeObject); {
		case excerpt != nil:
			s.image.CodeObjects[object.URI] = io.NewSectionReader(bytes.NewReader(excerpt), 0, int64(len(excerpt)))
			reused = append(reused, buffer)
		case inMemory && origin == symbols.FromImage:
			s.keep = append(s.keep, buffer)
		case inMemory:
			reused = append(reused, buffer)
		case origin == symbols.FromFile || origin == symbols.FromImage:
			if file, err := object.ELF(); err == nil {
				s.image.CodeObjects[object.URI] = io.NewSectionReader(bytes.NewReader(file), 0, int64(len(file)))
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

func (s *source) Write(w io.Writer, progress func(done, total int64)) error {
	return coredump.Write(w, &s.image, coredump.WriteOptions{Keep: s.keep, Progress: progress})
}

func (s *source) Size() int64 {
	const headers, perRange, perMapping = 16 << 10, 64, 128
	keep := coredump.Readable(s.image.Memory, s.keep)
	size := int64(headers+len(s.image.State)+perRange*len(keep)+perMapping*len(s.image.Memory.Map().Mappings)) + int64(ranges.Size(keep))
	for _, object := range s.image.CodeObjects {
		size += object.Size()
	}
	for _, note := range s.image.HostNotes {
		size += note.Data.Size()
	}
	return size
}
