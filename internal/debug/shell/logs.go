package shell

import (
	"sync"

	"gpudbg/internal/base/terminal"
)

// Logs passes on what is printed as the program runs, from whichever goroutine runs it.
type Logs struct {
	mu      sync.Mutex
	emit    func(Line)
	backlog []Line
	dropped int
}

// Add prints a line, or keeps it for the next Attach.
func (l *Logs) Add(line Line) {
	const maxBacklog = 100_000
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.emit != nil:
		l.emit(line)
	case len(l.backlog) < maxBacklog:
		l.backlog = append(l.backlog, line)
	default:
		l.dropped++
	}
}

// Attach says where lines go from now on, and returns where they went. nil keeps them.
func (l *Logs) Attach(emit func(Line)) (before func(Line)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if before, l.emit = l.emit, emit; emit == nil {
		return before
	}
	for _, line := range l.backlog {
		emit(line)
	}
	if l.dropped > 0 {
		emit(NewLine(Notice.Textf("… and %s that found no room while the program ran in the background.", terminal.Count(l.dropped, "more line"))))
	}
	l.backlog, l.dropped = nil, 0
	return before
}
