package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"gpudbg/internal/base/terminal"
	"gpudbg/internal/diagnose"
	"gpudbg/wave"
)

// argumentRow is an argument or a field, under the name by which the verdict refers to it.
type argumentRow struct {
	label string
	diagnose.Argument
}

func argumentRows(arguments []diagnose.Argument) []argumentRow {
	var rows []argumentRow
	for i, arg := range arguments {
		if len(arg.Fields) == 0 || arg.Fields[0].Guessed {
			rows = append(rows, argumentRow{diagnose.ArgumentLabel(arg.Name, i), arg})
		}
		for _, field := range arg.Fields {
			rows = append(rows, argumentRow{string(field.Name), field})
		}
	}
	return rows
}

func (s *screen) arguments() {
	const most = 10
	v := s.verdict
	s.section("Arguments")
	rows := argumentRows(v.KernelArgs)
	guilty := func(row argumentRow) bool { return v.Origin != nil && row.label == v.Origin.Argument }
	all := len(rows)
	// To make room, drop numbers before pointers, and never the guilty one.
	for _, keepPointers := range []bool{true, false} {
		for i := len(rows) - 1; i >= 0 && len(rows) > s.limit(all, most); i-- {
			if !guilty(rows[i]) && (!keepPointers || rows[i].Memory == nil) {
				rows = slices.Delete(rows, i, i+1)
			}
		}
	}
	cells := make([][]string, len(rows))
	for i, row := range rows {
		cells[i] = []string{s.name(diagnose.Text(row.label), 24), s.name(row.Type, 22), argumentValue(row.Argument)}
		if row.Memory != nil {
			cells[i] = append(cells[i], pointee(row.Argument, guilty(row)))
		}
	}
	s.table(cells, func(row int) style {
		if guilty(rows[row]) {
			return s.palette.Strong
		}
		return plain
	})
	s.more(all-len(rows), "value")
}

func argumentValue(arg diagnose.Argument) string {
	switch {
	case arg.Value != "":
		return arg.Value.String()
	case arg.Bytes != "":
		return "(" + terminal.Count(arg.Size, "byte") + " by value)"
	}
	return "(not in the dump)"
}

var regionWords = map[diagnose.RegionKind]string{
	diagnose.NullRegion: "null", diagnose.DeviceRegion: "device memory", diagnose.HostRegion: "host memory",
	diagnose.UnmappedRegion: "unmapped", diagnose.ReservedRegion: "freed, or for the GPU alone", diagnose.NonCanonicalRegion: "non-canonical",
	diagnose.LocalRegion: "LDS", diagnose.PrivateRegion: "scratch",
}

func pointee(arg diagnose.Argument, guilty bool) string {
	text := regionWords[arg.Memory.Kind]
	if arg.Detail != "" {
		text = string(arg.Detail)
	}
	if arg.Allocation != nil && arg.Detail == "" {
		text = arg.Allocation.Description
	} else if arg.Guessed {
		text += " (guessed pointer)"
	}
	if guilty {
		text += "  <--"
	}
	return strings.TrimSpace(text)
}

func (s *screen) waves() {
	v := s.verdict
	groups := slices.Clone(v.Groups)
	title := strings.ToUpper(s.terms.Wave[:1]) + s.terms.Wave[1:] + "s"
	switch {
	case len(groups) == 0:
		return
	case v.Fault != wave.NoFault && v.Hang == nil && v.WaveID.Known:
		title = "Other " + s.terms.Wave + "s"
		groups[0].Count--
		groups[0].Description = "faulted and stopped at the same place"
		if groups[0].Count == 0 {
			groups = groups[1:]
		}
	}
	s.section(title)
	if len(groups) == 0 {
		s.say("none: the rest had ended or not yet started", s.palette.Faint)
	}
	shown := s.limit(len(groups), 5)
	for _, g := range groups[:shown] {
		text := terminal.Number(g.Count)
		if g.Kernel != "" && (g.Kernel != v.Kernel || v.Hang != nil && v.Fault != wave.NoFault) {
			text += " of " + s.name(g.Kernel, 32)
		}
		text += " " + g.Description + callers(g)
		if g.Partial {
			text += " (some lanes)"
		}
		s.item(text, "  ", plain)
	}
	if rest := groups[shown:]; len(rest) > 0 {
		count := 0
		for _, g := range rest {
			count += g.Count
		}
		s.say(fmt.Sprintf("and %s at %d other places (see --all)", terminal.Number(count), len(rest)), s.palette.Faint)
	}
}

