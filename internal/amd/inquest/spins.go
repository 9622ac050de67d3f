package inquest

import (
	"slices"

	"gpudbg/internal/amd/isa"
	"gpudbg/internal/amd/replay"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/internal/diagnose/finding"
	"gpudbg/wave"
)

// Spin is a loop that does nothing but poll, and the value that the first of its waves reads.
type Spin struct {
	PC    wave.Address
	Value wave.Optional[uint64]
}

// Spins finds which of some live waves spin. Their queues stand still meanwhile, so it runs only a few on.
func Spins(table *symbols.Table, memory wave.Memory, waves []*wave.Wave) map[wave.ID]Spin {
	r := &reader{Case: &finding.Case{Table: table}, programs: map[isa.Target]*replay.Program{}}
	spins, tried := map[wave.ID]Spin{}, map[wave.Address]bool{}
	const mostTried = 8
	for _, w := range waves {
		program := r.programOf(w)
		if program == nil {
			continue
		}
		known := slices.IndexFunc(r.loops, func(loop *replay.Loop) bool { return program.Holds(loop, w.PC) })
		if repeats, reads := program.MayLoop(w.PC); known < 0 && repeats && reads && !tried[w.PC] && len(tried) < mostTried {
			tried[w.PC] = true
			if loop, _ := program.Spins(&replay.Subject{Wave: w, Launch: finding.Launch{Dispatch: w.Dispatch}, Memory: memory}, longestPoll); loop != nil {
				known, r.loops = len(r.loops), append(r.loops, loop)
			}
		}
		if known >= 0 {
			spins[w.ID] = Spin{r.loops[known].PC, r.loops[known].Poll.Value}
		}
	}
	return spins
}
