package interp

import (
	"encoding/binary"
	"strings"

	"gpudbg/internal/amd/isa"
	"gpudbg/wave"
)

// maxAccessSize is the most bytes that a lane moves at once.
const maxAccessSize = 128

// transfer is a load, a store or an atomic.
type transfer struct {
	in *isa.Instruction
	*isa.Access
	// signed says how a load of less than a word is widened. half is the part of
	// the register that a d16 instruction moves.
	signed bool
	half   isa.Part
	// combine is an atomic's operation.
	combine func(old, data, data2 uint64) uint64
}

func compileAccess(in *isa.Instruction) action {
	t := &transfer{in: in, Access: in.Access}
	if t.Addressing == isa.OpaqueAddress {
		return nil
	}
	for word := range strings.SplitSeq(in.Name, "_") {
		switch word {
		case "format", "tr":
			return nil
		case "sbyte", "sshort", "i8", "i16":
			t.signed = true
		case "d16":
			t.half = isa.LowHalf
		case "hi":
			t.half = isa.HighHalf
		}
	}
	move := t.load
	switch {
	case t.ToLDS:
		return t.copyToLDS
	case t.Kind == wave.Write:
		move = t.store
	case t.Kind == wave.Atomic:
		if t.combine = atomicOf(in); t.combine == nil || t.Pair || t.Data.Kind != isa.Register {
			return nil
		}
		move = t.update
	case t.Result.Kind != isa.Register || int(t.Result.Count) > (t.Size+3)/4*int(1+bit(t.Pair)):
		return nil // The extra word would be a status.
	}
	if t.Kind == wave.Write && t.Data.Kind != isa.Register {
		return nil
	}
	oneWord := t.Kind == wave.Read && t.Size == 4 && !t.Pair && t.Result.IsVector()
	return func(m *Machine, w *Wave) Outcome {
		a := m.begin(w, in)
		if a == nil {
			return Refused
		}
		lanes := wave.LaneMask(1)
		if !a.Scalar {
			active, maybe := w.Exec()
			lanes = active | maybe
		}
		if oneWord {
			lanes &^= t.loadWords(m, w, a)
		}
		for lane := range lanes.All() {
			move(m, w, a, lane)
		}
		w.moveSpills(a)
		return Executed
	}
}

// begin locates an instruction's access and returns it, unless the memory refuses it.
func (m *Machine) begin(w *Wave, in *isa.Instruction) *Access {
	a := &m.access
	a.locate(w, w.PC-wave.Address(in.Size), in)
	if !m.Memory.Allow(w, a) {
		return nil
	}
	w.dropSpills(a)
	return a
}

// spoil stands in for an access whose meaning is not known: what it may write becomes unknown.
func (m *Machine) spoil(w *Wave, in *isa.Instruction) bool {
	a := m.begin(w, in)
	if a == nil || a.Kind == wave.Read {
		return a != nil
	}
	for lane := range (a.Lanes &^ a.UnknownAddress).All() {
		for n := range 1 + bit(a.Pair) {
			m.Memory.Store(w, a.Space(lane), lane, a.at(lane, n), m.buffer[:a.Size], Unknown)
		}
	}
	return true
}

// at returns a lane's first or second address.
func (a *Access) at(lane int, n uint64) wave.Address {
	if n == 0 {
		return a.Address[lane]
	}
	return wave.Address(uint32(int64(a.Address[lane]) + a.Gap))
}

// quality returns the best that can be said of a value that a lane moves.
func (a *Access) quality(lane int) Quality {
	return qualityOf(a.unsure.Has(lane), a.inexact.Has(lane))
}

// reach returns how many of a lane's bytes touch memory at a known address.
func (a *Access) reach(lane int) int {
	switch {
	case !a.Lanes.Has(lane) || a.UnknownAddress.Has(lane):
		return 0
	case a.clipped.Has(lane):
		return int(a.room[lane])
	}
	return a.Size
}

func (t *transfer) load(m *Machine, w *Wave, a *Access, lane int) {
	words, space, reach := (a.Size+3)/4, a.Space(lane), a.reach(lane)
	least := a.quality(lane)
	for n := range 1 + bit(a.Pair) {
		p, at, quality := m.buffer[:4*words], a.at(lane, n), Exact
		clear(p[reach:])
		if reach > 0 {
			quality = m.Memory.Load(w, space, lane, at, p[:reach])
		}
		for i := range words {
			own := quality
			if quality != Exact && words > 1 && 4*i < reach {
				// One unknown word, such as a structure's padding, must not spoil the others.
				own = m.Memory.Load(w, space, lane, at+wave.Address(4*i), p[4*i:4*i+4])
			}
			t.deliver(w, t.Result.Reg+isa.Reg(int(n)*words+i), lane, binary.LittleEndian.Uint32(p[4*i:]), max(own, least))
		}
	}
}

// loadWords is a quicker load for the commonest case, one word from a sure address. It returns the lanes that it served.
func (t *transfer) loadWords(m *Machine, w *Wave, a *Access) wave.LaneMask {
	lanes, v, p := a.Lanes&^a.unsure, w.vector(t.Result.Reg), m.buffer[:4]
	unknown, approximate := wave.LaneMask(0), a.inexact
	for lane := range lanes.All() {
		switch m.Memory.Load(w, a.Space(lane), lane, a.Address[lane], p) {
		case Unknown:
			unknown |= 1 << lane
		case Approximate:
			approximate |= 1 << lane
		case Exact:
		}
		v.lanes[lane] = binary.LittleEndian.Uint32(p)
	}
	v.mark(lanes, unknown, approximate)
	return lanes
}

