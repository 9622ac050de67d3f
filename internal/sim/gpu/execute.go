package gpu

import (
	"fmt"
	"slices"

	"gpudbg/internal/amd/interp"
	"gpudbg/internal/amd/isa"
	"gpudbg/wave"
)

// longestBurst bounds how many instructions a wave executes before the next has its go.
const longestBurst = 120

// runWaves gives workgroups their go, in turn, until the turn's instructions are spent.
func (q *computeQueue) runWaves() (Activity, error) {
	activity, spent := Idle, 0
	for visited := 0; spent < instructionsPerTurn && visited < len(q.groups); visited++ {
		q.nextGroup %= len(q.groups)
		group := q.groups[q.nextGroup]
		for _, w := range group.waves {
			count, slept, err := q.runWave(w, 1+q.Random.IntN(longestBurst))
			if err != nil {
				return Idle, err
			}
			spent += count
			if slept {
				activity = max(activity, Sleepy)
			} else if count > 0 {
				activity = Busy
			}
		}
		group.waves = slices.DeleteFunc(group.waves, func(w *hardwareWave) bool { return w.ended })
		if len(group.waves) == 0 {
			q.groups = slices.Delete(q.groups, q.nextGroup, q.nextGroup+1)
			activity = Busy
			continue
		}
		if q.releaseBarrier(group) {
			activity = Busy
		}
		q.nextGroup++
	}
	return activity, nil
}

func (q *computeQueue) runWave(w *hardwareWave, burst int) (count int, slept bool, err error) {
	q.running = w
	// A wave that has slept runs on, so that it can be seen at any instruction of its loop.
	for ; count < burst && !w.halted() && !w.atBarrier && !w.ended; count++ {
		outcome, err := q.step(w)
		if err != nil {
			return count, slept, err
		}
		slept = slept || outcome == interp.Slept
	}
	return count, slept, nil
}

// falseStepOdds is how seldom a restore fakes a finished step, on a GPU that has no flag for a true one.
const falseStepOdds = 4

func (q *computeQueue) step(w *hardwareWave) (interp.Outcome, error) {
	restored := w.justRestored
	w.justRestored = false
	if restored && q.stepped == 0 && w.Mode&modeSingleStep != 0 && q.Random.IntN(falseStepOdds) == 0 {
		q.trap(w, 0)
		return interp.Trapped, nil
	}
	step := q.dispatch.machine.Step(w.Wave)
	switch step.Outcome {
	case interp.Executed, interp.Waited, interp.Slept, interp.Signalled:
		// On gfx12 a barrier is a signal and a wait. Only the wait is modelled, which is enough while every wave does both.
		w.leaving = w.leaving || step.Instruction.FreesVectors()
		q.finish(w, len(w.late) > 0 && w.age(step.Instruction))
	case interp.AtBarrier, interp.Ended:
		q.arrive(w, step.Outcome)
	case interp.Trapped:
		q.trap(w, step.Instruction.TrapID())
	case interp.Halted:
		step.Skip(w.Wave)
		w.status |= statusHalt
	case interp.Illegal:
		w.trapsts |= causeIllegal
		q.trap(w, 0)
	case interp.NoCode:
		w.late = append(w.late, lateException{causes: causeMemViol | causeXnackError, page: wave.Known(w.PC &^ (PageSize - 1))})
		q.trap(w, 0)
	default:
		return step.Outcome, q.cannotExecute(step)
	}
	return step.Outcome, nil
}

// finish takes the trap that is due after an instruction, if any is.
func (q *computeQueue) finish(w *hardwareWave, exceptionArrived bool) {
	stepping := w.Mode&modeSingleStep != 0
	if stepping {
		w.trapsts |= q.stepped
	}
	if stepping || exceptionArrived {
		q.trap(w, 0)
	}
}

// arrive handles s_barrier and s_endpgm, which both wait for memory first. Stepping s_endpgm reports nothing.
func (q *computeQueue) arrive(w *hardwareWave, outcome interp.Outcome) {
	switch {
	case len(w.late) > 0:
		q.trap(w, 0)
	case outcome == interp.AtBarrier:
		w.atBarrier = true
	default:
		q.end(w)
	}
}

// end frees the wave's slot. A store that is still under way faults on the GPU alone.
func (q *computeQueue) end(w *hardwareWave) {
	w.ended = true
	w.group.engine.taken &^= 1 << w.slot
	if fault := q.pageFault(w.completeAll()); fault != nil {
		q.stalled = true
		q.Memory.writeBack()
		q.Interrupts.Exception(0, fault)
	}
}

// dropEnded forgets the waves that have ended, and the workgroups that have no others.
func (q *computeQueue) dropEnded() {
	q.groups = slices.DeleteFunc(q.groups, func(group *workgroup) bool {
		group.waves = slices.DeleteFunc(group.waves, func(w *hardwareWave) bool { return w.ended })
		return len(group.waves) == 0
	})
}

// releaseBarrier lets a workgroup go on once every wave that it still has is waiting.
func (q *computeQueue) releaseBarrier(group *workgroup) bool {
	if slices.ContainsFunc(group.waves, func(w *hardwareWave) bool { return !w.atBarrier }) {
		return false
	}
	for _, w := range group.waves {
		w.atBarrier = false
		w.PC += 4
		q.finish(w, false)
	}
	return true
}

func (q *computeQueue) cannotExecute(step interp.Step) error {
	raw := make([]byte, isa.MaxSize)
	n, _ := q.Memory.ReadAt(raw, step.PC)
	name := "the instruction"
	if step.Instruction != nil {
		name, n = step.Instruction.Name, step.Instruction.Size
	}
	return fmt.Errorf("cannot execute %s (% x) at %s, kernel entry%+#x: %s",
		name, raw[:n], step.PC, int64(step.PC-q.dispatch.launch.Entry), step.Outcome)
}
