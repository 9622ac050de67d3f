package diagnose

import (
	"fmt"
	"slices"
	"strings"

	"gpudbg/internal/debuginfo/eval"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/internal/debuginfo/unwind"
	"gpudbg/wave"
)

// findBadPointer looks in the guilty frame for the pointer to an object in which the faulting address lies.
func (q *inquiry) findBadPointer(pc wave.Address) *Cause {
	v := q.verdict
	frames := unwind.StackAt(q.table, v.Wave, v.Lane, pc).Frames
	user := slices.IndexFunc(frames, func(f unwind.Frame) bool { return !f.Toolchain })
	if user < 0 {
		return nil
	}
	declared, _ := q.table.Variables(frames[user].SourcePC, frames[user].Level, frames[user].SourcePC)
	scope := eval.Scope{Table: q.table, Wave: v.Wave, Lane: v.Lane, Frame: &frames[user]}
	addr := v.FaultAddress.Value
	var holding, unread []string
	var base wave.Address
	for _, variable := range declared {
		if variable.Type.Kind != symbols.Pointer {
			continue
		}
		// Only pointers are read, so that a mini dump gains no data.
		pointer, err := pointerIn(scope, variable.Name)
		field, scalar, within := variable.Type.Elem().ScalarAt(uint64(addr - pointer))
		if scalar == nil || within != 0 {
			continue
		}
		use := "`*" + variable.Name + "`"
		if strings.HasPrefix(field, ".") {
			use = "`" + variable.Name + "->" + field[1:] + "`"
		}
		if err == nil {
			holding, base = append(holding, variable.Name, use), pointer
		} else if v.FaultMemory.Kind == NullRegion && field != "" {
			unread = append(unread, variable.Name, use)
		}
	}
	switch {
	case len(holding) == 2:
		value := base.String()
		if base == 0 {
			value = "null"
		}
		q.step = fmt.Sprintf("Find how `%s` came to be %s: a walk past the end of a list, or a link that was never set, are the usual causes.", holding[0], value)
		return &Cause{Kind: BadPointer, Place: v.Place, Variable: Text(holding[0]), Description: fmt.Sprintf("that is %s, as `%s` is %s", holding[1], holding[0], value)}
	case len(holding) == 0 && len(unread) == 2:
		q.step = fmt.Sprintf("Check `%s` for null: its value is optimised out, but of the pointers in scope only %s would be at this address.", unread[0], unread[1]) + q.logStep()
	}
	return nil
}

// pointerIn returns the value of a pointer variable, or 0 and why not.
func pointerIn(scope eval.Scope, name string) (wave.Address, error) {
	value, err := scope.Evaluate(name)
	if err != nil {
		return 0, err
	}
	scalar, err := value.Scalar()
	return wave.Address(scalar.Bits), err
}
