package triage

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gpudbg/internal/store/safefile"
)

// file is one input.
type file struct {
	path string
	// root is the PATH argument under which it was found.
	root string
	// size and modified, in nanoseconds since 1970, are set once the file has been opened.
	size, modified int64
	identity
}

// inner returns the path from the name of its root on, which is the part that may say whose file it is.
func (f *file) inner() string {
	if f.path == f.root {
		return filepath.Join(filepath.Base(filepath.Dir(f.path)), filepath.Base(f.path))
	}
	return strings.TrimPrefix(f.path, filepath.Dir(f.root)+string(filepath.Separator))
}

// walker lists files. It reads each once, however many links lead to it.
type walker struct {
	files      []*file
	unreadable []Unreadable
	// seen holds real paths.
	seen  map[string]bool
	links []file
}

// walk returns the files under the paths, sorted.
func walk(paths []string) ([]*file, []Unreadable) {
	w := &walker{seen: map[string]bool{}}
	roots := make([]string, len(paths))
	for i, path := range paths {
		roots[i] = filepath.Clean(path)
	}
	slices.Sort(roots)
	for _, root := range roots {
		if info, err := safefile.Stat(root); err != nil {
			w.fail(root, err)
		} else if info.IsDir() {
			w.folder(root, realPath(root), root)
		} else {
			w.add(root, realPath(root), root)
		}
	}
	// Links come last, so that a file or folder goes by its own name where it has one here.
	for ; len(w.links) > 0; w.links = w.links[1:] {
		if link := w.links[0]; safefile.IsFolder(link.path) {
			w.folder(link.path, realPath(link.path), link.root)
		} else if holdsPrograms(filepath.Dir(link.path)) {
			w.add(link.path, link.path, link.root) // It may be all that makes its folder known.
		} else {
			w.add(link.path, realPath(link.path), link.root)
		}
	}
	slices.SortFunc(w.files, func(a, b *file) int { return cmp.Compare(a.path, b.path) })
	return w.files, w.unreadable
}

func realPath(path string) string {
	if resolved, err := filepath.EvalSymlinks(safefile.Actual(path)); err == nil {
		path = resolved
	}
	if absolute, err := filepath.Abs(path); err == nil {
		return absolute
	}
	return path
}

func (w *walker) folder(path, resolved, root string) {
	if w.seen[resolved] {
		return
	}
	w.seen[resolved] = true
	entries, err := os.ReadDir(safefile.Actual(path))
	if err != nil {
		w.fail(path, err)
	}
	for _, entry := range entries {
		child, resolvedChild := filepath.Join(path, entry.Name()), filepath.Join(resolved, entry.Name())
		switch {
		case entry.Name() == ".git":
		case entry.IsDir():
			w.folder(child, resolvedChild, root)
		case entry.Type()&fs.ModeSymlink != 0 || safefile.Actual(child) != child:
			w.links = append(w.links, file{path: child, root: root})
		default:
			w.add(child, resolvedChild, root)
		}
	}
}

func (w *walker) add(path, resolved, root string) {
	if !w.seen[resolved] {
		w.seen[resolved] = true
		w.files = append(w.files, &file{path: path, root: root})
	}
}

func (w *walker) fail(path string, err error) {
	w.unreadable = append(w.unreadable, unreadable(path, err))
}

// unreadable gives the reason without the path, which stands beside it.
func unreadable(path string, err error) Unreadable {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok && pathErr.Path == path {
		err = pathErr.Err
	}
	return Unreadable{path, strings.TrimPrefix(err.Error(), path+": ")}
}
