package adapter

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/google/go-dap"

	"gpudbg/internal/base/terminal"
	"gpudbg/internal/debug/process"
	"gpudbg/internal/debug/session"
	"gpudbg/internal/debug/shell"
	"gpudbg/internal/debuginfo/eval"
	"gpudbg/wave"
)

// wish is a breakpoint as the editor asks for it. One that it asks for again is kept, with its hits.
type wish struct {
	location                   process.Location
	watch                      *process.Watch
	mode                       process.WatchMode
	condition, hits, log, flaw string
}

type granted struct {
	wish
	*process.Breakpoint
	// told is what the editor last heard of it.
	told dap.Breakpoint
}

// breakpoints has the editor's, in the sets that it replaces whole: one for each file, and one for each other kind.
type breakpoints struct {
	sets    map[string][]*granted
	watches handles[*process.Watch]
}

func (s *server) setLines(arguments dap.SetBreakpointsArguments) any {
	file := arguments.Source.Path
	if embedded, err := s.sources.get(arguments.Source.SourceReference); err == nil {
		file = embedded
	} else if folder := (session.Substitution{To: filepath.Dir(file)}); s.Debugger != nil && filepath.IsAbs(file) && !slices.Contains(s.Substitutions, folder) {
		// A stop is to open this file, wherever it was compiled.
		s.Substitutions = append(slices.Clip(s.Substitutions), folder)
	}
	var wishes []wish
	for _, b := range arguments.Breakpoints {
		w := wish{location: process.Location{File: cmp.Or(file, arguments.Source.Name), Line: s.lineIn(b.Line)}, condition: b.Condition, hits: b.HitCondition, log: b.LogMessage}
		if w.location.File == "" || w.location.Line < 1 {
			w.flaw = "it needs a file and a line"
		}
		wishes = append(wishes, w)
	}
	return s.replace("file "+file, wishes)
}

func (s *server) setFunctions(arguments dap.SetFunctionBreakpointsArguments) any {
	var wishes []wish
	for _, b := range arguments.Breakpoints {
		location, err := s.Location(b.Name)
		wishes = append(wishes, wish{location: location, condition: b.Condition, hits: b.HitCondition, flaw: textOf(err)})
	}
	return s.replace("functions", wishes)
}

func (s *server) setInstructions(arguments dap.SetInstructionBreakpointsArguments) any {
	var wishes []wish
	for _, b := range arguments.Breakpoints {
		var address wave.Address
		err := address.UnmarshalText([]byte(b.InstructionReference))
		wishes = append(wishes, wish{location: process.Location{Address: wave.Known(address + wave.Address(b.Offset))}, condition: b.Condition, hits: b.HitCondition, flaw: textOf(err)})
	}
	return s.replace("instructions", wishes)
}

func (s *server) watchInfo(arguments dap.DataBreakpointInfoArguments) any {
	v, err := s.frame(arguments.FrameId)
	n := s.expression(v, arguments.Name)
	if arguments.VariablesReference != 0 {
		n, err = s.child(arguments.VariablesReference, arguments.Name)
	}
	var value eval.Value
	var watch *process.Watch
	if err == nil {
		value, err = n.get(s.Renew(n.view))
	}
	if err == nil {
		watch, err = session.WatchOf(value, cmp.Or(n.expression, n.name), process.WatchWrite)
	}
	if s.Debugger == nil {
		err = errDump
	}
	if err != nil {
		return dap.DataBreakpointInfoResponseBody{Description: textOf(err)}
	}
	return dap.DataBreakpointInfoResponseBody{
		DataId: strconv.Itoa(s.breakpoints.watches.add(watch)), Description: terminal.Clean(watch.Expression), AccessTypes: []dap.DataBreakpointAccessType{"read", "write", "readWrite"},
	}
}

func (s *server) setWatches(arguments dap.SetDataBreakpointsArguments) any {
	var wishes []wish
	for _, b := range arguments.Breakpoints {
		id, _ := strconv.Atoi(b.DataId) // no watch is 0
		watch, err := s.breakpoints.watches.get(id)
		mode := cmp.Or(map[dap.DataBreakpointAccessType]process.WatchMode{"read": process.WatchRead, "readWrite": process.WatchAll}[b.AccessType], process.WatchWrite)
		wishes = append(wishes, wish{watch: watch, mode: mode, condition: b.Condition, hits: b.HitCondition, flaw: textOf(err)})
	}
	return s.replace("watches", wishes)
}

func textOf(err error) string {
	if err == nil {
		return ""
	}
	return terminal.Clean(err.Error())
}

