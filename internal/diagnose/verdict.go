package diagnose

import (
	"gpudbg/internal/diagnose/finding"
	"gpudbg/wave"
)

// Verdict is what a snapshot shows. It is the document of `gpucore explain
// --json`, and survives a trip through JSON except for Wave and Lane. Its text
// comes from a dump, so clean it before printing it.
type Verdict struct {
	// Summary is the answer in one line.
	Summary    string     `json:"summary"`
	Confidence Confidence `json:"confidence"`
	// Signature is equal for crashes from the same bug.
	Signature string `json:"signature"`

	Vendor wave.Vendor `json:"vendor"`
	Arch   Text        `json:"arch"`
	// GPU and Dispatch are those of the blamed wave.
	GPU       *GPU      `json:"gpu"`
	Dispatch  *Dispatch `json:"dispatch"`
	WaveCount int       `json:"wave_count"`
	// FaultedWaves counts the waves that stopped with any fault.
	FaultedWaves int `json:"faulted_waves"`

	Fault       wave.Fault `json:"fault"`
	VendorFault Text       `json:"vendor_fault"`
	StopReasons []string   `json:"stop_reasons"`
	// TrapID is the number in the trap instruction that stopped the wave.
	TrapID wave.Optional[uint8] `json:"trap_id"`

	Kernel       Text `json:"kernel"`
	KernelSymbol Text `json:"kernel_symbol"`
	// Place is the guilty place in the user's code. If FaultPC is unknown, it is
	// where the wave stopped.
	Place
	CallStack []Frame `json:"call_stack"`
	// StoppedAt is the user's place at StopPC.
	StoppedAt *Place                      `json:"stopped_at"`
	StopPC    wave.Optional[wave.Address] `json:"stop_pc"`
	FaultPC   wave.Optional[wave.Address] `json:"fault_pc"`
	// Instruction is the one at FaultPC, with its operands.
	Instruction Text `json:"instruction"`

	WaveID      wave.Optional[wave.ID]   `json:"wave_id"`
	Workgroup   wave.Optional[wave.Dim3] `json:"workgroup"`
	WaveInGroup wave.Optional[int]       `json:"wave_in_group"`
	// FaultingLanes is nil if unknown. Lanes says more about each of them.
	FaultingLanes []int  `json:"faulting_lanes"`
	Lanes         []Lane `json:"lanes"`

	// FaultAddress is that of the first faulting lane, and FaultMemory says what is there.
	FaultAddress wave.Optional[wave.Address] `json:"fault_address"`
	FaultMemory  *Region                     `json:"fault_memory"`
	Access       wave.AccessKind             `json:"access"`
	// AccessSize is the bytes that each lane touched.
	AccessSize wave.Optional[int] `json:"access_size"`
	// Origin is the pointer argument from which FaultAddress was computed.
	Origin *Origin `json:"fault_argument"`
	// Operand is the index or pointer in memory from which it was computed.
	Operand *Operand `json:"fault_operand"`
	// Candidates lists the accesses that may be guilty, where one could not be proven.
	Candidates []Candidate `json:"candidates"`

	// Descriptor is set for an access through a buffer descriptor, and Product for a kernel of a BLAS library.
	Descriptor *Descriptor `json:"buffer_descriptor"`
	Product    *Product    `json:"matrix_product"`

	// Cause is the kind of bug behind the fault or the hang, where the dump shows it.
	Cause *Cause `json:"cause"`
	// Suspects lists the dispatches that may have caused a fault that no wave shows, the most suspect first.
	Suspects []Suspect `json:"suspects"`
	// Reports lists the faults that are recorded against queues and GPUs.
	Reports []Report `json:"fault_reports"`

	AssertMessage Text `json:"assert_message"`
	// Arithmetic is the operation behind an arithmetic error, with the first faulting lane's operands.
	Arithmetic Text `json:"arithmetic"`
	// AssertAt is the place that the assertion itself names, which needs no debug info.
	AssertAt *Place `json:"assert_at"`

	// KernelArgs is nil if unknown.
	KernelArgs []Argument `json:"kernel_args"`

	// Launch is nil without a launch record, as are FaultAllocation, which the
	// bad address overran or was freed with, and Pending.
	Launch          *Launch     `json:"launch"`
	FaultAllocation *Allocation `json:"fault_allocation"`
	Pending         *Pending    `json:"pending_launches"`

	// HostThreads has the main thread first, and is nil if unknown. Python is the interpreter's version.
	HostThreads []HostThread `json:"host_threads"`
	Python      Text         `json:"python"`

	// Groups sorts all waves by what they are doing; the blamed wave's comes first.
	Groups []Group `json:"wave_groups"`
	// Hang is set if no wave faulted, or if the fault only served to force a dump.
	Hang *Hang `json:"hang"`
	// Dispatches lists those in flight or waiting, with the memory that they were given.
	Dispatches []DispatchBuffers `json:"dispatches"`
	// UnlistedDispatches counts those that wait too far back in their queue to be listed.
	UnlistedDispatches int            `json:"unlisted_dispatches"`
	SharedBuffers      []SharedBuffer `json:"shared_buffers"`
	BlockedQueues      []BlockedQueue `json:"blocked_queues"`

	Evidence []string `json:"evidence"`
	NextStep Text     `json:"next_step"`
	Warnings []string `json:"warnings"`

	// Wave is the blamed wave, or nil, and Lane the lane of it to look at first.
	Wave *wave.Wave `json:"-"`
	Lane int        `json:"-"`
}

