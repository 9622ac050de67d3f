package replay

import (
	"bytes"
	"debug/elf"
	"math/rand/v2"
	"slices"
	"testing"

	"gpudbg/internal/amd/isa"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/internal/dev/libraries"
	"gpudbg/internal/diagnose/finding"
	"gpudbg/wave"
)

const loadAddress = libraries.LoadAddress

type tableCode struct{ *symbols.Table }

func (t tableCode) Function(pc wave.Address) (extent wave.Range, kernel, found bool) {
	if f := t.FunctionAt(pc); f != nil {
		return f.Range, f.IsKernel, true
	}
	return extent, false, false
}

// waiter follows the instructions after an access, up to the wait for it, a full counter or the wave's end.
type waiter struct {
	access *op
	later  int
}

func (w *waiter) endsAt(o *op) bool {
	counter, _ := counterOf(w.access)
	const fullCounter = 63
	if limit, waits := o.wait.For(counter); o.Flow == isa.End || w.later == fullCounter || waits && (limit == 0 || inOrder(w.access, counter) && w.later >= limit) {
		return true
	}
	if o.Counters.Has(counter) && inOrder(o, counter) {
		w.later++
	}
	return false
}

func TestLibrariesGiveAddresses(t *testing.T) {
	libraries.Survey(t, func(t *testing.T, o libraries.Object, tally libraries.Tally) {
		for _, f := range o.Sample() {
			k := o.KernelFor(f)
			target, _ := isa.Lookup(o.Arch, k.WavefrontSize)
			p := NewProgram(target, tableCode{o.Table})
			image, _ := elf.NewFile(bytes.NewReader(o.File))
			start := func() *loneWave { return newLoneWave(p, image, k, o.Arch) }
			if askRegisters(t, p, start(), f, tally); f.IsKernel {
				faultAtRandom(t, p, start, f.Symbol, tally)
			}
		}
	})
}

// askRegisters tries some of a function's accesses without running it: is the address among what the registers still tell?
func askRegisters(t *testing.T, p *Program, l *loneWave, f *symbols.Function, tally libraries.Tally) {
	const tries = 6
	function := p.functionAt(f.Start)
	if function == nil {
		t.Errorf("%s is too large", f.Symbol)
		return
	}
	accesses := slices.DeleteFunc(slices.Clone(function.ops), func(o *op) bool {
		return o.Access == nil || o.Access.Addressing == isa.LocalAddress || o.Access.Addressing == isa.ScratchAddress
	})
	l.state.ZeroUnknown()
	l.subject.Wave.Exec, l.subject.Judge = 1, func(wave.Address, wave.AccessKind) finding.Validity { return finding.Valid }
	s := p.newSearch(l.subject, 0)
	for _, i := range rand.New(rand.NewPCG(1, 1)).Perm(len(accesses))[:min(len(accesses), tries)] {
		w, stop := waiter{access: accesses[i]}, accesses[i]
		for n := 0; len(stop.after) > 0 && n < maxWalk; n++ {
			if stop = stop.after[0]; w.endsAt(stop) {
				break
			}
		}
		l.subject.Wave.PC = stop.pc
		pendings, _ := p.outstanding(l.subject)
		at := slices.IndexFunc(pendings, func(a *pending) bool { return a.op == accesses[i] })
		known := at >= 0 && s.rebuild(pendings[at], &Agreement{}).Lost == 0
		tally.Count("from registers", known)
	}
}

// fault is an access that was the first to touch a page.
type fault struct {
	waiter
	page wave.Address
	// lanes are those that begin in the page, and stop is the step of the wait.
	lanes   wave.LaneMask
	address [64]wave.Address
	stop    int
}

// possibleFaults runs a wave, and returns one for each instruction that could have faulted: at random, if it ran often.
func possibleFaults(p *Program, l *loneWave, random *rand.Rand) (faults []*fault) {
	const steps = 20_000
	var flying []*fault
	touched, runs := map[wave.Address]bool{}, map[*op]int{}
	for step := range steps {
		o := p.at(l.state.PC)
		if o == nil {
			break
		}
		flying = slices.DeleteFunc(flying, func(f *fault) bool {
			if !f.endsAt(o) {
				return false
			}
			f.stop, runs[f.access] = step, runs[f.access]+1
			if i := slices.IndexFunc(faults, func(other *fault) bool { return other.access == f.access }); i < 0 {
				faults = append(faults, f)
			} else if random.IntN(runs[f.access]) == 0 {
				faults[i] = f
			}
			return true
		})
		if l.accessed = nil; !l.step() {
			break
		}
		if f := firstTouch(l, touched); f != nil {
			f.access, flying = o, append(flying, f)
		}
	}
	return faults
}

func firstTouch(l *loneWave, touched map[wave.Address]bool) (f *fault) {
	const inPage = finding.PageSize - 1
	a := l.accessed
	if a == nil {
		return nil
	}
	lanes := a.Lanes &^ (a.Local | a.Private)
	for lane := range lanes.All() {
		page := a.Address[lane] &^ inPage
		if f == nil && !touched[page] && page&^0xfffff != madeUpKernargs && uint64(page-loadAddress) >= 1<<32 {
			f = &fault{page: page, address: a.Address}
		}
		if f != nil && page == f.page {
			f.lanes |= 1 << lane
		}
	}
	for lane := range lanes.All() {
		touched[a.Address[lane]&^inPage], touched[(a.Address[lane]+wave.Address(a.Size-1))&^inPage] = true, true
	}
	return f
}

// faultAtRandom takes a page away under some of a wave's accesses, and asks for the verdict at the wait for each.
func faultAtRandom(t *testing.T, p *Program, start func() *loneWave, name string, tally libraries.Tally) {
	const tries = 4
	random := rand.New(rand.NewPCG(2, 2))
	faults := possibleFaults(p, start(), random)
	random.Shuffle(len(faults), func(i, j int) { faults[i], faults[j] = faults[j], faults[i] })
	faults = faults[:min(len(faults), tries)]
	slices.SortFunc(faults, func(a, b *fault) int { return a.stop - b.stop })
	l, step := start(), 0
	for _, want := range faults {
		for ; step < want.stop; step++ {
			l.step()
		}
		w := l.subject.Wave
		w.PC = l.state.PC
		w.Exec, _ = l.state.Exec()
		l.subject.Judge = func(addr wave.Address, _ wave.AccessKind) finding.Validity {
			if addr&^(finding.PageSize-1) == want.page {
				return finding.Invalid
			}
			return finding.Valid
		}
		f := p.FindFault(l.subject)
		right := f.Guilty != nil && f.Guilty.PC == want.access.pc && f.Guilty.Culprits()&^f.Guilty.Straddling == want.lanes
		for lane := range want.lanes.All() {
			right = right && f.Guilty.Address[lane] == want.address[lane]
		}
		if tally.Count("with a replay", right); !right && f.Proven() {
			t.Errorf("%s: %v at %s faulted, but %v at %s is proven guilty", name, want.access, want.access.pc, f.Guilty.Instruction, f.Guilty.PC)
		} else if !right {
			t.Logf("%s: not found: %v at %s", name, want.access, want.access.pc)
		}
	}
}
