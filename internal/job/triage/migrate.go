package triage

import (
	"strings"

	"gpudbg/internal/job/answer"
	"gpudbg/internal/job/gpulog"
)

// version is that of the records in a report. Version 1, which has no such key, lacks their actions, and has no notes or flights.
const version = 2

// migrate brings a stored report up to the present version.
func (r *Report) migrate() {
	if r.Version >= version {
		return
	}
	for _, f := range r.records() {
		f.Action = actionOfFirstVersion(f)
	}
	r.Version = version
}

func actionOfFirstVersion(f *Failure) answer.Action {
	// A driver's signature has the event's name in the middle, as in hardware_error/xid79/log-0a1b2c3d.
	label := strings.Split(f.Signature+"/", "/")[1]
	switch xid, isXid := strings.CutPrefix(label, string(gpulog.Xid)); {
	case f.Evidence == FromDriver && isXid:
		return gpulog.EventAction(gpulog.Xid, numberIn(xid).Value)
	case f.Evidence == FromDriver && label != "page_fault":
		return gpulog.EventAction(gpulog.EventKind(label), 0)
	case f.Role == Broken:
		return answer.ResetGPU
	case f.Role == Faulted:
		return gpulog.ActionFor(f.Fault)
	}
	return ""
}
