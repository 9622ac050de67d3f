package replay

import (
	"gpudbg/internal/amd/interp"
	"gpudbg/internal/amd/isa"
	"gpudbg/wave"
)

// sources is a set of load instructions, by the numbers that a search gives them.
type sources uint64

// taints tracks which loads each value may depend on, so that a replay reads
// only the memory that it turns out to need. It errs towards too many.
type taints struct {
	registers [isa.RegLimit]sources
	// private is by word of scratch; scattered is for stores whose lanes differ in address.
	private   map[wave.Address]sources
	scattered sources
	// stored is what went into LDS or global memory.
	stored sources
	// path is what the branches so far depended on.
	path sources
}

func (t *taints) ofRegisters(first isa.Reg, count int) (set sources) {
	for _, s := range t.registers[first : first+isa.Reg(count)] {
		set |= s
	}
	return set
}

func (t *taints) ofInputs(o *op) (set sources) {
	for _, r := range o.inputs {
		set |= t.registers[r]
	}
	return set
}

// ofAddress returns what an access's addresses and lanes depend on.
func (t *taints) ofAddress(o *op) (set sources) {
	for r := range o.Access.AddressRegs().All() {
		set |= t.registers[r]
	}
	if !o.Access.IsScalar() {
		set |= t.ofRegisters(isa.ExecLo, 2)
	}
	return set
}

// write gives o's results a taint. Unless all lanes are active, vectors keep their old one too.
func (t *taints) write(o *op, set sources, allLanes bool) {
	for _, r := range o.output {
		if allLanes || !r.IsVector() {
			t.registers[r] = 0
		}
		t.registers[r] |= set
	}
}

// throughScratch follows an access to scratch, and returns the taint of what it loads.
func (t *taints) throughScratch(a *interp.Access, data sources) (loaded sources) {
	first, uniform := wave.Address(0), a.UnknownAddress == 0
	for lane := range a.Private.All() {
		if a.Private&(1<<lane-1) == 0 {
			first = a.Address[lane]
		}
		uniform = uniform && a.Address[lane] == first
	}
	if !uniform {
		if a.Kind != wave.Read {
			t.scattered |= data
			return t.scattered
		}
		for _, set := range t.private {
			loaded |= set
		}
		return loaded | t.scattered
	}
	for word := first / 4; word <= (first+wave.Address(a.Size)-1)/4; word++ {
		if a.Kind != wave.Read && data != 0 {
			t.private[word] |= data
		}
		loaded |= t.private[word]
	}
	return loaded | t.scattered
}
