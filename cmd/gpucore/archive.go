package main

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"gpudbg/coredump"
	"gpudbg/internal/base/cli"
	"gpudbg/internal/base/terminal"
	"gpudbg/internal/job/gpulog"
	"gpudbg/internal/job/triage"
	"gpudbg/internal/store/safefile"
	"gpudbg/internal/store/unpack"
)

// opened holds the archives that the command line names, until the program ends.
var opened unpack.Archives

// openArchives lets the paths be archives, or lead into them.
func openArchives(paths ...string) error {
	progress := terminal.NewProgress(os.Stderr)
	opened.Progress = func(path string, done, total int64) { progress.Bytes("unpacking "+filepath.Base(path), done, total) }
	err := opened.Open(paths...)
	progress.Clear()
	cli.Warn(os.Stderr, opened.Warnings...)
	opened.Warnings = nil
	return err
}

// membersOf lists the files in an open archive. It reports false for any other path.
func membersOf(path string) (members []string, isArchive bool) {
	if safefile.Actual(path) == path || !safefile.IsFolder(path) {
		return nil, false
	}
	// They have just been written, so they can be listed.
	_ = fs.WalkDir(os.DirFS(safefile.Actual(path)), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			members = append(members, filepath.Join(path, name))
		}
		return nil
	})
	return members, true
}

func theOnly(what, archive string, found []string) (string, error) {
	switch len(found) {
	case 0:
		return "", fmt.Errorf("%s holds no %s", archive, what)
	case 1:
		return found[0], nil
	}
	return "", fmt.Errorf("%s holds more than one %s: name one, such as %s, or use `gpucore triage` for all %d", archive, what, found[0], len(found))
}

// dumpIn returns the files of the one dump in an archive, and any other path as it is.
func dumpIn(path string) ([]string, error) {
	members, isArchive := membersOf(path)
	if !isArchive {
		return []string{path}, nil
	}
	var dumps []string
	var cores []*coredump.Info
	for _, member := range members {
		if info, err := coredump.Identify(member); err == nil {
			if cores = append(cores, info); info.Kind != coredump.HostCore {
				dumps = append(dumps, member)
			}
		}
	}
	dump, err := theOnly("GPU dump", path, dumps)
	if err != nil {
		return nil, err
	}
	gpu := cores[slices.IndexFunc(cores, func(info *coredump.Info) bool { return info.Path == dump })]
	if mates := gpu.Mates(cores); len(mates) == 1 {
		return []string{dump, mates[0].Path}, nil
	}
	return []string{dump}, nil
}

// readLog reads a log. Of an archive it reads the one log that tells of a failure, if any does.
func readLog(path string) (*gpulog.Log, error) {
	if err := openArchives(path); err != nil {
		return nil, err
	}
	members, isArchive := membersOf(path)
	if !isArchive {
		return gpulog.ScanFile(path)
	}
	var telling []string
	var chosen *gpulog.Log
	for _, member := range members {
		if log, err := gpulog.ScanFile(member); err == nil && triage.OfLog(log, member).Verdict != nil {
			chosen, telling = log, append(telling, member)
		} else if err == nil && len(telling) == 0 && (chosen == nil || !log.Empty()) {
			chosen = log
		}
	}
	if chosen != nil && len(telling) == 0 {
		return chosen, nil
	}
	_, err := theOnly("log of a failure", path, telling)
	return chosen, err
}
