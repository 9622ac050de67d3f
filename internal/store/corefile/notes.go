package corefile

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"slices"

	"gpudbg/internal/base/terminal"
)

const (
	noteHeaderSize = 12
	maxNoteName    = 256
	// maxNotes allows a hundred thousand threads.
	maxNotes = 1 << 20
	// maxNoteSegments is far above the three that a merged core has.
	maxNoteSegments = 256
)

// Note is an entry of a PT_NOTE segment. Its contents are read on demand.
type Note struct {
	Name string
	Type uint32
	Data *io.SectionReader
}

// Bytes reads a note of at most limit bytes.
func (n *Note) Bytes(limit int64) ([]byte, error) {
	if n.Data.Size() > limit {
		return nil, fmt.Errorf("its %s note has %s, over the limit of %s", n.Name, terminal.Size(n.Data.Size()), terminal.Size(limit))
	}
	data := make([]byte, n.Data.Size())
	_, err := io.ReadFull(io.NewSectionReader(n.Data, 0, n.Data.Size()), data)
	return data, err
}

func padded(n uint32) int64 { return (int64(n) + 3) &^ 3 }

func (s Segment) sharesBytes(other Segment) bool {
	return max(s.Offset, other.Offset) < min(s.Offset+s.Size, other.Offset+other.Size)
}

// ReadNotes lists the notes in a file of the given size. One that is cut off is
// listed with the bytes that it has, and whole is then false.
func (h *Headers) ReadNotes(r io.ReaderAt, size int64) (notes []Note, whole bool) {
	whole = len(h.Notes) <= maxNoteSegments
	budget := maxNotes
	for i, segment := range h.Notes[:min(len(h.Notes), maxNoteSegments)] {
		// Bytes that counted twice would let a small file hold any amount.
		if slices.ContainsFunc(h.Notes[:i], segment.sharesBytes) {
			whole = false
			continue
		}
		end := min(segment.Offset+segment.Size, size)
		whole = whole && end == segment.Offset+segment.Size
		ahead := bufio.NewReader(io.NewSectionReader(r, segment.Offset, max(end-segment.Offset, 0)))
		for at := segment.Offset; at+noteHeaderSize <= end; budget-- {
			head, _ := ahead.Peek(noteHeaderSize + maxNoteName)
			if len(head) < noteHeaderSize || budget <= 0 {
				return notes, false
			}
			le := binary.LittleEndian
			nameSize, dataSize := le.Uint32(head), le.Uint32(head[4:])
			if int64(nameSize) > int64(len(head)-noteHeaderSize) {
				whole = false
				break
			}
			name, _, _ := bytes.Cut(head[noteHeaderSize:][:nameSize], []byte{0})
			start := at + noteHeaderSize + padded(nameSize)
			present := max(min(int64(dataSize), end-start), 0)
			whole = whole && present == int64(dataSize)
			if len(name) > 0 {
				notes = append(notes, Note{string(name), le.Uint32(head[8:]), io.NewSectionReader(r, start, present)})
			}
			next := start + padded(dataSize)
			if skip := next - at; skip <= int64(ahead.Buffered()) {
				_, _ = ahead.Discard(int(skip)) // cannot fail within the buffer
			} else {
				ahead.Reset(io.NewSectionReader(r, next, max(end-next, 0)))
			}
			at = next
		}
	}
	return notes, whole
}
