package screen

import (
	"gpudbg/internal/debug/session"
	"gpudbg/internal/debug/shell"
)

// theme is the look of each kind of thing. None is told by colour alone: each has
// a mark or a glyph too.
type theme struct {
	roles [shell.Good + 1]style
	// accent is the frame and title of the active pane, and keys in help.
	border, accent, bar, badge style
	// The rest lie under or over text.
	cursor, current, guilty, changed, match, alarm style
}

type palette struct {
	grey, border, red, amber, green, teal, blue, violet, orange colour
	paper, bar, cursor, current, guilty                         colour
}

func (p palette) theme() *theme {
	rgb := func(c colour) colour { return c | direct }
	return &theme{
		roles: [...]style{
			shell.Faint: {fg: rgb(p.grey)}, shell.Heading: {attrs: bold}, shell.Function: {fg: rgb(p.blue)},
			shell.Path: {fg: rgb(p.green)}, shell.Name: {fg: rgb(p.teal)}, shell.Addr: {fg: rgb(p.grey)},
			shell.Number: {fg: rgb(p.orange)}, shell.Keyword: {fg: rgb(p.violet)}, shell.Literal: {fg: rgb(p.green)},
			shell.Bad: {fg: rgb(p.red), attrs: bold}, shell.Notice: {fg: rgb(p.amber)}, shell.Good: {fg: rgb(p.green)},
		},
		border: style{fg: rgb(p.border)}, accent: style{fg: rgb(p.blue)}, bar: style{bg: rgb(p.bar)},
		badge:  style{rgb(p.paper), rgb(p.blue), bold},
		cursor: style{bg: rgb(p.cursor)}, current: style{bg: rgb(p.current)}, guilty: style{bg: rgb(p.guilty)},
		changed: style{fg: rgb(p.amber), attrs: bold | underline}, match: style{fg: rgb(p.paper), bg: rgb(p.amber)},
		alarm: style{rgb(p.paper), rgb(p.red), bold},
	}
}

var (
	darkPalette = palette{
		grey: 0x8a93a6, border: 0x444c5e, red: 0xff6b73, amber: 0xe8c06a, green: 0x93d183, teal: 0x63cdd0, blue: 0x79b0ff,
		violet: 0xc49bf2, orange: 0xf2a576, paper: 0x14171f, bar: 0x262b38, cursor: 0x2f3d5c, current: 0x38352a, guilty: 0x54202a,
	}
	lightPalette = palette{
		grey: 0x667085, border: 0xb4bbc8, red: 0xc4162a, amber: 0x8f5c00, green: 0x1f7a35, teal: 0x00727c, blue: 0x1759c4,
		violet: 0x7d3cc0, orange: 0xa84a0c, paper: 0xffffff, bar: 0xe7eaf0, cursor: 0xd3e2fb, current: 0xfcf3cf, guilty: 0xffdcdc,
	}
)

// basicTheme is for a terminal that has few colours or does not tell its
// background. It uses the terminal's own colours, and none behind text.
func basicTheme() *theme {
	const red, green, yellow, blue, magenta, cyan = indexed | 1, indexed | 2, indexed | 3, indexed | 4, indexed | 5, indexed | 6
	return &theme{
		roles: [...]style{
			shell.Faint: {attrs: faint}, shell.Heading: {attrs: bold}, shell.Function: {fg: blue, attrs: bold}, shell.Path: {fg: green},
			shell.Name: {fg: cyan}, shell.Addr: {attrs: faint}, shell.Keyword: {fg: magenta}, shell.Literal: {fg: green},
			shell.Bad: {fg: red, attrs: bold}, shell.Notice: {fg: yellow}, shell.Good: {fg: green},
		},
		border: style{attrs: faint}, accent: style{fg: cyan, attrs: bold}, badge: style{attrs: reverse | bold},
		cursor: style{attrs: reverse}, current: style{attrs: bold}, guilty: style{fg: red, attrs: bold},
		changed: style{fg: yellow, attrs: bold | underline}, match: style{attrs: underline | bold},
		alarm: style{fg: red, attrs: reverse | bold},
	}
}

// themeNamed returns the theme that $GPUDBG_THEME asks for, or nil.
func themeNamed(name string) *theme {
	switch name {
	case "dark":
		return darkPalette.theme()
	case "light":
		return lightPalette.theme()
	case "basic":
		return basicTheme()
	}
	return nil
}

// spans draws styled text, and returns the column after it.
func (t *theme) spans(c canvas, x, y int, spans ...shell.Span) int {
	for _, span := range spans {
		x = c.put(x, y, span.Text, t.roles[span.Role])
	}
	return x
}

// glyph returns the sign of a wave's state.
func glyph(state session.State) shell.Span {
	return shell.Span{Text: [...]string{"▪", "○", "□", "◆", "✗"}[state], Role: [...]shell.Role{shell.Good, shell.Keyword, shell.Name, shell.Notice, shell.Bad}[state]}
}
