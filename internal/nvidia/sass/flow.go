package sass

import (
	"slices"
	"sync"

	"gpudbg/wave"
)

// Code is a section of machine code: a kernel and the functions that only it
// calls, or one function. Its methods may be called from several goroutines.
type Code struct {
	start        wave.Address
	instructions []Instruction
	// callees has where the calls lead that await a relocation.
	callees  map[step]wave.Address
	graph    func() *graph
	loops    sync.Map // step → polling
	controls sync.Map // step → []fork
	passages sync.Map // [2]wave.Address → Passage
	writings sync.Map // result → *writing
}

// step is an instruction's number in its Code.
type step int32

// Relocation is an address that the instruction at an offset still lacks. It is 0 if unknown.
type Relocation struct {
	Offset  uint64
	Address wave.Address
}

// NewCode returns the code at start, for a GPU of that version: 90 for sm_90.
func NewCode(start wave.Address, code []byte, version int, pending ...Relocation) *Code {
	c := &Code{start: start, instructions: make([]Instruction, len(code)/Size), callees: map[step]wave.Address{}}
	for i := range c.instructions {
		c.instructions[i] = Decode(code[i*Size:], version)
	}
	for _, r := range pending {
		s := step(r.Offset / Size)
		c.instructions[s].incomplete, c.callees[s] = true, r.Address
	}
	c.graph = sync.OnceValue(c.buildGraph)
	return c
}

func (c *Code) stepAt(pc wave.Address) (step, bool) {
	offset := uint64(pc - c.start)
	return step(offset / Size), offset%Size == 0 && offset/Size < uint64(len(c.instructions))
}

func (c *Code) address(s step) wave.Address { return c.start + wave.Address(s)*Size }

// At returns the instruction at pc.
func (c *Code) At(pc wave.Address) (Instruction, bool) {
	if s, ok := c.stepAt(pc); ok {
		return c.instructions[s], true
	}
	return Instruction{}, false
}

// target returns where a branch or a relative call leads.
func (in Instruction) target(pc wave.Address) wave.Address {
	words := in.signed(34, 48)
	if in.version >= hopper {
		words = words<<8 | int64(in.bits(16, 8))
	}
	return pc + Size + wave.Address(4*words)
}

func (c *Code) target(s step) (step, bool) { return c.stepAt(c.instructions[s].target(c.address(s))) }

// callsDirectly is false for a call through a register.
func (in Instruction) callsDirectly() bool {
	return in.opcode() == opCALLRel && in.form() == 4
}

// graph is the control flow within the functions. A call leads to the instruction after it.
type graph struct {
	next, previous [][]step
	// entries are where functions start.
	entries []step
	// open is true if there are jumps that the graph lacks.
	open bool
}

func (c *Code) buildGraph() *graph {
	n := len(c.instructions)
	g := &graph{next: make([][]step, n), previous: make([][]step, n), entries: []step{0}}
	link := func(from, to step) {
		if int(to) < n {
			g.next[from], g.previous[to] = append(g.next[from], to), append(g.previous[to], from)
		}
	}
	for i, in := range c.instructions {
		s := step(i)
		certain := in.always(guardField) && in.always(predicateIn)
		switch in.class() {
		case branch:
			if target, ok := c.target(s); ok {
				link(s, target)
			} else {
				g.open = true
			}
			// Bits 32 and 33 make it depend on whether the warp has diverged.
			certain = certain && in.bits(32, 2) == 0 && !in.bit(hasUniformBit)
		case indirect:
			g.open = true
		case leave:
		case call:
			if target, ok := c.target(s); ok && in.callsDirectly() {
				g.entries = append(g.entries, target)
			}
			certain = false
		default:
			certain = false
		}
		if !certain {
			link(s, s+1)
		}
	}
	slices.Sort(g.entries)
	g.entries = slices.Compact(g.entries)
	return g
}

// stepSet is a set of steps.
type stepSet []bool

// flood returns the steps that edges lead to from the starts, which are among
// them. It does not enter avoid.
func flood(edges [][]step, avoid step, starts ...step) stepSet {
	seen := make(stepSet, len(edges))
	for pending := slices.Clone(starts); len(pending) > 0; {
		s := pending[len(pending)-1]
		pending = pending[:len(pending)-1]
		if s != avoid && !seen[s] {
			seen[s] = true
			pending = append(pending, edges[s]...)
		}
	}
	return seen
}

