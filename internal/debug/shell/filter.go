package shell

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/internal/diagnose/finding"
	"gpudbg/wave"
)

// facts looks up what filters and groups ask of a wave. Thousands of waves share
// a handful of kernels and addresses, so it remembers the answers.
type facts struct {
	*Target
	kernels map[*wave.Dispatch]string
	chains  map[wave.Address][]symbols.Place
}

func newFacts(t *Target) *facts {
	return &facts{t, map[*wave.Dispatch]string{}, map[wave.Address][]symbols.Place{}}
}

// waveAt is a wave and its state.
type waveAt struct {
	*wave.Wave
	state State
}

func (f *facts) kernel(w waveAt) string {
	name, known := f.kernels[w.Dispatch]
	if !known {
		if name = f.KernelName(w.Wave); w.Dispatch != nil && name != "" {
			f.kernels[w.Dispatch] = name
		}
	}
	return name
}

func (f *facts) chain(w waveAt) []symbols.Place {
	pc := finding.Where(w.Wave)
	chain, known := f.chains[pc]
	if !known {
		chain = f.Symbols.Places(pc)
		f.chains[pc] = chain
	}
	return chain
}

// place returns where the wave is in the user's code, or else in the toolchain's.
func (f *facts) place(w waveAt) symbols.Place {
	chain := f.chain(w)
	if place, ok := symbols.UserPlace(chain); ok || len(chain) == 0 {
		return place
	}
	return chain[0]
}

// attribute is something by which waves are chosen and grouped.
type attribute struct {
	value func(*facts, waveAt) string
	// matches is nil where the value must be equal.
	matches func(f *facts, w waveAt, wanted string) bool
}

var attributes = map[string]attribute{
	"kernel": {(*facts).kernel, func(f *facts, w waveAt, wanted string) bool { return strings.Contains(f.kernel(w), wanted) }},
	"function": {
		func(f *facts, w waveAt) string { return f.place(w).Function },
		func(f *facts, w waveAt, wanted string) bool {
			return slices.ContainsFunc(f.chain(w), func(p symbols.Place) bool { return strings.Contains(p.Function, wanted) })
		},
	},
	"line": {
		func(f *facts, w waveAt) string { return f.place(w).Position() },
		func(f *facts, w waveAt, wanted string) bool {
			file, line := "", wanted
			if colon := strings.LastIndexByte(wanted, ':'); colon >= 0 {
				file, line = wanted[:colon], wanted[colon+1:]
			}
			return slices.ContainsFunc(f.chain(w), func(p symbols.Place) bool {
				return strconv.Itoa(p.Line) == line && (file == "" || IsFile(p.File, file))
			})
		},
	},
	"reason": {
		func(_ *facts, w waveAt) string { return Reason(w.Wave, w.state) },
		func(_ *facts, w waveAt, wanted string) bool {
			return w.state.String() == wanted || string(w.Fault()) == wanted || w.Stop != nil && strings.Contains(Reason(w.Wave, w.state), wanted)
		},
	},
	"pc":    {value: func(_ *facts, w waveAt) string { return w.PC.String() }},
	"gpu":   {value: func(_ *facts, w waveAt) string { return strconv.Itoa(int(w.Queue.Agent.ID)) }},
	"queue": {value: func(_ *facts, w waveAt) string { return strconv.Itoa(int(w.Queue.ID)) }},
	"dispatch": {value: func(_ *facts, w waveAt) string {
		if w.Dispatch == nil {
			return ""
		}
		return fmt.Sprintf("%d:%d", w.Queue.ID, w.Dispatch.ID)
	}},
	"workgroup": {value: func(_ *facts, w waveAt) string {
		if !w.Workgroup.Position.Known {
			return ""
		}
		return w.Workgroup.Position.String()
	}},
}

// IsFile reports whether name is path, or its last parts.
func IsFile(path, name string) bool { return path == name || strings.HasSuffix(path, "/"+name) }

// attributeName accepts NVIDIA's words too.
func attributeName(word string) (string, bool) {
	if name, ok := map[string]string{"block": "workgroup", "grid": "dispatch", "agent": "gpu", "state": "reason"}[word]; ok {
		word = name
	}
	_, ok := attributes[word]
	return word, ok
}

// waveFilter chooses waves.
type waveFilter struct {
	ids        numberRanges
	conditions []condition
	all        bool
}

type condition struct{ attribute, wanted string }

func (f waveFilter) empty() bool { return len(f.ids) == 0 && len(f.conditions) == 0 }

