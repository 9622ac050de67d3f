// Package gpulog finds a job's failures in logs: what the ROCm and CUDA runtimes print on
// stderr, the wave printouts of ROCm's debug agent, the drivers' lines in the kernel's
// log, Python's tracebacks, and the messages that package producer describes.
//
// It knows those, and the prefixes that launchers and log collectors put before them. It knows
// nothing of dumps, and does not weigh one message against another. All its text is untrusted.
package gpulog

import (
	"encoding/json"
	"fmt"
	"io"
	"time"

	"gpudbg/wave"
)

// Log is all that one log says about failures. Each list is in order of first line.
type Log struct {
	Runtime []*Message   `json:"runtime"`
	Driver  []*PageFault `json:"driver"`
	Events  []*Event     `json:"events"`
	Waves   []*WaveGroup `json:"waves"`
	// Notices are the messages that tell of no GPU fault: other errors, waits, and how processes ended.
	Notices []*Message `json:"notices"`
	// Suppressed counts the page faults that the kernel's rate limiter did not print.
	Suppressed int `json:"suppressed"`
	// Omitted counts the items left out of lists that had reached their limit.
	Omitted  int      `json:"omitted"`
	Lines    int64    `json:"lines"`
	Warnings []string `json:"warnings"`
}

// Empty reports whether nothing in the log was recognised.
func (l *Log) Empty() bool {
	return len(l.Runtime)+len(l.Driver)+len(l.Events)+len(l.Waves)+len(l.Notices) == 0
}

// Options changes how a log is read. The zero value will do.
type Options struct {
	// Modified is when the log was last written. It completes timestamps that lack
	// a year or a date; without it those give no Time.
	Modified time.Time
	// Zone is that of timestamps which name none. The default is the local one.
	Zone *time.Location
}

// Scan reads a log of any length in bounded memory. If reading fails, it returns
// what it has found so far with the error. An [io.SectionReader] is read from its start, on several cores.
func Scan(r io.Reader, options Options) (*Log, error) {
	if options.Zone == nil {
		options.Zone = time.Local
	}
	s := newScanner(options)
	reader := &lineReader{sink: s, buffer: make([]byte, bufferSize)}
	var err error
	if file, ok := r.(*io.SectionReader); ok {
		err = reader.readFile(file)
	} else {
		err = reader.read(r)
	}
	s.log.Lines = reader.lines
	s.finish()
	if reader.lines == 0 && err == nil {
		s.log.Warnings = append(s.log.Warnings, "the log is empty")
	}
	if s.log.Omitted > 0 {
		s.log.Warnings = append(s.log.Warnings, fmt.Sprintf(
			"%d more items are not listed: past %d in a list, only the first of each new kind is kept", s.log.Omitted, listLimit))
	}
	return s.log, err
}

// Origin is where and when a line was printed, as far as the line says.
type Origin struct {
	// Line counts from 1.
	Line int64              `json:"log_line"`
	Host Text               `json:"host"`
	Rank wave.Optional[int] `json:"rank"`
	// LocalRank counts within a host or a parallel group, so it may repeat in a job.
	LocalRank wave.Optional[int] `json:"local_rank"`
	PID       wave.Optional[int] `json:"pid"`
	// Label is the container or worker that the prefix names.
	Label Text                     `json:"label"`
	Time  wave.Optional[time.Time] `json:"time"`
	// Uptime is the seconds since the host started.
	Uptime wave.Optional[float64] `json:"uptime"`

	// Worker is true if LocalRank is a serving engine's number for its worker, which it calls a rank.
	// InGroup is true if it counts within a process group.
	Worker  bool `json:"-"`
	InGroup bool `json:"-"`

	// task is the launcher's number for the writer, and bareTask true if nothing marks it as that.
	task     wave.Optional[int]
	bareTask bool
	// ownRank is true if the program gave Rank itself.
	ownRank bool
}

// Text is a string from a log. It is empty, and null in JSON, if the log did not give it.
type Text string

// MarshalJSON implements [json.Marshaler].
func (t Text) MarshalJSON() ([]byte, error) {
	if t == "" {
		return []byte("null"), nil
	}
	return json.Marshal(string(t))
}

// fill sets *field to value unless it is set already.
func fill[T comparable](field *T, value T) {
	var unset T
	if *field == unset {
		*field = value
	}
}

func (o *Origin) absorb(other Origin) {
	if !o.Rank.Known {
		o.ownRank = other.ownRank
	}
	if !o.task.Known {
		o.task, o.bareTask = other.task, other.bareTask
	}
	if !o.LocalRank.Known {
		o.Worker, o.InGroup = other.Worker, o.InGroup || other.InGroup
	}
	fill(&o.Host, other.Host)
	fill(&o.Rank, other.Rank)
	fill(&o.LocalRank, other.LocalRank)
	fill(&o.PID, other.PID)
	fill(&o.Label, other.Label)
	fill(&o.Time, other.Time)
	fill(&o.Uptime, other.Uptime)
}
