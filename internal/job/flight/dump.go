// Package flight reads the dumps of PyTorch's flight recorder, and follows a job's
// waits through its process groups to the ranks that wait for nobody.
//
// A file is cut down to a [Dump] as it is read, so memory does not grow with its
// entries. The package knows nothing of logs, GPUs or file names.
package flight

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Dump is where one rank stood. Triage stores it in its reports, so keys are only ever added.
type Dump struct {
	Rank   int     `json:"rank"`
	Path   string  `json:"path"`
	Host   string  `json:"host,omitempty"`
	Groups []Group `json:"groups"`
}

// Group is a process group, as one of its ranks saw it.
type Group struct {
	Name    string  `json:"name"`
	Purpose string  `json:"purpose,omitempty"`
	Members Members `json:"members,omitempty"`
	// Entered and Finished are the numbers of the last such collectives, counted from 1. They are 0 if unknown.
	Entered  int64 `json:"entered"`
	Finished int64 `json:"finished"`
	// Calls are the last few that finished and the first that did not, oldest first.
	Calls []Call `json:"calls,omitempty"`
}

// State is how far a call has got.
type State string

// The states. Only with TORCH_NCCL_ENABLE_TIMING is a call ever seen as Started.
const (
	Queued  State = "queued"
	Started State = "started"
	Done    State = "done"
	// Ended is a call of gloo's that is over, whose record does not say whether it failed.
	Ended State = "ended"
)

func (s State) over() bool { return s == Done || s == Ended }

// Call is a collective, or a transfer between two ranks.
type Call struct {
	// Record orders a rank's calls, and Number a group's collectives.
	Record int64  `json:"record"`
	Number int64  `json:"number"`
	Op     string `json:"op"`
	// Transfer marks a send or recv. Peer is its other end, counted within the group, or -1.
	Transfer bool   `json:"transfer,omitempty"`
	Peer     int    `json:"peer,omitempty"`
	Elements int64  `json:"elements"`
	Type     string `json:"type,omitempty"`
	// Place is the innermost line of the user's Python.
	Place string `json:"place,omitempty"`
	State State  `json:"state"`
	// Waited is from the call to the file's last change, which copying only makes longer.
	Waited  time.Duration `json:"waited"`
	Timeout time.Duration `json:"timeout"`
}

func (c *Call) overdue() bool { return c.Timeout > 0 && c.Waited >= c.Timeout }

// copied reports whether the file changed so long after the timeout that its time is not the dump's.
func (c *Call) copied() bool { return c.Waited > c.Timeout+10*time.Minute }

// Members is a group's ranks in their order, as runs such as "0-511" or "3-507/8,1". It is empty if the dump does not list them.
type Members string

// MaxRanks bounds the ranks of a job.
const MaxRanks = 1 << 20

// membersOf reads "[0, 1, 2]".
func membersOf(listed string) Members {
	var ranks []int
	for field := range strings.SplitSeq(strings.Trim(listed, "[]"), ",") {
		rank, err := strconv.Atoi(strings.TrimSpace(field))
		if err != nil || rank < 0 || rank >= MaxRanks || len(ranks) == MaxRanks {
			return ""
		}
		ranks = append(ranks, rank)
	}
	var runs []string
	for len(ranks) > 0 {
		n := 1
		for n < len(ranks) && ranks[1] > ranks[0] && ranks[n]-ranks[n-1] == ranks[1]-ranks[0] {
			n++
		}
		run := strconv.Itoa(ranks[0])
		if n > 1 {
			run = fmt.Sprintf("%d-%d/%d", ranks[0], ranks[n-1], ranks[1]-ranks[0])
		}
		runs, ranks = append(runs, strings.TrimSuffix(run, "/1")), ranks[n:]
	}
	return Members(strings.Join(runs, ","))
}

func (m Members) ranks() (ranks []int) {
	for run := range strings.SplitSeq(string(m), ",") {
		first, last, step := 0, 0, 1
		if n, _ := fmt.Sscanf(run, "%d-%d/%d", &first, &last, &step); n == 0 {
			return nil
		}
		for rank := first; rank >= 0 && rank <= max(first, last) && rank < MaxRanks && len(ranks) < MaxRanks; rank += max(step, 1) {
			ranks = append(ranks, rank)
		}
	}
	return ranks
}
