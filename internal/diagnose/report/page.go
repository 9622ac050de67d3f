package report

import (
	"cmp"
	"strings"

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
	for _, line := range terminal.Wrap(terminal.Clean(text), p.width, "") {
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
	for _, line := range terminal.Wrap(terminal.Clean(text), p.room(), indent) {
		if p.heading != "" {
			p.WriteString(p.palette.Strong(p.heading))
		}
		p.WriteString(strings.Repeat(" ", margin-len(p.heading)) + look(line) + "\n")
		p.heading = ""
	}
}

// table writes rows with their columns aligned. The last column wraps.
func (p *page) table(rows [][]string, look func(row int) style) {
	for n, line := range terminal.Table(rows) {
		p.item(line, "    ", look(n))
	}
}
