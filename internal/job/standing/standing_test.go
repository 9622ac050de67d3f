package standing

import (
	"slices"
	"strings"
	"testing"
	"time"

	"gpudbg/internal/job/answer"
	"gpudbg/wave"
)

const step, starved = "in all_reduce at train.py:32", "in queue.get at loader.py:19"

// ranksOf returns a job under srun and torchrun, which have rank 0 by inheritance, as each rank's worker has its rank.
func ranksOf(count int, change func(p *Process)) []*Process {
	all := []*Process{
		{PID: 1, Rank: wave.Known(0), Doing: "in wait4", Stance: Asleep, Part: Helper},
		{PID: 2, Parent: 1, Rank: wave.Known(0), Doing: "in sleep", Stance: Busy, Part: Interpreter},
	}
	for rank := range count {
		p := &Process{PID: 10_000 + rank, Parent: 2, Rank: wave.Known(rank), HostRanks: []int{rank / 4 * 4, rank/4*4 + 3}, Doing: step, Stance: InCollective, Part: Communicates}
		if change(p); p.PID != 0 {
			all = append(all, &Process{PID: 20_000 + rank, Parent: p.PID, Rank: p.Rank, Doing: "in read at data.py:7", Stance: Asleep, Part: Interpreter}, p)
		}
	}
	return all
}

func at(stance Stance, doing string, ranks ...int) func(*Process) {
	return func(p *Process) {
		if slices.Contains(ranks, p.Rank.Value) {
			p.Stance, p.Doing = stance, doing
		}
	}
}

func later(processes []*Process) []*Process {
	for _, p := range processes {
		p.Time = p.Time.Add(time.Minute)
	}
	return processes
}

func TestExplain(t *testing.T) {
	saving := at(Busy, "in save at train.py:50", 0)
	for name, c := range map[string]struct {
		processes  []*Process
		culprits   []int
		confidence answer.Confidence
		text       string
	}{
		"a stuck loader": {ranksOf(512, at(Asleep, starved, 77)), []int{77}, answer.Likely,
			"511 ranks (0-76, 78-511) wait in all_reduce at train.py:32; rank 77 is in queue.get at loader.py:19"},
		"its workers":        {ranksOf(4, at(Asleep, starved, 0)), []int{0}, answer.Likely, "Under it: 1 worker in read at data.py:7."},
		"a checkpoint":       {ranksOf(4, saving), []int{0}, answer.Guess, "rank 0 is in save"},
		"still there":        {append(ranksOf(4, saving), later(ranksOf(4, saving))...), []int{0}, answer.Likely, "same place 1m0s earlier"},
		"moved on":           {append(ranksOf(4, saving), later(ranksOf(4, at(Asleep, starved, 0)))...), []int{0}, answer.Guess, "so it moves"},
		"another collective": {ranksOf(4, at(InCollective, "in broadcast at train.py:9", 3)), []int{3}, answer.Likely, "rank 3 waits in broadcast"},
		"two stages":         {ranksOf(4, at(InCollective, "in recv at train.py:9", 2, 3)), nil, answer.Guess, "none stands out"},
		"most at work":       {ranksOf(4, at(Busy, "in matmul at train.py:9", 0, 1, 2)), nil, answer.Guess, "none stands out"},
		"all alike":          {ranksOf(4, func(*Process) {}), nil, answer.Guess, "ranks 0-3 wait in all_reduce"},
		"the last rank is gone": {ranksOf(4, func(p *Process) {
			if p.Rank.Value == 3 {
				p.PID = 0
			}
		}), []int{3}, answer.Likely, "rank 3 has no process"},
		"no ranks": {ranksOf(4, func(p *Process) { at(Asleep, starved, 1)(p); p.Rank = wave.Optional[int]{} })[2:], nil, answer.Likely, "3 processes wait in all_reduce at train.py:32; process 10001 is"},
	} {
		a := Explain(c.processes)
		if !slices.Equal(a.Culprits, c.culprits) || a.Confidence != c.confidence || !strings.Contains(a.Summary+strings.Join(a.Evidence, " "), c.text) || a.Action != "" {
			t.Errorf("%s: %+v", name, a)
		}
	}
	if a := Explain(ranksOf(1, func(*Process) {})); a != nil {
		t.Errorf("one rank alone: %+v", a)
	}
}
