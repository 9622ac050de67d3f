package replay

import (
	"debug/elf"
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"

	"gpudbg/internal/amd/interp"
	"gpudbg/internal/amd/isa"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/internal/diagnose/finding"
	"gpudbg/wave"
)

const (
	madeUpKernargs wave.Address = 0x7d00_0000_0000
	madeUpPacket   wave.Address = 0x7d00_0001_0000
	madeUpBuffers  wave.Address = 0x1000_0000_0000
)

// loneWave runs one wave of any kernel, with made-up arguments, in memory that holds small numbers everywhere.
type loneWave struct {
	subject *Subject
	image   *elf.File
	state   *interp.Wave
	machine *interp.Machine
	written map[location]byte
	packet  [64]byte
	// accessed is the last global access, until its reader clears it.
	accessed *interp.Access
}

type location struct {
	space wave.Space
	lane  int
	addr  wave.Address
}

func madeUpLaunch(k *symbols.Kernel, agent *wave.Agent, random *rand.Rand) finding.Launch {
	const groups = 4
	size := uint32(min(k.MaxWorkgroupSize, 256))
	l := finding.Launch{Kernargs: make([]byte, k.KernargSize), Dispatch: &wave.Dispatch{
		Queue: &wave.Queue{Agent: agent}, Grid: wave.Dim3{groups * size, 1, 1}, WorkgroupSize: wave.Dim3{size, 1, 1}, Packet: madeUpPacket,
		KernelDescriptor: k.Descriptor, KernelEntry: wave.Known(k.Start), KernargAddress: madeUpKernargs, PrivateSegmentSize: 1 << 16,
	}}
	for i, arg := range slices.Concat(k.Args, k.Hidden) {
		value, raw := uint64(0), arg.Bytes(l.Kernargs)
		switch {
		case arg.Kind == "global_buffer":
			value, l.Pointers = uint64(madeUpBuffers)+uint64(i)<<36, append(l.Pointers, int(arg.Offset))
		case arg.Kind == "hidden_block_count_x":
			value = groups
		case arg.Kind == "hidden_group_size_x":
			value = uint64(size)
		case strings.HasPrefix(arg.Kind, "hidden_block_count"), strings.HasPrefix(arg.Kind, "hidden_group_size"), arg.Name == "Gemm info":
			value = 1
		case arg.Kind == "by_value":
			for at := 0; at < len(raw); at += 4 {
				copy(raw[at:], binary.LittleEndian.AppendUint32(nil, []uint32{1, 1, 4, 130, 512, 1100, 2048}[random.IntN(7)]))
			}
			if len(raw) == 8 && !strings.HasPrefix(k.Symbol, "Cijk") {
				clear(raw[4:])
			}
			continue
		}
		copy(raw, binary.LittleEndian.AppendUint64(nil, value))
	}
	return l
}

func newLoneWave(p *Program, image *elf.File, k *symbols.Kernel, arch wave.Arch) *loneWave {
	random := rand.New(rand.NewPCG(0, uint64(k.Start)))
	agent := &wave.Agent{Arch: arch, LocalAperture: wave.RangeOf(1<<48, 1<<32), PrivateAperture: wave.RangeOf(2<<48, 1<<32)}
	l := &loneWave{image: image, written: map[location]byte{}}
	l.subject = &Subject{Launch: madeUpLaunch(k, agent, random), Memory: globalMemory{l}}
	d := l.subject.Dispatch
	for at, word := range map[int]uint32{4: 1<<16 | d.WorkgroupSize[0], 8: 1, 12: d.Grid[0], 16: 1, 20: 1} {
		binary.LittleEndian.PutUint32(l.packet[at:], word)
	}
	l.subject.Wave = &wave.Wave{
		Queue: d.Queue, Dispatch: d, LaneCount: k.WavefrontSize, Index: wave.Known(0), Source: l, Stop: &wave.Stop{Reasons: wave.StopMemoryViolation},
		Workgroup: &wave.Workgroup{Position: wave.Known(wave.Dim3{uint32(random.IntN(2)), 0, 0}), LocalSize: 64 << 10},
	}
	launch, _ := l.subject.launch()
	launch.Workgroup, launch.WaveInGroup = l.subject.Wave.Workgroup.Position, l.subject.Wave.Index
	l.state, _ = interp.Start(arch, launch)
	l.state.ZeroUnknown()
	l.machine = interp.New(p.target, p, l)
	return l
}

