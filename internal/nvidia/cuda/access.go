package cuda

import (
	"slices"

	"gpudbg/internal/diagnose/finding"
	"gpudbg/wave"
)

// guiltyAccess finds the lanes at fault. The driver marks every lane of the warp and
// records no address, so each lane's address is recovered and tested.
func (w *warp) guiltyAccess() *execution {
	if w.Stop == nil || !w.Stop.Instruction.Known {
		return nil
	}
	s := w.siteAt(w.Stop.Instruction.Value)
	if s == nil {
		return nil
	}
	if copied, ok := s.in.Bulk(); ok {
		return s.bulkCopy(copied)
	}
	access, ok := s.in.Access()
	if !ok {
		return nil
	}
	e := s.execution(access, w.valid)
	if access.Copy && w.exception != illegalAddress {
		// Either end of a copy can be misaligned, but only the one in shared memory out of range.
		if bad, cleared, _ := w.testAddresses(e); w.exception != misalignedAddress || bad == 0 {
			e = s.execution(s.in.Target(), w.valid)
			if targets, _, _ := w.testAddresses(e); w.exception == misalignedAddress && targets == 0 && cleared == 0 {
				e.Kind, e.missing = "", true
			}
		}
	}
	w.blame(e)
	if address, known := e.Addresses[e.lanes.First()]; e.lanes != 0 && known && w.exception == illegalAddress {
		e.Wraps = s.wraps(access, e.lanes.First(), address)
	}
	return e
}

// blame picks the guilty among the lanes that ran an access.
func (w *warp) blame(e *execution) {
	bad, cleared, reason := w.testAddresses(e)
	suspects := e.possible &^ cleared
	switch {
	case bad&e.ran != 0:
		e.lanes = bad & e.ran
		e.Note("The registers give the address of each lane, and in %s it is %s.", finding.LaneList(e.lanes), reason)
		if rest := suspects &^ e.lanes; rest != 0 {
			if reason == inHostMemory {
				e.assume("The GPU can reach the CPU's memory where that was registered with it, which the dump does not show.")
			}
			e.Note("The dump does not tell whether %s faulted too.", finding.LaneList(rest))
		}
	case suspects.Count() == 1 && !e.missing && (!e.looping || cleared == 0):
		e.lanes = suspects
		e.Note("Only %s can have faulted: no other ran the instruction with an address that could be bad.", finding.LaneList(suspects))
		if e.looping && bad == 0 {
			e.assume("The instruction is in a loop, so the address may be that of a later turn.")
		}
	case w.exception == illegalAddress && suspects != 0 && suspects&^e.ran == 0 && !e.missing && e.onePage(suspects):
		e.lanes = suspects
		e.Note("The addresses of %s lie in one page, so they faulted together.", finding.LaneList(suspects))
		if cleared != 0 {
			e.Note("Those of the other lanes are mapped.")
		}
		if e.looping {
			e.assume("The instruction is in a loop, so the addresses may be those of a later turn.")
		}
	case w.outermost(e, suspects) != 0:
		e.lanes, reason = w.outermost(e, suspects), ""
		e.Doubt(finding.Likely, "Some lane left the buffer, so %s did, which went furthest from its pointer.", finding.LaneList(e.lanes))
		if rest := suspects &^ e.lanes; rest != 0 {
			e.Note("The dump does not tell whether %s did too.", finding.LaneList(rest))
		}
	default:
		e.Note("The driver marks the whole warp, and the dump does not prove which of its lanes faulted.")
		w.noteSuspects(e, suspects, bad, reason)
		return
	}
	if e.Unreachable = w.exception == illegalAddress; reason != "" {
		e.Outside = "an address " + reason
	}
	if space, _ := w.resolve(e.Space, e.Addresses[e.lanes.First()]); space == wave.Local {
		e.Space = space
	}
	e.Dangling = w.dangles(e)
	w.noteOverflow(e)
	for _, doubt := range e.assumed {
		e.Doubt(finding.Likely, "%s", doubt)
	}
}

