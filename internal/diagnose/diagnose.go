// Package diagnose says what went wrong in a snapshot: which wave, instruction,
// lanes, address and argument, or who waits for whom, and how sure that is.
//
// A diagnosis is a value. It is deterministic, reads memory only through the
// snapshot, runs no other program and knows nothing of files, source text or
// how it will be shown.
package diagnose

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/internal/diagnose/finding"
	"gpudbg/internal/vendors"
	"gpudbg/wave"
)

// Options adds what is known from outside the snapshot.
type Options struct {
	// FaultPages are those that the runtime or the driver reported for this process.
	FaultPages []FaultPage
	// PreciseMemory says that the GPU waited for each access before it went on.
	PreciseMemory bool
	// Stalled is how long a watcher had seen no progress.
	Stalled time.Duration
	// Launches is nil unless a watcher made the dump.
	Launches *wave.LaunchRecord
	// Threads is nil if the host's are unknown.
	Threads *wave.HostThreads

	// compared are logs that the finished verdict is held against.
	compared []Log
}

// FaultPage is a page at which the GPU faulted.
type FaultPage = finding.FaultPage

// inquiry is one run of Explain.
type inquiry struct {
	// launchText counts the bytes of the launch record's frames in the verdict.
	launchText int
	snapshot   *wave.Snapshot
	table      *symbols.Table
	options    Options
	terms      wave.Terms
	verdict    *Verdict
	launches   map[*wave.Dispatch]*launch
	inferred   map[*wave.Wave]inference
	// facts is what the vendor's reader is given.
	facts  *finding.Case
	vendor finding.Vendor
	reader finding.Reader
	agent  *wave.Agent
	// dispatch is the blamed wave's, which may have been inferred.
	dispatch *wave.Dispatch
	// lineBefore is the position of the code before a guilty instruction that has no line.
	lineBefore string
	// inLocal says that an access whose address is unknown went to the workgroup's own memory.
	inLocal bool
	// through names the argument of an access whose address is unknown, traced is its offset, and dangling says that it leads to no memory.
	through  string
	traced   wave.Optional[int]
	dangling bool
	// orphanFate says what became of a wave of whose fault only the instruction is left.
	orphanFate string
	// assertValues is what a failed assertion compared.
	assertValues   string
	assertDecisive bool
	// mathError is the one of the wave's arithmetic errors that the verdict's operation raised.
	mathError wave.StopReasons
	// unclassified are the sites that sorting finds ahead of need.
	sorting      sync.WaitGroup
	unclassified []*site
	// siteOf has each wave's site, and blamed is the wave that a cause points at.
	siteOf []*site
	blamed *wave.Wave
	// headline and step, if set, are the summary and the next step that a cause has worded itself.
	headline, step string
}

func newInquiry(snapshot *wave.Snapshot, table *symbols.Table, options Options, v *Verdict) *inquiry {
	q := &inquiry{
		snapshot: snapshot, table: table, options: options, terms: snapshot.Vendor.Terms(), vendor: vendors.Of(snapshot),
		verdict: v, launches: map[*wave.Dispatch]*launch{}, inferred: map[*wave.Wave]inference{},
	}
	q.facts = &finding.Case{Scene: scene{q}, Table: table, Reports: options.FaultPages, PreciseMemory: options.PreciseMemory}
	q.reader = q.vendor.Read(q.facts)
	return q
}

// Explain diagnoses a snapshot. It always returns a verdict: what cannot be
// worked out is left unknown.
func Explain(snapshot *wave.Snapshot, table *symbols.Table, options Options) *Verdict {
	v := &Verdict{
		Confidence:    Certain,
		Vendor:        snapshot.Vendor,
		WaveCount:     len(snapshot.Waves),
		StopReasons:   []string{},
		CallStack:     []Frame{},
		Candidates:    []Candidate{},
		Suspects:      []Suspect{},
		Reports:       []Report{},
		Groups:        []Group{},
		Dispatches:    []DispatchBuffers{},
		SharedBuffers: []SharedBuffer{},
		BlockedQueues: []BlockedQueue{},
		Evidence:      []string{},
	}
	q := newInquiry(snapshot, table, options, v)
	q.sortAhead()
	defer q.sorting.Wait()
	faulted := faultedWaves(snapshot)
	v.FaultedWaves = len(faulted)
	q.listReports()
	unshown := q.unshownReports(faulted)
	q.listHostThreads()
	switch {
	case snapshot.Vendor == wave.NoVendor:
		q.explainHostAlone()
	case len(faulted) > 0 && (len(unshown) == 0 || unshown[0].Fault != wave.HardwareError):
		q.explainFault(faulted)
		q.doubtOthers(unshown)
	case orphanQueue(snapshot) != nil:
		q.explainOrphan(orphanQueue(snapshot))
	case len(unshown) > 0 && !q.isForcing(unshown[0]):
		q.explainReport(unshown[0])
		q.doubtOthers(unshown[1:])
	case len(snapshot.Waves) > 0:
		q.explainHang(unshown)
	default:
		q.explainNoWaves()
	}
	q.placeByPage()
	q.readProduct()
	q.joinLaunch()
	q.mapBuffers()
	q.findBlockedQueues()
	if v.Wave == nil && v.Fault == wave.NoFault && len(v.BlockedQueues) > 0 {
		q.doubt(Likely, "One snapshot cannot prove a hang: the signal may yet be set.")
	}
	if v.Summary = q.headline; v.Summary == "" {
		v.Summary = q.summary()
	}
	v.Summary += q.launchPhrase()
	v.Signature = q.signature()
	if v.NextStep = Text(q.step); v.NextStep == "" {
		v.NextStep = Text(q.nextStep())
	}
	v.Warnings = append([]string{}, slices.Concat(snapshot.Warnings, table.Warnings())...)
	if isLibraryKernel(v) {
		v.Warnings = slices.DeleteFunc(v.Warnings, func(warning string) bool { return strings.Contains(warning, symbols.NoLineTable) })
	}
	if options.Threads != nil {
		v.Warnings = append(v.Warnings, options.Threads.Warnings...)
	}
	for _, log := range options.compared {
		compareLog(v, log.Log, log.Name)
	}
	return v
}

// note adds a sentence to the evidence.
func (q *inquiry) note(format string, args ...any) {
	q.verdict.Evidence = append(q.verdict.Evidence, fmt.Sprintf(format, args...))
}

// doubt adds a sentence to the evidence that caps the confidence.
func (q *inquiry) doubt(limit Confidence, format string, args ...any) {
	q.verdict.Confidence = q.verdict.Confidence.AtMost(limit)
	q.note(format, args...)
}

// weigh adds a vendor's evidence.
func (q *inquiry) weigh(evidence finding.Evidence) {
	for _, remark := range evidence {
		q.doubt(remark.Limit, "%s", remark.Text)
	}
}
