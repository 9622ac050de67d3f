// Package shelltest makes snapshots by hand, for tests of the shell and the screen
// that need a shape or a change that no dump has. They hold no code.
package shelltest

import (
	"fmt"

	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/wave"
)

// Data is where the snapshot's 256 bytes of memory lie. Byte n holds n.
const Data wave.Address = 0x1000

// Shape says what a snapshot holds.
type Shape struct {
	// Waves come four to a workgroup, with ids from FirstID+1. Their last four lanes are inactive.
	Waves   int
	FirstID wave.ID
	// Faulted is the id of the one wave that faulted, or 0.
	Faulted wave.ID
	// GPUName and Warning are text from the dump.
	GPUName, Warning string
	// V1 is the value of that register in lane 0. v0 is the lane's number.
	V1 uint32
}

// Table returns the symbols of a snapshot of that shape.
func (s Shape) Table() *symbols.Table {
	agent := &wave.Agent{ID: 7, Arch: "gfx942", Supported: true, Name: s.GPUName}
	queue := &wave.Queue{ID: 1, Agent: agent, Type: wave.ComputeQueue}
	dispatch := &wave.Dispatch{Queue: queue, ID: 3, State: wave.Running, Grid: wave.Dim3{uint32(s.Waves) * 64, 1, 1}, WorkgroupSize: wave.Dim3{256, 1, 1}}
	queue.Dispatches = []*wave.Dispatch{dispatch}
	snapshot := &wave.Snapshot{Vendor: wave.AMD, Agents: []*wave.Agent{agent}, Queues: []*wave.Queue{queue}, Memory: memory{}}
	if s.Warning != "" {
		snapshot.Warnings = []string{s.Warning}
	}
	var group *wave.Workgroup
	for i := range s.Waves {
		if i%4 == 0 {
			group = &wave.Workgroup{Position: wave.Known(wave.Dim3{uint32(i / 4)})}
		}
		w := &wave.Wave{
			ID: s.FirstID + wave.ID(i+1), Queue: queue, Workgroup: group, Dispatch: dispatch, Index: wave.Known(i % 4),
			LaneCount: 64, PC: 0x8000, Exec: wave.FirstLanes(60),
		}
		if w.Source = (source{w, s.V1}); w.ID == s.Faulted {
			w.Stop = &wave.Stop{Reasons: wave.StopMemoryViolation, Fault: wave.MemoryViolation}
		}
		group.Waves, snapshot.Waves = append(group.Waves, w), append(snapshot.Waves, w)
	}
	return symbols.New(snapshot, symbols.Options{})
}

type memory struct{}

func (memory) Map() *wave.MemoryMap {
	return &wave.MemoryMap{Mappings: []wave.Mapping{{Range: wave.RangeOf(Data, 256), Kind: wave.DeviceMemory}}}
}

func (m memory) ReadAt(p []byte, address wave.Address) (int, error) {
	for i := range p {
		at := address + wave.Address(i)
		if !wave.RangeOf(Data, 256).Contains(at) {
			return i, &wave.MemoryError{Address: at, Err: wave.ErrUnmapped}
		}
		p[i] = byte(at - Data)
	}
	return len(p), nil
}

type source struct {
	wave *wave.Wave
	v1   uint32
}

func (s source) Registers() (*wave.Registers, error) {
	registers := &wave.Registers{
		Scalar: []wave.Register{{Name: "s0", Bits: 32, Value: uint64(s.wave.ID)}},
		System: []wave.Register{
			{Name: "exec", Bits: 64, Value: uint64(s.wave.Exec)},
			{Name: "status", Bits: 32, Value: 0b1101, Fields: []wave.Field{{Name: "scc", Width: 1}, {Name: "idle", Low: 1, Width: 1}, {Name: "prio", Low: 2, Width: 2}}},
		},
	}
	for n := range 2 {
		registers.Vector = append(registers.Vector, wave.Register{Name: fmt.Sprint("v", n), Bits: 32, Lanes: make([]uint32, 64)})
	}
	for lane := range uint32(64) {
		registers.Vector[0].Lanes[lane] = lane
	}
	registers.Vector[1].Lanes[0] = s.v1
	return registers, nil
}

func (s source) ReadAt(p []byte, space wave.Space, _ int, address wave.Address) (int, error) {
	if space != wave.Global {
		return 0, &wave.MemoryError{Address: address, Err: wave.ErrNotSaved}
	}
	return memory{}.ReadAt(p, address)
}

func (s source) Lanes() ([]wave.Lane, error) {
	lanes := make([]wave.Lane, 64)
	for n := range lanes {
		lanes[n] = wave.Lane{Number: n, Active: s.wave.Exec.Has(n), PC: s.wave.PC, WorkItem: s.wave.WorkItem(n)}
	}
	return lanes, nil
}
