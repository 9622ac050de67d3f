package control

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"gpudbg/internal/amd/isa"
	"gpudbg/internal/amd/live"
	"gpudbg/internal/debug/process"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/internal/debuginfo/unwind"
	"gpudbg/wave"
)

const (
	// A wave's end raises no event, so one that has not arrived is looked for, ever more rarely.
	firstLook, longestLook = 10 * time.Millisecond, 500 * time.Millisecond
	// stepPatience is how long other waves' stops are put off for a step that may be waiting for those waves.
	stepPatience = 5 * time.Second
)

// stepper moves one wave. Other waves run meanwhile, as it may wait for them,
// but their breakpoints are reported only afterwards, so that the focus stays.
type stepper struct {
	*Debugger
	ctx context.Context
	id  wave.ID
	// skip may be nil.
	skip func(symbols.Place) bool
}

// cutShort carries a stop that came before the step was done.
type cutShort struct{ process.Stop }

func (cutShort) Error() string { return "the step was cut short" }

func (d *Debugger) stepping(ctx context.Context, id wave.ID, move func(*stepper) error) (process.Stop, error) {
	s := &stepper{Debugger: d, ctx: ctx, id: id}
	if d.Table() == nil || s.wave() == nil {
		return process.Stop{}, fmt.Errorf("there is no wave %d", id)
	}
	if fault := s.wave().Fault(); fault != wave.NoFault {
		return process.Stop{}, fmt.Errorf("wave %d has faulted (%s), and cannot go on: \"continue\" passes the fault to the program", id, fault)
	}
	return d.running(ctx, func() (process.Stop, error) {
		if s.wave() == nil {
			return process.Stop{}, live.ErrGone
		}
		err := move(s)
		if cut, ok := errors.AsType[cutShort](err); ok {
			return cut.Stop, nil
		}
		return process.Stop{Cause: process.Stepped, Wave: id}, err
	})
}

func (s *stepper) wave() *wave.Wave {
	waves := s.snapshotWaves()
	if i := slices.IndexFunc(waves, func(w *wave.Wave) bool { return w.ID == s.id }); i >= 0 {
		return waves[i]
	}
	return nil
}

// advance runs until the wave is at one of the goals or, without any, has executed an instruction.
func (s *stepper) advance(goals ...wave.Address) error {
	w := s.wave()
	state := s.stateOf(w)
	if !state.held && !state.stepFrom.Known {
		if err := s.holdAt(w, w.PC); err != nil {
			return err
		}
		state.held = true
	}
	state.forUser, state.arrived, state.goals, state.pending = true, false, goals, nil
	if err := s.plant(); err != nil {
		return err
	}
	for look, started := firstLook, time.Now(); ; look = min(2*look, longestLook) {
		if err := s.runOnce(s.ctx, look); err != nil {
			return err
		}
		if stop, ok := s.nextFault(); ok {
			return cutShort{stop}
		}
		if s.wave() == nil {
			return cutShort{process.Stop{Cause: process.WaveEnded, Wave: s.id}}
		}
		if own, ok := state.take(s.table, s.wave()); ok {
			return cutShort{own}
		}
		if s.ctx.Err() != nil {
			return cutShort{process.Stop{Cause: process.Interrupted, Wave: s.id}}
		}
		if state.arrived {
			return nil
		}
		if s.waitsForHeldWave(w.PC) || s.waitsForHeldWave(s.wave().PC) || time.Since(started) > stepPatience {
			if stop, ok := s.nextStop(); ok {
				return cutShort{stop}
			}
		}
	}
}

// waitsForHeldWave is true if pc is at a barrier that another wave, which we hold, has yet to reach.
func (s *stepper) waitsForHeldWave(pc wave.Address) bool {
	in, _, err := s.instructionOf(s.wave(), pc)
	return err == nil && in.Flow == isa.Barrier && slices.ContainsFunc(s.wave().Workgroup.Waves, func(other *wave.Wave) bool {
		return s.waves[other.ID] != nil && s.waves[other.ID].owes()
	})
}

func (s *stepper) stack() unwind.Trace { return unwind.Stack(s.table, s.wave(), -1) }

// calls counts the real frames from the nth on.
func calls(frames []unwind.Frame) (count int) {
	for _, frame := range frames {
		if !frame.Inlined {
			count++
		}
	}
	return count
}

