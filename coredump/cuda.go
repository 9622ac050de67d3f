package coredump

import (
	"encoding/json"
	"fmt"
	"io"

	"gpudbg/internal/nvidia/cuda"
)

// isCUDA reports whether r starts as an NVIDIA dump does.
func isCUDA(r io.ReaderAt) bool {
	var start [64]byte
	n, _ := r.ReadAt(start[:], 0) // a short file is named as such by whoever reads on
	return cuda.Recognize(start[:n])
}

// openCUDA opens the NVIDIA dump among the files, if there is one.
func (d *Dump) openCUDA(given []*file) (found bool, err error) {
	var gpu, other *file
	for _, f := range given {
		if f.isCUDA && gpu == nil {
			gpu = f
		} else {
			other = f
		}
	}
	if gpu == nil {
		return false, nil
	}
	warnings := gpu.warnings
	if other != nil {
		if other.kind() != HostCore {
			return true, twoDumpsError(gpu, other)
		}
		d.Host = (&pair{gpu: other}).image()
	}
	dump, err := cuda.Open(gpu.File, gpu.Size)
	if err != nil {
		return true, fmt.Errorf("%s: %w", gpu.path, err)
	}
	for _, warning := range dump.Snapshot.Warnings {
		warnings = append(warnings, gpu.path+": "+warning)
	}
	d.Paths, d.Snapshot, d.Origin = []string{gpu.path}, dump.Snapshot, Origin{Time: dump.Time}
	if len(dump.Origin) > 0 && json.Unmarshal(dump.Origin, &d.Origin) != nil {
		warnings = append(warnings, gpu.path+": the note on its origin is damaged")
	}
	d.Snapshot.Warnings, dump.FaultPages = warnings, d.Origin.FaultPages
	return true, nil
}
