package shell

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"gpudbg/internal/base/terminal"
	"gpudbg/internal/debug/session"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/wave"
)

func waveCommands() []*Command {
	return []*Command{
		{Name: "info waves", Aliases: []string{"info warps"}, Group: Overview, Usage: "[FILTER]... [by KEY...]",
			Needs: NeedsSnapshot, Run: infoWaves,
			Complete: func(s *Shell) []string { return append(completeFilter(s), "by") },
			Summary:  "List the waves, or count them by kernel, line or reason",
			Help: `A wave is listed if it passes every filter:

    7 20-24             those ids
    kernel TEXT         its kernel's name holds TEXT
    function TEXT       it is in such a function, inlined or not
    line [FILE:]N       it is at that line
    reason TEXT         it stopped for that reason, such as memory_violation
    faulted, stopped, barrier, spinning, running
    gpu N, queue N, dispatch QUEUE:PACKET, workgroup X,Y,Z, pc ADDRESS

"by" groups the waves by kernel, function, line, reason, gpu, queue, dispatch, workgroup or pc,
smallest group first, which is where the odd one shows. At the prompt a listing ends after
100 rows unless "all" is given; scripts get every row.

    info waves by kernel line reason
    info waves kernel scatter faulted`},
		{Name: "info lanes", Group: Overview, Usage: "[active|inactive|faulting] [N-M]...", Needs: NeedsWave, Run: infoLanes,
			Complete: func(*Shell) []string { return []string{"active", "inactive", "faulting"} },
			Summary:  "List the lanes of the wave in focus",
			Help:     "A lane that the verdict blames is shown with the address that it touched."},
	}
}

// placeCell shows "function at file:line", or the address where there is no line.
func placeCell(p symbols.Place, pc wave.Address) Cell {
	if p.Position() == "" {
		return Cell{functionSpan(p.Function), Faint.Text(" at "), Addr.Text(pc.String())}
	}
	return Cell{functionSpan(p.Function), Faint.Text(" at "), Path.Text(p.Position())}
}

func infoWaves(ctx context.Context, c *Call) error {
	filter, rest, err := session.CutFilter(c.Args)
	if err != nil {
		return err
	}
	keys, err := parseGrouping(rest, &filter)
	if err != nil {
		return err
	}
	f := c.Facts()
	waves, err := f.Choose(ctx, filter)
	switch {
	case err != nil:
		return err
	case len(waves) == 0:
		c.Result = []session.WaveInfo{}
		if len(c.Snapshot.Waves) == 0 {
			c.Printf("%s.", capital(c.NoWave().Error()))
		} else {
			c.Printf("No %s matches.", c.Terms().Wave)
		}
		return nil
	case len(keys) > 0:
		c.printGroups(f, waves, keys, filter.All)
		return nil
	}

	terms := c.Terms()
	table := NewTable("Id", "GPU", capital(terms.Dispatch), capital(terms.Workgroup), "State", "Frame")
	shown := c.shown(len(waves), filter.All)
	result := make([]session.WaveInfo, shown)
	for i, w := range waves[:shown] {
		var gpu Cell
		if len(c.Snapshot.Agents) > 1 {
			gpu = Plain.cellf("%d", w.Queue.Agent.ID)
		}
		result[i] = f.Describe(w)
		table.Row(w.Wave == c.Wave, fmt.Sprintf("wave %d", w.ID), Plain.cellf("%d", w.ID), gpu,
			Plain.cellf("%d:%s", w.Queue.ID, optional(result[i].Packet)), Plain.cell(session.Position(w.Wave)),
			StateRole(w.State).cell(session.Reason(w.Wave, w.State)), placeCell(f.Place(w), w.PC))
	}
	table.Print(c)
	c.noteCut(len(waves), shown, `add "all", a filter such as "faulted", or "by line"`)
	c.Result = result
	return nil
}

