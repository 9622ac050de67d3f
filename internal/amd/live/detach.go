package live

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"gpudbg/internal/amd/amdgpu"
	"gpudbg/internal/amd/live/kfd"
	"gpudbg/internal/base/terminal"
	"gpudbg/trap"
	"gpudbg/wave"
)

const (
	// interruptLatency is ample for the driver to hear of one more wave that has trapped.
	interruptLatency = 5 * time.Millisecond
	// longestBacklog is ample for it to hear of all the waves that a machine can hold.
	longestBacklog = 10 * time.Second
)

// Repairs is what had to be put right in a process.
type Repairs struct {
	// Released counts the waves that were let go on, and Restored the patches taken back.
	Released, Restored int
	// Acknowledged says that a thread was waiting for a debugger in the runtime's start or shutdown.
	Acknowledged bool
	// Untrapped says that arithmetic errors would have stopped its waves.
	Untrapped bool
	Forwarded kfd.Exceptions
}

func (r Repairs) String() string {
	var done []string
	if r.Restored > 0 {
		done = append(done, "removed "+terminal.Count(r.Restored, "breakpoint"))
	}
	if r.Released > 0 {
		done = append(done, "released "+terminal.Count(r.Released, "wave"))
	}
	if r.Untrapped {
		done = append(done, "turned the traps of --trap-math off")
	}
	if r.Acknowledged {
		done = append(done, "woke the runtime, which was waiting for its debugger")
	}
	if r.Forwarded != 0 {
		done = append(done, fmt.Sprintf("delivered its GPU fault (%v)", r.Forwarded))
	}
	return cmp.Or(strings.Join(done, "; "), "nothing to put right")
}

// Repairs returns what has been put right so far.
func (p *Process) Repairs() Repairs { return p.repairs }

// Detach leaves the process as it would be without a debugger: it takes back all changes,
// lets every wave go on that has not faulted, forwards the faults, and turns debugging
// off. A process that has gone is no error. The tracer keeps tracing it.
func (p *Process) Detach() error {
	err := p.settle()
	if errors.Is(err, ErrGone) {
		p.forgetRecord()
		return nil
	}
	// Disabling resumes the queues, so that no wave can stop between our last look and then.
	if disableErr := p.disable(); !errors.Is(disableErr, ErrGone) {
		err = errors.Join(err, disableErr)
	}
	if err == nil {
		p.forgetRecord()
	}
	return err
}

func (p *Process) forgetRecord() {
	if p.recorded {
		p.record.Remove()
		p.recorded = false
	}
}

func (p *Process) settle() error {
	p.options.RuntimeChanged = nil
	if err := p.Poll(); err != nil {
		return errors.Join(err, p.Forward())
	}
	if !p.Suspended() {
		if err := p.AwaitWholeFault(); err != nil {
			return err
		}
	}
	err := p.Suspend()
	if err == nil {
		err = p.awaitLateTraps()
	}
	if err == nil && p.trapsMath {
		err = p.endMathTraps()
	}
	switch {
	case errors.Is(err, ErrNoRuntime):
		return p.restorePatches()
	case err != nil:
	case p.record.Controlled:
		err = p.release()
	case p.Raised().Has(kfd.WaveTrap):
		err = p.PassDebugTraps()
	}
	return errors.Join(err, p.Forward())
}

// awaitLateTraps waits until no more traps come in. The driver takes them one by one, which for
// thousands of waves at a breakpoint takes a while. Once debugging is off, one would go to the runtime and kill.
func (p *Process) awaitLateTraps() error {
	for deadline := time.Now().Add(longestBacklog); time.Now().Before(deadline); {
		quiet := min(time.Since(p.suspension.since), time.Since(p.lastTrap))
		time.Sleep(interruptLatency - quiet)
		last, since := p.lastTrap, p.suspension.since
		if err := p.Suspend(); err != nil || p.lastTrap.Equal(last) && p.suspension.since.Equal(since) {
			return err
		}
	}
	return nil
}

