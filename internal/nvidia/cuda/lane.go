package cuda

import (
	"gpudbg/internal/nvidia/sass"
	"gpudbg/wave"
)

// maxCodeSize is twice that of the largest kernels.
const maxCodeSize = 8 << 20

// codeAround returns the decoded section that holds pc and its module, or nils.
func (w *warp) codeAround(pc wave.Address) (*sass.Code, *module) {
	if w.device.version < sass.OldestVersion {
		return nil, nil
	}
	m, s := w.dump.codeAt(pc)
	if s == nil || s.size > maxCodeSize {
		return nil, nil
	}
	code, ok := m.decoded.Load(s)
	if !ok {
		data, _ := w.dump.file.contents(s, maxCodeSize)
		incomplete := m.link(s, data)
		code, _ = m.decoded.LoadOrStore(s, sass.NewCode(s.address, data, w.device.version, incomplete...))
	}
	return code.(*sass.Code), m
}

// stoppedLane gives a lane's state to [sass.Recovery].
type stoppedLane struct {
	wave.Lane
	warp *warp
	// registers is nil if the dump lacks them.
	registers *wave.Registers
	module    *module
}

func (l stoppedLane) Register(r sass.Register) (uint32, bool) {
	var register *wave.Register
	switch number := int(r.Number); {
	case l.registers == nil:
	case r.File == sass.General && number < len(l.registers.Vector):
		register = &l.registers.Vector[number]
	case r.File == sass.Uniform && number < len(l.registers.Scalar):
		register = &l.registers.Scalar[number]
	default:
		register = l.registers.Lookup(r.String())
	}
	// Lanes that went another way may have written the warp's shared registers since.
	if register == nil || register.Lanes == nil && !l.Active {
		return 0, false
	}
	value, ok := register.For(l.Number)
	return uint32(value), ok
}

// addressBank is the constant bank in which a module keeps the addresses of its variables.
const addressBank = 4

func (l stoppedLane) Constant(bank, offset uint32) (uint32, bool) {
	g := l.warp.grid
	if g == nil {
		return 0, false
	}
	switch axis := offset / 4; {
	case bank == 0 && uint64(offset) >= g.argumentOffset:
		arguments, at := row(g.dispatch.Kernargs), int(uint64(offset)-g.argumentOffset)
		return arguments.u32(at), arguments.has(at, 4)
	// The driver's part of bank 0 starts with the sizes of the block and the grid.
	case bank == 0 && axis < 3 && l.warp.device.version <= sass.NewestVersion:
		return g.dispatch.WorkgroupSize[axis], true
	case bank == 0 && axis < 6 && l.warp.device.version <= sass.NewestVersion:
		return g.dispatch.Workgroups[axis-3], true
	case bank == addressBank:
		data, _ := l.module.file.contents(l.module.named(".nv.constant4"), uint64(offset)+4)
		return row(data).u32(int(offset)), row(data).has(int(offset), 4)
	case uint64(offset) < g.banks[bank].Size():
		return l.Memory(wave.Global, g.banks[bank].Start+wave.Address(offset))
	}
	return 0, false
}

func (l stoppedLane) Memory(space wave.Space, addr wave.Address) (uint32, bool) {
	data := make(row, 4)
	_, err := l.warp.Wave.ReadAt(data, space, l.Number, addr)
	return data.u32(0), err == nil
}

func (l stoppedLane) Position() (thread, block wave.Dim3, ok bool) {
	return l.WorkItem.Value, l.warp.Workgroup.Position.Value, true
}