// step reports whether the wave can go on. What the interpreter cannot compute becomes 0.
func (l *loneWave) step() bool {
	step := l.machine.Step(l.state)
	switch step.Outcome {
	case interp.Unsupported:
		for r := range step.Instruction.Writes().All() {
			for lane := range l.state.Target.Lanes() {
				l.state.Set(r, lane, 0, interp.Exact)
			}
		}
	case interp.AtBarrier:
		step.Skip(l.state)
		return true
	default:
	}
	return step.Outcome.Advanced()
}

func (l *loneWave) Allow(_ *interp.Wave, a *interp.Access) bool {
	if a.Lanes&^(a.Local|a.Private|a.UnknownAddress) != 0 {
		l.accessed = a
	}
	return true
}

func (l *loneWave) Load(_ *interp.Wave, space wave.Space, lane int, addr wave.Address, p []byte) interp.Quality {
	_, _ = l.ReadAt(p, space, lane, addr)
	return interp.Exact
}

func locate(space wave.Space, lane int, addr wave.Address) location {
	if space != wave.PrivateLane {
		lane = 0
	}
	return location{space, lane, addr}
}

func (l *loneWave) Store(_ *interp.Wave, space wave.Space, lane int, addr wave.Address, p []byte, _ interp.Quality) {
	for i, b := range p {
		l.written[locate(space, lane, addr+wave.Address(i))] = b
	}
}

func (l *loneWave) ReadAt(p []byte, space wave.Space, lane int, addr wave.Address) (int, error) {
	clear(p)
	kernargs, inImage := l.subject.Kernargs, uint64(addr-loadAddress)
	switch {
	case space != wave.Global:
	case uint64(addr-madeUpKernargs) < uint64(len(kernargs)):
		copy(p, kernargs[addr-madeUpKernargs:])
	case uint64(addr-madeUpPacket) < uint64(len(l.packet)):
		copy(p, l.packet[addr-madeUpPacket:])
	case inImage < 1<<32:
		for _, s := range l.image.Progs {
			if s.Type == elf.PT_LOAD && inImage-s.Vaddr < s.Filesz {
				_, _ = s.ReadAt(p, int64(inImage-s.Vaddr))
			}
		}
	default:
		// Every second word is 0, so that a 64-bit index is small too.
		for i := range p {
			if at := uint64(addr) + uint64(i); at%8 < 2 {
				p[i] = byte(at / 8 * 0x9e3779b97f4a7c15 >> 52 >> (at % 8 * 8))
			}
		}
	}
	for i := range p {
		if b, ok := l.written[locate(space, lane, addr+wave.Address(i))]; ok {
			p[i] = b
		}
	}
	return len(p), nil
}

func (l *loneWave) Lanes() ([]wave.Lane, error) { return nil, errors.ErrUnsupported }

func (l *loneWave) Registers() (*wave.Registers, error) {
	word := func(r isa.Reg) uint64 { value, _ := l.state.Get(r, 0); return uint64(value) }
	registers := &wave.Registers{System: []wave.Register{
		{Name: "vcc", Bits: 64, Value: word(isa.VCCHi)<<32 | word(isa.VCCLo)}, {Name: "m0", Bits: 32, Value: word(isa.M0)},
	}}
	for r := range isa.VCCLo {
		registers.Scalar = append(registers.Scalar, wave.Register{Bits: 32, Value: word(r)})
	}
	for n := range isa.A0 - isa.V0 {
		registers.Vector = append(registers.Vector, wave.Register{Bits: 32, Lanes: l.state.Lanes(isa.V0 + n)})
		registers.Accumulation = append(registers.Accumulation, wave.Register{Bits: 32, Lanes: l.state.Lanes(isa.A0 + n)})
	}
	return registers, nil
}

type globalMemory struct{ *loneWave }

func (g globalMemory) ReadAt(p []byte, addr wave.Address) (int, error) {
	return g.loneWave.ReadAt(p, wave.Global, 0, addr)
}

func (globalMemory) Map() *wave.MemoryMap { return nil }