// outermost returns the lanes whose addresses must have left their buffer, given that some lane's did.
// A buffer has no holes and holds its pointer, so those are the furthest from the pointer.
func (w *warp) outermost(e *execution, suspects wave.LaneMask) (outer wave.LaneMask) {
	offset, traced := e.Argument.Get()
	if !traced || w.exception != illegalAddress || suspects == 0 || suspects&^e.ran != 0 || e.missing {
		return 0
	}
	pointer := row(w.Dispatch.Kernargs).address(offset)
	var before, past, furthest uint64
	for lane := range suspects.All() {
		address, known := e.Addresses[lane]
		if !known {
			return 0
		}
		before, past = max(before, uint64(pointer-min(pointer, address))), max(past, uint64(max(pointer, address)-pointer))
	}
	// With lanes on both sides, only one that is much further out stands out.
	if furthest = max(before, past); min(before, past) != 0 && furthest-min(before, past) < far {
		return 0
	}
	for lane := range suspects.All() {
		address := e.Addresses[lane]
		if distance := uint64(max(address, pointer) - min(address, pointer)); furthest-distance < finding.PageSize || distance > largestBuffer {
			outer |= 1 << lane
		}
	}
	return outer
}

const (
	// far is a distance that the lanes of one access seldom span.
	far = 1 << 30
	// largestBuffer is more than any GPU's memory.
	largestBuffer = 512 << 30
	// blockSize is the unit in which the driver maps the memory of cudaMalloc.
	blockSize = 2 << 20
)

// dangles reports whether the access shows that its pointer itself leads to no memory.
func (w *warp) dangles(e *execution) bool {
	offset, traced := e.Argument.Get()
	if !traced || w.exception != illegalAddress {
		return false
	}
	pointer := row(w.Dispatch.Kernargs).address(offset)
	address, known := e.Address.Get()
	if e.lanes != 0 {
		address, known = e.Addresses[e.lanes.First()]
	}
	m := w.dump.memory
	if _, listed := m.joined.Find(pointer); listed || pointer < lowestAddress {
		return false
	}
	_, reserved := m.host.Find(pointer)
	return m.host.Complete && !reserved || known && address >= pointer && address/blockSize == pointer/blockSize
}

func (e *execution) onePage(lanes wave.LaneMask) bool {
	for lane := range lanes.All() {
		if address, ok := e.Addresses[lane]; !ok || address/finding.PageSize != e.Addresses[lanes.First()]/finding.PageSize {
			return false
		}
	}
	return true
}

// noteSuspects says which lanes stand out, without blaming them.
func (w *warp) noteSuspects(e *execution, suspects, bad wave.LaneMask, reason string) {
	if bad != 0 {
		e.Note("In %s the address would be %s (%v), but the lane may not have run the instruction.", finding.LaneList(bad), reason, e.Addresses[bad.First()])
		return
	}
	var addresses []wave.Address
	for lane := range suspects.All() {
		if address, ok := e.Addresses[lane]; ok {
			addresses = append(addresses, address)
		}
	}
	if len(addresses) == 0 || len(addresses) < suspects.Count() || e.missing {
		return
	}
	slices.Sort(addresses)
	e.Note("It is among %s, whose addresses run from %v to %v.", finding.LaneList(suspects), addresses[0], addresses[len(addresses)-1])
	var outliers wave.LaneMask
	for lane := range suspects.All() {
		if address, median := e.Addresses[lane], addresses[len(addresses)/2]; max(address, median)-min(address, median) > far {
			outliers |= 1 << lane
		}
	}
	if outliers != 0 && 2*outliers.Count() < len(addresses) {
		e.Note("Suspect %s: %v is far from the rest.", finding.LaneList(outliers), e.Addresses[outliers.First()])
	}
	if w.exception == illegalAddress && !w.dump.memory.listsAll {
		e.Note("A dump with global memory would show which of them are mapped.")
	}
}

// noteOverflow says so if a bad local address is the stack's own growth.
func (w *warp) noteOverflow(e *execution) {
	lane := e.lanes.First()
	stack, _ := w.localMemory(lane)
	registers, err := w.Registers()
	if e.Space != wave.PrivateLane || stack == nil || err != nil || len(registers.Vector) < 2 {
		return
	}
	if pointer, ok := registers.Vector[1].For(lane); ok && wave.Address(pointer) < stack.address {
		e.Outside = "an address beyond the end of its stack, which has overflowed"
		e.Note("The stack has overflowed: its pointer R1 is %#x, below its limit of %v. Look for deep recursion, or raise cudaLimitStackSize.", pointer, stack.address)
	}
}
