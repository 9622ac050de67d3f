package live

import (
	"maps"
	"slices"

	"gpudbg/coredump"
	"gpudbg/internal/watch/source"
)

// Origin says which process this is, and what is known of its fault beyond the waves.
func (p *Process) Origin() coredump.Origin {
	origin := source.OriginOf(p.PID)
	origin.FaultPages, origin.PreciseMemory = slices.Sorted(maps.Values(p.faultPages)), p.precise
	return origin
}
