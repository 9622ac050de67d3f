package live

import (
	"maps"
	"os"
	"slices"
	"time"

	"gpudbg/coredump"
	"gpudbg/internal/job/rank"
	"gpudbg/wave"
)

// Origin says which process this is, and what is known of its fault beyond the waves.
func (p *Process) Origin() coredump.Origin {
	host, _ := os.Hostname()
	status, _ := p.PID.Status()
	return coredump.Origin{
		Host: host, Rank: rank.Of(p.PID.Environment()), PID: wave.Known(int(p.PID)), Program: status.Name,
		Time: time.Now().Truncate(time.Second), FaultPages: slices.Sorted(maps.Values(p.faultPages)), PreciseMemory: p.precise,
	}
}
