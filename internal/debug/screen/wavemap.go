package screen

import (
	"context"

	"gpudbg/internal/base/terminal"
	"gpudbg/internal/debug/session"
	"gpudbg/internal/debug/shell"
	"gpudbg/internal/diagnose"
	"gpudbg/wave"
)

// blamedGlyph marks the wave that the verdict points to where none faulted.
var blamedGlyph = shell.Span{Text: "◉", Role: shell.Bad}

// mapPane shows every wave. If they outnumber the cells, a cell stands for a run of
// them and shows the oddest, so that one in a hundred thousand is not lost.
type mapPane struct {
	waveMap
	loader loader[mapKey]
}

type mapKey struct {
	target        *session.Target
	width, height int
}

type waveMap struct {
	mapKey
	census *session.Census
	blamed *wave.Wave
	// groups are the verdict's, and are listed in the rows that the cells leave free.
	groups []diagnose.Group
	// cells holds the index of the wave that each shows.
	cells []int
	// A cell stands for span waves and takes pitch columns.
	span, pitch, columns int
}

func layOutMap(key mapKey, blamed *wave.Wave) waveMap {
	waves := key.target.Snapshot.Waves
	w := waveMap{mapKey: key, census: key.target.Census(), blamed: blamed, pitch: 2}
	width, rows := max(key.width-2, 1), max(key.height-1, 1)
	if len(waves) > (width+1)/2*rows {
		w.pitch = 1
	}
	w.columns = (width + w.pitch - 1) / w.pitch
	w.span = max((len(waves)+w.columns*rows-1)/(w.columns*rows), 1)
	for first := 0; first < len(waves); first += w.span {
		oddest := first
		for i := first; i < min(first+w.span, len(waves)) && waves[oddest] != blamed; i++ {
			if waves[i] == blamed || w.census.Odder(w.census.States[i], w.census.States[oddest]) {
				oddest = i
			}
		}
		w.cells = append(w.cells, oddest)
	}
	return w
}

func (w *waveMap) firstGroupRow() int { return (len(w.cells)+w.columns-1)/w.columns + 1 }

func (p *mapPane) caption(m *model) string {
	if p.span <= 1 {
		return ""
	}
	return "a cell is " + terminal.Count(p.span, m.view.Terms().Wave)
}

func (p *mapPane) sync(m *model, size rect) {
	key, live := mapKey{m.view.Target, size.w, size.h}, m.live
	p.loader.need(m, key, func(context.Context) change {
		verdict := &diagnose.Verdict{}
		if !live {
			verdict = key.target.Verdict()
		}
		laidOut := layOutMap(key, verdict.Wave)
		if room := key.height - 1 - laidOut.firstGroupRow(); room >= min(len(verdict.Groups), 3) {
			laidOut.groups = verdict.Groups[:min(len(verdict.Groups), room)]
		}
		return func(*model) { p.waveMap = laidOut }
	})
}

func (p *mapPane) goTo(m *model, cell int) {
	if p.target == m.view.Target && len(p.cells) > 0 {
		m.focusWave(p.target.Snapshot.Waves[p.cells[max(0, min(cell, len(p.cells)-1))]])
	}
}

func (p *mapPane) key(m *model, key string) bool {
	by, moves := movement(key, p.height)
	if by *= p.columns; !moves {
		by, moves = map[string]int{"left": -1, "right": 1}[key]
	}
	if moves && p.span > 0 {
		p.goTo(m, m.waveIndex()/p.span+by)
	}
	return moves
}

func (p *mapPane) click(m *model, x, y int) {
	if column := (x - 1) / max(p.pitch, 1); column < p.columns && y*p.columns+column < len(p.cells) {
		p.goTo(m, y*p.columns+column)
	} else if p.target == m.view.Target {
		if row := y - p.firstGroupRow(); 0 <= row && row < len(p.groups) {
			m.focusWave(p.target.WaveByID(p.groups[row].Example))
		}
	}
}

func (p *mapPane) scroll(int) {}

func (p *mapPane) find(m *model, text string, direction int) { m.findWave(text, direction) }

func (p *mapPane) draw(m *model, c canvas, _ bool) {
	if p.census == nil {
		return
	}
	if len(p.cells) == 0 {
		m.message(c, "No "+m.view.Terms().Wave+"s")
		return
	}
	t, focused := m.theme, -1
	if p.target == m.view.Target {
		focused = m.waveIndex() / p.span
	}
	// The crowd is drawn quietly, so that the rest stands out.
	sign := func(state session.State) shell.Span {
		span := glyph(state)
		if state < session.StateStopped && p.census.Counts[state] > len(p.census.States)/2 {
			span.Role = shell.Faint
		}
		return span
	}
	for cell, index := range p.cells {
		x, y, state := 1+cell%p.columns*p.pitch, cell/p.columns, p.census.States[index]
		span := sign(state)
		if p.target.Snapshot.Waves[index] == p.blamed && state != session.StateFaulted {
			span = blamedGlyph
		}
		switch t.spans(c, x, y, span); {
		case cell == focused && span.Role == shell.Bad:
			c.tint(x, y, 1, t.alarm)
		case cell == focused:
			c.tint(x, y, 1, t.badge)
		case span.Role == shell.Bad:
			c.tint(x, y, 1, t.guilty)
		}
	}
	for row, group := range p.groups {
		place := shell.Path.Text(group.Position())
		if place.Text == "" {
			place = shell.Function.Text(string(group.Kernel))
		}
		t.spans(c, 1, p.firstGroupRow()+row, sign(session.StateFor(group.Activity)), shell.Plain.Text(" "+terminal.Number(group.Count)), shell.Faint.Text(" at "), place)
	}
	var legend, short []shell.Span
	for state := session.StateCount; state > 0; {
		if state--; p.census.Counts[state] > 0 {
			count := shell.Plain.Text(" " + terminal.Number(p.census.Counts[state]) + " ")
			legend, short = append(legend, sign(state), count, shell.Faint.Textf("%v  ", state)), append(short, sign(state), count)
		}
	}
	if shell.Width(legend...)-1 > c.w {
		legend = short
	}
	t.spans(c, 1, c.h-1, legend...)
}
