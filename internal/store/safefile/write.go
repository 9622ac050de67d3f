package safefile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// WriteOptions says what a write may replace.
type WriteOptions struct {
	// Replace allows an existing regular file to be replaced.
	Replace bool
	// Inputs are never replaced, under whatever name.
	Inputs []string
}

// Write creates path with mode 0600 and what fill writes. The name appears only
// once the contents are whole and on disk, so a full disk or a kill leaves
// nothing under it. An error for a name that is taken matches [fs.ErrExist].
func Write(path string, options WriteOptions, fill func(*os.File) error) error {
	if err := Check(path, options); err != nil {
		return err
	}
	dir := filepath.Dir(path)
	draft, err := newDraft(dir)
	if err != nil {
		return named(path, err)
	}
	defer draft.discard()
	if err := fill(draft.file); err != nil {
		if pathErr, ok := errors.AsType[*fs.PathError](err); ok && pathErr.Path == draft.file.Name() {
			return named(path, pathErr)
		}
		return err
	}
	if err := draft.file.Sync(); err != nil {
		return named(path, err)
	}
	if err := draft.publish(path, options.Replace); err != nil {
		return named(path, err)
	}
	// Not every file system can sync a folder, and the file itself is safe by now.
	if folder, err := os.Open(dir); err == nil {
		_ = folder.Sync()
		folder.Close()
	}
	return nil
}

// WriteBytes is Write for contents that are at hand.
func WriteBytes(path string, options WriteOptions, data []byte) error {
	return Write(path, options, func(f *os.File) error {
		_, err := f.Write(data)
		return err
	})
}

// Check returns the refusal that Write would, so that it can come before long work.
func Check(path string, options WriteOptions) error {
	if _, err := os.Lstat(path); err != nil {
		if _, err := os.Stat(filepath.Dir(path)); err != nil {
			return named(filepath.Dir(path), err)
		}
		return nil
	}
	if existing, err := os.Stat(path); err == nil {
		for _, input := range options.Inputs {
			if info, err := os.Stat(input); err == nil && os.SameFile(existing, info) {
				return fmt.Errorf("%s: is also an input; choose another name for the output", path)
			}
		}
		if !existing.Mode().IsRegular() {
			return fmt.Errorf("%s: exists and is %w", path, ErrNotRegular)
		}
	}
	if !options.Replace {
		return fmt.Errorf("%s: %w; --force replaces it", path, fs.ErrExist)
	}
	return nil
}

// draft is a file being written. Where the system allows, it has no name until it
// is whole, so that a kill leaves nothing at all.
type draft struct {
	file *os.File
	name string
}

const draftPrefix = ".partial-"

func newDraft(dir string) (*draft, error) {
	if f, err := createUnnamed(dir); err == nil {
		return &draft{file: f}, nil
	}
	f, err := os.CreateTemp(dir, draftPrefix)
	if err != nil {
		return nil, err
	}
	return &draft{f, f.Name()}, nil
}

func (d *draft) publish(path string, replace bool) error {
	if d.name == "" {
		name, err := giveName(d.file, filepath.Dir(path))
		if err != nil {
			return err
		}
		d.name = name
	}
	if !replace {
		// Unlike a rename, a link fails if the name was taken meanwhile. Some file systems have no links.
		if err := os.Link(d.name, path); err == nil || errors.Is(err, fs.ErrExist) {
			return err
		}
		if _, err := os.Lstat(path); err == nil {
			return fs.ErrExist
		}
	}
	return os.Rename(d.name, path)
}

func (d *draft) discard() {
	d.file.Close()
	if d.name != "" {
		os.Remove(d.name)
	}
}

// Scratch returns a private file in dir that disappears when it is closed or the
// process ends. An empty dir means the system's temporary folder.
func Scratch(dir string) (*os.File, error) {
	f, err := os.CreateTemp(dir, draftPrefix)
	if err != nil {
		return nil, err
	}
	os.Remove(f.Name())
	return f, nil
}
