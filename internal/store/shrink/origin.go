package shrink

import (
	"cmp"
	"fmt"

	"gpudbg/coredump"
	"gpudbg/internal/diagnose"
	"gpudbg/internal/job/gpulog"
	"gpudbg/internal/job/rank"
	"gpudbg/internal/store/safefile"
)

// CompleteOrigin adds what a smaller copy would lose: the time of the dump's first
// file, and the rank and host in the process's environment.
func CompleteOrigin(dump *coredump.Dump) {
	origin := &dump.Origin
	if info, err := safefile.Stat(dump.Paths[0]); err == nil && origin.Time.IsZero() {
		origin.Time = info.ModTime().UTC()
	}
	jobRank, host := rank.InCore(dump.Image)
	origin.Rank, origin.Host = cmp.Or(origin.Rank, jobRank), cmp.Or(origin.Host, host)
}

// AddLog stores what a job's log says of the fault, and nothing else of the log.
// It reports whether the log had anything to say.
func AddLog(origin *coredump.Origin, log *gpulog.Log) bool {
	pages := diagnose.ReportedPages(log, origin.PID)
	for _, page := range pages {
		origin.FaultPages = append(origin.FaultPages, page.Address)
	}
	for _, message := range log.Runtime {
		ours := !message.PID.Known || !origin.PID.Known || message.PID == origin.PID
		if ours && origin.Message == "" && !message.Echo() {
			origin.Message = message.Meaning
			if message.Reason != "" {
				origin.Message += fmt.Sprintf(" (the runtime's reason: %s)", message.Reason)
			}
		}
	}
	return len(pages) > 0 || origin.Message != ""
}

// CheckWhole refuses half a pair: the result would hold no wave, and its owner
// might delete the original.
func CheckWhole(dump *coredump.Dump) error {
	if dump.Half {
		return fmt.Errorf("%s: nothing is written without its host core, which has the waves", dump.Paths[0])
	}
	return nil
}
