package screen

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	tea "charm.land/bubbletea/v2"

	"gpudbg/internal/base/cli"
	"gpudbg/internal/base/terminal"
	"gpudbg/internal/debug/session"
	"gpudbg/internal/debug/shell"
)

const (
	// scrollback is the lines that the console keeps.
	scrollback = 5000
	// tickInterval is how often a running command's output is fetched.
	tickInterval = 120 * time.Millisecond
)

// console is the prompt inside the TUI, and the queue of all that uses the session.
type console struct {
	open  bool
	lines []shell.Line
	// back is how many rows it is scrolled from the end, and links are those of the rows shown.
	back  int
	links []string

	line    editor
	history *shell.History
	// recalled counts back through the history; draft is the line that was there before.
	recalled int
	draft    string

	queue []job
	// running names the job that has the session, and cancel is nil if none has.
	running string
	cancel  context.CancelFunc
	ticks   int
	output  *outbox
	// absent is the session's, as of the last command.
	absent string
}

// job is work that needs the session to itself.
type job struct {
	name string
	work func(ctx context.Context, view session.View, emit func(shell.Line)) change
}

// outbox carries a running command's lines to the goroutine that draws.
type outbox struct {
	sync.Mutex
	lines []shell.Line
}

func (o *outbox) print(line shell.Line) {
	o.Lock()
	defer o.Unlock()
	o.lines = keepLast(append(o.lines, line))
}

func (o *outbox) take() []shell.Line {
	o.Lock()
	defer o.Unlock()
	lines := o.lines
	o.lines = nil
	return lines
}

func keepLast(lines []shell.Line) []shell.Line {
	if len(lines) < 2*scrollback {
		return lines
	}
	lines = slices.Delete(lines, 1, len(lines)-scrollback)
	lines[0] = shell.NewLine(shell.Faint.Text("(earlier lines are not kept)"))
	return lines
}

func (c *console) add(lines ...shell.Line) { c.lines = keepLast(append(c.lines, lines...)) }

func (c *console) busy() bool { return c.cancel != nil }

// slow reports whether a job has run for long enough to be worth showing.
func (c *console) slow() bool { return c.busy() && c.ticks > 0 }

func (m *model) enqueue(j job) {
	if m.console.queue = append(m.console.queue, j); !m.console.busy() {
		m.startJob()
	}
}

func (m *model) startJob() {
	c := &m.console
	if len(c.queue) == 0 {
		return
	}
	j, view, output := c.queue[0], m.view, &outbox{}
	ctx, cancel := context.WithCancel(m.ctx)
	c.queue, c.running, c.cancel, c.ticks, c.output = c.queue[1:], j.name, cancel, 0, output
	m.background(func(context.Context) change {
		finish := j.work(ctx, view, output.print)
		return func(m *model) {
			cancel()
			c.add(output.take()...)
			c.cancel, c.output = nil, nil
			finish(m)
			m.startJob()
		}
	})
	m.tick(output)
}

func (m *model) tick(output *outbox) {
	m.pending = append(m.pending, tea.Tick(tickInterval, func(time.Time) tea.Msg {
		return change(func(m *model) {
			if c := &m.console; c.output == output {
				c.ticks++
				c.add(output.take()...)
				m.tick(output)
			}
		})
	}))
}

// execute runs a command as if it had been typed.
func (m *model) execute(line string) {
	sh, width := m.sh, max(m.width-4, 60)
	m.enqueue(job{line, func(ctx context.Context, before session.View, emit func(shell.Line)) change {
		sh.View = before
		sh.Width = min(width, 100)
		typed := sh.Typed(line)
		emit(shell.NewLine(shell.Faint.Text(sh.Prompt()), shell.Heading.Text(typed)))
		var first shell.Line
		result, err := sh.Execute(ctx, typed, func(l shell.Line) {
			if emit(l); len(first.Spans) == 0 {
				first = l
			}
		})
		after, warnings, absent := sh.View, sh.NewWarnings(), sh.Absent
		if after.Target != nil && after.Target != before.Target && after.Census().Counts[session.StateFaulted] > 0 {
			after.Verdict() // Moving the focus asks for it, and must not wait.
		}
		return func(m *model) {
			// The banner tells of a new stop, which leaves the footer to the keys.
			if m.console.absent = absent; after.Target == before.Target {
				m.status = first
			}
			m.console.open = m.console.open || after.Target == nil && len(m.console.queue) == 0
			m.adopt(before, after)
			m.follow(result)
			m.warn(warnings)
			m.report(err)
		}
	}})
}

// adopt takes the session's view, unless only the user has moved the focus meanwhile.
func (m *model) adopt(before, after session.View) {
	m.commands++
	if after.Target != before.Target || after.Wave != before.Wave || after.Host != before.Host || after.Lane != before.Lane || after.Frame != before.Frame {
		m.view = after
	}
	m.view.Settings = after.Settings
}

// follow shows a command's answer in the pane that is made for it.
func (m *model) follow(result any) {
	switch result := result.(type) {
	case shell.MemoryJSON:
		m.memory.show(result.Letters, result.Start())
	case shell.ListJSON:
		m.source.show(result.File, result.Lines[len(result.Lines)/2].Line)
	}
}

