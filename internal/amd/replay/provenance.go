package replay

import (
	"encoding/binary"
	"maps"
	"math/bits"
	"slices"
	"strings"

	"gpudbg/internal/amd/interp"
	"gpudbg/internal/amd/isa"
	"gpudbg/wave"
)

// bases is the set of things that a value may be an offset from.
type bases uint64

const (
	// noBase is a value that is made from no pointer argument.
	noBase bases = 1 << iota
	// kernargBase is the address of the arguments themselves.
	kernargBase
	// anyBase is a value whose making was not followed.
	anyBase
	// firstPointer is the first of the subject's pointers. The others follow.
	firstPointer
)

// holding is what a register may hold.
type holding struct {
	bases bases
	// parked is what lanes hold that were inactive when it was written.
	parked bases
	// aged is true if the exec mask has changed since it was written.
	aged bool
}

// holdings leaves out the registers that hold no pointer.
type holdings map[isa.Reg]holding

func (h holdings) of(r isa.Reg) holding {
	if held, ok := h[r]; ok {
		return held
	}
	return holding{bases: noBase}
}

// sum returns the bases of a value that is computed from some registers together.
func (h holdings) sum(regs isa.RegSet) bases {
	pointers, plain := bases(0), noBase
	for r := range regs.All() {
		held := h.of(r).bases
		pointers, plain = pointers|held&^noBase, plain&held
	}
	return pointers | plain
}

func (h holdings) set(r isa.Reg, to bases) {
	old := h.of(r)
	held := holding{bases: to, parked: old.parked}
	if old.aged {
		held.parked |= old.bases &^ noBase
	}
	if h[r] = held; held == (holding{bases: noBase}) {
		delete(h, r)
	}
}

// merge adds what another path brings, and reports whether any of it is new.
func (h holdings) merge(other holdings) (grew bool) {
	for _, side := range []holdings{h, other} {
		for r := range side {
			a, b := h.of(r), other.of(r)
			if both := (holding{a.bases | b.bases, a.parked | b.parked, a.aged || b.aged}); both != a {
				h[r], grew = both, true
			}
		}
	}
	return grew
}

// provenance returns the offset of the one pointer argument that an access's address is made
// from on every path through its kernel. It needs no data, so it serves where a replay fails.
func (s *search) provenance(pc wave.Address) wave.Optional[int] {
	found := s.bases()[s.program.at(pc)]
	if found < firstPointer || found&(found-1) != 0 {
		return wave.Optional[int]{}
	}
	return wave.Known(s.subject.Pointers[bits.TrailingZeros64(uint64(found/firstPointer))])
}

// mayRewrite reports whether the kernel has code that could write the buffer that a load reads.
func (s *search) mayRewrite(load *op) bool {
	const unclear = noBase | anyBase
	all := s.bases()
	read, known := all[load]
	if !known || load.Access.Addressing == isa.LocalAddress {
		return true
	}
	for o, written := range all {
		switch {
		case o.Access == nil:
			return true
		case o.Access.Kind == wave.Read || o.Access.Addressing == isa.LocalAddress:
		case (read|written)&unclear != 0 || read&written != 0:
			return true
		}
	}
	return false
}

// addressBases follows the pointers along every path through the kernel, and returns the bases of
// each access's address, and anyBase for each call. It returns nil if the code cannot be followed.
func (s *search) addressBases() map[*op]bases {
	if s.launch == nil {
		return nil
	}
	f := s.program.functionAt(s.launch.Entry)
	start, err := interp.Start(s.subject.Wave.Queue.Agent.Arch, s.launch)
	if err != nil || f == nil || f.open || f.opAt(s.launch.Entry) == nil {
		return nil
	}
	entry, found := f.opAt(s.launch.Entry), map[*op]bases{}
	budget := briefSteps
	atLeaders := map[*op]holdings{entry: s.launchHoldings(start)}
	for work := []*op{entry}; len(work) > 0; work = work[1:] {
		o, held := work[0], maps.Clone(atLeaders[work[0]])
		for ; ; o = o.after[0] {
			if budget--; budget < 0 {
				return nil
			}
			if o.Access != nil {
				found[o] |= held.sum(o.Access.AddressRegs())
			} else if o.Flow == isa.Call {
				found[o] = anyBase
			}
			if s.flowThrough(o, held); len(o.after) != 1 || len(o.after[0].before) != 1 {
				break
			}
		}
		for _, next := range o.after {
			known, seen := atLeaders[next]
			if !seen {
				atLeaders[next] = maps.Clone(held)
			}
			if (!seen || known.merge(held)) && !slices.Contains(work[1:], next) {
				work = append(work, next)
			}
		}
	}
	return found
}

