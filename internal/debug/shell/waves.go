package shell

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"gpudbg/internal/base/terminal"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/internal/diagnose"
	"gpudbg/wave"
)

func waveCommands() []*Command {
	return []*Command{
		{Name: "info waves", Aliases: []string{"info threads", "info warps"}, Group: Overview, Usage: "[FILTER]... [by KEY...]",
			Needs: NeedsSnapshot, Run: infoWaves,
			Complete: func(s *Session) []string { return append(completeFilter(s), "by") },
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
			Complete: func(*Session) []string { return []string{"active", "inactive", "faulting"} },
			Summary:  "List the lanes of the wave in focus",
			Help:     "A lane that the verdict blames is shown with the address that it touched."},
	}
}

// placeJSON is a place in the source.
type placeJSON struct {
	Function diagnose.Text `json:"function"`
	File     diagnose.Text `json:"file"`
	Line     diagnose.Line `json:"line"`
}

func placeOf(p symbols.Place) placeJSON {
	return placeJSON{diagnose.Text(p.Function), diagnose.Text(p.File), diagnose.Line(p.Line)}
}

// placeCell shows "function at file:line", or the address where there is no line.
func placeCell(p symbols.Place, pc wave.Address) Cell {
	if p.Position() == "" {
		return Cell{functionSpan(p.Function), Faint.Text(" at "), Addr.Text(pc.String())}
	}
	return Cell{functionSpan(p.Function), Faint.Text(" at "), Path.Text(p.Position())}
}

type waveJSON struct {
	ID        wave.ID                      `json:"id"`
	GPU       wave.AgentID                 `json:"gpu_id"`
	Queue     wave.QueueID                 `json:"queue_id"`
	Packet    wave.Optional[wave.PacketID] `json:"packet_id"`
	Workgroup wave.Optional[wave.Dim3]     `json:"workgroup"`
	Index     wave.Optional[int]           `json:"wave_in_group"`
	State     string                       `json:"state"`
	Reasons   []string                     `json:"stop_reasons"`
	PC        wave.Address                 `json:"pc"`
	Exec      wave.Address                 `json:"exec"`
	Kernel    diagnose.Text                `json:"kernel"`
	placeJSON
}

func (f *facts) describe(w waveAt) waveJSON {
	result := waveJSON{
		ID: w.ID, GPU: w.Queue.Agent.ID, Queue: w.Queue.ID, Workgroup: w.Workgroup.Position, Index: w.Index, State: w.state.String(),
		Reasons: w.Reasons().Names(), PC: w.PC, Exec: wave.Address(w.Exec), Kernel: diagnose.Text(f.kernel(w)), placeJSON: placeOf(f.place(w)),
	}
	if w.Dispatch != nil {
		result.Packet = wave.Known(w.Dispatch.ID)
	}
	return result
}

func infoWaves(ctx context.Context, c *Call) error {
	filter, rest, err := cutFilter(c.Args)
	if err != nil {
		return err
	}
	keys, err := parseGrouping(rest, &filter)
	if err != nil {
		return err
	}
	f := newFacts(c.Target)
	waves, err := f.choose(ctx, filter)
	switch {
	case err != nil:
		return err
	case len(waves) == 0:
		c.Result = []waveJSON{}
		if len(c.Snapshot.Waves) == 0 {
			c.Printf("%s.", capital(c.noWave().Error()))
		} else {
			c.Printf("No %s matches.", c.Terms().Wave)
		}
		return nil
	case len(keys) > 0:
		c.printGroups(f, waves, keys, filter.all)
		return nil
	}

	terms := c.Terms()
	table := NewTable("Id", "GPU", capital(terms.Dispatch), capital(terms.Workgroup), "State", "Frame")
	shown := c.shown(len(waves), filter.all)
	result := make([]waveJSON, shown)
	for i, w := range waves[:shown] {
		var gpu Cell
		if len(c.Snapshot.Agents) > 1 {
			gpu = Plain.cellf("%d", w.Queue.Agent.ID)
		}
		result[i] = f.describe(w)
		table.Row(w.Wave == c.Wave, fmt.Sprintf("wave %d", w.ID), Plain.cellf("%d", w.ID), gpu,
			Plain.cellf("%d:%s", w.Queue.ID, optional(result[i].Packet)), Plain.cell(Position(w.Wave)),
			w.state.Role().cell(Reason(w.Wave, w.state)), placeCell(f.place(w), w.PC))
	}
	table.Print(c)
	c.noteCut(len(waves), shown, `add "all", a filter such as "faulted", or "by line"`)
	c.Result = result
	return nil
}

func parseGrouping(text string, filter *waveFilter) ([]string, error) {
	words := strings.Fields(strings.ReplaceAll(text, ",", " "))
	known := strings.Join(slices.Sorted(maps.Keys(attributes)), ", ")
	switch {
	case len(words) == 0:
		return nil, nil
	case words[0] != "by":
		return nil, fmt.Errorf("%q is no filter: see \"help info waves\"", words[0])
	}
	var keys []string
	for _, word := range words[1:] {
		if name, ok := attributeName(word); ok {
			keys = append(keys, name)
		} else if filter.all = word == "all"; !filter.all {
			return nil, fmt.Errorf("cannot group by %q: choose among %s", word, known)
		}
	}
	if len(keys) == 0 {
		return nil, fmt.Errorf("\"by\" must be followed by some of: %s", known)
	}
	return keys, nil
}

type groupJSON struct {
	Count   int                      `json:"count"`
	Key     map[string]diagnose.Text `json:"key"`
	Example wave.ID                  `json:"example_wave"`

	state   State
	current bool
}

