package replay_test

import (
	"encoding/hex"
	"errors"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"gpudbg/internal/amd/isa"
	"gpudbg/internal/amd/replay"
	"gpudbg/internal/dev/testenv"
	"gpudbg/internal/diagnose/finding"
	"gpudbg/wave"
)

const (
	entry      wave.Address = 0x1000
	descriptor wave.Address = 0x100
	// mapped is the high word of every valid address.
	mapped = 0x7f00
)

// kernel is a wave with its code. Its saved v[0:1] point to valid memory, and the other pairs do not.
type kernel []byte

func (k kernel) Function(pc wave.Address) (extent wave.Range, isKernel, found bool) {
	extent = wave.RangeOf(entry, uint64(len(k)))
	return extent, true, extent.Contains(pc)
}

func (k kernel) Code(r wave.Range) ([]byte, error) {
	held := r.Intersect(wave.RangeOf(entry, uint64(len(k))))
	if held.Start != r.Start || held.Size() == 0 {
		return nil, wave.ErrUnmapped
	}
	if held != r {
		return k[held.Start-entry:], wave.ErrUnmapped
	}
	return k[held.Start-entry : held.End-entry], nil
}

func (kernel) Registers() (*wave.Registers, error) {
	registers := new(wave.Registers)
	for n := range uint32(8) {
		value := [2]uint32{n << 12, mapped + n/2}[n%2]
		registers.Vector = append(registers.Vector, wave.Register{Bits: 32, Lanes: slices.Repeat([]uint32{value}, 64)})
		registers.Scalar = append(registers.Scalar, wave.Register{Bits: 32, Value: uint64(value)})
	}
	return registers, nil
}

func (kernel) ReadAt([]byte, wave.Space, int, wave.Address) (int, error) { return 0, wave.ErrNotSaved }

func (kernel) Lanes() ([]wave.Lane, error) { return nil, errors.ErrUnsupported }

// zeros is memory that holds nothing else.
type zeros struct{}

func (zeros) ReadAt(p []byte, _ wave.Address) (int, error) { clear(p); return len(p), nil }

func (zeros) Map() *wave.MemoryMap { return nil }

func (k kernel) stoppedAt(t testing.TB, arch wave.Arch, pc wave.Address) (*replay.Program, *replay.Subject) {
	target, err := isa.Lookup(arch, 64)
	if err != nil {
		t.Fatal(err)
	}
	w := &wave.Wave{
		Queue: &wave.Queue{Agent: &wave.Agent{Arch: arch}}, Workgroup: &wave.Workgroup{}, LaneCount: 64, PC: pc, Exec: 0xff, Source: k,
		Stop: &wave.Stop{Reasons: wave.StopMemoryViolation},
	}
	return replay.NewProgram(target, k), &replay.Subject{Wave: w, Memory: zeros{}, Quick: true, Judge: func(addr wave.Address, _ wave.AccessKind) finding.Validity {
		if addr>>32 == mapped {
			return finding.Valid
		}
		return finding.Invalid
	}}
}

var encoding = regexp.MustCompile(`encoding: \[(.*)\]`)

// assemble takes instructions separated by ";". It returns their code and addresses.
func assemble(t *testing.T, arch wave.Arch, source string) (code kernel, pcs []wave.Address) {
	cmd := exec.Command(testenv.Tool(t, "llvm-mc"), "-triple=amdgcn", "-mcpu="+string(arch), "-mattr=+wavefrontsize64", "-show-encoding")
	cmd.Stdin = strings.NewReader(strings.ReplaceAll(source, ";", "\n"))
	text, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, text)
	}
	for _, match := range encoding.FindAllStringSubmatch(string(text), -1) {
		bytes, err := hex.DecodeString(strings.NewReplacer("0x", "", ",", "").Replace(match[1]))
		if err != nil {
			t.Fatal(err)
		}
		code, pcs = append(code, bytes...), append(pcs, entry+wave.Address(len(code)))
	}
	return code, pcs
}

