package cuda

import (
	"fmt"
	"slices"

	"gpudbg/internal/diagnose/finding"
	"gpudbg/wave"
)

// judgement is whether an address can have caused a warp's exception.
type judgement int

const (
	undecided judgement = iota
	innocent
	guilty
)

func guiltyIf(condition bool) judgement {
	if condition {
		return guilty
	}
	return innocent
}

// No process has memory in the first page, or beyond 48 bits.
const (
	lowestAddress  = finding.PageSize
	highestAddress = 1<<48 - 1
)

// testAddresses sorts the lanes by whether their addresses explain the
// exception. reason ends the sentence "the address is …".
func (w *warp) testAddresses(e *execution) (bad, cleared wave.LaneMask, reason string) {
	for lane := range e.possible.All() {
		address, ok := e.Addresses[lane]
		if !ok {
			continue
		}
		switch verdict, why := w.judge(e, lane, address); verdict {
		case guilty:
			if bad == 0 {
				reason = why
			}
			bad |= 1 << lane
		case innocent:
			cleared |= 1 << lane
		}
	}
	return bad, cleared, reason
}

func (w *warp) judge(e *execution, lane int, address wave.Address) (judgement, string) {
	a := &e.Access
	space, address := w.resolve(a.Space, address)
	switch {
	case w.exception == misalignedAddress && a.Size != 0 && !e.padded:
		return guiltyIf(address%wave.Address(a.Size) != 0), fmt.Sprintf("not a multiple of %d", a.Size)
	case w.exception == invalidAddressSpace && a.Space == wave.Generic && a.Kind == wave.Atomic && space == wave.PrivateLane:
		return guilty, "in local memory, which atomics cannot address"
	case w.exception == invalidAddressSpace && a.Space == wave.Global:
		if window, _ := w.resolve(wave.Generic, address); window != wave.Global {
			return guilty, "in the window of shared or local memory, which a global access cannot address"
		}
	case w.exception == illegalAddress && space == wave.Global:
		return w.judgeGlobal(a, address)
	case space == wave.Local:
		return w.judgeShared(address)
	case w.exception == outOfRangeAddress && space == wave.PrivateLane:
		if stack, _ := w.localMemory(lane); stack != nil && stack.size != 0 {
			return judgeWithin(stack.addresses(), address), "outside the thread's local memory, " + stack.addresses().String()
		}
	}
	return undecided, ""
}

// judgeWithin judges an address in shared or local memory. The bits above the window may be the error, or be ignored.
func judgeWithin(valid wave.Range, address wave.Address) judgement {
	if address >= windowSize && valid.Contains(address%windowSize) {
		return undecided
	}
	return guiltyIf(!valid.Contains(address))
}

const inHostMemory = "in the CPU's own memory"

// judgeGlobal does not take memory that the dump lacks for unmapped: even a full
// dump leaves out the pools of cudaMallocAsync.
func (w *warp) judgeGlobal(a *finding.Access, address wave.Address) (judgement, string) {
	m := w.dump.memory
	_, mapped := m.known.Find(address)
	switch {
	case address < lowestAddress:
		return guilty, "in the null page"
	case address > highestAddress:
		return guilty, "beyond any address space"
	case slices.Contains(w.dump.FaultPages, address&^(finding.PageSize-1)) && m.joined.KindAt(address) != wave.HostMemory:
		return guilty, "in a page at which the driver reported a fault"
	case mapped:
		return innocent, ""
	}
	switch mapping, reserved := m.host.Find(address); {
	case m.host.Complete && !reserved:
		return guilty, "in no mapping of the process"
	case mapping.Kind == wave.HostMemory:
		return guilty, inHostMemory
	}
	if offset, traced := a.Argument.Get(); traced && m.listsAll {
		if _, listed := m.known.Find(row(w.Dispatch.Kernargs).address(offset)); listed {
			return guilty, "outside the memory that its pointer leads into, and all other that the dump lists"
		}
	}
	return undecided, ""
}
