package triage

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"gpudbg/internal/job/gpulog"
	"gpudbg/wave"
)

// What speaks for two records being one failure, by weight.
const (
	sameFolder  = 1
	sameRank    = 2
	sameAddress = 4
	sameProcess = 8
)

const (
	// crowd is how many failures can share a clue before it tells nothing.
	crowd = 64
	// sameJob is the longest time between a fault's message and its dump. Zones
	// can be wrong by more, so this only rules out joins that rest on a rank or folder.
	sameJob = time.Hour
	// sameBuffer is how far apart the pages of one fault can be: many waves fault, and a log names one page.
	sameBuffer = 16 << 30
)

// clue is a key under which a failure can be found.
type clue struct {
	kind   string
	text   string
	number uint64
}

func cluesOf(f *Failure) []clue {
	clues := []clue{{kind: "folder", text: folderOf(f)}}
	if f.Clues.DumpName != "" {
		clues = append(clues, clue{kind: "name", text: f.Clues.DumpName})
	}
	if f.PID.Known {
		clues = append(clues, clue{kind: "pid", number: uint64(f.PID.Value)})
	}
	if f.Rank.Known {
		clues = append(clues, clue{kind: "rank", number: uint64(f.Rank.Value)})
	}
	for _, addr := range slices.Concat(f.Clues.Pages, f.Clues.Queues) {
		clues = append(clues, clue{kind: "address", number: uint64(addr)})
	}
	return clues
}

func folderOf(f *Failure) string { return filepath.Dir(f.Inputs[0]) }

// join makes one failure of the records that tell of it: a dump, the runtime's
// message, the driver's lines, the API's error. It leaves the records as they are.
func join(records []*Failure) []*Failure {
	type claim struct {
		failure  *Failure
		evidence Evidence
	}
	failures := make([]*Failure, 0, len(records))
	index, taken := map[clue][]*Failure{}, map[claim]bool{}
	indexed := 0
	for _, evidence := range richestFirst {
		inFolder := map[string]int{}
		var batch []*Failure
		for _, record := range records {
			if record.Evidence == evidence {
				batch = append(batch, record)
				inFolder[folderOf(record)]++
			}
		}
		if len(batch) == 0 {
			continue
		}
		for _, f := range failures[indexed:] {
			addToIndex(index, f)
		}
		indexed = len(failures)
		for _, record := range batch {
			alone := inFolder[folderOf(record)] == 1 && len(index[clue{kind: "folder", text: folderOf(record)}]) == 1
			owner, sure := bestOwner(record, index, alone, func(f *Failure) bool { return !taken[claim{f, evidence}] && f.Evidence != evidence })
			if evidence == FromDebugger && owner == nil {
				owner = examined(record, index)
			}
			if owner == nil {
				own := *record
				failures = append(failures, &own)
				continue
			}
			taken[claim{owner, evidence}] = true
			owner.absorb(record, sure)
			if sure {
				addToIndex(index, owner)
			}
		}
	}
	return failures
}

// examined returns the failure beside a transcript whose dump it opened, or that is in the same kernel. People open one dump many times.
func examined(transcript *Failure, index map[clue][]*Failure) *Failure {
	for _, f := range index[clue{kind: "folder", text: folderOf(transcript)}] {
		opened := transcript.Clues.DumpName != "" && transcript.Clues.DumpName == f.Clues.DumpName
		if opened || way(f) == way(transcript) && related(f.Fault, transcript.Fault) {
			return f
		}
	}
	return nil
}

func addToIndex(index map[clue][]*Failure, f *Failure) {
	for _, c := range cluesOf(f) {
		if len(index[c]) <= crowd && !slices.Contains(index[c], f) {
			index[c] = append(index[c], f)
		}
	}
}

// bestOwner returns the free failure that record fits best. If several of one
// signature fit equally, it returns the first but is not sure.
func bestOwner(record *Failure, index map[clue][]*Failure, aloneInFolder bool, free func(*Failure) bool) (owner *Failure, sure bool) {
	least := sameRank
	if aloneInFolder {
		least = sameFolder
	}
	var best []*Failure
	for _, c := range cluesOf(record) {
		if len(index[c]) > crowd {
			continue
		}
		for _, f := range index[c] {
			if weight := fit(record, f); weight > least {
				least, best = weight, []*Failure{f}
			} else if weight == least && !slices.Contains(best, f) {
				best = append(best, f)
			}
		}
	}
	at := slices.IndexFunc(best, free)
	if at < 0 || len(best) > 1 && best[at].Role == Unclear || !oneSignature(best) {
		return nil, false
	}
	return best[at], len(best) == 1
}

