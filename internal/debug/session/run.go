package session

import (
	"context"
	"errors"

	"golang.org/x/sys/unix"

	"gpudbg/internal/debug/process"
	"gpudbg/internal/debuginfo/eval"
	"gpudbg/internal/diagnose"
	"gpudbg/internal/host/procfs"
)

// ErrRunning is the answer to what cannot be done between Resume and Halt.
var ErrRunning = errors.New(`the program is running: "interrupt" stops it`)

type backgroundRun struct {
	cancel context.CancelFunc
	done   chan struct{}
	before View
	stop   process.Stop
	err    error
}

// Attach stops a running process's GPU work, and puts the focus where the verdict points.
func (s *Session) Attach(pid procfs.PID) (process.Stop, error) {
	stop, err := s.Debugger.Attach(pid)
	if err == nil {
		s.started, s.LastStop = true, stop
		s.retarget()
		s.View = s.Blamed()
	}
	return stop, err
}

// Close kills a program that was launched, and detaches from any other.
func (s *Session) Close() error {
	if s.endRun(); s.Debugger == nil {
		return nil
	}
	return s.Debugger.Close()
}

// Restart ends the program if it runs, so that Resume starts it afresh.
func (s *Session) Restart() error {
	if len(s.Program.Argv) == 0 {
		return errors.New(`gpudbg attached to this process, and cannot start it again: "continue" goes on`)
	}
	if s.Debugger.PID() != 0 {
		if err := s.Debugger.Kill(); err != nil {
			return err
		}
	}
	s.started = false
	return nil
}

// Resume lets the program run, and starts it if need be. The channel is closed when it has stopped.
// Until Halt there is no snapshot, and the debugger is not to be used.
func (s *Session) Resume() (<-chan struct{}, error) {
	if s.run != nil {
		return s.run.done, nil
	}
	if !s.started {
		if err := s.Debugger.Launch(s.Program); err != nil {
			s.retarget()
			return nil, err
		}
		s.started = true
		s.Keep("_exitcode", eval.Value{})
		s.Keep("_exitsignal", eval.Value{})
	}
	if s.Debugger.PID() == 0 {
		return nil, process.ErrNotRunning
	}
	ctx, cancel := context.WithCancel(context.Background())
	run := &backgroundRun{cancel: cancel, done: make(chan struct{}), before: s.View}
	s.run, s.Absent = run, ErrRunning.Error()
	s.SetTarget(nil)
	go func() {
		defer close(run.done)
		run.stop, run.err = s.Debugger.Continue(ctx)
	}()
	return run.done, nil
}

// Running is true between Resume and Halt.
func (s *Session) Running() bool { return s.run != nil }

// Halt ends the run that Resume started, and moves the focus to its stop.
func (s *Session) Halt() (process.Stop, error) {
	run := s.endRun()
	return s.arrive(run.before, run.stop, run.err)
}

// Continue runs until a wave stops, the program ends, or ctx does.
func (s *Session) Continue(ctx context.Context) (process.Stop, error) {
	stopped, err := s.Resume()
	if err != nil {
		return process.Stop{}, err
	}
	select {
	case <-stopped:
	case <-ctx.Done():
	}
	return s.Halt()
}

func (s *Session) endRun() (run *backgroundRun) {
	if run, s.run = s.run, nil; run != nil {
		run.cancel()
		<-run.done
	}
	return run
}

// Step moves the wave in focus by a stride, count times.
func (s *Session) Step(ctx context.Context, stride process.Stride, count int) (process.Stop, error) {
	stride.Skip = s.skips
	stop, err := s.Debugger.Step(ctx, s.Wave.ID, stride, count)
	return s.arrive(s.View, stop, err)
}

// Finish runs the wave until the frame in focus returns.
func (s *Session) Finish(ctx context.Context) (process.Stop, error) {
	stop, err := s.Debugger.Finish(ctx, s.Wave.ID, s.Lane, s.Frame)
	return s.arrive(s.View, stop, err)
}

// RunTo runs the wave to a location in the frame in focus, or with anyFrame also in what that calls.
func (s *Session) RunTo(ctx context.Context, location process.Location, anyFrame bool) (process.Stop, error) {
	stop, err := s.Debugger.RunTo(ctx, s.Wave.ID, process.Destination{Location: location, Lane: s.Lane, Frame: s.Frame, AnyFrame: anyFrame})
	return s.arrive(s.View, stop, err)
}

// Leave kills the process or detaches from it, and returns its id.
func (s *Session) Leave(kill bool) (procfs.PID, error) {
	s.endRun()
	defer s.retarget()
	switch pid := s.Debugger.PID(); {
	case pid == 0:
		return 0, process.ErrNotRunning
	case kill:
		return pid, s.Debugger.Kill()
	default:
		return pid, s.Debugger.Detach()
	}
}

// arrive moves the focus to a stop. It keeps the user's lane through steps for as long as that is active.
func (s *Session) arrive(before View, stop process.Stop, err error) (process.Stop, error) {
	if s.retarget(); err != nil {
		return stop, err
	}
	if s.Runs, s.LastStop = s.Runs+1, stop; stop.Signal != "" {
		s.Keep("_exitsignal", eval.Integer(int64(unix.SignalNum(stop.Signal))))
	} else if stop.Cause == process.Exited {
		s.Keep("_exitcode", eval.Integer(int64(stop.ExitCode)))
	}
	if s.Target == nil {
		return stop, nil
	}
	switch w := s.WaveByID(stop.Wave); {
	case stop.Cause == process.Faulted, w == nil && before.Wave == nil:
		s.View = s.Blamed()
	case w != nil:
		if s.View = s.WithWave(w); stop.Lane.Known {
			s.Lane = stop.Lane.Value
		} else if before.Wave != nil && before.Wave.ID == w.ID && w.Exec.Has(before.Lane) {
			s.Lane = before.Lane
		}
		s.Frame = s.UserFrame()
	}
	return stop, nil
}

// retarget shows the debugger's present snapshot.
func (s *Session) retarget() {
	if s.Absent = `the ROCm runtime is not running in the program: "continue" goes on`; s.Debugger.PID() == 0 {
		s.Absent = process.ErrNotRunning.Error()
	}
	s.Diagnosis = diagnose.OptionsFor(s.Debugger.Origin())
	s.SetTarget(s.Debugger.Table())
	s.markBreakpoints()
}