// launchHoldings finds the address of the arguments, and any that are preloaded, in a new wave's registers.
func (s *search) launchHoldings(start *interp.Wave) holdings {
	held := holdings{}
	const userRegisters = 32
	for n := range isa.Reg(userRegisters) {
		r := isa.S0 + n
		value, quality := start.Get64(r, 0)
		if quality != interp.Exact || value == 0 {
			continue
		}
		var is bases
		if wave.Address(value) == s.subject.Dispatch.KernargAddress {
			is = kernargBase
		}
		for _, offset := range s.subject.Pointers {
			if binary.LittleEndian.Uint64(s.subject.Kernargs[offset:]) == value {
				is |= s.argumentAt(offset)
			}
		}
		if is != 0 {
			held[r], held[r+1] = holding{bases: is}, holding{bases: is}
		}
	}
	return held
}

// argumentAt returns the base of the word at an offset among the arguments.
func (s *search) argumentAt(offset int) bases {
	i := slices.IndexFunc(s.subject.Pointers, func(start int) bool { return offset == start || offset == start+4 })
	switch {
	case i < 0:
		return noBase
	case firstPointer<<i == 0:
		return anyBase
	}
	return firstPointer << i
}

func (s *search) flowThrough(o *op, held holdings) {
	results := map[isa.Reg]bases{}
	if a := o.Access; a == nil {
		held.compute(o.Instruction, results)
	} else if from := held.sum(a.AddressRegs()); from&kernargBase != 0 {
		fixed := from == kernargBase && a.IsScalar() && a.AddressRegs() == a.Base.Regs()
		for word := range isa.Reg(a.Result.Count) {
			if results[a.Result.Reg+word] = anyBase; fixed {
				results[a.Result.Reg+word] = s.argumentAt(int(a.Offset) + 4*int(word))
			}
		}
	}
	for _, r := range o.output {
		if result, ok := results[r]; ok && r != isa.ExecLo && r != isa.ExecHi {
			held.set(r, result)
		} else {
			held.set(r, noBase)
		}
	}
	if o.Flow == isa.Call {
		const returnedWords = 32
		for word := range isa.Reg(returnedWords) {
			held.set(isa.V0+word, anyBase)
		}
	}
	if o.writes.Has(isa.ExecLo) {
		held.changeLanes(onlyNarrows(o))
	}
}

// compute gives the bases of an instruction's first result. Any other is a carry or a condition.
func (h holdings) compute(in *isa.Instruction, results map[isa.Reg]bases) {
	if in.Second != nil {
		h.compute(in.Second, results)
	}
	has := func(part string) bool { return strings.Contains(in.Name, part) }
	if len(in.Dst) == 0 || has("_cmp") {
		return
	}
	var read isa.RegSet
	for _, source := range in.Src {
		read = read.Union(source.Regs())
	}
	if in.ReadsDst() {
		read = read.Union(in.Dst[0].Regs())
	}
	result := h.sum(read)
	switch {
	case (has("cndmask") || has("cselect")) && len(in.Src) >= 2:
		result = h.sum(in.Src[0].Regs()) | h.sum(in.Src[1].Regs())
	case has("movrel"), has("writelane") && result != noBase, result&kernargBase != 0 && !has("_mov_"):
		result |= anyBase
	}
	for r := range in.Dst[0].Regs().All() {
		results[r] = result
	}
}

// changeLanes allows for a new exec mask. Unless it is narrower, parked lanes come back.
func (h holdings) changeLanes(narrower bool) {
	for r, held := range h {
		if !r.IsVector() {
			continue
		}
		if held.aged = true; !narrower {
			held.bases |= held.parked
		}
		h[r] = held
	}
}

// onlyNarrows reports whether an instruction that writes the exec mask cannot add a lane to it.
func onlyNarrows(o *op) bool {
	masksExec := len(o.Src) > 0 && o.Src[0].Regs().Has(isa.ExecLo)
	return slices.ContainsFunc([]string{"s_and_saveexec", "v_cmpx"}, func(name string) bool { return strings.HasPrefix(o.Name, name) }) ||
		masksExec && strings.HasPrefix(o.Name, "s_and")
}
