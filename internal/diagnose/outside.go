package diagnose

import (
	"fmt"
	"slices"
	"time"

	"gpudbg/coredump"
	"gpudbg/internal/job/gpulog"
	"gpudbg/internal/vendors"
	"gpudbg/wave"
)

// OptionsFor returns what a dump's writer recorded beside the snapshot.
func OptionsFor(origin coredump.Origin) Options {
	options := Options{Threads: origin.Threads, PreciseMemory: origin.PreciseMemory, Launches: origin.Launches, Stalled: time.Duration(origin.StalledSeconds * float64(time.Second))}
	for _, page := range origin.FaultPages {
		options.FaultPages = append(options.FaultPages, FaultPage{Address: page, Source: "the driver or runtime"})
	}
	return options
}

// ReportedPages picks the faults in a log that may be those of one process. Which
// of them really is, Explain decides by the page.
func ReportedPages(log *gpulog.Log, pid wave.Optional[int]) []FaultPage {
	all := log.FaultPages()
	// In a container a process has another pid than the driver knows it by.
	driverKnowsPID := slices.ContainsFunc(all, func(p gpulog.FaultPage) bool { return p.FromDriver && p.PID == pid })
	var pages []FaultPage
	seen := map[wave.Address]bool{}
	for _, p := range all {
		another := pid.Known && p.PID.Known && p.PID != pid && (!p.FromDriver || driverKnowsPID)
		if another || seen[p.Page.Start] {
			continue
		}
		seen[p.Page.Start] = true
		page := FaultPage{Address: p.Page.Start, Source: "the runtime"}
		if p.FromDriver {
			page.Source = "the driver"
		}
		pages = append(pages, page)
	}
	return pages
}

// Log is a job's output or the kernel's log, and the name to call it by.
type Log struct {
	*gpulog.Log
	Name string
}

// OptionsWithLogs joins what a dump and the logs of its job say of the fault. Logs help to
// find a fault that arrives late, and can only confirm one that the GPU recorded.
func OptionsWithLogs(dump *coredump.Dump, logs []Log) (options Options, warnings []string) {
	options = OptionsFor(dump.Origin)
	for _, log := range logs {
		if warnings = append(warnings, log.Warnings...); !vendors.Of(dump.Snapshot).Advice("").LogsNamePages {
			options.compared = append(options.compared, log)
			continue
		}
		pages := ReportedPages(log.Log, dump.Origin.PID)
		if options.FaultPages = append(options.FaultPages, pages...); len(pages) == 0 {
			warnings = append(warnings, log.Name+" names no faulting address for this process")
		}
	}
	return options, warnings
}

// compareLog says what a log has to do with a verdict that it cannot change.
func compareLog(v *Verdict, log *gpulog.Log, name string) {
	pages := log.FaultPages()
	for _, p := range pages {
		touched := func(lane Lane) bool { return lane.Address.Known && gpulog.PageOf(lane.Address.Value) == p.Page }
		if p.Vendor == v.Vendor && slices.ContainsFunc(v.Lanes, touched) {
			v.Evidence = append(v.Evidence, fmt.Sprintf("%s:%d reports a fault in the same page, %v.", name, p.Line, p.Page.Start))
			return
		}
	}
	for _, m := range log.Runtime {
		if m.PC.Known && (m.PC == v.FaultPC || m.PC == v.StopPC) {
			v.Evidence = append(v.Evidence, fmt.Sprintf("%s:%d reports an exception at the same instruction, %v.", name, m.Line, m.PC))
			return
		}
	}
	v.Warnings = append(v.Warnings, fmt.Sprintf("%s %s; the verdict rests on the dump alone", name, unmatched(v, log, pages)))
}

// unmatched says why nothing in a log is known to be a verdict's fault.
func unmatched(v *Verdict, log *gpulog.Log, pages []gpulog.FaultPage) string {
	if log.Empty() {
		return "shows no GPU fault"
	}
	if at := slices.IndexFunc(log.Runtime, func(m *gpulog.Message) bool { return m.PC.Known }); at >= 0 && v.StopPC.Known {
		return fmt.Sprintf("reports an exception at %v, which is not the blamed instruction", log.Runtime[at].PC)
	}
	at := slices.IndexFunc(pages, func(p gpulog.FaultPage) bool { return p.Vendor == v.Vendor })
	switch {
	case at >= 0 && v.FaultAddress.Known:
		return fmt.Sprintf("reports a fault in page %v, which is not where the blamed %s faulted", pages[at].Page.Start, v.Vendor.Terms().Wave)
	case at >= 0:
		return fmt.Sprintf("reports a fault in page %v, but the dump gives no address to compare", pages[at].Page.Start)
	case len(pages) > 0:
		return "reports a fault on another vendor's GPU"
	}
	return "names no address or instruction to compare"
}
