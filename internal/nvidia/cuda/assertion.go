package cuda

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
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
func (w *warp) Assertion(position func(wave.Address) string) *finding.Assertion {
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
		if a := w.assertionAt(call, position); a != nil {
			return a
		}
	}
	return &finding.Assertion{}
}

// assertionAt returns nil unless pc is a call that is passed two strings and a number.
func (w *warp) assertionAt(pc wave.Address, position func(wave.Address) string) *finding.Assertion {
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
	if pc == w.Stop.Instruction.Value {
		w.siteAt(pc).compare(a, position)
	}
	if len(expressions) > 1 {
		a.Note("Without global memory the dump gives only its length, which fits each of: `%s`.", strings.Join(expressions, "`, `"))
	}
	return a
}

// compare says what the test of a failed assertion compared. The driver's handler has overwritten most
// registers, so an index is known only from global memory; its bound, from the arguments.
func (s *site) compare(a *finding.Assertion, position func(wave.Address) string) {
	lane := s.Exec.First()
	var tested *sass.Term
	var bounds []string
	for _, c := range s.code.Comparisons(s.pc, s.stopped(wave.Lane{Number: lane, Active: true, WorkItem: s.WorkItem(lane)})) {
		// What is tested is what was loaded, or else what is no literal or comes first.
		if c[0].From == nil && (c[1].From != nil || c[0].Literal || c[0].Value.Known && !c[1].Value.Known) {
			c[0], c[1] = c[1], c[0]
		}
		if tested == nil {
			tested = &c[0]
		}
		// A test against 0 or -1 is of a sign or a truth value, which the expression tells.
		bound := strconv.FormatInt(c[1].Value.Value, 10)
		if c[1].Value.Known && c[0].Value == tested.Value && (!c[1].Literal || c[1].Value.Value > 0) && !slices.Contains(bounds, bound) {
			bounds = append(bounds, bound)
		}
	}
	if len(bounds) == 0 {
		return
	}
	slices.Sort(bounds)
	if a.Values = "tested against " + strings.Join(bounds, " and "); tested.Value.Known {
		a.Values = fmt.Sprintf("%d, %s", tested.Value.Value, a.Values)
	}
	switch from := tested.From; {
	case from != nil && from.Read:
		a.Note("The value is what %s holds now, which lane %d read at %s.", s.describeLoad(from), lane, position(from.PC))
	case from != nil:
		a.Note("Lane %d read the value at %s from %s, which is not in this dump.", lane, position(from.PC), s.describeLoad(from))
	}
}

// describeLoad gives a load's address, and which element of its pointer's array that is.
func (s *site) describeLoad(load *sass.Load) string {
	if offset, traced := s.siteAt(load.PC).pointer().Get(); traced && load.Space == wave.Global {
		if pointer := row(s.Dispatch.Kernargs).address(offset); pointer <= load.Address && uint64(load.Address-pointer) < largestBuffer {
			return fmt.Sprintf("%v (element %d of the %d-byte values at %v)", load.Address, int(load.Address-pointer)/load.Size, load.Size, pointer)
		}
	}
	return load.Address.String()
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
