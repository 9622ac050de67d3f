package symbols

import (
	"bufio"
	"bytes"
	"crypto/md5"
	"errors"
	"fmt"
	"io"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"gpudbg/internal/store/safefile"
	"gpudbg/internal/store/unpack"
)

// MaxSourceSize bounds a source file.
const MaxSourceSize = 16 << 20

// Source is the text of a source file.
type Source struct {
	// Path is where it was found.
	Path string
	// Lines has line n at index n-1, as UTF-8 without the line ending. It is untrusted.
	Lines []string
	// Changed is true if the compiler's checksum shows that it has been edited since.
	Changed bool
	// Embedded is true if the text is from the code object, and Path only its name.
	Embedded bool
}

type sourceResult struct {
	source *Source
	err    error
}

// A dump chooses the path and a report shows the text, so it must not be able to name a key or a password file.
var sourceExtensions = strings.Fields(`.c .cc .cpp .cxx .c++ .cp .cppm .ixx .h .hh .hpp .hxx .h++ .inc .inl .ipp .tcc .tpp .txx .icc .def
	.hip .cu .cuh .cl .clh .clcpp .sycl .s .asm .ll .mlir .ttir .ttgir .llir .ptx .amdgcn
	.py .jl .rs .zig .mojo .chpl .d .f .for .f77 .f90 .f95 .f03 .f08 .fpp .cuf`)

// IsSourceName reports whether a path is named like a source file.
func IsSourceName(file string) bool {
	extension := strings.ToLower(path.Ext(file))
	return slices.Contains(sourceExtensions, extension) || extension == "" && strings.Contains(path.Clean(file), "/include/")
}

// Source finds and reads a file that a Place names: in the code object itself, under
// the sysroot, as written, or by any end of its path in the search path. It prefers
// a copy that matches the compiler's checksum, and warns if there is only another.
func (t *Table) Source(file string) (*Source, error) { return t.SourceFrom(file, nil) }

// SourceFrom is Source with paths to try before the others.
func (t *Table) SourceFrom(file string, first []string) (*Source, error) {
	result := t.sources.get(strings.Join(append([]string{file}, first...), "\x00"), func() sourceResult {
		source, err := t.findSource(file, first)
		return sourceResult{source, err}
	})
	return result.source, result.err
}

func (t *Table) findSource(file string, first []string) (*Source, error) {
	compiled := t.compiledFile(file)
	// The compiler marks a file that it did not embed with a lone line ending.
	if text, _, _ := strings.Cut(compiled.text, "\x00"); strings.TrimSpace(text) != "" {
		return &Source{Path: file, Lines: splitLines(text), Embedded: true}, nil
	}
	if !IsSourceName(file) {
		return nil, fmt.Errorf("%s is not named like a source file, so it is not shown", file)
	}
	var changed *Source
	var problem error
	for _, candidate := range slices.Concat(first, t.sourceCandidates(file)) {
		data, err := safefile.ReadFile(candidate, MaxSourceSize)
		text := decodeText(data)
		if err == nil && strings.Contains(text, "\x00") {
			err = errors.New(candidate + " is not text")
		}
		switch {
		case err == nil && compiled.matches(data, text):
			return &Source{Path: candidate, Lines: splitLines(text)}, nil
		case err == nil && changed == nil:
			changed = &Source{Path: candidate, Lines: splitLines(text), Changed: true}
		case err != nil && problem == nil && !isAbsent(err):
			problem = err
		}
	}
	switch {
	case changed != nil:
		t.warn("%s has been edited since it was compiled, so the lines shown may not be those that ran", changed.Path)
		return changed, nil
	case problem != nil:
		return nil, problem
	}
	return nil, fmt.Errorf("%s was not found; give its folder with --search-path", file)
}

// compiledFile returns what the line tables of the objects in use say about a file.
func (t *Table) compiledFile(file string) sourceFile {
	for _, o := range t.Used() {
		if debug := o.debug(); debug != nil {
			if f, ok := debug.files.Load(file); ok {
				return f.(sourceFile)
			}
		}
	}
	return sourceFile{}
}

func (t *Table) sourceCandidates(file string) (paths []string) {
	if t.options.Sysroot != "" {
		paths = append(paths, under(t.options.Sysroot, file))
	}
	paths = append(paths, filepath.Clean(file))
	for tail, more := path.Clean("/" + file)[1:], true; more; _, tail, more = strings.Cut(tail, "/") {
		for _, dir := range t.options.SearchPath {
			paths = append(paths, under(dir, tail))
		}
	}
	return paths
}

// matches allows for a copy whose encoding or line endings are not the compiled file's.
func (f sourceFile) matches(data []byte, text string) bool {
	if f.checksum == [md5.Size]byte{} || md5.Sum(data) == f.checksum {
		return true
	}
	for _, mark := range []string{"", byteOrderMark} {
		for _, ending := range []string{"\n", "\r\n"} {
			if md5.Sum([]byte(mark+strings.ReplaceAll(text, "\n", ending))) == f.checksum {
				return true
			}
		}
	}
	return false
}

const byteOrderMark = "\ufeff"

// decodeText returns a file's text with no byte order mark, and "\n" for each line ending.
func decodeText(data []byte) string {
	text, _ := io.ReadAll(unpack.Text(bufio.NewReader(bytes.NewReader(data)))) // bytes in memory can be read
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text))
}

func splitLines(text string) []string {
	text = strings.ToValidUTF8(strings.ReplaceAll(text, "\r\n", "\n"), "\ufffd")
	return strings.Split(strings.TrimSuffix(text, "\n"), "\n")
}
