package wavelist

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"gpudbg/internal/base/terminal"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/internal/diagnose/finding"
	"gpudbg/wave"
)

// These keep the text to one screen.
const (
	queueLines = 14
	groupLines = 14
)

type printer struct {
	*bufio.Writer
	Options
	table    *symbols.Table
	snapshot *wave.Snapshot
	terms    wave.Terms
}

// Text writes the listing for people.
func Text(out io.Writer, table *symbols.Table, options Options) error {
	s := table.Snapshot()
	p := &printer{bufio.NewWriter(out), options, table, s, s.Vendor.Terms()}
	p.queues()
	p.line("")
	p.groups()
	if options.Registers || options.LDS {
		p.eachWave()
	}
	return p.Flush()
}

func (p *printer) line(format string, args ...any) { fmt.Fprintf(p, format+"\n", args...) }

func (p *printer) shorten(name string) string {
	return terminal.Clean(symbols.Shorten(name, max(p.Width/3, 24)))
}

// queues shows each GPU with its queues, those with a fault first.
func (p *printer) queues() {
	waves, faulted := make(map[*wave.Dispatch]int), make(map[*wave.Agent]bool)
	for _, w := range p.snapshot.Waves {
		waves[w.Dispatch]++
		if w.Fault() != wave.NoFault {
			faulted[w.Queue.Agent] = true
		}
	}
	agents := slices.Clone(p.snapshot.Agents)
	slices.SortStableFunc(agents, func(a, b *wave.Agent) int { return trueFirst(faulted[a], faulted[b]) })
	var lines []string
	for _, agent := range agents {
		lines = append(lines, p.agentLine(agent))
		for _, q := range p.snapshot.Queues {
			if q.Agent == agent {
				lines = append(append(lines, "  "+p.queueLine(q)), p.packetLines(q, waves)...)
			}
		}
	}
	shown := len(lines)
	if !p.All && shown > queueLines+1 {
		shown = queueLines
	}
	for _, line := range lines[:shown] {
		p.line("%s", line)
	}
	if shown < len(lines) {
		p.line("%s", p.Palette.Faint(fmt.Sprintf("... of %s with %s in all (--all shows them)",
			terminal.Count(len(agents), "GPU"), terminal.Count(len(p.snapshot.Queues), "queue"))))
	}
}

func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}

func (p *printer) agentLine(a *wave.Agent) string {
	facts := []string{terminal.Clean(strings.TrimSpace(a.Name + " " + string(a.Arch))), "PCI " + a.PCI}
	if a.XCCs > 1 {
		facts = append(facts, terminal.Count(a.XCCs, "XCC"))
	}
	if !a.Supported {
		facts = append(facts, "not supported")
	}
	return p.Palette.Strong(fmt.Sprintf("GPU %d", a.ID)) + "  " + strings.Join(facts, ", ")
}

func (p *printer) queueLine(q *wave.Queue) string {
	facts := []string{string(q.Type)}
	if q.ReadIndex.Known && q.ReadIndex == q.WriteIndex {
		facts = append(facts, "idle")
	}
	if retired := q.ReadIndex.Value; retired > 0 && retired <= math.MaxInt {
		facts = append(facts, terminal.Count(int(retired), "packet")+" done")
	}
	if q.Ring.Size() > 0 {
		ring := terminal.Size(q.Ring.Size()) + " ring"
		if kind, ok := memoryKind(p.snapshot, q.Ring.Start).Get(); ok {
			ring += " in " + string(kind) + " memory"
		}
		facts = append(facts, ring)
	}
	if kind, ok := memoryKind(p.snapshot, q.Descriptor).Get(); ok {
		facts = append(facts, "descriptor in "+string(kind)+" memory")
	}
	return fmt.Sprintf("queue %d  %s", q.ID, strings.Join(facts, ", "))
}

// packetLines shows what runs and what is next, or if all is wanted, every packet.
func (p *printer) packetLines(q *wave.Queue, waves map[*wave.Dispatch]int) (lines []string) {
	waiting := 0
	for _, d := range q.Dispatches {
		if d.State == wave.Waiting {
			waiting++
		}
		if !p.All && (d.State == wave.Finished || d.State == wave.Waiting && waiting > 1) {
			continue
		}
		name := "kernel at " + d.KernelEntry.String()
		if kernel := p.table.KernelOf(d); kernel != nil {
			name = p.Palette.Name(p.shorten(kernel.Name))
		}
		line := fmt.Sprintf("    %s %d  %-8s  %s  %v %ss in %ss of %v", p.terms.Dispatch, d.ID, strings.ReplaceAll(string(d.State), "_", " "),
			name, d.Grid, p.terms.WorkItem, p.terms.Workgroup, d.WorkgroupSize)
		if waves[d] > 0 {
			line += ", " + terminal.Count(waves[d], p.terms.Wave)
		}
		lines = append(lines, line)
	}
	if !p.All && waiting > 1 {
		lines[len(lines)-1] += fmt.Sprintf(", and %s more", terminal.Number(waiting-1))
	}
	for i, b := range q.Barriers {
		if len(b.Signals) > 0 && (p.All || i == 0) {
			lines = append(lines, fmt.Sprintf("    barrier %d  waits for %s", b.ID, terminal.Count(len(b.Signals), "signal")))
		}
	}
	return lines
}

