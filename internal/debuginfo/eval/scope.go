// Package eval evaluates C-like expressions as one lane of a wave sees them:
// over registers, kernel arguments and the variables that debug info describes.
//
// It only reads. A value knows where it lies, and an assignment gives the writes
// that a debugger would have to make. What cannot be recovered is an error that
// says why, never a guess.
package eval

import (
	"errors"
	"fmt"

	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/internal/debuginfo/unwind"
	"gpudbg/wave"
)

// Scope is where names are looked up.
type Scope struct {
	Table *symbols.Table
	// Wave may be nil, which leaves constants and global memory.
	Wave *wave.Wave
	Lane int
	// Frame is one of the lane's stack; nil means the innermost.
	Frame *unwind.Frame
	// Convenience gives the values of $names that are not registers. It may be nil.
	Convenience func(name string) (Value, bool)
	// Keep sets one of those. If it is nil, none can be assigned to.
	Keep func(name string, v Value)
}

// Variable is a named value, or the reason why it has none.
type Variable struct {
	Name  string
	Value Value
	Err   error
}

var errNoWave = errors.New("no wave is selected")

// evaluator is a Scope for the length of one question, so that it may remember.
type evaluator struct {
	Scope
	registers *wave.Registers
	// writes has those of the assignments so far, if it mayWrite.
	writes   []Write
	mayWrite bool
}

func (e *evaluator) frame() (*unwind.Frame, error) {
	if e.Wave == nil {
		return nil, errNoWave
	}
	if e.Lane < 0 || e.Lane >= e.Wave.LaneCount {
		return nil, fmt.Errorf("the wave has no lane %d", e.Lane)
	}
	if e.Frame == nil {
		e.Frame = &unwind.Stack(e.Table, e.Wave, e.Lane).Frames[0]
	}
	return e.Frame, nil
}

// Evaluate computes an expression. Besides C it takes $v3, $v3[lane], $s[4:5], local#0x10, *p@4,
// and $lane, $wave, threadIdx, blockIdx, blockDim and gridDim. The kernel's arguments are
// also arg1, arg2 and so on, which needs no debug info.
func (s Scope) Evaluate(expression string) (Value, error) {
	return (&evaluator{Scope: s}).whole(expression)
}

func (e *evaluator) whole(expression string) (Value, error) {
	tree, err := parse(expression, e.isType)
	if err != nil {
		return Value{}, err
	}
	v, err := e.value(tree)
	if err == nil {
		err = v.check()
	}
	return v, err
}

func isBuiltin(name string) bool { return symbols.Builtin(name) != nil }

// Check reports a syntax error or an assignment in an expression, without evaluating it.
func Check(expression string) error {
	tree, err := parse(expression, isBuiltin)
	if err == nil && tree.contains(func(n *node) bool { return n.op == opAssign }) {
		return errors.New("this is an assignment; to compare, write ==")
	}
	return err
}

// IsAssignment reports whether a statement assigns at all, and whether it does to anything but a $name.
func IsAssignment(statement string) (assigns, toProgram bool) {
	tree, err := parse(statement, isBuiltin)
	if err != nil {
		return false, false
	}
	return tree.contains(func(n *node) bool { return n.op == opAssign }), tree.contains(func(n *node) bool { return n.op == opAssign && n.operands[0].op != opDollar })
}

// Type returns the type that is written, as in "float (*)[4]", or nil if the text is not one.
func (s Scope) Type(text string) *symbols.Type {
	e := &evaluator{Scope: s}
	tree, err := parse("sizeof("+text+")", e.isType)
	if err != nil || tree.op != opSizeOfType {
		return nil
	}
	t, _ := e.resolve(tree.typeName, wave.Generic)
	return t
}

// Args lists the frame's parameters.
func (s Scope) Args() ([]Variable, error) { return (&evaluator{Scope: s}).list(true) }

// Locals lists the frame's variables, innermost block first.
func (s Scope) Locals() ([]Variable, error) { return (&evaluator{Scope: s}).list(false) }
