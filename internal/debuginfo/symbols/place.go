package symbols

import (
	"fmt"
	"strings"

	"gpudbg/wave"
)

// Function is a function of a loaded code object.
type Function struct {
	// Name is demangled, with template arguments but no return type or parameters.
	Name string
	// Symbol is the name in the symbol table.
	Symbol string
	// Range is where its code lies in the process; Start is its entry.
	wave.Range
	// IsKernel is true for a function that the GPU starts, and nothing calls.
	IsKernel bool
	Object   *Object

	contents *contents
	symbol   *symbol
	// differs reports whether the loaded code is not the file's.
	differs func() bool
}

// Place is a position in the source: one level of an address's inline chain.
type Place struct {
	// Function is demangled as [Function.Name] is. It is empty if unknown.
	Function string
	// File is the path as the compiler wrote it, and empty if unknown. It is untrusted.
	File string
	// Line is 0 if unknown, and for code that belongs to no one line.
	Line, Column int
	// Inlined is true if Function was inlined into the next place of the chain.
	Inlined bool
	// Toolchain is true in the compiler's headers and the GPU's runtime library.
	Toolchain bool
}

// Position returns the file's base name and the line, as in "solver.hip:8", or "".
func (p Place) Position() string {
	if p.File == "" || p.Line == 0 {
		return ""
	}
	return fmt.Sprintf("%s:%d", FileName(p.File), p.Line)
}

// UserPlace returns the innermost place that is not the toolchain's.
func UserPlace(chain []Place) (Place, bool) {
	for _, place := range chain {
		if !place.Toolchain {
			return place, true
		}
	}
	return Place{}, false
}

// ShownPlace returns the one place that stands for a chain: the user's, or else the innermost.
func ShownPlace(chain []Place) Place {
	if place, ok := UserPlace(chain); ok || len(chain) == 0 {
		return place
	}
	return chain[0]
}

// IsFile reports whether name is path, or its last parts.
func IsFile(path, name string) bool { return path == name || strings.HasSuffix(path, "/"+name) }