func TestWalkBack(t *testing.T) {
	const (
		good  = "global_load_dword v10, v[0:1], off;"
		bad   = "global_load_dword v11, v[2:3], off;"
		worse = "global_load_dword v12, v[4:5], off;"
		nop   = "s_nop 0;"
	)
	for _, c := range []struct {
		name, source string
		arch         wave.Arch
		// stop and suspects count instructions.
		stop     int
		suspects []int
		doubts   replay.Doubts
		decided  bool
	}{
		{name: "valid loads are cleared", source: good + bad + good + nop, stop: 3, suspects: []int{1}, decided: true},
		{name: "a wait retires the oldest", source: bad + worse + good + "s_waitcnt vmcnt(2);" + nop + nop, stop: 5, suspects: []int{1}, decided: true},
		{name: "a wait just before the stop proves nothing", source: good + bad + "s_waitcnt vmcnt(0);" + nop, stop: 3, suspects: []int{1}, decided: true},
		{name: "the first of two in a row is guilty", source: good + bad + worse + nop, stop: 3, suspects: []int{1, 2}, decided: true},
		{
			name: "one that may be skipped has rivals", source: good + "s_cbranch_scc1 2;" + bad + worse + nop,
			stop: 4, suspects: []int{2, 3}, doubts: replay.Rivals | replay.Skippable, decided: true,
		},
		{
			name: "in a loop the access can lie after the stop", source: nop + "s_waitcnt vmcnt(0);" + good + bad + "s_branch -7",
			stop: 0, suspects: []int{3}, decided: true,
		},
		{
			name: "an earlier round may be guilty", source: good + bad + "v_add_u32 v9, 4, v9; s_cbranch_scc1 -6;" + nop,
			stop: 4, suspects: []int{0, 1}, doubts: replay.Rivals | replay.Repeated | replay.Uncorroborated, decided: true,
		},
		{
			name: "scalar loads complete in any order", stop: 5, suspects: []int{1}, decided: true,
			source: good + "s_load_dword s10, s[2:3], 0; s_load_dword s11, s[0:1], 0; s_waitcnt lgkmcnt(1);" + nop + nop,
		},
		{name: "an overwritten address is lost", source: good + bad + "v_mov_b32 v2, 0;" + nop, stop: 3, suspects: []int{1}},
		{
			name: "or recomputed", source: good + "v_mov_b32 v2, v4;" + bad + "v_mov_b32 v2, 0;" + nop,
			stop: 4, suspects: []int{2}, decided: true,
		},
		{name: "a changed exec mask leaves lanes open", source: good + bad + "s_mov_b64 exec, -1;" + nop, stop: 3, suspects: []int{1}},
		{
			name: "registers can contradict the code", source: good + "v_mov_b32 v6, 17;" + bad + nop,
			stop: 3, suspects: []int{2}, doubts: replay.Incoherent, decided: true,
		},
		{name: "random bits look like a bad address", source: bad + nop, stop: 1, suspects: []int{0}, doubts: replay.Uncorroborated, decided: true},
		{
			name: "from gfx10 on stores count apart", arch: "gfx1030", stop: 5, suspects: []int{0}, decided: true,
			source: "global_store_dword v[2:3], v0, off;" + worse + "s_waitcnt vmcnt(0);" + nop + good + nop,
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			if c.arch == "" {
				c.arch = "gfx942"
			}
			code, pcs := assemble(t, c.arch, c.source)
			program, subject := code.stoppedAt(t, c.arch, pcs[c.stop])
			f := program.FindFault(subject)
			var suspects []int
			for _, s := range f.Suspects {
				suspects = append(suspects, slices.Index(pcs, s.PC))
			}
			if !slices.Equal(suspects, c.suspects) || f.Doubts != c.doubts || f.Guilty.Decided() != c.decided {
				t.Errorf("suspects %v, doubts %#x, decided %v; want %v, %#x, %v", suspects, f.Doubts, f.Guilty.Decided(), c.suspects, c.doubts, c.decided)
			}
		})
	}
}

// FuzzAnyCode checks that no bytes make a search panic or run on.
func FuzzAnyCode(f *testing.F) {
	for _, seed := range []string{"008050dc02007f0b700f8cbffcff82bf", "001c80be001e9ebe1e1d80be", "020092bf000081bf", "00006cd80100000100008abffcff85bf"} {
		code, _ := hex.DecodeString(seed)
		f.Add(code, uint8(2), uint8(0))
	}
	f.Fuzz(func(t *testing.T, code []byte, stop, gpu uint8) {
		pc := entry + 4*wave.Address(stop)
		program, subject := kernel(code).stoppedAt(t, []wave.Arch{"gfx942", "gfx90a", "gfx1030", "gfx1100", "gfx1201"}[gpu%5], pc)
		subject.Dispatch = &wave.Dispatch{
			Queue: subject.Wave.Queue, KernelEntry: wave.Known(entry), KernelDescriptor: descriptor,
			Grid: wave.Dim3{16, 1, 1}, WorkgroupSize: wave.Dim3{8, 1, 1},
		}
		subject.Wave.Workgroup.Position.Known, subject.Wave.Index.Known = gpu&8 == 0, gpu&8 == 0
		program.FindFault(subject)
		if loop, _ := program.Spins(subject, replay.QuickPoll); loop != nil {
			program.Awaited(subject, loop)
			program.Ahead(subject, loop)
			program.Arrival(subject, loop, finding.Identity{})
		}
		program.WouldWrite(subject, wave.Local, wave.RangeOf(0, 4))
		program.MayLoop(pc)
		program.Endless(subject)
		program.BarrierAt(pc)
		program.OnlyTraps(pc)
		program.Constants(wave.RangeOf(entry, 64))
		program.Callee(pc)
		program.ClauseOf(pc)
		program.ConstantArguments(pc)
		program.ReplayArguments(subject, pc, 0)
	})
}
