package shell

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"gpudbg/internal/base/terminal"
	"gpudbg/internal/debug/session"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/internal/diagnose"
	"gpudbg/wave"
)

func overviewCommands() []*Command {
	return []*Command{
		{Name: "explain", Group: Overview, Usage: "[full]", Needs: NeedsSnapshot, Run: explain,
			Summary: "Say what went wrong, where, and how sure that is",
			Help:    `This is the screen of "gpucore explain"; "full" leaves nothing out. "wave blamed" goes back to the wave and lane that it names.`},
		{Name: "info agents", Aliases: []string{"info gpus", "info devices"}, Group: Overview, Needs: NeedsSnapshot, Run: infoAgents,
			Summary: "List the GPUs"},
		{Name: "info queues", Group: Overview, Needs: NeedsSnapshot, Run: infoQueues,
			Summary: "List the queues, with the barriers that hold them up",
			Help:    "Read is the oldest packet that has not been retired, and Write the next to be written."},
		{Name: "info dispatches", Aliases: []string{"info grids", "info kernels"}, Group: Overview, Usage: "[all]", Needs: NeedsSnapshot,
			Run:     infoDispatches,
			Summary: "List the kernel launches: running, waiting and lately finished",
			Help:    `The id is the queue's and the packet's. Grid and workgroup count work-items.`},
		{Name: "info sharedlibrary", Aliases: []string{"info objects"}, Group: Overview, Usage: "[TEXT]", Needs: NeedsSnapshot, Run: infoObjects,
			Summary: "List the loaded code objects, or those whose name holds TEXT",
			Help:    "Symbols says where each object's contents were found, and whether it has source lines."},
		{Name: "info buffers", Group: Overview, Needs: NeedsSnapshot, Run: infoBuffers,
			Summary: "List the pointers given to each running or waiting kernel, and what they lead to",
			Help:    "A mapping is a block from the driver, so it may hold several allocations."},
		{Name: "info mappings", Aliases: []string{"info proc"}, Group: Overview, Usage: "[EXPRESSION]", Needs: NeedsSnapshot, Run: infoMappings,
			Complete: CompleteExpressions,
			Summary:  "Show the memory map, or the part of it around an address"},
	}
}

// listLimit is the rows that a person is shown, unless they ask for all.
const listLimit = 100

// shown returns how many of n rows to print.
func (c *Call) shown(n int, all bool) int {
	if c.Interactive && !all {
		return min(n, listLimit)
	}
	return n
}

func (c *Call) noteCut(n, shown int, advice string) {
	if shown < n {
		c.Print(Faint.Textf("… and %s more: %s", terminal.Number(n-shown), advice))
	}
}

func capital(word string) string { return strings.ToUpper(word[:1]) + word[1:] }

func optional[T any](o wave.Optional[T]) string {
	if !o.Known {
		return "?"
	}
	return o.String()
}

func countWaves[K comparable](waves []*wave.Wave, key func(*wave.Wave) K) map[K]int {
	counts := map[K]int{}
	for _, w := range waves {
		counts[key(w)]++
	}
	return counts
}

type agentJSON struct {
	ID           wave.AgentID  `json:"id"`
	Arch         wave.Arch     `json:"arch"`
	Name         diagnose.Text `json:"name"`
	PCI          diagnose.Text `json:"pci"`
	ComputeUnits int           `json:"compute_units"`
	Supported    bool          `json:"supported"`
	Waves        int           `json:"wave_count"`
}

func infoAgents(_ context.Context, c *Call) error {
	counts := countWaves(c.Snapshot.Waves, func(w *wave.Wave) *wave.Agent { return w.Queue.Agent })
	table := NewTable("Id", "Architecture", "Name", "Cores", "Location", capital(c.Terms().Wave)+"s")
	result := []agentJSON{}
	for _, a := range c.Snapshot.Agents {
		waves := Number.cell(terminal.Number(counts[a]))
		if !a.Supported {
			waves = Notice.cell("not supported")
		}
		table.Row(c.Wave != nil && c.Wave.Queue.Agent == a, fmt.Sprintf("info waves gpu %d", a.ID),
			Plain.cellf("%d", a.ID), Name.cell(string(a.Arch)), Plain.cell(a.Name), Number.cellf("%d", a.ComputeUnits), Plain.cell(a.PCI), waves)
		result = append(result, agentJSON{a.ID, a.Arch, diagnose.Text(a.Name), diagnose.Text(a.PCI), a.ComputeUnits, a.Supported, counts[a]})
	}
	table.Print(c)
	c.Result = result
	return nil
}

type queueJSON struct {
	ID    wave.QueueID                 `json:"id"`
	GPU   wave.AgentID                 `json:"gpu_id"`
	Type  wave.QueueType               `json:"type"`
	Read  wave.Optional[wave.PacketID] `json:"read_index"`
	Write wave.Optional[wave.PacketID] `json:"write_index"`
	Ring  wave.Range                   `json:"ring"`
	Fault diagnose.Text                `json:"fault"`
	Waves int                          `json:"wave_count"`
}