func parseGrouping(text string, filter *session.Filter) ([]string, error) {
	words := strings.Fields(strings.ReplaceAll(text, ",", " "))
	known := strings.Join(session.Attributes(), ", ")
	switch {
	case len(words) == 0:
		return nil, nil
	case words[0] != "by":
		return nil, fmt.Errorf("%q is no filter: see \"help info waves\"", words[0])
	}
	var keys []string
	for _, word := range words[1:] {
		if name, ok := session.AttributeName(word); ok {
			keys = append(keys, name)
		} else if filter.All = word == "all"; !filter.All {
			return nil, fmt.Errorf("cannot group by %q: choose among %s", word, known)
		}
	}
	if len(keys) == 0 {
		return nil, fmt.Errorf("\"by\" must be followed by some of: %s", known)
	}
	return keys, nil
}

func (c *Call) printGroups(f *session.Facts, waves []session.WaveAt, keys []string, all bool) {
	groups := f.Group(waves, keys...)
	headings := []string{capital(c.Terms().Wave) + "s", "First"}
	for _, key := range keys {
		headings = append(headings, cmp.Or(map[string]string{"gpu": "GPU", "pc": "PC"}[key], capital(key)))
	}
	table := NewTable(headings...)
	shown := c.shown(len(groups), all)
	for _, group := range groups[:shown] {
		cells := []Cell{Number.cell(terminal.Number(group.Count)), Plain.cellf("%d", group.Example)}
		for _, key := range keys {
			role := map[string]Role{"kernel": Function, "function": Function, "line": Path, "pc": Addr, "reason": StateRole(group.Waves[0].State)}[key]
			cells = append(cells, role.cell(cmp.Or(symbols.Shorten(string(group.Key[key]), nameWidth), "??")))
		}
		table.Row(slices.ContainsFunc(group.Waves, func(w session.WaveAt) bool { return w.Wave == c.Wave }), fmt.Sprintf("wave %d", group.Example), cells...)
	}
	table.Print(c)
	c.noteCut(len(groups), shown, `add "all"`)
	c.Result = groups[:shown]
}

func laneState(l session.Lane) Span {
	switch {
	case l.Faulting:
		return Bad.Text("faulting")
	case l.Active:
		return Plain.Text("active")
	}
	return Faint.Text("inactive")
}

func infoLanes(_ context.Context, c *Call) error {
	lanes, rest, err := c.CutLanes(c.Args)
	switch {
	case err != nil:
		return err
	case rest != "":
		return c.UsageError()
	}
	c.Result = lanes
	table := NewTable("Id", "State", capital(c.Terms().WorkItem), "In the grid", "Address", "Frame")
	f := c.Facts()
	for _, lane := range lanes {
		var address, frame Cell
		if lane.Address.Known {
			address = Bad.cell(lane.Address.String())
		}
		// An inactive lane is somewhere else, and only NVIDIA's say where.
		if lane.PC != c.Wave.PC {
			frame = placeCell(f.Place(session.WaveAt{Wave: &wave.Wave{PC: lane.PC}}), lane.PC)
		} else if lane.Active {
			frame = placeCell(f.Place(session.WaveAt{Wave: c.Wave}), lane.PC)
		}
		table.Row(lane.Lane == c.Lane, fmt.Sprintf("lane %d", lane.Lane), Plain.cellf("%d", lane.Lane), Cell{laneState(lane)},
			Plain.cell(optional(lane.WorkItem)), Plain.cell(optional(lane.Global)), address, frame)
	}
	table.PrintOr(c, "No lane matches.")
	return nil
}

func completeFilter(s *Shell) []string {
	words := append(session.Attributes(), "all", "faulted", "stopped", "running", "spinning", "barrier")
	for _, q := range s.Snapshot.Queues {
		for _, d := range q.Dispatches {
			if d.State == wave.Running && s.Symbols.KernelOf(d) != nil {
				name, _, _ := strings.Cut(s.Symbols.KernelName(d), "<")
				words = append(words, name)
			}
		}
	}
	return words
}
