package shrink

import (
	"fmt"
	"slices"

	"gpudbg/internal/debuginfo/symbols"
)

// levelOf is what a copy can claim: no more than the dump that it is made from.
func levelOf(wanted Level, source string) string {
	rising := []string{string(Mini), string(Args), string(Full)}
	if i := slices.Index(rising, source); i >= 0 && i < slices.Index(rising, wanted.String()) {
		return source
	}
	return wanted.String()
}

// Warnings says what the dump lacks of what was asked for. Its owner is about to delete the original.
func (p *Plan) Warnings() (warnings []string) {
	if level := p.Origin.Level; level != p.wanted.String() {
		warnings = append(warnings, fmt.Sprintf("the input is a dump of level %s, so the result is too", level))
	}
	for _, object := range p.Table.Used() {
		if origin, _ := object.Origin(); object.Path != "" && origin != symbols.FromFile && origin != symbols.FromImage {
			warning := fmt.Sprintf("the result lacks the code object in %s: keep that file, and to add it, shrink the result again with --search-path", object.Path)
			if !slices.Contains(warnings, warning) {
				warnings = append(warnings, warning)
			}
		}
	}
	return warnings
}

// Programs lists the files on disk that code objects were read from.
func (p *Plan) Programs() (paths []string) {
	for _, object := range p.Table.Used() {
		if origin, path := object.Origin(); origin == symbols.FromFile {
			paths = append(paths, path)
		}
	}
	return paths
}
