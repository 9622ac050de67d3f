package gpulog

import (
	"bytes"
	"errors"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// bufferSize fits in a core's own cache, as each chunk is passed over several times.
	bufferSize = 128 << 10
	// maxLine is how much is read either side of an anchor in a longer line.
	maxLine  = 16 << 10
	headSize = 512
)

// lineSink takes the lines that may matter.
type lineSink interface {
	// attentive reports whether the next line is wanted even without an anchor.
	attentive() bool
	line(number int64, text []byte)
}

// readLines gives sink the lines of r that it may want, and counts all lines.
func readLines(r io.Reader, sink lineSink) (int64, error) {
	r, err := decoded(r)
	if err != nil {
		return 0, err
	}
	buffer := make([]byte, bufferSize)
	var lines int64
	filled, sawNewline := 0, false
	for err == nil {
		var n int
		n, err = readFull(r, buffer[filled:])
		filled += n
		if sawNewline = sawNewline || bytes.IndexByte(buffer[:filled], '\n') >= 0; !sawNewline {
			replaceByte(buffer[:filled], '\r', '\n')
		}
		end := filled
		if err == nil {
			end = wholeLines(buffer)
		}
		chunk := withoutNoise(buffer[:end])
		lines = siftLines(chunk, lines, sink)
		if err != nil && len(chunk) > 0 && chunk[len(chunk)-1] != '\n' {
			lines++
		}
		filled = copy(buffer, buffer[end:filled])
	}
	if errors.Is(err, io.EOF) {
		return lines, nil
	}
	return lines, err
}

// readFull differs from io.ReadFull in that only a cut-off compressed stream,
// never a short file, gives io.ErrUnexpectedEOF.
func readFull(r io.Reader, p []byte) (n int, err error) {
	for n < len(p) && err == nil {
		var more int
		more, err = r.Read(p[n:])
		n += more
	}
	return n, err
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
	index, newline := anchors(), []byte{'\n'}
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

// decoded returns r as UTF-8.
func decoded(r io.Reader) (io.Reader, error) {
	head := make([]byte, headSize)
	n, err := readFull(r, head)
	if n == 0 && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if err != nil {
		r = failedReader{err}
	}
	r = io.MultiReader(bytes.NewReader(head[:n]), r)
	if order, ok := utf16Order(head[:n]); ok {
		return transform.NewReader(r, unicode.UTF16(order, unicode.UseBOM).NewDecoder()), nil
	}
	return r, nil
}

type failedReader struct{ err error }

func (r failedReader) Read([]byte) (int, error) { return 0, r.err }

// utf16Order recognises UTF-16 by its byte order mark, or by every other byte being 0.
func utf16Order(head []byte) (unicode.Endianness, bool) {
	var zeros [2]int
	for i, b := range head {
		if b == 0 {
			zeros[i%2]++
		}
	}
	switch most := len(head) * 3 / 8; {
	case bytes.HasPrefix(head, []byte{0xff, 0xfe}), zeros[1] > most && zeros[0] == 0:
		return unicode.LittleEndian, true
	case bytes.HasPrefix(head, []byte{0xfe, 0xff}), zeros[0] > most && zeros[1] == 0:
		return unicode.BigEndian, true
	}
	return unicode.LittleEndian, false
}

// LooksLikeText reports whether a file that starts with head may be a log. Stray
// bytes are allowed, as are the zeros that log rotation leaves at the start.
func LooksLikeText(head []byte) bool {
	if _, ok := utf16Order(head); ok {
		return true
	}
	head = bytes.TrimLeft(head, "\x00")
	control := 0
	for _, b := range head {
		if b < '\a' || b > '\r' && b < ' ' && b != escape {
			control++
		}
	}
	return control <= 4+len(head)/20
}
