// Command bench measures our programs beside their peers, in one run, and prints
// each ratio with its target. Arguments choose suites by name. `make bench` runs it.
package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"gpudbg/internal/dev/testenv"
)

// suite is a group of measurements. Each lives in a file of its own.
type suite struct {
	name string
	run  func(*bench) error
}

var suites = []suite{
	{"read", benchRead},
	{"packed", benchPacked},
	{"write", benchWrite},
	{"mini", benchMini},
	{"triage", benchTriage},
	{"log", benchLog},
	{"flight", benchFlight},
	{"job", benchJob},
	{"scale", benchScale},
	{"cuda", benchCUDA},
	{"tui", benchTUI},
	{"dap", benchDAP},
	{"live", benchLive},
	{"stacks", benchStacks},
	{"libraries", benchLibraries},
}

func main() {
	if err := runSuites(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func runSuites(chosen []string) error {
	for _, name := range chosen {
		if !slices.ContainsFunc(suites, func(s suite) bool { return s.name == name }) {
			return fmt.Errorf("no suite is called %q", name)
		}
	}
	dir, err := os.MkdirTemp("", "gpudbg-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	// The file that the linker has written starts most of a millisecond slower than a copy, which is what users run.
	if err := os.CopyFS(filepath.Join(dir, "bin"), os.DirFS(filepath.Join(testenv.Root(), "bin"))); err != nil {
		return err
	}
	b, failed := &bench{dir: dir}, 0
	for _, s := range suites {
		if len(chosen) > 0 && !slices.Contains(chosen, s.name) {
			continue
		}
		fmt.Printf("\n== %s\n", s.name)
		if err := s.run(b); err != nil {
			fmt.Printf("NOT MEASURED: %v\n", err)
			failed++
		}
	}
	fmt.Printf("\n%d targets met, %d missed\n", b.met, b.missed)
	if failed > 0 {
		return fmt.Errorf("%d suites could not be measured", failed)
	}
	return nil
}
