// Package triage turns a job's or a fleet's dumps, logs and flight records into one report:
// what started it, on which rank, what to do, and which failures are the same bug.
//
// Each file gives records on its own, and a report is a function of the sorted
// records. That is why neither the number of workers nor a split into parts can
// change it. Diagnosing one dump and reading one log are other packages' work.
package triage

import (
	"slices"
	"time"

	"gpudbg/internal/diagnose"
	"gpudbg/internal/job/answer"
	"gpudbg/internal/job/flight"
	"gpudbg/internal/job/standing"
	"gpudbg/wave"
)

// Format marks a stored report, so that it can be told from other JSON.
const Format = "gpucore-triage"

// Text is a string that is empty if unknown, and then null in JSON.
type Text = diagnose.Text

// Report is the document of `gpucore triage --json`. People store it, so keys
// are only ever added. Its text comes from dumps and logs: clean it before showing it.
type Report struct {
	Schema int    `json:"schema"`
	Format string `json:"format"`
	// Version is that of the stored records. See migrate.
	Version int `json:"version"`
	// Headline is the answer in one line.
	Headline string `json:"headline"`
	// CulpritRanks is nil if the evidence names nobody. CulpritHosts are their hosts, or those of a broken device.
	CulpritRanks []int         `json:"culprit_ranks"`
	CulpritHosts []string      `json:"culprit_hosts"`
	Action       answer.Action `json:"action"`
	// Verdict is nil if nothing was recognised.
	Verdict  *Verdict  `json:"verdict"`
	Findings []Finding `json:"findings"`
	// Buckets are largest first, and Failures earliest first.
	Buckets  []*Bucket  `json:"buckets"`
	Failures []*Failure `json:"failures"`
	// Notes are what is no failure but bears on the verdict: exits, counters, and the drivers' harmless lines.
	Notes []*Failure `json:"notes"`
	// Flights are where each rank's flight record says it stood.
	Flights []*flight.Dump `json:"flights"`
	// Processes are where each stood whose dump has its threads.
	Processes  []*standing.Process `json:"processes"`
	Unreadable []Unreadable        `json:"unreadable"`
	Read       Tally               `json:"read"`
	// Gone lists the baseline's signatures that no bucket has. It is nil without a baseline.
	Gone     []string `json:"gone"`
	Part     *Part    `json:"part"`
	Warnings []string `json:"warnings"`
}

// Tally counts the inputs by what they turned out to be.
type Tally struct {
	Dumps int `json:"dumps"`
	// Logs counts every text file, with a fault in it or not.
	Logs    int `json:"logs"`
	Flights int `json:"flight_records"`
}

// Unreadable is a file that gave nothing, and why.
type Unreadable struct {
	Path  string `json:"path"`
	Error string `json:"error"`
}

// Bucket is the failures that share a signature.
type Bucket struct {
	Signature string     `json:"signature"`
	Count     int        `json:"count"`
	Fault     wave.Fault `json:"fault"`
	Kernel    Text       `json:"kernel"`
	Summary   string     `json:"summary"`
	Role      Role       `json:"role"`
	// New is true for a signature that the baseline lacks, and unknown without a baseline.
	New wave.Optional[bool] `json:"new"`
	// Hosts, Ranks and GPUs are ranges, such as "node[01-04]" and "0-16, 18-63".
	Hosts     Text                     `json:"hosts"`
	Ranks     Text                     `json:"ranks"`
	GPUs      Text                     `json:"gpus"`
	FirstSeen wave.Optional[time.Time] `json:"first_seen"`
	HostsFrom []Source                 `json:"hosts_from"`
	RanksFrom []Source                 `json:"ranks_from"`
	TimeFrom  Source                   `json:"first_seen_from"`
	// Inputs are the files of the failures, and Logs the other files that tell of them.
	Inputs []string `json:"inputs"`
	Logs   []string `json:"logs"`
	// Example is the files of the failure that says the most, and Verdict is its, if it is a dump.
	Example []string          `json:"example"`
	Verdict *diagnose.Verdict `json:"verdict"`
	// Meaning explains the example, if it is from a log.
	Meaning Text `json:"meaning"`

	failures []*Failure
	best     *Failure
}

// FindingKind says what a finding points out.
type FindingKind string

// The kinds of finding.
const (
	// Culprit is the few that faulted while the rest waited.
	Culprit FindingKind = "culprit"
	// HardwareFault is an error that the driver or runtime blames on a GPU.
	HardwareFault FindingKind = "hardware"
	// PastHardwareFault is one from a day on which no job here failed.
	PastHardwareFault FindingKind = "past_hardware"
	Earliest          FindingKind = "earliest"
	// OddRank is the one process whose failure is unlike all others.
	OddRank FindingKind = "odd_rank"
	// SilentRank left nothing, while all others waited.
	SilentRank FindingKind = "silent_rank"
	// SuspectGPU and SuspectHost fail in several unrelated ways.
	SuspectGPU  FindingKind = "suspect_gpu"
	SuspectHost FindingKind = "suspect_host"
	// Widespread is one fault on several GPUs, which clears each of them.
	Widespread FindingKind = "widespread"
)

// Finding is something that shows only across failures.
type Finding struct {
	Kind       FindingKind `json:"kind"`
	Text       string      `json:"text"`
	Ranks      []int       `json:"ranks"`
	Host       Text        `json:"host"`
	GPU        Text        `json:"gpu"`
	Signatures []string    `json:"signatures"`
}

// HasNew reports whether any bucket is missing from the baseline.
func (r *Report) HasNew() bool {
	return slices.ContainsFunc(r.Buckets, func(b *Bucket) bool { return b.New.Value })
}

// Compare marks the buckets that baseline lacks, and notes those that only it has.
func (r *Report) Compare(baseline *Report) {
	old := map[string]bool{}
	for _, bucket := range baseline.Buckets {
		old[bucket.Signature] = true
	}
	for _, bucket := range r.Buckets {
		bucket.New = wave.Known(!old[bucket.Signature])
		delete(old, bucket.Signature)
	}
	r.Gone = sortedKeys(old)
}
