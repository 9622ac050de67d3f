package triage

import (
	"cmp"
	"slices"

	"gpudbg/internal/base/cli"
	"gpudbg/internal/base/terminal"
	"gpudbg/internal/diagnose"
	"gpudbg/internal/job/flight"
	"gpudbg/internal/job/standing"
)

// harvest is all that reading gives, in any order.
type harvest struct {
	records, notes []*Failure
	flights        []*flight.Dump
	processes      []*standing.Process
	// partial is true if these are only some of the run's files.
	partial bool
	// examples holds each signature's best dump. Other verdicts are dropped, which bounds memory.
	examples   map[string]example
	unreadable []Unreadable
	read       Tally
	warnings   []string
}

type example struct {
	record  *Failure
	verdict *diagnose.Verdict
}

func (h *harvest) offer(record *Failure, verdict *diagnose.Verdict) {
	if h.examples == nil {
		h.examples = map[string]example{}
	}
	if best, ok := h.examples[record.Signature]; !ok || byWorth(record, best.record) < 0 {
		h.examples[record.Signature] = example{record, verdict}
	}
}

func (h *harvest) add(other *harvest) {
	h.records, h.notes, h.flights = append(h.records, other.records...), append(h.notes, other.notes...), append(h.flights, other.flights...)
	h.processes = append(h.processes, other.processes...)
	for _, e := range other.examples {
		h.offer(e.record, e.verdict)
	}
	h.unreadable = append(h.unreadable, other.unreadable...)
	h.read = Tally{h.read.Dumps + other.read.Dumps, h.read.Logs + other.read.Logs, h.read.Flights + other.read.Flights}
	h.warnings = append(h.warnings, other.warnings...)
}

func (h *harvest) report() *Report {
	// Records of one place come from one reader, in the order of its file.
	slices.SortStableFunc(h.records, byPlace)
	slices.SortFunc(h.unreadable, func(a, b Unreadable) int { return cmp.Or(cmp.Compare(a.Path, b.Path), cmp.Compare(a.Error, b.Error)) })
	slices.Sort(h.warnings)
	slices.SortStableFunc(h.notes, byPlace)
	slices.SortFunc(h.flights, func(a, b *flight.Dump) int { return cmp.Or(cmp.Compare(a.Rank, b.Rank), cmp.Compare(a.Path, b.Path)) })
	slices.SortFunc(h.processes, func(a, b *standing.Process) int { return cmp.Compare(a.Path, b.Path) })
	r := &Report{
		Processes: append([]*standing.Process{}, h.processes...),
		Schema:    cli.Schema, Format: Format, Version: version, Notes: append([]*Failure{}, h.notes...), Flights: append([]*flight.Dump{}, h.flights...),
		Buckets: []*Bucket{}, Failures: join(withoutCopies(h.records)), Read: h.read,
		Unreadable: append([]Unreadable{}, slices.Compact(h.unreadable)...), Warnings: append([]string{}, slices.Compact(h.warnings)...),
	}
	slices.SortStableFunc(r.Failures, byTime)
	bySignature := map[string]*Bucket{}
	for _, f := range r.Failures {
		f.Logs, f.Warnings = append([]string{}, f.Logs...), append([]string{}, f.Warnings...)
		if bySignature[f.Signature] == nil {
			bySignature[f.Signature] = &Bucket{Signature: f.Signature, Verdict: h.examples[f.Signature].verdict}
			r.Buckets = append(r.Buckets, bySignature[f.Signature])
		}
		bySignature[f.Signature].failures = append(bySignature[f.Signature].failures, f)
	}
	for _, bucket := range r.Buckets {
		bucket.describe()
	}
	slices.SortFunc(r.Buckets, func(a, b *Bucket) int {
		return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.Signature, b.Signature))
	})
	r.Findings = findings(r)
	r.judge(h.partial)
	return r
}

// describe fills in a bucket from its failures, which are in order of time.
func (b *Bucket) describe() {
	b.best = slices.MinFunc(b.failures, byWorth)
	b.Count, b.Fault, b.Kernel, b.Role = len(b.failures), b.best.Fault, b.best.Kernel, b.best.Role
	b.Summary, b.Meaning, b.Example = b.best.Summary, b.best.Meaning, b.best.Inputs
	b.FirstSeen, b.TimeFrom = b.failures[0].Time, b.failures[0].TimeFrom
	hosts, gpus, inputs, logs := map[string]bool{}, map[string]bool{}, map[string]bool{}, map[string]bool{}
	hostsFrom, ranksFrom := map[Source]bool{}, map[Source]bool{}
	for _, f := range b.failures {
		if f.Host != "" {
			hosts[string(f.Host)], hostsFrom[f.HostFrom] = true, true
		}
		if f.Rank.Known {
			ranksFrom[f.RankFrom] = true
		}
		if f.GPU != "" {
			gpus[string(f.GPU)] = true
		}
		for _, path := range f.Inputs {
			inputs[path] = true
		}
		for _, path := range f.Logs {
			logs[path] = true
		}
	}
	b.Hosts, b.GPUs = Text(nameRanges(sortedKeys(hosts))), Text(nameRanges(sortedKeys(gpus)))
	b.Ranks = Text(terminal.Ranges(ranksOf(b.failures)))
	b.HostsFrom, b.RanksFrom, b.Inputs, b.Logs = sortedKeys(hostsFrom), sortedKeys(ranksFrom), sortedKeys(inputs), sortedKeys(logs)
}

// ranksOf returns the known ranks, each once, in rising order.
func ranksOf(failures []*Failure) []int {
	ranks := map[int]bool{}
	for _, f := range failures {
		if f.Rank.Known {
			ranks[f.Rank.Value] = true
		}
	}
	return sortedKeys(ranks)
}
