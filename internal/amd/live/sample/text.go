package sample

import (
	"cmp"
	"fmt"
	"io"
	"path"
	"strings"
	"text/tabwriter"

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

	table := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	if len(p.Lines) > 0 {
		fmt.Fprint(table, "\n SHARE\t  WAVES\tWHERE\tIN\n")
	}
	for _, line := range p.Lines[:min(len(p.Lines), linesShown)] {
		fmt.Fprintf(table, "%5.1f%%\t%7s\t%s\t%s\n", 100*float64(line.WaveSamples)/float64(p.WaveSamples), terminal.Number(line.WaveSamples), line.where(), line.within())
	}
	writeRest(table, len(p.Lines)-linesShown, "more line")
	if len(p.Waves) > 0 {
		fmt.Fprint(table, "\nSTATE\t  WAVES\tLAST SEEN AT\tIN\n")
	}
	for _, group := range p.Waves[:min(len(p.Waves), groupsShown)] {
		fmt.Fprintf(table, "%s\t%7s\t%s\t%s\n", terminal.Clean(string(group.State)), terminal.Number(group.Count), group.where(), group.within())
	}
	writeRest(table, len(p.Waves)-groupsShown, "more group")
	_ = table.Flush() // A builder takes everything.
	_, err := io.WriteString(w, out.String())
	return err
}

func writeRest(w io.Writer, count int, noun string) {
	if count > 0 {
		fmt.Fprintf(w, "and %s (--json has all)\n", terminal.Count(count, noun))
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
