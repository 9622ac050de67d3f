package unpack

import (
	"os"
	"sync"
	"sync/atomic"

	"gpudbg/internal/store/safefile"
)

// spoolInMemory is enough for most dumps, which then need no temporary file.
const spoolInMemory = 4 << 20

// place is a piece's offset in the spool and its size there, in one word, as a terabyte has 16 million.
type place int64

const (
	zeros   place = 0
	leftOut place = -1
	// sizeBits holds the size of a piece that did not shrink.
	sizeBits = 17
)

// spool holds packed pieces by number: in memory, and then in a file that disappears on close.
type spool struct {
	mu     sync.Mutex
	places []place
	// The first written bytes are in file, and the rest in memory.
	file    *os.File
	written int64
	memory  []byte
	// used is the sum of both.
	used atomic.Int64
}

func (s *spool) find(number int64) place {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.places[number]
}

func (s *spool) mark(number int64, where place) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.set(number, where)
}

func (s *spool) set(number int64, where place) {
	for int64(len(s.places)) <= number {
		s.places = append(s.places, leftOut)
	}
	s.places[number] = where
}

func (s *spool) add(number int64, packed []byte) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.memory == nil {
		// Room that goes unused costs nothing, but growing copies it all.
		s.memory = make([]byte, 0, spoolInMemory)
	}
	if len(s.memory)+len(packed) > spoolInMemory {
		if s.file == nil {
			if s.file, err = safefile.Scratch(""); err != nil {
				return tempError(err)
			}
		}
		if _, err := s.file.WriteAt(s.memory, s.written); err != nil {
			return tempError(err)
		}
		s.written, s.memory = s.written+int64(len(s.memory)), s.memory[:0]
	}
	s.set(number, place((s.written+int64(len(s.memory)))<<sizeBits|int64(len(packed))))
	s.memory = append(s.memory, packed...)
	s.used.Add(int64(len(packed)))
	return nil
}

var packedBuffers = sync.Pool{New: func() any { return new([1 << sizeBits]byte) }}

// load unpacks a piece into buffer, if that is large enough.
func (s *spool) load(where place, buffer []byte) (piece []byte, err error) {
	room := packedBuffers.Get().(*[1 << sizeBits]byte)
	defer packedBuffers.Put(room)
	packed, offset := room[:where&(1<<sizeBits-1)], int64(where>>sizeBits)
	s.mu.Lock()
	file, inMemory := s.file, offset >= s.written
	if inMemory {
		copy(packed, s.memory[offset-s.written:])
	}
	s.mu.Unlock()
	if !inMemory {
		if _, err := file.ReadAt(packed, offset); err != nil {
			return nil, err
		}
	}
	return unpackPiece(packed, buffer)
}

func (s *spool) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.file != nil {
		s.file.Close()
	}
}
