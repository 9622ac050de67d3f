package sample

import (
	"testing"

	"gpudbg/wave"
)

func TestStates(t *testing.T) {
	// A letter is a PC, and the digit after it the registers there.
	of := func(observations string) *history {
		h := &history{wave: new(wave.Wave)}
		for i := 0; i < len(observations); i += 3 {
			h.observe(wave.Address(observations[i]), uint64(observations[i+1]))
		}
		return h
	}
	for observations, want := range map[string]State{
		"a1 a1 a1":                Stuck,
		"a1 b2 c1 b2 a1":          Stuck,
		"a1 a2 b3 b3 b3 b3":       Stuck,
		"a1 b2 a3":                Slow,
		"a1 a2 a3 a4 a5 a6 a6 a6": Slow,
		"a1 b2 c3 d4":             Undecided,
		"a1 a1":                   Undecided,
	} {
		if got := of(observations).state(); got != want {
			t.Errorf("%s is %s, want %s", observations, got, want)
		}
	}

	c := collector{waves: map[wave.ID]*history{1: of("a1 a1 a1"), 2: of("b1 b2 b3")}}
	group := new(wave.Workgroup)
	for id, h := range c.waves {
		h.wave.ID, h.wave.Workgroup, group.Waves = id, group, append(group.Waves, h.wave)
	}
	if got := c.stateOf(c.waves[1]); got != Waiting {
		t.Errorf("a wave at a barrier, while another works, is %s", got)
	}
}
