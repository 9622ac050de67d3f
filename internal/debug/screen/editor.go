package screen

import (
	"slices"
	"strings"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"

	"gpudbg/internal/base/terminal"
)

// editor is a line being typed, with readline's keys. The text input of Bubbles
// is not used because it looks for clipboard programs whenever a program that
// links it starts, which "gpucore explain" would pay for.
type editor struct {
	text []rune
	at   int
}

func (e *editor) String() string { return string(e.text) }

func (e *editor) set(text string) {
	e.text = []rune(text)
	e.at = len(e.text)
}

func (e *editor) insert(text string) {
	runes := []rune(terminal.Clean(strings.NewReplacer("\r", " ", "\n", " ", "\t", " ").Replace(text)))
	e.text = slices.Insert(e.text, e.at, runes...)
	e.at += len(runes)
}

func (e *editor) remove(from, to int) {
	from, to = max(from, 0), min(to, len(e.text))
	e.text, e.at = slices.Delete(e.text, from, to), from
}

// wordEdge returns the far end of the next word in a direction.
func (e *editor) wordEdge(direction int) int {
	at := e.at
	for _, space := range []bool{true, false} {
		for next := at + min(direction, 0); 0 <= next && next < len(e.text) && (e.text[next] == ' ') == space; next += direction {
			at += direction
		}
	}
	return at
}

func (e *editor) key(msg tea.KeyPressMsg) {
	switch msg.String() {
	case "left", "ctrl+b":
		e.at = max(e.at-1, 0)
	case "right", "ctrl+f":
		e.at = min(e.at+1, len(e.text))
	case "ctrl+left", "alt+b":
		e.at = e.wordEdge(-1)
	case "ctrl+right", "alt+f":
		e.at = e.wordEdge(1)
	case "home", "ctrl+a":
		e.at = 0
	case "end", "ctrl+e":
		e.at = len(e.text)
	case "backspace", "ctrl+h":
		e.remove(e.at-1, e.at)
	case "delete", "ctrl+d":
		e.remove(e.at, e.at+1)
	case "ctrl+w", "alt+backspace":
		e.remove(e.wordEdge(-1), e.at)
	case "ctrl+u":
		e.remove(0, e.at)
	case "ctrl+k":
		e.remove(e.at, len(e.text))
	default:
		e.insert(msg.Text)
	}
}

// draw shows the line after a prompt, scrolled so that the cursor is in sight.
func (e *editor) draw(m *model, c canvas, prompt string) *tea.Cursor {
	x := c.put(0, 0, prompt, m.theme.accent)
	field := c.window(rect{x, 0, c.w - x, 1})
	before := ansi.StringWidth(string(e.text[:e.at]))
	hidden := max(before-field.w+2, 0)
	field.put(-hidden, 0, e.String(), style{})
	return tea.NewCursor(field.x+before-hidden, field.y)
}
