package vendors

import (
	"gpudbg/coredump"
	"gpudbg/internal/amd/amdshrink"
	"gpudbg/internal/nvidia/cudashrink"
	"gpudbg/internal/store/shrink/format"
	"gpudbg/wave"
)

var formats = map[wave.Vendor]func(*coredump.Dump) format.Source{wave.AMD: amdshrink.New, wave.NVIDIA: cudashrink.New}

// Format returns a dump as its vendor rewrites it. One that is not yet decoded is an image, and so AMD's.
func Format(dump *coredump.Dump) format.Source {
	if dump.Snapshot == nil {
		return amdshrink.New(dump)
	}
	return formats[dump.Snapshot.Vendor](dump)
}
