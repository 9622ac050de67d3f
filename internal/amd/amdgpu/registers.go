package amdgpu

import (
	"encoding/binary"
	"errors"
	"strconv"
	"sync"

	"gpudbg/wave"
)

const (
	// aliasEnd is the slot after the last SGPR alias, if that many slots are saved.
	aliasEnd = 108
	// These count back from the end of the aliases. The last two are on gfx9 only.
	vccFromEnd         = 2
	xnackMaskFromEnd   = 4
	flatScratchFromEnd = 6

	gfx9NamedSGPRs = 102
	rdnaNamedSGPRs = 106
	// maxVectorRegisters is what a state word can describe: 1024, and 120 shared.
	maxVectorRegisters = 1144
	commonRegisters    = 128
)

type registerClass uint8

const (
	scalarClass registerClass = iota
	vectorClass
	accumulationClass
	systemClass
)

// Place is where a register is saved.
type Place struct {
	Name    string
	Address wave.Address
	// Bits is the width of one value.
	Bits int
	// Lanes is the number of values, or 0 for a register that all lanes share.
	Lanes int
	class registerClass
}

// The names are made once, in two steps, as few waves have more than a hundred registers of a class.
var (
	commonNames = sync.OnceValue(func() [systemClass][]string { return numberedNames(commonRegisters) })
	allNames    = sync.OnceValue(func() [systemClass][]string { return numberedNames(maxVectorRegisters) })
)

func numberedNames(count int) (names [systemClass][]string) {
	for class, prefix := range [...]string{"s", "v", "a"} {
		names[class] = make([]string, count)
		for n := range count {
			names[class][n] = prefix + strconv.Itoa(n)
		}
	}
	return names
}

// Place returns where a register is saved. The saved "pc" of a parked wave is not
// its true one: edit that, and "scc", through package trap.
func (r *Record) Place(name string) (Place, bool) {
	for _, place := range r.places() {
		if place.Name == name {
			return place, true
		}
	}
	return Place{}, false
}

func (r *Record) places() []Place {
	s, names := r.shape, commonNames()
	if max(s.vgprs+s.sharedVGPRs, s.agprs) > commonRegisters {
		names = allNames()
	}
	places := make([]Place, 0, s.vgprs+s.agprs+s.sharedVGPRs+s.sgprs+32)
	next := r.start
	for _, part := range [...]struct {
		class               registerClass
		first, count, lanes uint32
	}{{vectorClass, 0, s.vgprs, s.lanes}, {accumulationClass, 0, s.agprs, s.lanes}, {vectorClass, s.vgprs, s.sharedVGPRs, 32}} {
		for n := range part.count {
			places = append(places, Place{names[part.class][part.first+n], next, 32, int(part.lanes), part.class})
			next += wave.Address(4 * part.lanes)
		}
	}
	named := uint32(rdnaNamedSGPRs)
	if r.layout().savesSomeSGPRs() {
		named = min(s.sgprs, gfx9NamedSGPRs)
	}
	for n := range named {
		places = append(places, Place{names[scalarClass][n], r.sgprAddress(n), 32, 0, scalarClass})
	}
	return append(places, r.systemPlaces()...)
}

func (r *Record) aliasSlot(fromEnd uint32) uint32 { return min(r.shape.sgprs, aliasEnd) - fromEnd }

func (r *Record) hardwareWord(word int) wave.Address { return r.hardware() + wave.Address(4*word) }

func (r *Record) sgprAddress(n uint32) wave.Address {
	// The slots of xnack_mask are stale: it is saved in the hardware block.
	if half := n - r.aliasSlot(xnackMaskFromEnd); half < 2 && r.layout().savesSomeSGPRs() {
		return r.hardwareWord(r.layout().hardware.xnackMask + int(half))
	}
	return r.sgprs() + wave.Address(4*n)
}

// scratchRegisterAddress returns where flat_scratch is saved, or 0.
func (r *Record) scratchRegisterAddress() wave.Address {
	if word := r.layout().hardware.scratch; word != 0 {
		return r.hardwareWord(word)
	}
	if r.shape.sgprs == 0 {
		return 0
	}
	return r.sgprAddress(r.aliasSlot(flatScratchFromEnd))
}

