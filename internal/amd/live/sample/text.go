package sample

import (
	"cmp"
	"fmt"
	"io"
	"path"
	"strings"

	"gpudbg/internal/base/terminal"
)

const (
	linesShown  = 15
	groupsShown = 10
	nameWidth   = 48
)

// WriteText prints the hot lines, and what the waves that stay are doing.
func (p *Profile) WriteText(w io.Writer) error {
	var out strings.Builder
	fmt.Fprintf(&out, "%s\n\n%s of process %d in %.1f s", terminal.PaletteFor(w).Strong(p.conclusion()), terminal.Count(p.Samples, "sample"), p.PID, p.Seconds)
	if p.IdleSamples > 0 {
		fmt.Fprintf(&out, ", %s without a wave", terminal.Number(p.IdleSamples))
	}
	fmt.Fprintf(&out, "; its queues stood still for %.0f ms.\n", 1000*p.SuspendedSeconds)

	lines, groups := [][]string{{" SHARE", "  WAVES", "WHERE", "IN"}}, [][]string{{"STATE", "  WAVES", "LAST SEEN AT", "IN"}}
	for _, line := range p.Lines {
		share := fmt.Sprintf("%5.1f%%", 100*float64(line.WaveSamples)/float64(p.WaveSamples))
		lines = append(lines, []string{share, fmt.Sprintf("%7s", terminal.Number(line.WaveSamples)), line.where(), line.within()})
	}
	for _, group := range p.Waves {
		groups = append(groups, []string{string(group.State), fmt.Sprintf("%7s", terminal.Number(group.Count)), group.where(), group.within()})
	}
	writeTable(&out, lines, linesShown, "more line")
	writeTable(&out, groups, groupsShown, "more group")
	_, err := io.WriteString(w, out.String())
	return err
}

// writeTable writes the headings and the first rows, if there are any.
func writeTable(w io.Writer, rows [][]string, shown int, noun string) {
	if len(rows) > 1 {
		fmt.Fprintf(w, "\n%s\n", strings.Join(terminal.Table(rows[:min(len(rows), shown+1)]), "\n"))
	}
	if rest := len(rows) - 1 - shown; rest > 0 {
		fmt.Fprintf(w, "and %s (--json has all)\n", terminal.Count(rest, noun))
	}
}

func (p *Profile) conclusion() string {
	counts := map[State]int{}
	for _, group := range p.Waves {
		counts[group.State] += group.Count
	}
	waves := func(state State) string { return terminal.Count(counts[state], "wave") }
	moving := counts[Slow] > 0 || p.FinishedWaves > 0
	switch {
	case p.ProcessEnded:
		return "The process finished its GPU work while it was sampled."
	case p.WaveSamples == 0:
		return "Idle: no sample found a wave on a GPU."
	case counts[Stopped] > 0:
		return fmt.Sprintf("Stopped: %s halted by a fault or trap. `gpudbg snapshot` will tell why.", waves(Stopped))
	case counts[Stuck] > 0 && counts[Slow] > 0:
		return fmt.Sprintf("Partly stuck: %s made no progress, while %s did.", waves(Stuck), terminal.Number(counts[Slow]))
	case counts[Stuck] > 0:
		return fmt.Sprintf("Stuck: %s made no progress. `gpudbg snapshot` will tell what they wait for.", waves(Stuck))
	case counts[Slow] > 0:
		return fmt.Sprintf("Slow, not stuck: %s kept changing their registers.", waves(Slow))
	case moving && len(counts) == 0:
		return "Not stuck: waves come and go."
	}
	return "Too few samples to tell stuck waves from slow ones."
}

func (p Place) where() string {
	switch {
	case p.Line.Known:
		return terminal.Clean(fmt.Sprintf("%s:%d", path.Base(p.File.Value), p.Line.Value))
	case p.File.Known:
		return terminal.Clean(path.Base(p.File.Value)) + " (no line)"
	}
	return shorten(p.Instruction.Value)
}

func (p Place) within() string {
	if p.Function.Known && p.Kernel.Known && p.Function != p.Kernel {
		return shorten(p.Function.Value) + ", kernel " + shorten(p.Kernel.Value)
	}
	return shorten(cmp.Or(p.Kernel.Value, p.Function.Value, "unknown"))
}

// shorten drops the middle of a long name, which keeps an instruction's offset.
func shorten(name string) string {
	if runes := []rune(name); len(runes) > nameWidth {
		const tail = 12
		name = string(runes[:nameWidth-tail-1]) + "…" + string(runes[len(runes)-tail:])
	}
	return terminal.Clean(name)
}
