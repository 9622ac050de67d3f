package cuda

import (
	"bytes"
	"slices"
	"strings"

	"gpudbg/internal/diagnose/finding"
	"gpudbg/internal/nvidia/sass"
	"gpudbg/wave"
)

// The registers in which __assertfail is passed its arguments.
const (
	assertExpression = 4
	assertFile       = 6
	assertLine       = 8
)

// maxAssertDepth is how many calls may lie between an assert and the stop. With
// -G there is a wrapper, and a driver may show its own handler.
const maxAssertDepth = 4

// Assertion recovers the arguments of the call that failed. The driver's handler
// has overwritten them, but they are constants that the code loads just before.
func (w *warp) Assertion() *finding.Assertion {
	if w.exception != failedAssertion {
		return nil
	}
	calls := []wave.Address{w.Stop.Instruction.Value}
	lanes, _ := w.Lanes()
	if i := slices.IndexFunc(lanes, func(lane wave.Lane) bool { return lane.PC == w.PC }); i >= 0 {
		for _, caller := range lanes[i].Callers[:min(len(lanes[i].Callers), maxAssertDepth)] {
			calls = append(calls, caller-sass.Size)
		}
	}
	for _, call := range calls {
		if a := w.assertionAt(call); a != nil {
			return a
		}
	}
	return &finding.Assertion{}
}

// assertionAt returns nil unless pc is a call that is passed two strings and a number.
func (w *warp) assertionAt(pc wave.Address) *finding.Assertion {
	code, m := w.codeAround(pc)
	if code == nil || w.device.version > sass.NewestVersion {
		return nil
	}
	if in, _ := code.At(pc); !in.IsCall() {
		return nil
	}
	lane := stoppedLane{Lane: wave.Lane{Number: w.valid.First()}, warp: w, module: m}
	recovery := code.Recover(code.Passage(pc, pc+sass.Size), lane)
	texts := func(register uint8) []string {
		low, ok := recovery.Register(sass.Register{Number: register})
		high, alsoOK := recovery.Register(sass.Register{Number: register + 1})
		if !ok || !alsoOK {
			return nil
		}
		return w.dump.stringAt(m, wave.Address(high)<<32|wave.Address(low))
	}
	expressions, files := texts(assertExpression), texts(assertFile)
	line, ok := recovery.Register(sass.Register{Number: assertLine})
	if !ok || len(expressions) == 0 || len(files) == 0 {
		return nil
	}
	a := &finding.Assertion{Expression: only(expressions), File: only(files), Line: int(line)}
	if len(expressions) > 1 {
		a.Note("Without global memory the dump gives only its length, which fits each of: `%s`.", strings.Join(expressions, "`, `"))
	}
	return a
}

// Trapped returns the lanes that ran the trap or failed the assertion.
func (w *warp) Trapped() (trapped wave.LaneMask) {
	pc := w.SourcePC()
	code, m := w.codeAround(pc)
	if code == nil || w.exception == failedAssertion {
		return w.Exec
	}
	if in, _ := code.At(pc); !in.IsTrap() {
		return 0
	}
	// A trap can have a guard, which leaves the other lanes active.
	lanes, _ := w.Lanes()
	registers, _ := w.Registers()
	passage := code.Passage(pc, w.PC)
	for _, lane := range lanes {
		if ran, ok := code.Recover(passage, stoppedLane{lane, w, registers, m}).Ran(); lane.Active && ran && ok {
			trapped |= 1 << lane.Number
		}
	}
	return trapped
}

func only(texts []string) string {
	if len(texts) != 1 {
		return ""
	}
	return texts[0]
}

// stringAt returns the string at addr, or else all that it may be.
func (d *Dump) stringAt(m *module, addr wave.Address) []string {
	const chunk, limit = 256, 4 << 10
	var text []byte
	for len(text) < limit {
		data := make([]byte, chunk)
		n, err := d.Snapshot.Memory.ReadAt(data, addr+wave.Address(len(text)))
		before, _, ended := bytes.Cut(data[:n], []byte{0})
		if text = append(text, before...); ended {
			break
		}
		if err != nil {
			return m.literalsAt(addr)
		}
	}
	return []string{string(text)}
}
