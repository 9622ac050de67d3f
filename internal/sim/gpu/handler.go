package gpu

import (
	"slices"

	"gpudbg/internal/amd/interp"
	"gpudbg/internal/amd/isa"
	"gpudbg/internal/amd/live/kfd"
	"gpudbg/wave"
)

// The bits of STATUS.
const (
	statusSCC         = 1 << 0
	statusTrapEnabled = 1 << 6
	statusExecZero    = 1 << 9
	statusVCCZero     = 1 << 10
	statusInBarrier   = 1 << 12
	statusHalt        = 1 << 13
	statusValid       = 1 << 16
	statusSkipExport  = 1 << 18
)

// The bits of MODE.
const (
	modeSingleStep      = 1 << 11
	modeExceptionsShift = 12
	modeTrapOnWatch     = 1 << 19
)

// The bits of TRAPSTS. The hardware sets them, and only a debugger clears them.
const (
	causeMath       = 0x7f
	causeMemViol    = 1 << 8
	causeIllegal    = 1 << 11
	causeXnackError = 1 << 28
)

var causeWatch = [4]uint32{1 << 7, 1 << 12, 1 << 13, 1 << 14}

// What ROCr's trap handler keeps in the TTMPs.
const (
	ttmpCount         = 16
	ttmp6TrapIDShift  = 25
	ttmp6TrapIDMost   = 15
	ttmp6WasHalted    = 1 << 29
	ttmp6Stopped      = 1 << 30
	ttmp6NoIdentity   = 1 << 31
	ttmp11ParkedShift = 7
	ttmp11ParkedMask  = 0xffff << ttmp11ParkedShift
	// handlerReady, in ttmp11 on MI300 and in ttmp8 on gfx12, says that the rest is not left from another wave.
	handlerReady = 1 << 31
)

// The trap ids that the handler treats specially.
const (
	abortTrap = 2
	debugTrap = 3
)

func (w *hardwareWave) scalar(r isa.Reg) uint32 {
	value, _ := w.Get(r, 0)
	return value
}

func (w *hardwareWave) ttmp(n isa.Reg) uint32 { return w.scalar(isa.TTMP0 + n) }

func (w *hardwareWave) setTTMP(n isa.Reg, value uint32) { w.Set(isa.TTMP0+n, 0, value, interp.Exact) }

func (w *hardwareWave) halted() bool { return w.status&statusHalt != 0 }

// trap does what ROCr's trap handler (ABI 10) does. id is 0 for an exception;
// for an s_trap, the PC is still on it.
func (q *computeQueue) trap(w *hardwareWave, id uint8) {
	if w.leaving {
		q.end(w)
		return
	}
	// The handler waits for memory, so all that was under way has arrived.
	fault := w.completeAll()
	if id != 0 {
		w.PC += 4
	}
	if id == debugTrap && !q.Settings.Debugged && !w.mustTrap() {
		return
	}
	w.atBarrier = false
	ttmp6 := w.ttmp(6)&^(ttmp6TrapIDMost<<ttmp6TrapIDShift|ttmp6WasHalted) | uint32(min(id, ttmp6TrapIDMost))<<ttmp6TrapIDShift
	if w.halted() {
		ttmp6 |= ttmp6WasHalted
	}
	parked, ready := isa.Reg(7), isa.Reg(11)
	if q.Generation == isa.GFX12 {
		parked, ready = 10, 8
	}
	if (q.MI300 || q.Generation == isa.GFX12) && w.ttmp(ready)&handlerReady == 0 {
		w.setTTMP(4, 0)
		w.setTTMP(5, 0)
		w.setTTMP(ready, w.ttmp(ready)|handlerReady)
		ttmp6 &^= ttmp6NoIdentity
	}
	if q.parks {
		w.setTTMP(parked, uint32(w.PC))
		w.setTTMP(11, w.ttmp(11)&^ttmp11ParkedMask|uint32(w.PC>>32)<<ttmp11ParkedShift&ttmp11ParkedMask)
		w.PC = q.parking
	}
	w.setTTMP(6, ttmp6|ttmp6Stopped)
	w.status |= statusHalt | statusSkipExport
	// The handler's scratch registers keep nothing.
	for _, n := range []isa.Reg{0, 1, 2, 3, 12, 14, 15} {
		w.setTTMP(n, q.Random.Uint32())
	}
	q.Memory.writeBack()
	q.Interrupts.Exception(w.exceptions(id), q.pageFault(fault))
}

func (q *computeQueue) pageFault(page wave.Optional[wave.Address]) *kfd.MemoryFault {
	if !page.Known {
		return nil
	}
	return &kfd.MemoryFault{NotPresent: 1, Address: uint64(page.Value), GPU: uint32(q.Agent.GPUID)}
}

// exceptions is what the handler tells the driver. A cause left from an earlier trap counts again.
func (w *hardwareWave) exceptions(id uint8) (e kfd.Exceptions) {
	switch {
	case w.trapsts&causeXnackError != 0:
		e = kfd.WaveMemoryViolation
	case w.trapsts&causeMemViol != 0:
		e = kfd.WaveApertureViolation
	}
	if w.trapsts&causeIllegal != 0 {
		e |= kfd.WaveIllegalInstruction
	}
	if w.trapsts&causeMath&(w.Mode>>modeExceptionsShift) != 0 {
		e |= kfd.WaveMathError
	}
	if id == abortTrap {
		e |= kfd.WaveAbort
	}
	if e == 0 {
		return kfd.WaveTrap
	}
	return e
}

// mustTrap reports whether the wave has had an exception that cannot be masked.
func (w *hardwareWave) mustTrap() bool {
	return w.trapsts&(causeMemViol|causeXnackError|causeIllegal) != 0
}

// lateException is the outcome of a memory access that is still under way.
type lateException struct {
	causes uint32
	page   wave.Optional[wave.Address]
	// counter is the one to wait on. If inOrder, a wait that allows no more than newer completes the access.
	counter isa.Counter
	inOrder bool
	newer   int
	// patience is how many more instructions may execute before it arrives by itself.
	patience int
}

// age counts an instruction against the accesses under way, and reports whether one has completed.
func (w *hardwareWave) age(in *isa.Instruction) (arrived bool) {
	wait := in.Wait()
	for i := range w.late {
		e := &w.late[i]
		if in.Counters.Has(e.counter) {
			e.newer++
		}
		limit, waits := wait.For(e.counter)
		e.patience--
		arrived = arrived || e.patience < 0 || waits && (limit == 0 || e.inOrder && limit <= e.newer)
	}
	return arrived
}

// completeAll sets the causes of all accesses under way, and returns the first page that faulted.
func (w *hardwareWave) completeAll() (page wave.Optional[wave.Address]) {
	for _, e := range w.late {
		w.trapsts |= e.causes
		if !page.Known {
			page = e.page
		}
	}
	w.late = nil
	return page
}

// latestArithmetic is how many instructions may follow an arithmetic error before its trap.
const latestArithmetic = 6

// raise takes note of an arithmetic error in the running wave.
func (q *computeQueue) raise(e interp.Exception) {
	w, cause := q.running, uint32(e.Reason/wave.StopFPInvalidOperation)
	if w.Mode>>modeExceptionsShift&cause == 0 {
		w.trapsts |= cause
	} else if !slices.ContainsFunc(w.late, func(l lateException) bool { return l.causes == cause }) {
		w.late = append(w.late, lateException{causes: cause, patience: q.Random.IntN(latestArithmetic + 1)})
	}
}
