package report

import (
	"cmp"
	"fmt"
	"strings"

	"gpudbg/internal/base/terminal"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/internal/diagnose"
	"gpudbg/wave"
)

// screen draws one verdict.
type screen struct {
	*page
	verdict *diagnose.Verdict
	terms   wave.Terms
	options Options
}

func (s *screen) draw() {
	v := s.verdict
	s.headline()
	s.source()
	s.launchedBy()
	s.pending()
	s.instruction()
	s.lanes()
	s.address()
	s.descriptor()
	s.product()
	s.candidates()
	s.suspects()
	s.stack()
	s.launch()
	s.arguments()
	s.waves()
	s.queues()
	s.host()
	s.section("Evidence")
	for _, sentence := range v.Evidence {
		s.item("- "+sentence, "  ", plain)
	}
	s.section("Next step")
	s.say(string(v.NextStep), plain)
}

func (s *screen) headline() {
	v := s.verdict
	look := s.palette.Bad
	if v.Fault == wave.NoFault || v.Fault == wave.UnknownFault {
		look = s.palette.Strong
	}
	s.banner(v.Summary, look)
	switch {
	case v.Fault == wave.UnknownFault:
	case v.Confidence == diagnose.Certain:
		s.banner("Confidence: certain", s.palette.Good)
	default:
		s.banner(fmt.Sprintf("Confidence: %s (see Evidence)", v.Confidence), s.palette.Caution)
	}
	s.WriteString("\n")
}

// name fits a C++ name into a width, unless everything is wanted.
func (s *screen) name(name diagnose.Text, width int) string {
	if s.options.Full {
		return string(name)
	}
	return symbols.Shorten(string(name), width)
}

// limit returns how many of n things to list. One more is listed sooner than summed up.
func (s *screen) limit(n, most int) int {
	if s.options.Full || n <= most+1 {
		return n
	}
	return most
}

func (s *screen) more(left int, noun string) {
	if left > 0 {
		s.say(fmt.Sprintf("and %s (see --all)", terminal.Count(left, "more "+noun)), s.palette.Faint)
	}
}

func (s *screen) source() {
	const around = 2
	place := s.verdict.Place
	if hang := s.verdict.Hang; hang != nil {
		place = hang.Place
	}
	if s.options.Sources == nil || place.Line == 0 {
		return
	}
	source, err := s.options.Sources.Source(string(place.File))
	guilty := int(place.Line)
	if err != nil || guilty < 1 || guilty > len(source.Lines) {
		return
	}
	first, last := max(guilty-around, 1), min(guilty+around, len(source.Lines))
	for first < guilty && strings.TrimSpace(source.Lines[first-1]) == "" {
		first++
	}
	for last > guilty && strings.TrimSpace(source.Lines[last-1]) == "" {
		last--
	}
	s.banner(fmt.Sprintf("%s in %s", place.Position(), s.name(place.Function, s.width/2)), s.palette.Name)
	if source.Changed {
		s.banner("The file has been edited since it was compiled, so these may be other lines.", s.palette.Caution)
	}
	for n := first; n <= last; n++ {
		mark, look := " ", style(s.palette.Faint)
		if n == guilty {
			mark, look = ">", s.palette.Strong
		}
		text := terminal.Clean(strings.ReplaceAll(source.Lines[n-1], "\t", "    "))
		line := fmt.Sprintf("  %s %*d | %s", mark, len(fmt.Sprint(last)), n, text)
		s.WriteString(look(terminal.Clip(strings.TrimRight(line, " "), s.width)) + "\n")
	}
	s.WriteString("\n")
}

func (s *screen) instruction() {
	v := s.verdict
	s.section("Instruction")
	pc, ok := v.FaultPC.Get()
	if !ok || v.Hang != nil {
		return
	}
	s.say(strings.TrimSpace(fmt.Sprintf("%s  at %v", v.Instruction, pc)), plain)
	if at := v.StoppedAt; at != nil && at.Line != 0 && v.AssertAt == nil && at.Position() != v.Position() {
		s.say(fmt.Sprintf("The %s ran on, and stopped at %s.", s.terms.Wave, at.Position()), s.palette.Faint)
	}
}

func (s *screen) lanes() {
	v := s.verdict
	if !v.WaveID.Known || v.Hang != nil {
		return
	}
	who := fmt.Sprintf("%s id %v, whose %s is unknown", s.terms.Wave, v.WaveID, s.terms.Workgroup)
	if v.Workgroup.Known && v.WaveInGroup.Known {
		who = fmt.Sprintf("%s %v of %s %v", s.terms.Wave, v.WaveInGroup, s.terms.Workgroup, v.Workgroup)
	}
	s.section("Lanes")
	if len(v.Lanes) == 0 {
		s.say("unknown, in "+who, plain)
		return
	}
	s.say(terminal.Ranges(v.FaultingLanes)+" in "+who, plain)
	if v.Lanes[0].Global.Known && v.Dispatch != nil {
		s.say(s.workItems(), plain)
	}
}

