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

// The methods in this file make a Record a [source.Insider].

// Guarding reports whether the library holds the process's waits until a fault is reported.
func (r *Record) Guarding() bool { return r.header().guarding != 0 }

// Calls counts the launches, waits, allocations and frees that have been recorded.
func (r *Record) Calls() uint64 { return uint64(r.header().now) }

// Dumping reports whether the driver is making its dump now.
func (r *Record) Dumping() bool { return r.header().stage == dumping }

// Dumped reports whether the driver has begun a dump, which it may have finished.
func (r *Record) Dumped() bool { stage := r.header().stage; return stage == dumping || stage == dumped }

// Failure returns the first error of a kernel that the program was given, or 0, and whether a profiler had ended the driver's dumps.
func (r *Record) Failure() (code int, profiled bool) {
	h := r.header()
	return int(h.error), h.profiled != 0
}

// Aborted reports whether the library has ended the process, at a fault that would have hung it.
func (r *Record) Aborted() bool { return r.header().stage == aborted }

// Refusal returns the first command of the driver's dump that the kernel refused and its status, or zeros.
func (r *Record) Refusal() (command, status uint32) {
	refusal := r.header().refusal
	return uint32(refusal >> 32), uint32(refusal)
}

// Blocked reports whether a thread is in a call that may wait for the GPU.
func (r *Record) Blocked() bool { return r.header().blocked != blockedCalls{} }

// AwaitsGPU reports whether, since the last call, the process has found its GPU busy or has been in one and the same wait for it.
func (r *Record) AwaitsGPU() bool {
	h := r.header()
	awaits := h.unready != r.unready
	for thread, call := range h.blocked {
		awaits = awaits || call != 0 && call == r.blocked[thread]
	}
	r.unready, r.blocked = h.unready, h.blocked
	return awaits
}

// FaultPages returns the pages at which NVIDIA's driver said that the GPU faulted.
func (r *Record) FaultPages() []wave.Address {
	h := r.header()
	return h.faults[:min(h.faultCount, uint64(len(h.faults)))]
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

// TellOfAssertion has the program given the error of a failed assertion, which the driver's dump would replace. It comes before EndLoan.
func (r *Record) TellOfAssertion() { r.setWord(unsafe.Offsetof(aHeader.asserted), 1) }

// EndLoan lets the driver go on after its dump.
func (r *Record) EndLoan() { r.setWord(unsafe.Offsetof(aHeader.wanted), 0) }
