// Package adapter serves a session to an editor, in the Debug Adapter Protocol on a pair of streams.
// It knows neither dump files nor the driver: its command opens the session.
package adapter

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/google/go-dap"

	"gpudbg/internal/debug/process"
	"gpudbg/internal/debug/session"
	"gpudbg/internal/debug/shell"
)

// Config is the arguments of "launch" or "attach".
type Config struct {
	Attach bool `json:"-"`

	Dump       []string `json:"dump"`
	Log        []string `json:"log"`
	SearchPath []string `json:"searchPath"`
	Sysroot    string   `json:"sysroot"`

	Program       string             `json:"program"`
	Args          []string           `json:"args"`
	Cwd           string             `json:"cwd"`
	Env           map[string]*string `json:"env"`
	PID           json.Number        `json:"pid"`
	StopOnEntry   bool               `json:"stopOnEntry"`
	PreciseMemory bool               `json:"preciseMemory"`
	NoDebug       bool               `json:"noDebug"`
}

// Opener returns the session of a configuration, before anything runs. What it
// and a program write to output is shown in the editor's console.
type Opener func(config Config, output *os.File) (*session.Session, error)

// server belongs to the goroutine of Serve, which lends the session to one job at a time.
type server struct {
	*wire
	name   string
	open   Opener
	ctx    context.Context
	client dap.InitializeRequestArguments
	config Config
	// Shell is nil before "launch" or "attach".
	*shell.Shell
	output *follower

	job *job
	// waiting has the requests that came during a job, and need the session.
	waiting []dap.RequestMessage
	// after is what a request has to do once it has been answered.
	after                func()
	configured, finished bool

	stop        stopState
	breakpoints breakpoints
	sources     handles[string]
}

