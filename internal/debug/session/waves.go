package session

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/internal/debuginfo/unwind"
	"gpudbg/internal/diagnose"
	"gpudbg/internal/diagnose/finding"
	"gpudbg/wave"
)

// Facts looks up what filters and groups ask of a wave. Thousands of waves share
// a handful of kernels and addresses, so it remembers the answers.
type Facts struct {
	*Target
	kernels map[*wave.Dispatch]string
	chains  map[wave.Address][]symbols.Place
}

// Facts returns an empty memory of answers, for one goroutine.
func (t *Target) Facts() *Facts {
	return &Facts{t, map[*wave.Dispatch]string{}, map[wave.Address][]symbols.Place{}}
}

// WaveAt is a wave and its state.
type WaveAt struct {
	*wave.Wave
	State State
}

func (f *Facts) kernel(w WaveAt) string {
	name, known := f.kernels[w.Dispatch]
	if !known {
		if kernel := unwind.Kernel(f.Symbols, w.Wave); kernel != nil {
			if name = kernel.Name; w.Dispatch != nil {
				f.kernels[w.Dispatch] = name
			}
		}
	}
	return name
}

func (f *Facts) chain(w WaveAt) []symbols.Place {
	pc := finding.Where(w.Wave)
	chain, known := f.chains[pc]
	if !known {
		chain = f.Symbols.Places(pc)
		f.chains[pc] = chain
	}
	return chain
}

// Place returns where the wave is in the user's code, or else in the toolchain's.
func (f *Facts) Place(w WaveAt) symbols.Place {
	return symbols.ShownPlace(f.chain(w))
}

// Choose returns the waves that pass a filter.
func (f *Facts) Choose(ctx context.Context, filter Filter) ([]WaveAt, error) {
	var chosen []WaveAt
	states := f.Census().States
	for i, w := range f.Snapshot.Waves {
		if i%1024 == 0 && ctx.Err() != nil {
			return nil, ctx.Err()
		}
		at := WaveAt{w, states[i]}
		fails := func(c condition) bool {
			if a := attributes[c.attribute]; a.matches != nil {
				return !a.matches(f, at, c.wanted)
			}
			return attributes[c.attribute].value(f, at) != c.wanted
		}
		if filter.ids.Has(uint64(w.ID)) && !slices.ContainsFunc(filter.conditions, fails) {
			chosen = append(chosen, at)
		}
	}
	return chosen, nil
}

// FindWaves returns the waves that text describes. It is a filter of "info waves",
// or else a workgroup, or part of a kernel's name, a function's, a line or a reason.
func (t *Target) FindWaves(ctx context.Context, text string) ([]*wave.Wave, error) {
	f := t.Facts()
	filters := []Filter{}
	if filter, rest, err := CutFilter(text); err == nil && rest == "" {
		filters = append(filters, filter)
	} else {
		for _, name := range []string{"workgroup", "pc", "reason", "line", "kernel", "function"} {
			if wanted, err := canonical(name, text); err == nil {
				filters = append(filters, Filter{conditions: []condition{{name, wanted}}})
			}
		}
	}
	for _, filter := range filters {
		chosen, err := f.Choose(ctx, filter)
		if err != nil || len(chosen) > 0 {
			waves := make([]*wave.Wave, len(chosen))
			for i, w := range chosen {
				waves[i] = w.Wave
			}
			return waves, err
		}
	}
	return nil, fmt.Errorf("no %s matches %q", t.Snapshot.Vendor.Terms().Wave, text)
}

// WaveInfo is a wave under the names of the JSON.
type WaveInfo struct {
	ID        wave.ID                      `json:"id"`
	GPU       wave.AgentID                 `json:"gpu_id"`
	Queue     wave.QueueID                 `json:"queue_id"`
	Packet    wave.Optional[wave.PacketID] `json:"packet_id"`
	Workgroup wave.Optional[wave.Dim3]     `json:"workgroup"`
	Index     wave.Optional[int]           `json:"wave_in_group"`
	State     string                       `json:"state"`
	Reasons   []string                     `json:"stop_reasons"`
	PC        wave.Address                 `json:"pc"`
	Exec      wave.Address                 `json:"exec"`
	Kernel    diagnose.Text                `json:"kernel"`
	diagnose.Place
}

// Describe says what a wave is and where.
func (f *Facts) Describe(w WaveAt) WaveInfo {
	result := WaveInfo{
		ID: w.ID, GPU: w.Queue.Agent.ID, Queue: w.Queue.ID, Workgroup: w.Workgroup.Position, Index: w.Index, State: w.State.String(),
		Reasons: w.Reasons().Names(), PC: w.PC, Exec: wave.Address(w.Exec), Kernel: diagnose.Text(f.kernel(w)), Place: diagnose.PlaceOf(f.Place(w)),
	}
	if w.Dispatch != nil {
		result.Packet = wave.Known(w.Dispatch.ID)
	}
	return result
}

// Group is waves that agree in some attributes.
type Group struct {
	Count   int                      `json:"count"`
	Key     map[string]diagnose.Text `json:"key"`
	Example wave.ID                  `json:"example_wave"`
	Waves   []WaveAt                 `json:"-"`
}

// Group sorts waves by the attributes named, smallest group first.
func (f *Facts) Group(waves []WaveAt, keys ...string) []*Group {
	var groups []*Group
	byKey := map[string]*Group{}
	values := make([]string, len(keys))
	for _, w := range waves {
		for i, key := range keys {
			values[i] = attributes[key].value(f, w)
		}
		joined := strings.Join(values, "\x00")
		group := byKey[joined]
		if group == nil {
			group = &Group{Key: map[string]diagnose.Text{}, Example: w.ID}
			for i, key := range keys {
				group.Key[key] = diagnose.Text(values[i])
			}
			groups, byKey[joined] = append(groups, group), group
		}
		group.Count, group.Waves = group.Count+1, append(group.Waves, w)
	}
	slices.SortStableFunc(groups, func(a, b *Group) int { return cmp.Compare(a.Count, b.Count) })
	return groups
}

// At returns a wave with its state.
func (t *Target) At(w *wave.Wave) WaveAt { return WaveAt{w, t.StateOf(w)} }
