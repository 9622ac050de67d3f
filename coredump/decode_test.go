package coredump_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gpudbg/coredump"
	"gpudbg/internal/amd/amdgpu"
	"gpudbg/internal/dev/testcore"
	"gpudbg/wave"
)

var le = binary.LittleEndian

// The runtime's writer of mid-2026 gave the bytes in use as a save area's size,
// all XCCs' arrays as one's, and version 1.18; later it named the file .gpu.
func TestNewerRuntimesNote(t *testing.T) {
	for _, name := range []string{"rocm/busy_grid-gfx942", "rocm/trap_callee-gfx942", "rocm/lds_barrier-gfx1201", "matrix/gfx942", "matrix/gfx942-abi11", "shapes/split"} {
		want, c := testcore.Of(t, name).Open(), testcore.Of(t, name)
		note := c.Note()
		for i := range note.Queues {
			header, _ := amdgpu.ReadSaveAreaHeader(want.Image.Memory, note.Queues[i].SaveArea)
			note.Queues[i].SaveAreaSize = header.WaveStateSize
		}
		note.Agents[0].ArrayCount *= note.Agents[0].XCCCount
		note.KFDMinor = 18
		c.SetNote(note.Encode())
		renamed := filepath.Join(filepath.Dir(c.Paths[0]), "gpucore."+want.Origin.PID.String()+".gpu")
		testcore.Check(t, os.Rename(c.Paths[0], renamed))

		got := testcore.Open(t, renamed)
		wantSameWaves(t, got.Snapshot, want.Snapshot)
		repaired, _, _ := amdgpu.ParseNote(got.Image.State)
		original, _, _ := amdgpu.ParseNote(want.Image.State)
		if repaired.Repair(got.Image.Memory); repaired.Agents[0] != original.Agents[0] || len(got.Snapshot.Warnings) > 0 {
			t.Errorf("%s: got %+v and warnings %q", name, repaired.Agents[0], got.Snapshot.Warnings)
		}
	}
}

func TestPCLeftAtTheAbortTrap(t *testing.T) {
	for _, name := range []string{"rocm/assert-gfx942", "rocm/trap_callee-gfx90a", "rocm/trap_callee-gfx1201"} {
		c := testcore.Of(t, name)
		w := c.Open().Snapshot.Waves[0]
		trapAt, record := w.PC-4, amdgpu.RecordOf(w)
		control, err := record.ReadControl()
		testcore.Check(t, err)
		registers := control.Registers()
		record.ABI().SetPC(&registers, trapAt)
		control.SetRegisters(&registers)
		c.Poke(control.Address, control.Bytes[:])
		c.Poke(c.Note().Runtime.RDebug, []byte{11})

		if patched := c.Open().Snapshot.Waves[0]; w.SourcePC() != trapAt || patched.PC != trapAt || patched.SourcePC() != trapAt {
			t.Errorf("%s: the trap at %v is found at %v, and with the PC left there at %v", name, trapAt, w.SourcePC(), patched.SourcePC())
		}
	}
}

func TestTheUnknownIsNamed(t *testing.T) {
	c := testcore.Of(t, "matrix/mixed-gpus")
	all, note := len(c.Open().Snapshot.Waves), c.Note()
	note.Agents[0].GFXTargetVersion = 130001
	c.SetNote(note.Encode())
	s := c.Open().Snapshot
	if wantWarning(t, s, "gfx1301"); !s.Incomplete || len(s.Waves) == 0 || len(s.Waves) >= all {
		t.Errorf("got %d of %d waves", len(s.Waves), all)
	}

	c.Poke(note.Runtime.RDebug, []byte{12})
	unknown := c.Open().Snapshot
	assumed, err := coredump.Open(c.Paths, coredump.Options{AssumeABI: 10})
	testcore.Check(t, err)
	defer assumed.Close()
	wantSameWaves(t, assumed.Snapshot, s)
	if wantWarning(t, unknown, "ABI version 12"); len(unknown.Waves) > 0 {
		t.Errorf("guessed %d waves", len(unknown.Waves))
	}

	c.SetNote(append([]byte{2}, note.Encode()[1:]...))
	if _, err := coredump.Open(c.Paths, coredump.Options{}); err == nil || !strings.Contains(err.Error(), "version 2") {
		t.Errorf("got %v", err)
	}
}