const nowhere step = -1

// Passage is what a lane can have done between running one instruction and stopping at another.
type Passage struct {
	// Possible is false if no path within the function leads from one to the other.
	Possible bool
	// Straight is true if there is one path, on which lanes neither part nor meet.
	Straight bool
	// Forced is true if every path to the stop runs the instruction.
	Forced bool
	// Looping is true if the instruction may have run again since.
	Looping bool
	// Unsure is true if the function has jumps that could not be followed.
	Unsure bool

	from step
	// written is what may have changed since the instruction last began.
	written registerSet
}

// Passage returns the way from the instruction at from, which has run, to the
// one at stop, which has not.
func (c *Code) Passage(from, stop wave.Address) Passage {
	p, ok := c.passages.Load([2]wave.Address{from, stop})
	if !ok {
		p, _ = c.passages.LoadOrStore([2]wave.Address{from, stop}, c.findPassage(from, stop))
	}
	return p.(Passage)
}

func (c *Code) findPassage(from, stop wave.Address) Passage {
	first, ok := c.stepAt(from)
	last, alsoOK := c.stepAt(stop)
	p := Passage{from: first, written: allRegisters}
	if !ok || !alsoOK {
		return p
	}
	g := c.graph()
	p.Unsure = g.open
	if first == last {
		// The instruction was refused and changed nothing, unless a loop has come round to it.
		p.Possible, p.Straight, p.Forced, p.written = true, true, true, registerSet{}
		p.Looping = flood(g.next, nowhere, g.next[first]...)[first]
		return p
	}
	after := flood(g.next, first, g.next[first]...)
	if p.Possible = after[last]; !p.Possible {
		return p
	}
	before := flood(g.previous, first, g.previous[last]...)
	p.written, p.Straight = c.instructions[first].writes(), true
	for i, in := range c.instructions {
		if after[i] && before[i] {
			p.written.merge(in.writes())
		}
	}
	p.Looping = slices.ContainsFunc(g.previous[first], func(s step) bool { return after[s] })
	if p.Straight = c.straight(first, last); p.Straight && !p.Looping {
		// A loop further on that comes back to the stop would have been entered by the same lanes.
		p.Straight = !slices.ContainsFunc(g.next[last], func(s step) bool { return before[s] })
	}
	p.Forced = !flood(g.next, first, g.entries...)[last]
	return p
}

// straight reports whether the code from first falls through to last, with nothing that changes the lanes.
func (c *Code) straight(first, last step) bool {
	for s := first + 1; s < last; s++ {
		if class := c.instructions[s].class(); class >= branch && class != barrier {
			return false
		}
	}
	return first < last
}

// writing is where a register's value at some step comes from.
type writing struct {
	// steps are the instructions that may have been the last to write it, and between is what those after them write.
	steps   []step
	between registerSet
	// fromOutside is true if it may instead have come from outside the function.
	fromOutside bool
}

// writers finds who wrote r before at. Every lane asks the same, so the answers are kept.
func (c *Code) writers(r Register, at step) *writing {
	found, ok := c.writings.Load(result{at, r})
	if !ok {
		found, _ = c.writings.LoadOrStore(result{at, r}, c.findWriters(r, at))
	}
	return found.(*writing)
}

func (c *Code) findWriters(r Register, at step) *writing {
	g, found := c.graph(), &writing{}
	seen := map[step]bool{}
	for pending := []step{at}; len(pending) > 0 && len(seen) <= maxSearch; {
		s := pending[len(pending)-1]
		pending = pending[:len(pending)-1]
		_, entry := slices.BinarySearch(g.entries, s)
		found.fromOutside = found.fromOutside || entry
		for _, previous := range g.previous[s] {
			if seen[previous] {
				continue
			}
			seen[previous] = true
			if writes := c.instructions[previous].writes(); writes.has(r) {
				found.steps = append(found.steps, previous)
			} else {
				found.between.merge(writes)
				pending = append(pending, previous)
			}
		}
	}
	found.fromOutside = found.fromOutside || len(found.steps) == 0 || len(seen) > maxSearch
	return found
}

// maxSearch bounds the instructions that are searched for a register's writer.
const maxSearch = 8192