// Confidence says how far to trust a verdict.
type Confidence = finding.Confidence

// The degrees of confidence.
const (
	Certain = finding.Certain
	Likely  = finding.Likely
	Guess   = finding.Guess
)

// GPU identifies an agent.
type GPU struct {
	ID   wave.AgentID `json:"id"`
	Name Text         `json:"name"`
	PCI  Text         `json:"pci"`
}

// Dispatch identifies a launch. Grid and WorkgroupSize count work-items.
type Dispatch struct {
	Queue         wave.QueueID                 `json:"queue_id"`
	Packet        wave.Optional[wave.PacketID] `json:"packet_id"`
	Grid          wave.Optional[wave.Dim3]     `json:"grid"`
	WorkgroupSize wave.Optional[wave.Dim3]     `json:"workgroup_size"`
}

// Place is a place in source code.
type Place struct {
	Function Text `json:"function"`
	// File is the path that the compiler recorded.
	File Text `json:"file"`
	Line Line `json:"line"`
}

// Frame is one call, real or inlined.
type Frame struct {
	Place
	Column Line         `json:"column"`
	PC     wave.Address `json:"pc"`
	// Offset is from the start of the function whose code holds PC.
	Offset  wave.Optional[uint64] `json:"offset"`
	Inlined bool                  `json:"inlined"`
	// Toolchain is true for code from the compiler's or runtime's own headers and libraries.
	Toolchain bool `json:"toolchain"`
	// FoundBy says how the unwinder found the frame.
	FoundBy Text `json:"found_by"`
}

// Lane is a faulting lane.
type Lane struct {
	Number int `json:"lane"`
	// WorkItem is its position in the workgroup, and Global that in the grid.
	WorkItem wave.Optional[wave.Dim3]    `json:"work_item"`
	Global   wave.Optional[wave.Dim3]    `json:"global_id"`
	Address  wave.Optional[wave.Address] `json:"address"`
}

// Candidate is an access that may have caused a memory fault.
type Candidate struct {
	Place
	PC          wave.Address                `json:"pc"`
	Instruction Text                        `json:"instruction"`
	Access      wave.AccessKind             `json:"access"`
	Address     wave.Optional[wave.Address] `json:"address"`
	// Reason says why it is neither proven nor ruled out.
	Reason string `json:"reason"`
}

// Suspect is a dispatch that may have caused a fault.
type Suspect struct {
	GPU    wave.AgentID       `json:"gpu_id"`
	Queue  wave.QueueID       `json:"queue_id"`
	Packet wave.PacketID      `json:"packet_id"`
	State  wave.DispatchState `json:"state"`
	Kernel Text               `json:"kernel"`
	// Origin is the argument that is nearest to the page of the fault.
	Origin *Origin `json:"argument"`
}

// Report is a fault that the driver or the runtime recorded. Queue is unknown for one of the whole GPU.
type Report struct {
	GPU         wave.AgentID                `json:"gpu_id"`
	Queue       wave.Optional[wave.QueueID] `json:"queue_id"`
	Fault       wave.Fault                  `json:"fault"`
	VendorFault Text                        `json:"vendor_fault"`
}

// RegionKind says what lies at an address.
type RegionKind string

// The kinds of region.
const (
	NullRegion     RegionKind = "null"
	DeviceRegion   RegionKind = "device"
	HostRegion     RegionKind = "host"
	UnmappedRegion RegionKind = "unmapped"
	// ReservedRegion is address space that is unused, freed, or mapped for the GPU alone.
	ReservedRegion     RegionKind = "reserved"
	NonCanonicalRegion RegionKind = "non_canonical"
	LocalRegion        RegionKind = "lds"
	PrivateRegion      RegionKind = "scratch"
	UnknownRegion      RegionKind = "unknown"
)

// Region is what the memory map and the apertures say of an address.
type Region struct {
	Kind RegionKind `json:"kind"`
	// Mapping holds the address. It is a driver's block, so it may hold several allocations.
	Mapping     *wave.Range `json:"mapping"`
	Description string      `json:"description"`
}

// Origin ties an address to a pointer argument.
type Origin struct {
	// Argument is its name, such as "out" or "params.data", or else its position, such as "#2+16".
	Argument string `json:"argument"`
	// Offset is the address less the argument's value.
	Offset int64 `json:"offset"`
	// Traced is true if the code provably computed the address from the
	// argument, and false if the argument is only the nearest one.
	Traced bool `json:"traced"`
	// Description places the address against the argument and the mapping that it points into.
	Description string `json:"description"`
}

