package coredump

import (
	"path/filepath"
	"slices"
	"sort"
	"strconv"
	"strings"

	"gpudbg/internal/amd/amdgpu"
	"gpudbg/internal/base/ranges"
	"gpudbg/wave"
)

// footprint is the addresses by which the halves of a dump know each other.
type footprint struct {
	// A GPU core names r_debug, its queues' parts and its own buffers.
	rDebug    wave.Address
	landmarks int
	// inHost are the landmarks that lie outside its own buffers.
	inHost []wave.Address
	// buffers are the driver's mappings: a GPU core's segments, or those that a host core lists.
	buffers []wave.Range
	// mapped is a host core's address space.
	mapped []wave.Range
	// listsBuffers is false for a host core that does not name its mapped files.
	listsBuffers bool
}

func (d *description) footprint() (f footprint) {
	if d.kind() == GPUCore {
		for _, s := range d.headers.Loads {
			f.buffers = append(f.buffers, s.Range)
		}
		landmarks, own := d.note.Landmarks(), ranges.Union(slices.Clone(f.buffers))
		f.rDebug, f.landmarks = d.note.Runtime.RDebug, len(landmarks)
		f.inHost = slices.DeleteFunc(landmarks, func(a wave.Address) bool { return covers(own, wave.RangeOf(a, 1)) })
		return f
	}
	for _, s := range d.headers.Loads {
		f.mapped = append(f.mapped, s.Range)
	}
	for _, mapped := range d.mappedFiles {
		f.mapped = append(f.mapped, mapped.Range)
		if isDriverPath(mapped.Path) {
			f.buffers = append(f.buffers, mapped.Range)
		}
	}
	f.mapped, f.buffers, f.listsBuffers = slices.Clone(ranges.Union(f.mapped)), ranges.Union(f.buffers), len(f.buffers) > 0
	return f
}

func covers(sorted []wave.Range, r wave.Range) bool {
	i := sort.Search(len(sorted), func(i int) bool { return sorted[i].End > r.Start })
	return i < len(sorted) && sorted[i].Start <= r.Start && r.End <= sorted[i].End
}

// agrees allows some differences, as other threads run on between the writing of
// the two files: they may well free buffers, and seldom a queue.
func (f *footprint) agrees(host *footprint) bool {
	if !covers(host.mapped, wave.RangeOf(f.rDebug, amdgpu.RDebugSize)) {
		return false
	}
	strays := 0
	for _, landmark := range f.inHost {
		if !covers(host.mapped, wave.RangeOf(landmark, 1)) {
			strays++
		}
	}
	return 4*strays <= f.landmarks && 2*f.strayBuffers(host) <= len(f.buffers)
}

// strayBuffers counts a GPU core's buffers that the host core does not list.
func (f *footprint) strayBuffers(host *footprint) (strays int) {
	for _, buffer := range f.buffers {
		if host.listsBuffers && !covers(host.buffers, buffer) {
			strays++
		}
	}
	return strays
}

// Mates returns those of the candidates that could be the other half of this
// file, going by the addresses in both. Forked workers can share all of those, so
// among several it prefers a host core with the pid in the GPU core's name.
func (i *Info) Mates(candidates []*Info) []*Info {
	var agreeing, samePID []*Info
	for _, candidate := range candidates {
		gpu, host := i, candidate
		if i.Kind == HostCore {
			gpu, host = candidate, i
		}
		if gpu.Kind != GPUCore || host.Kind != HostCore || !gpu.footprint.agrees(&host.footprint) {
			continue
		}
		agreeing = append(agreeing, candidate)
		if named := pidInName(gpu.Path); named.Known && named == host.Origin.PID {
			samePID = append(samePID, candidate)
		}
	}
	if len(samePID) > 0 {
		return samePID
	}
	return agreeing
}

// pidInName reads the runtime's own names: gpucore.PID, and since 2026 gpucore.PID.gpu.
func pidInName(path string) wave.Optional[int] {
	rest, ok := strings.CutPrefix(filepath.Base(path), "gpucore.")
	number, _, _ := strings.Cut(rest, ".")
	pid, err := strconv.Atoi(number)
	if !ok || err != nil {
		return wave.Optional[int]{}
	}
	return wave.Known(pid)
}
