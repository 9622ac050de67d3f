package diagnose_test

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"testing"

	"gpudbg/internal/amd/interp"
	"gpudbg/internal/amd/isa"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/wave"
)

// The rig's address space. Buffers lie far apart, with nothing between them.
const (
	codeBase    wave.Address = 0x7f00_0000_0000
	launchBase  wave.Address = 0x7f00_1000_0000
	bufferBase  wave.Address = 0x7f40_0000_0000
	bufferApart              = 1 << 36
	bufferSize               = 1 << 16
)

// lateness is how a rig delivers a memory fault. Real GPUs' ways are not known exactly, so several are tried.
type lateness struct {
	// after is the most instructions that a wave runs on.
	after int
	// pastWait stops the wave just after the wait for the access, and not on it.
	pastWait bool
	// garbage gives a faulted load random results, and not zeros.
	garbage bool
}

// rig runs a grid in the interpreter, and knows what really happened.
type rig struct {
	process  *process
	snapshot *wave.Snapshot
	dispatch *wave.Dispatch
	kernel   *symbols.Kernel
	late     lateness
	random   *rand.Rand
	waves    []*rigWave
	current  *rigWave
	// meddle, if set, is the host's doing before each access.
	meddle func()
	// changes counts the stores that changed shared or global memory, and writers has who made the last to each word.
	changes int
	writers map[word]writer
	// started counts workgroups.
	started uint32
}

type word struct {
	space wave.Space
	addr  wave.Address
	group *wave.Workgroup
}

func (w word) key() word {
	if w.space != wave.Local {
		w.group = nil
	}
	return w
}

type writer struct {
	wave *rigWave
	lane int
}

// truth is the first bad access of a wave.
type truth struct {
	pc      wave.Address
	lanes   []int
	address wave.Address
	access  string
}

type rigWave struct {
	*wave.Wave
	rig      *rig
	state    *interp.Wave
	local    []byte
	private  [64][]byte
	truth    *truth
	faulting *isa.Instruction
	// younger counts the accesses since the faulting one on its counter, and since the instructions.
	younger, since   int
	ended, atBarrier bool
}

// newRig loads a code object. The caller adds buffers, and then launches.
func newRig(t testing.TB, b build, late lateness) *rig {
	t.Helper()
	return loadRig(t, b.arch, b.object(t), late)
}

func loadRig(t testing.TB, arch wave.Arch, object []byte, late lateness) *rig {
	t.Helper()
	file, err := elf.NewFile(bytes.NewReader(object))
	if err != nil {
		t.Fatal(err)
	}
	var loaded []byte
	for _, segment := range file.Progs {
		if segment.Type == elf.PT_LOAD {
			loaded = append(loaded, make([]byte, int(segment.Vaddr+segment.Memsz)-len(loaded))...)
			copy(loaded[segment.Vaddr:], object[segment.Off:][:segment.Filesz])
		}
	}
	relocate(file, loaded)
	p := &process{read: map[wave.Address]int{}}
	p.add(codeBase, loaded, wave.DeviceMemory)
	p.add(launchBase, make([]byte, 8192), wave.HostMemory)
	agent := &wave.Agent{
		ID: 1, Arch: arch, Supported: true,
		LocalAperture: wave.RangeOf(1<<48, 1<<32), PrivateAperture: wave.RangeOf(2<<48, 1<<32),
	}
	return &rig{process: p, late: late, writers: map[word]writer{}, random: rand.New(rand.NewPCG(1, 2)), snapshot: &wave.Snapshot{
		Vendor: wave.AMD, Agents: []*wave.Agent{agent}, Queues: []*wave.Queue{{ID: 1, Agent: agent, Type: wave.ComputeQueue}}, Memory: p,
		CodeObjects: []*wave.CodeObject{{
			URI: "memory://1", LoadAddress: codeBase, Image: io.NewSectionReader(bytes.NewReader(object), 0, int64(len(object))),
		}},
	}}
}