func infoQueues(_ context.Context, c *Call) error {
	counts := countWaves(c.Snapshot.Waves, func(w *wave.Wave) *wave.Queue { return w.Queue })
	table := NewTable("Id", "GPU", "Type", "Read", "Write", "Size", "Address", capital(c.Terms().Wave)+"s", "Fault")
	result := []queueJSON{}
	for _, q := range c.Snapshot.Queues {
		var read, write, size, address, fault string
		if q.Ring.Size() > 0 {
			read, write, size, address = optional(q.ReadIndex), optional(q.WriteIndex), terminal.Size(q.Ring.Size()), q.Ring.Start.String()
		}
		if q.Fault != wave.NoFault {
			fault = string(q.Fault)
		}
		table.Row(c.Wave != nil && c.Wave.Queue == q, fmt.Sprintf("info waves queue %d", q.ID),
			Plain.cellf("%d", q.ID), Plain.cellf("%d", q.Agent.ID), Plain.cell(string(q.Type)), Number.cell(read), Number.cell(write),
			Plain.cell(size), Addr.cell(address), Number.cell(terminal.Number(counts[q])), Bad.cell(fault))
		result = append(result, queueJSON{q.ID, q.Agent.ID, q.Type, q.ReadIndex, q.WriteIndex, q.Ring, diagnose.Text(fault), counts[q]})
	}
	table.Print(c)
	for _, q := range c.Snapshot.Queues {
		for _, barrier := range q.Barriers {
			for _, signal := range barrier.Signals {
				c.Print(Plain.Textf("Queue %d, packet %d: a barrier on signal ", q.ID, barrier.ID), Addr.Text(signal.Handle.String()),
					Plain.Textf(", whose value is %v", signal.Value))
			}
		}
	}
	c.Result = result
	return nil
}

type dispatchJSON struct {
	GPU           wave.AgentID       `json:"gpu_id"`
	Queue         wave.QueueID       `json:"queue_id"`
	Packet        wave.PacketID      `json:"packet_id"`
	State         wave.DispatchState `json:"state"`
	Kernel        diagnose.Text      `json:"kernel"`
	Grid          wave.Dim3          `json:"grid"`
	WorkgroupSize wave.Dim3          `json:"workgroup_size"`
	LocalSize     uint32             `json:"group_segment_size"`
	PrivateSize   uint32             `json:"private_segment_size"`
	Waves         wave.Optional[int] `json:"wave_count"`
}

// nameWidth is where a listing shortens C++ names, which can run to thousands of characters.
const nameWidth = 72

// functionSpan shows a function's name, or gdb's question marks.
func functionSpan(name string) Span {
	if name == "" {
		return Faint.Text("??")
	}
	return Function.Text(symbols.Shorten(name, nameWidth))
}

func infoDispatches(ctx context.Context, c *Call) error {
	var dispatches []*wave.Dispatch
	for _, q := range c.Snapshot.Queues {
		dispatches = append(dispatches, q.Dispatches...)
	}
	counts := countWaves(c.Snapshot.Waves, func(w *wave.Wave) *wave.Dispatch { return w.Dispatch })
	terms := c.Terms()
	table := NewTable("Id", "GPU", "State", "Grid", capital(terms.Workgroup), capital(terms.Wave)+"s", "Kernel")
	result := []dispatchJSON{}
	shown := c.shown(len(dispatches), c.Args == "all")
	for _, d := range dispatches[:shown] {
		if err := ctx.Err(); err != nil {
			return err
		}
		name, id, state := c.Symbols.KernelName(d), fmt.Sprintf("%d:%d", d.Queue.ID, d.ID), Faint
		if d.State != wave.Finished {
			state = Plain
		}
		waves := wave.Optional[int]{Value: counts[d], Known: d.State != wave.InFlight}
		table.Row(c.Wave != nil && c.Wave.Dispatch == d, "info waves dispatch "+id,
			Plain.cell(id), Plain.cellf("%d", d.Queue.Agent.ID), state.cell(string(d.State)), Plain.cell(d.Grid.String()),
			Plain.cell(d.WorkgroupSize.String()), Number.cell(optional(waves)), Cell{functionSpan(name)})
		result = append(result, dispatchJSON{d.Queue.Agent.ID, d.Queue.ID, d.ID, d.State, diagnose.Text(name), d.Grid, d.WorkgroupSize,
			d.GroupSegmentSize, d.PrivateSegmentSize, waves})
	}
	c.Result = result
	table.PrintOr(c, "No "+terms.Dispatch+" is known.")
	c.noteCut(len(dispatches), shown, `add "all"`)
	return nil
}

type objectJSON struct {
	URI      string         `json:"uri"`
	Range    wave.Range     `json:"range"`
	Origin   symbols.Origin `json:"origin"`
	Path     diagnose.Text  `json:"path"`
	HasLines bool           `json:"has_lines"`
}

