package live

import (
	"fmt"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"gpudbg/internal/amd/amdgpu"
	"gpudbg/internal/amd/live/kfd"
)

const (
	queueErrors = kfd.WaveExceptions | kfd.PacketExceptions
	subscribed  = queueErrors | kfd.DeviceMemoryViolation | kfd.ProcessRuntime
)

// openEvents makes the pipe. The driver writes to it while holding a lock, so it must never block.
func (p *Process) openEvents() error {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_NONBLOCK|unix.O_CLOEXEC); err != nil {
		return os.NewSyscallError("pipe2", err)
	}
	p.events, p.eventsIn = os.NewFile(uintptr(ends[0]), "driver events"), ends[1]
	go func() {
		// The bytes mean nothing. The events themselves wait in the driver, so none can be dropped here.
		for bytes := make([]byte, 512); ; p.hint() {
			if _, err := p.events.Read(bytes); err != nil {
				return
			}
		}
	}()
	return nil
}

func (p *Process) hint() {
	select {
	case p.ready <- struct{}{}:
	default:
	}
}

// Ready receives when [Process.Poll] may have something to do.
func (p *Process) Ready() <-chan struct{} { return p.ready }

// Poll takes the driver's events without waiting. It answers the runtime's start and
// shutdown itself, and keeps exceptions for [Process.Raised]. The first call also repairs
// what a killed debugger left. After an error only Detach is of use.
func (p *Process) Poll() error {
	if err := p.drain(); err != nil {
		return err
	}
	if p.stranded {
		if err := p.freeStrandedThread(); err != nil {
			return err
		}
	}
	if p.inherited {
		return p.repair()
	}
	return nil
}

func (p *Process) drain() error {
	for {
		// A page fault's and the runtime's bits stay until their records have been read.
		event, err := p.Driver.NextEvent(queueErrors)
		switch {
		case err != nil:
		case event.Exceptions.Has(queueErrors):
			if event.Exceptions &= queueErrors; event.Exceptions.Has(kfd.WaveTrap) {
				p.lastTrap = time.Now()
			}
			p.owe(event)
		case event.Exceptions.Has(kfd.DeviceMemoryViolation):
			err = p.takePageFault(event)
		case event.Exceptions.Has(kfd.ProcessRuntime):
			err = p.answerRuntime()
		default:
			return nil
		}
		if err != nil {
			return err
		}
	}
}

func (p *Process) takePageFault(event kfd.Event) error {
	p.owe(kfd.Event{Exceptions: kfd.DeviceMemoryViolation, GPU: event.GPU})
	if page, _ := p.Driver.FaultPage(event.GPU); page.Known { // The verdict does without.
		p.faultPages[event.GPU] = page.Value
	}
	// Unlike the query for the record, this clears the bit and keeps the record for the runtime's message.
	agents, err := p.Driver.Agents(kfd.DeviceMemoryViolation)
	for _, agent := range agents {
		if kfd.Exceptions(agent.Exceptions).Has(kfd.DeviceMemoryViolation) {
			p.owe(kfd.Event{Exceptions: kfd.DeviceMemoryViolation, GPU: agent.GPUID})
		}
	}
	return err
}

// answerRuntime acknowledges whatever else fails, or the runtime's thread would sleep for ever.
func (p *Process) answerRuntime() (err error) {
	p.stranded = false
	if p.runtime, err = p.Driver.TakeRuntimeInfo(); err == nil {
		// The driver has resumed the queues and dropped all settings.
		p.endSuspension()
		p.queues.serials, p.waves.unclaimed, p.precise = nil, false, false
		if p.runtime.State != amdgpu.RuntimeDown {
			// No wave exists yet, so each will get its identity.
			p.runtime.TTMPSetup = 1
			err = p.runtimeStarted()
		}
	}
	if err == nil && p.options.RuntimeChanged != nil {
		p.options.RuntimeChanged(p, p.RuntimeUp())
	}
	if ackErr := p.Driver.Acknowledge(); err == nil {
		err = ackErr
	}
	return err
}

func (p *Process) runtimeStarted() (err error) {
	if err := p.listAgents(); err != nil {
		return err
	}
	if p.waves.version, err = p.checkRuntime(); err != nil {
		return err
	}
	p.record.MathTraps |= p.options.Math.Reasons
	if err := p.saveRecord(); err != nil {
		p.warn("%v", err)
	}
	if p.options.PreciseMemory {
		if err := p.SetPreciseMemory(true); err != nil {
			p.warn("%v", err)
		}
	}
	if p.options.Math.Reasons != 0 {
		if err := p.setMathTraps(); err != nil {
			p.warn("arithmetic is not trapped: %v", err)
		}
	}
	return nil
}

// SetPreciseMemory makes waves wait for each access, so that a fault stops a wave
// right after the guilty instruction. It holds from the runtime's start on.
func (p *Process) SetPreciseMemory(on bool) error {
	var flags kfd.Flags
	if on {
		flags = kfd.PreciseMemory
		if i := slices.IndexFunc(p.agents, func(a amdgpu.AgentEntry) bool { return a.Capability&kfd.CapabilityPreciseMemory == 0 }); i >= 0 {
			return fmt.Errorf("precise memory stays off: GPU %d (%s) lacks it, and every GPU that the process can see must have it", p.agents[i].GPUID, p.agents[i].Arch())
		}
	}
	p.options.PreciseMemory = on
	if !p.RuntimeUp() {
		return nil
	}
	if err := p.Driver.SetFlags(flags); err != nil {
		return fmt.Errorf("cannot set precise memory: %w", err)
	}
	p.precise = on
	return nil
}
