package shell

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"gpudbg/internal/debug/session"
	"gpudbg/wave"
)

func focusCommands() []*Command {
	return []*Command{
		{Name: "wave", Aliases: []string{"thread", "warp", "t"}, Group: Focusing, Usage: "[ID | (X,Y,Z)/N | blamed | hN | FILTER...]",
			Needs: NeedsThread, Run: selectWave,
			Complete: func(s *Shell) []string { return append(completeFilter(s), "blamed") },
			Summary:  "Put a wave in focus, or say which is",
			Help: `Give its id, or its workgroup and its number there. With the filters of "info waves", it is
the next wave that passes them. "blamed" is the wave and lane of the verdict. h1 is the first thread of "info host".`},
		{Name: "wave apply", Group: Focusing, Usage: "all|host|hN|FILTER... [-q] [-s] COMMAND", Needs: NeedsThread, Run: applyToWaves, Complete: completeFilter,
			Summary: "Run a command in each of several waves",
			Help: `The filters are those of "info waves". It goes on past a failure, and fails if the command did in every wave.
-q leaves out the headings, and -s the waves in which it fails. "host" is the host's threads, which "thread apply all bt" also shows.

    thread apply faulted bt`},
		{Name: "lane", Group: Focusing, Usage: "[N]", Needs: NeedsWave, Run: selectLane,
			Summary: "Put a lane of the wave in focus, or say which is",
			Help:    "Variables, vector registers and private memory are those of the lane in focus."},
		{Name: "lane apply", Group: Focusing, Usage: "all|active|inactive|faulting|N-M... [-q] [-s] COMMAND", Needs: NeedsWave, Run: applyToLanes,
			Complete: func(*Shell) []string { return []string{"all", "active", "inactive", "faulting"} },
			Summary:  "Run a command in each of several lanes",
			Help:     "-q and -s are as for \"wave apply\".\n\n    lane apply faulting info locals"},
	}
}

func selectWave(ctx context.Context, c *Call) error {
	switch hosts, err := c.hostViews(c.Args); {
	case err != nil:
		return err
	case len(hosts) > 0:
		c.View = hosts[0]
	case c.Args == "":
	case c.Args == "blamed":
		if c.Verdict().Wave == nil {
			return fmt.Errorf("the verdict blames no %s", c.Terms().Wave)
		}
		c.View = c.Blamed()
	default:
		w, err := c.findWave(ctx, c.Args)
		if err != nil {
			return err
		}
		c.View = c.WithWave(w)
	}
	c.printFocus()
	return nil
}

func (c *Call) findWave(ctx context.Context, text string) (*wave.Wave, error) {
	if id, err := strconv.ParseUint(text, 10, 64); err == nil {
		if w := c.WaveByID(wave.ID(id)); w != nil {
			return w, nil
		}
		return nil, fmt.Errorf("there is no %s %d: \"info waves\" lists them", c.Terms().Wave, id)
	}
	group, index, hasIndex := strings.Cut(text, ")/")
	if hasIndex {
		group += ")"
	}
	waves, err := c.FindWaves(ctx, group)
	if hasIndex {
		waves = slices.DeleteFunc(waves, func(w *wave.Wave) bool { return w.Index.String() != index })
		// Several kernels may have such a workgroup; the user is thinking of the one in focus.
		if i := slices.IndexFunc(waves, func(w *wave.Wave) bool { return c.Wave != nil && w.Dispatch == c.Wave.Dispatch }); i >= 0 {
			return waves[i], nil
		}
	}
	if err == nil && len(waves) == 0 {
		err = fmt.Errorf("no %s matches %q", c.Terms().Wave, text)
	}
	if err != nil {
		return nil, err
	}
	return waves[(slices.Index(waves, c.Wave)+1)%len(waves)], nil
}

func selectLane(_ context.Context, c *Call) error {
	if c.Args != "" {
		number, err := strconv.Atoi(c.Args)
		if err != nil || number < 0 || number >= c.Wave.LaneCount {
			return fmt.Errorf("there is no lane %s: this %s has lanes 0 to %d", c.Args, c.Terms().Wave, c.Wave.LaneCount-1)
		}
		c.View = c.WithLane(number)
	}
	c.printFocus()
	return nil
}

type focusJSON struct {
	Wave     session.WaveInfo         `json:"wave"`
	Lane     int                      `json:"lane"`
	WorkItem wave.Optional[wave.Dim3] `json:"work_item"`
	Frame    session.Frame            `json:"frame"`
}