// workItems names the faulting lanes as the source does: by their ids in the workgroup and the grid.
func (s *screen) workItems() string {
	lanes := s.verdict.Lanes
	noun := s.terms.WorkItem
	if len(lanes) > 1 {
		noun += "s"
	}
	if grid := s.verdict.Dispatch.Grid.Value; grid[1] > 1 || grid[2] > 1 {
		first, last := lanes[0], lanes[len(lanes)-1]
		if len(lanes) == 1 {
			return fmt.Sprintf("%s %v of the %s, %v of the grid", noun, first.WorkItem, s.terms.Workgroup, first.Global)
		}
		return fmt.Sprintf("%s from %v to %v of the %s, %v to %v of the grid",
			noun, first.WorkItem, last.WorkItem, s.terms.Workgroup, first.Global, last.Global)
	}
	var local, global []int
	for _, lane := range lanes {
		local, global = append(local, int(lane.WorkItem.Value[0])), append(global, int(lane.Global.Value[0]))
	}
	if len(lanes) > 1 && len(terminal.Ranges(global)) > s.room() {
		return fmt.Sprintf("%s from %d to %d of the %s, %d to %d of the grid",
			noun, local[0], local[len(local)-1], s.terms.Workgroup, global[0], global[len(global)-1])
	}
	return fmt.Sprintf("%s %s of the %s; %s of the grid", noun, terminal.Ranges(local), s.terms.Workgroup, terminal.Ranges(global))
}

var accessNouns = map[wave.AccessKind]string{wave.Read: "a read", wave.Write: "a write", wave.Atomic: "an atomic update"}

func (s *screen) address() {
	v := s.verdict
	s.section("Address")
	address, ok := v.FaultAddress.Get()
	if !ok {
		return
	}
	text := address.String()
	if m := v.FaultMemory; m != nil && address>>32 == 0 && (m.Kind == diagnose.LocalRegion || m.Kind == diagnose.PrivateRegion) {
		text = "offset " + text
	}
	if size, ok := v.AccessSize.Get(); ok {
		text += fmt.Sprintf(", %s of %s", accessNouns[v.Access], terminal.Count(size, "byte"))
	}
	if len(v.Lanes) > 1 && v.Lanes[0].Address != v.Lanes[len(v.Lanes)-1].Address {
		text += fmt.Sprintf(" by lane %d", v.Lanes[0].Number)
	}
	s.say(text, plain)
	if v.Origin != nil {
		s.say(v.Origin.Description, plain)
	}
	if v.Operand != nil {
		s.say(v.Operand.Description, plain)
	}
}

func (s *screen) descriptor() {
	if s.section("Descriptor"); s.verdict.Descriptor != nil {
		s.say(string(s.verdict.Descriptor.Description), plain)
	}
}

func (s *screen) product() {
	if s.section("Product"); s.verdict.Product != nil {
		s.say(string(s.verdict.Product.Description), plain)
		matrices := s.verdict.Product.Matrices
		for _, m := range matrices[:s.limit(len(matrices), 4)] {
			s.say(fmt.Sprintf("%s  %s: %s", m.Name, m.Shape(), terminal.Size(m.Bytes)), plain)
		}
	}
}

func (s *screen) candidates() {
	candidates := s.verdict.Candidates
	s.section("Candidates")
	shown := s.limit(len(candidates), 4)
	for _, c := range candidates[:shown] {
		s.say(cmp.Or(c.Position(), c.PC.String())+"  "+string(c.Instruction), plain)
		s.item("  "+c.Reason, "  ", s.palette.Faint)
	}
	s.more(len(candidates)-shown, "candidate")
}

func (s *screen) stack() {
	frames := s.verdict.CallStack
	if s.verdict.Hang != nil && s.verdict.Fault != wave.NoFault {
		return
	}
	s.section("Stack")
	shown := s.limit(len(frames), 8)
	rows := make([][]string, shown)
	for i, f := range frames[:shown] {
		where := f.Position()
		if offset, ok := f.Offset.Get(); ok && where == "" {
			where = fmt.Sprintf("+%#x", offset)
		}
		where = cmp.Or(where, f.PC.String())
		if f.Inlined {
			where += " (inlined)"
		}
		name := cmp.Or(s.name(f.Function, s.room()-32), "??")
		rows[i] = []string{fmt.Sprintf("#%d", i), name, where}
	}
	s.table(rows, func(row int) style {
		if frames[row].Toolchain {
			return s.palette.Faint
		}
		return plain
	})
	s.more(len(frames)-shown, "frame")
}

func (s *screen) launch() {
	v := s.verdict
	s.section("Kernel")
	if v.Hang == nil || v.Fault == wave.NoFault {
		s.say(s.name(v.Kernel, 2*s.room()), s.palette.Name)
		if d := v.Dispatch; d != nil && d.Grid.Known {
			s.say(fmt.Sprintf("%s %ss in %ss of %s", extent(d.Grid.Value), s.terms.WorkItem, s.terms.Workgroup, extent(d.WorkgroupSize.Value)), plain)
		}
	}
	if v.GPU == nil {
		return
	}
	s.section("GPU")
	text := strings.TrimSpace(fmt.Sprintf("%s %s", v.GPU.Name, v.Arch))
	if v.GPU.PCI != "" {
		text += " at " + string(v.GPU.PCI)
	}
	text += fmt.Sprintf(" (id %d)", v.GPU.ID)
	if d := v.Dispatch; d != nil {
		text += fmt.Sprintf(", queue %d", d.Queue)
		if d.Packet.Known {
			text += fmt.Sprintf(", %s %v", s.terms.Dispatch, d.Packet)
		}
	}
	s.say(text, plain)
}

// extent writes a size without the trailing dimensions that are 1.
func extent(d wave.Dim3) string {
	axes := len(d)
	for axes > 1 && d[axes-1] == 1 {
		axes--
	}
	parts := make([]string, axes)
	for i := range parts {
		parts[i] = terminal.Number(int(d[i]))
	}
	return strings.Join(parts, " x ")
}
