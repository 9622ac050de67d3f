package coredump

import (
	"debug/elf"
	"fmt"
	"io"
	"time"

	"gpudbg/elfwriter"
	"gpudbg/internal/amd/amdgpu"
	"gpudbg/internal/base/ranges"
	"gpudbg/internal/base/terminal"
	"gpudbg/trap"
	"gpudbg/wave"
)

// Image is an AMD GPU process in the raw: its memory, memory map and notes. It
// may come from files or from a live process.
type Image struct {
	Memory wave.Memory
	// State is the body of the AMDGPU note: the driver's lists of GPUs and queues.
	State []byte
	// Machine and HostNotes are the host core's, or zero without one.
	Machine   elf.Machine
	HostNotes []elfwriter.Note
	// CodeObjects holds, by URI, the files of code objects that travel with the image.
	CodeObjects map[string]*io.SectionReader
	Origin      Origin
	// AssumeABI is used in place of a trap-handler ABI version that is unknown.
	AssumeABI trap.Version
}

// Origin says where a dump comes from and how it was made. The runtime records
// none of this; a host core gives PID and Program; the rest needs our own note.
type Origin struct {
	Host    string             `json:"host,omitempty"`
	Rank    wave.Optional[int] `json:"rank,omitzero"`
	PID     wave.Optional[int] `json:"pid,omitzero"`
	Program string             `json:"program,omitempty"`
	// HostRanks are the first and last rank that the launcher started on this host, if it says.
	HostRanks []int `json:"host_ranks,omitempty"`
	// Time is that of the crash or snapshot.
	Time time.Time `json:"time,omitzero"`
	// Message is the runtime's own report of the fault.
	Message string `json:"message,omitempty"`
	// FaultPages are the pages that the driver or the runtime named.
	FaultPages []wave.Address `json:"fault_pages,omitempty"`
	// PreciseMemory is true if memory faults stopped their wave at once.
	PreciseMemory bool `json:"precise_memory,omitempty"`
	// ByRuntime is true if the runtime wrote the dump, which it does only for a fault.
	ByRuntime bool `json:"by_runtime,omitempty"`
	// StalledSeconds is how long a watcher had seen no progress, if that is why it made the dump.
	StalledSeconds float64 `json:"stalled_seconds,omitempty"`
	// Launches says which of the host's lines launched the kernels, if a watcher made the dump.
	Launches *wave.LaunchRecord `json:"launches,omitempty"`
	// Threads is what the CPU was doing. Only our own dumps record it.
	Threads *wave.HostThreads `json:"host_threads,omitempty"`
	// Sources has the MD5, in hex, of each source file that the writer found for the verdict, by its path.
	Sources map[string]string `json:"sources,omitempty"`
	// Tool is the program and version that wrote the file.
	Tool string `json:"tool,omitempty"`
	// Level is "mini", "args" or "full".
	Level string `json:"level,omitempty"`
	// Dropped is memory that was left out for lack of room.
	Dropped []wave.Range `json:"dropped,omitempty"`
	// Warnings are about the files that this one was made from.
	Warnings []string `json:"warnings,omitempty"`
}

// SavedMemory is memory that knows, without reading, which bytes it has. A dump's does.
type SavedMemory interface {
	wave.Memory
	// Saved lists the readable ranges, sorted.
	Saved() []wave.Range
}

// HostOnly returns the image of a process without a GPU, of which the origin has the threads.
func HostOnly(origin Origin) *Image {
	return &Image{Memory: newFileMemory(nil, &wave.MemoryMap{}), Origin: origin}
}

// Decode builds a snapshot that reads from the image's memory.
func (img *Image) Decode() (*wave.Snapshot, error) { return img.DecodeThrough(img.Memory) }

// DecodeThrough is Decode with all reads that matter going through view, a wrapper
// of the image's memory. Recording them tells which bytes a smaller dump needs.
func (img *Image) DecodeThrough(view wave.Memory) (*wave.Snapshot, error) {
	if img.State == nil && img.Origin.Threads != nil {
		return &wave.Snapshot{Vendor: wave.NoVendor, Memory: view}, nil
	}
	note, warnings, err := amdgpu.ParseNote(img.State)
	if err != nil {
		return nil, err
	}
	note.Repair(view)
	snapshot := amdgpu.Decode(note, view, amdgpu.Options{AssumeVersion: img.AssumeABI, Images: img.CodeObjects, Peek: img.Memory})
	snapshot.Incomplete = snapshot.Incomplete || len(warnings) > 0
	if img.Origin.ByRuntime && len(snapshot.Reports) == 0 {
		// The driver records a GPU's page fault only for a debugger.
		snapshot.Reports = []wave.Report{{Fault: wave.UnknownFault}}
	}
	snapshot.Warnings = append(warnings, snapshot.Warnings...)
	return snapshot, nil
}

func (p *pair) image() *Image {
	img := &Image{
		Memory: newFileMemory(p.files(), p.memoryMap()), State: p.gpu.state,
		CodeObjects: p.gpu.own.codeObjects, Origin: p.gpu.origin,
	}
	for _, warning := range img.Origin.Warnings {
		p.warnings = append(p.warnings, "made from damaged input: "+warning)
	}
	for _, f := range p.files() {
		img.Origin = img.Origin.or(f.origin)
		if f.own.memoryMap == nil {
			img.Origin.Warnings = append(img.Origin.Warnings, p.withoutFolders(f.warnings)...)
		}
		for _, s := range f.headers.Loads {
			img.Origin.ByRuntime = img.Origin.ByRuntime || s.FromRuntime
			if s.Dropped {
				img.Origin.Dropped = append(img.Origin.Dropped, s.Range)
			}
		}
		if machine := f.headers.Machine(); machine != elf.EM_AMDGPU {
			img.Machine = machine
		}
		for _, note := range f.hostNotes {
			img.HostNotes = append(img.HostNotes, elfwriter.Note{Name: note.Name, Type: note.Type, Data: note.Data})
		}
	}
	img.Origin.Warnings = append(img.Origin.Warnings, p.withoutFolders(p.doubts)...)
	if dropped := img.Origin.Dropped; len(dropped) > 0 {
		p.warnings = append(p.warnings, fmt.Sprintf("%s of memory in %s was left out for lack of room when the dump was written",
			terminal.Size(ranges.Size(dropped)), terminal.Count(len(dropped), "range")))
	}
	return img
}
