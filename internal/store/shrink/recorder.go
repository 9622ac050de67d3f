package shrink

import (
	"slices"
	"sync"

	"gpudbg/internal/base/ranges"
	"gpudbg/wave"
)

// recorder notes every byte that is read through it.
type recorder struct {
	wave.Memory
	mu   sync.Mutex
	read []wave.Range
	// joinAt is the length at which the list is next compacted.
	joinAt  int
	stopped bool
}

func (r *recorder) ReadAt(p []byte, addr wave.Address) (int, error) {
	n, err := r.Memory.ReadAt(p, addr)
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.stopped {
		r.read = append(r.read, wave.RangeOf(addr, uint64(n)))
	}
	if len(r.read) > r.joinAt {
		r.read = ranges.Union(r.read)
		r.joinAt = 2*len(r.read) + 1<<16
	}
	return n, err
}

// Unwrap lets a vendor find its own dump behind a snapshot.
func (r *recorder) Unwrap() wave.Memory { return r.Memory }

// soFar returns what has been read.
func (r *recorder) soFar() []wave.Range {
	r.mu.Lock()
	defer r.mu.Unlock()
	return ranges.Union(slices.Clone(r.read))
}

// stop returns what was read, and records no more.
func (r *recorder) stop() []wave.Range {
	r.mu.Lock()
	defer r.mu.Unlock()
	read := r.read
	r.read, r.stopped = nil, true
	return read
}
