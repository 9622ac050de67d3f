package driver

import (
	"slices"

	"gpudbg/internal/amd/live/kfd"
	"gpudbg/internal/amd/live/undo"
	"gpudbg/internal/host/procfs"
	"gpudbg/internal/watch/ps"
	"gpudbg/wave"
)

// Processes is a [ps.Lister].
func Processes() (list []ps.Process, err error) {
	known, err := kfd.Processes()
	if err != nil {
		return nil, err
	}
	gpus, err := kfd.GPUs()
	for _, entry := range known {
		if len(entry.GPUs) == 0 {
			continue // A debugger, or a helper process that one holds.
		}
		process := ps.Process{PID: entry.PID, Queues: wave.Known(entry.Queues), VRAMBytes: wave.Known(entry.VRAM)}
		for _, id := range entry.GPUs {
			gpu := ps.GPU{ID: id}
			if i := slices.IndexFunc(gpus, func(g kfd.GPU) bool { return g.ID == id }); i >= 0 {
				gpu.Node, gpu.Arch = wave.Known(gpus[i].Node), wave.Optional[wave.Arch]{Value: gpus[i].Arch, Known: gpus[i].Arch != ""}
			}
			process.GPUs = append(process.GPUs, gpu)
		}
		if identity, err := procfs.PID(entry.PID).Identity(); err == nil {
			record, _ := undo.Load(identity) // rescue says what is wrong with one that cannot be read.
			process.NeedsRescue = record != nil && record.Unfinished()
		}
		list = append(list, process)
	}
	return list, err
}
