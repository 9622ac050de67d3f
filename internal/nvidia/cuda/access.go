package cuda

import (
	"slices"

	"gpudbg/internal/diagnose/finding"
	"gpudbg/internal/nvidia/sass"
	"gpudbg/wave"
)

// execution is who ran an access, and with which addresses.
type execution struct {
	finding.Access
	finding.Evidence
	instruction string
	// lanes are those shown to have faulted.
	lanes wave.LaneMask
	// ran are the lanes that surely ran it, and possible includes those that may have.
	ran, possible wave.LaneMask
	// missing is true if lanes that ran it may have exited since.
	missing bool
	// looping is true if it may have run again, and assumed holds other doubts about the addresses.
	looping bool
	assumed []string
}

// executionAt works out the access at pc for the lanes of a mask. It is nil if there is none there.
func (w *warp) executionAt(pc wave.Address, among wave.LaneMask) *execution {
	code, m := w.codeAround(pc)
	if code == nil {
		return nil
	}
	in, _ := code.At(pc)
	access, ok := in.Access()
	if !ok {
		return nil
	}
	e := &execution{Access: finding.Access{Kind: access.Kind, Space: access.Space, Addresses: map[int]wave.Address{}}}
	lanes, err := w.Lanes()
	if err != nil || w.device.version > sass.NewestVersion {
		// Later GPUs keep the opcodes, but have other operands.
		e.instruction, e.possible, e.missing = in.Name(), among, true
		return e
	}
	e.instruction, e.Size = in.String(), access.Size
	if access.Copy && w.exception != illegalAddress {
		// Either end of the copy may be at fault.
		e.Kind, e.possible, e.missing = "", among, true
		return e
	}
	if offset, ok := code.Argument(pc); ok && w.grid != nil && uint64(offset) >= w.grid.argumentOffset {
		e.Argument = wave.Known(int(offset) - int(w.grid.argumentOffset))
	}

	// If the active lanes came straight from the access, it was they who ran it.
	passages := map[wave.Address]sass.Passage{w.PC: code.Passage(pc, w.PC)}
	together := passages[w.PC].Straight && among&w.Exec != 0
	e.missing = !together && w.exited() != 0
	registers, _ := w.Registers()
	for _, lane := range lanes {
		if !among.Has(lane.Number) || together && !lane.Active {
			continue
		}
		passage, ok := passages[lane.PC]
		if !ok {
			passage = code.Passage(pc, lane.PC)
			passages[lane.PC] = passage
		}
		e.addLane(lane.Number, passage, code.Recover(passage, stoppedLane{lane, w, registers, m}))
	}
	if access.Partial {
		e.ran = 0
	}
	return e
}

// exited returns the lanes that held a thread and no longer do.
func (w *warp) exited() wave.LaneMask {
	threads := warpSize
	if w.Dispatch != nil && w.Index.Known {
		threads = int(min(w.Dispatch.WorkgroupSize.Volume()-uint64(w.Index.Value*warpSize), warpSize))
	}
	return wave.FirstLanes(threads) &^ w.valid
}

func (e *execution) addLane(lane int, passage sass.Passage, recovery *sass.Recovery) {
	if !passage.Possible {
		// It may have run the access and returned. Nothing tells what it held then.
		e.possible |= 1 << lane
		return
	}
	ran, sure := recovery.Ran()
	if sure && !ran && !passage.Looping {
		return
	}
	e.possible |= 1 << lane
	if sure && ran && passage.Forced {
		e.ran |= 1 << lane
	}
	if address, ok := recovery.Address(); ok {
		e.Addresses[lane] = address
	}
	e.looping = e.looping || passage.Looping
	if recovery.Reloaded {
		e.assume("The address registers were overwritten, so the address was computed again from memory, which may have changed.")
	}
	if passage.Unsure {
		e.assume("The function has computed jumps, so the registers may have changed on a path that was not followed.")
	}
}

func (e *execution) assume(doubt string) {
	if !slices.Contains(e.assumed, doubt) {
		e.assumed = append(e.assumed, doubt)
	}
}

// guiltyAccess finds the lanes at fault. The driver marks every lane of the warp and
// records no address, so each lane's address is recovered and tested.
func (w *warp) guiltyAccess() *execution {
	if w.Stop == nil || !w.Stop.Instruction.Known {
		return nil
	}
	e := w.executionAt(w.Stop.Instruction.Value, w.valid)
	if e == nil {
		return w.tensorCopy()
	}
	bad, cleared, reason := w.testAddresses(e)
	suspects := e.possible &^ cleared
	switch {
	case bad&e.ran != 0:
		e.lanes = bad & e.ran
		e.Note("The registers give the address of each lane, and in %s it is %s.", finding.LaneList(e.lanes), reason)
		if rest := suspects &^ e.lanes; rest != 0 {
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
	default:
		e.Note("The driver marks the whole warp, and the dump does not prove which of its lanes faulted.")
		w.noteSuspects(e, suspects, bad, reason)
		return e
	}
	if e.Unreachable = w.exception == illegalAddress; reason != "" {
		e.Outside = "an address " + reason
	}
	w.noteOverflow(e)
	for _, doubt := range e.assumed {
		e.Doubt(finding.Likely, "%s", doubt)
	}
	return e
}

func (w *warp) tensorCopy() *execution {
	code, _ := w.codeAround(w.SourcePC())
	if code == nil || w.exception != illegalAddress {
		return nil
	}
	in, _ := code.At(w.SourcePC())
	name, kind, ok := in.TensorCopy()
	if !ok {
		return nil
	}
	e := &execution{Access: finding.Access{Kind: kind, Space: wave.Global}, instruction: name}
	e.Note("It copies a tile for the whole block, at an address that comes from a tensor map: check the buffer that the map was made for.")
	return e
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
	const far = 1 << 30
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
