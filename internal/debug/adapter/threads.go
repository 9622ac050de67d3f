package adapter

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/go-dap"

	"gpudbg/internal/base/terminal"
	"gpudbg/internal/debug/session"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/internal/debuginfo/unwind"
	"gpudbg/internal/diagnose"
	"gpudbg/internal/diagnose/finding"
	"gpudbg/wave"
)

// A wave's thread has the wave's id. The others lie above any of those.
const (
	// gpuThread stands for the GPU while it has no wave, or runs, so that there is something to pause.
	gpuThread = 1 << 30
	// launchThread shows the host's calls that launched the guilty kernel. hostThreads is added to the id of a thread of the host.
	launchThread = gpuThread + 1
	hostThreads  = gpuThread + 2
	// maxThreads bounds the groups that are listed. Any wave can be chosen in the console.
	maxThreads = 200
)

// stopState is what holds from one run to the next.
type stopState struct {
	threads []dap.Thread
	// hosts is nil until they have been read. Steps keep the list, as reading a large program's takes longer than one.
	hosts  []diagnose.HostThread
	frames handles[session.View]
	// stacks keeps the ids of frames the same, without which VS Code does not show the exception.
	stacks map[threadLane][]dap.StackFrame
	nodes  handles[*node]
}

type threadLane struct{ thread, lane int }

// clear keeps the threads, which the editor may ask for during a run.
func (s *stopState) clear() {
	s.stacks = map[threadLane][]dap.StackFrame{}
	s.frames.clear()
	s.nodes.clear()
}

func threadOf(v session.View) int {
	switch {
	case v.Host != nil && v.Host.ID == 0:
		return launchThread
	case v.Host != nil:
		return hostThreads + int(v.Host.ID)
	case v.Wave == nil:
		return gpuThread
	}
	return int(v.Wave.ID)
}

// threads lists the wave in focus, and then one for each group of like waves.
func (s *server) threads() []dap.Thread {
	if s.job == nil {
		s.stop.threads = append(s.waveThreads(), s.hostThreadList()...)
	}
	if len(s.stop.threads) == 0 {
		return []dap.Thread{{Id: gpuThread, Name: "GPU"}}
	}
	return s.stop.threads
}

func (s *server) waveThreads() (threads []dap.Thread) {
	if s.Wave == nil && s.Host == nil {
		threads = []dap.Thread{{Id: gpuThread, Name: "GPU"}}
	}
	if s.Target == nil || len(s.Snapshot.Waves) == 0 {
		return threads
	}
	listed := map[wave.ID]int{}
	add := func(w *wave.Wave, about string) {
		if at, ok := listed[w.ID]; ok {
			threads[at].Name += about
		} else if len(threads) < maxThreads {
			listed[w.ID] = len(threads)
			threads = append(threads, dap.Thread{Id: int(w.ID), Name: fmt.Sprintf("%s %d %s", s.Terms().Wave, w.ID, session.Position(w)) + about})
		}
	}
	if s.Wave != nil {
		add(s.Wave, fmt.Sprintf(" lane %d", s.Lane))
	}
	if blamed := s.Verdict().Wave; blamed != nil {
		add(blamed, "")
	}
	for _, group := range s.Verdict().Groups {
		if w := s.WaveByID(group.Example); w != nil {
			about := fmt.Sprintf(": %s in %s", group.Activity, symbols.Shorten(cmp.Or(string(group.Kernel), "??"), 48))
			if group.Count > 1 {
				about += ", one of " + terminal.Number(group.Count)
			}
			add(w, terminal.Clean(about))
		}
	}
	return threads
}

// viewOf returns a wave's top frame as the editor sees it: the user's own code, and for the guilty wave the guilty line.
func (s *server) viewOf(thread int) (v session.View, err error) {
	if v = s.View; v.Target == nil {
		return v, errors.New(s.Absent)
	}
	if thread > gpuThread {
		return v, errors.New("only a wave can be stepped: the host's threads run on by themselves")
	}
	w := s.WaveByID(wave.ID(thread))
	if w == nil {
		return v, fmt.Errorf("there is no %s %d", s.Terms().Wave, thread)
	}
	if w != v.Wave {
		v = v.WithWave(w)
	}
	v.Earlier = finding.Where(w) // a warp's PC is past the barrier that it waits at
	if verdict := v.Blame(); verdict != nil && verdict.FaultPC.Known {
		v.Earlier = verdict.FaultPC.Value
	}
	if v.Earlier == w.SourcePC() {
		v.Earlier = 0
	}
	v.Frame = v.UserFrame()
	// A step by instructions can end in a real function of the toolchain's, whose registers are then the ones to see.
	if called := slices.IndexFunc(v.Stack().Frames, func(f unwind.Frame) bool { return !f.Inlined }); w.Reasons().Has(wave.StopSingleStep) && called < v.Frame {
		v.Frame = 0
	}
	return v, nil
}

