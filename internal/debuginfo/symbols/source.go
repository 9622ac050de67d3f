package symbols

import (
	"bufio"
	"bytes"
	"cmp"
	"crypto/md5"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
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
	// Changed is true if its checksum or size shows that it has been edited since.
	Changed bool
	// Embedded is true if the text is from the code object, and Path only its name.
	Embedded bool

	name     string
	checksum [md5.Size]byte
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
//
// A stranger's dump can name any file of the reader's. So outside the folders that the user
// has chosen, a file is given only if the dump shows that its maker had that very file.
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
	if sum, _ := hex.DecodeString(t.options.Checksums[file]); len(sum) == md5.Size && !compiled.hasChecksum() {
		compiled.checksum = [md5.Size]byte(sum)
	}
	if t.options.Live && strings.HasSuffix(file, ".py") {
		compiled.size = 0 // Triton's cache keeps a kernel, with its file's old size, while the rest of the file changes.
	}
	var changed *Source
	var problem error
	var withheld string
	for _, candidate := range t.sourceCandidates(file, first) {
		data, err := safefile.ReadFile(candidate.path, MaxSourceSize)
		text := decodeText(data)
		if err == nil && strings.Contains(text, "\x00") {
			err = errors.New(candidate.path + " is not text")
		}
		if err != nil {
			if problem == nil && !isAbsent(err) {
				problem = err
			}
			continue
		}
		source := &Source{Path: candidate.path, Lines: splitLines(text), Changed: !compiled.matches(data, text), name: file, checksum: md5.Sum(data)}
		switch {
		case !candidate.chosen && (source.Changed || !compiled.identifies(candidate.path)):
			withheld = cmp.Or(withheld, candidate.path)
		case !source.Changed:
			return source, nil
		case changed == nil:
			changed = source
		}
	}
	switch {
	case changed != nil:
		t.warn("%s has been edited since it was compiled or dumped, so its lines may not be those that ran", changed.Path)
		return changed, nil
	case withheld != "":
		problem = fmt.Errorf("sources in %s are not shown, as the dump does not prove that they are the ones that ran; if you trust it, give that folder with --search-path", filepath.Dir(withheld))
		t.warn("%v", problem)
	}
	return nil, cmp.Or(problem, fmt.Errorf("%s was not found; give its folder with --search-path", file))
}

// Checksums returns those of [Options] and of the sources that have been given, for a dump to keep.
func (t *Table) Checksums() map[string]string {
	sums := map[string]string{}
	maps.Copy(sums, t.options.Checksums)
	t.sources.mu.RLock()
	defer t.sources.mu.RUnlock()
	for _, result := range t.sources.answers {
		if s := result.source; s != nil && !s.Changed && !s.Embedded {
			sums[s.name] = hex.EncodeToString(s.checksum[:])
		}
	}
	return sums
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

// sourceCandidate is where a source may be. It is chosen if the user has named its folder, or put the dump beside it.
type sourceCandidate struct {
	path   string
	chosen bool
}

func (t *Table) sourceCandidates(file string, first []string) (candidates []sourceCandidate) {
	add := func(path string, chosen bool) {
		candidates = append(candidates, sourceCandidate{path, chosen || t.options.Live})
	}
	for _, name := range first {
		add(name, true)
	}
	if t.options.Sysroot != "" {
		add(under(t.options.Sysroot, file), true)
	}
	add(filepath.Clean(file), false)
	for tail, more := path.Clean("/" + file)[1:], true; more; _, tail, more = strings.Cut(tail, "/") {
		for _, dir := range t.options.SearchPath {
			add(under(dir, tail), true)
		}
		for _, dir := range t.options.Beside {
			// A dump may lie in a home folder, or have come with a link. What shares its archive is its maker's.
			name := under(dir, tail)
			_, notLink := os.Readlink(name)
			add(name, safefile.Actual(name) != name || !strings.Contains(tail, "/") && notLink != nil)
		}
	}
	return candidates
}

func (f sourceFile) hasChecksum() bool { return f.checksum != [md5.Size]byte{} }

// identifies reports whether it is too much to guess that a file matches.
func (f sourceFile) identifies(name string) bool {
	info, err := safefile.Stat(name)
	return f.hasChecksum() || err == nil && f.modified != 0 && uint64(info.ModTime().Unix()) == f.modified && uint64(info.Size()) == f.size
}

// matches allows for a copy whose encoding or line endings are not the compiled file's.
func (f sourceFile) matches(data []byte, text string) bool {
	is := func(data []byte) bool {
		if f.hasChecksum() {
			return md5.Sum(data) == f.checksum
		}
		return f.size == 0 || f.size == uint64(len(data))
	}
	if is(data) {
		return true
	}
	for _, mark := range []string{"", byteOrderMark} {
		for _, ending := range []string{"\n", "\r\n"} {
			if is([]byte(mark + strings.ReplaceAll(text, "\n", ending))) {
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