// printFocus says which wave and lane are in focus and where they stand, and makes that the result.
func (c *Call) printFocus() {
	if c.Host != nil {
		c.Print(Plain.Text("["), Heading.Text(hostTitle(c.Host)), Plain.Text("]"))
		c.Result = struct {
			Thread wave.ThreadID  `json:"thread_id"`
			Frame  *hostFrameJSON `json:"frame"`
		}{c.Host.ID, c.printHostFrame()}
		return
	}
	w := c.At(c.Wave)
	result := focusJSON{Wave: c.Facts().Describe(w), Lane: c.Lane}
	line := NewLine(Plain.Text("["), Heading.Textf("%s %d", capital(c.Terms().Wave), w.ID), Plain.Textf(" %s, ", session.Position(w.Wave)),
		Heading.Textf("lane %d", c.Lane))
	lanes, err := c.Lanes()
	if i := slices.IndexFunc(lanes, func(l session.Lane) bool { return l.Lane == c.Lane }); i >= 0 {
		if result.WorkItem = lanes[i].WorkItem; result.WorkItem.Known {
			line.Add(Plain.Textf(", %s %v", c.Terms().WorkItem, result.WorkItem))
		}
		if !lanes[i].Active {
			line.Add(Notice.Text(" (inactive)"))
		}
	} else if err == nil {
		line.Add(Notice.Textf(" (holds no %s)", c.Terms().WorkItem))
	}
	line.Add(Plain.Text(": "), StateRole(w.State).Text(session.Reason(w.Wave, w.State)), Plain.Text("]"))
	c.Line(line)
	result.Frame = c.printFrame()
	c.Result = result
}

type appliedJSON struct {
	Wave   wave.Optional[wave.ID]       `json:"wave_id"`
	Thread wave.Optional[wave.ThreadID] `json:"thread_id"`
	Lane   int                          `json:"lane"`
	Frame  int                          `json:"frame"`
	Result any                          `json:"result"`
	Error  wave.Optional[string]        `json:"error"`
}

func applyToWaves(ctx context.Context, c *Call) error {
	heading := func(v session.View) string {
		if v.Host != nil {
			return hostTitle(v.Host) + ":"
		}
		return fmt.Sprintf("%s %d %s:", capital(v.Terms().Wave), v.Wave.ID, session.Position(v.Wave))
	}
	word, command := session.CutArgument(c.Args)
	if word == "a" || word == "al" { // as in gdb's "t a a bt"
		word, c.Args = "all", "all "+command
	}
	views, err := c.hostViews(word)
	if err != nil {
		return err
	} else if len(views) > 0 {
		return c.apply(ctx, views, command, heading)
	}
	if inner, _, err := c.Resolve(command); word == "all" && err == nil && inner.Name == "backtrace" && strings.HasPrefix(c.typed, "t") {
		views, _ = c.hostViews("host") // a dump may have none
	}
	filter, command, err := session.CutFilter(c.Args)
	if err != nil {
		return err
	}
	if command == "" || filter.Empty() && !filter.All {
		return c.UsageError()
	}
	waves, err := c.Facts().Choose(ctx, filter)
	if err != nil {
		return err
	}
	for _, w := range waves {
		views = append(views, c.WithWave(w.Wave))
	}
	return c.apply(ctx, views, command, heading)
}

func applyToLanes(ctx context.Context, c *Call) error {
	lanes, command, err := c.CutLanes(c.Args)
	if err != nil {
		return err
	}
	if command == "" || command == c.Args {
		return c.UsageError()
	}
	views := make([]session.View, len(lanes))
	for i, lane := range lanes {
		views[i] = c.WithLane(lane.Lane)
	}
	return c.apply(ctx, views, command, func(v session.View) string { return fmt.Sprintf("Lane %d:", v.Lane) })
}

func (c *Call) apply(ctx context.Context, views []session.View, command string, heading func(session.View) string) error {
	var quiet, skipFailures bool
	for flag, rest := nextWord(command); flag == "-q" || flag == "-s" || flag == "-c"; flag, rest = nextWord(command) {
		command, quiet, skipFailures = rest, quiet || flag == "-q", skipFailures || flag == "-s"
	}
	if _, _, err := c.Resolve(command); err != nil {
		return err
	}
	before, runs := c.View, c.Runs
	results, failures := []appliedJSON{}, 0
	defer func() {
		if c.Result = results; c.Runs == runs && c.Target != nil {
			c.View = c.Renew(before)
		}
	}()
	for _, v := range views {
		if c.Runs != runs || c.Target == nil {
			return errors.New("the process has run, so the other waves and lanes are no longer as they were")
		}
		c.View = c.Renew(v)
		headed := quiet
		line := func(line Line) {
			if !headed {
				headed = true
				c.Print(Heading.Text(heading(v)))
			}
			c.Line(line)
		}
		result, err := c.run(ctx, command, line)
		if ctx.Err() != nil || errors.Is(err, ErrQuit) {
			return errors.Join(ctx.Err(), err)
		}
		applied := appliedJSON{Lane: v.Lane, Frame: v.Frame, Result: result}
		if v.Host != nil {
			applied.Thread = wave.Known(v.Host.ID)
		} else {
			applied.Wave = wave.Known(v.Wave.ID)
		}
		if err != nil {
			if !skipFailures {
				line(NewLine(Notice.Text(err.Error())))
			}
			applied.Error = wave.Known(err.Error())
			failures++
		}
		results = append(results, applied)
	}
	switch {
	case len(views) == 0:
		c.Printf("None matches.")
	case failures == len(views):
		return fmt.Errorf("%q failed every time", command)
	}
	return nil
}
