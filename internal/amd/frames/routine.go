package frames

import (
	"cmp"
	"errors"
	"maps"
	"slices"

	"gpudbg/internal/amd/isa"
	"gpudbg/internal/base/lazy"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/wave"
)

const (
	maxRoutineSize = 2 << 20
	// maxUnnamedSize is how much is read of a function whose end no symbol gives.
	maxUnnamedSize = 128 << 10
	maxUnnamed     = 256
	// maxBlocks and maxSteps bound the memory and time for one function.
	maxBlocks = 1 << 14
	maxSteps  = 4 << 20
)

// routine is a function where it is loaded.
type routine struct {
	start wave.Address
	*flow
}

// flow is a function's code, and what is known on entering each of its blocks. It holds at any address.
type flow struct {
	code   []byte
	target isa.Target
	// decoded is indexed by offset / 4, and has the instructions that can be reached.
	decoded []*isa.Instruction
	// leaders marks the words that are the targets of jumps.
	leaders []bool
	blocks  map[int32]*state
	// callees are the targets of calls and tail calls that the code itself gives, as offsets.
	callees []int32
	// scaledStack is true if the stack pointer counts the bytes of all lanes.
	scaledStack bool
	err         error

	states lazy.Map[int32, *snapshot]
}

// snapshot is a state that no longer changes, with its places in the order in which to trust them.
type snapshot struct {
	*state
	places []place
}

// analyses is what has been worked out about one table's code.
type analyses struct {
	routines  lazy.Map[routineKey, *routine]
	unnamed   lazy.Map[routineKey, []*routine]
	callSites lazy.Map[routineKey, *isa.Instruction]
}

// flows are those of one code object, by their offsets in it.
type flows = lazy.Map[routineKey, *flow]

type routineKey struct {
	start  wave.Address
	target isa.Target
}

func routineOf(table *symbols.Table, code wave.Range, target isa.Target) *routine {
	return symbols.Attached[analyses](table).routines.Get(routineKey{code.Start, target}, func() *routine {
		bytes, err := table.Code(wave.RangeOf(code.Start, min(code.Size(), maxRoutineSize)))
		analyse := func() *flow {
			r := &routine{code.Start, &flow{code: bytes, target: target, scaledStack: !target.HasArchitectedScratch(), err: err}}
			if len(bytes) >= 4 {
				r.err = r.analyse()
			}
			return r.flow
		}
		// The dumps of a job have the same code, unless it has been written over.
		if object := table.ObjectAt(code.Start); object != nil && err == nil {
			key := routineKey{code.Start - object.LoadAddress, target}
			if known := symbols.Shared[flows](table, code.Start).Get(key, analyse); slices.Equal(known.code, bytes) {
				return &routine{code.Start, known}
			}
		}
		return &routine{code.Start, analyse()}
	})
}

// unnamedRoutine finds the function that holds pc where no symbol does, among those that the kernel is seen to call.
func unnamedRoutine(table *symbols.Table, kernel *symbols.Function, pc wave.Address, target isa.Target) *routine {
	all := symbols.Attached[analyses](table).unnamed.Get(routineKey{kernel.Start, target}, func() []*routine {
		found := []*routine{routineOf(table, kernel.Range, target)}
		for i := 0; i < len(found); i++ {
			for _, offset := range found[i].callees {
				callee := found[i].start + wave.Address(offset)
				if len(found) < maxUnnamed && !slices.ContainsFunc(found, func(r *routine) bool { return r.start == callee }) {
					code := wave.RangeOf(callee, maxUnnamedSize).Intersect(kernel.Object.Range())
					if f := table.FunctionAt(callee); f != nil {
						code = f.Range
					}
					found = append(found, routineOf(table, code, target))
				}
			}
		}
		slices.SortFunc(found, func(a, b *routine) int { return cmp.Compare(b.start, a.start) })
		return found
	})
	if i := slices.IndexFunc(all, func(r *routine) bool { return r.start <= pc }); i >= 0 {
		return all[i]
	}
	return nil
}

func (r *routine) inside(offset int32) bool {
	return offset >= 0 && offset%4 == 0 && int(offset/4) < len(r.decoded)
}

func (r *routine) instruction(offset int32) *isa.Instruction {
	if r.decoded[offset/4] == nil {
		r.decoded[offset/4], _ = r.target.Decode(r.code[offset:])
	}
	return r.decoded[offset/4]
}

