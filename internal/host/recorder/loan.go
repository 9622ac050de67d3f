package recorder

import (
	"encoding/binary"
	"time"
	"unsafe"

	"gpudbg/wave"
)

// PageSize is the unit in which the GPU's memory is read.
const PageSize = 4096

// loanPatience is for a library that has died, or whose driver makes its dumps in another way.
const loanPatience = 2 * time.Second

var aHeader header

func (r *Record) setWord(offset uintptr, value uint64) {
	_, _ = r.file.WriteAt(binary.NativeEndian.AppendUint64(nil, value), int64(offset)) // Then no answer comes.
}

// ReadPage returns a page of the GPU's memory, or nil. It works from the end of NVIDIA's dump until EndLoan, as long as
// the library keeps the GPU stopped. One goroutine at a time may call it.
func (r *Record) ReadPage(page wave.Address) []byte {
	h := r.header()
	if h.guarding == 0 || h.wanted == 0 {
		return nil
	}
	asked := h.asked + 1
	r.setWord(unsafe.Offsetof(aHeader.address), uint64(page))
	r.setWord(unsafe.Offsetof(aHeader.asked), asked)
	for began := time.Now(); h.answered != asked; h = r.header() {
		if h.wanted == 0 || time.Since(began) > loanPatience {
			r.EndLoan()
			return nil
		}
		time.Sleep(100 * time.Microsecond)
	}
	if h = r.header(); h.found == 0 {
		return nil
	}
	return h.page[:]
}

// EndLoan lets the driver go on after its dump.
func (r *Record) EndLoan() { r.setWord(unsafe.Offsetof(aHeader.wanted), 0) }
