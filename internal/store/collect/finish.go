package collect

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gpudbg/coredump"
	"gpudbg/internal/base/terminal"
	"gpudbg/internal/host/stacks"
	"gpudbg/internal/store/safefile"
	"gpudbg/internal/store/shrink"
)

// claim returns the files of a whole dump, the GPU's first, or nil if the mate has
// not come or another collector has taken the pair. Each collector names its file
// before it looks, so of two that arrive together at least one sees the other.
func claim(received *coredump.Info, dir string) (halves []string, release func()) {
	halves = []string{received.Path}
	if received.Kind != coredump.SelfContained {
		mates := received.Mates(waitingWith(received, dir))
		if len(mates) != 1 {
			return nil, nil
		}
		if halves = append(halves, mates[0].Path); received.Kind == coredump.HostCore {
			halves[0], halves[1] = halves[1], halves[0]
		}
	}
	held, err := tryLock(halves[0])
	if err != nil {
		return nil, nil
	}
	if _, err := os.Stat(halves[0]); err != nil {
		held.Close()
		return nil, nil
	}
	return halves, func() { held.Close() }
}

// waitingWith lists the other waiting halves that are not known to be of another process.
func waitingWith(received *coredump.Info, dir string) (others []*coredump.Info) {
	entries, _ := os.ReadDir(filepath.Join(dir, waitingDir)) // whatever can be listed is tried
	ours := parseHalfName(received.Path)
	for _, entry := range entries {
		theirs := parseHalfName(entry.Name())
		if strings.HasPrefix(entry.Name(), ".") || theirs.prefix == ours.prefix || ours.pid.Known && theirs.pid.Known && ours.pid != theirs.pid {
			continue
		}
		if info, err := coredump.Identify(filepath.Join(dir, waitingDir, entry.Name())); err == nil {
			others = append(others, info)
		}
	}
	return others
}

// finish writes the dump, and only then removes its halves.
func finish(halves []string, quota *quota, options Options, result *Result) error {
	dump, err := coredump.Open(halves, coredump.Options{Alone: true})
	if err != nil {
		return err
	}
	defer dump.Close()
	shrink.CompleteOrigin(dump)
	stacks.Complete(dump, options.Shrink.Symbols.Sysroot)
	origin := &dump.Origin
	origin.Host = cmp.Or(origin.Host, options.Host)
	for _, half := range halves {
		origin.Rank = cmp.Or(origin.Rank, parseHalfName(half).rank)
	}
	plan, err := shrink.PrepareDump(dump, options.Shrink)
	if err != nil {
		return err
	}
	room, err := quota.open()
	if err != nil {
		return err
	}
	defer room.close()
	if !room.grow(plan.Size(), finishedShare) {
		return fmt.Errorf("the dump needs %s, and %w", terminal.Size(plan.Size()), quota.full())
	}
	for err = fs.ErrExist; errors.Is(err, fs.ErrExist); {
		result.Path = shrink.FreePath(options.Dir, shrink.FileName(*origin))
		err = plan.WriteFile(result.Path, safefile.WriteOptions{}, nil)
	}
	if err != nil {
		return err
	}
	result.Waiting, result.Summary = false, plan.Verdict.Summary
	for _, warning := range slices.Concat(dump.Snapshot.Warnings, plan.Verdict.Warnings, plan.Warnings()) {
		if !slices.Contains(result.Warnings, warning) {
			result.Warnings = append(result.Warnings, warning)
		}
	}
	for _, half := range halves {
		os.Remove(half)
	}
	return giveTo(options.Owner, result.Path)
}
