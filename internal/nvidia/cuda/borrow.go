package cuda

import (
	"bytes"
	"debug/elf"
	"fmt"
	"sync"

	"gpudbg/elfwriter"
	"gpudbg/internal/diagnose/finding"
	"gpudbg/wave"
)

// mostBorrowed bounds the time for which a diagnosis keeps the job waiting.
const mostBorrowed = 256

// loan is memory that the driver's file lacks, read from the GPU itself.
type loan struct {
	read  func(page wave.Address) []byte
	mu    sync.Mutex
	pages map[wave.Address][]byte
}

// Borrow makes reads of the memory that the dump lacks go to the stopped GPU. Shrinking keeps what was read.
// read returns a whole page, or nil.
func (d *Dump) Borrow(read func(page wave.Address) []byte) {
	d.memory.loan = &loan{read: read, pages: map[wave.Address][]byte{}}
}

// from returns the bytes from an address to its page's end, or none.
func (l *loan) from(addr wave.Address) []byte {
	if l == nil {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	start := addr &^ (finding.PageSize - 1)
	page, tried := l.pages[start]
	if !tried && len(l.pages) < mostBorrowed {
		page = l.read(start)
		l.pages[start] = page
	}
	return page[min(int(addr-start), len(page)):]
}

func (r *rewriter) addBorrowed(keep []wave.Range) {
	m := r.dump.memory
	if m.loan == nil {
		return
	}
	for _, wanted := range keep {
		for at := wanted.Start; at < wanted.End && m.sectionAt(at) == nil; {
			data := m.loan.from(at)
			if data = data[:min(uint64(len(data)), uint64(wanted.End-at))]; len(data) == 0 {
				break
			}
			r.core.Sections = append(r.core.Sections, elfwriter.Section{
				Name: fmt.Sprint(".cudbg.global.", len(r.core.Sections)), Type: elf.SectionType(globalMemorySection), Flags: elf.SHF_ALLOC,
				Address: uint64(at), Data: bytes.NewReader(data),
			})
			at += wave.Address(len(data))
		}
	}
}
