package inquest

import (
	"maps"
	"slices"

	"gpudbg/internal/amd/replay"
	"gpudbg/internal/diagnose/finding"
	"gpudbg/wave"
)

// The most spots whose waves are run on to see whether they spin. Each loads registers.
const (
	probesInHang  = 24
	probesInCrash = 3
	// endlessProbes is the most that are also run on to see whether their state repeats.
	endlessProbes = 3
)

// probing is what the search for spins has spent and found.
type probing struct {
	probes, cycles int
	// loops holds the last spin found in each kernel.
	loops map[wave.Address]*replay.Poll
}

// Wait implements [finding.Reader].
func (r *reader) Wait(waves []*wave.Wave, at finding.Spot, hung bool) finding.Wait {
	p, w, pc := &r.probing, waves[0], at.PC
	if p.loops == nil {
		if *p = (probing{probes: probesInCrash, loops: map[wave.Address]*replay.Poll{}}); hung {
			p.probes, p.cycles = probesInHang, endlessProbes
		}
	}
	program := r.programOf(w)
	if program == nil {
		return finding.Wait{PC: pc}
	}
	if barrier, ok := program.BarrierAt(pc); ok {
		return finding.Wait{State: finding.AtBarrier, PC: barrier, Passing: true}
	}
	var entry wave.Address
	if w.Dispatch != nil {
		entry = w.Dispatch.KernelEntry.Value
	}
	var loop *replay.Poll
	var polls []finding.Poll
	switch known := p.loops[entry]; {
	case known != nil && known.Loop[pc] && (p.probes == 0 || known.Endless && p.cycles == 0):
		// A full GPU has waves at every instruction of a loop.
		loop = known
	case p.probes > 0:
		repeats, reads := program.MayLoop(pc)
		if repeats && reads {
			p.probes--
			loop, polls = r.probe(program, waves)
		}
		if repeats && loop == nil && p.cycles > 0 {
			p.cycles--
			loop = r.probeEndless(program, waves)
		}
	}
	if loop == nil {
		return finding.Wait{PC: pc}
	}
	p.loops[entry] = loop
	// All of a loop counts as its load, so that the place does not depend on the moment.
	if r.Table.FunctionAt(loop.PC) == r.Table.FunctionAt(pc) {
		pc = loop.PC
	}
	return finding.Wait{State: finding.Spinning, PC: pc, Endless: loop.Endless, Polls: polls}
}

// probe returns what some waves poll, or nil unless they all do.
func (r *reader) probe(program *replay.Program, waves []*wave.Wave) (*replay.Poll, []finding.Poll) {
	var poll replay.Poll
	var polls []finding.Poll
	for _, w := range waves {
		var spins bool
		if poll, spins = program.Polls(r.subjectOf(w)); !spins {
			return nil, nil
		}
		polls = append(polls, finding.Poll{Wave: w, Space: poll.Space, Address: poll.Address, Value: poll.Value})
	}
	return &poll, polls
}

// probeEndless returns nil unless some waves are all in a loop whose state repeats.
func (r *reader) probeEndless(program *replay.Program, waves []*wave.Wave) *replay.Poll {
	found := replay.Poll{Endless: true}
	for _, w := range waves {
		var endless bool
		if found.Loop, endless = program.Endless(r.subjectOf(w)); !endless {
			return nil
		}
	}
	// The loop's first line stands for it.
	pcs := slices.Sorted(maps.Keys(found.Loop))
	found.PC = pcs[0]
	for _, pc := range pcs {
		if line, first := r.LineAt(pc).Line, r.LineAt(found.PC).Line; line != 0 && (first == 0 || line < first) {
			found.PC = pc
		}
	}
	return &found
}
