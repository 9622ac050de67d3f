//go:build linux

package driver

import (
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"gpudbg/internal/amd/live/kfd"
	"gpudbg/internal/sim/link"
	"gpudbg/wave"
)

// interrupt is an exception that has yet to reach the driver.
type interrupt struct {
	due     time.Time
	deliver func()
}

func (p *process) deliverDue(now time.Time) {
	for len(p.delayed) > 0 && !p.delayed[0].due.After(now) {
		next := p.delayed[0]
		p.delayed = p.delayed[1:]
		next.deliver()
	}
}

func (p *process) handleInTurn(deliver func()) {
	cost, start := p.driver.options.InterruptCost, time.Now()
	if cost == 0 {
		deliver()
		return
	}
	if n := len(p.delayed); n > 0 && p.delayed[n-1].due.After(start) {
		start = p.delayed[n-1].due
	}
	p.delayed = append(p.delayed, interrupt{start.Add(cost), deliver})
}

// Exception implements gpu.Interrupts. A bad access arrives as two interrupts, some time apart.
func (q *queue) Exception(exceptions kfd.Exceptions, fault *kfd.MemoryFault) {
	p := q.process
	first := func() {
		if exceptions != 0 && !p.raise(&q.status, exceptions) {
			q.tellRuntime(exceptions)
		}
	}
	if fault == nil && (!q.frozen || !exceptions.Has(kfd.WaveMemoryViolation)) {
		p.handleInTurn(first)
		return
	}
	second := func() {
		if p.debugged && q.device.fault == nil {
			q.device.fault = fault
		}
		if !p.raise(&q.device.status, kfd.DeviceMemoryViolation) {
			p.reportPageFault(q.device, fault)
		}
	}
	if p.driver.options.PageFaultFirst {
		first, second = second, first
	}
	first()
	p.delayed = append(p.delayed, interrupt{time.Now().Add(p.driver.options.InterruptGap), second})
}

// Signal implements gpu.Interrupts.
func (q *queue) Signal() { q.process.tellRuntime(link.Event{}) }

// Mistake implements gpu.Interrupts.
func (q *queue) Mistake(text string) { q.process.driver.mistake(text) }

// Trace implements gpu.Interrupts.
func (q *queue) Trace(text string) { q.process.driver.trace(q.process.pid, text) }

func (q *queue) tellRuntime(exceptions kfd.Exceptions) {
	q.process.tellRuntime(link.Event{QueueError: &link.QueueError{Queue: q.entry.QueueID, Exceptions: exceptions}})
}

// reportPageFault evicts the GPU's queues and tells the runtime, which aborts.
func (p *process) reportPageFault(d *device, fault *kfd.MemoryFault) {
	for _, q := range p.queues {
		if q.device == d {
			q.evicted = true
		}
	}
	if fault == nil {
		fault = &kfd.MemoryFault{GPU: uint32(d.entry.GPUID)}
	}
	p.tellRuntime(link.Event{PageFault: fault})
}

// raise records exceptions for a debugger, and reports whether one has subscribed to them.
func (p *process) raise(status *kfd.Exceptions, exceptions kfd.Exceptions) bool {
	if !p.debugged {
		return false
	}
	p.driver.trace(p.pid, "raise "+exceptions.String())
	*status |= exceptions
	if !p.subscribed.Has(exceptions) {
		return false
	}
	p.notify()
	return true
}

// notify writes the one byte. An eventfd refuses it, and a full pipe drops it.
func (p *process) notify() {
	room := []unix.PollFd{{Fd: int32(p.eventFD), Events: unix.POLLOUT}}
	for _, err := unix.Poll(room, 0); err == unix.EINTR; {
		_, err = unix.Poll(room, 0)
	}
	if room[0].Revents&unix.POLLOUT != 0 {
		_, _ = unix.Write(p.eventFD, []byte{'.'})
	}
}

func (p *process) setSubscription(subscribe kfd.Exceptions) {
	pending := p.status
	for _, d := range p.devices {
		pending |= d.status
	}
	for _, q := range p.queues {
		pending |= q.status
	}
	if pending.Has(subscribe) {
		p.notify()
	}
	p.subscribed = subscribe
}

// queryEvent gives all the bits of the first source that has a subscribed one.
func (p *process) queryEvent(args *kfd.QueryEventArgs) unix.Errno {
	p.deliverDue(time.Now())
	toClear := args.Exceptions
	take := func(status *kfd.Exceptions, gpu wave.AgentID, queue wave.QueueID) bool {
		if !status.Has(p.subscribed) {
			return false
		}
		*args = kfd.QueryEventArgs{Exceptions: *status, GPU: uint32(gpu), Queue: uint32(queue)}
		*status &^= toClear
		return true
	}
	for _, q := range p.queues {
		if take(&q.status, q.entry.GPUID, q.entry.QueueID) {
			return 0
		}
	}
	for _, d := range p.devices {
		if take(&d.status, d.entry.GPUID, 0) {
			return 0
		}
	}
	if take(&p.status, 0, 0) {
		return 0
	}
	*args = kfd.QueryEventArgs{}
	return unix.EAGAIN
}

func (p *process) queryExceptionInfo(c *caller, args *kfd.QueryExceptionInfoArgs) unix.Errno {
	var mask kfd.Exceptions
	if args.Code > 0 {
		mask = args.Code.Mask()
	}
	q, d := p.queue(wave.QueueID(args.Source)), p.device(wave.AgentID(args.Source))
	var status *kfd.Exceptions
	switch {
	case args.Info == 0:
		return unix.EINVAL
	case mask.Has(kfd.QueueExceptions) && q != nil:
		status = &q.status
	case mask.Has(kfd.DeviceExceptions) && d != nil:
		status = &d.status
	case mask.Has(kfd.ProcessExceptions):
		status = &p.status
	default:
		return unix.EINVAL
	}
	if !status.Has(mask) {
		return unix.ENODATA
	}
	var record []byte
	if mask == kfd.ProcessRuntime {
		record = encode(p.runtime)
	} else if mask == kfd.DeviceMemoryViolation && d.fault != nil && p.driver.options.GiveFaultAddress {
		record = encode(d.fault)
	}
	if !c.copyOut(args.Info, record[:min(len(record), int(args.InfoSize))]) {
		return unix.EFAULT
	}
	args.InfoSize = uint32(len(record))
	if args.Clear != 0 {
		*status &^= mask
		if mask == kfd.DeviceMemoryViolation {
			d.fault = nil
		}
	}
	return 0
}

func (p *process) sendRuntimeEvent(args *kfd.SendRuntimeEventArgs) unix.Errno {
	exceptions := args.Exceptions
	if exceptions.Has(kfd.DeviceMemoryViolation) {
		d := p.device(wave.AgentID(args.GPU))
		if d == nil {
			return unix.ENODEV
		}
		p.reportPageFault(d, d.fault)
	}
	if exceptions.Has(kfd.ProcessRuntime) {
		p.acknowledge()
	}
	if exceptions &^= kfd.DeviceMemoryViolation | kfd.ProcessRuntime; exceptions == 0 {
		return 0
	}
	if q := p.queue(wave.QueueID(args.Queue)); q != nil {
		q.tellRuntime(exceptions)
	} else {
		p.driver.mistake(fmt.Sprintf("an exception (%s) was forwarded to queue %d, which does not exist, and is lost", exceptions, args.Queue))
	}
	return 0
}
