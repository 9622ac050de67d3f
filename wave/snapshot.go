// Package wave is the model of a GPU process at one moment: its agents, queues,
// dispatches, workgroups, waves and lanes, and the memory that they can address.
//
// It knows no file format, driver or vendor layout. Readers of dumps and of live
// processes fill it in; everything that explains or shows a crash reads it. On
// NVIDIA GPUs a warp is a wave, a block a workgroup and a grid a dispatch.
package wave

import "io"

// Snapshot is a GPU process at one moment. Its methods and those of its parts
// may be called from several goroutines.
type Snapshot struct {
	Vendor      Vendor
	Agents      []*Agent
	Queues      []*Queue
	CodeObjects []*CodeObject
	// Waves lists every resident wave, queue by queue. A workgroup's waves are adjacent.
	Waves []*Wave
	// Reports lists the faults of queues and GPUs, whether or not a wave shows them.
	Reports []Report
	// Incomplete is true if there may be waves that Waves does not list. Warnings says why.
	Incomplete bool
	// Memory is the global address space.
	Memory   Memory
	Warnings []string
}

// Vendor is a maker of GPUs.
type Vendor string

// The vendors whose GPUs are understood.
const (
	AMD    Vendor = "amd"
	NVIDIA Vendor = "nvidia"
	// NoVendor is for a process of which only the host's threads were taken.
	NoVendor Vendor = "none"
)

// Terms are a vendor's own words for the parts of the model, in the singular.
type Terms struct {
	Wave, Workgroup, WorkItem, Dispatch, Local, Private string
}

// Terms returns the words that the vendor's users know.
func (v Vendor) Terms() Terms {
	if v == NVIDIA {
		return Terms{Wave: "warp", Workgroup: "block", WorkItem: "thread", Dispatch: "grid", Local: "shared memory", Private: "local memory"}
	}
	return Terms{Wave: "wave", Workgroup: "workgroup", WorkItem: "work-item", Dispatch: "dispatch", Local: "LDS", Private: "scratch"}
}

// AgentID is the driver's number for a GPU.
type AgentID uint32

// Arch names an instruction set, such as "gfx942" or "sm_90".
type Arch string

// Agent is one GPU.
type Agent struct {
	ID   AgentID
	Arch Arch
	// Supported is false for a GPU whose waves cannot be decoded.
	Supported bool
	// Name is the product name, if the source has one.
	Name string
	// PCI is the bus address, such as "c1:00.0".
	PCI          string
	ComputeUnits int
	// XCCs is the number of compute dies; each saves its waves separately.
	XCCs int
	// LocalAperture and PrivateAperture are the windows of the generic address
	// space that lead to a workgroup's and a lane's own memory.
	LocalAperture, PrivateAperture Range
	// GlobalAperture is the range in which the GPU can have global memory; empty if unknown.
	GlobalAperture Range
}

// CodeObject is an ELF file of GPU code that the process has loaded.
type CodeObject struct {
	// URI is the runtime's name for the object.
	URI string
	// LoadAddress is added to the file's addresses to give those in the process.
	LoadAddress Address
	// Image is the ELF file where the dump or process itself has it, else nil.
	Image *io.SectionReader
	// Path, Offset and Size say where on disk the file was. Path is untrusted and
	// is empty for an object made in memory. Size 0 means up to the end.
	Path         string
	Offset, Size int64
}
