package eval

import (
	"slices"

	"gpudbg/internal/debuginfo/symbols"
)

// FrameVariables lists the frame's parameters and locals that an expression names, without
// reading them. It fails on a syntax error, and on a name that means nothing here.
func (s Scope) FrameVariables(expression string) ([]string, error) {
	e := &evaluator{Scope: s}
	tree, err := parse(expression, e.isType)
	if err != nil {
		return nil, err
	}
	var names []string
	for queue := []*node{tree}; len(queue) > 0; queue = append(queue[1:], queue[0].operands...) {
		if queue[0].op != opName {
			continue
		}
		switch own, known := e.classify(queue[0].text); {
		case own:
			names = append(names, queue[0].text)
		case !known:
			_, err := e.name(queue[0].text)
			return nil, err
		}
	}
	return names, nil
}

// classify says whether the frame declares a name, and whether it can be looked up at all.
func (e *evaluator) classify(name string) (own, known bool) {
	frame, err := e.frame()
	if err != nil {
		return false, false
	}
	declared, _ := e.declared(frame)
	_, known, _ = e.lookup(frame, name)
	return slices.ContainsFunc(declared, func(v symbols.Variable) bool { return v.Name == name }), known
}
