// Package amdgpu decodes an AMD GPU process into the wave model: the driver's
// lists of agents and queues, save areas, packets and the code-object list. It
// reads through wave.Memory, and does not know whether that is a file or a process.
package amdgpu

import (
	"encoding/binary"
	"fmt"

	"gpudbg/internal/base/terminal"
	"gpudbg/wave"
)

// The ELF note that holds a Note.
const (
	NoteName = "AMDGPU"
	NoteType = 33
)

const (
	noteVersion    = 1
	noteHeaderSize = 40
	kfdMajor       = 1
	// oldestKFDMinor brought the debug interface.
	oldestKFDMinor = 13
	// maxAgents is four times eight GPUs in eight partitions each, and maxQueues
	// four times what the driver allows a process.
	maxAgents = 256
	maxQueues = 4096
)

// Note is what the driver says of a process. Its entries are the driver's own
// structures (kfd_ioctl.h), so a live process gives the same ones as a dump.
type Note struct {
	KFDMajor, KFDMinor uint32
	Runtime            RuntimeInfo
	Agents             []AgentEntry
	Queues             []QueueEntry
}

// RuntimeState says whether the ROCm runtime is up in the process.
type RuntimeState uint32

// The runtime states.
const (
	RuntimeDown RuntimeState = iota
	RuntimeUp
	RuntimeBusy
	RuntimeError
)

// RuntimeInfo is kfd_runtime_info.
type RuntimeInfo struct {
	RDebug    wave.Address
	State     RuntimeState
	TTMPSetup uint32
}

// AgentEntry is the first 120 bytes of kfd_dbg_device_info_entry.
type AgentEntry struct {
	Exceptions                         uint64
	LDSBase, LDSLimit                  wave.Address
	ScratchBase, ScratchLimit          wave.Address
	GPUVMBase, GPUVMLimit              wave.Address
	GPUID                              wave.AgentID
	LocationID                         uint32
	VendorID, DeviceID, RevisionID     uint32
	SubsystemVendorID, SubsystemDevice uint32
	FirmwareVersion                    uint32
	GFXTargetVersion                   uint32
	SIMDCount, MaxWavesPerSIMD         uint32
	ArrayCount, ArraysPerEngine        uint32
	XCCCount                           uint32
	Capability, DebugProp              uint32
}

// Arch names the agent's instruction set: version 90010 is gfx90a.
func (a *AgentEntry) Arch() wave.Arch {
	v := a.GFXTargetVersion
	return wave.Arch(fmt.Sprintf("gfx%d%x%x", v/10000, v/100%100, v%100))
}

// QueueType is the kind of packets that a queue takes.
type QueueType uint32

// The queue types. Only AQL queues have waves to decode.
const (
	QueuePM4 QueueType = iota
	QueueSDMA
	QueueAQL
	QueueSDMAOverXGMI
)

// QueueEntry is kfd_queue_snapshot_entry.
type QueueEntry struct {
	Exceptions                          uint64
	Ring                                wave.Address
	WriteIndexAddress, ReadIndexAddress wave.Address
	SaveArea                            wave.Address
	QueueID                             wave.QueueID
	GPUID                               wave.AgentID
	RingSize                            uint32
	Type                                QueueType
	// SaveAreaSize is for one XCC.
	SaveAreaSize uint32
	Reserved     uint32
}

// The sizes of the entries as we know them. Newer drivers' may be longer.
const (
	RuntimeInfoSize = 16
	AgentEntrySize  = 120
	QueueEntrySize  = 64
)

type noteHeader struct {
	Version               uint64
	KFDMajor, KFDMinor    uint32
	RuntimeSize           uint64
	AgentCount, AgentSize uint32
	QueueCount, QueueSize uint32
}

