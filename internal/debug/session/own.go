package session

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"

	"gpudbg/internal/debuginfo/eval"
	"gpudbg/wave"
)

// ownValues are the user's $names and $1, $2 and so on. Conditions read them while the program runs.
type ownValues struct {
	sync.Mutex
	history []eval.Value
	named   map[string]eval.Value
}

func (o *ownValues) get(name string) (eval.Value, bool) {
	o.Lock()
	defer o.Unlock()
	n, err := strconv.Atoi(name)
	if back, ok := strings.CutPrefix(name, "$"); ok { // $$ and $$2 count back from the last
		n, err = strconv.Atoi(cmp.Or(back, "1"))
		n = len(o.history) - n
	} else if name == "" {
		n, err = len(o.history), nil
	}
	if err == nil && 0 < n && n <= len(o.history) {
		return o.history[n-1], true
	}
	value, ok := o.named[name]
	return value, ok && value.Type != nil
}

// Keep sets a $name, or with the zero Value unsets it.
func (s *Session) Keep(name string, value eval.Value) {
	s.own.Lock()
	defer s.own.Unlock()
	if s.own.named == nil {
		s.own.named = map[string]eval.Value{}
	}
	s.own.named[name] = value
}

// Remember keeps a value as the next of $1, $2 and so on, and returns its number.
func (s *Session) Remember(value eval.Value) int {
	s.own.Lock()
	defer s.own.Unlock()
	s.own.history = append(s.own.history, value.Frozen())
	return len(s.own.history)
}

// OwnNames lists the $names that have been set.
func (s *Session) OwnNames() []string {
	s.own.Lock()
	defer s.own.Unlock()
	return slices.Sorted(maps.Keys(s.own.named))
}

// Scope returns where the names of an expression are looked up. It may set the user's own, as in a[$i++].
func (s *Session) Scope() eval.Scope {
	scope := s.ScopeOf(s.View)
	scope.Keep = s.Keep
	return scope
}

// ScopeOf is Scope for another view, and changes nothing.
func (s *Session) ScopeOf(v View) eval.Scope {
	scope := v.Scope()
	scope.Convenience = s.own.get
	return scope
}

var errDumpIsFixed = errors.New("a dump cannot be changed: only a $name of your own can be set")

// Evaluate returns the value of an expression, and carries out its assignments.
func (s *Session) Evaluate(expression string) (eval.Value, error) {
	if _, toProgram := eval.IsAssignment(expression); toProgram && s.Debugger == nil {
		return eval.Value{}, errDumpIsFixed
	}
	value, writes, err := s.Scope().Execute(expression)
	if err != nil && s.Target == nil {
		err = fmt.Errorf("%w (%s)", err, s.Absent)
	} else if err != nil && s.Host != nil {
		err = fmt.Errorf("%w (of the host's threads only the calls are known)", err)
	}
	if err != nil || len(writes) == 0 {
		return value, err
	}
	value = value.Frozen()
	return value, s.Write(s.Wave, writes)
}

// Write changes the process. The focus stays where it is, in a new snapshot.
func (s *Session) Write(w *wave.Wave, writes []eval.Write) error {
	if s.Debugger == nil {
		return errDumpIsFixed
	} else if s.Target == nil {
		return errors.New(s.Absent)
	}
	frame := s.Frame
	err := s.Debugger.Write(w, writes)
	if s.retarget(); s.Wave != nil && frame < len(s.Stack().Frames) {
		s.Frame = frame
	}
	return err
}

// Renew carries a view over to the snapshot that an assignment has made, and to the present settings.
func (s *Session) Renew(v View) View {
	if v.Settings = s.Settings; v.Target != s.Target && v.Wave != nil && s.Target != nil && s.WaveByID(v.Wave.ID) != nil {
		v.Target, v.Wave = s.Target, s.WaveByID(v.Wave.ID)
	}
	return v
}
