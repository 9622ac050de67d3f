// Package collect receives cores from a pipe, as the ROCm runtime and Linux send
// them, and turns the two halves of a process into one small dump, within a disk
// quota. Several collectors may share a folder; they agree through file locks.
package collect

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"gpudbg/coredump"
	"gpudbg/internal/store/shrink"
	"gpudbg/wave"
)

// waitingDir, inside the folder, holds halves whose mate has not come. They are ordinary cores.
const waitingDir = "unpaired"

// gpuPrefix starts the name of a waiting GPU core, as it does the runtime's own.
const gpuPrefix = "gpucore"

// Options says where dumps go, and what is known of the process.
type Options struct {
	Dir string
	// Quota bounds the disk space of all files in Dir.
	Quota  int64
	Shrink shrink.Options
	Host   string
	// PID tells forked workers apart, whose addresses are the same.
	PID, Rank wave.Optional[int]
	// Owner gets the files, as the kernel runs its handler as root.
	Owner wave.Optional[int]
}

// Result says what became of a stream.
type Result struct {
	Path string
	// Waiting is true if Path is half a dump, kept until its mate comes.
	Waiting bool
	// Summary is the verdict on a finished dump.
	Summary  string
	Warnings []string
}

// Run reads one core. It closes the stream as soon as that is copied, which lets
// the dying process go, and only then looks for the mate.
func Run(stream io.ReadCloser, options Options) (*Result, error) {
	result := new(Result)
	if err := prepare(options.Dir); err != nil {
		return nil, err
	}
	quota := &quota{dir: options.Dir, limit: options.Quota, warnings: &result.Warnings}
	received, err := receive(stream, quota, options)
	stream.Close()
	if err != nil {
		return nil, err
	}
	result.Path, result.Waiting = received.Path, true
	halves, release := claim(received, options.Dir)
	if halves == nil {
		return result, nil
	}
	defer release()
	if err := finish(halves, quota, options, result); err != nil {
		return nil, fmt.Errorf("%w; kept %s", err, strings.Join(halves, " and "))
	}
	return result, nil
}

// receive spools the stream, and names the file once it is whole.
func receive(stream io.Reader, quota *quota, options Options) (*coredump.Info, error) {
	room, err := quota.open()
	if err != nil {
		return nil, err
	}
	defer room.close()
	f, err := os.OpenFile(room.draftPath(), os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	if err := spool(f, stream, room); err != nil {
		return nil, fmt.Errorf("standard input: %w", err)
	}
	info, err := coredump.Identify(f.Name())
	if err != nil {
		// A newer program may read what this one cannot.
		kept := filepath.Join(options.Dir, waitingDir, halfName{prefix: "unreadable"}.String())
		return nil, cmp.Or(room.publish(kept), fmt.Errorf("kept %s: %s", kept, strings.TrimPrefix(err.Error(), f.Name()+": ")))
	}
	name := halfName{prefix: "core", pid: cmp.Or(info.Origin.PID, options.PID), rank: options.Rank}
	if info.Kind == coredump.GPUCore {
		name.prefix = gpuPrefix
	}
	info.Path = filepath.Join(options.Dir, waitingDir, name.String())
	return info, cmp.Or(giveTo(options.Owner, f.Name()), room.publish(info.Path))
}

// halfName keeps in a waiting file's name what the file itself does not hold.
type halfName struct {
	prefix    string
	pid, rank wave.Optional[int]
}

func (n halfName) String() string {
	const uniqueLetters = 8
	return fmt.Sprintf("%s.%v.rank-%v.%s", n.prefix, n.pid, n.rank, strings.ToLower(rand.Text()[:uniqueLetters]))
}

func parseHalfName(path string) (name halfName) {
	number := func(text string) wave.Optional[int] {
		n, err := strconv.Atoi(text)
		return wave.Optional[int]{Value: n, Known: err == nil}
	}
	if parts := strings.Split(filepath.Base(path), "."); len(parts) == 4 {
		name = halfName{parts[0], number(parts[1]), number(strings.TrimPrefix(parts[2], "rank-"))}
	}
	return name
}

func giveTo(owner wave.Optional[int], path string) error {
	if !owner.Known {
		return nil
	}
	return os.Lchown(path, owner.Value, -1)
}
