package screen

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"

	"gpudbg/internal/base/terminal"
	"gpudbg/internal/debug/session"
	"gpudbg/internal/debug/shell"
)

// View implements tea.Model.
func (m *model) View() tea.View {
	view := tea.View{AltScreen: true, MouseMode: tea.MouseModeCellMotion}
	m.canvas.reset(m.width, m.height)
	if c := m.canvas; m.tooSmall() {
		m.message(c, fmt.Sprintf("This needs %d×%d. Press q to quit.", minWidth, minHeight))
	} else {
		view.Cursor = m.draw(c)
	}
	view.Content = m.canvas.String()
	return view
}

func (m *model) draw(c canvas) *tea.Cursor {
	m.drawTitle(c)
	m.banner.draw(m, c.window(rect{0, 1, c.w, m.bannerHeight()}))
	for _, s := range m.slots() {
		m.drawSlot(c.window(s.rect), s)
	}
	var cursor *tea.Cursor
	if m.console.open {
		cursor = m.console.draw(m, c.window(m.consoleArea()))
	}
	footer := c.window(rect{0, c.h - 1, c.w, 1})
	if m.search != nil {
		cursor = m.search.draw(m, footer, " /")
	} else {
		m.drawFooter(footer)
	}
	if m.overlay != nil {
		m.overlay.draw(m, c)
		return nil
	}
	return cursor
}

// drawTitle says what is being debugged, and where the focus is.
func (m *model) drawTitle(c canvas) {
	t := m.theme
	c.tint(0, 0, c.w, t.bar)
	x := c.put(0, 0, " "+m.sh.Name+" ", t.badge)
	var focus []shell.Span
	if w := m.view.Wave; w != nil {
		focus = []shell.Span{
			shell.Faint.Text(m.view.Terms().Wave + " "), shell.Heading.Textf("%d ", w.ID), shell.Plain.Text(session.Position(w)),
			shell.Faint.Text("  lane "), shell.Heading.Textf("%d ", m.view.Lane),
		}
		if m.view.Frame > 0 {
			focus = append(focus, shell.Faint.Text(" frame "), shell.Heading.Textf("%d ", m.view.Frame))
		}
	}
	right := max(c.w-shell.Width(focus...), x+1)
	t.spans(c, right, 0, focus...)
	facts := []shell.Span{shell.Faint.Text(" " + m.banner.facts)}
	if title := terminal.Clean(m.sh.Title); title != "" {
		// The end of a path says the most.
		if room := right - x - shell.Width(facts...) - 4; room >= 12 {
			if over := ansi.StringWidth(title) - room; over > 0 {
				title = ansi.TruncateLeft(title, over+1, "…")
			}
			facts = slices.Insert(facts, 0, shell.Plain.Text(" "+title+" "))
		}
	}
	t.spans(c.window(rect{x, 0, right - x - 1, 1}), 0, 0, facts...)
}

// frame draws a box around c. The active one is heavy, so that it shows without colour.
func (m *model) frame(c canvas, active bool) {
	lines, s := []string{"╭", "─", "╮", "│", "╰", "╯"}, m.theme.border
	if active {
		lines, s = []string{"┏", "━", "┓", "┃", "┗", "┛"}, m.theme.accent
	}
	if c.w < 2 || c.h < 2 {
		return
	}
	for y := range c.h {
		row := c.row(y)
		left, right := lines[3], lines[3]
		if y == 0 || y == c.h-1 {
			for x := range row {
				row[x] = cell{lines[1], 1, s}
			}
			if left, right = lines[0], lines[2]; y > 0 {
				left, right = lines[4], lines[5]
			}
		}
		row[0], row[c.w-1] = cell{left, 1, s}, cell{right, 1, s}
	}
}

// label writes over a frame's line.
func label(c canvas, x, y int, text string, s style) int {
	c.window(rect{x, y, ansi.StringWidth(text), 1}).clear()
	return c.put(x, y, text, s)
}

// caption writes at the right end of a frame's top, or bottom if the top has no room after x.
func (m *model) caption(c canvas, x int, text string) {
	if text == "" || c.w < 12 {
		return
	}
	text, y := " "+ansi.Truncate(terminal.Clean(text), c.w-6, "…")+" ", 0
	start := c.w - 2 - ansi.StringWidth(text)
	if start <= x {
		y = c.h - 1
	}
	label(c, start, y, text, m.theme.roles[shell.Faint])
}

