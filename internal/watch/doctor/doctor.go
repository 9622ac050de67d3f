// Package doctor says whether a GPU crash on this machine, in this environment,
// would leave a usable dump, and what to change if not.
//
// When a runtime writes its dumps, and where, each vendor says itself. It only reads:
// it changes no setting and writes no file.
package doctor

import (
	"slices"
	"strconv"

	"gpudbg/wave"
)

// Status is how a check came out.
type Status string

// The statuses, from best to worst.
const (
	OK Status = "ok"
	// Note is worth knowing, but does not bear on whether a dump is usable.
	Note Status = "note"
	// Warn means that a dump may be lost or poorer.
	Warn Status = "warn"
	// Fail means that there will be no usable dump.
	Fail Status = "fail"
)

// Check is one finding.
type Check struct {
	// ID is for scripts. Several checks may share one.
	ID      string `json:"id"`
	Status  Status `json:"status"`
	Finding string `json:"finding"`
	// Fix is what to do, or empty.
	Fix string `json:"fix"`
}

// Outlook says whether a crash would leave a usable dump.
type Outlook string

// The outlooks.
const (
	Yes   Outlook = "yes"
	Maybe Outlook = "maybe"
	No    Outlook = "no"
)

// Examination is the checks for one vendor's GPUs.
type Examination struct {
	Vendor wave.Vendor `json:"vendor"`
	Usable Outlook     `json:"usable"`
	Checks []Check     `json:"checks"`
}

// Checkup is the checks for one vendor.
type Checkup struct {
	Vendor wave.Vendor
	// Traces are files of which one exists where the driver is loaded.
	Traces []string
	Run    func(*Exam)
}

// Examine checks the machine for each vendor whose driver is loaded. Where none is, as on a login node, it checks for all.
func Examine(m *Machine, checkups ...Checkup) (all []Examination) {
	loaded := func(c Checkup) bool { return slices.ContainsFunc(c.Traces, m.Exists) }
	for _, checkup := range checkups {
		if loaded(checkup) || !slices.ContainsFunc(checkups, loaded) {
			e := &Exam{Machine: m}
			checkup.Run(e)
			all = append(all, Examination{checkup.Vendor, e.outlook(), e.Checks})
		}
	}
	return all
}

// Exam is an examination under way.
type Exam struct {
	*Machine
	Checks []Check
}

func (e *Exam) outlook() Outlook {
	has := func(status Status) bool {
		return slices.ContainsFunc(e.Checks, func(c Check) bool { return c.Status == status })
	}
	switch {
	case has(Fail):
		return No
	case has(Warn):
		return Maybe
	}
	return Yes
}

// Add notes a finding.
func (e *Exam) Add(id string, status Status, finding, fix string) {
	e.Checks = append(e.Checks, Check{id, status, finding, fix})
}

// CheckPtrace checks what gpudbg needs. The runtime's own dump needs none of it.
func (e *Exam) CheckPtrace() {
	const capSysPtrace = 19
	capabilities, _ := strconv.ParseUint(Field(e.Read("/proc/self/status"), "CapEff"), 16, 64)
	capable := capabilities>>capSysPtrace&1 != 0
	fix := "Run gpudbg with sudo."
	if e.InContainer() {
		fix = "Start the container with --cap-add SYS_PTRACE."
	}
	switch scope := e.Read("/proc/sys/kernel/yama/ptrace_scope"); {
	case scope == "3":
		e.Add("ptrace", Note, "ptrace_scope is 3, so gpudbg cannot work here.", "Only a reboot with a lower kernel.yama.ptrace_scope changes that.")
	case scope == "2" && !capable:
		e.Add("ptrace", Note, "ptrace_scope is 2, so gpudbg needs CAP_SYS_PTRACE.", fix)
	case scope == "1" && !capable:
		e.Add("ptrace", Note, "ptrace_scope is 1, so gpudbg can start a program but not attach to a running one.", fix)
	default:
		e.Add("ptrace", OK, "ptrace_scope lets gpudbg attach to your processes.", "")
	}
}
