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
	switch driver := sass.DriverBank(l.warp.device.version); {
	case bank == 0 && uint64(offset) >= g.argumentOffset:
		arguments, at := row(g.dispatch.Kernargs), int(uint64(offset)-g.argumentOffset)
		// The last argument may be a byte or a half.
		var word [4]byte
		n := copy(word[:], arguments[min(at, len(arguments)):])
		return row(word[:]).u32(0), n > 0
	case bank == 0 && (offset-driver.BlockSize)/4 < 3:
		return g.dispatch.WorkgroupSize[(offset-driver.BlockSize)/4], true
	case bank == 0 && (offset-driver.GridSize)/4 < 3:
		return g.dispatch.Workgroups[(offset-driver.GridSize)/4], true
	case bank == 0 && offset&^4 == driver.Arguments && driver.Arguments != 0 && g.arguments().Start != 0:
		return uint32(g.arguments().Start >> (8 * (offset & 4))), true
	case bank == addressBank:
		data, _ := l.module.file.contents(l.module.named(".nv.constant4"), uint64(offset)+4)
		return row(data).u32(int(offset)), row(data).has(int(offset), 4)
	case uint64(offset) < g.banks[bank].Size():
		return l.Memory(wave.Global, g.banks[bank].Start+wave.Address(offset))
	}
	return 0, false
}

// arguments returns where the arguments lie in global memory, if the dump lists the constant banks.
func (g *grid) arguments() wave.Range {
	if g.banks[0].Start == 0 {
		return wave.Range{}
	}
	return wave.RangeOf(g.banks[0].Start+wave.Address(g.argumentOffset), uint64(len(g.dispatch.Kernargs)))
}

// read reads as the lane would, but only its own block's shared memory.
func (l stoppedLane) read(data []byte, space wave.Space, addr wave.Address) bool {
	space, addr = l.warp.resolve(space, addr)
	if g := l.warp.grid; space == wave.Global && g != nil && g.arguments().Contains(addr) {
		return copy(data, g.dispatch.Kernargs[addr-g.arguments().Start:]) == len(data)
	}
	if space == wave.Local && uint32(addr/windowSize) == l.warp.rank() {
		addr %= windowSize
	}
	_, err := l.warp.Wave.ReadAt(data, space, l.Number, addr)
	return err == nil
}

func (l stoppedLane) Memory(space wave.Space, addr wave.Address) (uint32, bool) {
	data := make(row, 4)
	ok := l.read(data, space, addr)
	return data.u32(0), ok
}

func (l stoppedLane) Position() (sass.Position, bool) {
	return sass.Position{
		Lane: uint32(l.Number), Rank: l.warp.rank(), Thread: l.WorkItem.Value, Block: l.warp.Workgroup.Position.Value,
		SharedWindow: l.warp.Queue.Agent.LocalAperture.Start,
	}, l.WorkItem.Known
}
