package interp_test

import (
	"debug/elf"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"gpudbg/internal/amd/interp"
	"gpudbg/internal/dev/testenv"
	"gpudbg/wave"
)

// build is one way to compile a test's kernels.
type build struct {
	arch  wave.Arch
	flags string
}

func (b build) String() string { return string(b.arch) + strings.ReplaceAll(b.flags, " ", "") }

// builds returns a few builds that differ much, or with all set every target at two levels.
func builds(all bool) []build {
	if !all {
		return []build{{"gfx942", "-O2"}, {"gfx90a", "-O0"}, {"gfx1201", "-O2"}}
	}
	list := []build{
		{"gfx1100", "-O2 -mwavefrontsize64"}, {"gfx1201", "-O2 -mwavefrontsize64"},
		{"gfx1100", "-O2 -Xclang -target-feature -Xclang +real-true16"}, {"gfx1201", "-O2 -Xclang -target-feature -Xclang +real-true16"},
		{"gfx1100", "-O2 -Xclang -target-feature -Xclang -real-true16"},
	}
	for _, arch := range []wave.Arch{"gfx900", "gfx906", "gfx908", "gfx90a", "gfx942", "gfx950", "gfx1010", "gfx1030", "gfx1100", "gfx1151", "gfx1201"} {
		list = append(list, build{arch, "-O0"}, build{arch, "-O2"})
	}
	return list
}

func command(t testing.TB, input io.Reader, program string, args ...string) []byte {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, args...)
	var stderr strings.Builder
	cmd.Stdin, cmd.Stderr = input, &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", program, err, &stderr)
	}
	return out
}

// The layout of the test machine's address space.
const (
	codeAt      wave.Address = 0x7f00_0000_0000
	kernargAt   wave.Address = 0x7f01_0000_0000
	inputAt     wave.Address = 0x7f02_ffff_ff00 // Indexing carries into the upper word.
	outputAt    wave.Address = 0x7f04_0000_0000
	localBase   wave.Address = 1 << 48
	privateBase wave.Address = 2 << 48
)

// program is a loaded code object.
type program struct {
	arch    wave.Arch
	image   []byte
	symbols map[string]wave.Address
}

func compile(t testing.TB, b build, source string) *program {
	t.Helper()
	object := filepath.Join(t.TempDir(), "kernels.o")
	args := []string{"--target=amdgcn-amd-amdhsa", "-mcpu=" + string(b.arch), "-nogpulib", "-fvisibility=protected", "-ffp-contract=off", "-c", "-o", object, source}
	command(t, nil, testenv.Tool(t, "clang"), append(args, strings.Fields(b.flags)...)...)
	command(t, nil, testenv.Tool(t, "ld.lld"), "-shared", "-o", object+".co", object)
	file, err := elf.Open(object + ".co")
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	p := &program{arch: b.arch, symbols: map[string]wave.Address{}}
	for _, segment := range file.Progs {
		if segment.Type == elf.PT_LOAD {
			p.image = append(p.image, make([]byte, int(segment.Vaddr+segment.Memsz)-len(p.image))...)
			if _, err := io.ReadFull(segment.Open(), p.image[segment.Vaddr:][:segment.Filesz]); err != nil {
				t.Fatal(err)
			}
		}
	}
	symbols, err := file.Symbols()
	if err != nil {
		t.Fatal(err)
	}
	for _, s := range symbols {
		p.symbols[s.Name] = wave.Address(s.Value)
	}
	return p
}

// ReadAt implements interp.Code.
func (p *program) ReadAt(b []byte, addr wave.Address) (int, error) {
	if addr < codeAt || addr-codeAt >= wave.Address(len(p.image)) {
		return 0, os.ErrNotExist
	}
	return copy(b, p.image[addr-codeAt:]), nil
}

// place is one word of any address space.
type place struct {
	owner *interp.Wave
	lane  int
	addr  wave.Address
}

type cell struct {
	bytes   [4]byte
	written [4]bool
	quality interp.Quality
}

// memory is unknown wherever nothing has been stored.
type memory struct {
	cells map[place]cell
	allow func(*interp.Access) bool
}

func newMemory() *memory { return &memory{cells: map[place]cell{}} }

func placeOf(w *interp.Wave, space wave.Space, lane int, addr wave.Address) place {
	switch space {
	case wave.PrivateLane:
		return place{w, lane, addr / 4}
	case wave.Local:
		return place{nil, -1, addr / 4}
	default:
		return place{addr: addr / 4}
	}
}

