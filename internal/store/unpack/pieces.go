package unpack

import (
	"errors"
	"io"
	"os"
	"runtime"
	"slices"
	"sort"
	"sync"

	"github.com/klauspost/compress/s2"

	"gpudbg/internal/store/sparse"
)

const (
	// pieceSize is the unit of random access, and batchSize that of unpacking.
	pieceSize = 64 << 10
	batchSize = 1 << 20
	// maxWorkers is as many as one decoder keeps busy.
	maxWorkers = 4
	// firstLead is how much before a missing piece is kept with it. It grows eightfold with each new pass.
	firstLead = 16 << 20
)

// bulkBudget is the size of the spool at which bulk is no longer kept. Tests lower it.
var bulkBudget int64 = 256 << 20

// pieces gives random access to a compressed stream, which has none. One pass packs it
// again, a piece at a time and in a format that is quick both ways. Bulk that did not
// fit costs another pass if it is read after all.
type pieces struct {
	packed *os.File
	size   int64
	spool  spool
	cache  [64]struct {
		sync.Mutex
		number int64
		data   []byte
	}

	// later is the pass that fetches what the first left out.
	later struct {
		sync.Mutex
		stream   io.Reader
		at, lead int64
	}
}

// firstPass reads the whole stream. Its workers take turns at the decoder, and pack what they got meanwhile.
type firstPass struct {
	*pieces
	*intake
	turn    sync.Mutex
	failure error
}

func (p *pieces) fill(in *intake) error {
	pass := &firstPass{pieces: p, intake: in}
	var workers sync.WaitGroup
	for range min(runtime.GOMAXPROCS(0), maxWorkers) - 1 {
		workers.Go(pass.work)
	}
	pass.work()
	workers.Wait()
	p.size = in.read
	return pass.failure
}

func (f *firstPass) work() {
	var buffer, scratch []byte
	for err := error(nil); ; {
		f.turn.Lock()
		if f.failure == nil {
			f.failure = err
		}
		if f.ended || f.failure != nil {
			f.turn.Unlock()
			return
		}
		if buffer == nil {
			buffer, scratch = make([]byte, batchSize), make([]byte, s2.MaxEncodedLen(pieceSize))
		}
		offset := f.read
		var batch []byte
		batch, f.failure = f.next(buffer)
		bulk := f.plan.Bulk
		f.turn.Unlock()
		err = f.keep(batch, offset, scratch, bulk)
	}
}

// keep stores the pieces of a batch, but those in bulk only while the budget lasts.
func (p *pieces) keep(batch []byte, offset int64, scratch []byte, bulk []Span) (err error) {
	for piece := range slices.Chunk(batch, pieceSize) {
		i := sort.Search(len(bulk), func(i int) bool { return bulk[i].End >= offset+pieceSize })
		switch number := offset / pieceSize; {
		case sparse.IsZero(piece):
			p.spool.mark(number, zeros)
		case i < len(bulk) && bulk[i].Start <= offset && p.spool.used() >= bulkBudget:
			p.spool.mark(number, leftOut)
		default:
			if err = p.spool.add(number, s2.Encode(scratch, piece)); err != nil {
				return tempError(err)
			}
		}
		offset += pieceSize
	}
	return nil
}

// fetch unpacks up to a piece that was left out. Reading on costs no new pass, and reading back only a few.
func (p *pieces) fetch(number int64) (err error) {
	pass, offset := &p.later, number*pieceSize
	pass.Lock()
	defer pass.Unlock()
	if pass.stream == nil || offset < pass.at && p.spool.find(number) == leftOut {
		info, err := p.packed.Stat()
		if err == nil {
			pass.stream, err = NewReader(io.NewSectionReader(p.packed, 0, info.Size()))
		}
		if err != nil {
			return err
		}
		pass.at, pass.lead = 0, min(max(8*pass.lead, firstLead), MaxSize)
	}
	buffer, scratch := make([]byte, pieceSize), make([]byte, s2.MaxEncodedLen(pieceSize))
	for ; err == nil && pass.at <= offset; pass.at += pieceSize {
		piece := buffer[:min(pieceSize, p.size-pass.at)]
		if _, err = io.ReadFull(pass.stream, piece); err != nil {
			pass.stream, err = nil, errors.New("the compressed file has changed since it was opened")
		} else if offset-pass.at <= pass.lead && p.spool.find(pass.at/pieceSize) == leftOut {
			err = p.keep(piece, pass.at, scratch, nil)
		}
	}
	return err
}

// ReadAt implements io.ReaderAt, for any number of goroutines.
func (p *pieces) ReadAt(b []byte, offset int64) (done int, err error) {
	for done < len(b) {
		if offset < 0 || offset >= p.size {
			return done, io.EOF
		}
		n, err := p.readPiece(b[done:], offset)
		if err != nil {
			return done, err
		}
		done, offset = done+n, offset+int64(n)
	}
	return done, nil
}

func (p *pieces) readPiece(b []byte, offset int64) (_ int, err error) {
	number := offset / pieceSize
	slot := &p.cache[number%int64(len(p.cache))]
	slot.Lock()
	defer slot.Unlock()
	if len(slot.data) == 0 || slot.number != number {
		if p.spool.find(number) == leftOut {
			if err := p.fetch(number); err != nil {
				return 0, err
			}
		}
		where := p.spool.find(number)
		if where == zeros {
			b = b[:min(int64(len(b)), min(p.size, (number+1)*pieceSize)-offset)]
			clear(b)
			return len(b), nil
		}
		if slot.data, err = p.spool.load(where, slot.data); err != nil {
			return 0, err
		}
		slot.number = number
	}
	return copy(b, slot.data[offset%pieceSize:]), nil
}

func (p *pieces) zerosAt(offset, limit int64) int64 {
	end := offset
	for end < min(offset+limit, p.size) && p.spool.find(end/pieceSize) == zeros {
		end += pieceSize - end%pieceSize
	}
	return min(end, offset+limit, max(p.size, offset)) - offset
}
