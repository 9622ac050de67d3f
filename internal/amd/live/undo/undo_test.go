package undo

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"gpudbg/internal/amd/live/kfd"
	"gpudbg/internal/dev/testenv"
	"gpudbg/internal/host/procfs"
	"gpudbg/wave"
)

func sample(t testing.TB) []byte { return testenv.ReadFile(t, "testdata/version-1.json") }

func TestVersion1Opens(t *testing.T) {
	got, err := parse(sample(t))
	want := &Record{
		Version: 1, Controlled: true, HaltedLaunches: true,
		Process:   procfs.Identity{PID: 4711, Started: 123456, Namespace: 4026531836},
		Debugger:  procfs.Identity{PID: 4700, Started: 123400, Namespace: 4026531836},
		Owed:      []Owed{{kfd.DeviceMemoryViolation, 53902, 0}, {kfd.WaveMemoryViolation, 53902, 2}},
		Patches:   []Patch{{0x7f0000001a00, []byte{0, 0, 0x80, 0xbf}, []byte{1, 0, 0x92, 0xbf}}},
		Displaced: []Displaced{{0x7f0000001a00, wave.RangeOf(0x7f1000000038, 4)}},
	}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("it reads as %+v, %v", got, err)
	}
	for pc, home := range map[wave.Address]wave.Address{0x7f1000000038: 0x7f0000001a00, 0x7f100000003c: 0x7f0000001a04, 0x1000: 0x1000} {
		if got.Home(pc) != home {
			t.Errorf("the home of %v is %v, want %v", pc, got.Home(pc), home)
		}
	}
}

// stored saves a record for this process in a new folder, and returns the file's path.
func stored(t *testing.T) (*Record, string) {
	t.Setenv(DirVariable, filepath.Join(t.TempDir(), "state"))
	record, _ := parse(sample(t))
	var err error
	if record.Process, err = procfs.Self().Identity(); err == nil {
		err = record.Save()
	}
	if err != nil {
		t.Fatal(err)
	}
	return record, filepath.Join(Dir(), nameOf(record.Process))
}

func TestSaveLoadRemove(t *testing.T) {
	record, path := stored(t)
	if got, err := Load(record.Process); err != nil || !reflect.DeepEqual(got, record) {
		t.Errorf("it loads as %+v, %v", got, err)
	}
	for _, name := range []string{path, Dir()} {
		if info, err := os.Stat(name); err != nil || info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s is open to others: %v", name, err)
		}
	}
	earlier := *record
	earlier.Process.Started--
	if got, err := Load(earlier.Process); got != nil || err != nil {
		t.Errorf("an earlier process with the same id has %+v, %v", got, err)
	}
	if err := earlier.Save(); err != nil {
		t.Fatal(err)
	}
	record.Remove()
	if left, _ := os.ReadDir(Dir()); len(left) > 0 {
		t.Errorf("left: %v", left)
	}
}

func TestUntrustedRecordsAreRefused(t *testing.T) {
	const nobody = 65534
	replace := func(old, changed string) func(string) error {
		return func(path string) error {
			text, err := os.ReadFile(path)
			return errors.Join(err, os.WriteFile(path, bytes.Replace(text, []byte(old), []byte(changed), 1), 0o600))
		}
	}
	linkTo := func(path string) error {
		return errors.Join(os.Rename(path, path+".real"), os.Symlink(filepath.Base(path)+".real", path))
	}
	for name, c := range map[string]struct {
		spoil func(path string) error
		want  string
	}{
		"open folder":      {func(path string) error { return os.Chmod(filepath.Dir(path), 0o777) }, "only this user"},
		"open file":        {func(path string) error { return os.Chmod(path, 0o666) }, "only this user"},
		"another's folder": {func(path string) error { return os.Chown(filepath.Dir(path), nobody, nobody) }, "only this user"},
		"another's file":   {func(path string) error { return os.Chown(path, nobody, nobody) }, "only this user"},
		"linked folder":    {func(path string) error { return linkTo(filepath.Dir(path)) }, "only this user"},
		"linked file":      {linkTo, "only this user"},
		"later version":    {replace(`"version":1`, `"version":2`), "has version 2"},
		"other process":    {replace(`"started":`, `"started":1`), "another process"},
		"damaged":          {replace(`}`, ``), "damaged"},
	} {
		t.Run(name, func(t *testing.T) {
			record, path := stored(t)
			if err := c.spoil(path); errors.Is(err, os.ErrPermission) {
				testenv.Missing(t, "root, to give a file away")
			} else if err != nil {
				t.Fatal(err)
			}
			if got, err := Load(record.Process); got != nil || err == nil || !strings.Contains(err.Error(), c.want) {
				t.Errorf("it loads as %+v, %v", got, err)
			}
			if err := record.Save(); strings.HasSuffix(name, "folder") && err == nil {
				t.Error("a record is saved there")
			}
		})
	}
}

func FuzzParse(f *testing.F) {
	f.Add(sample(f))
	f.Fuzz(func(t *testing.T, data []byte) {
		if record, err := parse(data); err == nil && record.Version != version {
			t.Errorf("version %d is accepted", record.Version)
		}
	})
}
