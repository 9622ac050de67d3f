// Package llvm gets the full text of AMD GPU instructions from llvm-objdump,
// ROCm's or any other that is installed.
//
// It is optional: without LLVM, package isa still names every instruction and
// its operands. It knows nothing of dumps, symbols or what instructions do.
package llvm

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// Find returns the installed copies of an LLVM program such as "llvm-objdump",
// the most promising first: ROCm's, which knows the GPUs of its machine, then
// the plain name on PATH, then names with a version, the newest first.
func Find(name string) []string {
	var found []string
	add := func(candidate string) {
		// LookPath refuses what is not executable, and what a relative PATH entry leads to.
		if path, err := exec.LookPath(candidate); err == nil && filepath.IsAbs(path) && !slices.Contains(found, path) {
			found = append(found, path)
		}
	}
	versioned, _ := filepath.Glob("/opt/rocm-*")
	slices.Reverse(versioned)
	for _, root := range append([]string{os.Getenv("ROCM_PATH"), "/opt/rocm"}, versioned...) {
		add(filepath.Join(root, "llvm", "bin", name))
		add(filepath.Join(root, "lib", "llvm", "bin", name))
	}
	add(name)
	for _, path := range withVersions(name) {
		add(path)
	}
	return found
}

func withVersions(name string) []string {
	version := func(path string) int {
		n, _ := strconv.Atoi(strings.TrimPrefix(filepath.Base(path), name+"-"))
		return n
	}
	var paths []string
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		matches, _ := filepath.Glob(filepath.Join(dir, name+"-[0-9]*"))
		paths = append(paths, matches...)
	}
	slices.SortStableFunc(paths, func(a, b string) int { return cmp.Compare(version(b), version(a)) })
	return paths
}
