package screen

import (
	"strconv"
	"unicode/utf8"

	"github.com/charmbracelet/x/ansi"
)

// colour is the terminal's default (zero), one of its sixteen, or red, green and blue.
type colour uint32

const (
	indexed colour = 1 << 24
	direct  colour = 2 << 24
)

type attributes uint8

const (
	bold attributes = 1 << iota
	faint
	underline
	reverse
)

type style struct {
	fg, bg colour
	attrs  attributes
}

// with lays another style over s.
func (s style) with(top style) style {
	if top.fg != 0 {
		s.fg = top.fg
	}
	if top.bg != 0 {
		s.bg = top.bg
	}
	s.attrs |= top.attrs
	return s
}

func (s style) appendSGR(out []byte) []byte {
	out = append(out, "\x1b[0"...)
	for bit, code := range [...]string{";1", ";2", ";4", ";7"} {
		if s.attrs&(1<<bit) != 0 {
			out = append(out, code...)
		}
	}
	return append(s.bg.appendSGR(s.fg.appendSGR(out, 30), 40), 'm')
}

func (c colour) appendSGR(out []byte, base int) []byte {
	var numbers []int
	switch {
	case c&direct != 0:
		numbers = []int{base + 8, 2, int(c >> 16 & 0xff), int(c >> 8 & 0xff), int(c & 0xff)}
	case c&indexed != 0:
		numbers = []int{base + int(c&7)}
	}
	for _, n := range numbers {
		out = strconv.AppendInt(append(out, ';'), int64(n), 10)
	}
	return out
}

// cell is one column of one row. Its width is 0 where a wide character covers it.
type cell struct {
	text  string
	width int8
	style style
}

var blank = cell{text: " ", width: 1}

type rect struct{ x, y, w, h int }

func (r rect) contains(x, y int) bool { return r.x <= x && x < r.x+r.w && r.y <= y && y < r.y+r.h }

func (r rect) inset(dx, dy int) rect {
	return rect{r.x + dx, r.y + dy, max(r.w-2*dx, 0), max(r.h-2*dy, 0)}
}

// canvas is a window onto a grid of cells. What is drawn outside it is dropped.
// With ultraviolet's buffer and styles in its place, a key takes 1.8 times the CPU.
type canvas struct {
	cells  []cell
	stride int
	rect
}

// reset makes c a blank grid, in the memory that it has if that is enough.
func (c *canvas) reset(w, h int) {
	if cap(c.cells) < w*h {
		c.cells = make([]cell, w*h)
	}
	c.cells, c.stride, c.rect = c.cells[:w*h], w, rect{0, 0, w, h}
	c.clear()
}

// window returns the part of c at r.
func (c canvas) window(r rect) canvas {
	x, y := min(max(r.x, 0), c.w), min(max(r.y, 0), c.h)
	c.rect = rect{c.x + x, c.y + y, max(min(r.w, c.w-x), 0), max(min(r.h, c.h-y), 0)}
	return c
}

func (c canvas) row(y int) []cell {
	if y < 0 || y >= c.h {
		return nil
	}
	start := (c.y+y)*c.stride + c.x
	return c.cells[start : start+c.w]
}

func (c canvas) clear() {
	for y := range c.h {
		row := c.row(y)
		for x := range row {
			row[x] = blank
		}
	}
}

// put draws text from column x, and returns the column after it. Text that
// runs past the edge ends in an ellipsis.
func (c canvas) put(x, y int, text string, s style) int {
	row := c.row(y)
	for text != "" {
		cluster, width := text[:1], 1
		if text[0] >= utf8.RuneSelf || len(text) > 1 && text[1] >= utf8.RuneSelf {
			cluster, width = ansi.FirstGraphemeCluster(text, ansi.WcWidth)
		}
		text = text[max(len(cluster), 1):]
		switch {
		case x+width > len(row):
			if last := len(row) - 1; last >= 0 && cluster != " " {
				row[last] = cell{"…", 1, row[last].style}
				return x + width
			}
		case x >= 0 && width > 0:
			row[x] = cell{cluster, int8(width), row[x].style.with(s)}
			for i := 1; i < width; i++ {
				row[x+i] = cell{style: row[x].style}
			}
		}
		x += width
	}
	return x
}

// tint lays a style over width cells.
func (c canvas) tint(x, y, width int, s style) {
	row := c.row(y)
	for i := max(x, 0); i < min(x+width, len(row)); i++ {
		row[i].style = row[i].style.with(s)
		// Reversed text in many colours would be a patchwork.
		if s.attrs&reverse != 0 && s.fg == 0 {
			row[i].style.fg, row[i].style.attrs = 0, row[i].style.attrs&^faint
		}
	}
}

func (c canvas) String() string {
	out := make([]byte, 0, 3*len(c.cells))
	for y := range c.h {
		row, current := c.row(y), style{}
		for x := 0; x < len(row); x++ {
			next := row[x]
			// Half of a wide character may have been drawn over.
			if end := x + int(next.width); next.width == 0 || next.width > 1 && (end > len(row) || row[end-1].width != 0) {
				next.text, next.width = " ", 1
			}
			if next.style != current {
				current, out = next.style, next.style.appendSGR(out)
			}
			out = append(out, next.text...)
			x += int(next.width) - 1
		}
		if out = append(out, "\x1b[m"...); y < c.h-1 {
			out = append(out, '\n')
		}
	}
	return string(out)
}
