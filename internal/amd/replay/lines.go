package replay

import (
	"iter"
	"slices"
	"strings"

	"gpudbg/internal/amd/isa"
	"gpudbg/wave"
)

// Users yields the instructions that compute with what the load at pc gives, the nearest first. Mere copies are left out.
func (p *Program) Users(pc wave.Address) iter.Seq[wave.Address] {
	const farthest = 1024
	type visit struct {
		*op
		holders isa.RegSet
	}
	return func(yield func(wave.Address) bool) {
		load := p.at(pc)
		if p.functionAt(pc) == nil || load == nil || load.Access == nil {
			return
		}
		seen := map[*op]bool{load: true}
		for work := []visit{{load, load.Access.Result.Regs()}}; len(work) > 0 && len(seen) < farthest; work = work[1:] {
			for _, o := range work[0].after {
				if seen[o] {
					continue
				}
				seen[o] = true
				var holders isa.RegSet
				for reg := range work[0].holders.All() {
					if !o.writes.Has(reg) {
						holders.Add(reg, 1)
					}
				}
				if o.Reads().Overlaps(work[0].holders) {
					if !strings.Contains(o.Name, "_mov_") && !yield(o.pc) {
						return
					}
					if len(o.Dst) > 0 {
						holders = holders.Union(o.Dst[0].Regs())
					}
				}
				if holders != (isa.RegSet{}) {
					work = append(work, visit{o, holders})
				}
			}
		}
	}
}

// LoopsWithin reports whether the instruction at pc can run again after only instructions that are allowed.
func (p *Program) LoopsWithin(pc wave.Address, allowed func(wave.Address) bool) (loops bool) {
	start := p.at(pc)
	if p.functionAt(pc) == nil || start == nil {
		return false
	}
	reachable(start, func(o *op) []*op {
		if !allowed(o.pc) {
			return nil
		}
		loops = loops || slices.Contains(o.after, start)
		return o.after
	})
	return loops
}
