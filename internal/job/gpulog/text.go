package gpulog

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"gpudbg/internal/base/terminal"
	"gpudbg/internal/job/producer"
	"gpudbg/wave"
)

const (
	// shownGroups and shownValues keep the report to about a screen. The JSON has everything.
	shownGroups = 20
	shownValues = 4
	shownName   = 160
)

// paragraph is the items of a log that say the same thing.
type paragraph struct {
	title, meaning string
	grave          bool
	count          int
	unit           string
	origins        []*Origin
	rows           []*row
}

// row is a label and the different values that the items have for it.
type row struct {
	label  string
	values []string
	seen   map[string]bool
}

func (p *paragraph) add(label, value string) {
	if value == "" {
		return
	}
	at := slices.IndexFunc(p.rows, func(r *row) bool { return r.label == label })
	if at < 0 {
		at, p.rows = len(p.rows), append(p.rows, &row{label: label, seen: map[string]bool{}})
	}
	if r := p.rows[at]; !r.seen[value] {
		r.seen[value] = true
		r.values = append(r.values, value)
	}
}

// paragraphs groups items by title and meaning.
type paragraphs struct {
	list    []*paragraph
	byTitle map[string]*paragraph
}

func (all *paragraphs) of(title, meaning string, origin *Origin, count int, unit string) *paragraph {
	p := all.byTitle[title+meaning]
	if p == nil {
		p = &paragraph{title: title, meaning: meaning, unit: unit, grave: true}
		all.byTitle[title+meaning], all.list = p, append(all.list, p)
	}
	p.count += count
	p.origins = append(p.origins, origin)
	return p
}

// WriteText prints a log's findings in plain words, those that came first in it first.
func WriteText(w io.Writer, log *Log) error {
	if log.Empty() {
		_, err := fmt.Fprintf(w, "Nothing recognised in %s: no message of a failure that gpucore knows.\n", terminal.Count(int(log.Lines), "line"))
		return err
	}
	all := &paragraphs{byTitle: map[string]*paragraph{}}
	for _, m := range log.Runtime {
		all.addMessage(m)
	}
	// The verdict has said what became of the others.
	alone := len(log.Runtime)+len(log.Driver)+len(log.Events) == 0 && !slices.ContainsFunc(log.Notices, func(m *Message) bool { return !m.isAside() })
	for _, m := range log.Notices {
		if alone || !m.isAside() {
			all.addMessage(m)
		}
	}
	for _, f := range log.Driver {
		all.addPageFault(f)
	}
	for _, e := range log.Events {
		all.addEvent(e)
	}
	for _, g := range log.Waves {
		all.addWaves(g)
	}
	slices.SortStableFunc(all.list, func(a, b *paragraph) int { return cmp.Compare(a.origins[0].Line, b.origins[0].Line) })
	var blocks []string
	palette := terminal.PaletteFor(w)
	for _, p := range all.list[:min(len(all.list), shownGroups)] {
		blocks = append(blocks, p.text(palette))
	}
	if more := len(all.list) - shownGroups; more > 0 {
		blocks = append(blocks, fmt.Sprintf("And %s more, which --json lists.\n", terminal.Number(more)))
	}
	if log.Suppressed > 0 {
		blocks = append(blocks, fmt.Sprintf("The kernel left out %s.\n", terminal.Count(log.Suppressed, "more page fault")))
	}
	_, err := io.WriteString(w, strings.Join(blocks, "\n"))
	return err
}

func (all *paragraphs) addMessage(m *Message) {
	p := all.of(m.Summary, m.Meaning, &m.Origin, 1, "message")
	p.grave = !m.isAside()
	for _, fact := range m.Facts {
		if !strings.Contains(m.Summary, string(fact.Value)) || len(m.Facts) > 1 && slices.ContainsFunc(m.Facts, func(f Fact) bool { return f.Name == fact.Name && f != fact }) {
			p.add(strings.ReplaceAll(fact.Name, "_", " "), brief(string(fact.Value)))
		}
	}
	if s := m.Source; s != nil && s.File != "" {
		p.add("source", string(s.File)+given(":%d", s.Line))
	}
	if m.IsExit() {
		p.add("task", terminal.Ranges(m.Named))
	}
	if m.Count > 1 {
		p.add("printed", terminal.Count(m.Count, "time"))
	}
	if a := m.Access; a != nil {
		p.add("access", fmt.Sprintf("%s of %s in %s memory", a.Kind, terminal.Count(a.Size, "byte"), a.Space))
		if a.Function != m.Kernel {
			p.add("function", brief(KernelName(a.Function)))
		}
		if a.Thread.Known {
			p.add("thread", fmt.Sprintf("%s of block %s, the first of %d", a.Thread, a.Block, a.Reports))
		}
		p.add("address", given("%s", a.Address))
	}
	if a := m.Assertion; a != nil {
		p.add("assert", string(a.Expression))
		if a.Function != "unknown" {
			p.add("function", brief(string(a.Function)))
		}
		if a.Thread.Known {
			p.add("thread", fmt.Sprintf("%s of block %s, the first of %d", a.Thread, a.Block, a.Reports))
		}
	}
	if m.Imprecise {
		p.add("address", given("%s (not exact)", m.Address))
	} else {
		p.add("address", given("%s", m.Address))
	}
	p.add("reason", string(m.Reason))
	p.add("status", string(cmp.Or(m.Status, m.Code)))
	p.add("GPU", cmp.Or(given("node %d", m.Node), given("index %d", m.GPUIndex)))
	if d := m.Dispatch; d != nil && d.Grid.Known {
		p.add("launch", fmt.Sprintf("grid %s, workgroup %s", d.Grid, d.Workgroup))
	}
	if m.Fault == CollectiveTimeout && (m.Collective != "" || m.Sequence.Known) {
		p.add("waits in", string(cmp.Or(m.Collective, "collective"))+given(" number %d", m.Sequence))
	}
	p.add("dump", string(m.DumpFile))
	if m.DumpFile == "" && m.DumpFallback == "" && m.DumpError != "" {
		p.add("no dump", string(m.DumpError)+" (see gpucore doctor)")
	}
	if m.GuessesKernel() {
		p.add("kernel", "the one at the head of its queue; only a dump can prove it guilty")
	}
	if m.Interleaved {
		p.add("caution", "processes wrote these lines at once, so a detail may be another's")
	}
}

