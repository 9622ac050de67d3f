package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// benchWrite measures merging beside a plain copy, and shrinking a huge dump.
func benchWrite(b *bench) error {
	gpucore, out := b.program("gpucore"), filepath.Join(b.dir, "out")
	defer os.RemoveAll(out)
	for _, files := range [][]string{{"scale/mi300x-x8/core.zst"}, {"rocm/oob_store-gfx942/gpucore.zst", "rocm/oob_store-gfx942/core.zst"}} {
		var inputs []string
		for _, name := range files {
			input, err := b.unpacked(name)
			if err != nil {
				return err
			}
			inputs = append(inputs, input)
		}
		merge := slices.Concat([]string{gpucore, "merge", "-o", filepath.Join(out, "merged")}, inputs)
		cp := command(slices.Concat([]string{"cp", "--sparse=always", "--reflink=never", "-t", out}, inputs)...)
		empty := func() error { return errors.Join(os.RemoveAll(out), os.Mkdir(out, 0o700), command("sync")()) }
		t, err := medians(5, empty, command(merge...), empty, func() error { return errors.Join(cp(), command("sync", "-f", out)()) })
		if err != nil {
			return err
		}
		if err := empty(); err != nil {
			return err
		}
		peak, err := peakMemory(merge...)
		if err != nil {
			return err
		}
		b.reportMerge(filepath.Base(filepath.Dir(files[0])), t[1], t[3], peak)
	}
	return b.sizeIsFree("shrink", func(core string) task {
		return command(gpucore, "shrink", "-f", "-o", filepath.Join(out, "mini"), core)
	})
}

func (b *bench) reportMerge(name string, ours, peer time.Duration, peak usage) {
	b.atLeast("merge "+name+": speed over that of cp and sync", ratio(peer, ours), 0.8, versus(ours, peer))
	b.atMost("merge "+name+": MiB resident", float64(peak.resident), 64, fmt.Sprintf("%.0f MiB anonymous", peak.anonymous))
}
