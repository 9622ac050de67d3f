package frames

import (
	"errors"

	"gpudbg/internal/amd/isa"
	"gpudbg/internal/debuginfo/cfi"
	"gpudbg/internal/debuginfo/location"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/wave"
)

var errNoCFI = errors.New("the function has no call frame information")

// rules returns the frame's call frame information, or nil if there is none of
// use. Upstream LLVM writes entries without a single rule.
func (a *activation) rules() *cfi.Rules {
	if a.function == nil {
		return nil
	}
	if rules := cfi.At(a.table, a.function.Object, a.at); rules != nil && rules.Registers[rules.ReturnRegister].Kind != cfi.Undefined {
		return rules
	}
	return nil
}

func (a *activation) context() *location.Context {
	return &location.Context{State: frameState{activation: a}}
}

// cfa returns the canonical frame address: the stack pointer at entry, in the wave's scratch.
func (a *activation) cfa(rules *cfi.Rules) (location.Location, error) {
	switch {
	case rules == nil:
		return location.Location{}, errNoCFI
	case rules.CFA.Code != nil:
		return a.context().Evaluate(symbols.Expression{Code: rules.CFA.Code})
	}
	space, ok := symbols.AddressSpace(rules.CFASpace)
	if !ok {
		return location.Location{}, errNoCFI
	}
	base, err := frameState{activation: a}.Word(rules.CFA.Register, 0, false)
	return location.At(space, wave.Address(int64(base)+rules.CFA.Offset)), err
}

// savedAt returns where a rule says that a register's value at entry lies.
func (a *activation) savedAt(rules *cfi.Rules, r location.Register) (location.Location, error) {
	rule := rules.Registers[r]
	switch rule.Kind {
	case cfi.SameValue:
		return location.Location{Kind: location.InRegister, Register: r}, nil
	case cfi.InRegister:
		return location.Location{Kind: location.InRegister, Register: rule.Register}, nil
	case cfi.AtOffset:
		cfa, err := a.cfa(rules)
		return cfa.Plus(uint64(rule.Offset)), err
	case cfi.AtExpression:
		cfa, err := a.cfa(rules)
		if err != nil {
			cfa = location.Location{} // most expressions never look at it
		}
		return a.context().Evaluate(symbols.Expression{Code: rule.Code}, cfa)
	}
	return location.Location{}, errNoCFI
}

func (a *activation) returnByCFI() (wave.Address, bool) {
	rules := a.rules()
	if rules == nil {
		return 0, false
	}
	var b [8]byte
	saved, err := a.savedAt(rules, rules.ReturnRegister)
	if err != nil || saved.Read(frameState{activation: a}, b[:]) != nil {
		return 0, false
	}
	return wave.Address(le.Uint64(b[:])), true
}

func (a *activation) entryByCFI(w word) candidates {
	rules := a.rules()
	if rules == nil {
		return nil
	}
	if w.reg == stackPointer {
		return a.stackPointerByCFI(rules)
	}
	reg, index := w.reg, w.lane
	if reg == isa.ExecHi {
		reg, index = isa.ExecLo, 1
	}
	number, ok := dwarfNumber(reg, a.wave.LaneCount)
	if !ok {
		return nil
	}
	saved, err := a.savedAt(rules, number)
	if _, hasRule := rules.Registers[number]; !hasRule && isPreserved(w.reg) && a.analyse() == nil {
		return a.current(w)
	}
	var b [4]byte
	if err != nil || saved.Plus(4*uint64(index)).Read(frameState{activation: a}, b[:]) != nil {
		return nil
	}
	// For a register that need not be preserved, only the inactive lanes are saved, though the rule names all.
	if w.reg.IsVector() && !isPreserved(w.reg) && rules.Registers[number].Kind == cfi.AtOffset {
		return nil
	}
	return candidates{le.Uint32(b[:])}
}

func (a *activation) stackPointerByCFI(rules *cfi.Rules) candidates {
	// The rule may name a frame pointer that has been aligned, so the code's word counts for more.
	if found := a.entryByCode(word{reg: stackPointer}); found != nil {
		return found
	}
	cfa, err := a.cfa(rules)
	target, _ := a.target()
	if err != nil || cfa.Kind != location.Memory || cfa.Space != wave.PrivateWave {
		return nil
	}
	if target.HasArchitectedScratch() {
		cfa.Offset /= uint64(a.wave.LaneCount)
	}
	return candidates{uint32(cfa.Offset)}
}