func (m *Message) isAside() bool { return m.IsExit() || m.Fault == producer.Progress }

func (all *paragraphs) addPageFault(f *PageFault) {
	title := "page fault"
	if f.Process.Value != "" {
		title += " in " + string(f.Process.Value)
	}
	p := all.of(title, f.Meaning, &f.Origin, 1, "report")
	p.add("page", given("%s", f.Address))
	p.add("GPU", strings.TrimSpace(string(f.Device+" "+f.Die)))
	if f.Decoded {
		p.add("client", string(f.Client))
	}
}

func (all *paragraphs) addEvent(e *Event) {
	title := e.Name()
	if e.Process != "" {
		title += " in " + string(e.Process)
	}
	p := all.of(title, e.Meaning, &e.Origin, e.Count, "line")
	p.grave = e.Blame != BlameAftermath
	p.add("page", given("%s", e.Address))
	p.add("access", string(e.Access))
	if e.Kind == SXid {
		p.add("switch", string(e.Device))
	} else {
		p.add("GPU", string(e.Device))
	}
	p.add("unit", string(e.Unit))
	if len(p.origins) == 1 {
		p.add("it says", brief(string(e.words)))
	}
}

// Name returns "Xid 79", or the kind in words.
func (e *Event) Name() string {
	switch e.Kind {
	case Xid:
		return given("Xid %d", e.Xid)
	case SXid:
		return given("SXid %d", e.Xid)
	}
	return strings.NewReplacer("_", " ", "gpu", "GPU", "vram", "VRAM", "mes_", "MES ", "iommu", "IOMMU").Replace(string(e.Kind))
}

func (all *paragraphs) addWaves(g *WaveGroup) {
	title := "running"
	if g.StopReason != "" {
		title = "stopped by " + string(g.StopReason)
	}
	if name := KernelName(cmp.Or(g.Function, g.Kernel)); name != "" {
		title += " in " + brief(name) + given("+%d", g.Offset)
	}
	if !g.Offset.Known {
		title += " at " + g.PC.String()
	}
	meaning := ""
	if g.Fault == wave.MemoryViolation {
		meaning = "A wave stops some instructions after the access that faulted."
	}
	p := all.of(title, meaning, &g.Origin, g.Count, "wave")
	p.grave = g.Fault != wave.NoFault
	if g.Function != "" && g.Kernel != g.Function {
		p.add("kernel", brief(KernelName(g.Kernel)))
	}
	p.add("source", string(g.File)+given(":%d", g.SourceLine))
	p.add("next", string(g.Instruction))
}

func (p *paragraph) text(palette terminal.Palette) string {
	var ranks, localRanks []int
	for _, o := range p.origins {
		p.add("host", string(o.Host))
		if o.PID.Value != 0 {
			p.add("pid", given("%d", o.PID))
		}
		if o.Rank.Known {
			ranks = append(ranks, o.Rank.Value)
		} else if o.LocalRank.Known {
			localRanks = append(localRanks, o.LocalRank.Value)
		}
	}
	p.add("rank", terminal.Ranges(ranks))
	p.add("local rank", terminal.Ranges(localRanks))
	first := p.origins[0]
	when := "line " + strconv.FormatInt(first.Line, 10)
	if first.Time.Known {
		when += ", " + first.Time.Value.Format("2006-01-02 15:04:05.999 MST")
	}
	p.add("first seen", when)

	var text strings.Builder
	title := terminal.Clean(strings.ToUpper(p.title[:1]) + p.title[1:])
	if p.grave {
		title = palette.Bad(title)
	}
	text.WriteString(title)
	if p.count > 1 || p.unit == "wave" {
		text.WriteString(" (" + terminal.Count(p.count, p.unit) + ")")
	}
	text.WriteString("\n")
	if p.meaning != "" {
		text.WriteString("  " + terminal.Clean(p.meaning) + "\n")
	}
	width := 10
	for _, r := range p.rows {
		width = max(width, len(r.label))
	}
	for _, r := range p.rows {
		values := strings.Join(r.values[:min(len(r.values), shownValues)], ", ")
		if more := len(r.values) - shownValues; more > 0 {
			values += " and " + terminal.Number(more) + " more"
		}
		fmt.Fprintf(&text, "  %s  %s\n", palette.Faint(fmt.Sprintf("%-*s", width, r.label)), terminal.Clean(values))
	}
	return text.String()
}

// given formats a value, or gives "" for an unknown one.
func given[T any](format string, value wave.Optional[T]) string {
	if !value.Known {
		return ""
	}
	return fmt.Sprintf(format, value.Value)
}

func brief(name string) string {
	if len(name) <= shownName {
		return name
	}
	return strings.ToValidUTF8(name[:shownName], "") + "…"
}
