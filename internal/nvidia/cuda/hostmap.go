package cuda

import (
	"cmp"
	"slices"
	"strings"

	"gpudbg/internal/base/ranges"
	"gpudbg/wave"
)

// AddHostMap tells a dump its process's memory map, which the driver does not record. It shows
// which addresses are the CPU's, and which no GPU can have. Shrinking keeps it, without the paths.
func (d *Dump) AddHostMap(host *wave.MemoryMap) {
	if !host.Complete {
		return
	}
	var merged []wave.Mapping
	for _, mapping := range host.Mappings {
		// CUDA reserves the addresses of all that a GPU may map, and pins memory through its devices and /dev/zero.
		kind := wave.HostMemory
		if mapping.Kind != wave.HostMemory || strings.HasPrefix(mapping.Path, "/dev/") {
			kind = wave.UnknownMemory
		}
		if n := len(merged); n > 0 && merged[n-1].End == mapping.Start && merged[n-1].Kind == kind {
			merged[n-1].End = mapping.End
		} else {
			merged = append(merged, wave.Mapping{Range: mapping.Range, Kind: kind})
		}
	}
	d.memory.host = wave.MemoryMap{Mappings: merged, Complete: true}
	d.memory.joinMaps()
}

// joinMaps makes the map that others see: the GPU's memory, and the rest of the CPU's.
func (m *globalMemory) joinMaps() {
	var device, host []wave.Range
	for _, mapping := range m.known.Mappings {
		device = append(device, mapping.Range)
	}
	for _, mapping := range m.host.Mappings {
		if mapping.Kind == wave.HostMemory {
			host = append(host, mapping.Range)
		}
	}
	m.joined.Mappings = slices.Clone(m.known.Mappings)
	for _, r := range ranges.Subtract(host, device) {
		m.joined.Mappings = append(m.joined.Mappings, wave.Mapping{Range: r, Kind: wave.HostMemory})
	}
	slices.SortFunc(m.joined.Mappings, func(a, b wave.Mapping) int { return cmp.Compare(a.Start, b.Start) })
}