func infoObjects(ctx context.Context, c *Call) error {
	table := NewTable("From", "To", "Symbols", "Code object")
	result := []objectJSON{}
	for _, object := range c.Symbols.Objects() {
		if err := ctx.Err(); err != nil {
			return err
		}
		if !strings.Contains(object.URI, c.Args) {
			continue
		}
		origin, path := object.Origin()
		r, name := object.Range(), Cell{Path.Text(object.URI)}
		if origin == symbols.FromFile && path != object.Path {
			name = append(name, Faint.Text(" from "+path))
		}
		found := Good.cell("with lines")
		switch {
		case origin == symbols.NotFound:
			found = Notice.cell("not found")
		case origin == symbols.FromLoaded:
			found = Notice.cell("kernels only")
		case !object.HasLines():
			found = Plain.cell("no lines")
		}
		table.Row(c.Wave != nil && r.Contains(c.Wave.PC), "", Addr.cell(r.Start.String()), Addr.cell(r.End.String()), found, name)
		result = append(result, objectJSON{object.URI, r, origin, diagnose.Text(path), object.HasLines()})
	}
	c.Result = result
	table.PrintOr(c, "No code object.")
	return nil
}

// objectsToSearch returns all the code objects if they are few. Loading the
// hundreds of a framework takes too long for the Tab key.
func objectsToSearch(table *symbols.Table) []*symbols.Object {
	const few = 16
	if objects := table.Objects(); len(objects) <= few {
		return objects
	}
	return table.Used()
}

type buffersJSON struct {
	Dispatches []diagnose.DispatchBuffers `json:"dispatches"`
	Shared     []diagnose.SharedBuffer    `json:"shared_buffers"`
}

func infoBuffers(_ context.Context, c *Call) error {
	verdict := c.Verdict()
	c.Result = buffersJSON{verdict.Dispatches, verdict.SharedBuffers}
	if len(verdict.Dispatches) == 0 {
		c.Printf("No %s is running or waiting.", c.Terms().Dispatch)
	}
	for _, d := range verdict.Dispatches {
		c.Print(Heading.Textf("%s %d:%d ", capital(c.Terms().Dispatch), d.Queue, d.Packet), functionSpan(string(d.Kernel)), Faint.Textf(" (%s)", d.State))
		if len(d.Buffers) == 0 {
			c.Print(Faint.Text("  no pointer is known among its arguments"))
			continue
		}
		table := NewTable("Argument", "Address", "Memory")
		for _, b := range d.Buffers {
			memory := Cell{regionSpan(b.Memory)}
			if b.Guessed {
				memory = append(memory, Faint.Text(" (guessed to be a pointer)"))
			}
			table.Row(false, "x/16xw "+b.Address.String(), Name.cell(b.Argument), Addr.cell(b.Address.String()), memory)
		}
		table.Print(c)
	}
	for _, shared := range verdict.SharedBuffers {
		var users []string
		for _, user := range shared.Users {
			users = append(users, fmt.Sprintf("%s of %d:%d", user.Argument, user.Queue, user.Packet))
		}
		c.Print(Addr.Text(shared.Address.String()), Notice.Text(" is shared between queues: "), Plain.Text(strings.Join(users, ", ")))
	}
	return nil
}

func regionSpan(region diagnose.Region) Span {
	if slices.Contains([]diagnose.RegionKind{diagnose.NullRegion, diagnose.UnmappedRegion, diagnose.NonCanonicalRegion}, region.Kind) {
		return Bad.Text(region.Description)
	}
	return Plain.Text(region.Description)
}

type mappingJSON struct {
	wave.Range
	Kind wave.MemoryKind `json:"kind"`
	Path diagnose.Text   `json:"path"`
}

func infoMappings(_ context.Context, c *Call) error {
	memory := c.Snapshot.Memory.Map()
	mappings := memory.Mappings
	var address wave.Optional[wave.Address]
	// gdb spells it "info proc mappings".
	if c.Args != "" && !slices.Contains([]string{"map", "mapping", "mappings"}, c.Args) {
		space, at, err := c.Address(c.Args)
		if err != nil {
			return err
		}
		if space != wave.Global && space != wave.Generic {
			return fmt.Errorf("%s is not in the process's memory", session.SpaceAddress(space, at))
		}
		next, _ := slices.BinarySearchFunc(mappings, at, func(m wave.Mapping, at wave.Address) int {
			if m.End <= at {
				return -1
			}
			return 1
		})
		address, mappings = wave.Known(at), mappings[max(next-2, 0):min(next+2, len(mappings))]
	}
	table := NewTable("Start", "End", "Size", "Kind", "File")
	result := []mappingJSON{}
	for _, m := range mappings {
		table.Row(address.Known && m.Contains(address.Value), "x/16xw "+m.Start.String(),
			Addr.cell(m.Start.String()), Addr.cell(m.End.String()), Plain.cell(terminal.Size(m.Size())), Name.cell(string(m.Kind)), Path.cell(m.Path))
		result = append(result, mappingJSON{m.Range, m.Kind, diagnose.Text(m.Path)})
	}
	table.Print(c)
	if _, mapped := memory.Find(address.Value); address.Known && !mapped {
		c.Printf("%v is in no mapping.", address.Value)
	}
	if !memory.Complete {
		c.Print(Faint.Text("The map may not be whole: the process may have had other memory."))
	}
	c.Result = result
	return nil
}
