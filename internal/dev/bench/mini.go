package main

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"gpudbg/internal/dev/testenv"
)

// benchMini gives the largest compressed mini dump of the corpus's crashes in which one wave faulted.
func benchMini(b *bench) error {
	const busy = 64
	type largest struct {
		size  int64
		about string
	}
	gpucore, mini, found := b.program("gpucore"), filepath.Join(b.dir, "mini.zst"), map[bool]largest{}
	amd, _ := filepath.Glob(b.shared("corpus", "rocm", "*", "core.zst")) // The patterns are valid.
	nvidia, _ := filepath.Glob(b.shared("corpus", "cuda", "*", "core.zst"))
	for _, core := range slices.Concat(amd, nvidia) {
		dir := filepath.Dir(core)
		if err := command(append([]string{gpucore, "shrink", "-f", "-o", mini}, testenv.DumpFiles(dir)...)...)(); err != nil {
			return err
		}
		var verdict struct {
			Faulted int               `json:"faulted_waves"`
			Waves   int               `json:"wave_count"`
			Threads []json.RawMessage `json:"host_threads"`
		}
		document, _ := exec.Command(gpucore, "explain", "--json", mini).Output() // Then there is nothing to decode.
		if err := json.Unmarshal(document, &verdict); err != nil {
			return fmt.Errorf("the mini dump of %s: %w", dir, err)
		}
		if info, err := os.Stat(mini); err == nil && verdict.Faulted == 1 && info.Size() > found[verdict.Waves > busy].size {
			found[verdict.Waves > busy] = largest{info.Size(), fmt.Sprintf("%s: %d waves, %d host stacks", filepath.Base(dir), verdict.Waves, len(verdict.Threads))}
		}
	}
	if len(found) < 2 {
		return fmt.Errorf("no corpus in %s", b.shared())
	}
	b.atMost("mini dump of one faulting wave: KiB compressed", float64(found[false].size)/1024, 64, found[false].about)
	b.atMost("the same on a busy GPU", float64(found[true].size)/1024, 64, found[true].about)
	return nil
}