// Serve answers requests until the editor disconnects, the input ends or ctx does. It then kills a
// program that was launched, and leaves any other running. The session's files stay the opener's to close.
func Serve(ctx context.Context, name string, in io.Reader, out io.Writer, open Opener) (err error) {
	s := &server{wire: &wire{out: out}, name: name, open: open, ctx: ctx, client: dap.InitializeRequestArguments{LinesStartAt1: true, ColumnsStartAt1: true}}
	s.stop.clear()
	if s.output, err = newFollower(s.wire); err != nil {
		return err
	}
	defer s.output.file.Close()
	defer func() { err = errors.Join(err, s.leave(nil)) }()
	quit := make(chan struct{})
	defer close(quit)
	requests, tick := s.read(in, quit), time.NewTicker(50*time.Millisecond)
	defer tick.Stop()
	for !s.finished && s.failure() == nil {
		if s.job == nil && len(s.waiting) > 0 {
			next := s.waiting[0]
			s.waiting = s.waiting[1:]
			s.handle(next)
			continue
		}
		var done <-chan struct{}
		if s.job != nil {
			done = s.job.done
		}
		select {
		case request, more := <-requests:
			if !more {
				return s.failure()
			}
			s.handle(request)
		case <-done:
			s.endJob()
		case <-tick.C:
			s.output.forward()
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return s.failure()
}

// errLater is a handler's way to say that its request will be answered later.
var errLater = errors.New("not answered yet")

func (s *server) handle(request dap.RequestMessage) {
	body, err := s.answer(request)
	if !errors.Is(err, errLater) {
		s.respond(request.GetRequest(), body, err)
	}
	if after := s.after; after != nil {
		s.after = nil
		after()
	}
}

// answer takes the requests that do not need the session to stand still.
func (s *server) answer(request dap.RequestMessage) (any, error) {
	switch r := request.(type) {
	case *dap.InitializeRequest:
		if s.client = r.Arguments; s.client.PathFormat == "uri" {
			return nil, errors.New(`sources are named by their paths: "pathFormat" must be "path"`)
		}
		return capabilities, nil
	case *dap.LaunchRequest:
		return nil, s.launch(r.Arguments, false)
	case *dap.AttachRequest:
		return nil, s.launch(r.Arguments, true)
	case *dap.DisconnectRequest:
		s.finished = true
		return nil, s.leave(r.Arguments)
	case *dap.CancelRequest:
		if s.job != nil && r.Arguments != nil && s.job.request == r.Arguments.RequestId && s.job.request != 0 {
			s.job.cancel()
		}
		return nil, nil
	}
	if s.Shell == nil {
		return nil, errors.New(`nothing is being debugged: "launch" or "attach" comes first`)
	}
	switch request.(type) {
	case *dap.PauseRequest:
		if s.job != nil {
			s.job.paused = true
			s.job.cancel()
		}
		return nil, nil
	case *dap.ThreadsRequest:
		return dap.ThreadsResponseBody{Threads: s.threads()}, nil
	case *dap.SetBreakpointsRequest, *dap.SetFunctionBreakpointsRequest, *dap.SetInstructionBreakpointsRequest, *dap.SetDataBreakpointsRequest:
		s.holdRun()
	default:
		if s.job != nil && s.job.runs {
			return nil, errors.New("the program is running: pause it first")
		}
	}
	if s.job != nil {
		const maxWaiting = 1000
		if len(s.waiting) == maxWaiting {
			return nil, errors.New("too many requests wait for a command to end")
		}
		s.waiting = append(s.waiting, request)
		return nil, errLater
	}
	return s.answerStopped(request)
}

func (s *server) answerStopped(request dap.RequestMessage) (any, error) {
	switch r := request.(type) {
	case *dap.ConfigurationDoneRequest:
		return nil, s.begin()
	case *dap.SetExceptionBreakpointsRequest: // a fault always stops
		return nil, nil
	case *dap.SetBreakpointsRequest:
		return s.setLines(r.Arguments), nil
	case *dap.SetFunctionBreakpointsRequest:
		return s.setFunctions(r.Arguments), nil
	case *dap.SetInstructionBreakpointsRequest:
		return s.setInstructions(r.Arguments), nil
	case *dap.DataBreakpointInfoRequest:
		return s.watchInfo(r.Arguments), nil
	case *dap.SetDataBreakpointsRequest:
		return s.setWatches(r.Arguments), nil
	case *dap.ContinueRequest:
		return dap.ContinueResponseBody{AllThreadsContinued: true}, s.resume()
	case *dap.NextRequest:
		return nil, s.step(r.Arguments.ThreadId, &process.Stride{Line: r.Arguments.Granularity != "instruction", Over: true})
	case *dap.StepInRequest:
		return nil, s.step(r.Arguments.ThreadId, &process.Stride{Line: r.Arguments.Granularity != "instruction"})
	case *dap.StepOutRequest:
		return nil, s.step(r.Arguments.ThreadId, nil)
	case *dap.ExceptionInfoRequest:
		return s.exceptionInfo()
	case *dap.StackTraceRequest:
		return s.stackTrace(r.Arguments)
	case *dap.SourceRequest:
		return s.sourceText(r.Arguments)
	case *dap.ScopesRequest:
		return s.scopes(r.Arguments.FrameId)
	case *dap.VariablesRequest:
		return s.variables(r.Arguments)
	case *dap.SetVariableRequest:
		return s.setVariable(r.Arguments)
	case *dap.EvaluateRequest:
		return s.evaluate(r)
	case *dap.CompletionsRequest:
		return s.completions(r.Arguments), nil
	case *dap.ReadMemoryRequest:
		return s.readMemory(r.Arguments)
	case *dap.DisassembleRequest:
		return s.disassemble(r.Arguments)
	}
	return nil, fmt.Errorf("the request %q is not supported", request.GetRequest().Command)
}

var capabilities = dap.Capabilities{
	SupportsConfigurationDoneRequest: true, SupportTerminateDebuggee: true, SupportsCancelRequest: true, SupportsExceptionInfoRequest: true,
	SupportsFunctionBreakpoints: true, SupportsConditionalBreakpoints: true, SupportsHitConditionalBreakpoints: true, SupportsLogPoints: true,
	SupportsInstructionBreakpoints: true, SupportsDataBreakpoints: true, SupportsSteppingGranularity: true,
	SupportsEvaluateForHovers: true, SupportsClipboardContext: true, SupportsCompletionsRequest: true, SupportsValueFormattingOptions: true,
	SupportsSetVariable: true, SupportsReadMemoryRequest: true, SupportsDisassembleRequest: true,
}

// handles gives things the numbers by which the editor asks for them again. None is used twice, so a stale one is refused.
type handles[T any] struct {
	items []T
	gone  int
}

func (h *handles[T]) add(item T) int {
	h.items = append(h.items, item)
	return h.gone + len(h.items)
}

func (h *handles[T]) get(id int) (item T, err error) {
	if id <= h.gone || id-h.gone > len(h.items) {
		return item, fmt.Errorf("the reference %d is unknown, or from before the program ran", id)
	}
	return h.items[id-h.gone-1], nil
}

func (h *handles[T]) clear() { h.gone, h.items = h.gone+len(h.items), nil }
