// Package extract saves parts of a snapshot as files that other tools read.
package extract

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"unicode"

	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/internal/store/safefile"
	"gpudbg/wave"
)

// CodeObjects saves each different code object in dir, and returns the files' paths
// and a warning for those that are neither in the dump nor on disk.
func CodeObjects(table *symbols.Table, dir string, options safefile.WriteOptions) (paths, warnings []string, err error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, nil, err
	}
	extension := ".hsaco"
	if table.Snapshot().Vendor == wave.NVIDIA {
		extension = ".cubin"
	}
	saved := make(map[[sha256.Size]byte]bool)
	for i, object := range table.Objects() {
		file, err := object.ELF()
		if err != nil {
			warnings = append(warnings, fmt.Sprintf("%s is not saved: %s", object.URI, strings.TrimPrefix(err.Error(), "code object "+object.URI+": ")))
			continue
		}
		// An object has one entry for each GPU that it is loaded on.
		if sum := sha256.Sum256(file); !saved[sum] {
			saved[sum] = true
			path := filepath.Join(dir, fmt.Sprintf("%03d-%s%s", i, plainName(object.Name()), extension))
			if err := safefile.WriteBytes(path, options, file); err != nil {
				return paths, warnings, err
			}
			paths = append(paths, path)
		}
	}
	return paths, warnings, nil
}

// plainName makes a name from a dump safe as part of a file's.
func plainName(name string) string {
	const longest = 80
	words := strings.FieldsFunc(name, func(r rune) bool { return r > unicode.MaxASCII || !unicode.IsLetter(r) && !unicode.IsDigit(r) })
	name = strings.Join(words, "_")
	return name[:min(len(name), longest)]
}
