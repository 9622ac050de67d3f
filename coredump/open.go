// Package coredump recognises, pairs, opens and writes GPU core dumps. It gives
// their raw memory and a decoded snapshot, with a warning for all that is missing.
// It does not know what a crash means.
package coredump

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"gpudbg/internal/amd/amdgpu"
	"gpudbg/internal/store/corefile"
	"gpudbg/trap"
	"gpudbg/wave"
)

// The reasons for refusing files. Test for them with [errors.Is].
var (
	// ErrNotDump means that a file is no core dump at all.
	ErrNotDump = corefile.ErrNotCore
	// ErrNoGPU means that a core holds no GPU state, and no GPU core was found for it.
	ErrNoGPU = errors.New("holds no GPU state")
	// ErrMismatch means that a GPU core and a host core are of different processes.
	ErrMismatch = errors.New("not from the same process")
)

// Options adjusts Open.
type Options struct {
	// Alone stops the search, in its folder, for the mate of half a pair.
	Alone bool
	// AssumeABI is used in place of a trap-handler ABI version that is unknown.
	AssumeABI trap.Version
	// Progress, if set, is told how much of a compressed file has been unpacked.
	Progress func(path string, done, total int64)
}

// Dump is an open dump. Close it when the snapshot is no longer needed.
type Dump struct {
	// Paths lists the files in use, the GPU's first. A mate that was found is among them.
	Paths []string
	// Image is the raw form. It is nil for NVIDIA's dumps.
	Image *Image
	// Host has the CPU side's memory and notes. It is Image itself where there is one.
	// For NVIDIA's dumps it is the host core that was given too, or else nil.
	Host *Image
	// Snapshot's warnings cover the files too.
	Snapshot *wave.Snapshot
	Origin   Origin
	// Half is true for a GPU core without its host core, which has the waves.
	Half bool

	files []io.Closer
}

// Open opens one self-contained dump, or a GPU core and its host core in either
// order. Files are recognised by content, and may be compressed with zstd,
// gzip, xz, lz4 or bzip2.
func Open(paths []string, options Options) (dump *Dump, err error) {
	if len(paths) == 0 || len(paths) > 2 {
		return nil, fmt.Errorf("a dump is one file or a pair, and %d were given", len(paths))
	}
	dump = new(Dump)
	if err := dump.open(paths, options); err != nil {
		dump.Close()
		return nil, err
	}
	return dump, nil
}

// Close closes the files.
func (d *Dump) Close() error {
	var errs []error
	for _, f := range d.files {
		errs = append(errs, f.Close())
	}
	d.files = nil
	return errors.Join(errs...)
}

func (d *Dump) open(paths []string, options Options) error {
	var given []*file
	for _, path := range paths {
		f, err := openFile(path, options)
		if err != nil {
			return err
		}
		d.files, given = append(d.files, f), append(given, f)
	}
	if found, err := d.openCUDA(given); found {
		return err
	}
	p, err := d.pairUp(given, options)
	if err != nil {
		return err
	}
	for _, f := range p.files() {
		d.Paths = append(d.Paths, f.path)
	}
	d.Image = p.image()
	d.Image.AssumeABI = options.AssumeABI
	d.Host, d.Origin = d.Image, d.Image.Origin
	if d.Snapshot, err = d.Image.Decode(); err != nil {
		return fmt.Errorf("%s: %w", p.gpu.path, err)
	}
	if d.Half = p.host == nil && p.gpu.needsHost(); d.Half {
		// That one fact explains all that decoding had to say of unreadable memory.
		d.Snapshot.Warnings = append(unknownGPUWarnings(d.Snapshot), loneGPUCoreWarning(p.gpu.path))
	}
	d.Snapshot.Warnings = append(p.allWarnings(), d.Snapshot.Warnings...)
	return nil
}

func unknownGPUWarnings(s *wave.Snapshot) (warnings []string) {
	for _, agent := range s.Agents {
		if !agent.Supported {
			warnings = append(warnings, amdgpu.UnknownGPUWarning(agent))
		}
	}
	return warnings
}

func loneGPUCoreWarning(path string) string {
	return strings.Join([]string{
		path + " is only the GPU half of a dump: the waves are in the host core, which the kernel writes when the process aborts.",
		"Give both files. To get one next time, run the job with `ulimit -c unlimited` and see where /proc/sys/kernel/core_pattern sends it;",
		"`gpucore doctor` checks both, and `gpudbg watch` needs neither",
	}, " ")
}
