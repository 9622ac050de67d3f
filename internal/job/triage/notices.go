package triage

import (
	"slices"
	"strings"

	"gpudbg/internal/job/gpulog"
	"gpudbg/internal/job/producer"
	"gpudbg/wave"
)

// noticeRecords sorts a log's notices into failures, and notes on how far the ranks got and how they ended.
func noticeRecords(log *gpulog.Log) (failures, notes []*Failure) {
	for _, m := range log.Notices {
		f := newRecord(FromNotice, m.Fault, m.Origin, m.Meaning)
		f.Summary, f.Action, f.Named, f.Step, f.Kernel = m.Summary, m.Action, m.Named, m.Sequence, Text(gpulog.KernelName(m.Kernel))
		f.Clues.Group, f.Clues.RaisedAt, f.Clues.First = string(m.Group), m.Fact(gpulog.RaisedAt), m.Fact("order") != ""
		f.Clues.Calls = m.Calls
		if rank := m.TimedOut(); rank.Known {
			f.Clues.TimedOut = &rank.Value
		}
		if m.GPUIndex.Known {
			f.GPU = Text("index-" + m.GPUIndex.String())
		}
		if m.Source.Place() != "" {
			f.Detail++
		}
		f.Signature = logSignature(m.Fault, strings.Fields(string(m.Producer))[0], m.Source.Place(), string(f.Kernel), m.Fact("type"))
		switch {
		case m.Fault == producer.Progress:
			if enqueued, completed := m.Counters(); enqueued.Known && completed.Known {
				f.Clues.Counters = []int{enqueued.Value, completed.Value}
			}
			fallthrough
		case m.IsExit():
			if taken := m.Fact("oom_killer_took"); taken != "" {
				f.Meaning = Text("The host's memory was full, and Linux killed process " + taken + ".")
			}
			f.Role, notes = Unclear, append(notes, f)
			continue
		// Whoever reports these is only a party to them.
		case m.IsWait(), m.Fault == producer.NetworkError, m.Fault == producer.Mismatch:
			f.Role = Waiting
		}
		failures = append(failures, f)
	}
	return failures, notes
}

// harmlessEvents returns notes on the drivers' lines of a log that shows no failure.
func harmlessEvents(log *gpulog.Log, records []*Failure) (notes []*Failure) {
	if len(records) > 0 {
		return nil
	}
	for _, event := range log.Events {
		note := eventRecord(event)
		note.Role, notes = Unclear, append(notes, note)
	}
	return notes
}

// excuseTrapped counts among those who waited the ranks whose DeepEP kernel ended itself after a timeout.
func excuseTrapped(records []*Failure, log *gpulog.Log) {
	at := slices.IndexFunc(log.Notices, func(m *gpulog.Message) bool { return m.Producer == producer.DeepEPName })
	for _, f := range records {
		trap := f.Fault == wave.UnknownFault || f.Fault == wave.IllegalInstruction
		if at >= 0 && trap && f.Evidence == FromAPI && int64(f.Line) > log.Notices[at].Line {
			f.Role, f.Action = Waiting, ""
		}
	}
}
