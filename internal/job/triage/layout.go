package triage

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"gpudbg/internal/base/terminal"
	"gpudbg/internal/diagnose/report"
	"gpudbg/internal/job/answer"
)

// What the text, Markdown and HTML forms have in common. All of it is still untrusted.

// fact is one labelled line about a bucket.
type fact struct{ label, value string }

const timeLayout = "2006-01-02 15:04:05.999 MST"

func (b *Bucket) facts() []fact {
	from := func(value Text, sources ...Source) string {
		names := make([]string, len(sources))
		for i, source := range sources {
			names[i] = string(source)
		}
		if value == "" {
			return ""
		}
		return fmt.Sprintf("%s (from the %s)", value, strings.Join(names, " and the "))
	}
	var firstSeen Text
	if b.FirstSeen.Known {
		firstSeen = Text(b.FirstSeen.Value.Format(timeLayout))
	}
	var localRanks []int
	for _, f := range b.failures {
		if !f.Rank.Known && f.LocalRank.Known {
			localRanks = append(localRanks, f.LocalRank.Value)
		}
	}
	facts := []fact{
		{"meaning", string(b.Meaning)},
		{"caution", b.caution()},
		{"ranks", from(b.Ranks, b.RanksFrom...)},
		{"local ranks", terminal.Ranges(localRanks)},
		{"hosts", from(b.Hosts, b.HostsFrom...)},
		{"GPUs", string(b.GPUs)},
		{"first seen", from(firstSeen, b.TimeFrom)},
		{"signature", b.Signature},
		{"example", b.exampleCommand()},
	}
	return slices.DeleteFunc(facts, func(f fact) bool { return f.value == "" })
}

func (b *Bucket) caution() string {
	switch {
	// The last warning says why there are no waves or no line.
	case (b.Role == Unclear || b.Verdict != nil && b.Verdict.Line == 0) && len(b.best.Warnings) > 0:
		return b.best.Warnings[len(b.best.Warnings)-1]
	case b.Meaning != "" && b.Role == Faulted && b.Kernel == "" && b.best.Detail == 0 && b.Count > 1:
		return "The logs name no place in the code, so these may be different bugs."
	}
	return ""
}

// exampleCommand is what to run to see the best example in full.
func (b *Bucket) exampleCommand() string {
	words := []string{"gpucore", "explain"}
	switch {
	case b.best.Evidence != FromDump:
		words[1] = "log"
	case b.Meaning != "" && len(b.best.Logs) > 0:
		return "gpucore log " + shellWord(b.best.Logs[0])
	}
	for _, path := range b.Example {
		words = append(words, shellWord(path))
	}
	return strings.Join(words, " ")
}

// shellWord quotes a path so that pasting the command runs nothing else.
func shellWord(path string) string {
	if strings.HasPrefix(path, "-") {
		path = "./" + path
	}
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=./,:@%"
	if strings.Trim(path, plain) == "" {
		return path
	}
	return "'" + strings.ReplaceAll(path, "'", `'\''`) + "'"
}

// tags are the short remarks after a bucket's count.
func (b *Bucket) tags() string {
	tags := []string{terminal.Count(b.Count, b.noun())}
	if b.best.Confidence != "" {
		tags = append(tags, string(b.best.Confidence))
	}
	if b.New.Value {
		tags = append(tags, "NEW")
	}
	return strings.Join(tags, ", ")
}

func (b *Bucket) noun() string {
	if b.best.Evidence == FromDump {
		return "dump"
	}
	return "report"
}

// verdictText is the bucket's example as `gpucore explain` prints it, or "" for one from a log.
func (b *Bucket) verdictText() string {
	var text strings.Builder
	if b.Verdict != nil {
		_ = report.Text(&text, b.Verdict, report.Options{}) // a Builder takes every write
	}
	return text.String()
}

// totals says what was read and found.
func (r *Report) totals() string {
	files := terminal.Count(r.Read.Dumps, "dump") + " and " + terminal.Count(r.Read.Logs, "text file")
	if r.Read.Flights > 0 {
		files = strings.Replace(files, " and ", ", ", 1) + " and " + terminal.Count(r.Read.Flights, "flight record")
	}
	text := "Read " + files
	if len(r.Failures) > 0 {
		text = fmt.Sprintf("%s in %s, from %s", terminal.Count(len(r.Failures), "failure"), terminal.Count(len(r.Buckets), "bucket"), files)
	}
	if len(r.Unreadable) > 0 {
		text += fmt.Sprintf("; %s could not be read", terminal.Count(len(r.Unreadable), "file"))
	}
	if r.Part != nil {
		text += fmt.Sprintf("; this is only part %d of %d", r.Part.Index, r.Part.Count)
	}
	return text + "."
}

// laterFindings are those that the verdict has not said.
func (r *Report) laterFindings() []Finding {
	return slices.DeleteFunc(slices.Clone(r.Findings), func(f Finding) bool {
		return strings.HasSuffix(r.Headline, f.Text) || r.Verdict != nil && slices.Contains(r.Verdict.subsumes, f.Kind)
	})
}

// verdictFacts are the lines under the headline. A label stands only on the first of its lines.
func (r *Report) verdictFacts() (facts []fact) {
	const shown = 6
	v := r.Verdict
	if v == nil {
		return nil
	}
	add := func(label string, values ...string) {
		if more := len(values) - shown; more > 1 {
			values = append(values[:shown:shown], fmt.Sprintf("and %s more, which --json lists", terminal.Number(more)))
		}
		for _, value := range values {
			facts, label = append(facts, fact{label, value}), ""
		}
	}
	add("culprit", v.culpritText())
	add("confidence", string(v.Confidence))
	add("evidence", v.Evidence...)
	add("then", v.Consequences...)
	add("action", strings.TrimSpace(string(cmp.Or(r.Action, "unknown"))+". "+string(v.Advice)))
	return facts
}

func (v *Verdict) culpritText() string {
	const mostDevices = 8
	var ranks []int
	hosts, gpus := map[string]bool{}, map[string]bool{}
	for _, c := range v.Culprits {
		if c.Rank.Known {
			ranks = append(ranks, c.Rank.Value)
		}
		hosts[string(c.Host)], gpus[string(c.GPU)] = true, true
	}
	delete(hosts, "")
	delete(gpus, "")
	parts := []string{"no rank is named"}
	if len(ranks) > 0 {
		parts[0] = answer.Ranks(answer.Set(ranks))
	}
	if len(hosts) > 0 {
		parts = append(parts, "host "+nameRanges(sortedKeys(hosts)))
	}
	if len(gpus) > 0 && len(gpus) <= mostDevices {
		noun := "GPU "
		if strings.HasPrefix(v.Cause, "SXid") {
			noun = "switch "
		}
		parts = append(parts, noun+nameRanges(sortedKeys(gpus)))
	}
	return strings.Join(parts, "; ")
}

// isFolded reports whether the verdict has said all that there is to say of a bucket.
func (r *Report) isFolded(b *Bucket) bool {
	return r.Verdict != nil && r.Verdict.folded[b.Signature] && b.best.Evidence != FromDump && !b.New.Value
}

// withOutput returns the dumps on which commands ran, in order of path.
func (r *Report) withOutput() []*Failure {
	failures := slices.DeleteFunc(slices.Concat(r.Failures, r.Notes), func(f *Failure) bool { return f.Output == "" })
	slices.SortFunc(failures, byPlace)
	return failures
}
