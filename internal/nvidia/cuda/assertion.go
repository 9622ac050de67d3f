package cuda

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"gpudbg/internal/base/lazy"
	"gpudbg/internal/diagnose/finding"
	"gpudbg/internal/nvidia/sass"
	"gpudbg/wave"
)

// The registers in which __assertfail is passed its arguments.
const (
	assertExpression = 4
	assertFile       = 6
	assertLine       = 8
	assertReturn     = 20
)

// maxAssertDepth is how many calls may lie between an assert and the stop. With
// -G there is a wrapper, and a driver may show its own handler.
const maxAssertDepth = 4

// Assertion recovers the arguments of the call that failed. The driver's handler
// has overwritten them, but they are constants that the code loads just before.
func (w *warp) Assertion(guilty wave.Address, position func(wave.Address) string) *finding.Assertion {
	if w.exception != failedAssertion {
		return nil
	}
	calls := []wave.Address{guilty}
	lanes, _ := w.Lanes()
	if i := slices.IndexFunc(lanes, func(lane wave.Lane) bool { return lane.PC == w.PC }); i >= 0 {
		for _, caller := range lanes[i].Callers[:min(len(lanes[i].Callers), maxAssertDepth)] {
			calls = append(calls, caller-sass.Size)
		}
	}
	for _, call := range calls {
		if a := w.assertionAt(call, guilty, position); a != nil {
			return a
		}
	}
	return &finding.Assertion{}
}

// guiltyPC is the stop's instruction. For a failed assertion the driver may
// give the branch at which the lanes parted, but their return address shows the call.
func (w *warp) guiltyPC() wave.Optional[wave.Address] {
	if w.exception != failedAssertion || w.device.version > sass.NewestVersion {
		return w.Stop.Instruction
	}
	if s := w.siteAt(w.Stop.Instruction.Value); s != nil && !s.in.IsCall() {
		lane := s.stopped(wave.Lane{Number: w.Exec.First(), Active: true})
		low, _ := lane.Register(sass.Register{Number: assertReturn})
		high, _ := lane.Register(sass.Register{Number: assertReturn + 1})
		call := wave.Address(high)<<32 + wave.Address(low) - sass.Size
		if in, _ := s.code.At(call); in.IsCall() {
			return wave.Known(call)
		}
	}
	return w.Stop.Instruction
}

// assertionAt returns nil unless pc is a call that is passed two strings and a number.
func (w *warp) assertionAt(pc, guilty wave.Address, position func(wave.Address) string) *finding.Assertion {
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
	given := len(expressions) == 0 && w.Dispatch != nil
	if given {
		expressions = textsAmong(w.Dispatch.Kernargs)
	}
	if !ok || len(expressions) == 0 || len(files) == 0 {
		return nil
	}
	a := &finding.Assertion{Expression: only(expressions), File: only(files), Line: int(line)}
	if given {
		a.Note("The assertion's text is no constant. This is the one text among the kernel's arguments.")
	}
	if pc == guilty {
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
	const mostWords = 64
	lane := s.stopped(wave.Lane{Number: s.Exec.First(), Active: true, WorkItem: s.WorkItem(s.Exec.First())})
	tested, tests := testsOfOneValue(s.code.Comparisons(s.pc, lane), a.Expression)
	switch from := tested.From; {
	case from != nil && from.Read && tested.Value.Known:
		a.Note("The value comes from what %s holds now, which lane %d read at %s.", s.describeLoad(from), lane.Number, position(from.PC))
	case !tested.Value.Known && s.Dispatch != nil:
		start := newLane{lane, s.Workgroup.Position.Value}
		again, its := testsOfOneValue(s.threadOf(frugalStart{start, frugalLane{lane, map[wave.Address]bool{}, mostWords}}, s.Dispatch.KernelEntry.Value, nil).Rerun(s.pc), a.Expression)
		if len(its) > 0 {
			tested, tests = again, its
			a.Note("Run again from the kernel's start on the memory as it is now, lane %d fails here with this value.", lane.Number)
		} else if from != nil && !from.Read {
			a.Note("Lane %d read the value at %s from %s, which is not in this dump.", lane.Number, position(from.PC), s.describeLoad(from))
		}
	}
	a.Values, a.Decisive = wordTests(tested, tests, a.Expression)
}

// frugalStart is a thread at its start that reads only a little memory.
type frugalStart struct {
	newLane
	memory frugalLane
}

func (l frugalStart) Memory(space wave.Space, addr wave.Address) (uint32, bool) {
	return l.memory.Memory(space, addr)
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

var sentence = lazy.Regexp(`[ -~]{16,}\x00`)

// textsAmong returns the message that a kernel was passed by value, as PyTorch's _assert_async is, if there is just one.
func textsAmong(arguments []byte) []string {
	found := sentence().FindAllIndex(arguments, 2)
	if len(found) != 1 {
		return nil
	}
	// What comes before its word is another argument's.
	return []string{string(arguments[(found[0][0]+7)&^7 : found[0][1]-1])}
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
