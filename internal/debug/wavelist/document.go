package wavelist

import (
	"gpudbg/internal/base/cli"
	"gpudbg/wave"
)

// document is all of the JSON but the waves.
type document struct {
	Schema      int          `json:"schema"`
	Warnings    []string     `json:"warnings"`
	Vendor      wave.Vendor  `json:"vendor"`
	Complete    bool         `json:"complete"`
	Agents      []agent      `json:"agents"`
	Queues      []queue      `json:"queues"`
	CodeObjects []codeObject `json:"code_objects"`
	// Dispatches have waves, as in AMD's library. The rest are listed with their queue.
	Dispatches []dispatch `json:"dispatches"`
}

type agent struct {
	ID           wave.AgentID          `json:"gpu_id"`
	Arch         wave.Arch             `json:"arch"`
	Supported    bool                  `json:"supported"`
	Name         wave.Optional[string] `json:"name"`
	PCI          string                `json:"pci"`
	ComputeUnits int                   `json:"compute_units"`
	XCCs         int                   `json:"xccs"`
}

type queue struct {
	ID               wave.QueueID                   `json:"queue_id"`
	Agent            wave.AgentID                   `json:"gpu_id"`
	Type             wave.QueueType                 `json:"type"`
	Ring             wave.Address                   `json:"address"`
	Size             uint64                         `json:"size"`
	RingMemory       wave.Optional[wave.MemoryKind] `json:"ring_memory"`
	Descriptor       wave.Optional[wave.Address]    `json:"descriptor"`
	DescriptorMemory wave.Optional[wave.MemoryKind] `json:"descriptor_memory"`
	ReadIndex        wave.Optional[wave.PacketID]   `json:"read_index"`
	WriteIndex       wave.Optional[wave.PacketID]   `json:"write_index"`
	OtherDispatches  []dispatch                     `json:"other_dispatches"`
	Barriers         []barrier                      `json:"barriers"`
}

type codeObject struct {
	URI         string       `json:"uri"`
	LoadAddress wave.Address `json:"load_address"`
}

type dispatch struct {
	Queue              wave.QueueID                `json:"queue_id"`
	ID                 wave.PacketID               `json:"packet_id"`
	State              wave.DispatchState          `json:"state"`
	Grid               wave.Dim3                   `json:"grid"`
	WorkgroupSize      wave.Dim3                   `json:"workgroup_size"`
	KernelEntry        wave.Optional[wave.Address] `json:"kernel_entry"`
	KernargAddress     wave.Optional[wave.Address] `json:"kernarg_address"`
	GroupSegmentSize   uint32                      `json:"group_segment_size"`
	PrivateSegmentSize uint32                      `json:"private_segment_size"`
}

type barrier struct {
	ID      wave.PacketID `json:"packet_id"`
	Any     bool          `json:"any"`
	Signals []signal      `json:"signals"`
}

type signal struct {
	Handle wave.Address         `json:"handle"`
	Value  wave.Optional[int64] `json:"value"`
}

func unlessZero[T comparable](value T) wave.Optional[T] {
	var zero T
	return wave.Optional[T]{Value: value, Known: value != zero}
}

// memoryKind says whether the host or the GPU's driver owns an address.
func memoryKind(s *wave.Snapshot, addr wave.Address) wave.Optional[wave.MemoryKind] {
	kind := s.Memory.Map().KindAt(addr)
	return wave.Optional[wave.MemoryKind]{Value: kind, Known: kind == wave.HostMemory || kind == wave.DeviceMemory}
}

func newDocument(s *wave.Snapshot) *document {
	doc := &document{
		Schema: cli.Schema, Warnings: append([]string{}, s.Warnings...), Vendor: s.Vendor, Complete: !s.Incomplete,
		Agents: []agent{}, Queues: []queue{}, CodeObjects: []codeObject{}, Dispatches: []dispatch{},
	}
	for _, a := range s.Agents {
		doc.Agents = append(doc.Agents, agent{a.ID, a.Arch, a.Supported, unlessZero(a.Name), a.PCI, a.ComputeUnits, a.XCCs})
	}
	for _, object := range s.CodeObjects {
		doc.CodeObjects = append(doc.CodeObjects, codeObject{object.URI, object.LoadAddress})
	}
	for _, q := range s.Queues {
		entry := queue{
			ID: q.ID, Agent: q.Agent.ID, Type: q.Type, Ring: q.Ring.Start, Size: q.Ring.Size(), RingMemory: memoryKind(s, q.Ring.Start),
			Descriptor: unlessZero(q.Descriptor), DescriptorMemory: memoryKind(s, q.Descriptor),
			ReadIndex: q.ReadIndex, WriteIndex: q.WriteIndex, OtherDispatches: []dispatch{}, Barriers: []barrier{},
		}
		for _, d := range q.Dispatches {
			list := &entry.OtherDispatches
			if d.State == wave.Running {
				list = &doc.Dispatches
			}
			kernargs := wave.Optional[wave.Address]{Value: d.KernargAddress, Known: d.Packet != 0 || d.KernargAddress != 0}
			*list = append(*list, dispatch{q.ID, d.ID, d.State, d.Grid, d.WorkgroupSize, d.KernelEntry, kernargs, d.GroupSegmentSize, d.PrivateSegmentSize})
		}
		for _, b := range q.Barriers {
			signals := []signal{}
			for _, each := range b.Signals {
				signals = append(signals, signal(each))
			}
			entry.Barriers = append(entry.Barriers, barrier{b.ID, b.Any, signals})
		}
		doc.Queues = append(doc.Queues, entry)
	}
	return doc
}
