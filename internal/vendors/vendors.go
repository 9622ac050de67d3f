// Package vendors lists the makers of GPUs whose code can be read. It is the one
// place that knows them all: another vendor is a folder of its own, and a row here.
package vendors

import (
	"gpudbg/internal/amd/inquest"
	"gpudbg/internal/diagnose/finding"
	"gpudbg/internal/nvidia/cuda"
	"gpudbg/wave"
)

var all = map[wave.Vendor]finding.Vendor{wave.AMD: inquest.Vendor{}, wave.NVIDIA: cuda.Vendor{}}

// Of returns the vendor of a snapshot. One that names none is read as AMD's, as [wave.Vendor.Terms] does.
func Of(snapshot *wave.Snapshot) finding.Vendor {
	if vendor, ok := all[snapshot.Vendor]; ok {
		return vendor
	}
	return all[wave.AMD]
}
