package main

import (
	"errors"
	"fmt"
	"os"
	"path"
	"sync"

	"golang.org/x/sys/unix"

	"gpudbg/coredump"
	"gpudbg/internal/amd/amdgpu"
	"gpudbg/internal/store/corefile"
	"gpudbg/internal/store/unpack"
)

const (
	rounds      = 7
	largestRead = 128 << 10
)

// benchRead measures opening the scale dumps beside AMD's library.
func benchRead(b *bench) error {
	gpucore, oracle := b.program("gpucore"), b.shared("oracle", "dbgapi-dump")
	cores := make(map[string]string)
	for _, name := range []string{"one-wave", "mi300x-full", "mi300x-x8", "sparse-6gib"} {
		var err error
		if cores[name], err = b.unpacked(path.Join("scale", name, "core.zst")); err != nil {
			return err
		}
	}
	for _, c := range []struct {
		name   string
		target float64
	}{{"one-wave", 6}, {"mi300x-full", 8}} {
		t, err := medians(3*rounds, command(gpucore, "explain", cores[c.name]), command(oracle, cores[c.name]))
		if err != nil {
			return err
		}
		b.atLeast("explain "+c.name+": times faster than dbgapi", ratio(t[1], t[0]), c.target, versus(t[0], t[1]))
	}

	large := cores["mi300x-x8"]
	floor, err := bareReads(large)
	if err != nil {
		return err
	}
	explain, waves := []string{gpucore, "explain", large}, []string{gpucore, "waves", "--json", large}
	t, err := medians(rounds, command(oracle, large), command(explain...), command(waves...), floor, command(gpucore, "explain", cores["mi300x-full"]))
	if err != nil {
		return err
	}
	b.atLeast("explain mi300x-x8: times faster than dbgapi", ratio(t[0], t[1]), 15, versus(t[1], t[0]))
	b.atLeast("waves --json mi300x-x8: times faster than dbgapi", ratio(t[0], t[2]), 8, versus(t[2], t[0]))
	b.atMost("explain mi300x-x8: times the floor of one bare read a wave", ratio(t[1], t[3]), 1.25, versus(t[1], t[3]))
	b.atMost("explain: 8 times the waves take this many times as long", ratio(t[1], t[4]), 8, versus(t[1], t[4]))
	for _, argv := range [][]string{explain, waves} {
		peak, err := peakMemory(argv...)
		if err != nil {
			return err
		}
		b.atMost(argv[1]+" mi300x-x8: MiB of anonymous memory", float64(peak.anonymous), 100, fmt.Sprintf("%.0f MiB resident", peak.resident))
	}
	return b.sizeIsFree("explain", func(core string) task { return command(gpucore, "explain", core) })
}

// sizeIsFree compares the work on a 6 GiB dump with that on a small one of as many waves.
func (b *bench) sizeIsFree(what string, work func(core string) task) error {
	large, err := b.unpacked("scale/sparse-6gib/core.zst")
	if err != nil {
		return err
	}
	small, err := b.unpacked("matrix/gfx942-abi8/core.zst")
	if err != nil {
		return err
	}
	t, err := medians(3*rounds, work(large), work(small))
	if err == nil {
		b.atMost(what+" sparse-6gib: times as long as a small 39-wave dump", ratio(t[0], t[1]), 1.5, versus(t[0], t[1]))
	}
	return err
}

// bareReads is the least that any reader must do: fetch each wave's hardware words, whose places it is told.
func bareReads(core string) (task, error) {
	dump, err := coredump.Open([]string{core}, coredump.Options{})
	if err != nil {
		return nil, err
	}
	defer dump.Close()
	f, err := os.Open(core)
	if err != nil {
		return nil, err
	}
	headers, err := corefile.ReadHeaders(f)
	if err != nil {
		return nil, err
	}
	var reads []unpack.Span
	for _, w := range dump.Snapshot.Waves {
		control, err := amdgpu.RecordOf(w).ReadControl()
		if err != nil {
			return nil, err
		}
		for _, s := range headers.Loads {
			if s.Contains(control.Address) {
				at := s.Offset + int64(control.Address-s.Start)
				reads = append(reads, unpack.Span{Start: at, End: at + int64(len(control.Bytes))})
			}
		}
	}
	return readsOf(f, reads), nil
}

// readsOf is the task of reading parts of a file, none over largestRead, on two threads.
func readsOf(f *os.File, reads []unpack.Span) task {
	return func() error {
		var threads sync.WaitGroup
		var errs [2]error
		for i, half := range [][]unpack.Span{reads[:len(reads)/2], reads[len(reads)/2:]} {
			threads.Go(func() {
				buffer, fd := make([]byte, largestRead), int(f.Fd())
				for _, read := range half {
					if _, err := unix.Pread(fd, buffer[:read.End-read.Start], read.Start); err != nil {
						errs[i] = err
					}
				}
			})
		}
		threads.Wait()
		return errors.Join(errs[:]...)
	}
}
