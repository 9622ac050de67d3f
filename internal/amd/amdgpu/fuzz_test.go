package amdgpu

import (
	"encoding/binary"
	"reflect"
	"testing"

	"gpudbg/wave"
)

// A process small enough to fuzz: one queue and its save area, with one wave.
const (
	seedRDebug, seedLink, seedURI = 0x10, 0x40, 0x70
	seedIndices, seedRing         = 0x180, 0x200
	seedSaveArea                  = 0x280
)

func seedNote(target uint32) *Note {
	return &Note{
		KFDMajor: kfdMajor, KFDMinor: oldestKFDMinor, Runtime: RuntimeInfo{seedRDebug, RuntimeUp, 1},
		Agents: []AgentEntry{{GPUID: 1, GFXTargetVersion: target, SIMDCount: 4, MaxWavesPerSIMD: 8, XCCCount: 1}},
		Queues: []QueueEntry{{
			GPUID: 1, Type: QueueAQL, Ring: seedRing, RingSize: 2 * PacketSize,
			ReadIndexAddress: seedIndices, WriteIndexAddress: seedIndices + 8, SaveArea: seedSaveArea, SaveAreaSize: 1 << 16,
		}},
	}
}

func seedMemory() flatMemory {
	const stackAt, stackSize, stateSize = SaveAreaHeaderSize, 20, 4096
	memory := make(flatMemory, seedSaveArea+stackAt+stackSize+stateSize)
	put := func(at int, words ...uint32) { _, _ = binary.Encode(memory[at:], binary.LittleEndian, words) } // they fit
	for at := seedSaveArea; at+4 < len(memory); at += 8 {
		put(at, 0x100) // so that the wave has a plausible PC
	}
	put(seedRDebug, 10, 0, seedLink)
	put(seedLink, 0, 0, seedURI)
	copy(memory[seedURI:], "memory://1#offset=0x100&size=64")
	put(seedIndices+8, 1)
	put(seedRing, uint32(dispatchPacket), 1<<16|64, 1, 64, 1, 1, 0, 0, 0x100)
	put(seedSaveArea, stackAt, stackSize, stackAt+stackSize+stateSize, stateSize, 0, 0, 0, 0, 0, 0)
	put(seedSaveArea+stackAt, 0, 0, stateWord|1<<7, eventWord, 1<<17|1<<16|1<<15|1<<12|1<<11)
	return memory
}

// flatMemory starts at address 0.
type flatMemory []byte

func (m flatMemory) ReadAt(p []byte, addr wave.Address) (int, error) {
	n := copy(p, m[min(addr, wave.Address(len(m))):])
	if n < len(p) {
		return n, &wave.MemoryError{Address: addr + wave.Address(n), Err: wave.ErrUnmapped}
	}
	return n, nil
}

func (m flatMemory) Map() *wave.MemoryMap {
	return &wave.MemoryMap{Mappings: []wave.Mapping{{Range: wave.RangeOf(0, uint64(len(m)))}}}
}

func FuzzNote(f *testing.F) {
	f.Add(seedNote(90402).Encode())
	f.Fuzz(func(t *testing.T, body []byte) {
		note, _, err := ParseNote(body)
		if err != nil {
			return
		}
		if again, warnings, err := ParseNote(note.Encode()); err != nil || warnings != nil || !reflect.DeepEqual(again, note) {
			t.Errorf("%+v came back as %+v, %v, %v", note, again, warnings, err)
		}
	})
}

func FuzzDecode(f *testing.F) {
	for _, target := range []uint32{90000, 90008, 90010, 90402, 90500, 100100, 100300, 110000, 120001, 120500} {
		if len(Decode(seedNote(target), seedMemory(), Options{}).Waves) != 1 {
			f.Fatalf("the seed for target %d has no wave", target)
		}
		f.Add(seedNote(target).Encode(), []byte(seedMemory()))
	}
	f.Fuzz(func(t *testing.T, body, data []byte) {
		note, _, err := ParseNote(body)
		if err != nil {
			return
		}
		note.Repair(flatMemory(data))
		snapshot := Decode(note, flatMemory(data), Options{})
		if snapshot.Incomplete && len(snapshot.Warnings) == 0 {
			t.Error("waves are left out without a warning")
		}
		for _, w := range snapshot.Waves[:min(len(snapshot.Waves), 8)] {
			if w.Exec&^wave.FirstLanes(w.LaneCount) != 0 {
				t.Errorf("exec %v has more than %d lanes", w.Exec, w.LaneCount)
			}
			// Any of these may fail, but none may panic.
			_, _ = w.Registers()
			_, _ = w.Lanes()
			for _, space := range []wave.Space{wave.Generic, wave.Local, wave.PrivateLane, wave.PrivateWave} {
				_, _ = w.ReadAt(make([]byte, 12), space, w.LaneCount-1, 2)
			}
		}
	})
}