// ParseNote reads the body of the note. The entries before a cut are kept, with a warning.
func ParseNote(body []byte) (note *Note, warnings []string, err error) {
	var h noteHeader
	if _, err := binary.Decode(body, binary.LittleEndian, &h); err != nil {
		return nil, nil, fmt.Errorf("the AMDGPU note is cut off after %d bytes", len(body))
	}
	switch {
	case h.Version != noteVersion:
		return nil, nil, fmt.Errorf("the AMDGPU note has version %d, and only version %d is known: a newer gpucore may read it", h.Version, noteVersion)
	case h.KFDMajor != kfdMajor || h.KFDMinor < oldestKFDMinor:
		return nil, nil, fmt.Errorf("the AMDGPU note is from driver interface %d.%d, and only %d.%d and later %[3]d.x are known", h.KFDMajor, h.KFDMinor, kfdMajor, oldestKFDMinor)
	case h.RuntimeSize < RuntimeInfoSize || h.RuntimeSize > uint64(len(body)-noteHeaderSize),
		h.AgentCount > 0 && h.AgentSize < AgentEntrySize,
		h.QueueCount > 0 && h.QueueSize < QueueEntrySize:
		return nil, nil, fmt.Errorf("the AMDGPU note is damaged: its entries have impossible sizes (%d, %d and %d bytes)", h.RuntimeSize, h.AgentSize, h.QueueSize)
	}
	// A count that the note has no room for is taken as a cut, below.
	room := uint64(len(body))
	if h.AgentCount > maxAgents && room/uint64(h.AgentSize) > maxAgents || h.QueueCount > maxQueues && room/uint64(h.QueueSize) > maxQueues {
		return nil, nil, fmt.Errorf("the AMDGPU note lists %s and %s, over the limits of %d and %s",
			terminal.Count(int(h.AgentCount), "GPU"), terminal.Count(int(h.QueueCount), "queue"), maxAgents, terminal.Number(maxQueues))
	}
	note = &Note{KFDMajor: h.KFDMajor, KFDMinor: h.KFDMinor}
	runtime, rest := takeEntries[RuntimeInfo](body[noteHeaderSize:], 1, uint32(h.RuntimeSize))
	note.Runtime = runtime[0]
	note.Agents, rest = takeEntries[AgentEntry](rest, h.AgentCount, h.AgentSize)
	note.Queues, _ = takeEntries[QueueEntry](rest, h.QueueCount, h.QueueSize)
	if len(note.Agents) < int(h.AgentCount) || len(note.Queues) < int(h.QueueCount) {
		warnings = append(warnings, fmt.Sprintf("the AMDGPU note is cut off: it holds %d of %d GPUs and %d of %d queues",
			len(note.Agents), h.AgentCount, len(note.Queues), h.QueueCount))
	}
	return note, warnings, nil
}

func takeEntries[T RuntimeInfo | AgentEntry | QueueEntry](data []byte, count, size uint32) (entries []T, rest []byte) {
	for range count {
		var entry T
		if _, err := binary.Decode(data, binary.LittleEndian, &entry); err != nil || uint64(size) > uint64(len(data)) {
			return entries, nil
		}
		entries, data = append(entries, entry), data[size:]
	}
	return entries, data
}

// Encode returns the body of the note.
func (n *Note) Encode() []byte {
	body := appendFixed(nil, noteHeader{
		noteVersion, n.KFDMajor, n.KFDMinor, RuntimeInfoSize,
		uint32(len(n.Agents)), AgentEntrySize, uint32(len(n.Queues)), QueueEntrySize,
	})
	return appendFixed(appendFixed(appendFixed(body, n.Runtime), n.Agents), n.Queues)
}

func appendFixed[T noteHeader | RuntimeInfo | []AgentEntry | []QueueEntry](body []byte, value T) []byte {
	body, _ = binary.Append(body, binary.LittleEndian, value) // fails only for types without a fixed size
	return body
}

// maxXCCs is far above the 8 of the largest GPU.
const maxXCCs = 64

// XCCs returns the number of compute dies, each of which has its own save area.
func (a *AgentEntry) XCCs() int { return int(min(max(a.XCCCount, 1), maxXCCs)) }

// engines returns the number of shader engines in one XCC.
func (a *AgentEntry) engines() uint32 { return max(a.ArrayCount/max(a.ArraysPerEngine, 1), 1) }

// Agent returns the entry of a GPU, or nil.
func (n *Note) Agent(id wave.AgentID) *AgentEntry {
	for i := range n.Agents {
		if n.Agents[i].GPUID == id {
			return &n.Agents[i]
		}
	}
	return nil
}

// Landmarks lists r_debug, and each compute queue's ring, descriptor and save area.
func (n *Note) Landmarks() []wave.Address {
	landmarks := []wave.Address{n.Runtime.RDebug}
	for _, q := range n.Queues {
		if q.Type == QueueAQL {
			landmarks = append(landmarks, q.Ring, q.ReadIndexAddress, q.SaveArea)
		}
	}
	return landmarks
}
