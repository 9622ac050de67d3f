package shrink

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"gpudbg/coredump"
	"gpudbg/internal/store/safefile"
)

// WriteFile writes the dump as Save does.
func (p *Plan) WriteFile(path string, options safefile.WriteOptions, progress func(done, total int64)) error {
	return Save(path, options, func(w io.Writer) error { return p.Write(w, progress) })
}

// Save creates a file safely, compressed if its name ends in .zst or .gz.
func Save(path string, options safefile.WriteOptions, write func(io.Writer) error) error {
	return safefile.Write(path, options, func(f *os.File) error {
		var packer io.WriteCloser
		switch filepath.Ext(path) {
		case ".zst":
			// Two threads keep up with a disk, and each costs memory.
			packer, _ = zstd.NewWriter(f, zstd.WithEncoderConcurrency(2)) // fails only for a bad option
		case ".gz":
			packer = gzip.NewWriter(f)
		default:
			return write(f)
		}
		if err := write(packer); err != nil {
			packer.Close()
			return err
		}
		return packer.Close()
	})
}

// FileName names a dump by what is known of host, rank and pid: "node7.rank3.4711.core".
func FileName(origin coredump.Origin) string {
	host := strings.Map(func(r rune) rune {
		if r == '-' || r >= '0' && r <= '9' || r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' {
			return r
		}
		return '_'
	}, strings.Split(origin.Host, ".")[0])
	name := "gpu"
	if host != "" {
		name = host
	}
	if rank, ok := origin.Rank.Get(); ok {
		name += fmt.Sprintf(".rank%d", rank)
	}
	if pid, ok := origin.PID.Get(); ok {
		name += fmt.Sprintf(".%d", pid)
	}
	return name + ".core"
}

// FreePath returns dir/name, with a number before the extension if that is taken.
func FreePath(dir, name string) string {
	path, ext := filepath.Join(dir, name), filepath.Ext(name)
	for n := 2; ; n++ {
		if _, err := os.Lstat(path); err != nil {
			return path
		}
		path = filepath.Join(dir, fmt.Sprintf("%s-%d%s", strings.TrimSuffix(name, ext), n, ext))
	}
}
