package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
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
		b.atLeast(what, ratio(t[1], t[0]), 20, versus(t[0], t[1]))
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
