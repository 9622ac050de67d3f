package collect

import (
	"debug/elf"
	"io"
	"os"
	"path/filepath"
	"slices"

	"gpudbg/internal/amd/amdgpu"
	"gpudbg/internal/store/corefile"
	"gpudbg/internal/store/safefile"
	"gpudbg/wave"
)

// worth is a guess, from the headers alone, at how much a diagnosis needs a
// segment. The least worth is dropped first, and among equals the largest.
type worth int

const (
	// data is a large buffer.
	data worth = iota
	// likely is large, but of the kind that holds scratch or the list of code objects.
	likely
	// small is where code, kernel arguments and signals are.
	small
	// needed is a queue or its save area.
	needed
	// stuck cannot be dropped any more, on a file system that cannot make holes afterwards.
	stuck
)

const (
	// smallSize is the block from which the runtime carves small allocations.
	smallSize = 2 << 20
	// Linux puts a program and its heap below this, and its other mappings above.
	heapCeiling wave.Address = 0x6000_0000_0000
	maxNote                  = 16 << 20
)

type judge struct {
	// landmarks are the addresses that the AMDGPU note names.
	landmarks []wave.Address
}

// learn takes the landmarks from a core that has the note. A host core has none,
// so its own are those of the GPU halves that are waiting.
func (j *judge) learn(headers *corefile.Headers, r io.ReaderAt) {
	notes, _ := headers.ReadNotes(r, maxHead)
	for _, n := range notes {
		if n.Name != amdgpu.NoteName || n.Type != amdgpu.NoteType {
			continue
		}
		body, _ := n.Bytes(maxNote) // what cannot be read does not parse
		if note, _, err := amdgpu.ParseNote(body); err == nil {
			j.landmarks = append(j.landmarks, note.Landmarks()...)
		}
	}
}

func newJudge(headers *corefile.Headers, head io.ReaderAt, dir string) *judge {
	j := new(judge)
	j.learn(headers, head)
	entries, _ := os.ReadDir(filepath.Join(dir, waitingDir)) // without them the guess is only worse
	for _, entry := range entries {
		if headers.Machine() == elf.EM_AMDGPU || parseHalfName(entry.Name()).prefix != gpuPrefix {
			continue
		}
		if f, _, err := safefile.Open(filepath.Join(dir, waitingDir, entry.Name())); err == nil {
			if theirs, err := corefile.ReadHeaders(f); err == nil {
				j.learn(theirs, f)
			}
			f.Close()
		}
	}
	slices.Sort(j.landmarks)
	return j
}

func (j *judge) worthOf(s *corefile.Segment) worth {
	next, _ := slices.BinarySearch(j.landmarks, s.Start)
	switch {
	case next < len(j.landmarks) && s.Contains(j.landmarks[next]):
		return needed
	case s.Size <= smallSize:
		return small
	case s.FromRuntime && s.Flags&elf.PF_W == 0: // the CPU has no access to scratch
		return likely
	case !s.FromRuntime && s.Start < heapCeiling:
		return likely
	}
	return data
}
