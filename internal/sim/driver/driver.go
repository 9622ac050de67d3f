//go:build linux

// Package driver is a strict model of the debug side of Linux's amdkfd.
//
// It answers as the real driver does, quirks included. Where that driver would
// let a harmful mistake pass in silence, this one also reports it. It knows
// processes by their ids and through /proc, and not how their calls reach it.
package driver

import (
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"time"

	"gpudbg/internal/amd/amdgpu"
	"gpudbg/internal/sim/gpu"
)

// Options chooses the machine, and among the behaviours that real drivers have.
type Options struct {
	Agents []amdgpu.AgentEntry
	// Minor is the version of the driver's interface. From 1.21 a device entry has 128 bytes.
	Minor uint32
	// TracerOnlyToEnable is the newer permission rule. Under the older, every call must come from the tracing thread.
	TracerOnlyToEnable bool
	// GiveFaultAddress fixes the bug that makes a page fault's record come back empty.
	GiveFaultAddress bool
	// PageFaultFirst raises a bad access on the device before the queue, and not after.
	PageFaultFirst bool
	// InterruptGap is the time between those two.
	InterruptGap time.Duration
	// InterruptCost is how long the driver takes over each wave's trap, one after another.
	InterruptCost time.Duration
	// FailedActivation, if not 0, is the state in which every attempt to debug ends.
	FailedActivation amdgpu.RuntimeState
	Seed             uint64
	// Trace, if not nil, gets a line for each debug call, exception and bad access.
	Trace io.Writer
	// Mistake is told of each different mistake, once.
	Mistake func(text string)
}

// Driver is the driver of one machine.
type Driver struct {
	options Options
	// turn is the one lock. A channel is fair, so the GPU cannot starve a caller.
	turn chan struct{}
	// wake rouses the GPU. changed is closed, and replaced, when a sleeping call may be able to go on.
	wake, changed, closed chan struct{}
	processes             []*process
	opened                int
	random                *rand.Rand
	started               time.Time
	mistakes              map[string]bool
}

// New starts a driver and its GPUs.
func New(options Options) *Driver {
	d := &Driver{
		options: options, turn: make(chan struct{}, 1),
		wake: make(chan struct{}, 1), changed: make(chan struct{}), closed: make(chan struct{}),
		random: rand.New(rand.NewPCG(options.Seed, 0)), started: time.Now(), mistakes: map[string]bool{},
	}
	go d.run()
	return d
}

// Close stops the GPUs and forgets every process.
func (d *Driver) Close() {
	d.lock()
	defer d.unlock()
	close(d.closed)
	for len(d.processes) > 0 {
		d.release(d.processes[0])
	}
}

func (d *Driver) lock()   { d.turn <- struct{}{} }
func (d *Driver) unlock() { <-d.turn }

func (d *Driver) wakeGPU() {
	select {
	case d.wake <- struct{}{}:
	default:
	}
}

// tick is how soon the driver notices that a process is gone, and how long a call sleeps at a time.
const tick = 10 * time.Millisecond

// nap is how long the GPU rests when all its waves sleep.
const nap = 2 * time.Millisecond

func (d *Driver) run() {
	var reaped time.Time
	for {
		d.lock()
		if time.Since(reaped) >= tick {
			d.reap()
			reaped = time.Now()
		}
		activity := gpu.Idle
		for _, p := range d.processes {
			activity = max(activity, p.run())
		}
		d.unlock()
		if activity == gpu.Busy {
			continue
		}
		rest := tick
		if activity == gpu.Sleepy {
			rest = nap
		}
		select {
		case <-d.closed:
			return
		case <-d.wake:
		case <-time.After(rest):
		}
	}
}

// sleepUntil gives up the lock while it waits, for one tick at most. A thread in
// a seccomp call cannot be stopped, as one in the real driver can, so it must
// come back often: the caller answers EINTR and treats the next call as a retry.
func (d *Driver) sleepUntil(done func() bool) bool {
	for deadline := time.After(tick); !done(); {
		changed := d.changed
		d.unlock()
		select {
		case <-changed:
			d.lock()
		case <-deadline:
			d.lock()
			return done()
		}
	}
	return true
}

func (d *Driver) wakeSleepers() {
	close(d.changed)
	d.changed = make(chan struct{})
}

// reap forgets the processes that have exited or called exec.
func (d *Driver) reap() {
	for _, p := range slices.Clone(d.processes) {
		if p.gone() {
			d.release(p)
		}
	}
}

func (d *Driver) release(p *process) {
	d.processes = slices.DeleteFunc(d.processes, func(other *process) bool { return other == p })
	p.queues = nil
	p.disable()
	for _, target := range d.processes {
		if target.debugger == p {
			d.trace(target.pid, "debugger gone")
			target.disable()
		}
	}
	p.close()
}

func (d *Driver) trace(pid PID, text string) {
	if d.options.Trace != nil {
		fmt.Fprintf(d.options.Trace, "%.6f %d %s\n", time.Since(d.started).Seconds(), pid, text)
	}
}

func (d *Driver) mistake(text string) {
	if !d.mistakes[text] && d.options.Mistake != nil {
		d.mistakes[text] = true
		d.options.Mistake(text)
	}
}
