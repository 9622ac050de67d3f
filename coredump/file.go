package coredump

import (
	"cmp"
	"debug/elf"
	"fmt"
	"io"

	"gpudbg/internal/amd/amdgpu"
	"gpudbg/internal/base/terminal"
	"gpudbg/internal/store/corefile"
	"gpudbg/internal/store/unpack"
	"gpudbg/wave"
)

// maxParsedNote bounds a note that is read whole. Linux allows NT_FILE 16 MiB.
const maxParsedNote = 256 << 20

// Kind says what part a file plays.
type Kind string

// The kinds of file.
const (
	// GPUCore is the ROCm runtime's file. Its waves are in a host core.
	GPUCore Kind = "gpu"
	// HostCore is a CPU process's core, which may be the mate of a GPUCore.
	HostCore Kind = "host"
	// SelfContained needs no other file.
	SelfContained Kind = "self-contained"
)

// description is what a file's headers and notes say.
type description struct {
	path string
	// isCUDA marks an NVIDIA dump, of which nothing else is described.
	isCUDA  bool
	headers *corefile.Headers
	// state is the body of the AMDGPU note and note its parsed form. Both are nil in a host core.
	state []byte
	note  *amdgpu.Note
	// mappedFiles is nil without a readable NT_FILE.
	mappedFiles []corefile.MappedFile
	hostNotes   []corefile.Note
	hasThreads  bool
	own         ownNotes
	origin      Origin
	warnings    []string
}

// file is an open core.
type file struct {
	description
	*unpack.File
}

func openFile(path string, options Options) (*file, error) {
	unpacking := unpack.Options{Plan: planUnpacking}
	if options.Progress != nil {
		unpacking.Progress = func(done, total int64) { options.Progress(path, done, total) }
	}
	contents, err := unpack.Open(path, unpacking)
	if err != nil {
		return nil, err
	}
	f := &file{description: description{path: path}, File: contents}
	if err := f.read(); err != nil {
		f.Close()
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return f, nil
}

func (f *file) read() (err error) {
	if f.Damage != nil {
		f.warn("the compressed data is damaged (%v), so what follows is missing and what came before may be wrong", f.Damage)
	}
	if f.isCUDA = isCUDA(f.File); f.isCUDA {
		return nil
	}
	if f.headers, err = corefile.ReadHeaders(f.File); err != nil {
		return err
	}
	switch f.headers.DetectPiping(f.File, f.Size) {
	case corefile.Piped:
		f.headers.RemoveGap()
	case corefile.MaybePiped:
		f.warn("it is cut off where nothing shows whether it went through a pipe, which would shift its bytes, so its GPU memory is not used")
		for i := range f.headers.Loads {
			f.headers.Loads[i].Offset += f.Size
		}
	case corefile.NotPiped:
	}
	f.warnOfCuts()
	return f.readNotes(f.File, f.Size)
}

func (d *description) warn(format string, args ...any) {
	d.warnings = append(d.warnings, d.path+": "+fmt.Sprintf(format, args...))
}

func (f *file) warnOfCuts() {
	memory := "host"
	if f.headers.Machine() == elf.EM_AMDGPU {
		memory = "GPU"
	}
	var missing int64
	for _, s := range f.headers.Loads {
		missing += s.Size - f.present(s)
	}
	if missing > 0 {
		f.warn("cut off at %s of %s (core size limit, or a full disk?): %s of %s memory is missing",
			terminal.Size(f.Size), terminal.Size(f.headers.Length()), terminal.Size(missing), memory)
	}
	if blank := f.headers.Blank; blank > 0 {
		f.warn("cut off or damaged (core size limit?): %s of %s memory missing", terminal.Count(blank, "segment"), memory)
	}
}

// present returns how many of a segment's bytes the file really has.
func (f *file) present(s corefile.Segment) int64 { return max(min(s.Size, f.Size-s.Offset), 0) }

func (d *description) readNotes(r io.ReaderAt, size int64) error {
	notes, whole := d.headers.ReadNotes(r, size)
	if !whole {
		d.warn("its notes are cut off or damaged")
	}
	var ownErr error
	// Only the first note of a kind is read whole, so that their number costs little.
	type noteKind struct {
		name string
		id   uint32
	}
	seen := make(map[noteKind]bool)
	for i := range notes {
		note := &notes[i]
		first := !seen[noteKind{note.Name, note.Type}]
		seen[noteKind{note.Name, note.Type}] = true
		switch {
		case note.Name == amdgpu.NoteName && note.Type == amdgpu.NoteType:
			if !first {
				continue
			}
			var err error
			if d.state, err = note.Bytes(maxParsedNote); err != nil {
				return err
			}
			if d.note, _, err = amdgpu.ParseNote(d.state); err != nil {
				return err
			}
		case note.Name == ownNoteName:
			if first || note.Type == codeObjectNote {
				ownErr = cmp.Or(ownErr, d.own.read(note))
			}
		default:
			if d.hostNotes = append(d.hostNotes, *note); first && note.Name == corefile.LinuxNoteName {
				d.readLinuxNote(note)
			}
		}
	}
	if ownErr != nil {
		d.warn("%v", ownErr)
	}
	if d.state == nil && d.headers.Machine() == elf.EM_AMDGPU {
		return fmt.Errorf("is a GPU core, but its %s note, which lists the GPUs and queues, is cut off or damaged", amdgpu.NoteName)
	}
	d.origin = d.own.info.or(d.origin)
	return nil
}

func (d *description) readLinuxNote(note *corefile.Note) {
	switch note.Type {
	case corefile.NoteThread:
		d.hasThreads = true
	case corefile.NoteProcess:
		data, _ := note.Bytes(maxParsedNote) // what cannot be read does not parse
		if pid, program, ok := corefile.ParseProcess(data); ok {
			d.origin.PID, d.origin.Program = wave.Known(pid), program
		}
	case corefile.NoteMappedFiles:
		data, _ := note.Bytes(maxParsedNote)
		if files, ok := corefile.ParseMappedFiles(data); ok {
			d.mappedFiles = files
		}
	}
}

func (d *description) kind() Kind {
	switch {
	case d.isCUDA, d.origin.Threads != nil:
		return SelfContained
	case d.note == nil:
		return HostCore
	case d.needsHost():
		return GPUCore
	}
	return SelfContained
}

// needsHost tells the runtime's own file, which never has r_debug, from one with host memory added.
func (d *description) needsHost() bool {
	if d.note == nil || d.own.memoryMap != nil || d.hasThreads {
		return false
	}
	for _, s := range d.headers.Loads {
		if s.Contains(d.note.Runtime.RDebug) {
			return false
		}
	}
	return true
}

func (o Origin) or(other Origin) Origin {
	o.Program = cmp.Or(o.Program, other.Program)
	o.PID = cmp.Or(o.PID, other.PID)
	return o
}
