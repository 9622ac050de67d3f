package live

import (
	"errors"
	"slices"
	"time"

	"gpudbg/internal/amd/live/kfd"
	"gpudbg/internal/amd/live/undo"
	"gpudbg/trap"
	"gpudbg/wave"
)

// pairTimeout is how long one half of a memory fault waits for the other. Only the fault
// of a copy engine, which no wave reports, waits so long.
const pairTimeout = time.Second

// owe keeps an exception until it is forwarded or dismissed. The job hangs meanwhile.
func (p *Process) owe(event kfd.Event) {
	ofGPU := event.Exceptions == kfd.DeviceMemoryViolation
	i := slices.IndexFunc(p.record.Owed, func(o undo.Owed) bool {
		return o.GPU == event.GPU && o.Queue == event.Queue && o.Exceptions.Has(kfd.DeviceMemoryViolation) == ofGPU
	})
	if i < 0 {
		i, p.record.Owed = len(p.record.Owed), append(p.record.Owed, undo.Owed{GPU: event.GPU, Queue: event.Queue})
	}
	added := event.Exceptions &^ p.record.Owed[i].Exceptions
	p.record.Owed[i].Exceptions |= added
	// A rescuer can tell traps from the waves, and they come too often to write down.
	if added&^(kfd.WaveTrap|kfd.WaveMathError) != 0 {
		_ = p.saveRecord() // A failure was reported when the runtime started.
	}
}

// Raised returns the exceptions that Poll has taken, and that are neither forwarded nor dismissed.
func (p *Process) Raised() (all kfd.Exceptions) {
	for _, owed := range p.record.Owed {
		all |= owed.Exceptions
	}
	return all
}

// raisedBy returns the exceptions that are owed for a GPU's queues, and for the GPU itself.
func (p *Process) raisedBy(gpu wave.AgentID) (all kfd.Exceptions) {
	for _, owed := range p.record.Owed {
		if owed.GPU == gpu {
			all |= owed.Exceptions
		}
	}
	return all
}

// AwaitWholeFault waits for the second half of a memory fault. The GPU's page fault and
// the wave's exception come by separate interrupts, in either order. Call it before
// suspending: the wave has to run to notice its fault.
func (p *Process) AwaitWholeFault() error {
	const ofWave = kfd.WaveMemoryViolation | kfd.WaveApertureViolation
	half := func(owed undo.Owed) bool {
		raised := p.raisedBy(owed.GPU)
		if raised.Has(kfd.DeviceMemoryViolation) {
			return !raised.Has(ofWave)
		}
		return raised.Has(kfd.WaveMemoryViolation)
	}
	for deadline := time.Now().Add(pairTimeout); slices.ContainsFunc(p.record.Owed, half) && time.Now().Before(deadline); {
		select {
		case <-p.ready:
		case <-time.After(time.Until(deadline)):
		}
		if err := p.drain(); err != nil {
			return err
		}
	}
	return nil
}

// PassDebugTraps lets the waves at an llvm.debugtrap go on, as they would have without a
// debugger, and then dismisses the traps. The queues must be suspended.
func (p *Process) PassDebugTraps() error {
	snapshot, err := p.Snapshot()
	if err != nil {
		return err
	}
	for _, w := range snapshot.Waves {
		if w.Reasons() == wave.StopDebugTrap {
			if err := p.edit(w, trap.ABI.Resume); err != nil {
				return err
			}
		}
	}
	p.DismissTraps(func(w *wave.Wave) bool { return w.Reasons().Has(wave.StopTrap | wave.StopBreakpoint) })
	return nil
}

// DismissTraps forgets the [kfd.WaveTrap] of each queue in the present snapshot that has no wave
// with a fatal trap. One exception stands for all of a queue's breakpoints, steps and traps.
func (p *Process) DismissTraps(fatal func(*wave.Wave) bool) { p.dismiss(kfd.WaveTrap, fatal) }

func (p *Process) dismiss(exception kfd.Exceptions, fatal func(*wave.Wave) bool) {
	if p.suspension == nil || p.suspension.snapshot == nil {
		return
	}
	snapshot := p.suspension.snapshot
	keep := map[wave.QueueID]bool{}
	for _, w := range snapshot.Waves {
		if w.Stop != nil && fatal(w) {
			keep[w.Queue.ID] = true
		}
	}
	for _, queue := range snapshot.Queues {
		// A wave that cannot be read cannot be let go on either, and an abort is better than a hang.
		if !queue.Agent.Supported || !p.suspension.holds(queue.ID) {
			keep[queue.ID] = true
		}
	}
	for i, owed := range p.record.Owed {
		if !keep[owed.Queue] {
			p.record.Owed[i].Exceptions &^= exception
		}
	}
	p.record.Owed = slices.DeleteFunc(p.record.Owed, func(o undo.Owed) bool { return o.Exceptions == 0 })
}

// Forward passes the raised exceptions on to the runtime, which as a rule aborts the
// process. The waves that raised them stay halted.
func (p *Process) Forward() error {
	if len(p.record.Owed) == 0 {
		return nil
	}
	var errs []error
	for _, owed := range p.record.Owed {
		event := kfd.Event(owed)
		switch {
		case event.Exceptions.Has(kfd.WaveMemoryViolation):
			// The runtime only takes note of the wave's half; the GPU's half makes it abort.
			event.Exceptions |= kfd.DeviceMemoryViolation
		case event.Exceptions == kfd.DeviceMemoryViolation && p.raisedBy(event.GPU).Has(kfd.WaveMemoryViolation):
			continue
		}
		if err := p.Driver.Forward(event); err == nil {
			p.repairs.Forwarded |= event.Exceptions
		} else if !errors.Is(err, ErrGone) {
			errs = append(errs, err)
		}
	}
	p.record.Owed = nil
	_ = p.saveRecord() // At worst a rescuer forwards them again.
	return errors.Join(errs...)
}

// exceptionsOf returns what the trap handler raised when it stopped a wave for those reasons.
func exceptionsOf(reasons wave.StopReasons) (exceptions kfd.Exceptions) {
	for reason, exception := range map[wave.StopReasons]kfd.Exceptions{
		wave.StopMemoryViolation:            kfd.WaveMemoryViolation,
		wave.StopAddressError:               kfd.WaveApertureViolation,
		wave.StopIllegalInstruction:         kfd.WaveIllegalInstruction,
		wave.StopMath:                       kfd.WaveMathError,
		wave.StopAssertTrap:                 kfd.WaveAbort,
		wave.StopTrap | wave.StopBreakpoint: kfd.WaveTrap,
	} {
		if reasons.Has(reason) {
			exceptions |= exception
		}
	}
	return exceptions
}
