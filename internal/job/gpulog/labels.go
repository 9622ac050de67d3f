package gpulog

import (
	"strings"

	"gpudbg/internal/job/producer"
	"gpudbg/wave"
)

// labels is what the log shows of the bare numbers before its lines, "17:" and "[17]". srun and
// Flux put a task's number there, but ctest a test's, and viewers a line's.
type labels struct {
	first, last, seen int
	// differ is true if there are several, and fell if one was not above the one before.
	differ, fell bool
	// confirmed is true if a launcher or the program has shown them to be tasks.
	confirmed bool
	// otherRanks is true if any line has a rank of its own, and torchRanks if that was PyTorch's prefix.
	otherRanks, torchRanks bool
	// countHosts is true if a task has another's rank, as under a torchrun on each host.
	countHosts bool
	ctest      bool
}

// firstLines are read whatever they hold, for their labels.
const firstLines = 32

var ctestAnchors = []string{": Test command: ", ": Test timeout computed", "following tests FAILED", "% tests passed, ", "....***Failed", "....***Exception", "Subprocess aborted***"}

func (n *labels) note(l line) {
	n.ctest = n.ctest || l.anchored && containsAny(l.raw, ctestAnchors)
	n.countHosts = n.countHosts || differ(l.task, l.Rank)
	n.otherRanks = n.otherRanks || l.ownRank
	n.torchRanks = n.torchRanks || l.ownRank && strings.Contains(l.raw, "[rank")
	if !l.bareTask {
		return
	}
	n.confirmed = n.confirmed || l.ownRank && l.task == l.Rank
	if n.seen++; n.seen == 1 {
		n.first = l.task.Value
	} else {
		n.differ, n.fell = n.differ || l.task.Value != n.first, n.fell || l.task.Value <= n.last
	}
	n.last = l.task.Value
}

// areTasks reports whether anything says that the numbers are those of a parallel job's tasks.
func (n *labels) areTasks(srunSpoke bool) bool {
	// Ranks do not write one line each in rising order for long, and few jobs have so many.
	const longRun, manyRanks = 6, 20_000
	lineNumbers := !n.fell && n.first > 0 && (n.seen >= longRun || n.first >= manyRanks)
	switch {
	case n.confirmed && !n.ctest:
		return true
	case n.ctest, lineNumbers:
		return false
	}
	return n.differ || n.first == 0 || n.otherRanks || srunSpoke
}

// demoteTask takes back a rank that is only the number before the line.
func (o *Origin) demoteTask(label string) {
	if o.task.Known && !o.ownRank {
		o.Rank = wave.Optional[int]{}
		fill(&o.Label, Text(label+o.task.String()))
	}
}

// settleLabels leaves ranks only where the numbers have turned out to be ranks.
func (s *scanner) settleLabels(origins []*Origin) {
	srunSpoke := false
	for _, m := range s.log.Notices {
		srunSpoke = srunSpoke || m.IsExit() && m.Producer != producer.TorchrunName
	}
	tasks := s.labels.areTasks(srunSpoke)
	for _, o := range origins {
		if o.bareTask && !tasks {
			o.demoteTask("")
			o.task = wave.Optional[int]{}
		} else if s.labels.countHosts {
			o.demoteTask("task ")
		}
	}
}
