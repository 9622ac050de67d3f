package triage

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"gpudbg/internal/job/answer"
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
	for i, event := range log.Events {
		// The driver's demand for a reset may be all that is left of an error.
		if event.Blame != gpulog.BlameAftermath || event.Action.Drains() {
			items = append(items, driverItem{eventRecord(event), event.Origin, event.Kind == gpulog.RingTimeout})
		}
		// Older drivers name the GPU only when they go on to reset it.
		if event.Kind == gpulog.Reset && i > 0 && log.Events[i-1].Device == "" && len(items) > 0 {
			if last := items[len(items)-1]; last.line == log.Events[i-1].Origin && last.line.Host == event.Host && event.Line-last.line.Line <= burstLines {
				last.record.GPU = pciName(string(event.Device))
			}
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
		if next.Action.Drains() && first.Action.Or(next.Action) != first.Action {
			first.Meaning += " " + next.Meaning
		}
		first.Action = first.Action.Or(next.Action)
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
	// The driver's own address space is not the program's to fix.
	if f.Action = answer.FixProgram; fault.VMID == wave.Known(0) {
		f.Action = ""
	}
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
	f.GPU, f.Action = pciName(string(event.Device)), event.Action
	f.addPage(event.Address)
	if event.Blame == gpulog.BlameHardware || event.Kind == gpulog.ResetFailed {
		f.Role = Broken
	}
	label := string(event.Kind)
	if f.Summary = strings.TrimSuffix(event.Meaning, "."); event.Xid.Known {
		label, f.Summary = fmt.Sprint(event.Kind, event.Xid), event.Name()+". "+f.Summary
	}
	if event.Xid.Known && event.Fault != wave.UnknownFault && event.Fault != wave.HardwareError {
		f.Summary = fmt.Sprintf("%s (%s)", event.Name(), gpulog.FaultWords(event.Fault))
	}
	// Signatures are stored, and the first release did not decode these.
	signed := f.Fault
	if event.Kind == gpulog.ShaderError {
		signed = wave.UnknownFault
	}
	f.Signature = logSignature(signed, label, string(event.Access))
	return f
}
