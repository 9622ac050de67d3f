package shell

import (
	"context"
	"fmt"
	"path"
	"strconv"
	"strings"

	"gpudbg/internal/debug/session"
	"gpudbg/internal/diagnose"
	"gpudbg/wave"
)

func hostCommands() []*Command {
	return []*Command{
		{Name: "info threads", Group: Overview, Usage: "[FILTER]... [by KEY...]", Needs: NeedsSnapshot, Run: infoThreads, Complete: completeFilter,
			Summary: `List the host's threads and then the waves; with a filter it is "info waves"`},
		{Name: "info host", Group: Overview, Needs: NeedsSnapshot, Run: infoHost, Summary: "List the host's threads",
			Help: `They are h1, h2 and so on, the main one first. "thread h1" puts one in focus for "backtrace", "frame", "up", "down"
and "list". Its variables and registers are not known.`},
	}
}

func infoThreads(ctx context.Context, c *Call) error {
	if c.Args == "" || c.Args == "all" {
		if err := infoHost(ctx, c); err == nil {
			c.Print()
		}
	}
	return infoWaves(ctx, c)
}

func infoHost(_ context.Context, c *Call) error {
	threads, err := c.HostThreads()
	if err != nil {
		return err
	}
	table := NewTable("Id", "Thread", "Name", "State", "Where")
	for i, t := range threads {
		state, where := string(t.State), t.Stack.Doing()
		if t.HoldsGIL {
			state = strings.TrimSpace(state + " (GIL)")
		}
		if where == "" && len(t.Stack) > 0 {
			where = t.Stack[0].Label()
		}
		table.Row(c.Host != nil && c.Host.ID == t.ID, fmt.Sprint("thread h", i+1), Plain.cellf("h%d", i+1), Number.cellf("%d", t.ID), Name.cell(string(t.Name)), Plain.cell(state), Plain.cell(where))
	}
	table.Print(c)
	c.Result = threads
	return nil
}

// hostViews returns the threads that a word names: "h2", or "host" for all. It returns none for any other word.
func (c *Call) hostViews(word string) (views []session.View, err error) {
	n, errNumber := strconv.Atoi(strings.TrimPrefix(word, "h"))
	if word != "host" && (errNumber != nil || word[0] != 'h') {
		return nil, nil
	}
	threads, err := c.HostThreads()
	for i, t := range threads {
		if word == "host" || i+1 == n {
			views = append(views, c.WithHost(t))
		}
	}
	if err == nil && len(views) == 0 {
		err = fmt.Errorf(`there is no thread %s: "info host" lists them`, word)
	}
	return views, err
}

func hostTitle(t *diagnose.HostThread) string {
	return fmt.Sprintf("Host thread %d%s", t.ID, parenthesized(string(t.Name), t.Name != ""))
}

type hostFrameJSON struct {
	Number int `json:"frame"`
	diagnose.HostFrame
}

func (c *Call) hostFrameLine(n int) Line {
	f := c.Host.Stack[n]
	line := Line{Spans: []Span{Faint.Textf("#%-2d ", n), functionSpan(string(f.Function))}, Link: fmt.Sprint("frame ", n)}
	if n == c.Frame {
		line.Marks = Current
	}
	if f.Position() != "" {
		line.Add(Faint.Text(" at "), Path.Text(f.Position()))
	} else if f.Object != "" {
		line.Add(Faint.Textf(" from %s+%v", path.Base(string(f.Object)), f.Offset))
	}
	if f.Language == wave.Python {
		line.Add(Faint.Text(" (Python)"))
	}
	return line
}

// printHostFrame is printFrame for a thread of the host. Its result is nil if the thread has no frames.
func (c *Call) printHostFrame() *hostFrameJSON {
	if len(c.Host.Stack) == 0 {
		c.Print(Notice.Text("Its calls are unknown: " + string(c.Host.Truncated)))
		return nil
	}
	c.Line(c.hostFrameLine(c.Frame))
	c.printSourceLine(session.HostPlace(c.Host.Stack[c.Frame]))
	return &hostFrameJSON{c.Frame, c.Host.Stack[c.Frame]}
}

func (c *Call) hostBacktrace(first, end int) {
	frames := []hostFrameJSON{}
	for n := first; n < end; n++ {
		c.Line(c.hostFrameLine(n))
		frames = append(frames, hostFrameJSON{n, c.Host.Stack[n]})
	}
	c.noteMoreFrames(end, string(c.Host.Truncated))
	c.Result = struct {
		Frames    []hostFrameJSON `json:"frames"`
		Truncated diagnose.Text   `json:"truncated"`
	}{frames, c.Host.Truncated}
}
