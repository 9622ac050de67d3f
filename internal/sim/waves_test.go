//go:build linux

package sim_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"gpudbg/internal/amd/amdgpu"
	"gpudbg/internal/amd/live/kfd"
	"gpudbg/trap"
	"gpudbg/wave"
)

func onBothGPUs(t *testing.T, test func(d *debugger, arch string)) {
	t.Parallel()
	for _, arch := range []string{"gfx942", "gfx90a"} {
		t.Run(arch, func(t *testing.T) { test(newDebugger(t, arch, nil), arch) })
	}
}

func (d *debugger) word(addr wave.Address) uint32 {
	word, err := wave.ReadUint32(d, addr)
	d.ok(err)
	return word
}

// haltAtLaunch returns the app's waves, suspended, before their first instruction.
func (d *debugger) haltAtLaunch(args string, count int) (snapshot *wave.Snapshot) {
	d.launch(args)
	must(d, kfd.OpSetLaunchMode, kfd.SetLaunchModeArgs{Mode: kfd.LaunchHalted})
	d.acknowledge()
	d.until("a queue", func() bool { return len(d.queues()) > 0 })
	// The app loads its code after making the queue, and a suspension in between draws a warning.
	writeIndex := d.queues()[0].WriteIndexAddress
	d.until("a dispatch", func() bool { return d.word(writeIndex) > 0 })
	d.until("waves", func() bool {
		if snapshot = d.suspend(); len(snapshot.Waves) < count {
			d.resume()
		}
		return len(snapshot.Waves) == count
	})
	must(d, kfd.OpSetLaunchMode, kfd.SetLaunchModeArgs{})
	return snapshot
}

func (d *debugger) release(waves []*wave.Wave) {
	for _, w := range waves {
		d.edit(w, func(abi trap.ABI, r *trap.Registers) { abi.Resume(r); abi.SetHalt(r, false) })
	}
}

// stopped waits for an exception, and returns a wave that the handler has stopped.
func (d *debugger) stopped(exception kfd.Exceptions) *wave.Wave {
	d.Helper()
	d.event(exception)
	waves := d.suspend().Waves
	i := slices.IndexFunc(waves, func(w *wave.Wave) bool { return w.Stop != nil })
	equal(d, "a wave is stopped", i >= 0, true)
	return waves[i]
}

func TestWavesMoveAndTheAreaIsPoisoned(t *testing.T) {
	onBothGPUs(t, func(d *debugger, _ string) {
		waves := d.haltAtLaunch("reduce", 16).Waves
		places := map[wave.Address]bool{}
		for range 8 {
			for _, w := range waves {
				if control, _ := amdgpu.RecordOf(w).ReadControl(); w.Workgroup.Position.Value[0] == 3 && w.Index.Value == 0 {
					places[control.Address] = true
				}
			}
			d.resume()
			equal(d, "a running queue's header", d.word(d.queues()[0].SaveArea), 0xdbdbdbdb)
			waves = d.suspend().Waves
		}
		equal(d, "a wave was saved at several places", len(places) > 1, true)
		for place := range places {
			d.resume()
			equal(d, "a running queue's record", d.word(place), 0xdbdbdbdb)
		}
	})
}

func TestWavesAreOnEveryXCC(t *testing.T) {
	d := newDebugger(t, "gfx942", nil)
	d.attach("hang")
	d.suspend()
	header, err := amdgpu.ReadSaveAreaHeader(d, d.queues()[0].SaveAreaOf(2))
	d.ok(err)
	equal(d, "XCC 2 has waves", header.Used(0).Size() > 1000, true)
}

func TestResultsSurviveSuspends(t *testing.T) {
	onBothGPUs(t, func(d *debugger, _ string) {
		enough := filepath.Join(d.TempDir(), "enough")
		d.launch("long -O0 --rounds 30 --until " + enough)
		d.acknowledge()
		saves := 0
		d.until("many saves", func() bool {
			queues := d.queues()
			if count, _ := d.trySuspend(0); count == 1 && len(queues) == 1 {
				if header, _ := amdgpu.ReadSaveAreaHeader(d, queues[0].SaveArea); header.Used(0).Size() > 1000 {
					saves++
				}
			}
			d.resume()
			return saves == 30
		})
		d.ok(os.WriteFile(enough, nil, 0o600))
		d.finish()
	})
}

func TestFaultsAreLateAndParked(t *testing.T) {
	onBothGPUs(t, func(d *debugger, arch string) {
		d.attach("null-read -O0")
		w := d.stopped(kfd.WaveMemoryViolation)
		equal(d, "the reason", w.Reasons(), wave.StopMemoryViolation)
		equal(d, "the PC is past the access", w.PC >= d.found(&d.trace, "pc=")+8, true)
		d.contains(&d.trace, "workgroup=(2,0,0) wave=1 lanes=0x80000 address=0x8 access=read")
		// These waves began before the debugger came.
		equal(d, "the workgroup is known", w.Workgroup.Position.Known, arch == "gfx942")
		d.edit(w, func(_ trap.ABI, r *trap.Registers) {
			equal(d, "the wave is parked", r.PC != w.PC, arch == "gfx90a")
			equal(d, "the TTMPs are garbage", r.TTMP[9] != 0, arch == "gfx90a")
		})
	})
}

