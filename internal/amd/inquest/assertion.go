package inquest

import (
	"bytes"
	"slices"
	"strings"
	"unicode/utf8"

	"gpudbg/internal/amd/replay"
	"gpudbg/internal/base/lazy"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/internal/diagnose/finding"
	"gpudbg/wave"
)

// assertFunctions are what the assert macros of HIP, OpenMP and the GPU's libc call.
var assertFunctions = []string{"__assert_fail", "__assertfail", "__assert_fail_internal"}

// findAssertion recovers what a failed assert passed: expression, file, line and function.
// Those that are the same in all of a program's asserts are no longer arguments,
// as the optimiser moves them into the callee, so both are searched.
func (r *reader) findAssertion(f *finding.Fault, program *replay.Program) *finding.Assertion {
	returns := r.Returns(f.Wave)
	pcs := slices.Concat([]wave.Address{f.PC.Value}, returns)
	depth, body := -1, wave.Range{}
	for i, pc := range pcs {
		// A return address may be the first byte after its function.
		if callee := r.Table.FunctionAt(pc - wave.Address(min(i, 1))); callee != nil && slices.Contains(assertFunctions, callee.Name) {
			depth, body = i, callee.Range
		}
	}
	// In stripped code a function without a name may be it, if it has an assert's strings.
	nameless := depth < 0 && len(returns) > 0 && r.Table.FunctionAt(pcs[0]) == nil
	if nameless {
		if entry, ok := program.Callee(returns[0]); ok {
			depth, body = 0, wave.Range{Start: entry, End: pcs[0]}
		}
	}
	if depth < 0 {
		return nil
	}
	constants := r.wholeStrings(program.Constants(body))
	var parts assertParts
	a, user := &finding.Assertion{}, r.UserFrame(f.Wave, f.Lanes.First())
	caller := user.Function
	if depth < len(returns) {
		call := returns[depth]
		parts = r.assertParts(program.ConstantArguments(call), constants, caller)
		if !parts.complete || parts.line == 0 && user.Line == 0 {
			// Several asserts may share one call, so that only the path to it tells which failed.
			replayed := r.assertParts(program.ReplayArguments(r.subjectOf(f.Wave), call, f.Lanes.First()), constants, caller)
			if replayed.complete && (!parts.complete || replayed.line != 0) {
				parts = replayed
				a.Doubt(finding.Likely, "The assert's text comes from a replay, as the compiler merged the calls of several.")
			}
		}
	} else {
		parts = r.assertParts(replay.CallArguments{}, constants, caller)
	}
	if nameless && !parts.complete {
		return nil
	}
	if a.Expression, a.File, a.Line = parts.expression, parts.file, parts.line; parts.ambiguous {
		a.Doubt(finding.Likely, "The assert's text was told from its other strings by their look alone.")
	}
	return a
}

// assertParts is what was passed to an assert function.
type assertParts struct {
	expression, file string
	line             int
	// complete is true if all three strings were found, and ambiguous if it is unclear which is the expression.
	complete, ambiguous bool
}

var (
	fileName = lazy.Regexp(`^[^"'<>=&|!]*\.(c|cc|cpp|cxx|cu|cuh|h|hh|hpp|hxx|hip|inc|inl|cl|ipp)$`).MatchString
	// signature matches __PRETTY_FUNCTION__: a name and its parameters, then perhaps qualifiers and template arguments.
	signature = lazy.Regexp(`^[^"!=|+]*[\w>)\]]\([^"!|]*\)( const| volatile| &&?)*( \[.*\])?$`).MatchString
)

func (r *reader) assertParts(words replay.CallArguments, constants []string, caller string) assertParts {
	const mostLines = 1 << 24
	var parts assertParts
	var passed []string
	for i := 0; i < len(words) && words[i].Known; i++ {
		if i+1 < len(words) && words[i+1].Known {
			if text, ok := r.stringAt(wave.Address(words[i+1].Value)<<32 | wave.Address(words[i].Value)); ok {
				passed = append(passed, text)
				i++
				continue
			}
		}
		// A number before any string is more likely left over from other code.
		if passed == nil || parts.line != 0 || words[i].Value >= mostLines {
			break
		}
		parts.line = int(words[i].Value)
	}
	// With every argument in place, their order says which is which.
	if len(passed) >= 3 {
		parts.expression, parts.file, parts.complete = passed[0], passed[1], true
		return parts
	}
	texts := slices.Concat(passed, constants)
	if i := slices.IndexFunc(texts, fileName); i >= 0 {
		parts.file = texts[i]
		texts = slices.Delete(texts, i, i+1)
	}
	parts.complete = parts.file != "" && len(texts) == 2
	expressions := slices.DeleteFunc(slices.Clone(texts), signature)
	if len(expressions) == 0 && parts.complete {
		// An expression that is one call looks like a signature, but does not name the function that it is in.
		expressions = slices.DeleteFunc(texts, func(text string) bool { return strings.Contains(text, symbols.BareName(caller)+"(") })
	}
	if len(expressions) > 0 {
		parts.expression, parts.ambiguous = expressions[0], len(expressions) > 1 || !parts.complete
	}
	return parts
}

// wholeStrings returns the strings at the addresses that an assert function uses,
// but for its own format, which it copies in pieces.
func (r *reader) wholeStrings(addresses []wave.Address) []string {
	var format wave.Range
	for _, address := range addresses {
		if text, _ := r.stringAt(address); isAssertFormat(text) && uint64(len(text)) > format.Size() {
			format = wave.RangeOf(address, uint64(len(text)))
		}
	}
	var all, measured []string
	for i, address := range addresses {
		text, ok := r.stringAt(address)
		if !ok || format.Contains(address) || slices.Contains(all, text) && slices.Contains(measured, text) {
			continue
		}
		if !slices.Contains(all, text) {
			all = append(all, text)
		}
		if i+1 < len(addresses) && addresses[i+1] == address+wave.Address(len(text)+1) {
			measured = append(measured, text)
		}
	}
	// HIP's takes the end of each string right after its start, to get the length.
	// An end is where some unrelated string starts.
	if len(measured) > 0 && format.Size() > 0 {
		return measured
	}
	return all
}

// isAssertFormat recognises the message into which an assert function puts its arguments.
func isAssertFormat(text string) bool { return strings.Count(text, "%s") >= 2 }

// stringAt reads a C string from a code object.
func (r *reader) stringAt(addr wave.Address) (string, bool) {
	const chunk, longest = 64, 8192
	if r.Table.ObjectAt(addr) == nil || r.Table.FunctionAt(addr) != nil {
		return "", false
	}
	var text []byte
	for len(text) < longest {
		piece, err := r.Table.Code(wave.RangeOf(addr+wave.Address(len(text)), chunk))
		before, _, ended := bytes.Cut(piece, []byte{0})
		if text = append(text, before...); ended {
			printable := !bytes.ContainsFunc(text, func(r rune) bool { return r < ' ' && r != '\n' && r != '\t' })
			return string(text), len(text) > 0 && printable && utf8.Valid(text)
		}
		if err != nil {
			break
		}
	}
	return "", false
}
