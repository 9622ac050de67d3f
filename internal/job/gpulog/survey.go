package gpulog

import (
	"bytes"
	"io"
	"runtime"
	"sync"
	"sync/atomic"
)

const (
	// worthSurveying is the size of a file at which more cores start to pay.
	worthSurveying = 8 * bufferSize
	// surveySize is how much is surveyed at a time, which bounds the memory for it.
	surveySize = 1 << 30
	mostScouts = 3
)

// quiet is some whole lines without an anchor.
type quiet struct {
	start, end, lines int64
}

// survey finds the quiet lines of each block of a file. Its scouts share no lock, and keep no text:
// goroutines that take turns at one reader sleep so often that two are hardly faster than one.
type survey struct {
	file  io.ReaderAt
	start int64
	taken atomic.Int64
	found []atomic.Pointer[quiet]
}

// scout looks at blocks that no other has taken, until the given one is done or none is left.
func (s *survey) scout(buffer []byte, until int) {
	for s.found[until].Load() == nil {
		i := s.taken.Add(1) - 1
		if i >= int64(len(s.found)) {
			return
		}
		offset, q := s.start+i*bufferSize, &quiet{}
		n, _ := s.file.ReadAt(buffer, offset) // what fails here is read again, in its turn
		first, last := bytes.IndexByte(buffer[:n], '\n')+1, bytes.LastIndexByte(buffer[:n], '\n')+1
		if text := withoutNoise(buffer[first:last]); anchors().find(text) < 0 {
			*q = quiet{offset + int64(first), offset + int64(last), int64(bytes.Count(text, newline))}
		}
		s.found[i].Store(q)
	}
}

// readFile is read for a plain file, of which it passes over what is quiet and not wanted.
func (r *lineReader) readFile(file *io.SectionReader) (err error) {
	var at int64
	for start := int64(0); start+bufferSize <= file.Size() && err == nil; start += surveySize {
		s := &survey{file: file, start: start, found: make([]atomic.Pointer[quiet], min(file.Size()-start, surveySize)/bufferSize)}
		var scouts sync.WaitGroup
		for range min(runtime.GOMAXPROCS(0)-1, mostScouts) {
			scouts.Go(func() { s.scout(make([]byte, bufferSize), len(s.found)-1) })
		}
		for i := 0; i < len(s.found) && err == nil; i++ {
			s.scout(r.buffer, i)
			if q := s.found[i].Load(); q != nil && q.lines > 0 {
				err = r.read(io.NewSectionReader(file, at, q.start-at))
				if at = q.start; err == nil && !r.sink.attentive() {
					r.lines, at = r.lines+q.lines, q.end
				}
			}
		}
		scouts.Wait()
	}
	if err != nil {
		return err
	}
	return r.read(io.NewSectionReader(file, at, file.Size()-at))
}
