package triage

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"gpudbg/internal/diagnose"
	"gpudbg/internal/job/answer"
	"gpudbg/wave"
)

// Failure is one process's crash or hang. Fresh from one file it is called a
// record; the records that tell of the same failure are then joined into one.
type Failure struct {
	Signature  string     `json:"signature"`
	Fault      wave.Fault `json:"fault"`
	Role       Role       `json:"role"`
	Kernel     Text       `json:"kernel"`
	Summary    string     `json:"summary"`
	Confidence Text       `json:"confidence"`
	Evidence   Evidence   `json:"evidence"`
	// Inputs is a dump's one or two files, or a log. Line is the place in a log.
	Inputs []string      `json:"inputs"`
	Line   diagnose.Line `json:"log_line"`
	// Logs are the other files that tell of it.
	Logs []string `json:"logs"`
	Origin
	// Meaning is a log's message in plain words.
	Meaning Text `json:"meaning"`
	// Step tells apart waits at one place: the number of a collective.
	Step wave.Optional[int] `json:"step"`
	// Action is what this failure calls for, if it is the job's first cause.
	Action answer.Action `json:"action"`
	// Named are the ranks that a message is about, if it is not about its writer.
	Named []int `json:"named_ranks,omitempty"`
	// Detail is greater for a record that says more.
	Detail int   `json:"detail"`
	Clues  Clues `json:"clues"`
	// Output is what the --ex commands printed.
	Output   Text     `json:"output"`
	Warnings []string `json:"warnings"`
}

// Role says how a failure bears on the search for a cause.
type Role string

// The roles.
const (
	Faulted Role = "faulted"
	// Waiting is a process that did not fault, and most often waits for one that did.
	Waiting Role = "waiting"
	// Broken is an error of the hardware.
	Broken Role = "hardware"
	// Unclear is a dump without its waves, or a message without its error.
	Unclear Role = "unclear"
)

func (r Role) isFault() bool { return r == Faulted || r == Broken }

// Evidence is the kind of thing that a record was read from.
type Evidence string

// The kinds of evidence.
const (
	FromDump    Evidence = "dump"
	FromRuntime Evidence = "runtime"
	FromDriver  Evidence = "driver"
	// FromAPI is the error that a later call into CUDA or HIP returned.
	FromAPI Evidence = "api"
	// FromDebugger is a transcript of cuda-gdb or ROCgdb.
	FromDebugger Evidence = "debugger"
	// FromNotice is a framework's or launcher's message that tells of no GPU fault.
	FromNotice Evidence = "notice"
)

// richestFirst is the order in which records are joined.
var richestFirst = []Evidence{FromDump, FromRuntime, FromDebugger, FromDriver, FromAPI, FromNotice}

// Clues are what two records of one failure can have in common, besides their origin.
type Clues struct {
	Pages  []wave.Address `json:"pages,omitempty"`
	Queues []wave.Address `json:"queues,omitempty"`
	// DumpName is the base name of the dump, as it is or as a log gives it.
	DumpName string `json:"dump_name,omitempty"`
	// Op, Group and Elements describe the collective that timed out. Elements is 0 if unknown.
	Op       string `json:"op,omitempty"`
	Group    string `json:"group,omitempty"`
	Elements int    `json:"elements,omitempty"`
	// Counters are the numbers of the last collectives that the rank had queued and finished, if it said.
	Counters []int `json:"counters,omitempty"`
	// TimedOut is the rank on whose timeout this one was told to dump its flight record.
	TimedOut *int `json:"timed_out,omitempty"`
	// Calls are the collectives, by rank, that a report found to differ.
	Calls map[int]string `json:"calls,omitempty"`
	// First marks the exit that the launcher saw first.
	First bool `json:"first,omitempty"`
	// RaisedAt is the user's line in Python's traceback.
	RaisedAt string `json:"raised_at,omitempty"`
	// CalledAt is the user's line that called a collective which timed out.
	CalledAt string `json:"called_at,omitempty"`
	// Scope says within what LocalRank counts, if not within a host.
	Scope Scope `json:"scope,omitempty"`
}

// Scope is what a local rank counts within.
type Scope string

// The scopes other than a host.
const (
	InEngine Scope = "engine"
	InGroup  Scope = "group"
)

// Source says where a host, rank or time was learnt.
type Source string

