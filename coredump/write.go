package coredump

import (
	"bytes"
	"debug/elf"
	"io"
	"runtime"
	"slices"

	"gpudbg/elfwriter"
	"gpudbg/internal/amd/amdgpu"
	"gpudbg/internal/base/ranges"
	"gpudbg/wave"
)

// WriteOptions says what Write keeps.
type WriteOptions struct {
	// Keep lists the memory to save, in any order. What the image lacks is left out, never filled in.
	Keep []wave.Range
	// Progress, if set, is told how many bytes are written.
	Progress func(done, total int64)
}

// Write streams the image as one core that ROCgdb can open. The whole memory map
// is recorded, so memory that is not kept reads as [wave.ErrNotSaved].
func Write(w io.Writer, img *Image, options WriteOptions) error {
	own, err := img.ownNotes()
	if err != nil {
		return err
	}
	core := &elfwriter.Core{Machine: img.Machine, Progress: options.Progress}
	if core.Machine == elf.EM_NONE {
		// Debuggers open a core only as that of a host.
		core.Machine = elf.EM_X86_64
		if runtime.GOOS == "linux" && runtime.GOARCH == "arm64" {
			core.Machine = elf.EM_AARCH64
		}
	}
	if len(img.HostNotes) > 0 {
		core.Notes = append(core.Notes, img.HostNotes)
	}
	if img.State != nil {
		core.Notes = append(core.Notes, []elfwriter.Note{{Name: amdgpu.NoteName, Type: amdgpu.NoteType, Data: bytes.NewReader(img.repairedState())}})
	}
	core.Notes = append(core.Notes, own)

	memoryMap := img.Memory.Map()
	for _, r := range Readable(img.Memory, options.Keep) {
		mapping, _ := memoryMap.Find(r.Start)
		core.Segments = append(core.Segments, elfwriter.Segment{Address: uint64(r.Start), Flags: flagsOf(mapping), Data: memoryData{img.Memory, r}})
	}
	_, err = core.WriteTo(w)
	return err
}

// repairedState spares AMD's tools the faults of the runtime that wrote the note.
func (img *Image) repairedState() []byte {
	if note, warnings, err := amdgpu.ParseNote(img.State); err == nil && len(warnings) == 0 && note.Repair(img.Memory) {
		return note.Encode()
	}
	return img.State
}

func flagsOf(m wave.Mapping) elf.ProgFlag {
	flags := elf.PF_R
	if !m.ReadOnly {
		flags |= elf.PF_W
	}
	if m.Executable {
		flags |= elf.PF_X
	}
	return flags
}

// Readable returns the parts of wanted that memory can give, sorted and cut at
// the ends of mappings. Unless memory is a SavedMemory, it finds out by reading.
func Readable(memory wave.Memory, wanted []wave.Range) []wave.Range {
	mappings := memory.Map().Mappings
	mapped := make([]wave.Range, len(mappings))
	for i := range mappings {
		mapped[i] = mappings[i].Range
	}
	wanted = ranges.Intersect(ranges.Union(slices.Clone(wanted)), mapped)
	if saved, ok := memory.(SavedMemory); ok {
		return ranges.Intersect(wanted, saved.Saved())
	}
	var readable []wave.Range
	for _, r := range wanted {
		if r.End = readableEnd(memory, r); r.Size() > 0 {
			readable = append(readable, r)
		}
	}
	return readable
}

// readableEnd relies on a live mapping being readable up to some point, as a file is up to its end.
func readableEnd(memory wave.Memory, r wave.Range) wave.Address {
	var probe [1]byte
	readable := func(at wave.Address) bool {
		_, err := memory.ReadAt(probe[:], at)
		return err == nil
	}
	switch {
	case !readable(r.Start):
		return r.Start
	case readable(r.End - 1):
		return r.End
	}
	good, bad := r.Start, r.End-1
	for bad-good > 1 {
		if middle := good + (bad-good)/2; readable(middle) {
			good = middle
		} else {
			bad = middle
		}
	}
	return bad
}

// memoryData is a range of memory as the contents of a segment.
type memoryData struct {
	memory wave.Memory
	at     wave.Range
}

func (d memoryData) Size() int64 { return int64(d.at.Size()) }

func (d memoryData) ReadAt(p []byte, offset int64) (int, error) {
	return d.memory.ReadAt(p, d.at.Start+wave.Address(offset))
}

func (d memoryData) ZerosAt(offset int64) int64 {
	if files, ok := d.memory.(*fileMemory); ok {
		return files.zerosAt(d.at.Start + wave.Address(offset))
	}
	return 0
}
