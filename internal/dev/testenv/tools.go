package testenv

import (
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"gpudbg/internal/base/lazy"
)

// llvmVersion is the release that the tests hold for. Older ones lack the newer GPUs.
const llvmVersion = "22"

var (
	llvmBanner = regexp.MustCompile(`(version|LLD) ` + llvmVersion + `\.`)
	banners    lazy.Map[string, string]
)

// Tool returns the path of a program. For LLVM's, give the name without a version.
func Tool(t testing.TB, name string) string {
	t.Helper()
	if name == "clang" || name == "ld.lld" || strings.HasPrefix(name, "llvm-") {
		return llvmTool(t, name)
	}
	path, err := exec.LookPath(name)
	if err != nil {
		Missing(t, name)
	}
	return path
}

func llvmTool(t testing.TB, name string) string {
	t.Helper()
	if path, err := exec.LookPath(name + "-" + llvmVersion); err == nil {
		return path
	}
	path, err := exec.LookPath(name)
	if err != nil || !llvmBanner.MatchString(banner(path)) {
		Missing(t, name+" of LLVM "+llvmVersion)
	}
	return path
}

func banner(path string) string {
	return banners.Get(path, func() string {
		output, _ := exec.Command(path, "--version").Output() // no output is no match
		return string(output)
	})
}
