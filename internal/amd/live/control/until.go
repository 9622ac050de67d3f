package control

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"gpudbg/internal/debug/process"
	"gpudbg/internal/debuginfo/unwind"
	"gpudbg/wave"
)

// RunTo implements [process.Debugger].
func (d *Debugger) RunTo(ctx context.Context, id wave.ID, to process.Destination) (process.Stop, error) {
	return d.stepping(ctx, id, func(s *stepper) error {
		place := newBreakpoint(&process.Breakpoint{Location: to.Location})
		if err := place.resolve(s.code); err != nil {
			return err
		}
		places := place.Addresses
		if len(places) == 0 {
			return fmt.Errorf("no code that is loaded has %s", to.Location)
		}
		trace := unwind.Stack(s.table, s.wave(), to.Lane)
		frames := trace.Frames[min(to.Frame, len(trace.Frames)-1):]
		depth, goals := calls(frames), places
		if depth > 1 {
			own := slices.IndexFunc(frames, func(f unwind.Frame) bool { return !f.Inlined })
			goals = append(goals, frames[own+1].PC)
		} else if trace.Truncated != "" {
			return errors.New("the caller is unknown: " + trace.Truncated)
		}
		for {
			if err := s.advance(goals...); err != nil {
				return err
			}
			// A recursion passes the return address at a greater depth, too.
			if now := calls(s.stack().Frames); now < depth || slices.Contains(places, s.wave().PC) && (to.AnyFrame || now == depth) {
				return nil
			}
		}
	})
}

// laterLine steps over lines until the wave is past the address where it started, or in its caller.
func (s *stepper) laterLine() error {
	start, depth := s.wave().PC, calls(s.stack().Frames)
	for {
		if err := s.line(true); err != nil || s.wave().PC > start || calls(s.stack().Frames) < depth {
			return err
		}
	}
}
