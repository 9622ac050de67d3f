package screen

import (
	"cmp"
	"context"
	"slices"

	tea "charm.land/bubbletea/v2"

	"gpudbg/internal/debug/session"
	"gpudbg/internal/debug/shell"
	"gpudbg/wave"
)

// binding is a key that works in every pane. The list of them gives the help too.
type binding struct {
	keys []string
	// label names the keys, and help says what they do.
	label, help string
	// do is told which of the keys it was.
	do func(m *model, index int)
	// works says whether the key has anything to act on. Nil is always.
	works func(session.View) bool
}

func inWave(v session.View) bool   { return v.Wave != nil }
func inFrame(v session.View) bool  { return v.Wave != nil || v.Host != nil }
func hasWaves(v session.View) bool { return v.Target != nil && len(v.Snapshot.Waves) > 0 }

// direction makes the first of a pair of keys go back and the second forward.
func direction(index int) int { return 2*index - 1 }

func bindings() []binding {
	return []binding{
		{keys: []string{"shift+tab", "tab"}, label: "tab", help: "next pane; with shift, the one before", do: func(m *model, i int) {
			m.activate((m.active() + paneCount + paneID(direction(i))) % paneCount)
		}},
		{keys: []string{"1", "2", "3", "4", "5", "6", "7", "8"}, label: "1…8", help: "go to a pane", do: func(m *model, i int) { m.activate(paneID(i)) }},
		{keys: []string{"z"}, label: "z", help: "zoom the pane to the whole screen, and back", do: func(m *model, _ int) { m.zoomed = !m.zoomed }},
		{keys: []string{"[", "]"}, label: "[ ]", help: "previous, next wave", works: hasWaves, do: func(m *model, i int) {
			waves := m.view.Snapshot.Waves
			m.focusWave(waves[(m.waveIndex()+len(waves)+direction(i))%len(waves)])
		}},
		{keys: []string{"O", "o"}, label: "o O", help: "next, previous odd wave: faulted, stopped or in the rarer state", works: hasWaves,
			do: func(m *model, i int) { m.nextOddWave(direction(i)) }},
		{keys: []string{",", "."}, label: ", .", help: "previous, next lane", works: inWave, do: func(m *model, i int) { m.moveLane(direction(i)) }},
		{keys: []string{"<", ">"}, label: "< >", help: "previous, next faulting lane, or else active one", works: inWave,
			do: func(m *model, i int) { m.nextMarkedLane(direction(i)) }},
		{keys: []string{"u", "d"}, label: "u d", help: "up to the caller's frame, down to the callee's", works: inFrame,
			do: func(m *model, i int) { m.execute([]string{"up", "down"}[i]) }},
		{keys: []string{"g"}, label: "g", help: "go back to the blamed wave, lane and line", works: hasWaves, do: func(m *model, _ int) { m.goToBlamed() }},
		{keys: []string{"e"}, label: "e", help: "explain: the whole verdict, with its evidence", do: func(m *model, _ int) { m.showVerdict() }},
		{keys: []string{"/"}, label: "/", help: "search the pane; for waves: an id, (x,y,z), kernel, line or reason",
			do: func(m *model, _ int) { m.search = &editor{} }},
		{keys: []string{"N", "n"}, label: "n N", help: "next, previous match (or / and enter)", do: func(m *model, i int) { m.find(direction(i)) }},
		{keys: []string{":"}, label: ":", help: "the prompt, with every command; esc closes it", do: func(m *model, _ int) { m.console.open = true }},
		{keys: []string{"?", "f1"}, label: "?", help: "this help", do: func(m *model, _ int) { m.showHelp() }},
		{keys: []string{"q"}, label: "q", help: "quit; ctrl+c only interrupts a command", do: func(m *model, _ int) { m.pending = append(m.pending, tea.Quit) }},
	}
}

// editing returns the line that keys go to, if any.
func (m *model) editing() *editor {
	if m.search == nil && m.console.open && m.overlay == nil {
		return &m.console.line
	}
	return m.search
}

func (m *model) press(msg tea.KeyPressMsg) {
	switch key := msg.String(); {
	case key == "ctrl+c":
		m.interrupt()
	case key == "ctrl+z":
		m.pending = append(m.pending, tea.Suspend)
	case key == "ctrl+l":
		m.pending = append(m.pending, tea.ClearScreen)
	case m.overlay != nil:
		m.overlay.key(m, cmp.Or(viKeys[key], key))
	case m.search != nil:
		m.searchKey(msg)
	case m.console.open:
		m.consoleKey(msg)
	case key == "esc":
		m.zoomed, m.sought = false, ""
	default:
		m.paneKey(cmp.Or(viKeys[key], key))
	}
}

var viKeys = map[string]string{"h": "left", "j": "down", "k": "up", "l": "right", "space": "pgdown"}

