package screen

import (
	"context"
	"slices"
	"strings"

	"gpudbg/internal/base/terminal"
	"gpudbg/internal/debug/session"
	"gpudbg/internal/debug/shell"
	"gpudbg/internal/diagnose"
	"gpudbg/wave"
)

// banner is the verdict at the top of the screen.
type banner struct {
	contents
	loader loader[*session.Target]
}

type contents struct {
	target *session.Target
	census *session.Census
	// facts go in the title bar.
	facts string
	// badge names the kind of trouble, and alarm is true if it is a fault.
	badge   string
	alarm   bool
	summary []shell.Span
	details []shell.Span
}

func (b *banner) sync(m *model) {
	view, live, absent := m.view, m.live, m.console.absent
	if view.Target == nil {
		b.contents, b.loader.loaded = describe(view, live, absent), false
		return
	}
	b.loader.need(m, view.Target, func(context.Context) change {
		described := describe(view, live, absent)
		return func(*model) { b.contents = described }
	})
}

func describe(v session.View, live bool, absent string) contents {
	if v.Target == nil {
		return contents{badge: "no process", summary: []shell.Span{shell.Plain.Text(absent)}}
	}
	c := contents{target: v.Target, census: v.Census()}
	var archs []string
	for _, agent := range v.Snapshot.Agents {
		archs = append(archs, string(agent.Arch))
	}
	c.facts = strings.Join(slices.Compact(slices.Sorted(slices.Values(archs))), "+")
	if len(archs) > 1 {
		c.facts = terminal.Count(len(archs), c.facts+" GPU")
	}
	c.facts += " · " + terminal.Count(len(v.Snapshot.Waves), v.Terms().Wave)

	if live && c.census.Counts[session.StateFaulted] == 0 {
		c.badge, c.summary = "stopped", []shell.Span{shell.Plain.Textf("There are no %ss on the GPU.", v.Terms().Wave)}
		if w := v.Wave; w != nil {
			frame := v.SelectedFrame()
			c.summary = []shell.Span{shell.Heading.Textf("%s %d", v.Terms().Wave, w.ID), shell.Plain.Text(" in "), shell.Function.Text(frame.Function)}
			if frame.Position() != "" {
				c.summary = append(c.summary, shell.Plain.Text(" at "), shell.Path.Text(frame.Position()))
			}
			if w.Reasons() != 0 {
				c.badge = strings.ReplaceAll(w.Reasons().String(), "_", " ")
			}
		}
		return c
	}
	verdict := v.Verdict()
	c.badge, c.alarm = strings.ReplaceAll(string(verdict.Fault), "_", " "), verdict.Fault != wave.NoFault && verdict.Fault != wave.UnknownFault
	if verdict.Fault == wave.NoFault {
		c.badge = "no fault"
	}
	c.summary, c.details = []shell.Span{shell.Heading.Text(verdict.Summary)}, details(verdict, v.Terms())
	return c
}

// details lists the verdict's facts, with its confidence first so that no narrow screen cuts it off.
func details(verdict *diagnose.Verdict, terms wave.Terms) []shell.Span {
	sure := shell.Notice
	if verdict.Confidence == diagnose.Certain {
		sure = shell.Good
	}
	spans := []shell.Span{sure.Text(string(verdict.Confidence))}
	add := func(name string, role shell.Role, value string) {
		if value != "" {
			spans = append(spans, shell.Faint.Text(strings.TrimRight(" · "+name, " ")+" "), role.Text(value))
		}
	}
	if len(verdict.FaultingLanes) == 1 {
		add("lane", shell.Bad, terminal.Ranges(verdict.FaultingLanes))
	} else {
		add("lanes", shell.Bad, terminal.Ranges(verdict.FaultingLanes))
	}
	if verdict.FaultAddress.Known {
		add("address", shell.Bad, verdict.FaultAddress.String())
	}
	if origin := verdict.Origin; origin != nil && origin.Traced {
		add("from", shell.Name, origin.Argument)
	}
	if verdict.Workgroup.Known {
		add(terms.Workgroup, shell.Plain, verdict.Workgroup.String())
	}
	add("kernel", shell.Function, string(verdict.Kernel))
	add("", shell.Plain, string(verdict.Instruction))
	return spans
}

func (b *banner) lines(width int) [][]shell.Span {
	lines := wrapSpans(b.summary, width-len(b.badge)-4)
	if len(lines) > 2 {
		// The rest runs off the edge, where it ends in an ellipsis.
		lines = [][]shell.Span{lines[0], slices.Concat(lines[1:]...)}
	}
	return lines
}

func (m *model) bannerHeight() int {
	height := len(m.banner.lines(m.width))
	if len(m.banner.details) > 0 {
		height++
	}
	return height
}

func (b *banner) draw(m *model, c canvas) {
	badge, text := m.theme.badge, b.badge
	if b.alarm {
		badge = m.theme.alarm
	}
	if m.live && m.console.slow() {
		m.theme.spans(c, c.put(0, 0, " RUNNING ", m.theme.match)+1, 0, shell.Heading.Text(m.console.running))
		return
	}
	x := c.put(0, 0, " "+strings.ToUpper(text)+" ", badge) + 1
	lines := b.lines(c.w)
	for y, line := range lines {
		m.theme.spans(c, x, y, line...)
	}
	if x+shell.Width(b.details...) > c.w {
		x = 1
	}
	// After the confidence come pairs of name and value, which are shown whole or not at all.
	details := b.details
	for len(details) > 3 && x+shell.Width(details...) > c.w {
		details = details[:len(details)-2]
	}
	m.theme.spans(c, x, len(lines), details...)
}