// cutArgument splits off a word, in which brackets and quotes may hold spaces.
func cutArgument(text string) (argument, rest string) {
	if text != "" && (text[0] == '"' || text[0] == '\'') {
		if argument, rest, closed := strings.Cut(text[1:], text[:1]); closed {
			return argument, strings.TrimSpace(rest)
		}
	}
	depth := 0
	for i, r := range text {
		switch {
		case r == '(' || r == '<':
			depth++
		case r == ')' || r == '>':
			depth--
		case (r == ' ' || r == '\t') && depth <= 0:
			return text[:i], strings.TrimSpace(text[i:])
		}
	}
	return text, ""
}

// ParsePosition reads "(5,0,0)", "5,0" or "5".
func ParsePosition(text string) (wave.Dim3, error) {
	var position wave.Dim3
	for axis, part := range strings.SplitN(strings.Trim(text, "()"), ",", len(position)) {
		n, err := strconv.ParseUint(strings.TrimSpace(part), 10, 32)
		if err != nil {
			return position, fmt.Errorf("%q is not a position such as (5,0,0)", text)
		}
		position[axis] = uint32(n)
	}
	return position, nil
}

// cutFilter reads the filter at the start of text.
func cutFilter(text string) (filter waveFilter, rest string, err error) {
	for {
		ids, text2 := cutRanges(text)
		filter.ids, text = append(filter.ids, ids...), text2
		word, after := cutArgument(text)
		name, isAttribute := attributeName(word)
		switch {
		case word == "all":
			filter.all = true
		case slices.Contains([]string{"faulted", "stopped", "running", "spinning", "barrier"}, word):
			filter.conditions = append(filter.conditions, condition{"reason", word})
		case !isAttribute:
			return filter, text, nil
		default:
			var wanted string
			if wanted, after = cutArgument(after); wanted == "" {
				return filter, "", fmt.Errorf("%q must be followed by the one to look for", word)
			}
			if wanted, err = canonical(name, wanted); err != nil {
				return filter, "", err
			}
			filter.conditions = append(filter.conditions, condition{name, wanted})
		}
		text = after
	}
}

func canonical(attribute, wanted string) (string, error) {
	switch attribute {
	case "workgroup":
		position, err := ParsePosition(wanted)
		return position.String(), err
	case "pc":
		var pc wave.Address
		err := pc.UnmarshalText([]byte(wanted))
		return pc.String(), err
	}
	return wanted, nil
}

func (f *facts) choose(ctx context.Context, filter waveFilter) ([]waveAt, error) {
	var chosen []waveAt
	states := f.Census().States
	for i, w := range f.Snapshot.Waves {
		if i%1024 == 0 && ctx.Err() != nil {
			return nil, ctx.Err()
		}
		at := waveAt{w, states[i]}
		fails := func(c condition) bool {
			if a := attributes[c.attribute]; a.matches != nil {
				return !a.matches(f, at, c.wanted)
			}
			return attributes[c.attribute].value(f, at) != c.wanted
		}
		if filter.ids.has(uint64(w.ID)) && !slices.ContainsFunc(filter.conditions, fails) {
			chosen = append(chosen, at)
		}
	}
	return chosen, nil
}

// FindWaves returns the waves that text describes. It is a filter of "info waves",
// or else a workgroup, or part of a kernel's name, a function's, a line or a reason.
func (t *Target) FindWaves(ctx context.Context, text string) ([]*wave.Wave, error) {
	f := newFacts(t)
	filters := []waveFilter{}
	if filter, rest, err := cutFilter(text); err == nil && rest == "" {
		filters = append(filters, filter)
	} else {
		for _, name := range []string{"workgroup", "pc", "reason", "line", "kernel", "function"} {
			if wanted, err := canonical(name, text); err == nil {
				filters = append(filters, waveFilter{conditions: []condition{{name, wanted}}})
			}
		}
	}
	for _, filter := range filters {
		chosen, err := f.choose(ctx, filter)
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

func completeFilter(s *Session) []string {
	words := slices.AppendSeq([]string{"all", "faulted", "stopped", "running", "spinning", "barrier"}, maps.Keys(attributes))
	for _, q := range s.Snapshot.Queues {
		for _, d := range q.Dispatches {
			if d.State != wave.Running {
				continue
			}
			if kernel := s.Symbols.KernelOf(d); kernel != nil {
				name, _, _ := strings.Cut(kernel.Name, "<")
				words = append(words, name)
			}
		}
	}
	return words
}
