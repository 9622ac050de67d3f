package gpulog

import (
	"strings"

	"github.com/ianlancetaylor/demangle"

	"gpudbg/wave"
)

// FaultWords names a fault as a heading would, in lower case.
func FaultWords(fault wave.Fault) string {
	switch fault {
	case wave.UnknownFault:
		return "unknown fault"
	case wave.NoFault:
		return "no fault"
	case InvalidISA:
		return "invalid ISA"
	case Hang:
		return "GPU hang"
	}
	return strings.ReplaceAll(string(fault), "_", " ")
}

// KernelName gives a kernel from a log the name that it has in a verdict:
// demangled, with template arguments but no return type or parameters.
func KernelName(printed Text) string {
	// A result of up to 2^14 bytes; without a limit, a short name can expand without end.
	name := demangle.Filter(strings.TrimSuffix(string(printed), ".kd"), demangle.MaxLength(14), demangle.NoClones)
	name, _, _ = strings.Cut(name, " [clone ")
	name = strings.TrimPrefix(name, "void ")
	if !strings.HasSuffix(name, ")") {
		return name
	}
	depth := 0
	for i := len(name) - 1; i > 0; i-- {
		switch name[i] {
		case ')':
			depth++
		case '(':
			if depth--; depth == 0 {
				return name[:i]
			}
		}
	}
	return name
}
