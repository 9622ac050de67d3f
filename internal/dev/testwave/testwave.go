// Package testwave compiles a kernel and runs one wave of it, for tests that need
// a stopped wave whose true calls and values are known. It knows no driver or dump.
package testwave

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"io"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"gpudbg/internal/amd/interp"
	"gpudbg/internal/amd/isa"
	"gpudbg/internal/dev/testenv"
	"gpudbg/wave"
)

// Where things lie in the wave's process.
const (
	LoadAddress wave.Address = 0x7f00_0000_0000
	// Buffer is zeroed memory. The kernel's first argument points to it.
	Buffer   = LoadAddress + 0x20_0000
	kernargs = LoadAddress + 0x10_0000

	globalSize  = 0x21_0000
	privateSize = 16 << 10
	localSize   = 64 << 10

	localBase, privateBase wave.Address = 1 << 48, 2 << 48
)

// Compile builds a HIP, OpenCL or assembly source, which needs no headers, into a code object.
func Compile(t testing.TB, source string, arch wave.Arch, flags ...string) []byte {
	t.Helper()
	out := filepath.Join(t.TempDir(), "kernel.co")
	args := []string{"-target", "amdgcn-amd-amdhsa", "-mcpu=" + string(arch), "-nogpulib"}
	if filepath.Ext(source) == ".hip" {
		args = strings.Fields("-x hip --offload-device-only --no-gpu-bundle-output -nogpuinc -nogpulib -fuse-cuid=none --offload-arch=" + string(arch))
	}
	args = append(append(args, flags...), "-o", out, source)
	if output, err := exec.Command(testenv.Tool(t, "clang"), args...).CombinedOutput(); err != nil {
		t.Fatalf("clang: %v\n%s", err, output)
	}
	return testenv.ReadFile(t, out)
}

// Memory is a process's memory from LoadAddress on.
type Memory []byte

// ReadAt implements [wave.Memory].
func (m Memory) ReadAt(p []byte, addr wave.Address) (int, error) {
	return read(m, p, addr, LoadAddress)
}

// Map implements [wave.Memory].
func (Memory) Map() *wave.MemoryMap { return &wave.MemoryMap{} }

func read(from, p []byte, addr, base wave.Address) (int, error) {
	n := copy(p, from[min(uint64(addr-base), uint64(len(from))):])
	if n < len(p) {
		return n, &wave.MemoryError{Address: addr + wave.Address(n), Err: wave.ErrUnmapped}
	}
	return n, nil
}

// Load returns a snapshot without waves, in which a code object is loaded and has its image.
func Load(t testing.TB, object []byte) *wave.Snapshot {
	t.Helper()
	file, err := elf.NewFile(bytes.NewReader(object))
	if err != nil {
		t.Fatal(err)
	}
	memory := make(Memory, globalSize)
	for _, p := range file.Progs {
		if p.Type == elf.PT_LOAD {
			copy(memory[p.Vaddr:], object[p.Off:][:p.Filesz])
		}
	}
	image := io.NewSectionReader(bytes.NewReader(object), 0, int64(len(object)))
	return &wave.Snapshot{Vendor: wave.AMD, Memory: memory, CodeObjects: []*wave.CodeObject{{URI: "memory://1", LoadAddress: LoadAddress, Image: image}}}
}

// Run is one wave that goes on an instruction at a time.
type Run struct {
	Snapshot *wave.Snapshot
	// Wave is up to date after each step.
	Wave *wave.Wave
	// Returns are the true return addresses, outermost first.
	Returns []wave.Address
	// State may be changed between steps.
	State *interp.Wave

	t       testing.TB
	machine *interp.Machine
	spaces  *spaces
}