// tab is a pane's name on a frame.
type tab struct {
	pane     paneID
	name     string
	x, width int
}

func (m *model) tabs(s slot) []tab {
	var tabs []tab
	// If the names do not all fit, the hidden panes are left with their numbers.
	for _, full := range []bool{true, false} {
		x := 1
		tabs = tabs[:0]
		for _, id := range s.panes {
			t := tab{pane: id, x: x}
			if full || id == m.shown(s) {
				if t.name = paneNames[id] + " "; id == treeID {
					t.name = "W" + m.view.Terms().Wave[1:] + "s "
				}
			}
			t.width = len(" 1 ") + len(t.name)
			tabs, x = append(tabs, t), x+t.width
		}
		if x < s.w {
			break
		}
	}
	return tabs
}

func (m *model) drawSlot(c canvas, s slot) {
	id := m.shown(s)
	active := id == m.active() && !m.console.open && m.overlay == nil
	m.frame(c, active)
	x := 0
	for _, t := range m.tabs(s) {
		number, name := m.theme.roles[shell.Faint], m.theme.roles[shell.Faint]
		if t.pane == id {
			if name = (style{attrs: bold}); active {
				number, name = m.theme.badge, m.theme.badge
			}
		}
		x = label(c, label(c, t.x, 0, " "+strconv.Itoa(int(t.pane)+1)+" ", number), 0, t.name, name)
	}
	inner := c.window(rect{1, 1, c.w - 2, c.h - 2})
	if m.view.Target == nil {
		return
	}
	m.panes[id].draw(m, inner, active)
	m.caption(c, x, m.panes[id].caption(m))
	// What a running process showed at its last stop is no longer true.
	if m.live && m.console.slow() {
		for y := range inner.h {
			inner.tint(0, y, inner.w, m.theme.roles[shell.Faint])
		}
	}
}

// message fills an empty pane.
func (m *model) message(c canvas, text string) {
	lines := strings.Split(ansi.Wrap(terminal.Clean(text), max(c.w-2, 1), ""), "\n")
	for i, line := range lines {
		c.put(max((c.w-ansi.StringWidth(line))/2, 0), max((c.h-len(lines))/2, 0)+i, line, m.theme.roles[shell.Faint])
	}
}

// hint is a key and what it does.
type hint struct{ key, action string }

func (h hint) width() int { return ansi.StringWidth(h.key) + 1 + len(h.action) }

// hints returns the keys for the footer, the most useful first, and the way out.
func (m *model) hints() (hints []hint, leave hint) {
	if m.console.open {
		return []hint{{"tab", "complete"}, {"↑↓", "history"}, {"pgup pgdn", "scroll"}, {"help", "commands"}}, hint{"esc", "close"}
	}
	hints = []hint{{"?", "help"}, {":", "prompt"}}
	for _, command := range m.sh.Commands() {
		if command.Key != "" {
			hints = append(hints, hint{command.Key, command.Name})
		}
	}
	if m.sh.Lookup("break") != nil {
		hints = append(hints, hint{"b", "break"})
	}
	return append(hints, hint{"e", "explain"}, hint{"tab", "pane"}, hint{"[ ]", m.view.Terms().Wave}, hint{", .", "lane"}, hint{"/", "search"},
		hint{"u d", "frame"}, hint{"o", "odd " + m.view.Terms().Wave}, hint{"g", "guilty"}, hint{"z", "zoom"}, hint{"x", "format"}), hint{"q", "quit"}
}

func (m *model) drawFooter(c canvas) {
	t := m.theme
	c.tint(0, 0, c.w, t.bar)
	switch {
	case m.console.slow():
		spinner := []string{"◐", "◓", "◑", "◒"}[m.console.ticks%4]
		t.spans(c, 1, 0, shell.Notice.Text(spinner+" "), shell.Heading.Text(m.console.running), shell.Faint.Text("   ctrl+c interrupts"))
	case len(m.status.Spans) > 0 && !m.console.open:
		t.spans(c, 1, 0, m.status.Spans...)
	default:
		put := func(x int, h hint) int {
			return c.put(c.put(x, 0, h.key, t.accent.with(style{attrs: bold}))+1, 0, h.action, t.roles[shell.Faint])
		}
		hints, leave := m.hints()
		x, edge := 1, c.w-leave.width()-1
		for _, h := range hints {
			if x+h.width()+2 > edge {
				break
			}
			x = put(x, h) + 2
		}
		put(edge, leave)
	}
}