// replace makes a set what the editor wishes. All four requests answer with the same body.
func (s *server) replace(set string, wishes []wish) any {
	if s.breakpoints.sets == nil {
		s.breakpoints.sets = map[string][]*granted{}
	}
	var kept []*granted
	for _, old := range s.breakpoints.sets[set] {
		if slices.Contains(wishes, old.wish) {
			kept = append(kept, old)
		} else if err := s.Delete(old.Breakpoint); err != nil {
			s.complain(err.Error())
		}
	}
	answers := make([]dap.Breakpoint, len(wishes))
	for i, w := range wishes {
		at := slices.IndexFunc(kept, func(g *granted) bool { return g.wish == w })
		if at < 0 {
			b, err := s.grant(w)
			if err != nil {
				answers[i].Message = textOf(err)
				continue
			}
			at, kept = len(kept), append(kept, &granted{wish: w, Breakpoint: b})
		}
		kept[at].told = s.describe(kept[at])
		answers[i] = kept[at].told
	}
	s.breakpoints.sets[set] = kept
	return dap.SetBreakpointsResponseBody{Breakpoints: answers}
}

func (s *server) grant(w wish) (*process.Breakpoint, error) {
	switch {
	case s.Debugger == nil:
		return nil, errDump
	case s.config.NoDebug:
		return nil, errors.New("the program runs without debugging")
	case w.flaw != "":
		return nil, errors.New(w.flaw)
	}
	b := &process.Breakpoint{Location: w.location, Condition: strings.TrimSpace(w.condition)}
	if w.watch != nil {
		b.Watch = new(*w.watch)
		b.Watch.Mode = w.mode
	}
	if hits := strings.ReplaceAll(w.hits, " ", ""); hits != "" {
		n, err := strconv.ParseUint(strings.TrimPrefix(strings.TrimPrefix(hits, ">="), ">"), 10, 31)
		if b.Ignore = int(n); err != nil {
			return nil, fmt.Errorf("%q is no hit count: give N or >= N, to stop from the Nth wave on", w.hits)
		} else if hits[0] != '>' || hits[1] == '=' {
			b.Ignore = max(b.Ignore-1, 0)
		}
	}
	if w.log != "" {
		b.Log = func(scope eval.Scope) { s.print(shell.NewLine(shell.Plain.Text(interpolate(w.log, scope)))) }
	}
	return b, s.Break(b)
}

// interpolate puts values in place of a log point's {EXPRESSION}s.
func interpolate(message string, scope eval.Scope) string {
	var text strings.Builder
	for {
		before, rest, _ := strings.Cut(message, "{")
		expression, after, closed := strings.Cut(rest, "}")
		if !closed {
			return text.String() + message
		}
		format := eval.Natural
		if bare, letters, ok := cutFormat(expression); ok {
			expression, format = bare, letters
		}
		if value, err := scope.Evaluate(expression); err != nil {
			text.WriteString(before + "<" + err.Error() + ">")
		} else {
			text.WriteString(before + value.Text(format))
		}
		message = after
	}
}

func (s *server) describe(g *granted) dap.Breakpoint {
	described := dap.Breakpoint{Id: int(g.Number), Verified: !g.Disabled && (g.Watch != nil || len(g.Addresses) > 0)}
	if g.location.Line > 0 {
		described.Line = s.lineOut(g.location.Line)
	}
	switch {
	case g.Disabled:
		described.Message = "It was disabled in the console."
	case !described.Verified && g.Found:
		described.Verified = true
	case !described.Verified:
		described.Message = "Pending, until GPU code that has it is loaded. Host code needs gdb."
	case g.Watch == nil && s.Target != nil:
		// The line may have no code, and the next that has is taken.
		for _, place := range s.Symbols.Places(g.Addresses[0]) {
			if g.location.Line > 0 && path.Base(place.File) == path.Base(g.location.File) && place.Line >= g.location.Line {
				described.Line = s.lineOut(place.Line)
				break
			}
		}
	}
	return described
}

// reportBreakpoints tells the editor of those that have been set, moved or deleted since it last heard.
func (s *server) reportBreakpoints() {
	for _, set := range slices.Sorted(maps.Keys(s.breakpoints.sets)) {
		s.breakpoints.sets[set] = slices.DeleteFunc(s.breakpoints.sets[set], func(g *granted) bool {
			exists := slices.Contains(s.Debugger.Breakpoints(), g.Breakpoint)
			if now := s.describe(g); !exists {
				s.emit("breakpoint", dap.BreakpointEventBody{Reason: "removed", Breakpoint: g.told})
			} else if now != g.told && s.Target != nil {
				g.told = now
				s.emit("breakpoint", dap.BreakpointEventBody{Reason: "changed", Breakpoint: now})
			}
			return !exists
		})
	}
}
