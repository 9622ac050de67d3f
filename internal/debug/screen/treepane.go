package screen

import (
	"context"
	"slices"

	"gpudbg/internal/debug/session"
	"gpudbg/internal/debug/shell"
	"gpudbg/wave"
)

// treePane shows the tree. Moving onto a wave or thread puts it in focus.
type treePane struct {
	*tree
	loader      loader[*session.Target]
	cursor, top *node
	// followed is the wave that the cursor was last put on.
	followed *wave.Wave
	// rows are those last drawn. Of the pane's room, height rows scroll.
	rows         []*node
	room, height int
	// chase asks for the cursor to be brought into sight.
	chase bool
}

func (p *treePane) caption(*model) string { return "" }

func (p *treePane) forget() { p.followed = nil }

func (p *treePane) ready(m *model) bool {
	return p.tree != nil && p.target == m.view.Target && p.cursor != nil
}

func (p *treePane) sync(m *model, _ rect) {
	view, live := m.view, m.sh.Debugger != nil
	p.loader.need(m, view.Target, func(context.Context) change {
		t := buildTree(view, live)
		if view.Wave != nil {
			t.reveal(view.Wave)
		} else {
			for _, gpu := range t.root.children {
				t.expand(gpu)
			}
		}
		return func(*model) { p.tree, p.cursor, p.top, p.followed, p.rows = t, t.root.next(), t.root.next(), nil, nil }
	})
	if p.ready(m) && view.Wave != nil && view.Wave != p.followed {
		// A workgroup that was opened only to follow the focus closes behind it.
		if left := p.cursor.parent; p.cursor.depth == waveDepth && left != p.groups[view.Wave.Workgroup] {
			p.collapse(left)
		}
		p.cursor, p.followed, p.chase = p.reveal(view.Wave), view.Wave, true
	}
}

func (p *treePane) collapse(n *node) {
	n.open = false
	for above := p.top.parent; above != nil; above = above.parent {
		if above == n {
			p.top = n
		}
	}
}

func (p *treePane) moveTo(m *model, n *node) {
	if p.cursor, p.chase = n, true; n.depth == waveDepth {
		p.followed = p.wave(n)
		m.focusWave(p.followed)
	} else if n.host != nil && !n.isInFocus(m) {
		m.view, p.followed = m.view.WithHost(*n.host), nil
		m.reveal(sourceID)
	}
}

func (n *node) isInFocus(m *model) bool {
	return n.host != nil && m.view.Host != nil && n.host.ID == m.view.Host.ID
}

func (p *treePane) toggle(m *model, n *node) {
	switch {
	case n == p.host && n.children == nil:
		m.console.open = true
		m.execute("info host")
	case n.open:
		p.collapse(n)
	default:
		p.expand(n)
	}
}

func (p *treePane) key(m *model, key string) bool {
	if !p.ready(m) {
		return false
	}
	n := p.cursor
	rows, moves := movement(key, p.height)
	switch {
	case moves:
		n, _ = n.step(rows)
	case key == "enter":
		p.toggle(m, n)
	case key == "right" && !n.open:
		p.expand(n)
	case key == "right":
		n, _ = n.step(1)
	case key == "left" && n.open && len(n.children) > 0:
		p.collapse(n)
	case key == "left" && n.depth > 0:
		n = n.parent
	default:
		return false
	}
	p.moveTo(m, n)
	return true
}

func (p *treePane) click(m *model, _, y int) {
	if p.ready(m) && y < len(p.rows) {
		p.toggle(m, p.rows[y])
		p.moveTo(m, p.rows[y])
	}
}

func (p *treePane) scroll(rows int) {
	if p.top != nil {
		p.top, _ = p.top.step(rows)
	}
}

func (p *treePane) find(m *model, text string, direction int) { m.findWave(text, direction) }

// bringIntoSight scrolls by one row if the cursor has just left the pane, and else centres it.
func (p *treePane) bringIntoSight() {
	if p.top.previous() == p.cursor {
		p.top = p.cursor
		return
	}
	for row, n := 0, p.top; n != nil && row <= p.height; row, n = row+1, n.next() {
		if n == p.cursor {
			p.top, _ = p.top.step(max(row-p.height+1, 0))
			return
		}
	}
	p.top, _ = p.cursor.step(-p.height / 2)
}

// pinned returns the GPU, queue and dispatch that have scrolled out of sight; in a low pane, only the last.
func (p *treePane) pinned(room int) []*node {
	var above []*node
	for n := p.top.parent; n.parent != nil && (len(above) == 0 || room >= 12) && room > 2; n = n.parent {
		if n.depth < groupDepth {
			above = slices.Insert(above, 0, n)
		}
	}
	return above
}

func (p *treePane) draw(m *model, c canvas, active bool) {
	if p.tree == nil || p.top == nil {
		return
	}
	// Scrolling changes how many rows are pinned, and that how many are left to scroll.
	for range groupDepth + 1 {
		p.height = c.h - len(p.pinned(c.h))
		if p.chase || p.room != c.h {
			p.bringIntoSight()
		}
		if _, below := p.top.step(p.height - 1); below+1 < p.height {
			p.top, _ = p.top.step(below + 1 - p.height)
		}
	}
	p.chase, p.room, p.rows = false, c.h, p.pinned(c.h)
	for n := p.top; n != nil && len(p.rows) < c.h; n = n.next() {
		p.rows = append(p.rows, n)
	}
	for y, n := range p.rows {
		left, right := p.row(n, m.view.Terms(), c.w < 35)
		edge := c.w - 1 - shell.Width(right...)
		if n.depth == waveDepth && edge <= shell.Width(left...) {
			edge, right = c.w, nil
		}
		m.theme.spans(c.window(rect{0, y, edge - 1, 1}), 0, 0, left...)
		m.theme.spans(c, edge, y, right...)
		if n.depth == waveDepth && p.wave(n) == m.view.Wave || n.isInFocus(m) {
			c.put(0, y, "▸", m.theme.roles[shell.Notice])
			c.tint(0, y, c.w, m.theme.current)
		}
		if active && n == p.cursor {
			c.tint(0, y, c.w, m.theme.cursor)
		}
	}
}
