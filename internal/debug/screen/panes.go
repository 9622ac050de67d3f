package screen

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"gpudbg/internal/debug/session"
	"gpudbg/internal/debug/shell"
	"gpudbg/internal/debuginfo/symbols"
)

// commandPane shows what commands print for the focus.
type commandPane struct {
	list
	// look returns the lines, and what the frame says of them.
	look func(ctx context.Context, s *shell.Shell, v session.View) ([]shell.Line, string, error)
	// settle places the cursor in new lines.
	settle  func(p *commandPane, before focus, now focus, lines []shell.Line)
	loader  loader[focus]
	subject string
	// mark is where the cursor was last put, so that it stays with the user until the focus moves.
	mark string
}

func (p *commandPane) caption(*model) string { return p.subject }

func (p *commandPane) forget() { p.mark = "" }

func (p *commandPane) sync(m *model, _ rect) {
	sh, view, now := m.sh, m.view, m.focus()
	p.loader.need(m, now, func(ctx context.Context) change {
		lines, subject, err := p.look(ctx, sh, view)
		return func(*model) {
			p.settle(p, p.loader.key, now, lines)
			cursor := p.cursor
			p.setLines(lines, err)
			p.subject, p.cursor = subject, max(0, min(cursor, p.count-1))
		}
	})
}

// settleOnMark centres the first line with the first of the marks that is there.
func settleOnMark(marks ...shell.Mark) func(*commandPane, focus, focus, []shell.Line) {
	return func(p *commandPane, _, _ focus, lines []shell.Line) {
		current := slices.IndexFunc(lines, func(l shell.Line) bool { return l.Marks&shell.Current != 0 })
		if current < 0 || lines[current].Link == p.mark {
			return
		}
		p.mark = lines[current].Link
		for _, mark := range marks {
			if i := slices.IndexFunc(lines, func(l shell.Line) bool { return l.Marks&mark != 0 }); i >= 0 && i <= current {
				p.cursor, p.centre, p.left = i, true, 0
				return
			}
		}
	}
}

func indent(lines []shell.Line) []shell.Line {
	for i := range lines {
		lines[i].Spans = slices.Insert(lines[i].Spans, 0, shell.Plain.Text(" "))
	}
	return lines
}

// codePane is the disassembly.
type codePane struct{ commandPane }

func newCodePane() *codePane {
	return &codePane{commandPane{
		list:   list{empty: "Disassembling…"},
		settle: settleOnMark(shell.Guilty, shell.Current),
		look: func(ctx context.Context, s *shell.Shell, v session.View) ([]shell.Line, string, error) {
			lines, err := s.Look(ctx, v, 0, "disassemble/c")
			if v.Wave == nil || v.SelectedFrame().Code == nil {
				return lines, "", err
			}
			return lines, symbols.Shorten(v.SelectedFrame().Code.Name, 48), err
		},
	}}
}

func (p *codePane) key(m *model, key string) bool {
	if key == "b" && p.count > 0 {
		line := p.line(p.cursor)
		return m.toggleBreakpoint(strings.TrimPrefix(line.Link, "list "), line.Marks)
	}
	return p.list.key(m, key)
}

func (m *model) toggleBreakpoint(location string, marks shell.Mark) bool {
	command := "break"
	if marks&shell.Breakpoint != 0 {
		command = "clear"
	}
	if m.sh.Lookup(command) == nil || location == "" {
		return false
	}
	m.execute(command + " " + location)
	return true
}

func newStackPane() *commandPane {
	return &commandPane{
		settle: settleOnMark(shell.Current),
		look: func(ctx context.Context, s *shell.Shell, v session.View) ([]shell.Line, string, error) {
			lines, err := s.Look(ctx, v, 0, "backtrace brief")
			for i, line := range lines {
				marker := shell.Plain.Text(" ")
				if line.Marks&shell.Current != 0 {
					marker = shell.Notice.Text("▸")
				}
				lines[i].Spans, lines[i].Marks = slices.Insert(line.Spans, 0, marker), line.Marks&^shell.Guilty
			}
			return lines, "", err
		},
	}
}

func newVariablePane() *commandPane {
	return &commandPane{
		settle: func(p *commandPane, before, now focus, lines []shell.Line) { p.noteChanges(before, now, lines) },
		look: func(ctx context.Context, s *shell.Shell, v session.View) ([]shell.Line, string, error) {
			if v.Wave == nil {
				_, err := s.Look(ctx, v, 0, "info args")
				return nil, "", err
			}
			var all []shell.Line
			frame := v.SelectedFrame()
			section := func(heading, command string) {
				lines, err := s.Look(ctx, v, 0, command)
				if err != nil {
					lines = append(lines, shell.NewLine(shell.Faint.Text(err.Error())))
				}
				all = append(append(all, shell.NewLine(shell.Heading.Text(heading))), indent(lines)...)
			}
			section("Arguments", "info args")
			section("Locals", "info locals")
			if frame.Code != nil && (frame.Inlined || !frame.Code.IsKernel) {
				section("Kernel arguments", "info kernargs")
			}
			return indent(all), fmt.Sprintf("%s · lane %d", symbols.Shorten(cmp.Or(frame.Function, "??"), 32), v.Lane), nil
		},
	}
}

// noteChanges marks what a command changed in the same lane. The marks last until the next change or move.
func (l *list) noteChanges(before, now focus, lines []shell.Line) {
	if !now.follows(before) {
		l.changed = nil
	} else if changed := markChanges(*l, lines); len(changed) > 0 || now.target != before.target {
		l.changed = changed
	}
}
