// Package standing merges the processes of a living job by where they stand, so that the
// odd one stands out. It knows nothing of dumps: each process comes as a few words.
package standing

import (
	"cmp"
	"slices"
	"time"

	"gpudbg/wave"
)

// Process is one at one moment. Triage stores it in its reports, so keys are only ever added.
type Process struct {
	Path   string             `json:"path"`
	Host   string             `json:"host,omitempty"`
	Rank   wave.Optional[int] `json:"rank"`
	PID    int                `json:"pid"`
	Parent int                `json:"parent,omitempty"`
	Time   time.Time          `json:"time"`
	// HostRanks are the first and last rank that its launcher started on its host, if it was told.
	HostRanks []int `json:"host_ranks,omitempty"`
	// Doing is as in "in all_reduce at train.py:32". Callers tells apart the ways to that line.
	Doing   string `json:"doing"`
	Callers string `json:"callers,omitempty"`
	Stance  Stance `json:"stance"`
	// Holder says where another thread is that keeps the GIL from the main one.
	Holder string `json:"gil_holder,omitempty"`
	Part   Part   `json:"part"`
	// Stalled is true if a watcher had seen its GPU make no progress.
	Stalled bool `json:"stalled,omitempty"`
}

// Stance says why a process's main thread is where it is.
type Stance string

// The stances.
const (
	InCollective Stance = "collective"
	// OnGPU is waiting for its GPU's work, which with NCCL is how a rank waits for the others.
	OnGPU Stance = "gpu"
	// Busy is running, or in a sleep that ends by itself.
	Busy Stance = "busy"
	// Asleep is waiting for anything else: a lock, a queue, a file.
	Asleep Stance = "asleep"
	// Blocked is in a sleep that no signal ends, and Stopped was stopped by a signal.
	Blocked Stance = "blocked"
	Stopped Stance = "stopped"
)

func (s Stance) waits() bool { return s == InCollective || s == OnGPU }

// Part is what a process is to its job. Many inherit a rank's variables, and the highest part is the rank itself.
type Part int

// The parts.
const (
	Launcher Part = iota
	// Helper is a shell, or any program that is not Python.
	Helper
	Interpreter
	UsesGPU
	// Communicates has the threads of NCCL, gloo or MPI, which a forked worker does not.
	Communicates
)

type processID struct {
	host string
	pid  int
}

func (p *Process) id() processID { return processID{p.Host, p.PID} }

// job is the latest look at each process, and the one before it.
type job struct {
	latest, earlier map[processID]*Process
	// members are the ranks' own processes, in order.
	members []*Process
}

func newJob(processes []*Process) *job {
	j := &job{latest: map[processID]*Process{}, earlier: map[processID]*Process{}}
	processes = slices.SortedStableFunc(slices.Values(processes), func(a, b *Process) int { return a.Time.Compare(b.Time) })
	for _, p := range processes {
		if old := j.latest[p.id()]; old != nil && old.Time.Before(p.Time) {
			j.earlier[p.id()] = old
		}
		j.latest[p.id()] = p
	}
	// A process with another rank under it only has the rank of its own launcher's task.
	launches := map[processID]bool{}
	for _, p := range j.latest {
		if parent := j.parent(p); parent != nil && p.Rank.Known && parent.Rank != p.Rank {
			for ; parent != nil && !launches[parent.id()] && parent.Part < Communicates; parent = j.parent(parent) {
				launches[parent.id()] = true
			}
		}
	}
	byRank := map[int]*Process{}
	var rankless []*Process
	for _, p := range processes {
		best := byRank[p.Rank.Value]
		switch {
		case j.latest[p.id()] != p || launches[p.id()] || p.Part == Launcher:
		case !p.Rank.Known && p.Part >= UsesGPU:
			rankless = append(rankless, p)
		case p.Rank.Known && (best == nil || j.isBetter(p, best)):
			byRank[p.Rank.Value] = p
		}
	}
	for _, p := range byRank {
		j.members = append(j.members, p)
	}
	if len(j.members) == 0 {
		j.members = rankless
	}
	slices.SortFunc(j.members, func(a, b *Process) int {
		return cmp.Or(cmp.Compare(a.Rank.Value, b.Rank.Value), cmp.Compare(a.Host, b.Host), cmp.Compare(a.PID, b.PID))
	})
	return j
}

func (j *job) parent(p *Process) *Process { return j.latest[processID{p.Host, p.Parent}] }

// isBetter reports whether p rather than best is their rank's own process. One that has been restarted is newer.
func (j *job) isBetter(p, best *Process) bool {
	const oneSnapshot = 10 * time.Second
	switch {
	case p.Time.Sub(best.Time) > oneSnapshot:
		return true
	case p.Part != best.Part:
		return p.Part > best.Part
	case p.Part == Helper:
		// A shell runs the program, where a program forks its workers.
		return j.parent(p) == best
	}
	return j.parent(best) == p
}
