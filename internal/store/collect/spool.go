package collect

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"math"
	"os"
	"slices"

	"gpudbg/internal/amd/amdgpu"
	"gpudbg/internal/store/corefile"
	"gpudbg/internal/store/sparse"
	"gpudbg/internal/store/unpack"
)

const (
	chunkSize = 1 << 20
	// maxHead bounds the headers and notes that are held in memory.
	maxHead = 32 << 20
	// maxStep is the most space that is reserved ahead.
	maxStep = 64 << 20
	// maxShift is how much earlier than its header says a piped segment can start.
	maxShift = 16
)

// piece is the whole blocks inside a segment, which can be dropped without
// touching its neighbours, wherever exactly they turn out to start.
type piece struct {
	segment    *corefile.Segment
	start, end int64
	worth      worth
	stored     int64
}

// spooler copies a stream to a file at the same offsets, with holes for zeros and for what it drops.
type spooler struct {
	file   *os.File
	out    *sparse.Writer
	room   *reservation
	pieces []*piece
	offset int64
	// freed is the bytes that were stored and then dropped.
	freed int64
}

func spool(f *os.File, stream io.Reader, room *reservation) error {
	plain, err := unpack.NewReader(stream)
	if err != nil {
		return err
	}
	defer plain.Close()
	head := unpack.NewHead(plain, maxHead)
	headers, err := corefile.ReadHeaders(head)
	if err != nil {
		return err
	}
	s := &spooler{file: f, out: sparse.NewWriter(f), room: room, pieces: piecesOf(headers, newJudge(headers, head, room.quota.dir))}
	if err := s.copy(io.MultiReader(bytes.NewReader(head.Bytes()), plain)); err != nil {
		return err
	}
	if err := s.out.Finish(); err != nil {
		return err
	}
	// The headers are corrected so that every reader finds the bytes, and takes no hole for zeros.
	if headers.DetectPiping(f, s.offset) == corefile.Piped {
		headers.RemoveGap()
	}
	for i := range headers.Loads {
		if segment := &headers.Loads[i]; segment.FromRuntime || segment.Dropped {
			if err := segment.Rewrite(f); err != nil {
				return err
			}
		}
	}
	return nil
}

func piecesOf(headers *corefile.Headers, judge *judge) (pieces []*piece) {
	for i := range headers.Loads {
		segment := &headers.Loads[i]
		// The headers are never dropped, whatever segment claims their bytes.
		start := (max(segment.Offset, headers.End) + sparse.BlockSize - 1) / sparse.BlockSize * sparse.BlockSize
		end := (segment.Offset + segment.Size - maxShift) / sparse.BlockSize * sparse.BlockSize
		if end > start {
			pieces = append(pieces, &piece{segment: segment, start: start, end: end, worth: judge.worthOf(segment)})
		}
	}
	slices.SortFunc(pieces, func(a, b *piece) int { return cmp.Compare(a.start, b.start) })
	// Segments that share bytes in the file cannot be dropped one by one.
	end := int64(0)
	for i, p := range pieces {
		if p.start < end {
			return pieces[:i-1]
		}
		end = p.end
	}
	return pieces
}

func (s *spooler) copy(stream io.Reader) error {
	buffer := make([]byte, chunkSize)
	for ahead := s.pieces; ; {
		for len(ahead) > 0 && ahead[0].end <= s.offset {
			ahead = ahead[1:]
		}
		var current *piece
		boundary := int64(math.MaxInt64)
		if len(ahead) > 0 {
			if boundary = ahead[0].start; boundary <= s.offset {
				current, boundary = ahead[0], ahead[0].end
			}
		}
		// A stream that breaks off leaves a cut-off file, which is worth having.
		n, readErr := io.ReadFull(stream, buffer[:min(chunkSize, boundary-s.offset)])
		if err := s.store(buffer[:n], current); err != nil || readErr != nil {
			return err
		}
	}
}

func (s *spooler) store(chunk []byte, current *piece) error {
	// Until the GPU half has come, only its header tells a save area from a buffer.
	if current != nil && s.offset == current.segment.Offset && amdgpu.StartsSaveArea(chunk, current.segment.Range.Size()) {
		current.worth = needed
	}
	s.offset += int64(len(chunk))
	if n := bytesToStore(chunk); n > 0 {
		if err := s.makeRoom(n, current); err != nil {
			return err
		}
	}
	if current != nil && current.segment.Dropped {
		return s.out.WriteZeros(int64(len(chunk)))
	}
	before := s.out.Stored()
	_, err := s.out.Write(chunk)
	if current != nil {
		current.stored += s.out.Stored() - before
	}
	return err
}

func bytesToStore(chunk []byte) (n int64) {
	for block := range slices.Chunk(chunk, sparse.BlockSize) {
		if !sparse.IsZero(block) {
			n += sparse.BlockSize
		}
	}
	return n
}

// space is the disk that the file takes, with a margin for the file system's bookkeeping.
func (s *spooler) space() int64 {
	held := s.out.Stored() - s.freed
	return held + held/128 + 4*sparse.BlockSize
}

// makeRoom drops the least needed, largest segments until n more bytes fit, or current itself is dropped.
func (s *spooler) makeRoom(n int64, current *piece) error {
	for current == nil || !current.segment.Dropped {
		allowed := essentialShare
		if current != nil && current.worth < small {
			allowed = bufferShare
		}
		lacking := s.space() + n - s.room.size
		if lacking <= 0 || s.room.grow(max(lacking, min(s.room.quota.limit/64, maxStep)), allowed) || s.room.grow(lacking, allowed) {
			return nil
		}
		victim := s.victim(current)
		if victim == nil {
			return s.room.quota.full()
		}
		if err := s.drop(victim, current); err != nil {
			return err
		}
	}
	return nil
}

func (s *spooler) victim(current *piece) (victim *piece) {
	for _, p := range s.pieces {
		if p.segment.Dropped || p.worth == stuck || p.stored == 0 && p != current {
			continue
		}
		if victim == nil || cmp.Or(cmp.Compare(victim.worth, p.worth), cmp.Compare(p.stored, victim.stored)) > 0 {
			victim = p
		}
	}
	return victim
}

func (s *spooler) drop(p, current *piece) error {
	var err error
	if p == current {
		// Nothing follows it yet, so this works on every file system.
		err = s.file.Truncate(p.start)
	} else if err = sparse.Punch(s.file, p.start, p.end-p.start); errors.Is(err, errors.ErrUnsupported) {
		p.worth = stuck
		return nil
	}
	p.segment.Dropped, s.freed = true, s.freed+p.stored
	return cmp.Or(err, s.room.resize(min(s.room.size, s.space())))
}
