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
	e := &evaluator{Scope: s}
	tree, err := parse(expression, e.isType)
	if err != nil {
		return Value{}, err
	}
	if tree.op == opAssign {
		return Value{}, errors.New("this is an assignment; to compare, write ==")
	}
	v, err := e.value(tree)
	if err == nil {
		err = v.check()
	}
	return v, err
}

// Check reports a syntax error in an expression, without evaluating it.
func Check(expression string) error {
	_, err := parse(expression, func(name string) bool { return symbols.Builtin(name) != nil })
	return err
}

// IsAssignment reports whether a statement is one for [Scope.Assignment].
func IsAssignment(statement string) bool {
	tree, err := parse(statement, func(name string) bool { return symbols.Builtin(name) != nil })
	return err == nil && tree.op == opAssign
}

// Args lists the frame's parameters.
func (s Scope) Args() ([]Variable, error) { return (&evaluator{Scope: s}).list(true) }

// Locals lists the frame's variables, innermost block first.
func (s Scope) Locals() ([]Variable, error) { return (&evaluator{Scope: s}).list(false) }
