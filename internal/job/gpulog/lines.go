package gpulog

import (
	"bytes"
	"errors"
	"io"
	"runtime"
	"sync"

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

// chunk is some whole lines of a log.
type chunk struct {
	buffer, text []byte
	// anchored is true if it holds an anchor. Otherwise lines counts its line ends.
	anchored bool
	lines    int
	// err is set in the last chunk.
	err      error
	prepared chan struct{}
}

// splitter cuts a stream into chunks. Several goroutines take turns at reading, and each then
// searches what it has read, while that is still in its core's cache.
type splitter struct {
	mutex sync.Mutex
	r     io.Reader
	// rest is the start of a line that the last chunk could not end.
	rest              []byte
	sawNewline, ended bool
	// ordered has the chunks in the order of the log, and free those that have been passed on.
	ordered, free chan *chunk
}

// fill reads and searches the next chunk, and reports whether there was one.
func (s *splitter) fill(c *chunk) bool {
	if !s.read(c) {
		return false
	}
	c.text = withoutNoise(c.text)
	if c.anchored = anchors().find(c.text) >= 0; !c.anchored {
		c.lines = bytes.Count(c.text, newline)
	}
	c.prepared <- struct{}{}
	return true
}

func (s *splitter) read(c *chunk) bool {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.ended {
		return false
	}
	filled := copy(c.buffer, s.rest)
	n, err := unpack.ReadSome(s.r, c.buffer[filled:])
	c.text, c.err, s.ended = c.buffer[:filled+n], err, err != nil
	if s.sawNewline = s.sawNewline || bytes.IndexByte(c.text, '\n') >= 0; !s.sawNewline {
		replaceByte(c.text, '\r', '\n')
	}
	if err == nil {
		c.text = c.buffer[:wholeLines(c.buffer)]
		s.rest = append(s.rest[:0], c.buffer[len(c.text):]...)
	}
	s.ordered <- c
	return true
}

// help fills chunks until the log ends or free is closed.
func (s *splitter) help() {
	for c := range s.free {
		if !s.fill(c) {
			return
		}
	}
}

// next returns the next chunk. While another goroutine is still at that, it fills a later one.
func (s *splitter) next() *chunk {
	var c *chunk
	for c == nil {
		select {
		case c = <-s.ordered:
		case spare := <-s.free:
			s.fill(spare)
		}
	}
	for len(c.prepared) == 0 {
		select {
		case <-c.prepared:
			return c
		case spare := <-s.free:
			s.fill(spare)
		}
	}
	<-c.prepared
	return c
}

var newline = []byte{'\n'}

// readLines gives sink the lines of r that it may want, and counts all lines. sink is called on this goroutine only.
func readLines(r io.Reader, sink lineSink) (lines int64, err error) {
	// Reading is one goroutine's work at a time, and is about half of all, so more would only wait.
	const mostHelpers, chunksEach, longLog = 2, 3, 8
	const most = (1 + mostHelpers) * chunksEach
	s := &splitter{r: r, ordered: make(chan *chunk, most), free: make(chan *chunk, most)}
	add := func() { s.free <- &chunk{buffer: make([]byte, bufferSize), prepared: make(chan struct{}, 1)} }
	var helpers sync.WaitGroup
	defer helpers.Wait()
	defer close(s.free)
	add()
	for count := 1; ; count++ {
		c := s.next()
		if c.anchored || sink.attentive() {
			lines = siftLines(c.text, lines, sink)
		} else {
			lines += int64(c.lines)
		}
		if c.err != nil {
			if len(c.text) > 0 && !bytes.HasSuffix(c.text, newline) {
				lines++
			}
			if errors.Is(c.err, io.EOF) {
				return lines, nil
			}
			return lines, c.err
		}
		if s.free <- c; count == longLog {
			for range min(runtime.GOMAXPROCS(0)-1, mostHelpers) {
				for range chunksEach {
					add()
				}
				helpers.Go(s.help)
			}
		}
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