func relocate(file *elf.File, loaded []byte) {
	section := file.Section(".rela.dyn")
	if section == nil {
		return
	}
	entries, _ := section.Data()
	dynamic, _ := file.DynamicSymbols()
	for entry := range slices.Chunk(entries, 24) {
		value := uint64(codeBase) + binary.LittleEndian.Uint64(entry[16:])
		if symbol := binary.LittleEndian.Uint32(entry[12:]); symbol != 0 {
			value += dynamic[symbol-1].Value
		}
		binary.LittleEndian.PutUint64(loaded[binary.LittleEndian.Uint64(entry):], value)
	}
}

// buffer maps device memory that starts with the given values, and returns its address.
func buffer[T int32 | int64](r *rig, values ...T) uint64 {
	data := make([]byte, bufferSize)
	if _, err := binary.Encode(data, binary.LittleEndian, values); err != nil {
		panic(err)
	}
	return uint64(r.process.add(bufferBase+bufferApart*wave.Address(len(r.process.blocks)), data, wave.DeviceMemory).Start)
}

// litter gives a new wave what the last one left in its registers.
func (r *rig) litter(state *interp.Wave) {
	var regs isa.RegSet
	regs.Add(isa.S0, int(isa.FlatScratchLo))
	regs.Add(isa.V0, 64)
	regs.Add(isa.A0, 64)
	for reg := range regs.All() {
		for lane := range state.Target.Lanes() {
			if _, quality := state.Get(reg, lane); quality == interp.Unknown {
				state.Set(reg, lane, r.random.Uint32(), interp.Exact)
			}
		}
	}
}

func (r *rig) runWave(t testing.TB, machine *interp.Machine, w *rigWave, patience int) {
	r.current = w
	for steps := 0; steps < patience && !w.ended && w.Stop == nil; steps++ {
		if w.truth != nil && w.deliver() {
			w.Stop = &wave.Stop{Reasons: wave.StopMemoryViolation, Fault: wave.MemoryViolation}
			return
		}
		switch step := machine.Step(w.state); step.Outcome {
		case interp.Ended:
			w.ended = true
		case interp.AtBarrier:
			w.atBarrier = true
			return
		case interp.Trapped:
			w.Stop = &wave.Stop{Reasons: wave.StopAssertTrap, Fault: wave.Abort, TrapID: 2, Instruction: wave.Known(step.PC)}
			step.Skip(w.state)
		case interp.NoCode:
			w.Stop = &wave.Stop{Reasons: wave.StopMemoryViolation, Fault: wave.MemoryViolation}
		case interp.Executed, interp.Waited, interp.Signalled, interp.Slept:
		default:
			t.Fatalf("the rig cannot run %v at %v: %v", step.Instruction, step.PC-codeBase, step.Outcome)
		}
	}
}

// deliver reports whether a pending fault stops the wave before its next instruction.
func (w *rigWave) deliver() bool {
	in, err := w.state.Target.Decode(w.rig.process.find(codeBase).data[w.state.PC-codeBase:])
	if w.since++; err != nil || w.since > w.rig.late.after || in.Flow == isa.End || in.Flow == isa.Barrier || in.Flow == isa.Trap {
		return true
	}
	counter := isa.LoadCounter
	for !w.faulting.Counters.Has(counter) {
		counter++
	}
	if limit, waits := in.Wait().For(counter); waits && limit <= w.younger {
		if w.rig.late.pastWait {
			w.state.PC += wave.Address(in.Size)
		}
		return true
	}
	if in.Counters.Has(counter) && !w.faulting.Access.IsScalar() {
		w.younger++
	}
	return false
}

