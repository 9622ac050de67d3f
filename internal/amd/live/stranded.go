package live

import (
	"errors"
	"time"

	"gpudbg/internal/amd/live/kfd"
)

// When debugging is turned off, the driver erases the runtime's event but does not wake
// the thread that waits for its acknowledgement. Only that thread's sleep shows the debt.

const (
	// passingTime is long enough for a thread that waits for nobody to leave the call.
	passingTime = 50 * time.Millisecond
	// A thread that a signal has just woken is back in the call within patientLooks looks.
	patientLooks = 20
	lookInterval = 2 * time.Millisecond
)

func (p *Process) inHandshake(looks int) bool {
	for ; !p.PID.SleepsInIoctl(uint32(kfd.RuntimeEnable)); time.Sleep(lookInterval) {
		if looks--; looks == 0 {
			return false
		}
	}
	return true
}

// hasStrandedThread is to be asked while debugging is off.
func (p *Process) hasStrandedThread() bool {
	looks := 1
	if p.inherited {
		looks = patientLooks
	}
	if !p.inHandshake(looks) {
		return false
	}
	time.Sleep(passingTime)
	return p.inHandshake(patientLooks)
}

// freeStrandedThread acknowledges if the thread still sleeps, and has not done so for a new event.
func (p *Process) freeStrandedThread() error {
	sleeps := p.inHandshake(patientLooks)
	if err := p.drain(); err != nil {
		return err
	}
	owed := p.stranded && sleeps
	if p.stranded = false; !owed {
		return nil
	}
	p.repairs.Acknowledged = true
	return p.Driver.Acknowledge()
}

// disable turns debugging off without stranding a thread that starts or stops the runtime just then.
func (p *Process) disable() error {
	for range 3 {
		p.endSuspension()
		if err := p.Driver.Disable(); err != nil || !p.hasStrandedThread() {
			return err
		}
		if _, err := p.Driver.Enable(kfd.ProcessRuntime, p.eventsIn); err != nil {
			return err
		}
		if err := p.Driver.Acknowledge(); err != nil {
			return errors.Join(err, p.Driver.Disable())
		}
	}
	return p.Driver.Disable()
}