func (m *model) paneKey(key string) {
	for _, command := range m.sh.Commands() {
		if command.Key == key {
			// Steps must not pile up behind a process that runs.
			if !m.console.busy() {
				m.execute(command.Name)
			}
			return
		}
	}
	if m.view.Target != nil && m.panes[m.active()].key(m, key) {
		return
	}
	for _, b := range bindings() {
		if i := slices.Index(b.keys, key); i >= 0 && (b.works == nil || b.works(m.view)) {
			b.do(m, i)
		}
	}
}

func (m *model) searchKey(msg tea.KeyPressMsg) {
	switch msg.String() {
	case "esc":
		m.search = nil
	case "enter":
		if text := m.search.String(); text != "" {
			m.sought = text
		}
		m.search = nil
		m.find(1)
	default:
		m.search.key(msg)
	}
}

func (m *model) find(direction int) {
	if m.sought != "" && m.view.Target != nil {
		m.panes[m.active()].find(m, m.sought, direction)
	}
}

// findWave goes to the next wave that text describes.
func (m *model) findWave(text string, direction int) {
	target, from := m.view.Target, m.view.Wave
	m.background(func(ctx context.Context) change {
		waves, err := target.FindWaves(ctx, text)
		return func(m *model) {
			if err != nil {
				m.notify("%v", err)
			} else if m.view.Target == target {
				next := 0
				if at := slices.Index(waves, from); at >= 0 {
					next = (at + len(waves) + direction) % len(waves)
				}
				m.focusWave(waves[next])
				m.notify("%s: match %d of %d", text, next+1, len(waves))
			}
		}
	})
}

func (m *model) nextOddWave(direction int) {
	census := m.banner.census
	if census == nil || m.banner.target != m.view.Target {
		return
	}
	oddest := census.States[0]
	for state := range session.StateCount {
		if census.Counts[state] > 0 && census.Odder(state, oddest) {
			oddest = state
		}
	}
	count, at := len(census.States), m.waveIndex()
	for range count {
		if at = (at + count + direction) % count; census.States[at] == oddest {
			m.focusWave(m.view.Snapshot.Waves[at])
			return
		}
	}
}

func (m *model) moveLane(by int) { m.view.Lane = max(0, min(m.view.Lane+by, m.view.Wave.LaneCount-1)) }

func (m *model) nextMarkedLane(direction int) {
	mask, count := m.view.FaultingLanes(), m.view.Wave.LaneCount
	if mask == 0 {
		mask = m.view.Wave.Exec & wave.FirstLanes(count)
	}
	for lane := m.view.Lane; mask != 0; {
		if lane = (lane + count + direction) % count; mask.Has(lane) {
			m.view.Lane = lane
			return
		}
	}
}

func (m *model) goToBlamed() {
	view := m.view
	m.background(func(context.Context) change {
		blamed := view.Blamed()
		if blamed.Wave == nil {
			blamed = view.WithWave(view.Snapshot.Waves[0])
		}
		blamed.Frame = blamed.UserFrame()
		return func(m *model) {
			if m.view.Target == blamed.Target {
				blamed.Breakpoints = m.view.Breakpoints
				m.view = blamed
				m.recentre()
			}
		}
	})
}

// recentre has the panes that follow the focus scroll back to it.
func (m *model) recentre() {
	m.source.place = nil
	m.commands++
	for _, p := range m.panes {
		if p, ok := p.(interface{ forget() }); ok {
			p.forget()
		}
	}
}

func (m *model) click(x, y int) {
	m.status = shell.Line{}
	switch {
	case m.overlay != nil:
		m.overlay = nil
		return
	case y < m.body().y:
		m.showVerdict()
		return
	case m.console.open && m.consoleArea().contains(x, y):
		m.console.click(m, y-m.consoleArea().y-1)
		return
	}
	for _, s := range m.slots() {
		if !s.contains(x, y) {
			continue
		}
		id, inner := m.shown(s), s.inner()
		for _, t := range m.tabs(s) {
			if y == s.y && t.x <= x-s.x && x-s.x < t.x+t.width {
				id = t.pane
			}
		}
		if inner.contains(x, y) && m.view.Target != nil {
			m.panes[id].click(m, x-inner.x, y-inner.y)
		}
		m.console.open, m.search = false, nil
		m.activate(id)
		return
	}
}

func (m *model) wheel(x, y, rows int) {
	switch {
	case m.overlay != nil:
		m.overlay.scroll(rows)
	case m.console.open && m.consoleArea().contains(x, y):
		m.console.back = max(m.console.back-rows, 0)
	default:
		for _, s := range m.slots() {
			if s.contains(x, y) {
				m.panes[m.shown(s)].scroll(rows)
			}
		}
	}
}
