package unpack

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"gpudbg/internal/dev/testarchive"
)

func FuzzArchive(f *testing.F) {
	files := []testarchive.File{{Name: "job/a.log", Text: "one\n"}, {Name: "../../up", Text: "two\n"}, {Name: "/job/b", Link: "job/a.log"}}
	f.Add(testarchive.Tar(files))
	f.Add(testarchive.Zip(files))
	f.Fuzz(func(t *testing.T, data []byte) {
		outside := t.TempDir()
		folder := filepath.Join(outside, "a", "b")
		check(t, os.MkdirAll(folder, 0o700))
		root, err := os.OpenRoot(folder)
		check(t, err)
		defer root.Close()
		e := newExtraction(root)
		// A sparse member may rightly take minutes.
		e.size = MaxSize - 1<<24
		if isZip(data) {
			_ = walkZip(bytes.NewReader(data), int64(len(data)), e.save)
		} else {
			_ = walkTar(bytes.NewReader(data), e.save)
		}
		for _, dir := range []string{outside, filepath.Dir(folder)} {
			if entries, _ := os.ReadDir(dir); len(entries) != 1 {
				t.Errorf("%s holds %v", dir, entries)
			}
		}
		_ = fs.WalkDir(root.FS(), ".", func(name string, entry fs.DirEntry, _ error) error {
			if info, err := entry.Info(); err == nil && info.Mode()&^(fs.ModeDir|0o700) != 0 {
				t.Errorf("%s is %v", name, info.Mode())
			}
			return nil
		})
	})
}