// analyse finds the state on entering each block, by running them until none changes.
func (r *routine) analyse() error {
	r.decoded, r.leaders = make([]*isa.Instruction, len(r.code)/4), make([]bool, len(r.code)/4)
	r.blocks = map[int32]*state{}
	// pending is sorted, so that a block mostly runs after all that lead to it.
	var pending []int32
	schedule := func(offset int32) {
		if i, ok := slices.BinarySearch(pending, offset); !ok {
			pending = slices.Insert(pending, i, offset)
		}
	}
	reach := func(offset int32, s *state) {
		if known := r.blocks[offset]; known != nil {
			if known.merge(s) {
				schedule(offset)
			}
			return
		}
		// A jump into code that has already run splits its block, whose state must flow here too.
		if before, ok := r.blockBefore(offset); ok && r.decoded[offset/4] != nil {
			schedule(before)
		}
		r.leaders[offset/4], r.blocks[offset] = true, s.clone()
		schedule(offset)
	}
	reach(0, entryState())
	for steps := 0; len(pending) > 0; {
		if steps > maxSteps || len(r.blocks) > maxBlocks {
			r.blocks = nil
			return errors.New("it is too large")
		}
		offset := pending[0]
		pending = pending[1:]
		steps += r.run(offset, reach)
	}
	return nil
}

// mergeCost is what a jump counts as, in instructions.
const mergeCost = 16

// run executes a block, and gives reach the state at each jump out of it. It returns its cost.
func (r *routine) run(offset int32, reach func(int32, *state)) (steps int) {
	for s := r.blocks[offset].clone(); ; steps++ {
		in := r.instruction(offset)
		if in == nil {
			return steps + 1
		}
		r.scaledStack = r.scaledStack && in.Format != isa.Scratch
		target, hasTarget := r.destination(in, offset, s)
		s.step(in, offset, r.target.Lanes())
		if hasTarget && in.Flow != isa.Call && r.inside(target) {
			reach(target, s)
			steps += mergeCost
		} else if hasTarget && len(r.callees) < maxUnnamed && !slices.Contains(r.callees, target) {
			r.callees = append(r.callees, target)
		}
		if offset += int32(in.Size); !in.Flow.FallsThrough() || !r.inside(offset) {
			return steps + 1
		}
		if r.leaders[offset/4] {
			reach(offset, s)
			return steps + mergeCost
		}
	}
}

// destination returns the offset that a jump or call leads to, if the code gives it.
func (r *routine) destination(in *isa.Instruction, offset int32, s *state) (int32, bool) {
	if target, ok := in.BranchTarget(r.start + wave.Address(offset)); ok {
		return int32(target - r.start), true
	}
	if (in.Flow == isa.Call || in.Flow == isa.IndirectJump) && len(in.Src) > 0 {
		address := s.scalar(in.Src[0], 0)
		return address.offset, address.origin == entryPC
	}
	return 0, false
}

// blockBefore returns the last block that starts at or before an offset.
func (r *routine) blockBefore(offset int32) (int32, bool) {
	for ; offset >= 0; offset -= 4 {
		if r.leaders[offset/4] {
			return offset, true
		}
	}
	return 0, false
}

// stateAt returns what is known before the instruction at pc, or nil if no path leads there.
func (r *routine) stateAt(pc wave.Address) *snapshot {
	offset := int32(pc - r.start)
	if pc-r.start >= maxRoutineSize || !r.inside(offset) || r.blocks == nil {
		return nil
	}
	return r.states.Get(offset, func() *snapshot {
		at, _ := r.blockBefore(offset)
		s := r.blocks[at].clone()
		for at < offset {
			in := r.decoded[at/4]
			if in == nil || !in.Flow.FallsThrough() {
				return nil
			}
			s.step(in, at, r.target.Lanes())
			at += int32(in.Size)
		}
		if at != offset {
			return nil
		}
		// Scratch comes first, since no call changes it; and the first saved before later copies.
		return &snapshot{s, slices.SortedFunc(maps.Keys(s.vectors), func(a, b place) int {
			return cmp.Or(cmp.Compare(a.reg, b.reg), cmp.Compare(a.slot.origin, b.slot.origin), cmp.Compare(a.slot.offset, b.slot.offset))
		})}
	})
}
