// Package doctor says whether a GPU crash on this machine, in this environment,
// would leave a usable dump, and what to change if not.
//
// It knows when ROCr, CUDA and Linux write their dumps and where. It only reads:
// it changes no setting and writes no file.
package doctor

import (
	"slices"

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

// Examine checks the machine for one vendor, or if that is empty, for each whose
// driver is loaded. Where neither is, as on a login node, it checks for both.
func Examine(m *Machine, vendor wave.Vendor) []Examination {
	hasAMD, hasNVIDIA := m.exists(kfdNodes) || m.exists(kfdDevice), m.exists(nvidiaDriver)
	var all []Examination
	if vendor == wave.AMD || vendor == "" && (hasAMD || !hasNVIDIA) {
		all = append(all, examine(m, wave.AMD, (*exam).amd))
	}
	if vendor == wave.NVIDIA || vendor == "" && (hasNVIDIA || !hasAMD) {
		all = append(all, examine(m, wave.NVIDIA, (*exam).nvidia))
	}
	return all
}

// exam is an examination under way.
type exam struct {
	*Machine
	checks []Check
}

func examine(m *Machine, vendor wave.Vendor, run func(*exam)) Examination {
	e := &exam{Machine: m}
	run(e)
	usable := Yes
	if e.any(Fail) {
		usable = No
	} else if e.any(Warn) {
		usable = Maybe
	}
	return Examination{vendor, usable, e.checks}
}

func (e *exam) add(id string, status Status, finding, fix string) {
	e.checks = append(e.checks, Check{id, status, finding, fix})
}

func (e *exam) any(status Status) bool {
	return slices.ContainsFunc(e.checks, func(c Check) bool { return c.Status == status })
}
