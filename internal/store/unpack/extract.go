package unpack

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
	"syscall"
	"time"

	"gpudbg/internal/base/terminal"
	"gpudbg/internal/store/sparse"
)

// The limits of an archive. A job of 10,000 ranks stays within them with a folder of 20 files for each.
const (
	// maxMembers also counts each step down into a folder, as a name can imply many.
	maxMembers = 1 << 18
	maxDepth   = 64
)

// refusal is an error that makes a whole archive unusable, as opposed to damage in it.
type refusal struct{ error }

var errTooManyMembers = refusal{fmt.Errorf("holds more than the limit of %s files", terminal.Number(maxMembers))}

func isRefusal(err error) bool {
	_, is := errors.AsType[refusal](err)
	return is
}

// extraction writes one archive's files. Nothing leaves root, as no symbolic link is made.
type extraction struct {
	root    *os.Root
	buffer  []byte
	members int
	size    int64
	// folder is that of the last file. Most often the next one's is the same, or near it.
	folder       string
	skipped      int
	firstSkipped string
}

func newExtraction(root *os.Root) *extraction {
	return &extraction{root: root, buffer: make([]byte, 1<<20), folder: "."}
}

func inside(name string) string { return path.Clean("/" + name)[1:] }

// save returns a refusal, or else the damage that it met in the member's data.
func (e *extraction) save(member member) error {
	name := inside(member.name)
	switch e.members++; {
	case e.members > maxMembers:
		return errTooManyMembers
	case strings.Count(name, "/") > maxDepth:
		return refusal{fmt.Errorf("nests folders deeper than the limit of %d", maxDepth)}
	case member.IsDir():
		return nil
	case member.Size() < 0 || member.Size() > MaxSize-e.size: // tar and zip give no more than they claim
		return refusal{errTooLarge}
	}
	file, err := e.create(name, member)
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		return refusal{tempError(err)}
	} else if err != nil {
		if e.skipped++; e.skipped == 1 {
			e.firstSkipped = fmt.Sprintf("%.200s", member.name)
		}
	}
	if file == nil {
		return nil
	}
	defer file.Close()
	packed, err := member.open()
	if err != nil {
		return err
	}
	defer packed.Close()
	out := &memberWriter{Writer: sparse.NewWriter(file), buffer: e.buffer}
	n, damage := io.Copy(out, packed)
	if err := cmp.Or(out.failure, out.Finish()); err != nil {
		return refusal{tempError(err)}
	}
	e.size += n
	// A log's lines without a year go by the time of their file.
	_ = e.root.Chtimes(name, time.Time{}, member.ModTime())
	return damage
}

// memberWriter keeps its own failure apart from damage in what it reads.
type memberWriter struct {
	*sparse.Writer
	buffer  []byte
	failure error
}

func (w *memberWriter) ReadFrom(r io.Reader) (total int64, err error) {
	for err == nil {
		var n int
		n, err = ReadSome(r, w.buffer)
		if _, w.failure = w.Write(w.buffer[:n]); w.failure != nil {
			return total, w.failure
		}
		total += int64(n)
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return total, err
}

// Seek is how a sparse member passes a hole.
func (w *memberWriter) Seek(hole int64, _ int) (int64, error) { return 0, w.WriteZeros(hole) }

// create returns a file to fill, or nil for a hard link. As in tar, a later member replaces an earlier.
func (e *extraction) create(name string, member member) (*os.File, error) {
	if !member.Mode().IsRegular() {
		return nil, fs.ErrInvalid
	}
	if err := e.makeFolder(path.Dir(name)); err != nil {
		return nil, err
	}
	if member.link != "" && inside(member.link) == name {
		return nil, nil
	}
	_ = e.root.Remove(name) // usually there is none
	if member.link != "" {
		return nil, e.root.Link(inside(member.link), name)
	}
	return e.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
}

func (e *extraction) makeFolder(folder string) error {
	if folder == e.folder {
		return nil
	}
	for above := folder; above != "." && !strings.HasPrefix(e.folder+"/", above+"/"); above = path.Dir(above) {
		e.members++
	}
	err := e.root.MkdirAll(folder, 0o700)
	if err == nil {
		e.folder = folder
	}
	return err
}
