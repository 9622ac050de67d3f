package live

import (
	"cmp"
	"runtime"
	"slices"
	"sort"
	"sync"
	"sync/atomic"

	"gpudbg/wave"
)

const (
	pageSize = 4096
	// bulkStep is how much one thread copies at a time.
	bulkStep = 4 << 20
	// bulkThreads is about where the kernel's copy stops getting faster.
	bulkThreads = 8
)

// keeper is memory that stays as it was when it was first read. Once sealed it keeps
// nothing more, and reads what it lacks from the memory beneath.
type keeper struct {
	beneath wave.Memory
	// blocks are sorted, do not overlap, and go before pages. They change only while nobody reads.
	blocks []block
	mu     sync.Mutex
	pages  map[wave.Address][]byte
	sealed bool
}

// block is a large copy. Its data is short where the memory could not be read or was withheld.
type block struct {
	wave.Range
	data []byte
}

func newKeeper(beneath wave.Memory) *keeper {
	return &keeper{beneath: beneath, pages: map[wave.Address][]byte{}}
}

func (k *keeper) Map() *wave.MemoryMap { return k.beneath.Map() }

func (k *keeper) seal() { k.sealed = true }

func (k *keeper) ReadAt(p []byte, addr wave.Address) (done int, err error) {
	for done < len(p) && err == nil {
		var n int
		n, err = k.readPiece(p[done:], addr+wave.Address(done))
		done += n
	}
	return done, err
}

// readPiece reads as much as comes from one place.
func (k *keeper) readPiece(p []byte, addr wave.Address) (int, error) {
	if i := sort.Search(len(k.blocks), func(i int) bool { return k.blocks[i].End > addr }); i < len(k.blocks) {
		b := &k.blocks[i]
		switch offset := uint64(addr - b.Start); {
		case addr < b.Start:
			p = p[:min(uint64(len(p)), uint64(b.Start-addr))]
		case offset < uint64(len(b.data)):
			return copy(p, b.data[offset:]), nil
		default:
			return 0, &wave.MemoryError{Address: addr, Err: wave.ErrNotSaved}
		}
	}
	offset := int(addr % pageSize)
	if page := k.page(addr - wave.Address(offset)); page != nil {
		return copy(p, page[offset:]), nil
	}
	length := pageSize - offset
	for k.sealed && length < len(p) && k.pages[addr+wave.Address(length)] == nil {
		length += pageSize
	}
	return k.beneath.ReadAt(p[:min(len(p), length)], addr)
}

func (k *keeper) page(start wave.Address) []byte {
	if k.sealed {
		return k.pages[start]
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	page := k.pages[start]
	if page == nil {
		page = make([]byte, pageSize)
		if _, err := k.beneath.ReadAt(page, start); err != nil {
			return nil
		}
		k.pages[start] = page
	}
	return page
}

// keep keeps the readable pages of a small range.
func (k *keeper) keep(r wave.Range) {
	for start := r.Start &^ (pageSize - 1); start < r.End && k.page(start) != nil; {
		start += pageSize
	}
}

// keepBulk copies large ranges on several threads.
func (k *keeper) keepBulk(ranges []wave.Range, read func([]byte, wave.Address) (int, error)) {
	var blocks []block
	for _, r := range k.unclaimed(ranges) {
		for start := r.Start; start < r.End; start += wave.Address(min(bulkStep, uint64(r.End-start))) {
			blocks = append(blocks, block{Range: r.Intersect(wave.RangeOf(start, bulkStep))})
		}
	}
	var next atomic.Int64
	var threads sync.WaitGroup
	for range min(len(blocks), runtime.GOMAXPROCS(0), bulkThreads) {
		threads.Go(func() {
			for i := next.Add(1) - 1; i < int64(len(blocks)); i = next.Add(1) - 1 {
				data := make([]byte, blocks[i].Size())
				n, _ := read(data, blocks[i].Start) // What is missing reads as not saved.
				blocks[i].data = data[:n]
			}
		})
	}
	threads.Wait()
	k.add(blocks)
}

// withhold makes ranges unreadable that were not copied, and that would mislead if read later.
func (k *keeper) withhold(ranges []wave.Range) {
	var blocks []block
	for _, r := range k.unclaimed(ranges) {
		blocks = append(blocks, block{Range: r})
	}
	k.add(blocks)
}

func (k *keeper) add(blocks []block) {
	k.blocks = append(k.blocks, blocks...)
	slices.SortFunc(k.blocks, func(a, b block) int { return cmp.Compare(a.Start, b.Start) })
}

// unclaimed sorts and joins ranges. It drops those that touch a block, as only a damaged wave's can.
func (k *keeper) unclaimed(ranges []wave.Range) (joined []wave.Range) {
	slices.SortFunc(ranges, func(a, b wave.Range) int { return cmp.Compare(a.Start, b.Start) })
	for _, r := range ranges {
		i := sort.Search(len(k.blocks), func(i int) bool { return k.blocks[i].End > r.Start })
		switch last := len(joined) - 1; {
		case r.Size() == 0, i < len(k.blocks) && k.blocks[i].Start < r.End:
		case last >= 0 && r.Start <= joined[last].End:
			joined[last].End = max(joined[last].End, r.End)
		default:
			joined = append(joined, r)
		}
	}
	return joined
}

// kept lists what has been copied.
func (k *keeper) kept() (ranges []wave.Range) {
	for _, b := range k.blocks {
		if len(b.data) > 0 {
			ranges = append(ranges, wave.RangeOf(b.Start, uint64(len(b.data))))
		}
	}
	for start := range k.pages {
		ranges = append(ranges, wave.RangeOf(start, pageSize))
	}
	return ranges
}
