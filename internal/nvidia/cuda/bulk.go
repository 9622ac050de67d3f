package cuda

import (
	"gpudbg/internal/diagnose/finding"
	"gpudbg/internal/nvidia/sass"
	"gpudbg/wave"
)

// bulkCopy explains a fault of the tensor memory accelerator. One lane asks for a whole copy, so
// the address is the copy's first, and the fault can be anywhere in it.
func (s *site) bulkCopy(b sass.Bulk) *execution {
	e := &execution{Access: finding.Access{Kind: b.Kind, Space: wave.Global, Addresses: map[int]wave.Address{}}, instruction: s.in.String()}
	lanes := s.findLanes(e, s.valid, (*sass.Recovery).Ran)
	if len(lanes) == 0 {
		// The lane has ended, but the operands may be the same for every thread.
		lanes = []wave.Lane{{Number: s.valid.First(), PC: s.PC}}
	}
	// Lanes that the code does not tell apart elect one of themselves, and all give the same operands.
	lane := lanes[0]
	for _, other := range lanes {
		if e.ran.Has(other.Number) && !e.ran.Has(lane.Number) || other.Active && !lane.Active && e.ran == 0 {
			lane = other
		}
	}
	c, _ := recovered(s, e, lane, func(r *sass.Recovery) (sass.Copy, bool) {
		c := r.Copy(b)
		return c, c.Global.Known && len(c.Corner) == b.Rank && (b.Rank > 0 || c.Size.Known)
	})
	if e.possible.Count() == 1 && !e.missing {
		e.lanes = e.possible
	} else if e.possible != 0 {
		e.Note("It is one copy for the whole block, which one of %s asked for.", finding.LaneList(e.possible))
	}
	if b.Rank == 0 {
		s.explainBytes(e, c)
	} else {
		s.explainTile(e, b, c, s.stopped(lane))
	}
	address, known := e.Address.Get()
	if !known {
		return e
	}
	if e.Addresses[lane.Number] = address; e.looping {
		e.assume("The copy is in a loop, so the address may be that of a later turn.")
	}
	for _, doubt := range e.assumed {
		e.Doubt(finding.Likely, "%s", doubt)
	}
	e.Unreachable = s.exception == illegalAddress
	e.Dangling = s.dangles(e)
	return e
}

func (s *site) explainBytes(e *execution, c sass.Copy) {
	const alignment = 16
	e.Size, e.Argument = c.Size.Value*map[bool]int{true: 1}[c.Size.Known], s.pointer()
	switch {
	case s.exception == illegalAddress:
		e.Address = c.Global
		e.Note("It is a bulk copy (cp.async.bulk): the address is its first, and the fault can be anywhere in it.")
	case c.Global.Known && c.Global.Value%alignment != 0 && e.Kind != "":
		e.Address = c.Global
		e.Note("A bulk copy's addresses must be multiples of %d.", alignment)
	default:
		s.blameShared(e, c, alignment, e.Size)
	}
}

// blameShared blames the copy's end in shared memory, if that is misaligned or too near the end.
func (s *site) blameShared(e *execution, c sass.Copy, alignment wave.Address, size int) {
	address, known := c.Shared.Get()
	switch limit := wave.Address(s.Workgroup.LocalSize); {
	case known && address%alignment != 0:
		e.Note("This copy's address in shared memory must be a multiple of %d, and is %v.", int(alignment), address%windowSize)
		e.Outside = "an address in shared memory that is not aligned for the copy"
	case known && limit != 0 && address%windowSize+wave.Address(size) > limit:
		e.Outside = "an address too near the end of the block's shared memory, " + limit.String()
	default:
		e.Kind = ""
		return
	}
	e.Space, e.Address, e.Argument = wave.Local, c.Shared, wave.Optional[int]{}
	e.Kind = map[bool]wave.AccessKind{true: wave.Write, false: wave.Read}[e.Kind == wave.Read]
}

func (s *site) explainTile(e *execution, b sass.Bulk, c sass.Copy, lane stoppedLane) {
	const sharedAlignment = 128
	where, located := c.Global.Get()
	data := make(row, tensorMapAlignment)
	if !located || !lane.read(data, wave.Global, where) {
		if verdict, why := s.judgeGlobal(&e.Access, where); located && verdict == guilty && s.exception == illegalAddress {
			e.Kind, e.Size, e.Address = wave.Read, tensorMapSize, c.Global
			e.Note("The address is that of the tensor map itself, %s. Pass it as a __grid_constant__ argument, or copy it to the GPU.", why)
		} else if located {
			e.Note("It copies the box at %s of the tensor map at %v, which is not in this dump: check the buffer that the map was made for.", cornerOf(c), where)
		} else {
			e.Note("It copies a box of a tensor map that could not be found: check the buffer that the map was made for.")
		}
		return
	}
	if s.grid != nil && s.grid.arguments().Contains(where) {
		// The map starts with its pointer.
		e.Argument = wave.Known(int(where - s.grid.arguments().Start))
	}
	m, valid := decodeTensorMap(data)
	if !valid || len(m.sizes) != b.Rank {
		e.Kind = ""
		e.Doubt(finding.Likely, "The bytes at %v are no tensor map of %d dimensions. Check what cuTensorMapEncodeTiled returned.", where, b.Rank)
		return
	}
	e.Size = int(m.element.size)
	for _, n := range m.box {
		e.Size *= int(n)
	}
	e.Note("It copies the box at %s of a tensor map: %v, from %v on.", cornerOf(c), m, m.base)
	if s.exception != illegalAddress {
		s.blameShared(e, c, sharedAlignment, e.Size)
		return
	}
	e.Note("The copy stays within those sizes, so the map claims memory that its buffer does not have, or no longer has.")
	if c.Corner != nil && !b.Irregular && !m.interleaved {
		first, _, touches := m.span(c.Corner)
		e.Address = wave.Optional[wave.Address]{Value: first, Known: touches}
	}
}

func cornerOf(c sass.Copy) string {
	if c.Corner == nil {
		return "an unknown corner"
	}
	return shape(c.Corner)
}
