package replay

import (
	"slices"

	"gpudbg/internal/amd/isa"
	"gpudbg/wave"
)

// BarrierAt returns the barrier at which a wave with this PC waits. Depending on
// how the wave was saved, its PC is on the barrier or just past it.
func (p *Program) BarrierAt(pc wave.Address) (wave.Address, bool) {
	if o := p.at(pc); o != nil && o.Flow == isa.Barrier {
		return pc, true
	}
	// Barriers are one word long. Looking at that word first spares decoding the whole function.
	if o := p.at(pc - 4); o != nil && o.Flow == isa.Barrier && p.previous(pc) == o {
		return o.pc, true
	}
	return 0, false
}

// OnlyTraps reports whether the trap at pc is all that its kernel does.
func (p *Program) OnlyTraps(pc wave.Address) bool {
	if _, kernel, _ := p.code.Function(pc); !kernel {
		return false
	}
	f := p.functionAt(pc)
	if f == nil {
		return false
	}
	trap, _ := f.search(pc)
	return !slices.ContainsFunc(f.ops[:trap], func(o *op) bool {
		return o.Flow == isa.Branch || o.Flow == isa.Call || o.Access != nil && o.Access.Addressing == isa.GlobalAddress
	})
}

// MayLoop reports whether pc could be in a loop, and whether that could read memory. It reads no registers.
func (p *Program) MayLoop(pc wave.Address) (loops, reads bool) {
	const longestLoop = 1024
	f := p.functionAt(pc)
	if f == nil || f.opAt(pc) == nil {
		// Stripped code does not show where its functions are.
		return f == nil && p.at(pc) != nil, true
	}
	if !f.kernel {
		return true, true // The loop may be a caller's.
	}
	start, visited := f.opAt(pc), 0
	reachable(start, func(o *op) []*op {
		if visited++; visited > longestLoop {
			return nil
		}
		loops = loops || slices.Contains(o.after, start)
		reads = reads || o.Flow == isa.Call || o.Access != nil && o.Access.Kind != wave.Write
		return o.after
	})
	return loops, reads
}
