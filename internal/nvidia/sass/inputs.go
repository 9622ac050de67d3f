package sass

import "gpudbg/wave"

// load reads again what an instruction loaded.
func (r *Recovery) load(at moment, half int) value {
	in := r.code.instructions[at.step]
	a, _ := in.Access()
	address := r.address(at, a)
	// A later turn's index says nothing of this one's.
	if !address.ok || a.Size < 4 || r.timeless || r.Drifted {
		return value{}
	}
	v := word(r.lane.Memory(a.Space, wave.Address(address.n)+wave.Address(4*half)))
	r.Reloaded, r.Loaded = r.Reloaded || v.ok, &Load{r.code.address(at.step), a.Space, wave.Address(address.n), a.Size, v.ok}
	return v
}

// The special registers that a dump records. Each x is followed by y and z.
const (
	laneIndex    = 0x00
	threadIndexX = 0x21
	blockIndexX  = 0x25
	sharedWindow = 0x2f
	clusterRank  = 0x88
)

func (r *Recovery) special(in Instruction) value {
	p, ok := r.lane.Position()
	switch number := in.bits(72, 8); {
	case number == laneIndex:
		return word(p.Lane, ok)
	case number == sharedWindow:
		return value{uint64(p.SharedWindow >> 32), ok && p.SharedWindow != 0}
	case number == clusterRank:
		return word(p.Rank, ok)
	case number-threadIndexX < 3:
		return word(p.Thread[number-threadIndexX], ok)
	case number-blockIndexX < 3:
		return word(p.Block[number-blockIndexX], ok)
	}
	return value{}
}

func (r *Recovery) loadConstant(at moment, half int) value {
	in := r.code.instructions[at.step]
	index := known(0)
	if in.op != opULDC {
		index = r.register(at, in.register(firstSource))
	}
	if !index.ok || !in.readsBank() {
		return value{}
	}
	s := in.constant().plus(half)
	offset := s.number + uint32(index.n)
	unused := 32 - 8*in.accessSize()
	if unused <= 0 {
		return word(r.lane.Constant(s.bank, offset))
	}
	// The lowest bit of the size asks for the sign of a byte or a half.
	n, ok := r.lane.Constant(s.bank, offset&^3)
	if n = n >> (8 * (offset & 3)) << unused; in.bit(sizeField) {
		return word(uint32(int32(n)>>unused), ok)
	}
	return word(n>>unused, ok)
}

// readsBank is false for a load of a constant through a pointer, or with an index that chooses the bank.
func (in Instruction) readsBank() bool {
	if in.op == opLDCU {
		return in.form() == 3
	}
	return !in.bit(hasUniformBit) && in.bits(78, 2) == 0
}

// Bank says where the driver keeps the facts of a launch in constant bank 0.
type Bank struct {
	// BlockSize and GridSize are three words each.
	BlockSize, GridSize uint32
	// Arguments holds their generic address. It is 0 before Hopper.
	Arguments uint32
}

// DriverBank returns the offsets that code for a GPU reads those from.
func DriverBank(version int) Bank {
	switch {
	case version >= blackwell:
		return Bank{0x360, 0x370, 0x348}
	case version >= hopper:
		return Bank{0, 0xc, 0x198}
	}
	return Bank{0, 0xc, 0}
}