func (r *Record) systemPlaces() []Place {
	l, maskBits := r.layout(), int(r.shape.lanes)
	var places []Place
	add := func(name string, address wave.Address, bits int) {
		places = append(places, Place{name, address, bits, 0, systemClass})
	}
	add("pc", r.hardwareWord(wordPC), 64)
	add("exec", r.hardwareWord(wordExec), maskBits)
	if r.shape.sgprs != 0 {
		add("vcc", r.sgprAddress(r.aliasSlot(vccFromEnd)), maskBits)
		add("flat_scratch", r.scratchRegisterAddress(), 64)
	}
	add("m0", r.hardwareWord(wordM0), 32)
	if l.savesSomeSGPRs() {
		add("xnack_mask", r.hardwareWord(l.hardware.xnackMask), 64)
	} else {
		add("xnack_mask", r.hardwareWord(l.hardware.xnackMask), 32)
	}
	h := &l.hardware
	for _, saved := range [...]struct {
		name string
		word int
	}{
		{"status", h.status}, {"state_priv", h.statePriv}, {"mode", h.mode}, {"trapsts", h.trapSts},
		{"excp_flag_priv", h.excpFlagPriv}, {"excp_flag_user", h.excpFlagUser}, {"trap_ctrl", h.trapCtrl},
	} {
		if saved.word != 0 {
			add(saved.name, r.hardwareWord(saved.word), 32)
		}
	}
	for n := range ttmpCount {
		add("ttmp"+strconv.Itoa(n), r.hardwareWord(h.ttmps+n), 32)
	}
	return places
}

// Registers implements wave.Source. Registers that a damaged dump lacks are marked as missing.
func (r *Record) Registers() (*wave.Registers, error) {
	control, err := r.ReadControl()
	if err != nil {
		return nil, err
	}
	raw := make([]byte, r.registersEnd()-r.start)
	_, err = r.memory().ReadAt(raw, r.start)
	if errors.Is(err, wave.ErrExpired) {
		return nil, err
	}
	whole, family := err == nil, r.ABI().Family

	s, values := r.shape, make([]uint32, r.shape.vectorBytes()/4)
	registers := &wave.Registers{
		Scalar: make([]wave.Register, 0, rdnaNamedSGPRs), Vector: make([]wave.Register, 0, s.vgprs+s.sharedVGPRs), System: make([]wave.Register, 0, 2*ttmpCount),
	}
	classes := [...]*[]wave.Register{&registers.Scalar, &registers.Vector, &registers.Accumulation, &registers.System}
	for _, place := range r.places() {
		bytes := raw[place.Address-r.start:][:place.Bits/8*max(place.Lanes, 1)]
		var lost error
		if !whole {
			_, lost = r.memory().ReadAt(bytes, place.Address)
		}
		register := place.register(bytes, values[min(len(values), int(place.Address-r.start)/4):])
		switch {
		case lost != nil:
			register.Missing = ^wave.LaneMask(0)
		case place.Name == "pc":
			register.Value = uint64(r.wave.PC)
		case place.class == systemClass:
			register.Fields = family.Fields(place.Name)
		}
		*classes[place.class] = append(*classes[place.class], register)
	}
	scc := wave.Register{Name: "scc", Bits: 1}
	if family.SCC(new(control.Registers())) {
		scc.Value = 1
	}
	registers.System = append(registers.System, scc)
	return registers, nil
}

// ScalarWord reads one SGPR, for a reader that wants a few words of many waves.
// It reports false if it cannot; Registers then tells why.
func (r *Record) ScalarWord(n int) (uint32, bool) {
	if n < 0 || n >= min(int(r.shape.sgprs), gfx9NamedSGPRs) {
		return 0, false
	}
	word, err := wave.ReadUint32(r.memory(), r.sgprAddress(uint32(n)))
	return word, err == nil
}

// VectorWord is ScalarWord for one lane of a VGPR.
func (r *Record) VectorWord(n, lane int) (uint32, bool) {
	if n < 0 || n >= int(r.shape.vgprs) || lane < 0 || lane >= int(r.shape.lanes) {
		return 0, false
	}
	word, err := wave.ReadUint32(r.memory(), r.start+wave.Address(4*(n*int(r.shape.lanes)+lane)))
	return word, err == nil
}

// register keeps the values of its lanes at the start of room.
func (p *Place) register(bytes []byte, room []uint32) wave.Register {
	register := wave.Register{Name: p.Name, Bits: p.Bits}
	switch {
	case p.Lanes > 0:
		register.Lanes = room[:p.Lanes:p.Lanes]
		for lane := range register.Lanes {
			register.Lanes[lane] = binary.LittleEndian.Uint32(bytes[4*lane:])
		}
	case p.Bits == 64:
		register.Value = binary.LittleEndian.Uint64(bytes)
	default:
		register.Value = uint64(binary.LittleEndian.Uint32(bytes))
	}
	return register
}
