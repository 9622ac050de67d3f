package adapter

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/google/go-dap"

	"gpudbg/internal/base/terminal"
	"gpudbg/internal/diagnose"
)

func (s *server) hostThreadList() (threads []dap.Thread) {
	if s.Target == nil {
		return nil
	}
	if s.Verdict().Launch != nil && len(s.Verdict().Launch.Stack) > 0 {
		threads = append(threads, dap.Thread{Id: launchThread, Name: fmt.Sprintf("host, when it launched the kernel (%s)", s.Verdict().Launch.Confidence)})
	}
	if s.stop.hosts == nil {
		s.stop.hosts, _ = s.HostThreads() // a dump may have none
	}
	for _, t := range page(s.stop.hosts, 0, maxThreads) {
		threads = append(threads, dap.Thread{Id: hostThreads + int(t.ID), Name: terminal.Clean(strings.TrimSpace(fmt.Sprintf("host %d %s %s", t.ID, t.Name, t.Stack.Doing())))})
	}
	return threads
}

// hostStack reads a live thread's calls anew, once for each stop.
func (s *server) hostStack(id int) ([]dap.StackFrame, error) {
	key := threadLane{thread: id}
	if s.Target == nil {
		return nil, errors.New(s.Absent)
	} else if frames, known := s.stop.stacks[key]; known {
		return frames, nil
	}
	var thread diagnose.HostThread
	if id == launchThread && s.Verdict().Launch != nil {
		thread.Stack = s.Verdict().Launch.Stack
	} else {
		threads, err := s.HostThreads()
		i := slices.IndexFunc(threads, func(t diagnose.HostThread) bool { return hostThreads+int(t.ID) == id })
		if i < 0 {
			return nil, cmp.Or(err, errors.New("the host has no such thread now"))
		}
		thread = threads[i]
	}
	v, frames := s.WithHost(thread), []dap.StackFrame{}
	for n, f := range thread.Stack {
		v.Frame = n
		frame := dap.StackFrame{Id: s.stop.frames.add(v), Name: shortName(cmp.Or(string(f.Function), f.Label()))}
		if f.File != "" && f.Line > 0 {
			frame.Source, frame.Line, frame.Column = s.source(string(f.File)), s.lineOut(int(f.Line)), s.columnOut(1)
		}
		// Editors open the first frame whose source is not played down.
		if f.Owner == diagnose.FrameworkCode {
			if frame.PresentationHint = "subtle"; frame.Source != nil {
				frame.Source.PresentationHint = "deemphasize"
			}
		}
		frames = append(frames, frame)
	}
	if thread.Truncated != "" {
		frames = append(frames, s.label(v, "Frames are missing: "+string(thread.Truncated)))
	}
	s.stop.stacks[key] = frames
	return frames, nil
}
