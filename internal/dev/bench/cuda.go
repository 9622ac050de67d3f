package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"

	"gpudbg/internal/base/elfread"
	"gpudbg/internal/store/unpack"
)

// benchCUDA measures explaining NVIDIA's dumps beside cuda-gdb's opening them and printing a backtrace.
func benchCUDA(b *bench) error {
	debugger, err := findCudaGDB()
	if err != nil {
		return err
	}
	cases, _ := filepath.Glob(b.shared("corpus", "cuda", "*", "core.zst"))
	if len(cases) == 0 {
		return errors.New("the corpus has no CUDA dumps")
	}
	for _, packed := range cases {
		name := filepath.Base(filepath.Dir(packed))
		core, err := b.unpacked(path.Join("cuda", name, "core.zst"))
		if err != nil {
			return err
		}
		ours := []string{b.program("gpucore"), "explain", core}
		peer := []string{debugger, "-nx", "-batch", "-ex", "target cudacore " + core, "-ex", "bt"}
		t, err := medians(5, command(ours...), command(peer...))
		if err != nil {
			return err
		}
		what := "explain " + name + ": times faster than cuda-gdb"
		if name != "full_grid" {
			b.atLeast(what, ratio(t[1], t[0]), 8, versus(t[0], t[1]))
			continue
		}
		b.atLeast(what, ratio(t[1], t[0]), 60, versus(t[0], t[1]))
		floor, err := bareCUDAReads(core)
		if err == nil {
			t, err = medians(rounds, command(ours...), floor)
		}
		if err != nil {
			return err
		}
		b.show("explain "+name+": times the floor of bare reads", ratio(t[0], t[1]), versus(t[0], t[1]))
		ourPeak, err := peakMemory(ours...)
		peerPeak, peerErr := peakMemory(peer...)
		if err := errors.Join(err, peerErr); err != nil {
			return err
		}
		b.atMost("explain "+name+": share of cuda-gdb's memory", float64(ourPeak.resident/peerPeak.resident), 0.25,
			fmt.Sprintf("%.0f MiB against %.0f MiB", ourPeak.resident, peerPeak.resident))
	}
	return nil
}

// bareCUDAReads is the least that any reader must do: fetch the section headers, which alone
// say where anything is, and each warp's table of lanes, which alone has its PC and exception.
func bareCUDAReads(core string) (task, error) {
	const laneTable = 0x8000000f
	f, err := os.Open(core)
	if err != nil {
		return nil, err
	}
	header, err := elfread.ReadHeader(f)
	if err != nil {
		return nil, err
	}
	count, _ := header.SectionCount(f)
	var reads []unpack.Span
	err = header.EachSection(f, 0, count, func(index uint32, raw elfread.RawSection) {
		if at := int64(index) * elfread.SectionSize; at%largestRead == 0 {
			reads = append(reads, unpack.Span{Start: int64(header.Shoff) + at, End: int64(header.Shoff) + at + largestRead})
		}
		if s := raw.Decode(); s.Type == laneTable {
			reads = append(reads, unpack.Span{Start: int64(s.Offset), End: int64(s.Offset + s.Size)})
		}
	})
	return readsOf(f, reads), err
}

// findCudaGDB returns the cuda-gdb on PATH, or else installs conda-forge's in the user's cache.
func findCudaGDB() (string, error) {
	if found, err := exec.LookPath("cuda-gdb"); err == nil {
		return found, nil
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	prefix := filepath.Join(cache, "gpudbg", "cuda-tools")
	installed := filepath.Join(prefix, "bin", "cuda-gdb")
	if _, err := os.Stat(installed); err == nil {
		return installed, nil
	}
	if err := command("micromamba", "create", "-y", "-p", prefix, "-c", "conda-forge", "cuda-gdb", "cuda-cuobjdump", "cuda-nvdisasm")(); err != nil {
		return "", fmt.Errorf("cuda-gdb is not on PATH, and could not be installed: %w", err)
	}
	return installed, nil
}
