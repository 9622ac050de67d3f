// Package packaging tests what users install: the .deb, the archive, and a clone.
package packaging

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"gpudbg/internal/dev/testenv"
)

func run(t *testing.T, dir, program string, args ...string) string {
	t.Helper()
	cmd := exec.Command(testenv.Tool(t, program), args...)
	cmd.Dir = dir
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s %q: %v\n%s", program, args, err, output)
	}
	return strings.TrimSpace(string(output))
}

func onlyFile(t *testing.T, elem ...string) string {
	t.Helper()
	found, _ := filepath.Glob(filepath.Join(elem...))
	if len(found) != 1 {
		t.Fatalf("want one %s, got %q", filepath.Join(elem...), found)
	}
	return found[0]
}

func needsLongOnLinux(t *testing.T) {
	testenv.Long(t)
	if runtime.GOOS != "linux" {
		t.Skip("needs Linux")
	}
}

func TestInstalledFromAPackage(t *testing.T) {
	needsLongOnLinux(t)
	dist := t.TempDir()
	run(t, testenv.Root(), "make", "dist", "PLATFORMS=linux/"+runtime.GOARCH, "DIST="+dist)
	run(t, dist, "sha256sum", "--check", "SHA256SUMS")
	onlyFile(t, dist, "*.rpm")
	onlyFile(t, dist, "*.vsix")
	t.Run("deb", func(t *testing.T) {
		root := t.TempDir()
		run(t, root, "dpkg-deb", "--extract", onlyFile(t, dist, "*.deb"), root)
		useInstalled(t, filepath.Join(root, "usr"))
	})
	t.Run("archive", func(t *testing.T) {
		root := t.TempDir()
		run(t, root, "tar", "-xf", onlyFile(t, dist, "*.tar.gz"))
		useInstalled(t, onlyFile(t, root, "*"))
	})
}

func TestInstalledFromAClone(t *testing.T) {
	needsLongOnLinux(t)
	clone, prefix := t.TempDir(), t.TempDir()
	run(t, clone, "git", "clone", "--quiet", "file://"+testenv.Root(), ".")
	run(t, clone, "make", "install", "PREFIX="+prefix)
	if err := os.RemoveAll(clone); err != nil {
		t.Fatal(err)
	}
	useInstalled(t, prefix)
}

// useInstalled catches, dumps and explains a fault in an empty folder, with nothing else on the PATH.
func useInstalled(t *testing.T, prefix string) {
	dir, bin := t.TempDir(), filepath.Join(prefix, "bin")
	expect := func(status int, want, program string, args ...string) {
		t.Helper()
		const noSeccomp = 69
		cmd := exec.Command(filepath.Join(bin, program), args...)
		cmd.Dir, cmd.Env = dir, []string{"PATH=" + bin, "HOME=" + dir, "XDG_RUNTIME_DIR=" + t.TempDir()}
		output, err := cmd.CombinedOutput()
		if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == noSeccomp {
			testenv.Missing(t, "seccomp user notification")
		}
		if cmd.ProcessState.ExitCode() != status || !strings.Contains(string(output), want) {
			t.Fatalf("%s %q: want status %d and %q, got %v\n%s", program, args, status, want, err, output)
		}
	}
	commit := run(t, testenv.Root(), "git", "rev-parse", "--short=7", "HEAD")
	for _, program := range []string{"gpucore", "gpudbg", "gpusim"} {
		expect(0, "+"+commit, program, "--version")
		onlyFile(t, prefix, "share/man/man1", program+".1*")
		onlyFile(t, prefix, "share/zsh/*", "_"+program)
		onlyFile(t, prefix, "share/fish/vendor_completions.d", program+".fish")
		run(t, dir, "bash", "-n", onlyFile(t, prefix, "share/bash-completion/completions", program))
	}
	const aborted = 134
	expect(aborted, ".hip:", "gpusim", "--", "gpudbg", "watch", "-o", "dumps", "--", "gpusim", "app", "oob-store")
	expect(0, ".hip:", "gpucore", "explain", onlyFile(t, dir, "dumps", "*.core*"))
}
