package adapter

import (
	"errors"
	"fmt"
	"slices"

	"github.com/google/go-dap"

	"gpudbg/internal/base/terminal"
	"gpudbg/internal/debug/session"
	"gpudbg/internal/debug/shell"
	"gpudbg/internal/debuginfo/eval"
	"gpudbg/wave"
)

// frame returns the view of a frame that the editor knows, or for 0 the focus.
func (s *server) frame(id int) (session.View, error) {
	if id == 0 {
		return s.View, nil
	}
	v, err := s.stop.frames.get(id)
	return s.Renew(v), err
}

func (s *server) scopes(frame int) (any, error) {
	v, err := s.frame(frame)
	if err != nil || v.Wave == nil {
		return dap.ScopesResponseBody{Scopes: []dap.Scope{}}, err
	}
	terms := v.Terms()
	scope := func(name, hint string, expensive bool, n *node) dap.Scope {
		return dap.Scope{Name: name, PresentationHint: hint, Expensive: expensive, VariablesReference: s.stop.nodes.add(n), IndexedVariables: n.rowCount}
	}
	locals := fmt.Sprintf("Locals (lane %d)", v.Lane)
	if v.Earlier != 0 && v.Blame() != nil {
		locals += ", as at the later stop"
	}
	scopes := []dap.Scope{
		scope(locals, "locals", false, &node{children: func() []*node { return s.locals(s.Renew(v)) }}),
		scope("Position", "", false, &node{children: func() []*node {
			return []*node{s.expression(v, "threadIdx"), s.expression(v, "blockIdx"), s.expression(v, "blockDim"), s.expression(v, "gridDim")}
		}}),
		scope("Kernel arguments", "arguments", false, &node{children: func() []*node {
			return listed(v, false, func(v session.View) ([]eval.Variable, error) {
				args, _, err := v.Kernargs(false)
				return args, err
			})
		}}),
		scope("Registers", "registers", true, &node{children: func() []*node { return s.registers(s.Renew(v)) }}),
	}
	if size := int(v.Wave.Workgroup.LocalSize); size > 0 {
		scopes = append(scopes, scope(fmt.Sprintf("%s (%s)", terms.Local, terminal.Size(size)), "", true, &node{rowCount: (size + 15) / 16, rows: func(i int) *node {
			n := s.expression(v, fmt.Sprintf("{unsigned[%d]}local#%#x", max(min(size-16*i, 16)/4, 1), 16*i))
			n.name, n.format, n.perLane = fmt.Sprintf("local#%#x", 16*i), eval.Hex, false
			return n
		}}))
	}
	return dap.ScopesResponseBody{Scopes: scopes}, nil
}

func (s *server) expression(v session.View, text string) *node {
	return &node{name: text, expression: text, view: v, perLane: v.Wave != nil, get: func(v session.View) (eval.Value, error) { return s.ScopeOf(v).Evaluate(text) }}
}

func (s *server) locals(v session.View) []*node {
	args := listed(v, true, func(v session.View) ([]eval.Variable, error) {
		args, _, err := v.Args()
		return args, err
	})
	nodes := slices.Concat(slices.DeleteFunc(args, func(n *node) bool { return n.get == nil }),
		listed(v, true, func(v session.View) ([]eval.Variable, error) { return v.Scope().Locals() }))
	// An inner block's variable comes first, and hides the others of its name.
	seen := map[string]int{}
	for _, n := range nodes {
		if seen[n.name]++; seen[n.name] > 1 {
			n.name, n.expression = fmt.Sprintf("%s (%d)", n.name, seen[n.name]), ""
		}
	}
	return nodes
}

// listed makes rows of a list of variables, or one that says why there is none.
func listed(v session.View, named bool, list func(session.View) ([]eval.Variable, error)) (nodes []*node) {
	variables, err := list(v)
	if err != nil {
		return []*node{{name: "(unknown)", text: err.Error()}}
	}
	for i, variable := range variables {
		n := &node{name: variable.Name, view: v, perLane: named, get: func(in session.View) (eval.Value, error) {
			theirs := variables
			if in.Lane != v.Lane || in.Target != v.Target {
				theirs, _ = list(in)
			}
			if i >= len(theirs) || theirs[i].Name != variable.Name {
				return eval.Value{}, errElsewhere
			}
			return theirs[i].Value, theirs[i].Err
		}}
		if nodes = append(nodes, n); named {
			n.expression = variable.Name
		}
	}
	return nodes
}

var errElsewhere = errors.New("the lane is somewhere else")

func (s *server) registers(v session.View) (groups []*node) {
	all, err := v.Wave.Registers()
	if err != nil {
		return []*node{{name: "(unknown)", text: err.Error()}}
	}
	for i, registers := range [][]wave.Register{all.Scalar, all.Vector, all.Accumulation, all.System} {
		if len(registers) == 0 {
			continue
		}
		name := []string{"scalar", "vector", "accumulation", "system"}[i]
		groups = append(groups, &node{name: name, text: terminal.Count(len(registers), "register"), children: func() (nodes []*node) {
			for _, r := range registers {
				n := s.expression(v, "$"+r.Name)
				if n.name, n.format, n.perLane = r.Name, eval.Hex, r.Lanes != nil; len(r.Fields) > 0 {
					n.text = shell.SetFields(&r)
				}
				nodes = append(nodes, n)
			}
			return nodes
		}})
	}
	return groups
}