func (s *server) stackTrace(arguments dap.StackTraceArguments) (any, error) {
	frames := []dap.StackFrame{}
	if arguments.ThreadId > gpuThread {
		var err error
		if frames, err = s.hostStack(arguments.ThreadId); err != nil {
			return nil, err
		}
	} else if arguments.ThreadId != gpuThread {
		v, err := s.viewOf(arguments.ThreadId)
		if err != nil {
			return nil, err
		}
		key := threadLane{arguments.ThreadId, v.Lane}
		if s.stop.stacks[key] == nil {
			s.stop.stacks[key] = s.stackOf(v)
		}
		frames = s.stop.stacks[key]
	}
	return dap.StackTraceResponseBody{StackFrames: page(frames, arguments.StartFrame, arguments.Levels), TotalFrames: len(frames)}, nil
}

func (s *server) stackOf(v session.View) []dap.StackFrame {
	frames := s.framesOf(v)
	if v.Earlier == 0 || v.Blame() == nil {
		return frames
	}
	v.Earlier = 0
	v.Frame = v.UserFrame()
	return slices.Concat(frames, []dap.StackFrame{s.label(v, "The "+s.Terms().Wave+" stopped later, at")}, s.framesOf(v))
}

// page returns count items from start, or for 0 all the rest.
func page[T any](items []T, start, count int) []T {
	if items = items[min(max(start, 0), len(items)):]; count > 0 {
		return items[:min(count, len(items))]
	}
	return items
}

func (s *server) label(v session.View, text string) dap.StackFrame {
	return dap.StackFrame{Id: s.stop.frames.add(v), Name: terminal.Clean(text), PresentationHint: "label"}
}

// framesOf lists a view's frame and its callers.
func (s *server) framesOf(v session.View) (frames []dap.StackFrame) {
	trace, top := v.Stack(), v.Frame
	for ; v.Frame < len(trace.Frames); v.Frame++ {
		f := trace.Frames[v.Frame]
		frame := dap.StackFrame{Id: s.stop.frames.add(v), Name: shortName(cmp.Or(f.Function, v.Symbols.Label(f.PC))), InstructionPointerReference: f.PC.String()}
		if v.Frame == top && top > 0 && trace.Frames[top-1].Function != "" {
			frame.Name += " (in " + shortName(trace.Frames[top-1].Function) + ")"
		}
		// Where the code has no line of its own, the verdict may have found the one that it belongs to.
		if v.Frame == top && f.Line == 0 && v.Verdict().Wave == v.Wave {
			f.File, f.Line = string(v.Verdict().File), int(v.Verdict().Line)
		}
		if f.File != "" && f.Line > 0 {
			frame.Source, frame.Line, frame.Column = s.source(f.File), s.lineOut(f.Line), s.columnOut(max(f.Column, 1))
		}
		if f.Toolchain {
			frame.PresentationHint = "subtle"
		}
		frames = append(frames, frame)
	}
	if v.Frame--; trace.Truncated != "" {
		frames = append(frames, s.label(v, "No more frames: "+trace.Truncated))
	}
	return frames
}

func shortName(name string) string { return terminal.Clean(symbols.Shorten(name, 96)) }

func (s *server) lineOut(line int) int { return line - map[bool]int{false: 1}[s.client.LinesStartAt1] }

func (s *server) lineIn(line int) int { return line + 1 - s.lineOut(1) }

func (s *server) columnOut(column int) int {
	return column - map[bool]int{false: 1}[s.client.ColumnsStartAt1]
}

// source gives the editor a path only for a file that we have found and would show. One that it cannot open, it asks us for.
func (s *server) source(file string) *dap.Source {
	source := &dap.Source{Name: terminal.Clean(symbols.FileName(file))}
	found, err := s.Source(file)
	if err == nil && !found.Embedded {
		if _, err := os.Stat(found.Path); err == nil { // which fails in an archive
			if source.Path, _ = filepath.Abs(found.Path); found.Changed {
				source.Origin = "edited since it was compiled"
			}
			return source
		}
	}
	if source.Origin = "from the code object"; err != nil {
		source.Origin, source.PresentationHint = "not found", "deemphasize"
	} else if !found.Embedded {
		source.Origin = "from the archive"
	}
	if source.SourceReference = slices.Index(s.sources.items, file) + 1; source.SourceReference == 0 {
		source.SourceReference = s.sources.add(file)
	}
	return source
}

func (s *server) sourceText(arguments dap.SourceArguments) (any, error) {
	if arguments.Source != nil && arguments.Source.SourceReference != 0 {
		arguments.SourceReference = arguments.Source.SourceReference
	}
	file, err := s.sources.get(arguments.SourceReference)
	if err != nil || s.Target == nil {
		return nil, cmp.Or(err, errors.New(s.Absent))
	}
	source, err := s.Source(file)
	if err != nil {
		return nil, err
	}
	return dap.SourceResponseBody{Content: terminal.CleanLines(strings.Join(source.Lines, "\n")) + "\n"}, nil
}
