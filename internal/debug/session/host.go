package session

import (
	"errors"

	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/internal/diagnose"
)

// HostThreads lists the CPU's threads, the main one first. Those of a live process are read at each call.
func (s *Session) HostThreads() ([]diagnose.HostThread, error) {
	if s.Debugger != nil {
		host, err := s.Debugger.HostThreads()
		if err != nil {
			return nil, err
		}
		return diagnose.HostThreadsOf(host), nil
	}
	if s.Target == nil || len(s.Hosts()) == 0 {
		return nil, errors.New("this dump has none of the host's threads")
	}
	return s.Hosts(), nil
}

// WithHost returns the view of a host thread's innermost frame. It has no wave.
func (v View) WithHost(thread diagnose.HostThread) View {
	v.Host, v.Wave, v.Frame, v.Lane, v.Earlier = &thread, nil, 0, 0, 0
	return v
}

// HostPlace returns the place of a host frame.
func HostPlace(f diagnose.HostFrame) symbols.Place {
	return symbols.Place{Function: string(f.Function), File: string(f.File), Line: int(f.Line), Toolchain: f.Owner == diagnose.FrameworkCode}
}

// FrameCount returns how many frames the wave or host thread in focus has.
func (v View) FrameCount() int {
	if v.Host != nil {
		return len(v.Host.Stack)
	}
	return len(v.Stack().Frames)
}
