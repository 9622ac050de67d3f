package diagnose

import (
	"slices"

	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/internal/diagnose/finding"
	"gpudbg/wave"
)

// loopPlace finds the line that stands for a spin: that of the innermost function which holds
// the whole loop, and not of a helper that was inlined into it. It returns an instruction of
// that line, and how many of its inlined frames lie further in.
func (q *inquiry) loopPlace(wait finding.Wait) (pc wave.Address, inner int) {
	const longest = 512
	loop := wait.Loop[:min(len(wait.Loop), longest)]
	own := q.table.Places(wait.PC)
	depth := len(own)
	for _, at := range loop {
		if chain := q.table.Places(at); len(chain) > 0 && chain[0].Line != 0 {
			depth = min(depth, sharedFrames(own, chain))
		}
	}
	lineAt := func(at wave.Address) int {
		if chain := q.table.Places(at); depth > 0 && len(chain) >= depth {
			return chain[len(chain)-depth].Line
		}
		return 0
	}
	// Without a poll, or a line for it, the loop's first line stands for it.
	if pc = wait.PC; wait.Endless || lineAt(pc) == 0 {
		for _, at := range loop {
			if line, best := lineAt(at), lineAt(pc); line != 0 && (best == 0 || line < best) {
				pc = at
			}
		}
	}
	return pc, max(len(q.table.Places(pc))-max(depth, 1), 0)
}

// sharedFrames counts the outer frames that two inline chains have in common: the same functions, called from the same lines.
func sharedFrames(a, b []symbols.Place) (shared int) {
	for i, outer := range slices.Backward(a) {
		j := len(b) - (len(a) - i)
		if j < 0 || outer.Function != b[j].Function {
			break
		}
		if shared++; outer.Line != b[j].Line {
			break
		}
	}
	return shared
}
