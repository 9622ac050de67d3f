package main

import (
	"cmp"
	"fmt"
	"html"
	"strconv"
	"strings"
	"unicode/utf8"
)

// look is a cell's colours, as SVG writes them, and its attributes.
type look struct {
	fg, bg          string
	bold, underline bool
}

type cell struct {
	char rune
	look
}

// parse reads what tmux captured. It knows the codes that the TUI's full-colour themes use.
func parse(screen string) [][]cell {
	var rows [][]cell
	var now look
	for line := range strings.Lines(screen) {
		var row []cell
		for line = strings.TrimSuffix(line, "\n"); line != ""; {
			if rest, ok := strings.CutPrefix(line, "\x1b["); ok {
				var codes string
				codes, line, _ = strings.Cut(rest, "m")
				now = now.apply(strings.Split(codes, ";"))
				continue
			}
			char, size := utf8.DecodeRuneInString(line)
			row, line = append(row, cell{char, now}), line[size:]
		}
		rows = append(rows, row)
	}
	return rows
}

func (l look) apply(codes []string) look {
	for ; len(codes) > 0; codes = codes[1:] {
		switch code := codes[0]; {
		case code == "" || code == "0":
			l = look{}
		case code == "1":
			l.bold = true
		case code == "4":
			l.underline = true
		case code == "39":
			l.fg = ""
		case code == "49":
			l.bg = ""
		case (code == "38" || code == "48") && len(codes) >= 5:
			colour := "rgb(" + strings.Join(codes[2:5], ",") + ")"
			if codes = codes[4:]; code == "38" {
				l.fg = colour
			} else {
				l.bg = colour
			}
		}
	}
	return l
}

const cellWidth, cellHeight, margin = 8, 16, 10

// boxes are drawn as paths from a cell's middle, because fonts leave gaps between rows.
var boxes = map[rune]string{
	'─': "m-4 0h8", '│': "m0-8v16", '╭': "m4 0q-4 0-4 4v4", '╮': "m-4 0q4 0 4 4v4", '╰': "m4 0q-4 0-4-4v-4", '╯': "m-4 0q4 0 4-4v-4",
	'━': "m-4 0h8", '┃': "m0-8v16", '┏': "m4 0h-4v8", '┓': "m-4 0h4v8", '┗': "m4 0h-4v-8", '┛': "m-4 0h4v-8",
}

func svg(rows [][]cell) string {
	const paper, ink = "#14171f", "#d5dae5"
	var backs, lines, text strings.Builder
	for y, row := range rows {
		top := margin + y*cellHeight
		for start, end := 0, 0; start < len(row); start = end {
			for end < len(row) && row[end].bg == row[start].bg {
				end++
			}
			if bg := row[start].bg; bg != "" {
				fmt.Fprintf(&backs, `<rect x="%d" y="%d" width="%d" height="%d" fill="%s"/>`+"\n", margin+start*cellWidth, top, (end-start)*cellWidth, cellHeight, bg)
			}
		}
		for start, end := 0, 0; start < len(row); start = end {
			first, left := row[start], margin+start*cellWidth
			if end++; first.char == ' ' {
				continue
			}
			if path, ok := boxes[first.char]; ok {
				for path == boxes['─'] && end < len(row) && row[end] == first {
					end++
				}
				path = strings.Replace(path, "h8", "h"+strconv.Itoa((end-start)*cellWidth), 1)
				weight := 1
				if strings.ContainsRune("━┃┏┓┗┛", first.char) {
					weight = 2
				}
				fmt.Fprintf(&lines, `<path d="M%d %d%s" stroke="%s" stroke-width="%d"/>`, left+cellWidth/2, top+cellHeight/2, path, cmp.Or(first.fg, ink), weight)
				continue
			}
			// Each word is placed by itself, so that any monospaced font lines up.
			word := []rune{first.char}
			for ; first.char < utf8.RuneSelf && end < len(row) && row[end].look == first.look && row[end].char > ' ' && row[end].char < utf8.RuneSelf; end++ {
				word = append(word, row[end].char)
			}
			fmt.Fprintf(&text, `<text x="%d" y="%d"%s>%s</text>`, left, top+cellHeight-4, first.attributes(), html.EscapeString(string(word)))
		}
		text.WriteString("\n")
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" width="%[1]d" height="%[2]d" font-size="13.3" font-family="'DejaVu Sans Mono',Menlo,Consolas,monospace">
<rect width="100%%" height="100%%" rx="8" fill="%s"/>
<g shape-rendering="crispEdges">%s</g>
<g fill="none">%s</g>
<g fill="%s">%s</g>
</svg>
`, width*cellWidth+2*margin, len(rows)*cellHeight+2*margin, paper, &backs, &lines, ink, &text)
}

func (l look) attributes() string {
	text := ""
	if l.fg != "" {
		text += ` fill="` + l.fg + `"`
	}
	if l.bold {
		text += ` font-weight="bold"`
	}
	if l.underline {
		text += ` text-decoration="underline"`
	}
	return text
}
