package gpulog

import "strings"

const (
	srunAnchor = "srun: error: "
	// mostTasks bounds the tasks that one line can place on a host.
	mostTasks = 1024
)

var srunExit = &pattern{source: `srun: error: ([\w.-]+): tasks? ([\d,-]+): `}

// readTaskExit gives messages their host. srun --label prints only a task's number
// before its lines, but names the host when the task ends badly.
func (s *scanner) readTaskExit(l line) bool {
	if !strings.Contains(l.text, srunAnchor) {
		return false
	}
	match := srunExit.find(l.text)
	if match == nil {
		return false
	}
	host, left := keep(match[1]), mostTasks
	for span := range strings.SplitSeq(match[2], ",") {
		first, last, isRange := strings.Cut(span, "-")
		if !isRange {
			last = first
		}
		from, to := decimal(first), decimal(last)
		for task := from.Value; from.Known && to.Known && task <= to.Value && left > 0; task, left = task+1, left-1 {
			for _, m := range s.hostless[task] {
				fill(&m.Host, host)
			}
			delete(s.hostless, task)
		}
	}
	return true
}
