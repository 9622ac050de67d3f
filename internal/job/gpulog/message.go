package gpulog

import (
	"strings"

	"gpudbg/internal/job/answer"
	"gpudbg/internal/job/producer"
	"gpudbg/wave"
)

// The faults that only logs show. The others are those of package wave.
const (
	// InvalidISA is code that was built for another GPU.
	InvalidISA = producer.InvalidISA
	// Hang means that the driver gave up on the GPU's work and reset it.
	Hang wave.Fault = "hang"
	// MemoryInUse is memory that the driver refused to free.
	MemoryInUse wave.Fault = "memory_in_use"
	// OutOfResources is a launch that could not get its scratch memory or registers.
	OutOfResources wave.Fault = "out_of_resources"
	// CollectiveTimeout is a rank that gave up waiting for the others.
	CollectiveTimeout = producer.CollectiveTimeout
)

// Message is one failure as a runtime reported it, gathered from all its lines.
type Message struct {
	// Fault is UnknownFault for details without their error line, and NoFault
	// for a line that is only about a dump.
	Fault wave.Fault `json:"fault"`
	// Summary is the message in one line.
	Summary string `json:"summary"`
	Meaning string `json:"meaning"`
	// Action is what this message calls for, if it is the job's first cause.
	Action answer.Action `json:"action"`
	Origin
	Vendor Text `json:"vendor"`
	// Node is the GPU's number in the driver's topology, where CPUs count too.
	// GPUIndex is its number among the devices that the program sees.
	Node     wave.Optional[int] `json:"node"`
	GPUIndex wave.Optional[int] `json:"gpu_index"`
	// Address is exact only to a page, and not even that if Imprecise is true.
	Address   wave.Optional[wave.Address] `json:"address"`
	Imprecise bool                        `json:"imprecise"`
	Reason    Text                        `json:"reason"`
	// Status and Code are the runtime's name and number for the error.
	Status Text                        `json:"status"`
	Code   Text                        `json:"code"`
	Queue  wave.Optional[wave.Address] `json:"queue"`
	// Kernel is as printed, mangled or not. On AMD GPUs it is the runtime's guess.
	Kernel    Text                        `json:"kernel"`
	PC        wave.Optional[wave.Address] `json:"pc"`
	Dispatch  *Dispatch                   `json:"dispatch"`
	Assertion *Assertion                  `json:"assertion"`
	Access    *BadAccess                  `json:"bad_access"`
	// Collective and Sequence name the operation that timed out.
	Collective   Text               `json:"collective"`
	Sequence     wave.Optional[int] `json:"sequence"`
	DumpFile     Text               `json:"dump_file"`
	DumpError    Text               `json:"dump_error"`
	DumpFallback Text               `json:"dump_fallback"`
	// Interleaved is true if other processes wrote between these lines with no
	// prefix to tell them apart, so that a detail may be another's.
	Interleaved bool `json:"interleaved"`

	// Group is the collective's process group, and Elements the size of its input.
	Group    Text               `json:"group"`
	Elements wave.Optional[int] `json:"elements"`
	// Producer is the program whose rule matched, and Facts is what else that rule picks out.
	Producer Text    `json:"producer"`
	Facts    []Fact  `json:"facts"`
	Source   *Source `json:"source"`
	// Named are the ranks that the message is about, if it is not about its writer.
	Named []int `json:"named_ranks"`
	// Calls are the collectives, by rank, that a report found to differ.
	Calls map[int]string `json:"-"`
	// Count is how often its writer printed it.
	Count int `json:"count"`

	rule *rule
	// opening is the rule's title as the first line fills it in.
	opening string
	// words are the API's own for an error that names no fault.
	words string
	// dropped is true once a later line has taken the message back.
	dropped bool
	// stacked is true once the heading of its collective's stack has come.
	stacked bool
	// parts are the kinds of line seen, and lastLine is the latest of them.
	parts    part
	lastLine int64
}

// Dispatch is the launch that HIP found at the head of the failed queue.
type Dispatch struct {
	Grid               wave.Optional[wave.Dim3]    `json:"grid"`
	Workgroup          wave.Optional[wave.Dim3]    `json:"workgroup"`
	PrivateSegmentSize wave.Optional[int]          `json:"private_segment_size"`
	GroupSegmentSize   wave.Optional[int]          `json:"group_segment_size"`
	KernelObject       wave.Optional[wave.Address] `json:"kernel_object"`
	KernargAddress     wave.Optional[wave.Address] `json:"kernarg_address"`
	ReadIndex          wave.Optional[int]          `json:"rptr"`
	WriteIndex         wave.Optional[int]          `json:"wptr"`
}

