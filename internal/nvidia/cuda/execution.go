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
	// looping is true if it may have run again with other addresses, and assumed holds other doubts about them.
	looping bool
	assumed []string
	// padded is true if the addresses' low bits are no part of them.
	padded bool
	// lacked is a load that an unknown address comes from, and whose memory is not in the dump.
	lacked *sass.Load
}

// site is an instruction that a warp has run, with what it takes to go back to then.
type site struct {
	*warp
	pc        wave.Address
	in        sass.Instruction
	code      *sass.Code
	module    *module
	registers *wave.Registers
}

// siteAt returns nil if there is no code at pc.
func (w *warp) siteAt(pc wave.Address) *site {
	code, m := w.codeAround(pc)
	if code == nil {
		return nil
	}
	in, _ := code.At(pc)
	s := &site{w, pc, in, code, m, nil}
	if last := w.dump.lastSite.Load(); last != nil && last.warp == w {
		s.registers = last.registers
	} else {
		s.registers, _ = w.Registers()
	}
	w.dump.lastSite.Store(&site{warp: w, registers: s.registers})
	return s
}

func (s *site) stopped(lane wave.Lane) stoppedLane {
	return stoppedLane{lane, s.warp, s.registers, s.module}
}

// executionAt works out the access at pc for the lanes of a mask. It is nil if there is none there.
func (w *warp) executionAt(pc wave.Address, among wave.LaneMask) *execution {
	if s := w.siteAt(pc); s != nil {
		if access, ok := s.in.Access(); ok {
			return s.execution(access, among)
		}
	}
	return nil
}

func (s *site) execution(access sass.Access, among wave.LaneMask) *execution {
	e := &execution{Access: finding.Access{Kind: access.Kind, Space: access.Space, Addresses: map[int]wave.Address{}}, padded: access.Padded}
	if s.device.version > sass.NewestVersion {
		// Later GPUs keep the opcodes, but may have other operands.
		e.instruction, e.possible, e.missing = s.in.Name(), among, true
		return e
	}
	e.instruction, e.Size = s.in.String(), access.Size
	if access.Space == wave.Global || access.Space == wave.Generic {
		e.Argument = s.pointer()
	}
	guard := (*sass.Recovery).Ran
	if access.Copy {
		guard = (*sass.Recovery).Read
	}
	for _, lane := range s.findLanes(e, among, guard) {
		if address, ok := recovered(s, e, lane, func(r *sass.Recovery) (wave.Address, bool) { return r.Address(access) }); ok {
			e.Addresses[lane.Number] = address
		}
	}
	if access.Partial {
		e.ran = 0
	}
	return e
}

// wraps lists the 32-bit arithmetic that did not fit on the way to a lane's address.
func (s *site) wraps(access sass.Access, number int, address wave.Address) []finding.Wrap {
	lane, ok := s.lane(number)
	if !ok {
		return nil
	}
	return s.code.Wraps(s.code.Passage(s.pc, lane.PC), s.stopped(lane), access, address)
}

// pointer returns the offset among the arguments of the one that the address was computed from.
func (s *site) pointer() wave.Optional[int] {
	var offsets []int
	for _, offset := range s.code.Pointers(s.pc) {
		if s.grid != nil && uint64(offset) >= s.grid.argumentOffset {
			offsets = append(offsets, int(offset)-int(s.grid.argumentOffset))
		}
	}
	if len(offsets) > 1 {
		// The others are strides, which are small or negative.
		offsets = slices.DeleteFunc(offsets, func(offset int) bool {
			value := row(s.Dispatch.Kernargs).u64(offset)
			return value < 1<<32 || value > highestAddress
		})
	}
	if len(offsets) != 1 {
		return wave.Optional[int]{}
	}
	return wave.Known(offsets[0])
}

// findLanes records which lanes of a mask ran the instruction, and returns those that may have.
func (s *site) findLanes(e *execution, among wave.LaneMask, guard func(*sass.Recovery) (bool, bool)) (found []wave.Lane) {
	lanes, err := s.Lanes()
	if err != nil {
		e.possible, e.missing = among, true
		return nil
	}
	// If the active lanes came straight from the instruction, it was they who ran it.
	together := s.code.Passage(s.pc, s.PC).Straight && among&s.Exec != 0
	for number := range s.exited().All() {
		e.missing = e.missing || !together && !s.code.Avoids(s.pc, s.stopped(wave.Lane{Number: number, WorkItem: s.WorkItem(number)}))
	}
	for _, lane := range lanes {
		state, passage := s.stopped(lane), s.code.Passage(s.pc, lane.PC)
		if !among.Has(lane.Number) || together && !lane.Active || s.code.Avoids(s.pc, state) {
			continue
		}
		came, cameIsKnown := passage.Forced, passage.Forced
		if !came {
			came, cameIsKnown = s.code.Came(s.pc, lane.PC, state)
		}
		// A lane that is in another function now may have run it and returned. Its registers say nothing of then.
		ran, sure := guard(s.code.Recover(passage, state))
		if cameIsKnown && !came || sure && !ran && !passage.Looping {
			continue
		}
		if e.possible |= 1 << lane.Number; sure && ran && came {
			e.ran |= 1 << lane.Number
		}
		found = append(found, lane)
	}
	return found
}

// recovered works out an operand of a lane in the surest way that succeeds, and records what it rests on.
func recovered[T any](s *site, e *execution, lane wave.Lane, operand func(*sass.Recovery) (T, bool)) (T, bool) {
	state, passage := s.stopped(lane), s.code.Passage(s.pc, lane.PC)
	if value, ok := operand(s.code.Derive(s.pc, state)); ok && !passage.Unsure || !passage.Possible {
		return value, ok
	}
	recovery := s.code.Recover(passage, state).Drifting(lane.PC)
	value, ok := operand(recovery)
	if e.looping = e.looping || passage.Looping; !ok {
		if load := recovery.Loaded; e.lacked == nil && load != nil && !load.Read {
			e.lacked = load
		}
		return value, false
	}
	if recovery.Drifted {
		e.assume("The loop has moved its pointers on, so the address is that of a turn or so later.")
	}
	if recovery.Reloaded {
		e.assume("The address registers were overwritten, so the address was computed again from memory, which may have changed.")
	}
	if passage.Unsure {
		e.assume("The function has computed jumps, so the registers may have changed on a path that was not followed.")
	}
	return value, true
}

// exited returns the lanes that held a thread and no longer do.
func (w *warp) exited() wave.LaneMask {
	threads := warpSize
	if w.Dispatch != nil && w.Index.Known {
		threads = int(min(w.Dispatch.WorkgroupSize.Volume()-uint64(w.Index.Value*warpSize), warpSize))
	}
	return wave.FirstLanes(threads) &^ w.valid
}

func (e *execution) assume(doubt string) {
	if !slices.Contains(e.assumed, doubt) {
		e.assumed = append(e.assumed, doubt)
	}
}
