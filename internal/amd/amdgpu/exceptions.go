package amdgpu

import (
	"fmt"
	"math/bits"
	"slices"

	"gpudbg/internal/base/terminal"
	"gpudbg/wave"
)

// exception is the driver's number for an event (kfd_ioctl.h). In a mask, code n is bit n-1.
type exception int

// exceptionKind is what one of them means.
type exceptionKind struct {
	fault wave.Fault
	name  string
	// problem completes "the GPU reported …" or, for a packet, "the packet …".
	problem string
	// check, for a refused packet, says what is wrong with one, or gives "" if it cannot be this one.
	check func(*queueState, *packet) string
}

// harmless marks the events that are no fault.
var harmless = exceptionKind{fault: wave.NoFault}

var exceptionKinds = map[exception]exceptionKind{
	1: {fault: wave.Abort, name: "wave_abort", problem: "an abort"},
	2: {fault: wave.Trap, name: "wave_trap", problem: "a trap"},
	3: {fault: wave.MathError, name: "wave_math_error", problem: "an arithmetic error"},
	4: {fault: wave.IllegalInstruction, name: "wave_illegal_instruction", problem: "an illegal instruction"},
	5: {fault: wave.MemoryViolation, name: "wave_memory_violation", problem: "a page fault"},
	6: {fault: wave.ApertureViolation, name: "wave_aperture_violation", problem: "an address outside all that it can map"},

	16: {wave.QueueError, "packet_dimensions", "has invalid dimensions", checkDimensions},
	17: {wave.QueueError, "packet_group_segment_size", "asks for more LDS (group segment) than it may", checkGroupSegment},
	18: {wave.QueueError, "packet_code", "names no valid kernel", checkCode},
	19: {wave.QueueError, "packet_reserved", "is of a reserved type", checkType},
	20: {wave.QueueError, "packet_unsupported", "is of a type that the queue does not take", checkType},
	21: {wave.QueueError, "packet_workgroup_size", "has an invalid workgroup size", checkWorkgroupSize},
	22: {wave.QueueError, "packet_register_size", "needs more registers for one workgroup than a compute unit has", checkNothing},
	23: {wave.QueueError, "packet_vendor_unsupported", "is a vendor packet that this firmware does not know", checkVendor},

	30: {fault: wave.QueueError, name: "queue_preemption_error", problem: "that it could not take a queue's waves off the hardware"},
	31: harmless, // a new queue
	32: harmless, // a deleted one
	33: {fault: wave.MemoryViolation, name: "device_memory_violation", problem: "a page fault"},
	34: {fault: wave.HardwareError, name: "device_ras_error", problem: "an uncorrectable error in its hardware (RAS)"},
	35: {fault: wave.HardwareError, name: "device_fatal_halt", problem: "that it halted for good"},
	36: harmless, // a new GPU
}

// readReports lists the faults that the driver and the runtime hold against the GPUs and their queues.
func (d *decoder) readReports(note *Note, queues []*queueState) {
	for i, agent := range d.snapshot.Agents {
		d.report(agent, nil, note.Agents[i].Exceptions)
	}
	for _, q := range queues {
		exceptions := q.entry.Exceptions
		if q.errorReason != 0 {
			// Without a debugger, the driver leaves them only here, for the runtime.
			if delivered, err := wave.ReadUint64(q.memory, q.errorReason); err == nil {
				exceptions |= delivered
			}
		}
		q.Fault = wave.NoFault
		d.report(q.Agent, q, exceptions)
	}
	for _, q := range queues {
		// A dispatch whose waves may have faulted and gone is not waiting to start.
		lost := slices.ContainsFunc(d.snapshot.Reports, func(r wave.Report) bool {
			return r.Fault != wave.QueueError && (r.Queue == q.Queue || r.Queue == nil && r.Agent == q.Agent)
		})
		if i := slices.IndexFunc(q.Dispatches, func(d *wave.Dispatch) bool { return d.State != wave.Finished }); lost && i >= 0 && q.Dispatches[i].State == wave.Waiting {
			q.Dispatches[i].State = wave.InFlight
		}
	}
}

