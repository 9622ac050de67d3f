package adapter

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/google/go-dap"

	"gpudbg/internal/base/terminal"
	"gpudbg/internal/debug/session"
	"gpudbg/internal/debuginfo/eval"
	"gpudbg/internal/debuginfo/symbols"
)

// node is a row of the editor's tree of variables.
type node struct {
	name string
	view session.View
	// get reads a value as a lane sees it. A row without one has text instead, and its own children.
	get      func(session.View) (eval.Value, error)
	text     string
	children func() []*node
	// expression is empty if none leads here.
	expression string
	format     eval.Format
	// perLane is true if the row expands to show every lane.
	perLane bool
	// rows is set for a list that is too long to make at once.
	rows     func(i int) *node
	rowCount int
}

// maxRows is the most that one answer lists. Editors that ask in pages can see all.
const maxRows = 1000

// lanes shows a value in each lane.
func (s *server) lanes(n *node) (nodes []*node) {
	v := s.Renew(n.view)
	lanes, _ := v.Lanes() // without them there is nothing to list
	function := v.SelectedFrame().Function
	for _, lane := range lanes {
		row := &node{name: fmt.Sprintf("lane %d", lane.Lane), view: v.WithLane(lane.Lane), get: n.get, format: n.format}
		if lane.Faulting {
			row.name += " (faulting)"
		} else if !lane.Active {
			row.name += " (inactive)"
		}
		if row.view.SelectedFrame().Function != function && !strings.HasPrefix(n.expression, "$") {
			row.get, row.text = nil, "<"+errElsewhere.Error()+">"
		}
		nodes = append(nodes, row)
	}
	return nodes
}

func (s *server) part(n *node, whole eval.Value, i int) *node {
	name := s.Renew(n.view).Scope().Part(whole, uint64(i)).Name
	part := &node{name: strings.TrimPrefix(name, "."), view: n.view, format: n.format, perLane: n.perLane, get: func(v session.View) (eval.Value, error) {
		whole, err := n.get(v)
		if err != nil {
			return whole, err
		}
		part := v.Scope().Part(whole, uint64(i))
		return part.Value, part.Err
	}}
	if whole.Type.IsPointer() && strings.Trim(n.expression, nameLetters) == "" {
		part.name = "*" + n.expression
	}
	switch {
	case n.expression == "", strings.HasPrefix(name, "<"):
	case strings.Trim(n.expression, nameLetters+".[]") == "":
		part.expression = n.expression + name
	default:
		part.expression = "(" + n.expression + ")" + name
	}
	return part
}

const nameLetters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_$"

// expand returns the rows under one: those with names, and a numbered list.
func (s *server) expand(n *node) (named []*node, rows func(int) *node, count int) {
	if n.get == nil {
		if n.children != nil {
			named = n.children()
		}
		return named, n.rows, n.rowCount
	}
	value, err := n.get(s.Renew(n.view))
	if err != nil || value.PartCount() == 0 {
		if n.perLane {
			named = s.lanes(n)
		}
		return named, nil, 0
	}
	if n.perLane {
		named = []*node{{name: "[lanes]", children: func() []*node { return s.lanes(n) }}}
	}
	if count = int(min(value.PartCount(), math.MaxInt32)); value.Type.Kind == symbols.Array {
		return named, func(i int) *node { return s.part(n, value, i) }, count
	}
	for i := count - 1; i >= 0; i-- {
		named = slices.Insert(named, 0, s.part(n, value, i))
	}
	return named, nil, 0
}

