package amdgpu

import (
	"gpudbg/trap"
	"gpudbg/wave"
)

// Repair corrects two fields that some runtimes of 2026 wrote wrongly, and
// reports whether it changed anything. They gave the bytes that XCC 0's waves
// used as the save area's size, and all XCCs' arrays as one XCC's.
func (n *Note) Repair(memory wave.Memory) (changed bool) {
	misreported := make(map[wave.AgentID]bool)
	for i := range n.Queues {
		q := &n.Queues[i]
		agent := n.Agent(q.GPUID)
		if q.Type != QueueAQL || agent == nil {
			continue
		}
		header, err := ReadSaveAreaHeader(memory, q.SaveArea)
		if err != nil || q.SaveAreaSize >= max(header.WaveStateEnd, SaveAreaHeaderSize) {
			continue
		}
		xccs := uint32(agent.XCCs())
		if size := header.DebugOffset / xccs; header.DebugOffset%xccs == 0 && size >= max(header.WaveStateEnd, SaveAreaHeaderSize) {
			q.SaveAreaSize, misreported[q.GPUID], changed = size, true, true
		}
	}
	for i := range n.Agents {
		a := &n.Agents[i]
		family, known := trap.Lookup(a.Arch())
		xccs := uint32(a.XCCs())
		if !known || xccs == 1 || a.engines()%xccs != 0 {
			continue
		}
		if misreported[a.GPUID] || a.engines() > 1<<layoutOf(family).engine.width {
			a.ArrayCount, changed = a.ArrayCount/xccs, true
		}
	}
	return changed
}