func TestTrappedWavesThatLookRunning(t *testing.T) {
	wantWarning(t, testcore.Of(t, "matrix/gfx90a-no-ttmps-abi9").Open().Snapshot, "probably stopped in the trap handler")
	if s := testcore.Of(t, "matrix/gfx942-abi8").Open().Snapshot; len(s.Warnings) > 0 {
		t.Errorf("got %q", s.Warnings)
	}
}

func TestDamageCostsWhatItTouched(t *testing.T) {
	for name, damage := range map[string]func(*testcore.Copy, *wave.Snapshot, amdgpu.QueueEntry){
		"header is damaged": func(c *testcore.Copy, _ *wave.Snapshot, q amdgpu.QueueEntry) { c.Poke(q.SaveArea+8, []byte{1}) },
		"all zeros": func(c *testcore.Copy, _ *wave.Snapshot, q amdgpu.QueueEntry) {
			c.Poke(q.SaveArea, make([]byte, amdgpu.SaveAreaHeaderSize))
		},
		"damaged control stack": func(c *testcore.Copy, s *wave.Snapshot, q amdgpu.QueueEntry) {
			header, _ := amdgpu.ReadSaveAreaHeader(s.Memory, q.SaveArea)
			c.Poke(header.Used(q.SaveArea).Start+8, le.AppendUint32(nil, 0x8000_01c9))
		},
		"registers are missing or damaged": func(c *testcore.Copy, s *wave.Snapshot, _ amdgpu.QueueEntry) {
			control, _ := amdgpu.RecordOf(s.Waves[0]).ReadControl()
			c.Poke(control.Address, make([]byte, len(control.Bytes)))
		},
	} {
		c := testcore.Of(t, "rocm/busy_grid-gfx942")
		whole, queues := c.Open().Snapshot, c.Note().Queues
		damage(c, whole, queues[slices.IndexFunc(queues, func(q amdgpu.QueueEntry) bool { return q.QueueID == whole.Waves[0].Queue.ID })])
		s := c.Open().Snapshot
		wantWarning(t, s, name)
		intact := summary(whole)
		if invented := slices.ContainsFunc(summary(s), func(w string) bool { return !slices.Contains(intact, w) }); invented || !s.Incomplete || len(s.Waves) < len(intact)*7/8 {
			t.Errorf("%s: %d of %d waves are left, some invented: %v", name, len(s.Waves), len(intact), invented)
		}
	}
}

func TestLoopingListOfCodeObjects(t *testing.T) {
	c := testcore.Of(t, "matrix/gfx1030-wave32")
	whole := c.Open().Snapshot
	rDebug, err := amdgpu.ReadRDebug(whole.Memory, c.Note().Runtime.RDebug)
	testcore.Check(t, err)
	c.Poke(rDebug.First+24, le.AppendUint64(nil, uint64(rDebug.First)))
	s := c.Open().Snapshot
	wantWarning(t, s, "never ends")
	wantSameWaves(t, s, whole)
}

