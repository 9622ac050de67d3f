// Package vendors lists the makers of GPUs whose code can be read. It is the one
// place that knows them all: another vendor is a folder of its own, and a row here.
package vendors

import (
	"gpudbg/coredump"
	"gpudbg/internal/amd/amdshrink"
	amdframes "gpudbg/internal/amd/frames"
	"gpudbg/internal/amd/inquest"
	"gpudbg/internal/debuginfo/machine"
	"gpudbg/internal/diagnose/finding"
	"gpudbg/internal/nvidia/cuda"
	"gpudbg/internal/nvidia/cudashrink"
	cudaframes "gpudbg/internal/nvidia/frames"
	"gpudbg/internal/store/shrink/format"
	"gpudbg/wave"
)

// Vendor answers all that diagnosis, a debugger and shrink ask of a maker's GPUs.
type Vendor struct {
	finding.Vendor
	machine.Machine
	// Source returns a dump as something to make a smaller one of.
	Source func(*coredump.Dump) format.Source
}

var all = map[wave.Vendor]*Vendor{
	wave.AMD:    {inquest.Vendor{}, amdframes.Machine{}, amdshrink.New},
	wave.NVIDIA: {cuda.Vendor{}, cudaframes.Machine{}, cudashrink.New},
}

// Of returns the vendor of a snapshot. One that names none is read as AMD's, as
// [wave.Vendor.Terms] does, and so is an image that has no snapshot yet.
func Of(snapshot *wave.Snapshot) *Vendor {
	if snapshot != nil && all[snapshot.Vendor] != nil {
		return all[snapshot.Vendor]
	}
	return all[wave.AMD]
}
