package triage

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"path"
	"slices"
	"strings"

	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/internal/diagnose"
	"gpudbg/internal/job/answer"
	"gpudbg/internal/job/gpulog"
	"gpudbg/internal/job/producer"
	"gpudbg/wave"
)

// summaryName is how much of a kernel's name fits in a summary.
const summaryName = 80

// OfLog returns the report on one log that has been read already, and is called name.
func OfLog(log *gpulog.Log, name string) *Report {
	return harvestOfLog(log, name, func() Origin { return originOfName(name) }).report()
}

// harvestOfLog has one record for each failure that a log tells of. named gives what the file's name says.
func harvestOfLog(log *gpulog.Log, path string, named func() Origin) *harvest {
	found := &harvest{read: Tally{Logs: 1}}
	if log.Empty() {
		return found
	}
	errors, notes := noticeRecords(log)
	found.records = slices.Concat(runtimeRecords(log), driverRecords(log), errors)
	found.notes = slices.Concat(notes, harmlessEvents(log, found.records))
	excuseTrapped(found.records, log)
	origin := named()
	for _, record := range slices.Concat(found.records, found.notes) {
		if record.Inputs = []string{path}; record.Named == nil {
			record.learn(origin)
		}
	}
	return found
}

// logSignature has the shape of a verdict's. People store signatures, so what goes into one must never change.
func logSignature(fault wave.Fault, label string, parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(append([]string{string(fault), label}, parts...), "\x00")))
	const longest = 48
	if label != "" {
		label = strings.ToValidUTF8(label[:min(len(label), longest)], "") + "/"
	}
	return string(fault) + "/" + label + "log-" + hex.EncodeToString(sum[:4])
}

func newRecord(evidence Evidence, fault wave.Fault, line gpulog.Origin, meaning string) *Failure {
	f := &Failure{Evidence: evidence, Fault: fault, Role: Faulted, Line: diagnose.Line(line.Line), Meaning: Text(meaning)}
	f.learn(Origin{
		Host: Text(line.Host), HostFrom: LogLine, Rank: line.Rank, RankFrom: LogLine,
		Time: line.Time, TimeFrom: LogLine, LocalRank: line.LocalRank, PID: line.PID,
	})
	if line.Worker {
		f.Clues.Scope = InEngine
	} else if line.InGroup {
		f.Clues.Scope = InGroup
	}
	return f
}

func (f *Failure) addPage(addr wave.Optional[wave.Address]) {
	const most = 16
	if page := gpulog.PageOf(addr.Value).Start; addr.Known && len(f.Clues.Pages) < most && !slices.Contains(f.Clues.Pages, page) {
		f.Clues.Pages = append(f.Clues.Pages, page)
	}
}

func capitalised(text string) string {
	if text == "" || text[0] < 'a' || text[0] > 'z' {
		return text
	}
	return strings.ToUpper(text[:1]) + text[1:]
}

func runtimeRecords(log *gpulog.Log) []*Failure {
	var records []*Failure
	// The debug agent's largest group of faulted waves in each process names the kernel.
	var groups []*gpulog.WaveGroup
	for _, g := range log.Waves {
		at := slices.IndexFunc(groups, func(other *gpulog.WaveGroup) bool { return other.SameWriter(&g.Origin) })
		if g.Fault != wave.NoFault && at < 0 {
			groups = append(groups, g)
		} else if g.Fault != wave.NoFault && g.Count > groups[at].Count {
			groups[at] = g
		}
	}
	for _, m := range log.Runtime {
		if m.Fault == wave.NoFault {
			continue
		}
		kernel, seen := m.Kernel, false
		if at := slices.IndexFunc(groups, func(g *gpulog.WaveGroup) bool { return g.SameWriter(&m.Origin) && related(g.Fault, m.Fault) }); at >= 0 {
			kernel, seen = cmp.Or(groups[at].Kernel, kernel, groups[at].Function), groups[at].Kernel != ""
			groups = slices.Delete(groups, at, at+1)
		}
		record := messageRecord(m, kernel)
		if m.GuessesKernel() && !seen {
			record.Confidence = Text(answer.Likely)
		}
		records = append(records, record)
	}
	for _, g := range groups {
		m := &gpulog.Message{Fault: g.Fault, Origin: g.Origin, Action: gpulog.ActionFor(g.Fault), Meaning: "The debug agent printed waves that stopped with " + string(g.StopReason) + "."}
		records = append(records, messageRecord(m, cmp.Or(g.Kernel, g.Function)))
	}
	return withRanksOfEchoes(records)
}

