package sample

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"gpudbg/internal/base/cli"
	"gpudbg/wave"
)

// maxWarnings bounds those of a run without end.
const maxWarnings = 20

// Profile is the document of `gpudbg sample --json`.
type Profile struct {
	Schema int `json:"schema"`
	PID    int `json:"pid"`
	// Samples counts suspensions, IdleSamples those without a wave, and WaveSamples the waves in all of them.
	Samples          int     `json:"samples"`
	IdleSamples      int     `json:"idle_samples"`
	WaveSamples      int     `json:"wave_samples"`
	Seconds          float64 `json:"seconds"`
	SuspendedSeconds float64 `json:"suspended_seconds"`
	ProcessEnded     bool    `json:"process_ended"`
	// Lines has the hottest first.
	Lines []Line `json:"lines"`
	// Waves groups those of the last sample that were in an earlier one too.
	Waves []Group `json:"waves"`
	// FinishedWaves counts those that were seen, and later were gone.
	FinishedWaves int      `json:"finished_waves"`
	Stacks        []Stack  `json:"stacks"`
	Warnings      []string `json:"warnings"`
}

// Place is a line of the user's code. Code without lines has an Instruction instead, such as "scale+0x1c".
type Place struct {
	Kernel      wave.Optional[string] `json:"kernel"`
	Function    wave.Optional[string] `json:"function"`
	File        wave.Optional[string] `json:"file"`
	Line        wave.Optional[int]    `json:"line"`
	Instruction wave.Optional[string] `json:"instruction"`
}

// Line counts the waves found at a place.
type Line struct {
	Place
	WaveSamples int `json:"wave_samples"`
}

// Group is waves in one state at one place.
type Group struct {
	State State `json:"state"`
	Place
	Count int `json:"count"`
}

// Stack counts the waves found at one instruction. Its frames are the inlined calls, innermost
// first, and the kernel; calls that were not inlined are not unwound.
type Stack struct {
	Frames      []Frame `json:"frames"`
	WaveSamples int     `json:"wave_samples"`
}

// Frame is a function, and the place in it if that is known.
type Frame struct {
	Function string                `json:"function"`
	File     wave.Optional[string] `json:"file"`
	Line     wave.Optional[int]    `json:"line"`
}

func (p *Profile) warn(warnings []string) {
	for _, warning := range warnings {
		if len(p.Warnings) < maxWarnings && !slices.Contains(p.Warnings, warning) {
			p.Warnings = append(p.Warnings, warning)
		}
	}
}

var stateOrder = []State{Stopped, Stuck, Waiting, Slow, Undecided}

func (c *collector) finish() *Profile {
	p := c.profile
	p.Schema, p.Lines, p.Waves, p.Stacks = cli.Schema, []Line{}, []Group{}, []Stack{}
	p.Warnings = append([]string{}, p.Warnings...)

	lines := map[Place]int{}
	for _, s := range slices.SortedFunc(maps.Keys(c.counts), func(a, b *site) int {
		return cmp.Or(c.counts[b]-c.counts[a], cmp.Compare(a.label, b.label))
	}) {
		lines[s.place()] += c.counts[s]
		p.Stacks = append(p.Stacks, Stack{s.frames(), c.counts[s]})
	}
	for place, count := range lines {
		p.Lines = append(p.Lines, Line{place, count})
	}
	slices.SortFunc(p.Lines, func(a, b Line) int { return cmp.Or(b.WaveSamples-a.WaveSamples, a.compare(b.Place)) })

	groups := map[Group]int{}
	for _, h := range c.waves {
		if h.sightings > 1 {
			groups[Group{State: c.stateOf(h), Place: h.site.place()}]++
		}
	}
	for group, count := range groups {
		group.Count = count
		p.Waves = append(p.Waves, group)
	}
	slices.SortFunc(p.Waves, func(a, b Group) int {
		return cmp.Or(slices.Index(stateOrder, a.State)-slices.Index(stateOrder, b.State), b.Count-a.Count, a.compare(b.Place))
	})
	return &p
}

func (p Place) compare(other Place) int {
	return cmp.Or(cmp.Compare(p.File.Value, other.File.Value), p.Line.Value-other.Line.Value, cmp.Compare(fmt.Sprint(p), fmt.Sprint(other)))
}

func (s *site) frames() (frames []Frame) {
	for _, place := range s.chain {
		frames = append(frames, Frame{cmp.Or(place.Function, s.label), text(place.File), wave.Optional[int]{Value: place.Line, Known: place.Line > 0}})
	}
	if len(frames) == 0 {
		frames = []Frame{{Function: s.label}}
	}
	if s.kernel != "" && frames[len(frames)-1].Function != s.kernel {
		frames = append(frames, Frame{Function: s.kernel})
	}
	return frames
}
