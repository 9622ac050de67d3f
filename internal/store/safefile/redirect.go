package safefile

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// redirects maps the path of an archive to the folder that holds its files.
var redirects = map[string]string{}

// Redirect has what is read at and below a clean path come from dir instead, so
// that results and errors keep the user's names. Call it before any goroutine reads.
func Redirect(path, dir string) { redirects[path] = dir }

// Actual returns where a path's file really is.
func Actual(path string) string {
	if len(redirects) == 0 {
		return path
	}
	clean := filepath.Clean(path)
	for above := clean; above != filepath.Dir(above); above = filepath.Dir(above) {
		if dir, ok := redirects[above]; ok {
			return dir + strings.TrimPrefix(clean, above)
		}
	}
	return path
}

// Stat is [os.Stat] of a path that may be redirected.
func Stat(path string) (fs.FileInfo, error) {
	info, err := os.Stat(Actual(path))
	if err != nil {
		return nil, named(path, err)
	}
	return info, nil
}

// IsFolder reports whether a path leads to a folder, or to an archive that is open.
func IsFolder(path string) bool {
	info, err := Stat(path)
	return err == nil && info.IsDir()
}
