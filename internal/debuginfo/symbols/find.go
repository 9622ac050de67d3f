package symbols

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"syscall"

	"gpudbg/internal/base/elfread"
	"gpudbg/internal/store/safefile"
	"gpudbg/internal/store/unpack"
)

// maxPackedOffset bounds how much of a compressed library is unpacked to reach an object.
const maxPackedOffset = 8 << 30

var errRebuilt = errors.New("not the build that was running: its GPU code differs from the loaded code")

var errReused = errors.New("the process has used its memory for something else since loading it")

// find returns the whole file: the dump's own copy, or the first on disk that matches the loaded code.
func (o *Object) find() (*objectState, error) {
	var problem error
	if o.Image != nil {
		c, err := o.readImage()
		state := &objectState{contents: c, origin: FromImage}
		if err == nil {
			err = o.verifyInMemory(state)
		}
		if err == nil {
			return state, nil
		}
		problem = fmt.Errorf("code object %s: %w", o.Name(), err)
	}
	for _, candidate := range o.candidates() {
		state, err := o.tryFile(candidate)
		if err == nil {
			return state, nil
		}
		if problem == nil && !isAbsent(err) {
			problem = err
		}
	}
	switch {
	case problem != nil:
		return nil, problem
	case o.Path == "":
		return nil, fmt.Errorf("code object %s is not in this dump", o.URI)
	}
	return nil, fmt.Errorf("%s was not found", o.Path)
}

func isAbsent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

func (o *Object) readImage() (*contents, error) {
	if _, err := readLayout(o.Image, false); err != nil {
		return nil, err
	}
	if c := readLoadedParts(o.Image); c != nil {
		return c, nil
	}
	data, err := readStream(io.NewSectionReader(o.Image, 0, MaxObjectSize), uint64(o.Image.Size()))
	if err != nil {
		return nil, err
	}
	return o.table.options.Cache.parse(data, fileKey{})
}

// candidates lists where the file may be, the places that the user named first.
func (o *Object) candidates() (paths []string) {
	if o.Path == "" {
		return nil
	}
	add := func(name string) {
		if !slices.Contains(paths, name) {
			paths = append(paths, name)
			for _, ending := range unpack.Endings {
				paths = append(paths, name+ending)
			}
		}
	}
	if root := o.table.options.Sysroot; root != "" {
		add(under(root, o.Path))
	}
	for _, dir := range slices.Concat(o.table.options.SearchPath, o.table.options.Beside) {
		add(under(dir, path.Base(o.Path)))
	}
	add(filepath.Clean(o.Path))
	return paths
}

// under joins an untrusted path to a folder, which ".." cannot leave.
func under(dir, name string) string { return filepath.Join(dir, path.Clean("/"+name)) }

func (o *Object) tryFile(name string) (*objectState, error) {
	file, size, err := safefile.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	cache, key := o.table.options.Cache, fileKey{name, info.ModTime().UnixNano(), size, o.Offset, o.Size}
	c := cache.lookup(key)
	if c == nil {
		data, err := readPart(io.NewSectionReader(file, 0, size), o.Offset, o.Size)
		if err == nil {
			c, err = cache.parse(data, key)
		}
		if errors.Is(err, errNotCodeObject) || errors.Is(err, elfread.ErrCutOff) {
			return nil, fmt.Errorf("%s: not the build that was running: it has no whole GPU code object at offset %d", name, o.Offset)
		} else if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
	}
	state := &objectState{contents: c, origin: FromFile, path: name}
	return state, o.verify(state)
}

// readPart reads a code object from a file that may be compressed. Size 0 means up to the end.
func readPart(file *io.SectionReader, offset, size int64) ([]byte, error) {
	if offset < 0 || size < 0 {
		return nil, errNotCodeObject
	}
	if unpack.IsPacked(file) {
		return readPackedPart(file, offset, size)
	}
	if size == file.Size() { // the object alone, taken out of its program
		offset = 0
	}
	if size == 0 {
		size = max(file.Size()-offset, 0)
	}
	part := io.NewSectionReader(file, offset, size)
	if _, err := readLayout(part, false); err != nil {
		return nil, err
	}
	return readStream(part, uint64(size))
}

func readPackedPart(file io.Reader, offset, size int64) ([]byte, error) {
	if offset > maxPackedOffset {
		return nil, errors.New("too large to read while it is compressed")
	}
	r, err := unpack.NewReader(file)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	if _, err := io.CopyN(io.Discard, r, offset); errors.Is(err, io.EOF) {
		return nil, elfread.ErrCutOff
	} else if err != nil {
		return nil, err
	}
	if size != 0 {
		return readStream(r, uint64(size))
	}
	data, err := readStream(r, MaxObjectSize)
	if errors.Is(err, elfread.ErrCutOff) {
		return slices.Clone(data), nil // without the spare capacity
	}
	return data, err
}
