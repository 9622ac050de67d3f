package recorder

import (
	"cmp"
	"io"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"gpudbg/internal/host/hostsym"
	"gpudbg/wave"
)

// The process may write as we read, or have written nonsense. So all is copied, and every count is bounded.

// readTable copies entries that hold no pointers. What cannot be read is empty.
func readTable[T header | event | buffer | stack | site | kernel](r io.ReaderAt, offset uintptr, count int) []T {
	entries := make([]T, count)
	if count > 0 {
		_, _ = r.ReadAt(unsafe.Slice((*byte)(unsafe.Pointer(&entries[0])), count*int(unsafe.Sizeof(entries[0]))), int64(offset))
	}
	return entries
}

func (r *Record) header() header { return readTable[header](r.file, 0, 1)[0] }

// lookUp returns nil for an entry that has been overwritten.
func lookUp[T interface {
	stack | site | kernel
	has(key) bool
}](r io.ReaderAt, offset uintptr, count int, k key) *T {
	var entry T
	set := readTable[T](r, offset+uintptr(k%key(count)&^(ways-1))*unsafe.Sizeof(entry), ways)
	if i := slices.IndexFunc(set, func(entry T) bool { return entry.has(k) }); k != 0 && i >= 0 {
		return &set[i]
	}
	return nil
}

// history is a record at one moment.
type history struct {
	file io.ReaderAt
	header
	// The events are in order.
	events, graphEvents []event
	buffers             []buffer
	kernels             map[key]*kernel
}

// places is for the offsets and lengths of its fields, which the compiler knows.
var places *layout

func readHistory(r io.ReaderAt) *history {
	h := &history{file: r, header: readTable[header](r, 0, 1)[0], kernels: map[key]*kernel{}}
	h.events = readRing(r, unsafe.Offsetof(places.events), h.header.events)
	h.graphEvents = readRing(r, unsafe.Offsetof(places.graphEvents), h.header.graphEvents)
	// The two tables of buffers lie side by side.
	h.buffers = readTable[buffer](r, unsafe.Offsetof(places.buffers), len(places.buffers)+len(places.pastBuffers))
	h.buffers = slices.DeleteFunc(h.buffers, func(b buffer) bool { return b.source() == "" })
	return h
}

func readRing(r io.ReaderAt, offset uintptr, written uint64) []event {
	events := readTable[event](r, offset, int(min(written, uint64(len(places.events)-1))+1))
	events = slices.DeleteFunc(events, func(e event) bool { return e.tick == 0 })
	slices.SortFunc(events, func(a, b event) int { return cmp.Compare(a.tick, b.tick) })
	return events
}

// kernelOf returns an empty kernel for one that is no longer known.
func (h *history) kernelOf(e *event) *kernel {
	k := key(e.subject)
	if h.kernels[k] == nil {
		h.kernels[k] = cmp.Or(lookUp[kernel](h.file, unsafe.Offsetof(places.kernels), len(places.kernels), k), &kernel{})
	}
	return h.kernels[k]
}

// frames returns a stack whose native frames have no names yet. It ends where a frame is no longer known.
func (h *history) frames(k key) (frames wave.HostStack) {
	s := lookUp[stack](h.file, unsafe.Offsetof(places.stacks), len(places.stacks), k)
	if s == nil {
		return nil
	}
	for _, k := range s.sites[:min(s.depth, uint64(len(s.sites)))] {
		site := lookUp[site](h.file, unsafe.Offsetof(places.sites), len(places.sites), k)
		if site == nil {
			break
		}
		file := unix.ByteSliceToString(site.file[:])
		if function := unix.ByteSliceToString(site.function[:]); function != "" {
			frames = append(frames, wave.HostFrame{Language: wave.Python, Function: function, File: file, Line: int(int32(site.place))})
		} else if !isOurs(file) {
			frames = append(frames, wave.HostFrame{Language: wave.Native, Object: file, Offset: wave.Address(site.place)})
		}
	}
	return frames
}

// nameNativeFrames reads each file once.
func nameNativeFrames(stacks []wave.HostStack, root string) {
	calls := map[string][]wave.Address{}
	for _, frame := range slices.Concat(stacks...) {
		if frame.Object != "" {
			calls[frame.Object] = append(calls[frame.Object], frame.Offset-1)
		}
	}
	names := map[string]map[wave.Address]wave.HostStack{}
	for object, addresses := range calls {
		path := object
		if unix.Access(root+object, unix.R_OK) == nil {
			path = root + object
		}
		names[object] = hostsym.Lookup(path, addresses)
	}
	for i, stack := range stacks {
		stacks[i] = nil
		for _, frame := range stack {
			if frame.Object == "" {
				stacks[i] = append(stacks[i], frame)
			}
			for _, named := range names[frame.Object][frame.Offset-1] {
				named.Object, named.Offset = frame.Object, frame.Offset
				stacks[i] = append(stacks[i], named)
			}
		}
	}
}
