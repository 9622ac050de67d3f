package screen

import (
	"strings"

	"github.com/charmbracelet/x/ansi"

	"gpudbg/internal/debug/shell"
)

// list is scrolling text with a cursor. It asks only for the lines that it shows.
type list struct {
	count int
	line  func(int) shell.Line
	// empty is shown if there are no lines.
	empty string
	// changed holds the spans that differ from the last stop's.
	changed map[spanAt]bool

	cursor, top, left, height int
	// centre asks for the cursor to be put in the middle, once the height is known.
	centre bool
}

type spanAt struct{ line, span int }

func (l *list) setLines(lines []shell.Line, err error) {
	if l.empty = ""; err != nil && len(lines) > 0 {
		lines = append(lines, shell.NewLine(shell.Notice.Text(" "+err.Error())))
	} else if err != nil {
		l.empty = err.Error()
	}
	l.count, l.line = len(lines), func(i int) shell.Line { return lines[i] }
	l.cursor = max(0, min(l.cursor, l.count-1))
}

func (l *list) moveTo(i int) {
	l.cursor = max(0, min(i, l.count-1))
	l.top = max(min(l.top, l.cursor), l.cursor-l.height+1)
}

func (l *list) centreOn(i int) { l.cursor, l.centre, l.left = max(0, min(i, l.count-1)), true, 0 }

func (l *list) scroll(rows int) { l.top = max(0, min(l.top+rows, l.count-l.height)) }

// movement returns how many rows a key moves by, in a pane of that height.
func movement(key string, height int) (int, bool) {
	const far = 1 << 30
	rows, ok := map[string]int{"up": -1, "down": 1, "pgup": 1 - max(height, 2), "pgdown": max(height, 2) - 1, "home": -far, "end": far}[key]
	return rows, ok
}

func (l *list) key(m *model, key string) bool {
	if rows, ok := movement(key, l.height); ok {
		l.moveTo(l.cursor + rows)
		return true
	}
	switch {
	case key == "left":
		l.left = max(l.left-8, 0)
	case key == "right":
		l.left += 8
	case key == "enter" && l.count > 0:
		m.open(l.line(l.cursor).Link)
	default:
		return false
	}
	return true
}

func (l *list) click(m *model, _, y int) {
	if i := l.top + y; i < l.count {
		l.cursor = i
		m.open(l.line(i).Link)
	}
}

func (l *list) find(m *model, text string, direction int) {
	for step := 1; step <= l.count; step++ {
		if i := (l.cursor + l.count + step*direction) % l.count; indexFold(l.line(i).String(), text) >= 0 {
			l.centreOn(i)
			return
		}
	}
	m.notify("%q is not in this pane", text)
}

// indexFold ignores the case of ASCII letters, which keeps offsets as they are.
func indexFold(text, part string) int {
	lower := func(r rune) rune {
		if 'A' <= r && r <= 'Z' {
			return r + 'a' - 'A'
		}
		return r
	}
	return strings.Index(strings.Map(lower, text), strings.Map(lower, part))
}

func (l *list) draw(m *model, c canvas, active bool) {
	if l.height = c.h; l.count == 0 {
		m.message(c, l.empty)
		return
	}
	if l.centre {
		l.top, l.centre = l.cursor-c.h/2, false
	}
	l.scroll(0)
	t := m.theme
	for y := range min(c.h, l.count-l.top) {
		i := l.top + y
		line, x := l.line(i), -l.left
		for n, span := range line.Spans {
			start := x
			if x = t.spans(c, x, y, span); l.changed[spanAt{i, n}] {
				start += len(span.Text) - len(strings.TrimLeft(span.Text, " "))
				c.tint(start, y, x-start, t.changed)
			}
		}
		switch {
		case line.Marks&shell.Guilty != 0:
			c.tint(0, y, c.w, t.guilty)
		case line.Marks&shell.Current != 0:
			c.tint(0, y, c.w, t.current)
		}
		if active && i == l.cursor {
			c.tint(0, y, c.w, t.cursor)
		}
		if text := line.String(); active && m.sought != "" {
			if at := indexFold(text, m.sought); at >= 0 {
				c.tint(ansi.StringWidth(text[:at])-l.left, y, ansi.StringWidth(m.sought), t.match)
			}
		}
	}
}

// markChanges finds the spans that differ from those of the line that starts the same in before.
func markChanges(before list, lines []shell.Line) map[spanAt]bool {
	name := func(line shell.Line) string {
		text := strings.TrimSpace(line.String())
		return text[:max(strings.IndexAny(text, " "), 0)]
	}
	old := map[string][]shell.Line{}
	for i := range before.count {
		line := before.line(i)
		old[name(line)] = append(old[name(line)], line)
	}
	changed := map[spanAt]bool{}
	for i, line := range lines {
		namesakes := old[name(line)]
		if len(namesakes) == 0 {
			continue
		}
		was := namesakes[0].Spans
		old[name(line)] = namesakes[1:]
		for n, span := range line.Spans {
			if n < len(was) && strings.TrimSpace(was[n].Text) != strings.TrimSpace(span.Text) {
				changed[spanAt{i, n}] = true
			}
		}
	}
	return changed
}
