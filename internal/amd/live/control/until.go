package control

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"gpudbg/internal/debuginfo/unwind"
	"gpudbg/wave"
)

// Destination is where one wave is to run to.
type Destination struct {
	Location Location
	// Lane and Frame choose the frame whose return ends the run too.
	Lane, Frame int
	// AnyFrame counts an arrival in the functions that the frame calls.
	AnyFrame bool
}

// RunTo runs a wave until it reaches a destination, or the real function of that frame returns.
func (d *Debugger) RunTo(ctx context.Context, id wave.ID, to Destination) (Stop, error) {
	return d.stepping(ctx, id, func(s *stepper) error {
		place := &Breakpoint{Location: to.Location, addresses: make(map[objectKey][]wave.Address)}
		if err := place.resolve(s.code); err != nil {
			return err
		}
		places := place.Addresses()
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
