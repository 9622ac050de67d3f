package gpulog

import (
	"bytes"
	"errors"
	"io"

	"gpudbg/internal/store/unpack"
)

const (
	// bufferSize fits in a core's own cache, as each chunk is passed over several times.
	bufferSize = 256 << 10
	// maxLine is how much is read either side of an anchor in a longer line.
	maxLine = 16 << 10
)

// lineSink takes the lines that may matter.
type lineSink interface {
	// attentive reports whether the next line is wanted even without an anchor.
	attentive() bool
	line(number int64, text []byte)
}

// lineReader gives its sink the lines that it may want, and counts all lines.
type lineReader struct {
	sink       lineSink
	buffer     []byte
	lines      int64
	sawNewline bool
}

var newline = []byte{'\n'}

// read takes a stream to its end, which ends a line too.
func (r *lineReader) read(from io.Reader) error {
	for filled := 0; ; {
		n, err := unpack.ReadSome(from, r.buffer[filled:])
		text := r.buffer[:filled+n]
		if r.sawNewline = r.sawNewline || bytes.IndexByte(text, '\n') >= 0; !r.sawNewline {
			replaceByte(text, '\r', '\n')
		}
		if err == nil {
			text = text[:wholeLines(text)]
		}
		clean := withoutNoise(text)
		if r.lines = siftLines(clean, r.lines, r.sink); err == nil {
			filled = copy(r.buffer, r.buffer[len(text):])
			continue
		}
		if len(clean) > 0 && !bytes.HasSuffix(clean, newline) {
			r.lines++
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		return err
	}
}

// wholeLines returns how much of a full buffer can be read without cutting a message.
func wholeLines(buffer []byte) int {
	for _, end := range []byte{'\n', '\r'} {
		if i := bytes.LastIndexByte(buffer, end); i >= 0 {
			return i + 1
		}
	}
	// One endless line. An anchor near the cut waits for the next chunk with its context.
	const context = 512
	cut := len(buffer) - maxLine
	if i := anchors().find(buffer[cut-maxLine : cut+context]); i >= 0 {
		return cut - maxLine + i - context
	}
	return cut
}

// siftLines passes on the wanted lines of chunk, and returns the new count of line ends.
func siftLines(chunk []byte, lines int64, sink lineSink) int64 {
	index := anchors()
	for len(chunk) > 0 {
		hit := 0
		if !sink.attentive() {
			if hit = index.find(chunk); hit < 0 {
				break
			}
		}
		start := bytes.LastIndexByte(chunk[:hit], '\n') + 1
		lines += int64(bytes.Count(chunk[:start], newline))
		var line []byte
		var ended bool
		line, chunk, ended = bytes.Cut(chunk[start:], newline)
		sink.line(lines+1, line)
		if ended {
			lines++
		}
	}
	return lines + int64(bytes.Count(chunk, newline))
}

// looksLikeText reports whether a file that starts with head may be a log. Stray
// bytes are allowed, as are the zeros that log rotation leaves at the start.
func looksLikeText(head []byte) bool {
	head = bytes.TrimLeft(head, "\x00")
	control := 0
	for _, b := range head {
		if b < '\a' || b > '\r' && b < ' ' && b != escape {
			control++
		}
	}
	return control <= 4+len(head)/20
}
