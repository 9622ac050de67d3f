package output

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
)

// packedEndings promise a compressed file or an archive. Of these, .zst and .gz are written.
var packedEndings = strings.Fields(".zst .gz .zstd .gzip .xz .lzma .lz .lz4 .lzo .bz2 .br .zip .7z .rar .tar .tgz .txz .tbz2 .tzst")

// CheckName refuses a name that promises a kind of file that would not be written.
func CheckName(path string) error {
	ending := filepath.Ext(Uncompressed(path))
	if !slices.Contains(packedEndings, strings.ToLower(ending)) {
		return nil
	}
	return fmt.Errorf("%s: cannot write a %s file: end the name in .zst or .gz alone to compress it", path, ending)
}

// Uncompressed returns a name without the ending that has its file compressed.
func Uncompressed(path string) string {
	if ending := filepath.Ext(path); ending == ".zst" || ending == ".gz" {
		return strings.TrimSuffix(path, ending)
	}
	return path
}
