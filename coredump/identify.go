package coredump

import (
	"errors"
	"fmt"
	"io"

	"gpudbg/internal/store/corefile"
	"gpudbg/internal/store/safefile"
	"gpudbg/internal/store/unpack"
)

// maxPackedHead bounds how much of a compressed file is unpacked to find its notes.
const maxPackedHead = 64 << 20

// Info is what a file's headers say. Getting it is cheap, also for a compressed file.
type Info struct {
	Path string
	Kind Kind
	// Origin holds only what this one file records.
	Origin Origin

	footprint footprint
}

// Identify recognises a file by its content. For anything but a core, the error matches [ErrNotDump].
func Identify(path string) (*Info, error) {
	f, size, err := safefile.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	d, err := describe(f, size)
	if errors.Is(err, errNotesAtEnd) {
		var whole *file
		if whole, err = openFile(path, Options{}); err != nil {
			return nil, err
		}
		defer whole.Close()
		d = &whole.description
	} else if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return &Info{Path: path, Kind: d.kind(), Origin: d.origin, footprint: d.footprint()}, nil
}

// errNotesAtEnd is for compressed cores from debuggers, which write their notes last.
var errNotesAtEnd = errors.New("the notes are too far into the compressed data")

func describe(r io.ReaderAt, size int64) (*description, error) {
	packed := unpack.IsPacked(r)
	if packed {
		stream, err := unpack.NewReader(io.NewSectionReader(r, 0, size))
		if err != nil {
			return nil, fmt.Errorf("%w that can be read: %w", ErrNotDump, err)
		}
		defer stream.Close()
		r, size = unpack.NewHead(stream, maxPackedHead), maxPackedHead
	}
	if isCUDA(r) {
		return &description{isCUDA: true, headers: new(corefile.Headers)}, nil
	}
	headers, err := corefile.ReadHeaders(r)
	if err != nil {
		return nil, err
	}
	for _, notes := range headers.Notes {
		if packed && notes.Offset+notes.Size > maxPackedHead {
			return nil, errNotesAtEnd
		}
	}
	d := &description{headers: headers}
	return d, d.readNotes(r, size)
}
