package gpulog

import (
	"cmp"
	"slices"
	"strings"

	"gpudbg/internal/job/producer"
	"gpudbg/wave"
)

// signals are those that end a job's processes, with the words in which srun reports them.
var signals = []struct {
	number      int
	name, words string
	kind        wave.Fault
	meaning     string
}{
	{1, "SIGHUP", "Hangup", producer.Stopped, ""},
	{2, "SIGINT", "Interrupt", producer.Stopped, ""},
	{15, "SIGTERM", "Terminated", producer.Stopped, ""},
	{6, "SIGABRT", "Aborted", producer.Exited, ""},
	{9, "SIGKILL", "Killed", producer.Killed, "Something outside ended it: most often Linux, when the host's memory is full."},
	{9, "SIGKILL", "Out Of Memory", producer.Killed, "The host's memory was full."},
	{11, "SIGSEGV", "Segmentation fault", producer.Killed, "Its code on the CPU crashed."},
	{7, "SIGBUS", "Bus error", producer.Killed, "Its code on the CPU crashed, often because /dev/shm was full or a mapped file went away."},
	{4, "SIGILL", "Illegal instruction", producer.Killed, "Its code on the CPU crashed, often because it was built for another CPU."},
	{8, "SIGFPE", "Floating point exception", producer.Killed, "Its code on the CPU crashed."},
}

var statusNumber = &pattern{source: `(?i)(signal:? |-)?(\d+)`}

// readStatus says how a process ended. Python gives a signal as a negative number, and a shell as 128 more.
func (m *Message) readStatus() {
	const shellOffset = 128
	status, signal := m.Fact("status"), 0
	m.Summary = "Ended with an error"
	if match := statusNumber.find(status); match != nil {
		m.Summary, signal = "Exited with code "+match[2], decimal(match[2]).Value-shellOffset
		if match[1] != "" {
			m.Summary, signal = "Ended by signal "+match[2], signal+shellOffset
		}
	}
	for _, known := range signals {
		if signal == known.number || status == known.name || strings.HasPrefix(status, known.words) {
			m.Fault, m.Summary, m.Meaning = known.kind, "Ended by "+known.name, known.meaning
			break
		}
	}
	if m.Producer == "MPI" && status == "" {
		m.Summary = "Called MPI_Abort"
	}
}

// IsExit reports whether the message is a launcher's, about how processes ended.
func (m *Message) IsExit() bool {
	return m.Fault == producer.Exited || m.Fault == producer.Killed || m.Fault == producer.Stopped
}

// placeByLaunchers gives messages the host and rank that a launcher names when their process ends.
// It drops a report of an exit that a fuller one repeats.
func (s *scanner) placeByLaunchers() {
	hostOfTask, byRank, byPID := map[int]Text{}, map[int]*Message{}, map[int]*Message{}
	tasksAreRanks := !s.labels.countHosts && !slices.ContainsFunc(s.log.Notices, func(m *Message) bool { return m.Producer == producer.TorchrunName })
	for _, m := range s.log.Notices {
		switch {
		case !m.IsExit():
		case m.Producer == producer.SlurmName:
			for _, task := range m.Named {
				hostOfTask[task] = cmp.Or(hostOfTask[task], m.Host)
			}
			// PyTorch's ranks may come from a launcher that left no other trace.
			if !tasksAreRanks || s.labels.torchRanks && !s.labels.confirmed {
				m.Named = nil
			}
		case m.Rank.Known && m.ownRank:
			byRank[m.Rank.Value] = cmp.Or(byRank[m.Rank.Value], m)
			if m.PID.Known {
				byPID[m.PID.Value] = m
			}
		}
	}
	s.log.Notices = slices.DeleteFunc(s.log.Notices, func(m *Message) bool {
		return m.IsExit() && !m.ownRank && m.PID.Known && byPID[m.PID.Value] != nil && !differ(m.LocalRank, byPID[m.PID.Value].LocalRank)
	})
	for _, m := range slices.Concat(s.log.Runtime, s.log.Notices) {
		if exit := byPID[m.PID.Value]; m.PID.Known && exit != nil && !m.Rank.Known && !differ(shortName(m.Host), shortName(exit.Host)) {
			m.Rank = exit.Rank
		}
		if exit := byRank[m.Rank.Value]; m.Rank.Known && exit != nil {
			fill(&m.Host, exit.Host)
		}
		if m.task.Known {
			fill(&m.Host, hostOfTask[m.task.Value])
		} else if m.Rank.Known && tasksAreRanks && !s.labels.torchRanks {
			fill(&m.Host, hostOfTask[m.Rank.Value])
		}
	}
}

func shortName(host Text) Text {
	name, _, _ := strings.Cut(string(host), ".")
	return Text(name)
}

// promoteProgress turns what a watchdog says as it gives up into a timeout, for the
// ranks whose own error is not in the log.
func (s *scanner) promoteProgress() {
	said, waited := map[streamID]*Message{}, map[streamID]bool{}
	who := func(m *Message) streamID {
		if m.Rank.Known {
			return streamID{rank: m.Rank}
		}
		return m.streamID()
	}
	for _, m := range slices.Concat(s.log.Runtime, s.log.Notices) {
		if m.isError() || m.Fault == CollectiveTimeout {
			said[who(m)] = m
		}
		waited[who(m)] = waited[who(m)] || m.IsWait() || m.Sequence.Known || m.Fact("timeout_on") == "this local rank"
	}
	s.log.Notices = slices.DeleteFunc(s.log.Notices, func(m *Message) bool {
		// The watchdog's last words show no more than that their rank waited.
		if m.Fact("gave_up") != "" {
			if !m.ownRank || waited[who(m)] {
				return true
			}
		} else if m.Fault != producer.Progress || !m.Sequence.Known && m.Fact("timeout_on") != "this local rank" {
			return false
		}
		if earlier := said[who(m)]; earlier != nil {
			if earlier.Fault == CollectiveTimeout && earlier.Sequence == m.Sequence {
				fill(&earlier.Group, m.Group)
			}
			return true
		}
		if enqueued, completed := m.Counters(); enqueued.Known && enqueued.Value > max(completed.Value, 0) {
			fill(&m.Sequence, wave.Known(max(completed.Value, 0)+1))
		}
		m.Fault, m.Summary, m.Meaning = CollectiveTimeout, "", ""
		m.Facts = slices.DeleteFunc(m.Facts, func(f Fact) bool { return f.Name == "timeout_on" || f.Name == "gave_up" })
		said[who(m)], s.log.Runtime = m, append(s.log.Runtime, m)
		return true
	})
	slices.SortStableFunc(s.log.Runtime, func(a, b *Message) int { return cmp.Compare(a.Line, b.Line) })
}

// Counters returns the numbers of the last collectives that a rank had queued and finished, if the message gives them.
func (m *Message) Counters() (enqueued, completed wave.Optional[int]) {
	return decimal(m.Fact("enqueued")), decimal(m.Fact("completed"))
}