// repair takes back what a killed debugger left. The faults that it owed are raised again.
func (p *Process) repair() error {
	p.inherited = false
	wasSuspended := p.Suspended()
	err := p.Suspend()
	if errors.Is(err, ErrNoRuntime) {
		return p.restorePatches()
	}
	if err == nil && p.record.MathTraps != 0 {
		err, p.repairs.Untrapped = p.untrapWaves(), true
	}
	if err == nil {
		p.record.MathTraps = p.options.Math.Reasons
		err = p.release()
	}
	if err != nil || wasSuspended {
		return err
	}
	return p.Resume()
}

func (p *Process) restorePatches() error {
	for _, patch := range p.record.Patches {
		restored, err := p.restore(patch)
		if err != nil {
			return err
		}
		if restored {
			p.repairs.Restored++
		}
	}
	p.record.Patches = nil
	return nil
}

// release frees the waves of a debugger's doings. Each step can be done twice, so
// a kill in the middle only means another rescue.
func (p *Process) release() error {
	if p.record.HaltedLaunches {
		// Turning debugging off resumes the queues before it resets the launch mode.
		if err := p.Driver.SetLaunchMode(kfd.LaunchNormal); err != nil {
			return err
		}
	}
	if err := p.restorePatches(); err != nil {
		return err
	}
	p.outdateSnapshot()
	snapshot, err := p.Snapshot()
	if err != nil {
		return err
	}
	fatal := map[*wave.Wave]bool{}
	for _, w := range snapshot.Waves {
		if w.Stop == nil && !w.Halted && !p.record.Controlled {
			continue
		}
		exceptions, err := p.releaseWave(w)
		if err != nil {
			return err
		}
		if exceptions != 0 {
			fatal[w] = true
			p.owe(kfd.Event{Exceptions: exceptions, GPU: w.Queue.Agent.ID, Queue: w.Queue.ID})
		}
	}
	p.DismissTraps(func(w *wave.Wave) bool { return fatal[w] && exceptionsOf(w.Reasons()).Has(kfd.WaveTrap) })
	p.outdateSnapshot()
	p.record.Displaced, p.record.Controlled, p.record.HaltedLaunches = nil, false, false
	_ = p.saveRecord() // The older record would only repeat these steps.
	return nil
}

// releaseWave lets a wave go on, unless it has faulted. Then it returns its exceptions.
func (p *Process) releaseWave(w *wave.Wave) (kfd.Exceptions, error) {
	pc, reasons := p.record.Home(w.PC), w.Reasons()
	if reasons.Has(wave.StopBreakpoint) {
		// If the trap is still there, it is the program's own.
		breakpoint := amdgpu.RecordOf(w).TrapInstruction(trap.Breakpoint)
		before, code := pc-wave.Address(len(breakpoint)), make([]byte, len(breakpoint))
		if _, err := p.memory.ReadAt(code, before); err == nil && !bytes.Equal(code, breakpoint) {
			pc, reasons = before, reasons&^wave.StopBreakpoint
		}
	}
	exceptions := exceptionsOf(reasons)
	if exceptions != 0 {
		return exceptions, p.edit(w, func(abi trap.ABI, r *trap.Registers) { abi.SetPC(r, p.record.Home(w.PC)) })
	}
	// A kernel can halt itself, but not before its first instruction.
	atLaunch := p.record.HaltedLaunches
	if w.Dispatch != nil && w.Dispatch.KernelEntry.Known {
		atLaunch = pc == w.Dispatch.KernelEntry.Value
	}
	if w.Stop != nil || w.Halted && atLaunch {
		p.repairs.Released++
	}
	return 0, p.edit(w, func(abi trap.ABI, r *trap.Registers) {
		abi.Resume(r)
		abi.SetPC(r, pc)
		abi.Family.SetStep(r, false)
		abi.Family.SetTrapOnWatch(r, false)
		if atLaunch {
			abi.SetHalt(r, false)
		}
	})
}
