package process

import (
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/wave"
)

// Location is where to stop: an Address, a File and Line, a Function (of a File, if that is set), or AnyKernel.
type Location struct {
	Function, File string
	Line           int
	Address        wave.Optional[wave.Address]
	AnyKernel      bool
}

func (l Location) String() string {
	switch {
	case l.Address.Known:
		return "*" + l.Address.String()
	case l.AnyKernel:
		return "the start of any kernel"
	case l.Line > 0:
		return fmt.Sprintf("%s:%d", l.File, l.Line)
	case l.File != "":
		return l.File + ":" + l.Function
	}
	return l.Function
}

// Find returns where a location that is no address lies in a table's code.
func (l Location) Find(table *symbols.Table) (found []wave.Address) {
	switch {
	case l.Line > 0:
		return l.findLine(table)
	case !l.AnyKernel:
		return slices.DeleteFunc(table.FunctionAddresses(l.Function), func(address wave.Address) bool {
			places := table.Places(address)
			return l.File != "" && !slices.ContainsFunc(places, func(p symbols.Place) bool { return symbols.IsFile(p.File, l.File) })
		})
	}
	for _, object := range table.Objects() {
		for _, f := range object.Functions() {
			// Such names are those of the runtime's own kernels, which copy and fill memory.
			if f.IsKernel && !strings.HasPrefix(f.Name, "__amd_") {
				found = append(found, f.Body())
			}
		}
	}
	return found
}

// findLine takes an absolute path, as editors give, for the file of a build that was made
// elsewhere if their ends agree, unless the compiler's path leads to another file here.
func (l Location) findLine(table *symbols.Table) []wave.Address {
	found, _ := table.LineAddresses(l.File, l.Line)
	own, err := os.Stat(l.File)
	isOther := func(address wave.Address) bool {
		return slices.ContainsFunc(table.Places(address), func(p symbols.Place) bool {
			compiled, err := os.Stat(p.File)
			return path.Base(p.File) == path.Base(l.File) && err == nil && !os.SameFile(own, compiled)
		})
	}
	for tail := l.File; len(found) == 0 && err == nil && path.IsAbs(l.File) && strings.Contains(tail, "/"); {
		_, tail, _ = strings.Cut(tail, "/")
		found, _ = table.LineAddresses(tail, l.Line)
		found = slices.DeleteFunc(found, isOther)
	}
	return found
}