// Start launches an extern "C" kernel as one full wave. Its arguments are Buffer and then args.
func Start(t testing.TB, object []byte, arch wave.Arch, kernel string, args ...byte) *Run {
	t.Helper()
	r := &Run{Snapshot: Load(t, object), t: t}
	memory := r.Snapshot.Memory.(Memory)
	copy(memory[kernargs-LoadAddress:], append(binary.LittleEndian.AppendUint64(nil, uint64(Buffer)), args...))
	launch := interp.Launch{
		Entry: symbol(t, object, kernel), Kernarg: wave.Known(kernargs), Grid: wave.Dim3{64, 1, 1}, WorkgroupSize: wave.Dim3{64, 1, 1},
		Workgroup: wave.Known(wave.Dim3{}), WaveInGroup: wave.Known(0), PrivateSegmentSize: wave.Known[uint32](privateSize),
		ScratchBase: wave.Known(LoadAddress + 1<<32), ScratchOffset: wave.Known[uint32](0),
		LocalBase: wave.Known(localBase), PrivateBase: wave.Known(privateBase),
	}
	copy(launch.Descriptor[:], memory[symbol(t, object, kernel+".kd")-LoadAddress:])
	var err error
	if r.State, err = interp.Start(arch, &launch); err != nil {
		t.Fatal(err)
	}
	r.State.ZeroUnknown()
	r.spaces = &spaces{run: r, global: memory, local: make([]byte, localSize), private: make([]byte, 64*privateSize)}
	r.machine = interp.New(r.State.Target, memory, r.spaces)
	queue := &wave.Queue{Agent: &wave.Agent{Arch: arch, LocalAperture: wave.RangeOf(localBase, 1<<32), PrivateAperture: wave.RangeOf(privateBase, 1<<32)}}
	r.Wave = &wave.Wave{
		ID: 1, Queue: queue, Workgroup: &wave.Workgroup{Position: launch.Workgroup}, Index: launch.WaveInGroup,
		Dispatch:  &wave.Dispatch{Queue: queue, Grid: launch.Grid, WorkgroupSize: launch.WorkgroupSize, KernelEntry: wave.Known(launch.Entry), KernargAddress: kernargs},
		LaneCount: r.State.Target.Lanes(), Source: r.spaces,
	}
	r.update()
	return r
}

func symbol(t testing.TB, object []byte, name string) wave.Address {
	file, _ := elf.NewFile(bytes.NewReader(object)) // Load has checked it
	symbols, err := file.DynamicSymbols()
	for _, s := range symbols {
		if s.Name == name {
			return LoadAddress + wave.Address(s.Value)
		}
	}
	t.Fatalf("no symbol %s (%v)", name, err)
	return 0
}

func (r *Run) update() {
	r.Wave.PC = r.State.PC
	r.Wave.Exec, _ = r.State.Exec()
}

// Step executes an instruction. It returns false, with the wave still on it, at a trap or the kernel's end.
func (r *Run) Step() bool {
	step := r.machine.Step(r.State)
	switch last := len(r.Returns) - 1; {
	case step.Outcome == interp.Trapped, step.Outcome == interp.Ended:
		return false
	case step.Outcome == interp.AtBarrier:
		step.Skip(r.State)
	case !step.Outcome.Advanced(), step.Outcome == interp.Unsupported:
		r.t.Fatalf("%s at %s: %v", step.Outcome, step.PC, step.Instruction)
	case step.Instruction.Flow == isa.Call:
		r.Returns = append(r.Returns, step.PC+wave.Address(step.Instruction.Size))
	case step.Instruction.Flow == isa.IndirectJump && last >= 0 && r.State.PC == r.Returns[last]:
		r.Returns = r.Returns[:last]
	}
	r.update()
	return true
}

// Finish steps up to a trap or the kernel's end.
func (r *Run) Finish() *Run {
	for running := true; running; {
		running = r.Step()
	}
	return r
}

// Store writes to the wave's memory.
func (r *Run) Store(space wave.Space, lane int, addr wave.Address, p []byte) {
	r.spaces.Store(r.State, space, lane, addr, p, interp.Exact)
}
