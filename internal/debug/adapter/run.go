package adapter

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/google/go-dap"

	"gpudbg/internal/debug/process"
	"gpudbg/internal/debug/shell"
)

// job is work that has the session to itself, so that "pause" can be heard meanwhile.
type job struct {
	cancel context.CancelFunc
	done   chan struct{}
	// request is the one that "cancel" may name.
	request int
	// runs is true if the editor knows that the program runs, and free if it runs to no goal.
	runs, free bool
	// held is set when a free run is interrupted only to change breakpoints, and paused when the user has asked.
	held, paused bool
	then         func()
}

// start runs work in the background. What that returns is run by the server once it has the session again.
func (s *server) start(j *job, work func(context.Context) func()) {
	ctx, cancel := context.WithCancel(s.ctx)
	s.job, j.cancel, j.done = j, cancel, make(chan struct{})
	go func() {
		defer close(j.done)
		defer cancel()
		j.then = work(ctx)
	}()
}

func (s *server) endJob() {
	j := s.job
	<-j.done
	s.job = nil
	s.output.forward()
	j.then()
}

// consoleWidth fits the pane that editors give their console.
const consoleWidth = 80

func (s *server) launch(arguments json.RawMessage, attach bool) error {
	if s.Shell != nil {
		return errors.New("something is being debugged already")
	}
	config := Config{Attach: attach}
	if err := json.Unmarshal(arguments, &config); err != nil {
		if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && wrong.Field != "" {
			wanted := map[reflect.Kind]string{reflect.Slice: "a list of strings", reflect.Map: "an object", reflect.Bool: "true or false"}[wrong.Type.Kind()]
			return fmt.Errorf("%q takes %s, and not this %s", wrong.Field, cmp.Or(wanted, "a string"), wrong.Value)
		}
		return fmt.Errorf("the configuration cannot be read: %w", err)
	}
	opened, err := s.open(config, s.output.file)
	if s.output.forward(); err != nil {
		return err
	}
	s.config, s.Shell = config, shell.New(s.name, opened)
	s.Interactive, s.Width = true, consoleWidth
	s.Logs.Attach(s.print)
	s.after = func() { s.emit("initialized", nil) }
	return nil
}

// begin follows the editor's first breakpoints.
func (s *server) begin() error {
	if s.configured {
		return nil
	}
	if s.configured = true; s.Debugger == nil || s.config.Attach {
		open := func() {
			s.explain()
			s.announce(s.LastStop)
		}
		if s.client.ClientID != "vscode" {
			s.after = open
			return nil
		}
		// VS Code redraws its threads after this request, and shows a stop that comes meanwhile without its exception.
		s.start(&job{}, func(context.Context) func() {
			time.Sleep(300 * time.Millisecond)
			return open
		})
		return nil
	}
	var err error
	if s.config.StopOnEntry && !s.config.NoDebug {
		err = s.BreakAtFirstKernel()
	}
	if err == nil {
		err = s.resume()
	}
	if err != nil {
		s.after = func() { s.emit("terminated", nil) }
	}
	return err
}

// leave ends the session. Unless told otherwise, it kills only a program that it launched.
func (s *server) leave(arguments *dap.DisconnectArguments) error {
	if s.job != nil {
		s.job.cancel()
		<-s.job.done
		s.job = nil
	}
	if s.Shell == nil {
		return nil
	}
	defer s.output.forward()
	if arguments != nil && arguments.TerminateDebuggee && s.Debugger != nil {
		if _, err := s.Leave(true); !errors.Is(err, process.ErrNotRunning) {
			return err
		}
	}
	return s.Close()
}

var errDump = errors.New("a dump cannot run")

func (s *server) resume() error {
	if s.Debugger == nil {
		return errDump
	}
	if _, err := s.Resume(); err != nil {
		return err
	}
	s.move(&job{free: true}, s.Continue)
	return nil
}

// step moves a wave by a stride, or without one out of its frame.
func (s *server) step(thread int, stride *process.Stride) error {
	if s.Debugger == nil {
		return errDump
	}
	view, err := s.viewOf(thread)
	if err != nil {
		return err
	}
	s.View = view
	s.move(&job{}, func(ctx context.Context) (process.Stop, error) {
		if stride == nil {
			return s.Finish(ctx)
		}
		return s.Step(ctx, *stride, 1)
	})
	return nil
}

// move runs the program, then any commands of the breakpoint that it stops at, and tells the editor where that ended.
func (s *server) move(j *job, run func(context.Context) (process.Stop, error)) {
	j.runs = true
	s.stop.clear()
	s.start(j, func(ctx context.Context) func() {
		stop, err := run(ctx)
		if err == nil {
			err = s.RunHooks(ctx, stop, s.print)
			stop = s.LastStop
		}
		return func() { s.arrive(j, stop, err) }
	})
}

func (s *server) arrive(j *job, stop process.Stop, err error) {
	if err != nil {
		s.complain(err.Error())
		stop = process.Stop{Cause: process.Stepped}
	} else if j.held && stop.Cause == process.Interrupted {
		s.after = s.goOn
		return
	}
	if s.Running() { // a command ended in "continue &"
		s.goOn()
		return
	}
	if stop.Cause == process.Faulted {
		s.explain()
	}
	s.announce(stop)
}

func (s *server) goOn() {
	if err := s.resume(); err != nil {
		s.complain(err.Error())
		s.announce(process.Stop{Cause: process.Interrupted})
	}
}

// holdRun interrupts a free run for the length of the present request.
func (s *server) holdRun() {
	if s.job != nil && s.job.free && !s.job.paused {
		s.job.held = true
		s.job.cancel()
		s.endJob()
	}
}
