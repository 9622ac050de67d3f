package shell

import (
	"fmt"
	"slices"
	"strings"

	"github.com/charmbracelet/x/ansi"

	"gpudbg/internal/base/terminal"
	"gpudbg/internal/debug/session"
)

// Role says what a piece of text is. The prompt and the TUI each choose its look.
type Role uint8

// The roles.
const (
	Plain Role = iota
	Faint
	Heading
	Function
	Path
	Name
	Addr
	Number
	Keyword
	Literal
	Bad
	Notice
	Good
)

// Span is text with one role. It holds no control characters.
type Span struct {
	Text string
	Role Role
}

// Text returns a span of text that may have come from a dump.
func (r Role) Text(text string) Span { return Span{terminal.Clean(text), r} }

// Textf is Text with a format.
func (r Role) Textf(format string, args ...any) Span { return r.Text(fmt.Sprintf(format, args...)) }

// Mark singles out a line of a listing.
type Mark uint8

// The marks. A line may have several.
const (
	// Current is where the frame in focus stands, or the row that is in focus.
	Current Mark = 1 << iota
	// Guilty is the instruction that the verdict blames, or its source line.
	Guilty
	// Breakpoint is a place where a live process will stop.
	Breakpoint
)

// Line is one line of a command's output.
type Line struct {
	Spans []Span
	Marks Mark
	// Link is the command that looks closer at what the line shows, if there is one.
	Link string
}

// NewLine returns a line of the spans.
func NewLine(spans ...Span) Line { return Line{Spans: spans} }

// Add appends spans to the line.
func (l *Line) Add(spans ...Span) { l.Spans = append(l.Spans, spans...) }

func (l Line) String() string {
	var text strings.Builder
	for _, span := range l.Spans {
		text.WriteString(span.Text)
	}
	return strings.TrimRight(text.String(), " ")
}

// Width returns the number of terminal cells that the spans take.
func Width(spans ...Span) int {
	width := 0
	for _, span := range spans {
		width += ansi.StringWidth(span.Text)
	}
	return width
}

func spaces(n int) Span { return Span{Text: strings.Repeat(" ", max(n, 0))} }

// Cell is the text in one column of a table's row.
type Cell []Span

// cell returns a cell of one span.
func (r Role) cell(text string) Cell { return Cell{r.Text(text)} }

func (r Role) cellf(format string, args ...any) Cell { return Cell{r.Textf(format, args...)} }

// StateRole returns how the name of a wave's state is shown.
func StateRole(s session.State) Role { return [...]Role{Plain, Keyword, Name, Notice, Bad}[s] }

// Table lines up rows under headings, with gdb's asterisk on the row in focus.
type Table struct {
	// rows starts with the headings, and lines has the start of each row.
	rows  [][]Cell
	lines []Line
}

// NewTable returns an empty table.
func NewTable(headings ...string) *Table {
	t, cells := &Table{}, make([]Cell, len(headings))
	for i, heading := range headings {
		cells[i] = Heading.cell(heading)
	}
	t.Row(false, "", cells...)
	return t
}

// Row adds a row, with one cell for each heading.
func (t *Table) Row(current bool, link string, cells ...Cell) {
	line := Line{Spans: []Span{spaces(2)}, Link: link}
	if current {
		line.Spans[0], line.Marks = Span{"* ", Notice}, Current
	}
	t.rows, t.lines = append(t.rows, cells), append(t.lines, line)
}

// PrintOr writes the table, or a sentence if it has no rows.
func (t *Table) PrintOr(c *Call, none string) {
	if len(t.rows) == 1 {
		c.Printf("%s", none)
	} else {
		t.Print(c)
	}
}

// Print writes the table. A column that is empty in every row is left out.
func (t *Table) Print(c *Call) {
	for i := range t.rows[0] {
		if !slices.ContainsFunc(t.rows[1:], func(row []Cell) bool { return Width(row[i]...) > 0 }) {
			t.rows[0][i] = nil
		}
	}
	for n, padding := range terminal.Padding(t.rows, func(cell Cell) int { return Width(cell...) }) {
		line := t.lines[n]
		for i, cell := range t.rows[n] {
			line.Add(cell...)
			line.Add(spaces(padding[i]))
		}
		c.Line(line)
	}
}
