package report

import (
	"cmp"
	"strings"
	"unicode/utf8"

	"gpudbg/internal/base/terminal"
)

const (
	narrowest = 60
	widest    = 100
	// margin is the width of the column of headings.
	margin = 13
)

// page lays text out in two columns: headings, and what stands under each.
// Every string passes through it, so this is where untrusted text is cleaned.
type page struct {
	strings.Builder
	palette terminal.Palette
	width   int
	// heading is printed beside the next line.
	heading string
}

// style colours a line after it has been measured.
type style func(string) string

func plain(s string) string { return s }

func newPage(options Options) *page {
	return &page{palette: options.Palette, width: min(max(cmp.Or(options.Width, widest), narrowest), widest)}
}

// room is the width beside the headings.
func (p *page) room() int { return p.width - margin }

// banner writes a paragraph across the whole page.
func (p *page) banner(text string, look style) {
	for _, line := range wrap(terminal.Clean(text), p.width, "") {
		p.WriteString(look(line) + "\n")
	}
}

// section starts a heading, which appears only if something is written under it.
func (p *page) section(heading string) { p.heading = heading }

// say writes a paragraph under the heading.
func (p *page) say(text string, look style) { p.item(text, "", look) }

// item is say with the lines after the first indented.
func (p *page) item(text, indent string, look style) {
	if text == "" {
		return
	}
	for _, line := range wrap(terminal.Clean(text), p.room(), indent) {
		if p.heading != "" {
			p.WriteString(p.palette.Strong(p.heading))
		}
		p.WriteString(strings.Repeat(" ", margin-len(p.heading)) + look(line) + "\n")
		p.heading = ""
	}
}

// wrap breaks text at spaces, and inside a word only if it is wider than a line.
func wrap(text string, width int, indent string) []string {
	var lines []string
	for rest := []rune(strings.TrimRight(text, " ")); ; {
		prefix := ""
		if lines != nil {
			prefix = indent
		}
		room := max(width-len(prefix), 1)
		if len(rest) <= room {
			return append(lines, prefix+string(rest))
		}
		cut := room
		for cut > 0 && rest[cut] != ' ' {
			cut--
		}
		if cut == 0 {
			cut = room
		}
		lines = append(lines, strings.TrimRight(prefix+string(rest[:cut]), " "))
		for rest = rest[cut:]; rest[0] == ' '; {
			rest = rest[1:]
		}
	}
}

// clip cuts text off at a width.
func clip(text string, width int) string {
	if utf8.RuneCountInString(text) <= width {
		return text
	}
	return string([]rune(text)[:max(width-1, 0)]) + "…"
}

// table writes rows with their columns aligned. The last column wraps.
func (p *page) table(rows [][]string, look func(row int) style) {
	var widths []int
	for _, row := range rows {
		for i := range row {
			row[i] = terminal.Clean(row[i])
			if i == len(widths) {
				widths = append(widths, 0)
			}
			if i < len(row)-1 {
				widths[i] = max(widths[i], utf8.RuneCountInString(row[i]))
			}
		}
	}
	for n, row := range rows {
		var line strings.Builder
		for i, cell := range row {
			line.WriteString(cell)
			if i < len(row)-1 && widths[i] > 0 {
				line.WriteString(strings.Repeat(" ", widths[i]+2-utf8.RuneCountInString(cell)))
			}
		}
		p.item(line.String(), "    ", look(n))
	}
}
