// Package format is what package shrink asks of a vendor's kind of dump.
package format

import (
	"io"

	"gpudbg/coredump"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/wave"
)

// Source is a process to make one smaller dump of. Its methods are called in this order.
type Source interface {
	// Memory is all of the process that can be read.
	Memory() wave.Memory
	// DecodeThrough builds a snapshot whose reads of Memory go through view.
	DecodeThrough(view wave.Memory) (*wave.Snapshot, error)
	// State chooses the waves' state that any debugger needs, given what a diagnosis
	// has just read and blamed, and returns the part of it that lies in Memory.
	// With buffers, it adds the kernels' data that no argument points to.
	State(blamed *wave.Wave, buffers bool) []wave.Range
	// Cut returns the smaller dump. It reads from the source as it is written.
	Cut(Selection) (File, error)
}

// Selection is what a smaller dump keeps.
type Selection struct {
	// All keeps whatever else the source has.
	All bool
	// Memory must stay. Read is what the diagnosis read, which stays unless the
	// source knows it to be a stranger's data. Both are sorted, without overlaps.
	Memory, Read []wave.Range
	// Code lists the code objects that were used.
	Code   []*symbols.Object
	Origin coredump.Origin
}

// File is a dump that is ready to be written.
type File interface {
	// Write streams the dump. progress may be nil.
	Write(w io.Writer, progress func(done, total int64)) error
	// Size estimates the bytes that the dump takes if none are zeros.
	Size() int64
}