// open acts on a line's link.
func (m *model) open(link string) {
	switch word, _, _ := strings.Cut(link, " "); {
	case link == "":
		return
	case strings.HasPrefix(word, "x/"):
		m.reveal(memoryID)
	case word == "list":
		m.reveal(sourceID)
	}
	m.execute(link)
}

func (m *model) warn(warnings []string) {
	for _, warning := range warnings {
		m.status = shell.NewLine(shell.Notice.Text("warning: "), shell.Plain.Text(warning))
		m.console.add(m.status)
	}
}

func (m *model) report(err error) {
	status, exits := errors.AsType[cli.ExitStatus](err)
	switch {
	case exits:
		m.exit = status
		fallthrough
	case errors.Is(err, shell.ErrQuit):
		m.console.queue, m.pending = nil, append(m.pending, tea.Quit)
	case err != nil:
		m.status = shell.NewLine(shell.Bad.Text("error: "), shell.Plain.Text(err.Error()))
		m.console.add(m.status)
	}
}

// interrupt is Ctrl-C. It stops what is going on, and never quits.
func (m *model) interrupt() {
	switch c := &m.console; {
	case c.busy():
		c.queue = nil
		c.cancel()
	case m.overlay != nil || m.search != nil:
		m.overlay, m.search = nil, nil
	case c.open && len(c.line.text) > 0:
		c.line.set("")
	default:
		c.open = false
		m.notify("Nothing is running. Press q to quit.")
	}
}

func (m *model) consoleKey(msg tea.KeyPressMsg) {
	c, page := &m.console, max(m.consoleArea().h-4, 1)
	switch key := msg.String(); {
	case key == "esc", key == "ctrl+d" && len(c.line.text) == 0:
		c.open = false
	case key == "enter":
		line := c.line.String()
		c.history.Add(line)
		c.line, c.recalled, c.back = editor{}, 0, 0
		m.execute(line)
	case key == "up" || key == "ctrl+p":
		c.recall(1)
	case key == "down" || key == "ctrl+n":
		c.recall(-1)
	case key == "pgup":
		c.back += page
	case key == "pgdown":
		c.back = max(c.back-page, 0)
	case key == "tab":
		m.complete()
	default:
		c.line.key(msg)
	}
}

func (c *console) recall(by int) {
	if c.recalled == 0 {
		c.draft = c.line.String()
	}
	lines := c.history.Lines
	if c.recalled = max(0, min(c.recalled+by, len(lines))); c.recalled == 0 {
		c.line.set(c.draft)
	} else {
		c.line.set(lines[len(lines)-c.recalled])
	}
}

func (m *model) complete() {
	c, sh := &m.console, m.sh
	if c.busy() {
		return
	}
	typed := string(c.line.text[:c.line.at])
	m.enqueue(job{"completing", func(_ context.Context, view session.View, _ func(shell.Line)) change {
		head, words := sh.Complete(view, typed)
		return func(*model) {
			if len(words) == 0 || string(c.line.text[:c.line.at]) != typed {
				return
			}
			common := words[0]
			for !strings.HasPrefix(words[len(words)-1], common) {
				common = common[:len(common)-1]
			}
			if len(words) == 1 && !strings.ContainsAny(common[len(common)-1:], "#:") {
				common += " "
			}
			if more := strings.TrimPrefix(head+strings.ToValidUTF8(common, ""), typed); more != "" {
				c.line.insert(more)
			} else {
				const most = 200
				c.add(shell.NewLine(shell.Name.Text(strings.Join(words[:min(len(words), most)], "  "))))
				if len(words) > most {
					c.add(shell.NewLine(shell.Faint.Text("… and " + terminal.Number(len(words)-most) + " more")))
				}
			}
		}
	}})
}

// consoleArea is the lower part of the body, or all of one that is small or has nothing else to show.
func (m *model) consoleArea() rect {
	body := m.body()
	if body.h < 16 || m.view.Target == nil {
		return body
	}
	_, lower := body.cutTop(body.h - max(body.h*2/5, 11))
	return lower
}

func (c *console) draw(m *model, area canvas) *tea.Cursor {
	m.frame(area, m.overlay == nil)
	label(area, 1, 0, " Prompt ", m.theme.badge)
	inner := area.window(rect{2, 1, area.w - 4, area.h - 2})
	height := max(inner.h-1, 0)

	// Rows are gathered from the end, so that the cost is that of what is shown.
	var rows []shell.Line
	for i := len(c.lines) - 1; i >= 0 && len(rows) < c.back+height; i-- {
		for _, spans := range slices.Backward(wrapSpans(c.lines[i].Spans, inner.w)) {
			rows = append(rows, shell.Line{Spans: spans, Link: c.lines[i].Link})
		}
	}
	c.back = max(0, min(c.back, len(rows)-height))
	rows = rows[c.back:min(c.back+height, len(rows))]
	slices.Reverse(rows)
	c.links = c.links[:0]
	for y, row := range rows {
		m.theme.spans(inner, 0, y, row.Spans...)
		c.links = append(c.links, row.Link)
	}
	if c.back > 0 {
		m.caption(area, 0, terminal.Count(c.back, "more row")+" below")
	}
	return c.line.draw(m, inner.window(rect{0, len(rows), inner.w, 1}), m.sh.Prompt())
}

func (c *console) click(m *model, row int) {
	if 0 <= row && row < len(c.links) {
		m.open(c.links[row])
	}
}