// show reads a row.
func (s *server) show(n *node, format *dap.ValueFormat) (dap.Variable, error) {
	shown := dap.Variable{Name: terminal.Clean(n.name), Value: terminal.Clean(n.text), EvaluateName: terminal.Clean(n.expression)}
	expands := n.perLane || n.children != nil
	var err error
	if n.get != nil {
		v, style := s.Renew(n.view), n.format
		if format != nil && format.Hex {
			style = eval.Hex
		}
		var value eval.Value
		value, err = n.get(v)
		described := v.Describe(value, err, style)
		if shown.Type = terminal.Clean(string(described.Type)); err != nil || described.Error.Known {
			shown.Value = terminal.Clean("<" + described.Error.Value + ">")
		} else {
			shown.Value, shown.MemoryReference = string(described.Text), memoryReference(v, value)
			if note := cmp.Or(string(described.Note), n.text); note != "" {
				shown.Value += " (" + terminal.Clean(note) + ")"
			}
			if expands = expands || value.PartCount() > 0; value.Type.Kind == symbols.Array {
				shown.IndexedVariables = int(min(value.PartCount(), math.MaxInt32))
			}
		}
	}
	if expands {
		shown.VariablesReference = s.stop.nodes.add(n)
	}
	return shown, err
}

func (s *server) variables(arguments dap.VariablesArguments) (any, error) {
	parent, err := s.stop.nodes.get(arguments.VariablesReference)
	if err != nil {
		return nil, err
	}
	named, rows, count := s.expand(parent)
	var nodes []*node
	if arguments.Filter != "named" && rows != nil {
		start := max(arguments.Start, 0)
		for i := start; i < count && i-start < min(cmp.Or(max(arguments.Count, 0), maxRows), maxRows); i++ {
			nodes = append(nodes, rows(i))
		}
		if left := count - start - len(nodes); left > 0 && len(nodes) == maxRows && arguments.Count != maxRows {
			nodes = append(nodes, &node{name: "…", text: terminal.Number(left) + " more: ask in the console"})
		}
	}
	if arguments.Filter != "indexed" {
		if rows == nil {
			named = page(named, arguments.Start, arguments.Count)
		}
		nodes = append(nodes, named...)
	}
	list := make([]dap.Variable, len(nodes))
	for i, n := range nodes {
		list[i], _ = s.show(n, arguments.Format) // a failure is shown in the value's place
	}
	return dap.VariablesResponseBody{Variables: list}, nil
}

// child finds a row that has a value by the name that it was shown under.
func (s *server) child(reference int, name string) (*node, error) {
	parent, err := s.stop.nodes.get(reference)
	if err != nil {
		return nil, err
	}
	nodes, rows, count := s.expand(parent)
	if n, err := strconv.ParseInt(strings.TrimPrefix(strings.Trim(name, "[]"), "local#"), 0, 32); err == nil && rows != nil {
		if strings.HasPrefix(name, "local#") {
			n /= 16
		}
		if 0 <= n && int(n) < count {
			nodes = append(nodes, rows(int(n)))
		}
	}
	if i := slices.IndexFunc(nodes, func(n *node) bool { return terminal.Clean(n.name) == name && n.get != nil }); i >= 0 {
		return nodes[i], nil
	}
	return nil, fmt.Errorf("%s is no value here", name)
}

func (s *server) setVariable(arguments dap.SetVariableArguments) (any, error) {
	n, err := s.child(arguments.VariablesReference, arguments.Name)
	if err != nil {
		return nil, err
	}
	v := s.Renew(n.view)
	target, err := n.get(v)
	if err != nil {
		return nil, err
	}
	writes, err := s.ScopeOf(v).Assign(target, arguments.Value)
	if err == nil || s.Debugger == nil {
		err = s.Write(v.Wave, writes)
	}
	if err != nil {
		return nil, err
	}
	s.after = func() { s.invalidate("variables") }
	shown, err := s.show(n, arguments.Format)
	return dap.SetVariableResponseBody{Value: shown.Value, Type: shown.Type, VariablesReference: shown.VariablesReference, IndexedVariables: shown.IndexedVariables}, err
}

func (s *server) invalidate(area dap.InvalidatedAreas) {
	if s.client.SupportsInvalidatedEvent {
		s.emit("invalidated", dap.InvalidatedEventBody{Areas: []dap.InvalidatedAreas{area}})
	}
}
