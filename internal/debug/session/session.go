// Package session is a debugging session on a dump or a live process: the focus, frames,
// values, breakpoints and runs. It returns values, and knows no command, text or protocol:
// the prompt, the TUI, the editor's adapter and scripts are its clients.
package session

import (
	"slices"

	"gpudbg/internal/debug/process"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/internal/diagnose"
)

// Session is used by one goroutine at a time. A copy of its View may be looked at meanwhile.
type Session struct {
	View
	// Title says what is being debugged.
	Title string
	// Absent is the error of what needs a snapshot while there is none.
	Absent string
	// Diagnosis is what is known of a fault beyond the snapshot. Set it before SetTarget.
	Diagnosis diagnose.Options
	// Debugger is nil for a dump.
	Debugger process.Debugger

	// Program is what Resume launches. It is empty after an attach.
	Program process.Program
	// Skips are the functions that "step" does not enter.
	Skips []Skip
	// Runs counts those that have ended, and LastStop is how the last did.
	Runs     int
	LastStop process.Stop

	own     *ownValues
	warned  map[string]bool
	started bool
	// run is the one that Resume started, or nil.
	run *backgroundRun
}

// New returns a session without a snapshot. The debugger, which may be nil, is to run argv.
func New(debugger process.Debugger, argv []string) *Session {
	return &Session{
		Debugger: debugger, Program: process.Program{Argv: argv}, Absent: `the program is not being run: "run" starts it`,
		own: &ownValues{}, warned: map[string]bool{},
	}
}

// Open returns a session on a table's snapshot, with the blamed wave and lane in focus.
func Open(table *symbols.Table, diagnosis diagnose.Options) *Session {
	s := New(nil, nil)
	s.Diagnosis = diagnosis
	s.SetTarget(table)
	if s.View = s.Blamed(); s.Wave == nil {
		if threads, err := s.HostThreads(); err == nil {
			s.View = s.WithHost(threads[0])
		}
	}
	return s
}

// Aside returns a session on a view that shares nothing that changes.
func Aside(v View) *Session {
	return &Session{View: v, Absent: "there is nothing to show", own: &ownValues{}}
}

// SetTarget replaces the snapshot with a table's, or with none if table is nil. The
// focus stays with its wave and lane if that is still there, in the innermost frame.
func (s *Session) SetTarget(table *symbols.Table) {
	s.Target, s.Wave, s.Frame, s.Earlier, s.Host = nil, nil, 0, 0, nil
	if table == nil {
		return
	}
	s.Target = newTarget(table, s.Diagnosis)
	if s.Wave = s.WaveByID(s.waveID); s.Wave == nil && len(s.Snapshot.Waves) > 0 {
		s.View = s.WithWave(s.Snapshot.Waves[0])
	}
}

// NewWarnings returns what has been found missing or damaged since it was last called.
func (s *Session) NewWarnings() []string {
	fresh := []string{}
	if s.Target == nil {
		return fresh
	}
	for _, warning := range slices.Concat(s.Snapshot.Warnings, s.Symbols.Warnings()) {
		if !s.warned[warning] {
			s.warned[warning] = true
			fresh = append(fresh, warning)
		}
	}
	return fresh
}
