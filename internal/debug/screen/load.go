package screen

import (
	"context"

	tea "charm.land/bubbletea/v2"

	"gpudbg/internal/debug/session"
	"gpudbg/internal/diagnose"
	"gpudbg/wave"
)

// change is the message of work that has ended. It runs on the goroutine that owns the model.
type change func(*model)

// background does work off the goroutine that draws.
func (m *model) background(work func(context.Context) change) {
	ctx, workers := m.ctx, m.workers
	m.working++
	m.pending = append(m.pending, func() tea.Msg {
		workers.RLock()
		defer workers.RUnlock()
		if workers.closed {
			return nil
		}
		apply := work(ctx)
		return change(func(m *model) { m.working--; apply(m) })
	})
}

// focus is all that a pane's contents depend on.
type focus struct {
	target      *session.Target
	wave        *wave.Wave
	host        *diagnose.HostThread
	lane, frame int
	// commands counts those that have run: one may have set a breakpoint or changed memory.
	commands int
}

func (m *model) focus() focus {
	return focus{m.view.Target, m.view.Wave, m.view.Host, m.view.Lane, m.view.Frame, m.commands}
}

// follows reports whether f is the same lane as before, after a command that may have changed it.
func (f focus) follows(before focus) bool {
	return f.wave != nil && before.wave != nil && f.wave.ID == before.wave.ID && f.lane == before.lane && f.frame == before.frame
}

// loader keeps one piece of slow work in step with a key. Only one load runs at a
// time, so a held key skips the states that it passes through.
type loader[K comparable] struct {
	key          K
	loaded, busy bool
}

// need starts the work, unless it has been done for key.
func (l *loader[K]) need(m *model, key K, work func(context.Context) change) {
	if l.busy || l.loaded && l.key == key {
		return
	}
	l.busy = true
	m.background(func(ctx context.Context) change {
		apply := work(ctx)
		return func(m *model) {
			apply(m)
			l.key, l.loaded, l.busy = key, true, false
		}
	})
}