// group is waves in the same state at the same place.
type group struct {
	state, place, function string
	faulted                bool
	count                  int
	first                  *wave.Wave
}

func describeState(w *wave.Wave) string {
	switch {
	case w.Reasons() != 0:
		return w.Reasons().String()
	case w.Fault() != wave.NoFault:
		return string(w.Fault())
	}
	return stateOf(w)
}

// groupWaves goes by PC first, so that each place is looked up once.
func (p *printer) groupWaves() (groups []*group) {
	type spot struct {
		pc      wave.Address
		reasons wave.StopReasons
		fault   wave.Fault
		state   string
	}
	bySpot, byText := make(map[spot]*group), make(map[[3]string]*group)
	for _, w := range p.snapshot.Waves {
		key := spot{finding.Where(w), w.Reasons(), w.Fault(), stateOf(w)}
		g := bySpot[key]
		if g == nil {
			g = p.newGroup(w)
			text := [3]string{g.state, g.place, g.function}
			if same := byText[text]; same != nil {
				g = same
			} else {
				byText[text], groups = g, append(groups, g)
			}
			bySpot[key] = g
		}
		g.count++
	}
	slices.SortStableFunc(groups, func(a, b *group) int { return cmp.Or(trueFirst(a.faulted, b.faulted), b.count-a.count) })
	return groups
}

func (p *printer) newGroup(w *wave.Wave) *group {
	pc := finding.Where(w)
	g := &group{state: describeState(w), faulted: w.Fault() != wave.NoFault, first: w, place: pc.String()}
	function := p.table.FunctionAt(pc)
	if function == nil {
		return g
	}
	g.function, g.place = function.Name, "+"+(pc-function.Start).String()
	places := p.table.Places(pc)
	if place, ok := symbols.UserPlace(places); ok && place.Line > 0 {
		g.place = place.Position()
	} else if len(places) > 0 && places[0].Line > 0 {
		g.place = places[0].Position()
	}
	return g
}

func (p *printer) identity(w *wave.Wave) string {
	if !w.Workgroup.Position.Known {
		return fmt.Sprintf("#%d, %s unknown", w.ID, p.terms.Workgroup)
	}
	return fmt.Sprintf("#%d, %s %v %s %v", w.ID, p.terms.Workgroup, w.Workgroup.Position, p.terms.Wave, w.Index)
}

func (p *printer) groups() {
	total := terminal.Count(len(p.snapshot.Waves), p.terms.Wave)
	switch {
	case p.snapshot.Incomplete && len(p.snapshot.Waves) == 0:
		p.line("The %ss are unknown: see the warning.", p.terms.Wave)
		return
	case p.snapshot.Incomplete:
		total += ", and there may be more"
	}
	p.line("%s", p.Palette.Strong(total))
	groups, hidden := p.groupWaves(), []*group(nil)
	if !p.All && len(groups) > groupLines+1 {
		groups, hidden = groups[:groupLines], groups[groupLines:]
	}
	var widths [4]int
	rows := make([][4]string, len(groups))
	for i, g := range groups {
		rows[i] = [4]string{terminal.Number(g.count), g.state, p.shorten(g.function), terminal.Clean(g.place)}
		for column, cell := range rows[i] {
			widths[column] = max(widths[column], len([]rune(cell)))
		}
	}
	for i, row := range rows {
		state, example := fmt.Sprintf("%-*s", widths[1], row[1]), p.identity(groups[i].first)
		if groups[i].faulted {
			state = p.Palette.Bad(state)
		}
		if groups[i].count > 1 {
			example = "first " + example
		}
		p.line("  %*s  %s  %s  %-*s  %s", widths[0], row[0], state, p.Palette.Name(fmt.Sprintf("%-*s", widths[2], row[2])), widths[3], row[3], p.Palette.Faint(example))
	}
	if rest := 0; len(hidden) > 0 {
		for _, g := range hidden {
			rest += g.count
		}
		p.line("%s", p.Palette.Faint(fmt.Sprintf("... and %s in %d smaller groups (--all shows them)", terminal.Count(rest, p.terms.Wave), len(hidden))))
	}
}
