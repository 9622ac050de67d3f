package shell

import (
	"fmt"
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

// Table lines up rows under headings, with gdb's asterisk on the row in focus.
type Table struct {
	headings []string
	rows     []tableRow
}

type tableRow struct {
	cells   []Cell
	current bool
	link    string
}

// NewTable returns an empty table.
func NewTable(headings ...string) *Table { return &Table{headings: headings} }

// Row adds a row, with one cell for each heading.
func (t *Table) Row(current bool, link string, cells ...Cell) {
	t.rows = append(t.rows, tableRow{cells, current, link})
}

// Print writes the table. A column that is empty in every row is left out.
func (t *Table) Print(c *Call) {
	widths := make([]int, len(t.headings))
	for _, row := range t.rows {
		for i, cell := range row.cells {
			widths[i] = max(widths[i], Width(cell...))
		}
	}
	head := tableRow{cells: make([]Cell, len(t.headings))}
	for i, heading := range t.headings {
		head.cells[i] = Cell{Heading.Text(heading)}
		if widths[i] > 0 {
			widths[i] = max(widths[i], len(heading))
		}
	}
	c.Line(head.line(widths))
	for _, row := range t.rows {
		c.Line(row.line(widths))
	}
}

func (r tableRow) line(widths []int) Line {
	line := Line{Spans: []Span{spaces(2)}, Link: r.link}
	if r.current {
		line.Spans[0], line.Marks = Span{"* ", Notice}, Current
	}
	pad := 0
	for i, cell := range r.cells {
		if widths[i] == 0 {
			continue
		}
		line.Add(spaces(pad))
		line.Add(cell...)
		pad = widths[i] - Width(cell...) + 2
	}
	return line
}

// cell returns a cell of one span.
func (r Role) cell(text string) Cell { return Cell{r.Text(text)} }

func (r Role) cellf(format string, args ...any) Cell { return Cell{r.Textf(format, args...)} }

// wrap breaks text between words into lines of at most width cells.
func wrap(text string, width int) []string {
	return strings.Split(ansi.Wordwrap(text, width, ""), "\n")
}

// StateRole returns how the name of a wave's state is shown.
func StateRole(s session.State) Role { return [...]Role{Plain, Keyword, Name, Notice, Bad}[s] }
