package triage

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"gpudbg/internal/job/gpulog"
	"gpudbg/wave"
)

// One failure makes a driver print a burst: more faults, timeouts, a reset. A
// burst ends after burstGap of quiet, or in a log without times after burstLines.
const (
	burstGap   = time.Minute
	burstLines = 200
)

// driverItem is a page fault or an event, as a record of its own would have it.
type driverItem struct {
	record  *Failure
	line    gpulog.Origin
	timeout bool
}

// driverRecords returns one record for each burst of a GPU and process.
func driverRecords(log *gpulog.Log) []*Failure {
	var items []driverItem
	for _, fault := range log.Driver {
		items = append(items, driverItem{record: pageFaultRecord(fault), line: fault.Origin})
	}
	for _, event := range log.Events {
		if event.Blame != gpulog.BlameAftermath {
			items = append(items, driverItem{eventRecord(event), event.Origin, event.Kind == gpulog.RingTimeout})
		}
	}
	if len(items) == 0 && len(log.Runtime) == 0 {
		items = unexplained(log.Events)
	}
	slices.SortStableFunc(items, func(a, b driverItem) int { return cmp.Compare(a.line.Line, b.line.Line) })

	const mostOpen = 256
	var records []*Failure
	var open []*driverItem
	for _, item := range items {
		open = open[max(len(open)-mostOpen, 0):]
		at := slices.IndexFunc(open, func(burst *driverItem) bool { return burst.continuedBy(item) })
		if at < 0 {
			open, records = append(open, &item), append(records, item.record)
			continue
		}
		first, next := open[at].record, item.record
		open[at].line = item.line
		if item.timeout {
			next.PID = wave.Optional[int]{}
		}
		first.learn(next.Origin)
		for _, page := range next.Clues.Pages {
			first.addPage(wave.Known(page))
		}
		if next.Detail > first.Detail && next.Fault == first.Fault {
			first.Signature, first.Summary, first.Meaning, first.Detail = next.Signature, next.Summary, next.Meaning, next.Detail
		}
	}
	return records
}

// unexplained returns the resets and their like of a log that shows no cause for them.
func unexplained(events []*gpulog.Event) []driverItem {
	var items []driverItem
	for _, event := range events {
		if event.EndedWork() {
			record := eventRecord(event)
			record.Role = Unclear
			items = append(items, driverItem{record: record, line: event.Origin})
		}
	}
	return items
}

func (burst *driverItem) continuedBy(item driverItem) bool {
	a, b := burst.record, item.record
	// An error of the hardware is never just the consequence of a program's.
	// Once a GPU is stuck, any process's work on it times out.
	another := conflict(a.PID, b.PID) && a.Role != Broken && !item.timeout
	if a.Host != b.Host || conflict(a.GPU, b.GPU) || another || b.Role == Broken && a.Role != Broken {
		return false
	}
	switch before, now := burst.line, item.line; {
	case before.Time.Known && now.Time.Known:
		return now.Time.Value.Sub(before.Time.Value).Abs() <= burstGap
	case before.Uptime.Known && now.Uptime.Known:
		return math.Abs(now.Uptime.Value-before.Uptime.Value) <= burstGap.Seconds()
	default:
		return now.Line-before.Line <= burstLines
	}
}

func pageFaultRecord(fault *gpulog.PageFault) *Failure {
	line := fault.Origin
	// The driver prints pid 0 where it knows of no process.
	line.PID.Known = line.PID.Value != 0
	f := newRecord(FromDriver, wave.MemoryViolation, line, fault.Meaning)
	f.GPU, f.Summary = pciName(string(fault.Device)), "Page fault"
	f.addPage(fault.Address)
	if fault.Decoded {
		f.Summary += fmt.Sprintf(" (%s) by %s", fault.Access, fault.Actor())
		f.Detail++
	}
	if gpulog.NearNull(fault.Address) {
		f.Summary += " near address 0"
	}
	client := gpulog.Text("")
	if fault.Decoded {
		client = fault.Client
	}
	f.Signature = logSignature(f.Fault, "page_fault", string(fault.Access), string(client), fmt.Sprint(gpulog.NearNull(fault.Address)))
	return f
}

func eventRecord(event *gpulog.Event) *Failure {
	f := newRecord(FromDriver, event.Fault, event.Origin, event.Meaning)
	f.GPU = pciName(string(event.Device))
	f.addPage(event.Address)
	if event.Blame == gpulog.BlameHardware || event.Kind == gpulog.ResetFailed {
		f.Role = Broken
	}
	label := string(event.Kind)
	if f.Summary = strings.TrimSuffix(event.Meaning, "."); event.Xid.Known {
		label, f.Summary = fmt.Sprint("xid", event.Xid), fmt.Sprint("Xid ", event.Xid)
	}
	switch {
	case event.Fault == wave.HardwareError && event.Xid.Known:
		f.Summary += ". " + strings.TrimSuffix(event.Meaning, ".")
	case event.Fault != wave.UnknownFault && event.Xid.Known:
		f.Summary += " (" + gpulog.FaultWords(event.Fault) + ")"
	}
	f.Signature = logSignature(f.Fault, label, string(event.Access))
	return f
}
