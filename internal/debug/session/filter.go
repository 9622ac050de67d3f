package session

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/wave"
)

// attribute is something by which waves are chosen and grouped.
type attribute struct {
	value func(*Facts, WaveAt) string
	// matches is nil where the value must be equal.
	matches func(f *Facts, w WaveAt, wanted string) bool
}

var attributes = map[string]attribute{
	"kernel": {(*Facts).kernel, func(f *Facts, w WaveAt, wanted string) bool { return strings.Contains(f.kernel(w), wanted) }},
	"function": {
		func(f *Facts, w WaveAt) string { return f.Place(w).Function },
		func(f *Facts, w WaveAt, wanted string) bool {
			return slices.ContainsFunc(f.chain(w), func(p symbols.Place) bool { return strings.Contains(p.Function, wanted) })
		},
	},
	"line": {
		func(f *Facts, w WaveAt) string { return f.Place(w).Position() },
		func(f *Facts, w WaveAt, wanted string) bool {
			file, line := "", wanted
			if colon := strings.LastIndexByte(wanted, ':'); colon >= 0 {
				file, line = wanted[:colon], wanted[colon+1:]
			}
			return slices.ContainsFunc(f.chain(w), func(p symbols.Place) bool {
				return strconv.Itoa(p.Line) == line && (file == "" || symbols.IsFile(p.File, file))
			})
		},
	},
	"reason": {
		func(_ *Facts, w WaveAt) string { return Reason(w.Wave, w.State) },
		func(_ *Facts, w WaveAt, wanted string) bool {
			return w.State.String() == wanted || string(w.Fault()) == wanted || w.Stop != nil && strings.Contains(Reason(w.Wave, w.State), wanted)
		},
	},
	"pc":    {value: func(_ *Facts, w WaveAt) string { return w.PC.String() }},
	"gpu":   {value: func(_ *Facts, w WaveAt) string { return strconv.Itoa(int(w.Queue.Agent.ID)) }},
	"queue": {value: func(_ *Facts, w WaveAt) string { return strconv.Itoa(int(w.Queue.ID)) }},
	"dispatch": {value: func(_ *Facts, w WaveAt) string {
		if w.Dispatch == nil {
			return ""
		}
		return fmt.Sprintf("%d:%d", w.Queue.ID, w.Dispatch.ID)
	}},
	"workgroup": {value: func(_ *Facts, w WaveAt) string {
		if !w.Workgroup.Position.Known {
			return ""
		}
		return w.Workgroup.Position.String()
	}},
}

// Attributes lists what waves can be chosen and grouped by.
func Attributes() []string { return slices.Sorted(maps.Keys(attributes)) }

// AttributeName returns the attribute that a word means. It accepts NVIDIA's words too.
func AttributeName(word string) (string, bool) {
	if name, ok := map[string]string{"block": "workgroup", "grid": "dispatch", "agent": "gpu", "state": "reason"}[word]; ok {
		word = name
	}
	_, ok := attributes[word]
	return word, ok
}

// Filter chooses waves.
type Filter struct {
	ids        Ranges
	conditions []condition
	// All is true if the word "all" was given.
	All bool
}

type condition struct{ attribute, wanted string }

// Empty reports whether every wave passes.
func (f Filter) Empty() bool { return len(f.ids) == 0 && len(f.conditions) == 0 }

// CutArgument splits off a word, in which brackets and quotes may hold spaces.
func CutArgument(text string) (argument, rest string) {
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

// CutFilter reads the filter at the start of text.
func CutFilter(text string) (filter Filter, rest string, err error) {
	for {
		ids, text2 := CutRanges(text)
		filter.ids, text = append(filter.ids, ids...), text2
		word, after := CutArgument(text)
		name, isAttribute := AttributeName(word)
		switch {
		case word == "all":
			filter.All = true
		case slices.Contains([]string{"faulted", "stopped", "running", "spinning", "barrier"}, word):
			filter.conditions = append(filter.conditions, condition{"reason", word})
		case !isAttribute:
			return filter, text, nil
		default:
			var wanted string
			if wanted, after = CutArgument(after); wanted == "" {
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