func (r *rig) Allow(state *interp.Wave, a *interp.Access) bool {
	if r.meddle != nil {
		r.meddle()
	}
	found := truth{pc: a.PC, access: string(a.Kind)}
	for lane := range (a.Lanes &^ (a.Local | a.Private)).All() {
		addr := a.Address[lane]
		if b := r.process.find(addr); b != nil && b.reachable && addr+wave.Address(a.Size) > b.End {
			addr = b.End
		}
		if b := r.process.find(addr); b == nil || !b.reachable {
			if found.lanes = append(found.lanes, lane); len(found.lanes) == 1 {
				found.address = addr
			}
		}
	}
	if w := r.current; found.lanes != nil && w.truth == nil {
		if active, _ := state.Exec(); a.Scalar {
			found.lanes = slices.Collect(active.All())
		}
		w.truth, w.faulting = &found, a.Instruction
	}
	return true
}

func (w *rigWave) bytes(space wave.Space, lane int, addr wave.Address) []byte {
	data := w.local
	if space == wave.PrivateLane {
		if w.private[lane] == nil {
			w.private[lane] = make([]byte, w.rig.dispatch.PrivateSegmentSize)
		}
		data = w.private[lane]
	}
	if b := w.rig.process.find(addr); space == wave.Global && b != nil && b.reachable {
		return b.data[addr-b.Start:]
	}
	if space == wave.Global || addr >= wave.Address(len(data)) {
		return nil
	}
	return data[addr:]
}

func (r *rig) Load(_ *interp.Wave, space wave.Space, lane int, addr wave.Address, p []byte) interp.Quality {
	clear(p)
	if copy(p, r.current.bytes(space, lane, addr)) == 0 && r.late.garbage {
		p[0] = byte(r.random.Uint32())
	}
	return interp.Exact
}

func (r *rig) Store(_ *interp.Wave, space wave.Space, lane int, addr wave.Address, p []byte, _ interp.Quality) {
	before := r.current.bytes(space, lane, addr)
	if space != wave.PrivateLane && !bytes.HasPrefix(before, p) {
		r.changes++
		r.writers[word{space, addr, r.current.Workgroup}.key()] = writer{r.current, lane}
	}
	copy(before, p)
}

// Registers gives what was never written random values, as a GPU does.
func (w *rigWave) Registers() (*wave.Registers, error) {
	random := rand.New(rand.NewPCG(uint64(w.ID), 3))
	get := func(r isa.Reg, lane int) uint32 {
		if value, quality := w.state.Get(r, lane); quality != interp.Unknown {
			return value
		}
		return random.Uint32()
	}
	registers := &wave.Registers{System: []wave.Register{
		{Name: "vcc", Bits: 64, Value: uint64(get(isa.VCCHi, 0))<<32 | uint64(get(isa.VCCLo, 0))},
		{Name: "status", Bits: 32, Value: uint64(get(isa.SCC, 0)), Fields: []wave.Field{{Name: "scc", Width: 1}}},
	}}
	for r := range isa.Reg(102) {
		registers.Scalar = append(registers.Scalar, wave.Register{Name: r.String(), Bits: 32, Value: uint64(get(r, 0))})
	}
	vectors := func(first, count isa.Reg) (file []wave.Register) {
		for r := first; r < first+count; r++ {
			lanes := make([]uint32, w.LaneCount)
			for lane := range lanes {
				lanes[lane] = get(r, lane)
			}
			file = append(file, wave.Register{Name: r.String(), Bits: 32, Lanes: lanes})
		}
		return file
	}
	registers.Vector, registers.Accumulation = vectors(isa.V0, 64), vectors(isa.A0, 64)
	return registers, nil
}

func (w *rigWave) ReadAt(p []byte, space wave.Space, lane int, addr wave.Address) (int, error) {
	if space == wave.Global {
		return w.rig.process.ReadAt(p, addr)
	}
	if n := copy(p, w.bytes(space, lane, addr)); n < len(p) {
		return n, &wave.MemoryError{Address: addr, Err: wave.ErrUnmapped}
	}
	return len(p), nil
}

func (w *rigWave) Lanes() ([]wave.Lane, error) { return nil, fmt.Errorf("wave %d: no lanes", w.ID) }