// returnTo runs until the wave is at pc with at most depth real frames, as a recursion passes there sooner.
func (s *stepper) returnTo(pc wave.Address, depth int) error {
	for {
		if err := s.advance(pc); err != nil || calls(s.stack().Frames) <= depth {
			return err
		}
	}
}

// instruction executes one. A call is entered only if enter says so of its callee.
func (s *stepper) instruction(enter func(callee wave.Address) bool) (entered bool, err error) {
	w := s.wave()
	in, _, err := s.instructionOf(w, w.PC)
	if err != nil || in.Flow != isa.Call {
		return false, s.advance()
	}
	depth := calls(s.stack().Frames)
	if err := s.advance(); err != nil {
		return false, err
	}
	if enter(s.wave().PC) {
		return true, nil
	}
	return false, s.returnTo(w.PC+wave.Address(in.Size), depth)
}

// position is a line of the user's code, and how many frames deep it is.
type position struct {
	symbols.Place
	depth int
}

func (s *stepper) position() position {
	frames := s.stack().Frames
	i := max(slices.IndexFunc(frames, func(f unwind.Frame) bool { return !f.Toolchain }), 0)
	return position{frames[i].Place, len(frames) - i}
}

func (s *stepper) skips(place symbols.Place) bool { return s.skip != nil && s.skip(place) }

// isInSkipped reports whether any call beyond a depth is to be skipped. It is for the inlined ones.
func (s *stepper) isInSkipped(depth int) bool {
	frames := s.stack().Frames
	return slices.ContainsFunc(frames[:len(frames)-depth], func(f unwind.Frame) bool { return s.skips(f.Place) })
}

func (s *stepper) line(over bool) error {
	start := s.position()
	if function := s.table.FunctionAt(s.wave().PC); function == nil || !function.Object.HasLines() {
		return errors.New(`this code has no line information: build it with -g, or use "stepi"`)
	}
	hasSource := func(callee wave.Address) bool {
		chain := s.table.Places(callee)
		_, ok := symbols.UserPlace(chain)
		return ok && !over && !s.skips(chain[len(chain)-1])
	}
	for {
		entered, err := s.instruction(hasSource)
		if err != nil {
			return err
		}
		w := s.wave()
		if function := s.table.FunctionAt(w.PC); entered && function != nil && function.Body() != w.PC {
			return s.advance(function.Body())
		}
		now := s.position()
		switch {
		case now.Line == 0 || w.Exec == 0 || over && now.depth > start.depth: // no lane runs a line of its own here
		case now.depth > start.depth && s.isInSkipped(start.depth):
		case now.depth != start.depth || now.Line != start.Line || now.File != start.File:
			return nil
		}
	}
}

// Step implements [process.Debugger].
func (d *Debugger) Step(ctx context.Context, id wave.ID, stride process.Stride, count int) (process.Stop, error) {
	return d.stepping(ctx, id, func(s *stepper) (err error) {
		for s.skip = stride.Skip; count > 0 && err == nil; count-- {
			switch {
			case stride.Onward:
				err = s.laterLine()
			case stride.Line:
				err = s.line(stride.Over)
			default:
				_, err = s.instruction(func(wave.Address) bool { return !stride.Over })
			}
		}
		return err
	})
}

// Finish implements [process.Debugger].
func (d *Debugger) Finish(ctx context.Context, id wave.ID, lane, n int) (process.Stop, error) {
	return d.stepping(ctx, id, func(s *stepper) error {
		trace := unwind.Stack(s.table, s.wave(), lane)
		if n+1 >= len(trace.Frames) {
			if trace.Truncated != "" {
				return errors.New("the caller is unknown: " + trace.Truncated)
			}
			return errors.New(`"finish" is not meaningful in the outermost frame`)
		}
		callers := trace.Frames[n+1:]
		if calls(trace.Frames[:n+1]) > 0 {
			if err := s.returnTo(callers[0].PC, calls(callers)); err != nil {
				return err
			}
		}
		// An inlined call has no return address: it ends where its code does.
		for frames := s.stack().Frames; len(frames) > len(callers) || frames[0].Line == 0 && trace.Frames[n].Inlined; frames = s.stack().Frames {
			if _, err := s.instruction(func(wave.Address) bool { return false }); err != nil {
				return err
			}
		}
		return nil
	})
}