func (d *decoder) report(agent *wave.Agent, q *queueState, exceptions uint64) {
	for ; exceptions != 0; exceptions &= exceptions - 1 {
		code := exception(bits.TrailingZeros64(exceptions) + 1)
		kind, known := exceptionKinds[code]
		if !known {
			kind = exceptionKind{fault: wave.UnknownFault, name: fmt.Sprint("exception_", code), problem: fmt.Sprint("exception ", code)}
		}
		if kind.fault == wave.NoFault {
			continue
		}
		report := wave.Report{Agent: agent, Fault: kind.fault, VendorFault: kind.name, Problem: kind.problem}
		if q != nil {
			if report.Queue = q.Queue; q.Fault == wave.NoFault || kind.fault.Outranks(q.Fault) {
				q.Fault = kind.fault
			}
			if kind.check != nil {
				report.Refusal = q.findRefused(kind)
			}
		}
		d.snapshot.Reports = append(d.snapshot.Reports, report)
	}
}

// findRefused looks for the packet that a queue could not get past: the first that has not started and has the flaw.
// Earlier ones may still be running, so it need not be at the read index.
func (q *queueState) findRefused(kind exceptionKind) *wave.Refusal {
	refusal := &wave.Refusal{Flaw: kind.problem}
	for id := q.ReadIndex.Value; q.ReadIndex.Known && id < min(q.WriteIndex.Value, q.ReadIndex.Value+firstPackets); id++ {
		var p packet
		slot := id % q.slots()
		d := q.bySlot[uint32(slot)]
		if _, err := q.memory.ReadAt(p[:], q.entry.Ring+wave.Address(slot)*PacketSize); err != nil || d != nil && (d.State == wave.Running || d.State == wave.Finished) {
			continue
		}
		if flaw := kind.check(q, &p); flaw != "" {
			refusal = &wave.Refusal{Packet: wave.Known(id), Dispatch: d, Flaw: flaw, Shown: true}
			break
		}
		if _, isBarrier := p.signals(); !refusal.Packet.Known && !isBarrier {
			refusal.Packet, refusal.Dispatch = wave.Known(id), d
		}
	}
	if refusal.Dispatch != nil {
		refusal.Dispatch.State = wave.Refused
	}
	return refusal
}

func checkNothing(*queueState, *packet) string { return "" }

func checkDimensions(_ *queueState, p *packet) string {
	switch d := p.dispatch(); {
	case p.kind() != dispatchPacket:
	case p[2]&3 == 0:
		return "has a grid of 0 dimensions"
	case d.Grid.Volume() == 0:
		return fmt.Sprintf("has an empty grid, %v", d.Grid)
	}
	return ""
}

func checkGroupSegment(q *queueState, p *packet) string {
	if d := p.dispatch(); d != nil && d.GroupSegmentSize > mostLDS(q.Agent.Arch) {
		return fmt.Sprintf("asks for %s bytes of LDS (group segment), and a workgroup can have %s",
			terminal.Number(int(d.GroupSegmentSize)), terminal.Number(int(mostLDS(q.Agent.Arch))))
	}
	return ""
}

// mostLDS is the bytes that one workgroup can address, as LLVM's targets give them.
func mostLDS(arch wave.Arch) uint32 {
	switch arch {
	case "gfx950":
		return 160 << 10
	case "gfx1250":
		return 320 << 10
	}
	return 64 << 10
}

func checkCode(q *queueState, p *packet) string {
	const alignment = 64
	d := p.dispatch()
	if d == nil || p.kind() == invalidPacket {
		return ""
	}
	memoryMap := q.memory.Map()
	if _, mapped := memoryMap.Find(d.KernelDescriptor); d.KernelDescriptor == 0 || d.KernelDescriptor%alignment != 0 || memoryMap.Complete && !mapped {
		return fmt.Sprintf("names a kernel at %v, where there is none", d.KernelDescriptor)
	}
	return ""
}

func checkType(_ *queueState, p *packet) string {
	if _, isBarrier := p.signals(); !isBarrier && p.kind() > dispatchPacket {
		return fmt.Sprintf("is of type %d, which a GPU's queue does not take", p.kind())
	}
	return ""
}

func checkWorkgroupSize(_ *queueState, p *packet) string {
	const most = 1024
	if d := p.dispatch(); d != nil && (d.WorkgroupSize.Volume() == 0 || d.WorkgroupSize.Volume() > most) {
		return fmt.Sprintf("has workgroups of %v work-items, and one must have from 1 to %s", d.WorkgroupSize, terminal.Number(most))
	}
	return ""
}

func checkVendor(_ *queueState, p *packet) string {
	if p.kind() == vendorPacket && p[2] > extendedDispatchFormat {
		return fmt.Sprintf("is a vendor packet of format %d, which this firmware does not know", p[2])
	}
	return ""
}
