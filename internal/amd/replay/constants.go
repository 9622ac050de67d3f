package replay

import (
	"slices"
	"strings"

	"gpudbg/internal/amd/interp"
	"gpudbg/internal/amd/isa"
	"gpudbg/wave"
)

// relativeLength is the most instructions in which the compiler adds an offset to the PC.
const relativeLength = 8

// relative evaluates an address that code makes from its own PC, if ops start with that.
func (p *Program) relative(ops []*op) (wave.Address, bool) {
	if len(ops) == 0 || !strings.HasPrefix(ops[0].Name, "s_getpc") || len(ops[0].Dst) == 0 {
		return 0, false
	}
	pair := ops[0].Dst[0].Reg
	state, machine := interp.NewWave(p.target), interp.New(p.target, p, noMemory{})
	for _, o := range ops[:min(len(ops), relativeLength)] {
		state.PC = o.pc
		machine.Step(state)
		if strings.HasPrefix(o.Name, "s_add") && o.writes.Has(pair+1) {
			value, quality := state.Get64(pair, 0)
			return wave.Address(value), quality == interp.Exact
		}
	}
	return 0, false
}

// targetOf returns where an indirect jump or call leads, if the code before it makes that from the PC.
func (p *Program) targetOf(before []*op, jump *op) (wave.Address, bool) {
	for i := range slices.Backward(before) {
		if target, ok := p.relative(before[i:]); ok && before[i].Dst[0].Reg == jump.Src[0].Reg {
			return target, true
		}
	}
	return 0, false
}

// Constants returns the addresses that some code makes from its own PC, in its
// order: those of strings, variables and callees.
func (p *Program) Constants(code wave.Range) []wave.Address {
	if code.Size() > maxFunction {
		return nil
	}
	bytes, _ := p.code.Code(code)
	var addresses []wave.Address
	for at := 0; at < len(bytes); {
		in, err := p.target.Decode(bytes[at:])
		if err != nil {
			at += 4
			continue
		}
		if strings.HasPrefix(in.Name, "s_getpc") {
			ops, _ := p.decodeSome(code.Start+wave.Address(at), bytes[at:], relativeLength)
			if address, ok := p.relative(ops); ok {
				addresses = append(addresses, address)
			}
		}
		at += in.Size
	}
	return addresses
}

// Callee returns the entry of the function that was called from just before returnPC, if the code names it.
func (p *Program) Callee(returnPC wave.Address) (wave.Address, bool) {
	call := p.previous(returnPC)
	if call == nil || call.Flow != isa.Call || len(call.Src) == 0 {
		return 0, false
	}
	return p.targetOf(approach(call, lookBack), call)
}

// CallArguments are the first words passed to a function, in one lane.
type CallArguments [8]wave.Optional[uint32]

func argumentsIn(state *interp.Wave, lane int) CallArguments {
	var words CallArguments
	for i := range words {
		value, quality := state.Get(isa.V0+isa.Reg(i), lane)
		words[i] = wave.Optional[uint32]{Value: value, Known: quality == interp.Exact}
	}
	return words
}

// ConstantArguments returns those arguments of the call that returns to
// returnPC which the code just before it sets to constants.
func (p *Program) ConstantArguments(returnPC wave.Address) CallArguments {
	const longest = 128
	call := p.previous(returnPC)
	if call == nil {
		return CallArguments{}
	}
	state, machine := interp.NewWave(p.target), interp.New(p.target, p, noMemory{})
	for _, o := range approach(call, longest) {
		// Lanes that reach the call ran all the code that leads straight to it.
		state.SetExec(wave.FirstLanes(p.target.Lanes()))
		if o.writes.Has(isa.ExecLo) {
			state.Forget(vectorRegisters)
		}
		state.PC = o.pc
		if !machine.Step(state).Outcome.Advanced() {
			state.Forget(o.writes)
		}
	}
	return argumentsIn(state, 0)
}

var vectorRegisters = func() (set isa.RegSet) {
	set.Add(isa.V0, len(CallArguments{}))
	return set
}()

// ReplayArguments runs a wave again up to the first time that a lane makes the
// call that returns to returnPC, and returns what it passes.
func (p *Program) ReplayArguments(s *Subject, returnPC wave.Address, lane int) CallArguments {
	var words CallArguments
	call := p.previous(returnPC)
	if call == nil || !s.identified() {
		return words
	}
	search := p.newSearch(s, quickSteps)
	search.explore(s.identity(), func(r *run) bool {
		if r.state.PC != call.pc {
			return false
		}
		active, unknown := r.state.Exec()
		if r.want(r.taints.ofRegisters(isa.V0, len(words)) | r.taints.ofRegisters(isa.ExecLo, 2)) {
			return true
		}
		if active.Has(lane) && len(r.choices) == 0 {
			words, r.satisfied = argumentsIn(r.state, lane), true
		}
		return (active | unknown).Has(lane)
	})
	return words
}

// noMemory is memory of which nothing is known.
type noMemory struct{}

func (noMemory) Allow(*interp.Wave, *interp.Access) bool { return true }

func (noMemory) Load(*interp.Wave, wave.Space, int, wave.Address, []byte) interp.Quality {
	return interp.Unknown
}

func (noMemory) Store(*interp.Wave, wave.Space, int, wave.Address, []byte, interp.Quality) {}

// LastCall returns the call that set a wave's return address, if its target is the wave's PC.
func (p *Program) LastCall(w *wave.Wave) (wave.Address, bool) {
	saved, err := savedState(p.target, w)
	if err != nil {
		return 0, false
	}
	back, _ := saved.Get64(returnAddress, 0)
	call := p.previous(wave.Address(back))
	if call == nil || call.Flow != isa.Call || len(call.Src) == 0 || call.Src[0].Kind != isa.Register {
		return 0, false
	}
	target, _ := saved.Get64(call.Src[0].Reg, 0)
	return call.pc, wave.Address(target) == w.PC || call.Src[0].Reg == returnAddress
}