func messageRecord(m *gpulog.Message, kernel gpulog.Text) *Failure {
	f := newRecord(FromRuntime, m.Fault, m.Origin, m.Meaning)
	f.Kernel, f.Step, f.Summary = Text(gpulog.KernelName(kernel)), m.Sequence, capitalised(gpulog.FaultWords(m.Fault))
	f.Action, f.Clues.RaisedAt, f.Clues.CalledAt = m.Action, m.Fact(gpulog.RaisedAt), m.Fact(gpulog.CalledAt)
	f.Clues.Op, f.Clues.Group, f.Clues.Elements = string(m.Collective), string(m.Group), m.Elements.Value
	switch {
	case m.Hardware():
		f.Role = Broken
	case m.Fault == gpulog.CollectiveTimeout:
		f.Role = Waiting
	case m.Fault == wave.UnknownFault && !m.Echo() && m.Producer == "":
		f.Role = Unclear
	}
	if m.Echo() {
		f.Evidence = FromAPI
	} else if m.Producer == producer.DebuggerName {
		f.Evidence = FromDebugger
	}
	if m.Node.Known {
		f.GPU = Text(fmt.Sprint("node-", m.Node))
	} else if m.GPUIndex.Known {
		f.GPU = Text(fmt.Sprint("index-", m.GPUIndex))
	}
	f.addPage(m.Address)
	if m.Queue.Known {
		f.Clues.Queues = []wave.Address{m.Queue.Value}
	}
	if m.DumpFile != "" && !m.Interleaved {
		f.Clues.DumpName = plainName(string(m.DumpFile))
		f.PID = cmp.Or(f.PID, pidOfDumpName(f.Clues.DumpName))
	}
	if f.Kernel != "" {
		f.Detail++
	}

	// The reason is left out: one bug gives different ones on different GPUs.
	label, parts := string(f.Kernel), []string{string(f.Kernel)}
	switch a := m.Assertion; {
	case a != nil:
		label = fmt.Sprintf("%s:%d", path.Base(string(a.File)), a.Line)
		f.Detail++
		parts = []string{string(a.Expression)}
		f.Summary = fmt.Sprintf("Failed assert at %s: %s", label, a.Expression)
		if !a.Placed() {
			f.Summary = "Failed assert: " + string(a.Expression)
		}
	case m.Collective != "":
		label = string(m.Collective)
		f.Summary = timedOutIn + label
	case m.Fault == gpulog.CollectiveTimeout:
		f.Summary = timedOutIn + "a collective"
	case f.Kernel != "":
		f.Summary += " in " + symbols.Shorten(string(f.Kernel), summaryName)
		label, _, _ = strings.Cut(label, "<")
		label = label[strings.LastIndex(label, ":")+1:]
	}
	switch {
	case f.Role == Broken:
		parts = append(parts, "hardware")
		f.Summary += " (" + string(cmp.Or(m.Reason, "uncorrectable")) + ")"
	case m.Fault == wave.MemoryViolation && gpulog.NearNull(m.Address):
		parts = append(parts, "null")
		f.Summary += " near address 0"
	case m.Fault == wave.QueueError:
		parts = append(parts, string(cmp.Or(m.Status, m.Code)))
	}
	switch {
	case m.Access != nil && m.Access.Line.Known:
		f.Summary += " at " + answer.Place(string(m.Access.File), m.Access.Line.Value)
	case m.Producer != "" && m.Fault != gpulog.CollectiveTimeout, m.Echo(), m.Fault == wave.UnknownFault && m.Summary != "":
		if f.Summary = m.Summary; m.Source.Place() != "" && !m.Echo() {
			parts = append(parts, m.Source.Place())
		} else if m.Fault == wave.UnknownFault && m.Fact("library") != "" {
			parts = append(parts, m.Fact("error"))
		}
	}
	f.Signature = logSignature(m.Fault, label, parts...)
	return f
}

// withRanksOfEchoes handles the usual log of PyTorch, where the runtime's messages
// have the place but no rank, and Python's errors about them the rank but no place.
func withRanksOfEchoes(records []*Failure) []*Failure {
	nameless := only(records, func(f *Failure) bool {
		return f.Evidence == FromRuntime && f.Role.isFault() && !f.Rank.Known && !f.LocalRank.Known
	})
	if len(nameless) == 0 || !oneSignature(nameless) {
		return records
	}
	model := *nameless[0]
	echoes := only(records, func(f *Failure) bool {
		return f.Evidence == FromAPI && (f.Rank.Known || f.LocalRank.Known) && related(f.Fault, model.Fault)
	})
	replaced := map[*Failure]bool{}
	for i, echo := range echoes {
		origin, line, clues := echo.Origin, echo.Line, echo.Clues
		*echo = model
		// With several of either, which GPU and address go with which rank is unknown.
		if len(echoes) > 1 || len(nameless) > 1 {
			echo.Origin, echo.Clues, echo.Line = Origin{}, Clues{}, line
		}
		echo.learn(origin)
		echo.Clues.RaisedAt, echo.Clues.Scope = clues.RaisedAt, clues.Scope
		if i < len(nameless) {
			replaced[nameless[i]] = true
		}
	}
	return slices.DeleteFunc(records, func(f *Failure) bool { return replaced[f] })
}

// family is what a runtime, which is less exact than a dump, may call a fault.
func family(fault wave.Fault) wave.Fault {
	switch fault {
	case wave.ApertureViolation, wave.StackOverflow:
		return wave.MemoryViolation
	case wave.Trap, wave.MathError:
		return wave.Abort
	}
	return fault
}

// related reports whether one failure can go by both names.
func related(a, b wave.Fault) bool {
	open := func(fault wave.Fault) bool { return fault == wave.UnknownFault || fault == wave.NoFault }
	return open(a) || open(b) || family(a) == family(b)
}