// conflict reports whether both values are known and differ.
func conflict[T comparable](a, b T) bool {
	var unknown T
	return a != unknown && b != unknown && a != b
}

func shortHost(host Text) Text {
	if name, _, _ := strings.Cut(string(host), "."); strings.Trim(name, "0123456789") != "" {
		return Text(name)
	}
	return host
}

func overlap(a, b []wave.Address) bool {
	return slices.ContainsFunc(a, func(addr wave.Address) bool { return slices.Contains(b, addr) })
}

// fit weighs what speaks for record telling of f. It is 0 if anything speaks against.
func fit(record, f *Failure) int {
	timedOut := record.Fault == gpulog.CollectiveTimeout
	switch {
	case record.Evidence == FromNotice, !related(record.Fault, f.Fault) && (!timedOut || f.Role != Waiting), record.Role == Broken && f.Role != Broken,
		// A fault that no wave shows, such as a copy's, must not vanish among those who wait. A forced dump reads as an abort.
		f.Fault == wave.NoFault && record.Role.isFault() && record.Fault != wave.Abort && record.Fault != gpulog.Hang,
		conflict(shortHost(record.Host), shortHost(f.Host)), conflict(record.Rank, f.Rank),
		// The driver's pid is the host's, which is not the one that a container sees.
		conflict(record.PID, f.PID) && record.Evidence != FromDriver:
		return 0
	}
	weight := 0
	if record.PID.Known && record.PID == f.PID {
		weight += sameProcess
	}
	if record.Clues.DumpName != "" && record.Clues.DumpName == f.Clues.DumpName {
		weight += sameProcess
	}
	// Unrelated bugs all fault on page 0.
	pages := slices.DeleteFunc(slices.Clone(record.Clues.Pages), func(page wave.Address) bool { return gpulog.NearNull(wave.Known(page)) })
	if overlap(pages, f.Clues.Pages) || overlap(record.Clues.Queues, f.Clues.Queues) {
		weight += sameAddress
	}
	if weight == 0 && contradicts(record, f) {
		return 0
	}
	if record.Rank.Known && record.Rank == f.Rank {
		weight += sameRank
	}
	if folderOf(record) == folderOf(f) {
		weight += sameFolder
	}
	return weight
}

// contradicts lists what outweighs a shared rank or folder, but not a shared pid or address.
func contradicts(record, f *Failure) bool {
	apart := func(a, b []wave.Address, reach wave.Address) bool {
		return len(a) > 0 && len(b) > 0 && !slices.ContainsFunc(a, func(x wave.Address) bool {
			return slices.ContainsFunc(b, func(y wave.Address) bool { return max(x, y)-min(x, y) <= reach })
		})
	}
	timed := record.Time.Known && f.Time.Known && f.TimeFrom != FileTime
	return apart(record.Clues.Pages, f.Clues.Pages, sameBuffer) || apart(record.Clues.Queues, f.Clues.Queues, 0) ||
		timed && record.Time.Value.Sub(f.Time.Value).Abs() > sameJob ||
		record.Role.isFault() && f.Role == Waiting || conflict(record.LocalRank, f.LocalRank)
}

// absorb notes that record tells of f too. Only a sure match may say where and when.
func (f *Failure) absorb(record *Failure, sure bool) {
	for _, log := range slices.Concat(record.Inputs, record.Logs) {
		if log != f.Inputs[0] && !slices.Contains(f.Logs, log) {
			f.Logs = append(slices.Clip(f.Logs), log)
		}
	}
	// The driver knows best what the machine needs.
	if record.Evidence == FromDriver && (record.Action.Drains() || record.Role == Broken) {
		f.Action = record.Action
	}
	if !sure {
		return
	}
	f.Action, f.Clues.RaisedAt = cmp.Or(f.Action, record.Action), cmp.Or(f.Clues.RaisedAt, record.Clues.RaisedAt)
	f.learn(record.Origin)
	if !f.Step.Known {
		f.Step = record.Step
	}
	f.Clues.Pages = slices.Clip(f.Clues.Pages)
	for _, page := range record.Clues.Pages {
		f.addPage(wave.Known(page))
	}
	// A GPU core without its host core shows no waves, so the log knows better what happened.
	if f.Role == Unclear {
		f.Signature, f.Fault, f.Role, f.Kernel = record.Signature, record.Fault, record.Role, record.Kernel
		f.Summary, f.Meaning, f.Detail, f.Confidence = record.Summary, record.Meaning, record.Detail, ""
	}
}
