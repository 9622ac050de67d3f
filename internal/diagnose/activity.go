package diagnose

import (
	"maps"
	"slices"

	"gpudbg/internal/amd/replay"
	"gpudbg/wave"
)

// The most sites whose waves are run on to see whether they spin. Each loads registers.
const (
	probesInHang  = 24
	probesInCrash = 3
	// endlessProbes is the most that are also run on to see whether their state repeats.
	endlessProbes = 3
)

// classify tells the running waves that wait at a barrier or spin from the rest.
func (q *inquiry) classify(sites []*site, hung bool) {
	probes, samples, cycles := probesInCrash, 1, 0
	if hung {
		probes, samples, cycles = probesInHang, sampled, endlessProbes
	}
	// loops holds the last spin found in each kernel.
	loops := map[wave.Address]*replay.Poll{}
	for _, s := range sites[:min(len(sites), maxSites)] {
		w := s.samples[0]
		if s.activity == Spinning && probes > 0 {
			probes--
			q.findPolls(s, samples)
		}
		program := q.programOf(w)
		if s.activity != Running || program == nil {
			continue
		}
		if barrier, ok := program.BarrierAt(s.pc); ok {
			s.activity, s.pc = AtBarrier, barrier
			continue
		}
		var loop *replay.Poll
		switch known := loops[s.entry]; {
		case known != nil && known.Loop[s.pc] && (probes == 0 || known.Endless && cycles == 0):
			// A full GPU has waves at every instruction of a loop.
			loop = known
		case probes > 0:
			repeats, reads := program.MayLoop(s.pc)
			if repeats && reads {
				probes--
				loop = q.probe(program, s, samples)
			}
			if repeats && loop == nil && cycles > 0 {
				cycles--
				loop = q.probeEndless(program, s)
			}
		}
		if loop == nil {
			s.pc = q.nearestLine(program, s.pc)
			continue
		}
		s.activity, s.endless, loops[s.entry] = Spinning, loop.Endless, loop
		// All of a loop counts as its load, so that the place does not depend on the moment.
		if q.table.FunctionAt(loop.PC) == q.table.FunctionAt(s.pc) {
			s.pc = loop.PC
		}
	}
}

// nearestLine steps back from code that belongs to no line, such as a spill, to code that does.
func (q *inquiry) nearestLine(program *replay.Program, pc wave.Address) wave.Address {
	const farthest = 32
	at, found := pc, q.hasLines(pc)
	for range farthest {
		if !found || q.table.FunctionAt(at) != q.table.FunctionAt(pc) {
			break
		}
		if q.placeAt(at).Line != 0 {
			return at
		}
		at, found = program.Previous(at)
	}
	return pc
}

// probe records what a site's first waves poll. It returns nil unless they all do.
func (q *inquiry) probe(program *replay.Program, s *site, samples int) *replay.Poll {
	var poll replay.Poll
	var polls []Poll
	for _, w := range s.samples[:min(len(s.samples), samples)] {
		subject := q.subjectOf(w)
		var spins bool
		if poll, spins = program.Polls(subject); !spins {
			return nil
		}
		found := Poll{Space: poll.Space, Address: poll.Address, Value: poll.Value}
		if poll.Space == wave.Global && subject.Dispatch != nil {
			found.Origin = q.atlasFor(w.Queue.Agent).holder(q.launchOf(subject.Dispatch).pointers, poll.Address)
		}
		polls = append(polls, found)
	}
	s.polls = polls
	return &poll
}

// probeEndless returns nil unless a site's first waves are all in a loop whose state repeats.
func (q *inquiry) probeEndless(program *replay.Program, s *site) *replay.Poll {
	found := replay.Poll{Endless: true}
	for _, w := range s.samples {
		var endless bool
		if found.Loop, endless = program.Endless(q.subjectOf(w)); !endless {
			return nil
		}
	}
	// The loop's first line stands for it.
	pcs := slices.Sorted(maps.Keys(found.Loop))
	found.PC = pcs[0]
	for _, pc := range pcs {
		if line, first := q.placeAt(pc).Line, q.placeAt(found.PC).Line; line != 0 && (first == 0 || line < first) {
			found.PC = pc
		}
	}
	return &found
}

// isForcedDump reports whether the blamed wave's kernel is there only to trap.
func (q *inquiry) isForcedDump() bool {
	v := q.verdict
	program := q.programOf(v.Wave)
	return (v.Fault == wave.Abort || v.Fault == wave.Trap) && v.FaultPC.Known && program != nil &&
		v.FaultedWaves < v.WaveCount && program.OnlyTraps(v.FaultPC.Value)
}
