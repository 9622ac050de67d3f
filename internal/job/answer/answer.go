// Package answer holds the words in which every kind of evidence about a job is
// summed up: who started it, how sure that is, and what to do. It reads nothing.
package answer

import (
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"

	"gpudbg/internal/base/terminal"
)

// Action is what a job's owner, or a script, should do. It is empty, and null in JSON, if unknown.
type Action string

// The actions.
const (
	RestartJob   Action = "restart_job"
	FixProgram   Action = "fix_program"
	CheckNetwork Action = "check_network"
	ResetGPU     Action = "reset_gpu"
	RebootNode   Action = "reboot_node"
)

var mildestFirst = []Action{"", RestartJob, FixProgram, CheckNetwork, ResetGPU, RebootNode}

// Or returns the action that does not leave the other's problem standing.
func (a Action) Or(other Action) Action {
	if slices.Index(mildestFirst, other) > slices.Index(mildestFirst, a) {
		return other
	}
	return a
}

// Drains reports whether the action takes a machine out of service.
func (a Action) Drains() bool { return a == ResetGPU || a == RebootNode }

// MarshalJSON implements [json.Marshaler].
func (a Action) MarshalJSON() ([]byte, error) {
	if a == "" {
		return []byte("null"), nil
	}
	return json.Marshal(string(a))
}

// Confidence says how far to trust an answer, in the words of a dump's verdict.
type Confidence string

// The confidences.
const (
	Certain Confidence = "certain"
	Likely  Confidence = "likely"
	Guess   Confidence = "guess"
)

// Answer is what one kind of evidence says of a job.
type Answer struct {
	// Summary is one line, which names the culprits if there are any.
	Summary    string
	Culprits   []int
	Confidence Confidence
	Action     Action
	// IfTimedOut is the action if other evidence shows that the wait ran out.
	IfTimedOut Action
	// Advice is the next step in words.
	Advice   string
	Evidence []string
	Waits    []Wait
}

// Wait is some ranks that wait at one place.
type Wait struct {
	Ranks []int  `json:"ranks"`
	In    string `json:"in"`
	// For is the ranks that keep them waiting, or nil if those are unknown.
	For []int `json:"for"`
}

func (w Wait) String() string {
	text := fmt.Sprintf("%s %s in %s", Ranks(w.Ranks), Verb(w.Ranks, "waits", "wait"), w.In)
	if len(w.For) > 0 {
		text += " for " + Ranks(w.For)
	}
	return text
}

// Ranks names sorted ranks: "rank 7", "ranks 0 and 4", "ranks 0-2, 5", or for a long list "511 ranks (0-76, 78-511)".
func Ranks(ranks []int) string {
	const few, shown = 16, 60
	switch ranges := terminal.Ranges(ranks); {
	case len(ranks) == 1:
		return "rank " + ranges
	case len(ranks) == 2:
		return fmt.Sprintf("ranks %d and %d", ranks[0], ranks[1])
	case len(ranks) <= few:
		return "ranks " + ranges
	case len(ranges) > shown:
		return fmt.Sprintf("%s (%s, …)", terminal.Count(len(ranks), "rank"), ranges[:strings.LastIndex(ranges[:shown], ",")])
	default:
		return fmt.Sprintf("%s (%s)", terminal.Count(len(ranks), "rank"), ranges)
	}
}

// Verb picks the form that agrees with ranks.
func Verb(ranks []int, one, several string) string {
	if len(ranks) == 1 {
		return one
	}
	return several
}

// Set sorts ranks in place and drops the repeats.
func Set(ranks []int) []int {
	slices.Sort(ranks)
	return slices.Compact(ranks)
}

// InPythonLibrary reports whether a Python frame's file is the interpreter's or an installed package's, and so not the user's.
func InPythonLibrary(file string) bool {
	return strings.HasPrefix(file, "<") || slices.ContainsFunc([]string{"site-packages/", "dist-packages/", "/lib/python", "/lib64/python", "/torch/"},
		func(mark string) bool { return strings.Contains(file, mark) })
}

// Place writes "train.py:32".
func Place(file string, line int) string { return fmt.Sprintf("%s:%d", path.Base(file), line) }
