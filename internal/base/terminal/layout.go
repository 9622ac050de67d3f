package terminal

import (
	"strings"

	"github.com/charmbracelet/x/ansi"
)

const maxCellBytes = 32

// Wrap breaks clean text at spaces into lines of at most width cells, and inside a word only
// if it is wider than a line. The lines after the first start with indent.
func Wrap(text string, width int, indent string) (lines []string) {
	for prefix, rest := "", strings.TrimRight(text, " "); ; prefix = indent {
		room := max(width-len(prefix), 2)
		head := rest[:min(len(rest), maxCellBytes*room)] // measuring all the rest for each line would be quadratic
		if head == rest && ansi.StringWidth(rest) <= room {
			return append(lines, prefix+rest)
		}
		// ansi.Wrap would also break at hyphens, which spoils flags and commands that are to be copied.
		cut := strings.LastIndexByte(ansi.Truncate(head, room+1, ""), ' ')
		if cut <= 0 {
			cut = max(len(ansi.Truncate(head, room, "")), 1)
		}
		lines, rest = append(lines, strings.TrimRight(prefix+rest[:cut], " ")), strings.TrimLeft(rest[cut:], " ")
	}
}

// Clip cuts text off at a width, with an ellipsis.
func Clip(text string, width int) string { return ansi.Truncate(text, max(width, 1), "…") }

// Padding returns the spaces that must follow each cell to line up rows in columns two apart.
// A row's last cell has none and widens no column, and a column that is empty throughout takes no room.
func Padding[Row ~[]Cell, Cell any](rows []Row, width func(Cell) int) [][]int {
	padding, columns := make([][]int, len(rows)), map[int]int{}
	for n, row := range rows {
		padding[n] = make([]int, len(row))
		for i := range len(row) - 1 {
			if padding[n][i] = width(row[i]); padding[n][i] > 0 {
				columns[i] = max(columns[i], padding[n][i]+2)
			}
		}
	}
	for _, row := range padding {
		for i := range len(row) - 1 {
			row[i] = columns[i] - row[i]
		}
	}
	return padding
}

// Table cleans rows of text, and returns them as lines with their columns aligned.
func Table(rows [][]string) []string {
	lines := make([]string, len(rows))
	for n, padding := range Padding(rows, func(cell string) int { return ansi.StringWidth(Clean(cell)) }) {
		for i, cell := range rows[n] {
			lines[n] += Clean(cell) + strings.Repeat(" ", padding[i])
		}
	}
	return lines
}