// callers names the user's call that led to a group's place, which tells apart groups in one helper.
func callers(g diagnose.Group) string {
	frames := slices.DeleteFunc(slices.Clone(g.CallStack), func(f diagnose.Frame) bool { return f.Toolchain })
	if len(frames) < 2 || frames[1].Line == 0 || g.Activity == diagnose.Faulted {
		return ""
	}
	return "; called from " + frames[1].Position()
}

var stateWords = map[wave.DispatchState]string{
	wave.Running: "runs", wave.Waiting: "waits to run", wave.InFlight: "has not finished",
	wave.Finished: "was the last to finish", wave.Refused: "was refused",
}

func (s *screen) suspects() {
	s.section("Suspects")
	for _, suspect := range s.verdict.Suspects[:s.limit(len(s.verdict.Suspects), 4)] {
		s.item(fmt.Sprintf("%s, which %s (queue %d, %s %d)", kernelName(s.name(suspect.Kernel, 48)), stateWords[suspect.State], suspect.Queue, s.terms.Dispatch, suspect.Packet), "  ", plain)
		if suspect.Origin != nil {
			s.item("  the page is at "+suspect.Origin.Description, "  ", s.palette.Faint)
		}
	}
}

// queues shows the other work in flight, if there is any, and what it shares.
func (s *screen) queues() {
	v := s.verdict
	s.section("Queues")
	if len(v.Dispatches) > 1 || !v.WaveID.Known || s.options.Full {
		s.dispatches()
	}
	shown := s.limit(len(v.BlockedQueues), 3)
	for _, blocked := range v.BlockedQueues[:shown] {
		s.item(blocked.Description, "  ", plain)
	}
	s.more(len(v.BlockedQueues)-shown, "blocked queue")

	s.section("Shared")
	shown = s.limit(len(v.SharedBuffers), 2)
	for _, shared := range v.SharedBuffers[:shown] {
		var users []string
		for _, u := range shared.Users[:s.limit(len(shared.Users), 2)] {
			users = append(users, fmt.Sprintf("`%s` of %s (queue %d)", u.Argument, s.name(u.Kernel, 24), u.Queue))
		}
		if left := len(shared.Users) - len(users); left > 0 {
			users = append(users, fmt.Sprintf("%d more", left))
		}
		s.item(fmt.Sprintf("%v is %s", shared.Address, strings.Join(users, " and ")), "  ", plain)
	}
	s.more(len(v.SharedBuffers)-shown, "buffer")
}

func (s *screen) dispatches() {
	v := s.verdict
	if s.options.Full {
		for _, d := range v.Dispatches {
			s.item(fmt.Sprintf("queue %d, %s %d: %s %s", d.Queue, s.terms.Dispatch, d.Packet, kernelName(string(d.Kernel)), stateWords[d.State]), "  ", plain)
			for _, b := range d.Buffers {
				s.item(fmt.Sprintf("  %s = %v, %s", b.Argument, b.Address, b.Memory.Description), "    ", s.palette.Faint)
			}
		}
		return
	}
	var lines []string
	for rest := v.Dispatches; len(rest) > 0; {
		n := 1
		for n < len(rest) && rest[n].Queue == rest[0].Queue && rest[n].GPU == rest[0].GPU {
			n++
		}
		line := fmt.Sprintf("queue %d: %s %s", rest[0].Queue, kernelName(s.name(rest[0].Kernel, 32)), stateWords[rest[0].State])
		if n > 1 {
			line += ", then " + kernelName(s.name(rest[1].Kernel, 32))
		}
		if n > 2 {
			line += " and more"
		}
		lines, rest = append(lines, line), rest[n:]
	}
	shown := s.limit(len(lines), 3)
	for _, line := range lines[:shown] {
		s.item(line, "  ", plain)
	}
	s.more(len(lines)-shown, "queue")
}

func kernelName(name string) string { return cmp.Or(name, "an unknown kernel") }