func (m *memory) Allow(_ *interp.Wave, a *interp.Access) bool {
	if m.allow != nil {
		return m.allow(a)
	}
	return a.UnknownAddress == 0
}

func (m *memory) Load(w *interp.Wave, space wave.Space, lane int, addr wave.Address, p []byte) (worst interp.Quality) {
	for i := 0; i < len(p); {
		at := addr + wave.Address(i)
		c := m.cells[placeOf(w, space, lane, at)]
		for k := at % 4; k < 4 && i < len(p); k, i = k+1, i+1 {
			p[i], worst = c.bytes[k], max(worst, c.quality)
			if !c.written[k] {
				worst = interp.Unknown
			}
		}
	}
	return worst
}

func (m *memory) Store(w *interp.Wave, space wave.Space, lane int, addr wave.Address, p []byte, quality interp.Quality) {
	for i := 0; i < len(p); {
		at := addr + wave.Address(i)
		key := placeOf(w, space, lane, at)
		c := m.cells[key]
		if at%4 == 0 && len(p)-i >= 4 {
			c.quality = interp.Exact
		}
		for k := at % 4; k < 4 && i < len(p); k, i = k+1, i+1 {
			c.bytes[k], c.written[k] = p[i], quality != interp.Unknown
		}
		if quality == interp.Approximate {
			c.quality = quality
		}
		m.cells[key] = c
	}
}

func (m *memory) put(addr wave.Address, values ...uint64) {
	data, _ := binary.Append(nil, binary.LittleEndian, values)
	m.Store(nil, wave.Global, 0, addr, data, interp.Exact)
}

func (m *memory) get(addr wave.Address) (uint64, interp.Quality) {
	var p [8]byte
	quality := m.Load(nil, wave.Global, 0, addr, p[:])
	return binary.LittleEndian.Uint64(p[:]), quality
}

// dispatch runs a kernel whose arguments are inputAt and outputAt. Its waves start with
// unknown registers, so a result is known only if nothing undefined has leaked into it.
func (p *program) dispatch(m *memory, kernel string, grid, group wave.Dim3, bias interp.Bias) error {
	descriptor, ok := p.symbols[kernel+".kd"]
	if !ok {
		return fmt.Errorf("no kernel %s", kernel)
	}
	launch := interp.Launch{
		Entry: codeAt + p.symbols[kernel], Kernarg: wave.Known(kernargAt), Grid: grid, WorkgroupSize: group,
		LocalBase: wave.Known(localBase), PrivateBase: wave.Known(privateBase),
	}
	copy(launch.Descriptor[:], p.image[descriptor:])
	launch.Kernargs, _ = binary.Append(nil, binary.LittleEndian, []wave.Address{inputAt, outputAt})
	m.put(kernargAt, uint64(inputAt), uint64(outputAt))
	var machine *interp.Machine
	var groups wave.Dim3
	for axis := range groups {
		groups[axis] = (grid[axis] + group[axis] - 1) / group[axis]
	}
	for n := range uint32(groups.Volume()) {
		launch.Workgroup = wave.Known(wave.Dim3{n % groups[0], n / groups[0] % groups[1], n / groups[0] / groups[1]})
		var waves []*interp.Wave
		for {
			launch.WaveInGroup = wave.Known(len(waves))
			w, err := interp.Start(p.arch, &launch)
			if err != nil {
				return err
			}
			if active, _ := w.Exec(); active == 0 {
				break
			}
			waves = append(waves, w)
		}
		if machine == nil {
			machine = interp.New(waves[0].Target, p, m)
			machine.Bias = bias
		}
		if err := runGroup(machine, waves); err != nil {
			return err
		}
	}
	return nil
}

// runGroup runs each wave to the next barrier in turn, until all have ended.
func runGroup(machine *interp.Machine, waves []*interp.Wave) error {
	const budget = 1_000_000
	for steps := 0; len(waves) > 0; {
		w := waves[0]
		step := machine.Step(w)
		switch steps++; {
		case step.Outcome == interp.Ended:
			waves = waves[1:]
		case step.Outcome == interp.AtBarrier:
			step.Skip(w)
			waves = append(waves[1:], w)
		case !step.Outcome.Advanced() || step.Outcome == interp.Unsupported || steps > budget:
			return fmt.Errorf("after %d steps, at %v: %v: %v", steps, step.PC-codeAt, step.Instruction, step.Outcome)
		}
	}
	return nil
}
