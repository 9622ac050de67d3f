package unpack

import (
	"cmp"
	"errors"
	"io"
	"runtime"
	"sync"
	"sync/atomic"
)

const (
	// headSize is what a plan is made from.
	headSize = 1 << 20
	// batchSize is how much is handed to a packer at a time.
	batchSize = 16 * pieceSize
	// maxPackers is as many as one decoder keeps busy.
	maxPackers = 3
)

// errEnough stops a stream that goes on past its plan.
var errEnough = errors.New("the rest is of no use")

// batch is some pieces that wait to be packed, and then the start of the next.
type batch struct {
	numbers []int64
	data    []byte
}

// intake is the first pass. The decoder writes to it, and never waits for the packers: if they
// are all busy, it packs a batch itself. Zeros and bulk are dropped without being copied.
type intake struct {
	*pieces
	plan    Plan
	filling *batch
	packer  packer
	packers int
	// full has the batches for the packers, which give them back to empty.
	full, empty chan *batch
	working     sync.WaitGroup
	failure     atomic.Pointer[error]
}

// fill reads a stream within its plan and a limit. damage is why it broke off.
func (p *pieces) fill(stream io.Reader, makePlan func(head []byte) (Plan, error)) (damage, err error) {
	head := make([]byte, headSize)
	n, damage := ReadSome(stream, head)
	in := &intake{pieces: p, filling: &batch{data: head[:0]}, full: make(chan *batch, maxPackers), empty: make(chan *batch, 2*maxPackers+1)}
	if makePlan != nil && (n > 0 || errors.Is(damage, io.EOF)) {
		if in.plan, err = makePlan(head[:n]); err != nil {
			return nil, err
		}
	}
	if _, err := in.Write(head[:n]); damage == nil && err == nil {
		damage = pour(in, stream)
	}
	if errors.Is(damage, io.EOF) || errors.Is(damage, errEnough) {
		damage = nil
	}
	if p.size%pieceSize != 0 {
		in.filling.numbers = append(in.filling.numbers, p.size/pieceSize)
	}
	close(in.full)
	in.pack(&in.packer, in.filling)
	in.working.Wait()
	return damage, *cmp.Or(in.failure.Load(), new(error))
}

// pour copies a stream. zstd's decoder lends its own window, and the others' WriteTo cannot follow a Read.
func pour(to io.Writer, stream io.Reader) error {
	if z, ok := stream.(zstdReader); ok {
		_, err := z.decoder.WriteTo(to)
		return z.explained(err)
	}
	_, err := io.Copy(to, struct{ io.Reader }{stream})
	return err
}

func (in *intake) Write(data []byte) (int, error) {
	for rest := data; len(rest) > 0; {
		b, number := in.filling, in.size/pieceSize
		part := rest[:min(int64(len(rest)), pieceSize-in.size%pieceSize)]
		rest, in.size = rest[len(part):], in.size+int64(len(part))
		if len(part) == pieceSize && in.drop(number, part, in.plan.Bulk) {
			continue
		}
		start := len(b.numbers) * pieceSize
		if b.data = append(b.data, part...); in.size%pieceSize != 0 {
			break
		}
		if len(part) < pieceSize && in.drop(number, b.data[start:], in.plan.Bulk) {
			b.data = b.data[:start]
		} else if b.numbers = append(b.numbers, number); len(b.data) == batchSize {
			in.handOver()
		}
	}
	if in.size > MaxSize {
		in.failure.Store(&errTooLarge)
	}
	// A little more is read, which most often leads to the checksum.
	if in.failure.Load() != nil || in.plan.Size > 0 && in.size-headSize > in.plan.Size {
		return len(data), errEnough
	}
	return len(data), nil
}

func (in *intake) handOver() {
	if in.packers < min(runtime.GOMAXPROCS(0)-1, maxPackers) {
		in.packers++
		in.working.Go(func() {
			var own packer
			for b := range in.full {
				in.pack(&own, b)
				in.empty <- b
			}
		})
	}
	if in.packers == 0 || len(in.full) == cap(in.full) {
		in.pack(&in.packer, in.filling)
		return
	}
	in.full <- in.filling
	select {
	case in.filling = <-in.empty:
	default:
		in.filling = &batch{data: make([]byte, 0, batchSize)}
	}
}

// pack empties a batch into the spool.
func (in *intake) pack(with *packer, b *batch) {
	for i, number := range b.numbers {
		if err := in.spool.add(number, with.pack(b.data[i*pieceSize:min((i+1)*pieceSize, len(b.data))])); err != nil {
			in.failure.Store(&err)
			break
		}
	}
	b.numbers, b.data = b.numbers[:0], b.data[:0]
}