func (t *transfer) deliver(w *Wave, r isa.Reg, lane int, value uint32, quality Quality) {
	if t.signed && t.Size < 4 {
		value = uint32(signExtend(uint64(value), uint8(8*t.Size)))
	}
	if t.half == isa.Whole {
		w.Set(r, lane, value, quality)
		return
	}
	v := w.vector(r)
	v.spilled &^= 1 << lane
	shift, _ := span(t.half)
	v.lanes[lane] = v.lanes[lane]&^(0xffff<<shift) | value&0xffff<<shift
	unknown := [2]*wave.LaneMask{&v.lowUnknown, &v.highUnknown}[shift/16]
	*unknown = *unknown&^(1<<lane) | wave.LaneMask(bit(quality == Unknown)<<lane)
	v.approximate |= wave.LaneMask(bit(quality == Approximate) << lane)
}

// data returns what a register gives to a store.
func (t *transfer) data(w *Wave, r isa.Reg, lane int) (uint32, Quality) {
	if t.Size >= 4 || !r.IsVector() {
		return w.Get(r, lane)
	}
	v := w.vector(r)
	if t.half == isa.HighHalf {
		return v.lanes[lane] >> 16, qualityOf(v.highUnknown.Has(lane), v.approximate.Has(lane))
	}
	return v.lanes[lane], qualityOf(v.lowUnknown.Has(lane), v.approximate.Has(lane))
}

func (t *transfer) store(m *Machine, w *Wave, a *Access, lane int) {
	reach, space, least := a.reach(lane), a.Space(lane), a.quality(lane)
	for n := range 1 + bit(a.Pair) {
		first, at := [2]isa.Reg{t.Data.Reg, t.Data2.Reg}[n], a.at(lane, n)
		// Words of one quality go in one call.
		start, quality := 0, Exact
		for i := 0; i < reach; i += 4 {
			value, own := t.data(w, first+isa.Reg(i/4), lane)
			if own = max(own, least); i > start && own != quality {
				m.Memory.Store(w, space, lane, at+wave.Address(start), m.buffer[start:i], quality)
				start = i
			}
			quality = own
			binary.LittleEndian.PutUint32(m.buffer[i:], value)
		}
		if reach > 0 {
			m.Memory.Store(w, space, lane, at+wave.Address(start), m.buffer[start:reach], quality)
		}
	}
}

func (t *transfer) update(m *Machine, w *Wave, a *Access, lane int) {
	operand := func(r isa.Reg) (uint64, Quality) {
		if a.Size == 8 {
			return w.Get64(r, lane)
		}
		value, quality := w.Get(r, lane)
		return uint64(value), quality
	}
	data, quality := operand(t.Data.Reg)
	data2, quality2 := uint64(0), Exact
	if t.Data2.Kind == isa.Register {
		data2, quality2 = operand(t.Data2.Reg)
	} else if int(t.Data.Count) > a.Size/4 {
		data2, quality2 = operand(t.Data.Reg + isa.Reg(a.Size/4))
	}
	old, oldQuality := uint64(0), a.quality(lane)
	if a.reach(lane) == a.Size {
		p, space := m.buffer[:8], a.Space(lane)
		clear(p)
		oldQuality = max(oldQuality, m.Memory.Load(w, space, lane, a.Address[lane], p[:a.Size]))
		old = binary.LittleEndian.Uint64(p)
		binary.LittleEndian.PutUint64(p, t.combine(old, data, data2))
		m.Memory.Store(w, space, lane, a.Address[lane], p[:a.Size], max(oldQuality, quality, quality2))
	}
	if t.Result.Kind == isa.Register {
		for i := range isa.Reg(t.Result.Count) {
			w.Set(t.Result.Reg+i, lane, uint32(old>>(32*i)), oldQuality)
		}
	}
}

// copyToLDS loads from memory straight into LDS, where the lanes' data lie side by side from m0 on.
// The memory sees two accesses: a read, and then a write.
func (t *transfer) copyToLDS(m *Machine, w *Wave) Outcome {
	from := m.begin(w, t.in)
	if from == nil {
		return Refused
	}
	size, stride := max(from.Size, 4), 4
	if size > 4 {
		stride = 16
	}
	active, maybe := w.Exec()
	to := &Access{PC: from.PC, Instruction: t.in, Kind: wave.Write, Size: size, Lanes: active | maybe, Maybe: maybe, Local: active | maybe}
	start := to.use(w.read(registers(isa.M0, 1)))&ones(18) + uint64(t.Offset)
	to.UnknownAddress, to.Approximate = to.UnknownAddress&to.Lanes, to.Approximate&to.Lanes
	for lane := range to.Lanes.All() {
		to.Address[lane] = wave.Address(uint32(start) + uint32(lane*stride))
	}
	if !m.Memory.Allow(w, to) {
		return Refused
	}
	for lane := range (to.Lanes &^ to.UnknownAddress).All() {
		p, quality := m.buffer[:size], max(from.quality(lane), qualityOf(false, to.Approximate != 0))
		clear(p)
		if reach := from.reach(lane); reach > 0 {
			quality = max(quality, m.Memory.Load(w, from.Space(lane), lane, from.Address[lane], p[:reach]))
		}
		if t.signed {
			binary.LittleEndian.PutUint32(p, uint32(signExtend(uint64(binary.LittleEndian.Uint32(p)), uint8(8*from.Size))))
		}
		m.Memory.Store(w, wave.Local, lane, to.Address[lane], p, quality)
	}
	return Executed
}