func (c *Call) printGroups(f *facts, waves []waveAt, keys []string, all bool) {
	var groups []*groupJSON
	byKey := map[string]*groupJSON{}
	values := make([]string, len(keys))
	for _, w := range waves {
		for i, key := range keys {
			values[i] = attributes[key].value(f, w)
		}
		joined := strings.Join(values, "\x00")
		group := byKey[joined]
		if group == nil {
			group = &groupJSON{Key: map[string]diagnose.Text{}, Example: w.ID, state: w.state}
			for i, key := range keys {
				group.Key[key] = diagnose.Text(values[i])
			}
			groups, byKey[joined] = append(groups, group), group
		}
		group.Count++
		group.current = group.current || w.Wave == c.Wave
	}
	slices.SortStableFunc(groups, func(a, b *groupJSON) int { return cmp.Compare(a.Count, b.Count) })

	headings := []string{capital(c.Terms().Wave) + "s", "First"}
	for _, key := range keys {
		headings = append(headings, cmp.Or(map[string]string{"gpu": "GPU", "pc": "PC"}[key], capital(key)))
	}
	table := NewTable(headings...)
	shown := c.shown(len(groups), all)
	for _, group := range groups[:shown] {
		cells := []Cell{Number.cell(terminal.Number(group.Count)), Plain.cellf("%d", group.Example)}
		for _, key := range keys {
			role := map[string]Role{"kernel": Function, "function": Function, "line": Path, "pc": Addr, "reason": group.state.Role()}[key]
			cells = append(cells, role.cell(cmp.Or(symbols.Shorten(string(group.Key[key]), nameWidth), "??")))
		}
		table.Row(group.current, fmt.Sprintf("wave %d", group.Example), cells...)
	}
	table.Print(c)
	c.noteCut(len(groups), shown, `add "all"`)
	c.Result = groups[:shown]
}

type laneJSON struct {
	Lane     int                         `json:"lane"`
	Active   bool                        `json:"active"`
	Faulting bool                        `json:"faulting"`
	WorkItem wave.Optional[wave.Dim3]    `json:"work_item"`
	Global   wave.Optional[wave.Dim3]    `json:"global_id"`
	PC       wave.Address                `json:"pc"`
	Address  wave.Optional[wave.Address] `json:"address"`
}

func (l laneJSON) state() Span {
	switch {
	case l.Faulting:
		return Bad.Text("faulting")
	case l.Active:
		return Plain.Text("active")
	}
	return Faint.Text("inactive")
}

// lanes describes the lanes of the wave in focus that hold a work-item.
func (v View) lanes() ([]laneJSON, error) {
	lanes, err := v.Wave.Lanes()
	faulting := v.FaultingLanes()
	result := make([]laneJSON, len(lanes))
	for i, lane := range lanes {
		result[i] = laneJSON{Lane: lane.Number, Active: lane.Active, Faulting: faulting.Has(lane.Number), WorkItem: lane.WorkItem, PC: lane.PC}
		if d, group := v.Wave.Dispatch, v.Wave.Workgroup.Position; d != nil && group.Known && lane.WorkItem.Known {
			result[i].Global.Known = true
			for axis, size := range d.WorkgroupSize {
				result[i].Global.Value[axis] = group.Value[axis]*size + lane.WorkItem.Value[axis]
			}
		}
		if result[i].Faulting {
			for _, blamed := range v.Verdict().Lanes {
				if blamed.Number == lane.Number {
					result[i].Address = blamed.Address
				}
			}
		}
	}
	return result, err
}

// cutLanes returns the lanes that the start of text chooses, and the rest of it.
func (v View) cutLanes(text string) ([]laneJSON, string, error) {
	lanes, err := v.lanes()
	for {
		word, rest := cutArgument(text)
		drop, known := map[string]func(laneJSON) bool{
			"all":      func(laneJSON) bool { return false },
			"active":   func(l laneJSON) bool { return !l.Active },
			"inactive": func(l laneJSON) bool { return l.Active },
			"faulting": func(l laneJSON) bool { return !l.Faulting },
		}[strings.TrimPrefix(word, "-")]
		if !known {
			break
		}
		lanes, text = slices.DeleteFunc(lanes, drop), rest
	}
	ranges, text := cutRanges(text)
	return slices.DeleteFunc(lanes, func(l laneJSON) bool { return !ranges.has(uint64(l.Lane)) }), text, err
}

func infoLanes(_ context.Context, c *Call) error {
	lanes, rest, err := c.cutLanes(c.Args)
	switch {
	case err != nil:
		return err
	case rest != "":
		return c.UsageError()
	}
	if c.Result = lanes; len(lanes) == 0 {
		c.Printf("No lane matches.")
		return nil
	}
	table := NewTable("Id", "State", capital(c.Terms().WorkItem), "In the grid", "Address", "Frame")
	f := newFacts(c.Target)
	for _, lane := range lanes {
		var address, frame Cell
		if lane.Address.Known {
			address = Bad.cell(lane.Address.String())
		}
		// An inactive lane is somewhere else, and only NVIDIA's say where.
		if lane.PC != c.Wave.PC {
			frame = placeCell(f.place(waveAt{Wave: &wave.Wave{PC: lane.PC}}), lane.PC)
		} else if lane.Active {
			frame = placeCell(f.place(waveAt{Wave: c.Wave}), lane.PC)
		}
		table.Row(lane.Lane == c.Lane, fmt.Sprintf("lane %d", lane.Lane), Plain.cellf("%d", lane.Lane), Cell{lane.state()},
			Plain.cell(optional(lane.WorkItem)), Plain.cell(optional(lane.Global)), address, frame)
	}
	table.Print(c)
	return nil
}
