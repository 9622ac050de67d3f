package link

import "gpudbg/wave"

// Packet is an AQL dispatch packet.
type Packet struct {
	Header, Dimensions                   uint16
	WorkgroupSize                        [3]uint16
	_                                    uint16
	Grid                                 wave.Dim3
	PrivateSegmentSize, GroupSegmentSize uint32
	KernelDescriptor, Kernarg            wave.Address
	_                                    uint64
	CompletionSignal                     wave.Address
}

// PacketSize is the length of every packet.
const PacketSize = 64

// The packet types, which are the low byte of the header.
const (
	InvalidPacket  = 1
	DispatchPacket = 2
)

// QueueDescriptor is the leading part of the runtime's amd_queue_t.
type QueueDescriptor struct {
	Type, Features                         uint32
	Ring, Doorbell                         wave.Address
	Packets, _                             uint32
	ID                                     uint64
	_                                      [4]uint32
	WriteIndex                             uint64
	LocalApertureHigh, PrivateApertureHigh uint32
	_                                      [14]uint32
	ReadIndex                              uint64
	ReadIndexOffset                        uint32
	Scratch                                Scratch
}

// Where the descriptor holds the fields that change.
const (
	WriteIndexOffset = 56
	ReadIndexOffset  = 128
	ScratchOffset    = 140
)

// Scratch describes a queue's private memory.
type Scratch struct {
	// Tmpring has the number of waves in its low bits, and above them each wave's size.
	Tmpring uint32
	// Resource is the buffer descriptor through which gfx90a and gfx1030 reach scratch.
	Resource   [4]uint32
	Base       wave.Address
	SizePerXCC uint64
	LaneSize   uint32
}

// TmpringSizeShift is where a wave's size starts in Tmpring.
const TmpringSizeShift = 12

// SignalValueOffset is where amd_signal_t holds its value.
const SignalValueOffset = 8

// SaveAreaHeader starts each XCC's save area. The hardware writes Saved.
type SaveAreaHeader struct {
	Saved                        SavedRanges
	DebuggerOffset, DebuggerSize uint32
}

// SavedRanges locates a context save. StateEnd is the end of the wave state, not its start.
type SavedRanges struct {
	StackOffset, StackSize, StateEnd, StateSize uint32
}
