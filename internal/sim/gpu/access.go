package gpu

import (
	"fmt"
	"math/bits"

	"gpudbg/internal/amd/interp"
	"gpudbg/internal/amd/isa"
	"gpudbg/internal/amd/live/kfd"
	"gpudbg/wave"
)

// waveMemory is a queue as the interpreter's memory.
type waveMemory computeQueue

// A fault that no wait brings in arrives within this range of instructions.
const soonestFault, latestFault = 8, 100

// Allow drops the lanes that fault, and notes the exceptions that the access will bring.
func (q *waveMemory) Allow(_ *interp.Wave, access *interp.Access) bool {
	w := q.running
	var late lateException
	var bad wave.LaneMask
	var firstBad wave.Address
	for lane := range (access.Lanes &^ access.Local).All() {
		addr, size := access.Address[lane], access.Size
		if access.Private.Has(lane) {
			addr, _ = w.ScratchAddress(lane, addr)
			size = min(size, 4)
		}
		late.causes |= q.watched(access.Kind, addr, size)
		causes, at := q.check(addr, size)
		if causes == 0 {
			continue
		}
		if bad == 0 {
			firstBad = at
		}
		if causes&causeXnackError != 0 && !late.page.Known {
			late.page = wave.Known(at &^ (PageSize - 1))
		}
		late.causes |= causes
		bad |= 1 << lane
	}
	if bad != 0 {
		access.Lanes &^= bad
		q.Interrupts.Trace(fmt.Sprintf("fault pc=%s workgroup=%s wave=%d lanes=%s address=%s access=%s",
			access.PC, w.group.id, w.position, bad, firstBad, access.Kind))
	} else if w.Mode&modeTrapOnWatch == 0 {
		w.trapsts |= late.causes
		return true
	}
	if late.causes != 0 {
		q.delay(late, access)
	}
	return true
}

func (q *waveMemory) delay(late lateException, access *interp.Access) {
	// The access itself is about to be counted as newer.
	// A flat one counts on two counters, of which the vector memory's comes first.
	late.counter, late.newer = isa.Counter(bits.TrailingZeros8(uint8(access.Instruction.Counters))), -1
	late.inOrder = !access.Scalar && access.Instruction.Format != isa.Flat
	if !q.Settings.PreciseMemory {
		late.patience = soonestFault + q.Random.IntN(latestFault-soonestFault)
	}
	q.running.late = append(q.running.late, late)
}

// check returns the causes that touching these bytes raises, and the first bad byte.
func (q *waveMemory) check(addr wave.Address, size int) (causes uint32, at wave.Address) {
	const addressBits = 48
	last := addr + wave.Address(size-1)
	for _, at := range [...]wave.Address{addr, max(addr, last&^(PageSize-1))} {
		if high := int64(at) >> (addressBits - 1); high != 0 && high != -1 {
			return causeMemViol, at
		}
		if q.Memory.page(at) == nil {
			return causeMemViol | causeXnackError, at
		}
	}
	return 0, 0
}

func (q *waveMemory) watched(kind wave.AccessKind, addr wave.Address, size int) (causes uint32) {
	for slot, watch := range &q.Settings.Watches {
		if watch != nil && watch.catches(kind) && (watch.covers(addr) || watch.covers(addr+wave.Address(size-1))) {
			causes |= causeWatch[slot]
		}
	}
	return causes
}

func (w *Watch) covers(addr wave.Address) bool { return (addr^w.Address)&w.Mask == 0 }

func (w *Watch) catches(kind wave.AccessKind) bool {
	switch w.Mode {
	case kfd.WatchRead:
		return kind == wave.Read
	case kfd.WatchWrite:
		return kind != wave.Read
	case kfd.WatchAtomic:
		return kind == wave.Atomic
	}
	return true
}

// Load implements interp.Memory. Beyond the workgroup's LDS it reads zeros.
func (q *waveMemory) Load(_ *interp.Wave, space wave.Space, lane int, addr wave.Address, p []byte) interp.Quality {
	clear(p)
	if space == wave.Local {
		copy(p, q.lds(addr))
		return interp.Exact
	}
	for len(p) > 0 {
		at, n := q.locate(space, lane, addr, len(p))
		_, _ = q.Memory.ReadAt(p[:n], at) // Allow has dealt with faults
		p, addr = p[n:], addr+wave.Address(n)
	}
	return interp.Exact
}

// Store implements interp.Memory. Beyond the workgroup's LDS it does nothing.
func (q *waveMemory) Store(_ *interp.Wave, space wave.Space, lane int, addr wave.Address, p []byte, _ interp.Quality) {
	if space == wave.Local {
		copy(q.lds(addr), p)
		return
	}
	for len(p) > 0 {
		at, n := q.locate(space, lane, addr, len(p))
		q.Memory.store(p[:n], at)
		p, addr = p[n:], addr+wave.Address(n)
	}
}

func (q *waveMemory) lds(addr wave.Address) []byte {
	lds := q.running.group.lds
	return lds[min(addr, wave.Address(len(lds))):]
}

// locate returns the global address of a lane's bytes, and how many of them lie together there.
func (q *waveMemory) locate(space wave.Space, lane int, addr wave.Address, size int) (wave.Address, int) {
	if space == wave.Global {
		return addr, size
	}
	at, _ := q.running.ScratchAddress(lane, addr)
	return at, min(size, int(4-addr%4))
}