// The sources.
const (
	// InDump is our own note, or the time that NVIDIA's driver records.
	InDump   Source = "dump"
	HostCore Source = "host core"
	LogLine  Source = "log"
	FileName Source = "file name"
	// NodeRead means that the file is on that host's own disk.
	NodeRead Source = "node read from"
	FileTime Source = "file time"
)

var surestFirst = []Source{InDump, HostCore, LogLine, FileName, NodeRead, FileTime, ""}

// MarshalJSON implements [json.Marshaler].
func (s Source) MarshalJSON() ([]byte, error) { return Text(s).MarshalJSON() }

// Origin is where and when a failure happened.
type Origin struct {
	Host     Text               `json:"host"`
	HostFrom Source             `json:"host_from"`
	Rank     wave.Optional[int] `json:"rank"`
	RankFrom Source             `json:"rank_from"`
	// LocalRank counts within a host, so it names a process only where Rank is unknown.
	LocalRank wave.Optional[int] `json:"local_rank"`
	PID       wave.Optional[int] `json:"pid"`
	// GPU is a PCI address, else the runtime's "node-3" or "index-1".
	GPU      Text                     `json:"gpu"`
	Time     wave.Optional[time.Time] `json:"time"`
	TimeFrom Source                   `json:"time_from"`
}

// learn takes from other what o lacks, or knows from a less sure source.
func (o *Origin) learn(other Origin) {
	surer := func(a, b Source) bool { return slices.Index(surestFirst, a) < slices.Index(surestFirst, b) }
	if other.Host != "" && surer(other.HostFrom, o.HostFrom) {
		o.Host, o.HostFrom = other.Host, other.HostFrom
	}
	if other.Rank.Known && surer(other.RankFrom, o.RankFrom) {
		o.Rank, o.RankFrom = other.Rank, other.RankFrom
	}
	if other.Time.Known && surer(other.TimeFrom, o.TimeFrom) {
		o.Time, o.TimeFrom = wave.Known(other.Time.Value.UTC()), other.TimeFrom
	}
	o.LocalRank, o.PID = cmp.Or(o.LocalRank, other.LocalRank), cmp.Or(o.PID, other.PID)
	if o.GPU == "" || !isPCI(o.GPU) && isPCI(other.GPU) {
		o.GPU = other.GPU
	}
}

func isPCI(gpu Text) bool { return strings.Contains(string(gpu), ":") }

// pciName spells an address as dumps do. NVIDIA's driver leaves out the function.
func pciName(address string) Text {
	if address = strings.TrimPrefix(address, "0000:"); address != "" && !strings.Contains(address, ".") {
		address += ".0"
	}
	return Text(address)
}

// who names a failure's process as well as is known: "rank 17 (node03, GPU c1:00.0)".
func (f *Failure) who() string {
	var names []string
	switch {
	case f.Rank.Known:
		names = append(names, fmt.Sprint("rank ", f.Rank))
	case f.LocalRank.Known:
		names = append(names, fmt.Sprint("local rank ", f.LocalRank))
	default:
		names = append(names, "the process in "+f.place())
	}
	if f.Host != "" {
		names = append(names, string(f.Host))
	}
	if f.GPU != "" {
		names = append(names, "GPU "+string(f.GPU))
	}
	if len(names) == 1 {
		return names[0]
	}
	return names[0] + " (" + strings.Join(names[1:], ", ") + ")"
}

// place returns the dump, or the log and line.
func (f *Failure) place() string {
	if f.Line > 0 {
		return fmt.Sprintf("%s:%d", f.Inputs[0], f.Line)
	}
	return f.Inputs[0]
}

func byPlace(a, b *Failure) int {
	return cmp.Or(slices.Compare(a.Inputs, b.Inputs), cmp.Compare(a.Line, b.Line), cmp.Compare(a.Signature, b.Signature))
}

// byTime puts failures without a time last.
func byTime(a, b *Failure) int {
	switch {
	case a.Time.Known && !b.Time.Known:
		return -1
	case !a.Time.Known && b.Time.Known:
		return 1
	}
	return cmp.Or(a.Time.Value.Compare(b.Time.Value), byPlace(a, b))
}

// byWorth puts the best example first. It uses only what a record has before it
// is joined, so that the best of a whole run is the best of its part too.
func byWorth(a, b *Failure) int { return cmp.Or(cmp.Compare(b.Detail, a.Detail), byPlace(a, b)) }

func sortedKeys[K cmp.Ordered, V any](m map[K]V) []K {
	return append([]K{}, slices.Sorted(maps.Keys(m))...)
}
