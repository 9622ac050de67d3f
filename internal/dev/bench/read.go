package main

import (
	"fmt"
	"os"
	"path"
	"sync"

	"golang.org/x/sys/unix"

	"gpudbg/coredump"
	"gpudbg/internal/amd/amdgpu"
	"gpudbg/internal/store/corefile"
)

const rounds = 7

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
	}{{"one-wave", 3}, {"mi300x-full", 4}} {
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
	b.show("the floor, a bare 128-byte read a wave on two threads", ratio(t[0], t[3]), versus(t[3], t[0]))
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
	var offsets []int64
	for _, w := range dump.Snapshot.Waves {
		control, err := amdgpu.RecordOf(w).ReadControl()
		if err != nil {
			return nil, err
		}
		for _, s := range headers.Loads {
			if s.Contains(control.Address) {
				offsets = append(offsets, s.Offset+int64(control.Address-s.Start))
			}
		}
	}
	return func() error {
		var threads sync.WaitGroup
		for _, half := range [][]int64{offsets[:len(offsets)/2], offsets[len(offsets)/2:]} {
			threads.Go(func() {
				var words [128]byte
				fd := int(f.Fd())
				for _, offset := range half {
					_, _ = unix.Pread(fd, words[:], offset) // the same bytes were read above
				}
			})
		}
		threads.Wait()
		return nil
	}, nil
}
