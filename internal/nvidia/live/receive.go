package live

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"os"

	"golang.org/x/sys/unix"

	"gpudbg/coredump"
	"gpudbg/internal/base/elfread"
	"gpudbg/internal/base/terminal"
	"gpudbg/internal/nvidia/cuda"
	"gpudbg/internal/store/safefile"
	"gpudbg/internal/store/sparse"
)

const (
	// inMemory holds the dump of a full GPU without its global memory, so that a verdict needs no disk.
	inMemory  = 1 << 30
	chunkSize = 1 << 20
)

// receive reads the driver's dump into a file without a name. A large one goes into dir, if
// it leaves half of the free space there to the job. Otherwise its start, which is global memory, is dropped.
func receive(stream *bufio.Reader, dir string) (*coredump.Dump, func() error, error) {
	start, _ := stream.Peek(elfread.HeaderSize)
	header, err := elfread.ParseHeader(start)
	if err != nil {
		return nil, nil, fmt.Errorf("what the driver wrote is no dump: %w", err)
	}
	// The index comes last, so its place is all but the size.
	size := min(header.Shoff, math.MaxInt64)
	file := scratchFor(size, dir)
	var dropped uint64
	if file == nil {
		fd, err := unix.MemfdCreate("NVIDIA's dump", unix.MFD_CLOEXEC)
		if err != nil {
			return nil, nil, os.NewSyscallError("memfd_create", err)
		}
		file, dropped = os.NewFile(uintptr(fd), "memory"), max(size, inMemory)-inMemory
	}
	dump, err := store(file, stream, header, int64(dropped))
	if err != nil {
		_ = file.Close()
		return nil, nil, fmt.Errorf("the driver's dump cannot be read: %w", err)
	}
	if dropped > 0 {
		dump.Snapshot.Warnings = append(dump.Snapshot.Warnings, fmt.Sprintf(
			"the driver's dump takes %s, which would fill the disk, so %s of GPU memory are left out", terminal.Size(size), terminal.Size(dropped)))
	}
	return &coredump.Dump{Snapshot: dump.Snapshot}, file.Close, nil
}

// scratchFor returns nil for a dump that is not to go to the disk.
func scratchFor(size uint64, dir string) *os.File {
	if size <= inMemory {
		return nil
	}
	file, err := safefile.Scratch(dir)
	if err != nil {
		return nil
	}
	// Other ranks' dumps arrive at the same time, so the space is taken now.
	var disk unix.Statfs_t
	if fd := int(file.Fd()); unix.Fstatfs(fd, &disk) != nil || size > disk.Bavail*uint64(disk.Bsize)/2 ||
		errors.Is(unix.Fallocate(fd, unix.FALLOC_FL_KEEP_SIZE, 0, int64(size)), unix.ENOSPC) {
		_ = file.Close()
		return nil
	}
	return file
}

// store copies the stream, less that many bytes after the header.
func store(file *os.File, stream io.Reader, header elfread.Header, drop int64) (*cuda.Dump, error) {
	out := sparse.NewWriter(file)
	_, err := io.CopyN(out, stream, elfread.HeaderSize)
	if err == nil && drop > 0 {
		if drop, err = io.CopyN(io.Discard, stream, drop); err == nil {
			err = out.WriteZeros(drop)
		}
	}
	var rest int64
	if err == nil {
		rest, err = io.CopyBuffer(out, struct{ io.Reader }{stream}, make([]byte, chunkSize))
	}
	if err = errors.Join(err, out.Finish()); err == nil && drop > 0 {
		err = disown(file, header, elfread.HeaderSize+uint64(drop))
	}
	if err != nil {
		return nil, err
	}
	return cuda.Open(file, elfread.HeaderSize+drop+rest)
}

// disown moves the sections that start before end out of the file, so that the hole is not read as their contents.
func disown(file *os.File, header elfread.Header, end uint64) error {
	const offsetField = 24
	nowhere := binary.LittleEndian.AppendUint64(nil, math.MaxInt64)
	count, _ := header.SectionCount(file)
	var failed error
	err := header.EachSection(file, 1, count-1, func(index uint32, raw elfread.RawSection) {
		if failed == nil && raw.Decode().Offset < end {
			_, failed = file.WriteAt(nowhere, int64(header.Shoff)+int64(index)*elfread.SectionSize+offsetField)
		}
	})
	return errors.Join(err, failed)
}
