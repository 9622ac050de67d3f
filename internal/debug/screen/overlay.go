package screen

import (
	"context"
	"slices"

	"gpudbg/internal/debug/session"
	"gpudbg/internal/debug/shell"
)

// overlay is text in a box over the panes.
type overlay struct {
	list
	title string
	width int
}

func (m *model) showOverlay(title string, lines []shell.Line, err error) {
	m.overlay = &overlay{title: title, width: minWidth}
	m.overlay.setLines(lines, err)
	for _, line := range lines {
		m.overlay.width = max(m.overlay.width, shell.Width(line.Spans...)+4)
	}
}

func (m *model) showVerdict() {
	sh, view, width := m.sh, m.view, m.width-4
	m.background(func(ctx context.Context) change {
		lines, err := sh.Look(ctx, view, width, "explain")
		return func(m *model) { m.showOverlay("Verdict", lines, err) }
	})
}

func (m *model) showHelp() {
	var lines []shell.Line
	heading := func(text string) { lines = append(lines, shell.NewLine(shell.Heading.Text(text))) }
	entry := func(keys, help string) {
		lines = append(lines, shell.NewLine(shell.Function.Textf(" %-7s ", keys), shell.Plain.Text(help)))
	}
	var taken []string
	if m.live {
		heading("The process")
		for _, command := range m.sh.Commands() {
			if command.Key != "" {
				entry(command.Key, command.Name+": "+command.Summary)
				taken = append(taken, command.Key)
			}
		}
		entry("b", "set or clear a breakpoint at the cursor, in Source or Code")
	}
	heading("Everywhere")
	for _, b := range bindings() {
		if b.label == "n N" && slices.Contains(taken, "n") {
			b.label, b.help = "N", "previous match; / and enter goes to the next"
		}
		entry(b.label, b.help)
	}
	heading("In a pane")
	entry("↑↓←→", "move; also h j k l, pgup, pgdn, home, end, and the mouse")
	entry("enter", "open a row of the tree, choose a frame, follow a pointer")
	entry("x", "show registers or memory as hex, integers, f32, f16 or bf16")
	heading("Marks")
	states := shell.NewLine(shell.Plain.Text(" "))
	for state := range session.StateCount {
		states.Add(glyph(state), shell.Plain.Textf(" %v  ", state))
	}
	states.Add(blamedGlyph, shell.Plain.Text(" waited for"))
	lines = append(lines, states, shell.NewLine(shell.Bad.Text(" !!"), shell.Plain.Text(" guilty   "), shell.Notice.Text("=>"),
		shell.Plain.Text(" stopped here   "), shell.Bad.Text("!>"), shell.Plain.Text(" both   "), shell.Notice.Text("B"), shell.Plain.Text(" breakpoint")))
	m.showOverlay("Keys", lines, nil)
}

func (o *overlay) key(m *model, key string) {
	if rows, ok := movement(key, o.height); ok {
		o.scroll(rows)
	} else if key == "left" || key == "right" {
		o.list.key(m, key)
	} else {
		m.overlay = nil
	}
}

func (o *overlay) draw(m *model, c canvas) {
	for y := 1; y < c.h-1; y++ {
		for x, row := 0, c.row(y); x < len(row); x++ {
			row[x].style = m.theme.border
		}
	}
	w, h := min(o.width, c.w), min(max(o.count, 3)+2, c.h)
	if c.w-w < 8 {
		w = c.w
	}
	box := c.window(rect{(c.w - w) / 2, (c.h - h) / 2, w, h})
	box.clear()
	m.frame(box, true)
	x := label(box, 1, 0, " "+o.title+" ", m.theme.badge)
	o.list.draw(m, box.window(rect{2, 1, w - 4, h - 2}), false)
	if o.top+o.height < o.count {
		m.caption(box, x, "↓ more · esc closes")
	} else {
		m.caption(box, x, "esc closes")
	}
}