func TestPreciseMemory(t *testing.T) {
	for flags, exact := range map[kfd.Flags]bool{0: false, kfd.PreciseMemory: true} {
		t.Run(fmt.Sprint(exact), func(t *testing.T) {
			d := newDebugger(t, "gfx942", nil)
			d.launch("use-after-free")
			must(d, kfd.OpSetFlags, kfd.SetFlagsArgs{Flags: flags})
			d.acknowledge()
			d.until("all waves to fault", func() bool { return strings.Count(d.trace.String(), "raise page fault") == 16 })
			equal(d, "the PC follows the access", d.stopped(kfd.WaveMemoryViolation).PC == d.found(&d.trace, "pc=")+8, exact)
		})
	}
}

func TestCausesAreSticky(t *testing.T) {
	d := newDebugger(t, "gfx942", nil)
	d.attach("null-read")
	w := d.stopped(kfd.WaveMemoryViolation)
	d.event(kfd.DeviceMemoryViolation)
	d.edit(w, func(abi trap.ABI, r *trap.Registers) {
		causes := r.TrapSts
		abi.Resume(r)
		abi.Family.SetStep(r, true)
		r.TrapSts = causes
	})
	d.resume()
	equal(d, "the step's exception", d.event(kfd.WaveExceptions).Exceptions, kfd.WaveMemoryViolation)
}

func TestSteppingToTheEnd(t *testing.T) {
	onBothGPUs(t, func(d *debugger, arch string) {
		const endProgram = 0xbf810000
		waves := d.haltAtLaunch("saxpy", 4).Waves
		w, falseSteps := waves[0], 0
		d.release(waves[1:])
		for ended := false; !ended; {
			d.edit(w, func(abi trap.ABI, r *trap.Registers) {
				abi.Resume(r)
				abi.SetHalt(r, false)
				abi.Family.SetStep(r, true)
			})
			before, last := w.PC, d.word(w.PC) == endProgram
			d.resume()
			var event kfd.QueryEventArgs
			d.until("the step", func() bool {
				event, _, _ = call(d, kfd.OpQueryEvent, kfd.QueryEventArgs{})
				return event.Exceptions != 0
			})
			if ended = event.Exceptions == kfd.ProcessRuntime; ended {
				equal(d, "the step without a report was of s_endpgm", last, true)
			} else if w = d.stopped(kfd.WaveTrap); w.PC == before {
				falseSteps++
			}
		}
		equal(d, "there were false steps", falseSteps > 0, arch == "gfx90a")
		d.finish()
	})
}

func TestWatchpointNeedsItsTrapBit(t *testing.T) {
	for _, armed := range []bool{false, true} {
		t.Run(fmt.Sprint(armed), func(t *testing.T) {
			d := newDebugger(t, "gfx942", nil)
			waves := d.haltAtLaunch("saxpy", 4).Waves
			// This is y[64], which wave 1 of the first workgroup writes.
			watch := kfd.SetAddressWatchArgs{Address: uint64(d.found(d.output, "y: 800 bytes at ")) + 256, Mode: kfd.WatchWrite, Mask: ^uint32(3), GPU: uint32(d.agents()[0].GPUID)}
			for slot := range kfd.WatchSlot(4) {
				equal(d, "the slot", must(d, kfd.OpSetAddressWatch, watch).Slot, slot)
			}
			equal(d, "a fifth watchpoint", try(d, kfd.OpSetAddressWatch, watch), unix.ENOMEM)
			for _, w := range waves {
				d.edit(w, func(abi trap.ABI, r *trap.Registers) { abi.Family.SetTrapOnWatch(r, armed) })
			}
			d.release(waves)
			if d.resume(); armed {
				w := d.stopped(kfd.WaveTrap)
				equal(d, "the stop", fmt.Sprint(w.Reasons(), " ", w.Workgroup.Position, " ", w.Index), "watchpoint (0,0,0) 1")
				d.release([]*wave.Wave{w})
				d.resume()
			}
			d.finish()
		})
	}
}

func TestDebugTrap(t *testing.T) {
	onBothGPUs(t, func(d *debugger, _ string) {
		d.attach("debugtrap")
		equal(d, "the reason", d.stopped(kfd.WaveTrap).Reasons(), wave.StopDebugTrap)
		d.send(kfd.WaveTrap, 0)
		d.ends(aborted)
	})
}

func TestHaltedWavesOutliveTheDebugger(t *testing.T) {
	onBothGPUs(t, func(d *debugger, _ string) {
		d.haltAtLaunch("saxpy", 4)
		equal(d, "a query after a halt at launch", d.query(), unix.EAGAIN)
		d.disable()
		d.hangs()
		equal(d, "ENABLE", d.enable(everything), 0)
		d.runtime.TTMPSetup = 1
		d.release(d.suspend().Waves)
		d.disable() // this resumes the queue
		d.ends(0)
	})
}

func TestBreakpointLeftBehindAborts(t *testing.T) {
	d := newDebugger(t, "gfx942", nil)
	waves := d.haltAtLaunch("saxpy", 4).Waves
	d.write(waves[0].PC, []byte{0x01, 0x00, 0x92, 0xbf})
	d.release(waves)
	d.disable()
	d.ends(aborted)
	d.contains(d.output, "HSA_STATUS_ERROR_EXCEPTION")
}
