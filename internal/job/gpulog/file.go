package gpulog

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"gpudbg/internal/job/flight"
	"gpudbg/internal/store/safefile"
	"gpudbg/internal/store/unpack"
)

// ErrNotText is wrapped by the error for a file that cannot be a log.
var ErrNotText = errors.New("not a text log")

// ScanFile reads the log at path, which may be a pipe. See [ScanStream].
func ScanFile(path string) (*Log, error) {
	if _, err := safefile.Stat(path); err != nil {
		return nil, err
	}
	file, err := os.Open(safefile.Actual(path))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if info.IsDir() {
		return nil, fmt.Errorf("%s is a folder: gpucore triage reads a folder of logs", path)
	}
	log, err := ScanStream(file, info.ModTime())
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return log, nil
}

// ScanStream is Scan for bytes as they are stored: it unpacks them if need be,
// and refuses what is not text. A log that breaks off gives a warning, not an error.
func ScanStream(r io.Reader, modified time.Time) (*Log, error) {
	file := wholeFile(r)
	plain, err := unpack.NewReader(r)
	if err != nil {
		return nil, err
	}
	defer plain.Close()
	buffered := bufio.NewReader(unpack.Text(bufio.NewReader(plain)))
	head, err := buffered.Peek(buffered.Size())
	switch {
	case len(head) == 0 && !errors.Is(err, io.EOF):
		return nil, err
	case bytes.HasPrefix(head, []byte("\x7fELF")):
		return nil, fmt.Errorf("%w: it is an ELF file, and gpucore explain reads dumps", ErrNotText)
	case bytes.HasPrefix(head, []byte("LPKSHHRH")):
		return nil, fmt.Errorf("%w: it is a binary journal, which journalctl --file prints", ErrNotText)
	case unpack.IsArchive(head):
		return nil, fmt.Errorf("%w: it is an archive, which is opened only if the command line names it", ErrNotText)
	case flight.Recognise(head):
		return nil, fmt.Errorf("%w: it is a flight recorder's dump, and gpucore triage reads a folder of those", ErrNotText)
	case !looksLikeText(head):
		return nil, ErrNotText
	}
	var rest io.Reader = buffered
	if err != nil {
		rest = io.MultiReader(bytes.NewReader(head), failedReader{err})
	} else if file != nil && startsWith(file, head) {
		// It needed neither unpacking nor decoding.
		rest = file
	}
	log, err := Scan(rest, Options{Modified: modified})
	if err != nil {
		log.Warnings = append(log.Warnings, fmt.Sprintf("the log breaks off after line %d: %v", log.Lines, err))
	}
	return log, nil
}

// wholeFile returns all of r if it is a large file of which nothing has been read.
func wholeFile(r io.Reader) *io.SectionReader {
	if file, ok := r.(*os.File); ok {
		at, err := file.Seek(0, io.SeekCurrent)
		if info, statErr := file.Stat(); err == nil && statErr == nil && at == 0 && info.Size() >= worthSurveying {
			return io.NewSectionReader(file, 0, info.Size())
		}
	}
	return nil
}

func startsWith(file io.ReaderAt, head []byte) bool {
	start := make([]byte, len(head))
	_, err := file.ReadAt(start, 0)
	return err == nil && bytes.Equal(start, head)
}

type failedReader struct{ err error }

func (r failedReader) Read([]byte) (int, error) { return 0, r.err }