func TestQueuesAndDispatches(t *testing.T) {
	for name, want := range map[string][2]wave.MemoryKind{
		"lds_barrier-gfx942":  {wave.HostMemory, wave.HostMemory},
		"devmem_ring-gfx942":  {wave.DeviceMemory, wave.HostMemory},
		"lds_barrier-gfx1201": {wave.HostMemory, wave.DeviceMemory},
	} {
		s := testcore.Of(t, "rocm/"+name).Open().Snapshot
		q, memoryMap := s.Waves[0].Queue, s.Memory.Map()
		if got := [2]wave.MemoryKind{memoryMap.KindAt(q.Ring.Start), memoryMap.KindAt(q.Descriptor)}; got != want {
			t.Errorf("%s: ring and descriptor are in %v, want %v", name, got, want)
		}
	}
	for name, want := range map[string][]wave.DispatchState{
		"two_streams-gfx942": {wave.Running, wave.Waiting},
		"oob_store-gfx90a":   {wave.Finished, wave.Running},
		"lds_barrier-gfx90a": {wave.InFlight},
	} {
		var got []wave.DispatchState
		for _, d := range testcore.Of(t, "rocm/"+name).Open().Snapshot.Waves[0].Queue.Dispatches {
			got = append(got, d.State)
		}
		if !slices.Equal(got[max(len(got)-len(want), 0):], want) {
			t.Errorf("%s: got %v, want it to end in %v", name, got, want)
		}
	}
}

func TestAddressSpaces(t *testing.T) {
	for _, name := range []string{"gfx906-wrapped", "gfx942", "gfx1030-wave64", "gfx1100-wave32", "gfx1200-wave32"} {
		s := testcore.Of(t, "matrix/"+name).Open().Snapshot
		read := func(w *wave.Wave, space wave.Space, addr wave.Address, size int) []byte {
			p := make([]byte, size)
			_, err := w.ReadAt(p, space, 3, addr)
			testcore.Check(t, err)
			return p
		}
		var taken []wave.Range
		for _, w := range s.Waves {
			agent, lanes := w.Queue.Agent, wave.Address(w.LaneCount)
			if size := wave.Address(w.Workgroup.LocalSize); size > 0 {
				_, err := w.ReadAt(make([]byte, 8), wave.Local, 0, size-4)
				if !bytes.Equal(read(w, wave.Local, 8, 16), read(w, wave.Generic, agent.LocalAperture.Start+8, 16)) || !errors.Is(err, wave.ErrUnmapped) {
					t.Errorf("%s: wave %d's LDS differs through the aperture, or has no end: %v", name, w.ID, err)
				}
			}
			scratch, err := amdgpu.RecordOf(w).Scratch()
			if testcore.Check(t, err); scratch.Size() == 0 {
				continue
			}
			want := slices.Concat(read(w, wave.PrivateWave, 3*4+2, 2), read(w, wave.Global, scratch.Start+(lanes+3)*4, 4))
			if !bytes.Equal(read(w, wave.PrivateLane, 2, 6), want) || !bytes.Equal(read(w, wave.Generic, agent.PrivateAperture.Start+2, 6), want) {
				t.Errorf("%s: wave %d's lanes do not interleave by words", name, w.ID)
			}
			if slices.ContainsFunc(taken, func(r wave.Range) bool { return r.Intersect(scratch).Size() > 0 }) {
				t.Errorf("%s: wave %d shares its scratch", name, w.ID)
			}
			taken = append(taken, scratch)
		}
		if len(taken) == 0 {
			t.Errorf("%s: no wave has scratch", name)
		}
	}
}

func TestCallThroughANullPointer(t *testing.T) {
	for _, name := range []string{"rocm/oob_store-gfx942", "rocm/oob_store-gfx90a", "rocm/oob_store-gfx1201"} {
		c := testcore.Of(t, name)
		before := c.Open().Snapshot.Waves
		record := amdgpu.RecordOf(before[0])
		control, err := record.ReadControl()
		testcore.Check(t, err)
		registers := control.Registers()
		record.ABI().SetPC(&registers, 0)
		control.SetRegisters(&registers)
		c.Poke(control.Address, control.Bytes[:])
		if s := c.Open().Snapshot; len(s.Waves) != len(before) || s.Waves[0].PC != 0 || s.Incomplete {
			t.Errorf("%s: got %d of %d waves, with warnings %q", name, len(s.Waves), len(before), s.Warnings)
		}
	}
}