// Assertion is a device-side assert that failed.
type Assertion struct {
	File       Text `json:"file"`
	Line       int  `json:"line"`
	Function   Text `json:"function"`
	Expression Text `json:"expression"`
	// Block and Thread are those of the first report; Reports counts them all.
	Block   wave.Optional[wave.Dim3] `json:"block"`
	Thread  wave.Optional[wave.Dim3] `json:"thread"`
	Reports int                      `json:"reports"`
}

// Placed reports whether the assert has a place. Triton may print "unknown:0".
func (a *Assertion) Placed() bool { return a.Line != 0 }

// Hardware reports whether the message blames the GPU itself.
func (m *Message) Hardware() bool {
	return m.Fault == wave.HardwareError || strings.Contains(string(m.Reason), "ECC")
}

// GuessesKernel reports whether Kernel is only the one at the head of a queue, which is all that HIP knows.
func (m *Message) GuessesKernel() bool {
	return m.Kernel != "" && m.Vendor == amd && m.Assertion == nil
}

// Echo reports whether the message is only an API's error, which a program gets
// some time after the fault and which says nothing of its place.
func (m *Message) Echo() bool { return m.parts == partAPIError }

// isNotice reports whether the message belongs in a log's Notices.
func (m *Message) isNotice() bool {
	switch m.Fault {
	case producer.OutOfMemory, producer.MissingData, producer.Race, producer.Misuse, producer.Exception, producer.Mismatch, producer.NetworkError, producer.Progress:
		return true
	}
	return m.IsExit() || m.IsWait() && m.Fault != CollectiveTimeout
}

// IsWait reports whether the message's writer only waited for others, or lost them.
func (m *Message) IsWait() bool {
	return m.Fault == CollectiveTimeout || m.Fault == producer.Stall || m.Fault == producer.LateRank || m.Fault == producer.CommunicationError
}

// isError reports whether the message's writer met an error of its own.
func (m *Message) isError() bool {
	return !m.IsWait() && !m.IsExit() && m.Fault != producer.Progress && m.Fault != wave.NoFault
}

// absorb adds what another line of the same message says.
func (m *Message) absorb(other *Message) {
	if !isSpecific(m.Fault) && other.Fault != wave.NoFault && other.Fault != "" {
		m.Fault = other.Fault
	}
	m.Origin.absorb(other.Origin)
	fill(&m.Vendor, other.Vendor)
	fill(&m.Node, other.Node)
	fill(&m.GPUIndex, other.GPUIndex)
	fill(&m.Address, other.Address)
	fill(&m.Imprecise, other.Imprecise)
	fill(&m.Reason, other.Reason)
	fill(&m.Status, other.Status)
	fill(&m.Code, other.Code)
	fill(&m.Queue, other.Queue)
	fill(&m.Kernel, other.Kernel)
	fill(&m.PC, other.PC)
	fill(&m.Collective, other.Collective)
	fill(&m.Sequence, other.Sequence)
	fill(&m.Group, other.Group)
	fill(&m.Elements, other.Elements)
	fill(&m.words, other.words)
	fill(&m.DumpFile, other.DumpFile)
	fill(&m.DumpError, other.DumpError)
	fill(&m.DumpFallback, other.DumpFallback)
	if d := other.Dispatch; d != nil {
		fill(&m.Dispatch, d)
		fill(&m.Dispatch.Grid, d.Grid)
		fill(&m.Dispatch.Workgroup, d.Workgroup)
		fill(&m.Dispatch.PrivateSegmentSize, d.PrivateSegmentSize)
		fill(&m.Dispatch.GroupSegmentSize, d.GroupSegmentSize)
		fill(&m.Dispatch.KernelObject, d.KernelObject)
		fill(&m.Dispatch.KernargAddress, d.KernargAddress)
		fill(&m.Dispatch.ReadIndex, d.ReadIndex)
		fill(&m.Dispatch.WriteIndex, d.WriteIndex)
	}
	if a := other.Assertion; a != nil && m.Assertion == nil {
		m.Assertion = a
	} else if a != nil {
		fill(&m.Assertion.File, a.File)
		fill(&m.Assertion.Line, a.Line)
		fill(&m.Assertion.Expression, a.Expression)
		m.Assertion.Reports += a.Reports
	}
	m.parts |= other.parts
	m.lastLine = max(m.lastLine, other.lastLine)
}

func isSpecific(fault wave.Fault) bool {
	return fault != "" && fault != wave.UnknownFault && fault != wave.NoFault
}
