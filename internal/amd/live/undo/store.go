package undo

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"gpudbg/internal/host/procfs"
)

// DirVariable names the environment variable that chooses another folder for the records.
const DirVariable = "GPUDBG_STATE_DIR"

// Dir returns this user's folder of records. It follows neither TMPDIR nor
// XDG_RUNTIME_DIR, which differ between a batch job and the login that rescues it.
func Dir() string {
	if dir := os.Getenv(DirVariable); dir != "" {
		return filepath.Clean(dir)
	}
	return fmt.Sprintf("/tmp/gpudbg-%d", os.Geteuid())
}

// openDir makes sure that nobody else can have planted a record, or can read one:
// a record makes its reader write into a process.
func openDir() (*os.Root, error) {
	dir := Dir()
	if err := os.Mkdir(dir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, fmt.Errorf("%w: set %s to a private folder", err, DirVariable)
	}
	unsafeDir := fmt.Errorf("%s is not a folder that only this user can use: remove it, or set %s to one", dir, DirVariable)
	named, err := os.Lstat(dir)
	if err != nil || !named.IsDir() || !private(named) {
		return nil, unsafeDir
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	if opened, err := root.Stat("."); err != nil || !os.SameFile(named, opened) {
		_ = root.Close()
		return nil, unsafeDir
	}
	return root, nil
}

func private(info fs.FileInfo) bool {
	stat, ok := info.Sys().(*syscall.Stat_t)
	return ok && int(stat.Uid) == os.Geteuid() && info.Mode().Perm()&0o077 == 0
}

const namePattern = "undo.%d.%d.%d.json"

func nameOf(process procfs.Identity) string {
	return fmt.Sprintf(namePattern, process.Namespace, process.PID, process.Started)
}

// Load returns the record for a process, or nil if there is none.
func Load(process procfs.Identity) (*Record, error) {
	root, err := openDir()
	if err != nil {
		return nil, err
	}
	defer root.Close()
	record, err := read(root, nameOf(process))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil
	case err == nil && record.Process != process:
		err = errors.New("it is for another process: remove it")
	case err == nil:
		return record, nil
	}
	return nil, fmt.Errorf("cannot use the undo record %s: %w", filepath.Join(Dir(), nameOf(process)), err)
}

func read(root *os.Root, name string) (*Record, error) {
	info, err := root.Lstat(name)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() || !private(info) {
		return nil, errors.New("it is not a file that only this user can use: remove it")
	}
	data, err := root.ReadFile(name)
	if err != nil {
		return nil, err
	}
	return parse(data)
}

// Save replaces the stored record in one step. It does not wait for the disk: a
// crash of the machine takes the process with it.
func (r *Record) Save() error {
	r.Version = version
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	root, err := openDir()
	if err == nil {
		defer root.Close()
		name := nameOf(r.Process)
		if err = root.WriteFile(name+".new", data, 0o600); err == nil {
			err = root.Rename(name+".new", name)
		}
	}
	if err != nil {
		return fmt.Errorf("cannot keep an undo record: %w", err)
	}
	return nil
}

// Remove deletes the stored record, and those that killed debuggers left for
// processes that have since ended. One that stays behind does no harm.
func (r *Record) Remove() {
	root, err := openDir()
	if err != nil {
		return
	}
	defer root.Close()
	_ = root.Remove(nameOf(r.Process))
	entries, _ := fs.ReadDir(root.FS(), ".")
	for _, entry := range entries {
		var id procfs.Identity
		_, err := fmt.Sscanf(entry.Name(), namePattern, &id.Namespace, &id.PID, &id.Started)
		if err == nil && id.Namespace == r.Process.Namespace && !id.Alive() {
			_ = root.Remove(entry.Name())
		}
	}
}