// Operand is a value that a lane loaded, at Place, and made its address from.
type Operand struct {
	Place
	PC      wave.Address `json:"pc"`
	Space   wave.Space   `json:"space"`
	Address wave.Address `json:"address"`
	// Value is read as its argument's type says. Without one it is a signed number, or hex if it is no likely index.
	Value Literal `json:"value"`
	// Explains is true if it is an invalid pointer, or if 0 or 1 in its place would make the address valid.
	Explains    bool    `json:"explains"`
	Origin      *Origin `json:"argument"`
	Description string  `json:"description"`
}

// Argument is a kernel argument, or a field of one.
type Argument struct {
	Name  Text    `json:"name"`
	Type  Text    `json:"type"`
	Value Literal `json:"value"`
	// Bytes is the hex of a struct whose layout is unknown.
	Bytes Text `json:"bytes,omitempty"`
	// Offset and Size place it among the bytes of all arguments.
	Offset int `json:"offset"`
	Size   int `json:"size"`
	// Memory is what a pointer points into.
	Memory *Region `json:"memory"`
	// Allocation is the buffer that it points into, if that was recorded.
	Allocation *Allocation `json:"allocation"`
	// Guessed marks bytes that look like a pointer, where no type says that they are one.
	Guessed bool `json:"guessed"`
	// Detail says what a descriptor describes, such as a tensor map's shape.
	Detail Text `json:"detail,omitempty"`
	// Fields are the members of a struct, or the pointers guessed in its bytes.
	Fields []Argument `json:"fields,omitempty"`
}

// Activity is what a group of waves is doing.
type Activity string

// The activities.
const (
	Faulted   Activity = "faulted"
	AtBarrier Activity = "barrier"
	// Spinning is a loop that does nothing but poll memory, or that repeats its state.
	Spinning Activity = "spinning"
	// Stopped is a stop that is no error, such as a breakpoint.
	Stopped Activity = "stopped"
	Running Activity = "running"
)

// Group is the waves of one kernel that do the same thing at the same place.
type Group struct {
	Activity Activity `json:"activity"`
	Count    int      `json:"count"`
	Kernel   Text     `json:"kernel"`
	Place
	CallStack []Frame `json:"call_stack"`
	// Example is one of the waves, and PC is where it is.
	Example wave.ID      `json:"example_wave"`
	PC      wave.Address `json:"pc"`
	// Polls is what the first few waves read, if the group spins.
	Polls []Poll `json:"polls"`
	// Endless is true if they spin in a loop that waits for nothing, but repeats its state exactly.
	Endless bool `json:"endless"`
	// Description is what they do, to follow their number: "wait at the barrier at reduce.hip:15".
	Description string `json:"description"`
	// Partial is true if only some lanes of the waves are here, so that other groups count the same waves.
	Partial bool `json:"partial"`
}

// Poll is the memory that a spinning wave reads.
type Poll struct {
	Space   wave.Space            `json:"space"`
	Address wave.Address          `json:"address"`
	Value   wave.Optional[uint64] `json:"value"`
	Origin  *Origin               `json:"argument"`
	// Variable is the __shared__ or __device__ variable that is there.
	Variable Text `json:"variable"`
	// Awaited is the number that the value has to rise to.
	Awaited wave.Optional[uint64] `json:"awaited"`
	// Meaning is what the value means, if it is more than a number.
	Meaning Text `json:"meaning"`
	// Size is the bytes that are read.
	Size int `json:"size"`
}

// Hang says where the waves are that the others wait for.
type Hang struct {
	Summary string `json:"summary"`
	Kernel  Text   `json:"kernel"`
	Place
	// Waiting is true if every wave spins or is at a barrier.
	Waiting bool `json:"all_waiting"`
}

// DispatchBuffers is a dispatch and the memory that its arguments lead into.
type DispatchBuffers struct {
	GPU     wave.AgentID       `json:"gpu_id"`
	Queue   wave.QueueID       `json:"queue_id"`
	Packet  wave.PacketID      `json:"packet_id"`
	State   wave.DispatchState `json:"state"`
	Kernel  Text               `json:"kernel"`
	Buffers []Buffer           `json:"buffers"`
}

// Buffer is one pointer among a dispatch's arguments.
type Buffer struct {
	Argument string       `json:"argument"`
	Address  wave.Address `json:"address"`
	Memory   Region       `json:"memory"`
	Guessed  bool         `json:"guessed"`
}

// SharedBuffer is one address that was passed to dispatches on different queues.
type SharedBuffer struct {
	Address wave.Address `json:"address"`
	Users   []BufferUser `json:"users"`
}

// BufferUser is one of the arguments that hold a shared buffer's address.
type BufferUser struct {
	Queue    wave.QueueID  `json:"queue_id"`
	Packet   wave.PacketID `json:"packet_id"`
	Kernel   Text          `json:"kernel"`
	Argument string        `json:"argument"`
}

// BlockedQueue is a queue whose next packet is a barrier with a signal that is not yet zero.
type BlockedQueue struct {
	Queue  wave.QueueID         `json:"queue_id"`
	Packet wave.PacketID        `json:"packet_id"`
	Signal wave.Address         `json:"signal"`
	Value  wave.Optional[int64] `json:"value"`
	// Description says who is to release it, if the dump shows that.
	Description string `json:"description"`
}
