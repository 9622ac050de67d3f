package unpack

import (
	"errors"
	"io"
	"os"
	"sort"
	"sync"

	"gpudbg/internal/store/sparse"
)

const (
	// pieceSize is the unit of random access.
	pieceSize = 64 << 10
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
		packer   packer
	}
}

// drop reports whether a piece needs no keeping, as zeros never do, nor bulk once the budget is spent.
func (p *pieces) drop(number int64, piece []byte, bulk []Span) bool {
	offset := number * pieceSize
	switch i := sort.Search(len(bulk), func(i int) bool { return bulk[i].End >= offset+pieceSize }); {
	case sparse.IsZero(piece):
		p.spool.mark(number, zeros)
	case i < len(bulk) && bulk[i].Start <= offset && p.spool.used.Load() >= bulkBudget:
		p.spool.mark(number, leftOut)
	default:
		return false
	}
	return true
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
	buffer := make([]byte, pieceSize)
	for ; err == nil && pass.at <= offset; pass.at += pieceSize {
		piece := buffer[:min(pieceSize, p.size-pass.at)]
		if _, err = io.ReadFull(pass.stream, piece); err != nil {
			pass.stream, err = nil, errors.New("the compressed file has changed since it was opened")
		} else if n := pass.at / pieceSize; offset-pass.at <= pass.lead && p.spool.find(n) == leftOut {
			err = p.spool.add(n, pass.packer.pack(piece))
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
