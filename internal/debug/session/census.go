package session

import (
	"slices"
	"strings"

	"gpudbg/internal/diagnose"
	"gpudbg/wave"
)

// State is what a wave is doing, in the few kinds that a map can show.
type State uint8

// The states.
const (
	StateRunning State = iota
	StateSpinning
	StateBarrier
	StateStopped
	StateFaulted
	StateCount
)

func (s State) String() string {
	return [...]string{"running", "spinning", "barrier", "stopped", "faulted"}[s]
}

// Census is the state of every wave.
type Census struct {
	// States follows the snapshot's list of waves.
	States []State
	Counts [StateCount]int
}

// Odder reports whether a wave in state a deserves more notice than one in b: a
// fault most, then a stop, and then whichever is rarer.
func (c *Census) Odder(a, b State) bool {
	if a >= StateStopped || b >= StateStopped {
		return a > b
	}
	return c.Counts[a] < c.Counts[b]
}

// StateFor returns the state of the waves that do something.
func StateFor(activity diagnose.Activity) State {
	inOrder := [...]diagnose.Activity{diagnose.Running, diagnose.Spinning, diagnose.AtBarrier, diagnose.Stopped, diagnose.Faulted}
	return State(max(slices.Index(inOrder[:], activity), 0))
}

func (t *Target) takeCensus() *Census {
	census := &Census{States: make([]State, len(t.Snapshot.Waves))}
	for i, activity := range diagnose.Activities(t.Snapshot, t.Symbols) {
		census.States[i] = StateFor(activity)
		census.Counts[census.States[i]]++
	}
	return census
}

// StateOf returns the state of one of the snapshot's waves.
func (t *Target) StateOf(w *wave.Wave) State {
	switch {
	case w.Fault() != wave.NoFault:
		return StateFaulted
	case w.Reasons() != 0:
		return StateStopped
	}
	return t.Census().States[t.IndexOf(w.ID)]
}

// Reason returns why a wave is where it is, in the words that filters take.
func Reason(w *wave.Wave, state State) string {
	switch {
	case w.Reasons() != 0:
		return strings.Join(w.Reasons().Names(), ",")
	case state == StateFaulted:
		return string(w.Fault())
	}
	return state.String()
}
