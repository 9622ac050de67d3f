package interp_test

import (
	"fmt"
	"path/filepath"
	"testing"

	"gpudbg/coredump"
	"gpudbg/internal/amd/interp"
	"gpudbg/internal/amd/isa"
	"gpudbg/internal/dev/testenv"
	"gpudbg/wave"
)

// dumped is a dump's global memory as one wave saw it, with that wave's own scratch.
// LDS is unknown, since other waves write it.
type dumped struct {
	*memory
	global wave.Memory
}

func (dumped) Allow(*interp.Wave, *interp.Access) bool { return true }

func (d dumped) Load(w *interp.Wave, space wave.Space, lane int, addr wave.Address, p []byte) interp.Quality {
	if _, written := d.cells[placeOf(w, space, lane, addr)]; written && space != wave.Local {
		return d.memory.Load(w, space, lane, addr, p)
	}
	if space != wave.Global {
		return interp.Unknown
	}
	if _, err := d.global.ReadAt(p, addr); err != nil {
		return interp.Unknown
	}
	return interp.Exact
}

// compareSaved returns how many values the replay knows exactly, and the first that differs from the saved one.
func compareSaved(w *interp.Wave, saved *wave.Registers) (known int, difference string) {
	for first, file := range map[isa.Reg][]wave.Register{
		isa.S0: saved.Scalar[:min(len(saved.Scalar), int(isa.FlatScratchLo))], isa.V0: saved.Vector, isa.A0: saved.Accumulation,
	} {
		for n, register := range file {
			for lane := range max(len(register.Lanes), 1) {
				got, quality := w.Get(first+isa.Reg(n), lane)
				want, ok := register.For(lane)
				if !ok || quality != interp.Exact {
					continue
				}
				if known++; uint64(got) != want {
					return known, fmt.Sprintf("%s in lane %d is %#x, but was saved as %#x", register.Name, lane, got, want)
				}
			}
		}
	}
	return known, ""
}

// replayToSavedPC runs a wave from its kernel's entry. It may pass the saved PC many times, and must match at one of them.
func replayToSavedPC(t *testing.T, snapshot *wave.Snapshot, saved *wave.Wave) (known int, difference string) {
	const budget = 5000
	d, agent := saved.Dispatch, saved.Queue.Agent
	// The dispatch id stays unknown: the emulator does not give the packet's number.
	launch := interp.Launch{
		Entry: d.KernelEntry.Value, Grid: d.Grid, WorkgroupSize: d.WorkgroupSize, Workgroup: saved.Workgroup.Position, WaveInGroup: saved.Index,
		Packet: wave.Known(d.Packet), Queue: wave.Known(d.Queue.Descriptor), Kernarg: wave.Known(d.KernargAddress),
		LocalBase: wave.Known(agent.LocalAperture.Start), PrivateBase: wave.Known(agent.PrivateAperture.Start),
	}
	if _, err := snapshot.Memory.ReadAt(launch.Descriptor[:], d.KernelDescriptor); err != nil {
		t.Fatal(err)
	}
	w, err := interp.Start(agent.Arch, &launch)
	if err != nil {
		t.Fatal(err)
	}
	registers, err := saved.Registers()
	if err != nil {
		t.Fatal(err)
	}
	m := interp.New(w.Target, snapshot.Memory, dumped{newMemory(), snapshot.Memory})
	for range budget {
		if active, maybe := w.Exec(); w.PC == saved.PC && saved.Exec&^maybe == active {
			if known, difference = compareSaved(w, registers); difference == "" {
				break
			}
		}
		if step := m.Step(w); step.Outcome == interp.AtBarrier || step.Outcome == interp.Trapped {
			step.Skip(w)
		} else if !step.Outcome.Advanced() {
			break
		}
	}
	return known, difference
}

// The corpus's registers were computed by AMD's emulator, which shares nothing with this package.
func TestReplayEqualsEmulatorsRegisters(t *testing.T) {
	var waves, reached, values int
	for _, dir := range testenv.Cases(t, "rocm") {
		dump, err := coredump.Open(testenv.DumpFiles(dir), coredump.Options{})
		if err != nil {
			t.Fatal(err)
		}
		before := reached
		for _, saved := range dump.Snapshot.Waves {
			if waves++; saved.Dispatch == nil {
				continue
			}
			known, difference := replayToSavedPC(t, dump.Snapshot, saved)
			if difference != "" {
				t.Errorf("%s, wave %d: %s", filepath.Base(dir), saved.ID, difference)
			}
			reached, values = reached+min(known, 1), values+known
		}
		t.Logf("%s: %d of %d waves reached", filepath.Base(dir), reached-before, len(dump.Snapshot.Waves))
		dump.Close()
	}
	if t.Logf("%d of %d waves reached their saved PC; %d values compared", reached, waves, values); reached < waves/4 {
		t.Error("that is too few")
	}
}
