package coredump

import (
	"errors"
	"fmt"
	"io"
	"sort"

	"gpudbg/internal/base/ranges"
	"gpudbg/wave"
)

// extent is memory whose bytes are in a file.
type extent struct {
	wave.Range
	file   *file
	offset int64
}

// fileMemory is the memory that some files hold.
type fileMemory struct {
	extents   []extent // sorted, without overlaps
	memoryMap *wave.MemoryMap
}

func newFileMemory(files []*file, memoryMap *wave.MemoryMap) *fileMemory {
	layers, sources := make([]wave.Range, 0, len(memoryMap.Mappings)), make([]extent, 0, len(memoryMap.Mappings))
	// A host core's idea of GPU memory, if it has any, yields to the runtime's.
	for _, fromRuntime := range []bool{true, false} {
		for _, f := range files {
			for _, s := range f.headers.Loads {
				if present := f.present(s); present > 0 && s.FromRuntime == fromRuntime {
					saved := wave.RangeOf(s.Start, uint64(present))
					layers, sources = append(layers, saved), append(sources, extent{saved, f, s.Offset})
				}
			}
		}
	}
	// What a file holds of reserved space is the CPU's zeros, and not what the GPU may have there.
	var reserved []wave.Range
	for _, mapping := range memoryMap.Mappings {
		if mapping.Kind == wave.ReservedMemory {
			reserved = append(reserved, mapping.Range)
		}
	}
	m := &fileMemory{memoryMap: memoryMap, extents: make([]extent, 0, len(sources))}
	for _, visible := range ranges.Overlay(append(reserved, layers...)) {
		if visible.Layer < len(reserved) {
			continue
		}
		e := sources[visible.Layer-len(reserved)]
		e.offset, e.Range = e.offset+int64(visible.Start-e.Start), visible.Range
		m.extents = append(m.extents, e)
	}
	return m
}

func (m *fileMemory) Map() *wave.MemoryMap { return m.memoryMap }

func (m *fileMemory) find(addr wave.Address) *extent {
	i := sort.Search(len(m.extents), func(i int) bool { return m.extents[i].End > addr })
	if i == len(m.extents) || addr < m.extents[i].Start {
		return nil
	}
	return &m.extents[i]
}

func (m *fileMemory) ReadAt(p []byte, addr wave.Address) (int, error) {
	for done := 0; done < len(p); {
		at := addr + wave.Address(done)
		e := m.find(at)
		if e == nil {
			if _, mapped := m.memoryMap.Find(at); mapped {
				return done, &wave.MemoryError{Address: at, Err: wave.ErrNotSaved}
			}
			return done, &wave.MemoryError{Address: at, Err: wave.ErrUnmapped}
		}
		n, err := e.read(p[done:][:min(uint64(len(p)-done), uint64(e.End-at))], at)
		if done += n; err != nil {
			return done, &wave.MemoryError{Address: at + wave.Address(n), Err: err}
		}
	}
	return len(p), nil
}

var errShrunk = fmt.Errorf("%w any more: the file has shrunk", wave.ErrNotSaved)

func (e *extent) read(p []byte, at wave.Address) (int, error) {
	n, err := e.file.ReadAt(p, e.offset+int64(at-e.Start))
	if err != nil && errors.Is(err, io.EOF) {
		err = errShrunk
	}
	return n, err
}

// Saved implements SavedMemory.
func (m *fileMemory) Saved() []wave.Range {
	saved := make([]wave.Range, len(m.extents))
	for i := range m.extents {
		saved[i] = m.extents[i].Range
	}
	return ranges.Union(saved)
}

// zerosAt returns how many bytes from addr on are a hole in their file.
func (m *fileMemory) zerosAt(addr wave.Address) int64 {
	e := m.find(addr)
	if e == nil {
		return 0
	}
	return e.file.ZerosAt(e.offset+int64(addr-e.Start), int64(e.End-addr))
}
