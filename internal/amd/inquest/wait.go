package inquest

import (
	"slices"

	"gpudbg/internal/amd/replay"
	"gpudbg/internal/diagnose/finding"
	"gpudbg/wave"
)

// effort is what the search for spins may still spend.
type effort struct {
	// probes counts the spots whose waves are run on, as each loads registers, and
	// cycles those that are also run on to see whether their state repeats.
	probes, cycles int
	// bounds counts the waves for which the awaited number is looked for.
	bounds int
	// steps is the instructions beyond a plain spin's, for loops that back off.
	steps int
}

// longestPoll is how far one wave is run on, to see it come round a loop that backs off.
const longestPoll = 400_000

var (
	effortInHang  = effort{probes: 24, cycles: 3, bounds: 16, steps: 1_200_000}
	effortInCrash = effort{probes: 3, steps: 50_000}
)

// Wait implements [finding.Reader].
func (r *reader) Wait(waves []*wave.Wave, at finding.Spot, hung bool) finding.Wait {
	if r.effort == nil {
		if r.effort = new(effortInCrash); hung {
			*r.effort = effortInHang
		}
	}
	w, pc := waves[0], at.PC
	program := r.programOf(w)
	if program == nil {
		return finding.Wait{PC: pc}
	}
	if barrier, ok := program.BarrierAt(pc); ok {
		return finding.Wait{State: finding.AtBarrier, PC: barrier, Passing: true}
	}
	var polls []finding.Poll
	// A full GPU has waves at every instruction of a loop.
	loop := r.knownLoop(program, w, pc)
	if r.effort.probes > 0 && (loop == nil || loop.Poll != nil && loop.Steps <= replay.QuickPoll || loop.Poll == nil && r.effort.cycles > 0) {
		repeats, reads := program.MayLoop(pc)
		if loop = nil; repeats && reads {
			r.effort.probes--
			loop, polls = r.probe(program, waves, hung)
		}
		if repeats && loop == nil && r.effort.cycles > 0 {
			r.effort.cycles--
			loop = r.probeEndless(program, waves)
		}
		if loop != nil {
			r.loops = append(r.loops, loop)
		}
	}
	if loop == nil {
		return finding.Wait{PC: pc}
	}
	return finding.Wait{State: finding.Spinning, PC: loop.PC, Loop: program.Steering(loop), Endless: loop.Poll == nil, Polls: polls}
}

// knownLoop returns a spin that was found before and that a wave is in, or nil.
func (r *reader) knownLoop(program *replay.Program, w *wave.Wave, pc wave.Address) *replay.Loop {
	for _, loop := range slices.Backward(r.loops) {
		// A helper that the loop calls may have other callers.
		within := func(pc wave.Address) bool { return slices.Contains(loop.Own, pc) }
		if within(pc) || program.Holds(loop, pc) && slices.ContainsFunc(r.Returns(w), within) {
			return loop
		}
	}
	return nil
}

// spinOf returns the loop in which a wave polls, or nil.
func (r *reader) spinOf(program *replay.Program, w *wave.Wave) *replay.Loop {
	loop, known := r.spins[w]
	if !known {
		var steps int
		loop, steps = program.Spins(r.subjectOf(w), replay.QuickPoll+min(r.effort.steps, longestPoll))
		r.spins[w], r.effort.steps = loop, r.effort.steps-max(min(steps-replay.QuickPoll, r.effort.steps), 0)
	}
	return loop
}

// probe returns what some waves poll, or nil unless they all do.
func (r *reader) probe(program *replay.Program, waves []*wave.Wave, hung bool) (first *replay.Loop, polls []finding.Poll) {
	for _, w := range waves {
		loop := r.spinOf(program, w)
		if loop == nil {
			return nil, nil
		}
		poll := loop.Poll.Poll
		if poll.Wave = w; first == nil {
			first = loop
		}
		if hung && r.effort.bounds > 0 {
			r.effort.bounds--
			poll.Awaited = program.Awaited(r.subjectOf(w), loop)
		}
		if polls = append(polls, poll); loop.Steps > replay.QuickPoll {
			break
		}
	}
	return first, polls
}

// probeEndless returns nil unless some waves are all in a loop whose state repeats.
func (r *reader) probeEndless(program *replay.Program, waves []*wave.Wave) (loop *replay.Loop) {
	for _, w := range waves {
		if loop = program.Endless(r.subjectOf(w)); loop == nil {
			return nil
		}
	}
	return loop
}

// Released implements [finding.Forecaster].
func (r *reader) Released(w *wave.Wave, _ finding.Poll) finding.Ahead {
	program := r.programOf(w)
	loop := r.spinOf(program, w)
	if loop == nil {
		return finding.Ahead{}
	}
	return program.Ahead(r.subjectOf(w), loop)
}

// Unbarred implements [finding.Forecaster].
func (r *reader) Unbarred(w *wave.Wave, poll finding.Poll) finding.Ahead {
	return r.programOf(w).WouldWrite(r.subjectOf(w), poll.Space, wave.RangeOf(poll.Address, uint64(poll.Size)))
}

// Arrival implements [finding.Forecaster].
func (r *reader) Arrival(workgroup wave.Dim3, poll finding.Poll) finding.Arrival {
	w := poll.Wave
	return r.programOf(w).Arrival(r.subjectOf(w), r.spins[w], finding.Identity{Workgroup: workgroup, Index: w.Index.Value})
}
