package triage

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"gpudbg/internal/dev/testenv"
)

// watch runs a shell script on a simulated GPU, and has gpudbg write its dumps into dir.
func watch(t *testing.T, arch, dir, script string, flags ...string) {
	t.Helper()
	if runtime.GOOS != "linux" {
		t.Skip("the simulator needs Linux")
	}
	gpusim, gpudbg := testenv.Program(t, "gpusim"), testenv.Program(t, "gpudbg")
	cmd := exec.Command(gpusim, slices.Concat([]string{"--arch", arch, "--", gpudbg, "watch", "-o", dir}, flags, []string{"--", "sh", "-c", script})...)
	cmd.Dir, cmd.Env = t.TempDir(), append(os.Environ(), "PATH="+filepath.Dir(gpusim)+":"+os.Getenv("PATH"))
	output, err := cmd.CombinedOutput()
	const noSeccomp = 69
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == noSeccomp {
		testenv.Missing(t, "seccomp's user notification")
	}
	if err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
}

func TestBugsOfOneKernelGetABucketEach(t *testing.T) {
	const bugs, far = 3, 1 << 34
	for _, build := range []struct {
		name     string
		variants [][]string
	}{
		{"with -g", [][]string{{"gfx942", "-g", "-O2"}, {"gfx90a", "-g", "-O0"}}},
		{"without -g", [][]string{{"gfx942", "-O2"}}},
	} {
		t.Run(build.name, func(t *testing.T) {
			f := newFolder(t)
			for _, variant := range build.variants {
				arch, code := variant[0], filepath.Join(f.plain, variant[0]+".co")
				output, err := exec.Command(testenv.Tool(t, "clang"), append(variant[1:], "-x", "hip", "--offload-device-only", "--offload-arch="+arch,
					"--no-gpu-bundle-output", "-nogpuinc", "-nogpulib", "-I", testenv.Fixture("kernels"), "-o", code, "testdata/two_bugs.hip")...).CombinedOutput()
				if err != nil {
					t.Fatalf("%v\n%s", err, output)
				}
				// Each bug happens twice, at other addresses and in other lanes. Its rank says which it is.
				var script strings.Builder
				for run := range 2 * bugs {
					var offsets [bugs]int
					offsets[run%bugs] = far * (run + 1)
					fmt.Fprintf(&script, "RANK=%d gpusim app --code %s --grid %d --block 32 --arg buf:4096 --arg buf:4096 --arg i64:%d --arg i64:%d --arg i64:%d\n",
						run%bugs, code, 32*(run+1), offsets[0], offsets[1], offsets[2])
				}
				watch(t, arch, f.dir, script.String()+"true")
			}
			r := f.triage()
			if len(r.Buckets) != bugs || slices.ContainsFunc(r.Buckets, func(b *Bucket) bool { return b.Count != 2*len(build.variants) || len(b.Ranks) != 1 }) {
				t.Errorf("%s", render(t, "markdown", r))
			}
		})
	}
}

func TestSimulatedJobOf64Ranks(t *testing.T) {
	testenv.Long(t)
	f := newFolder(t)
	// The ranks run one after another, and each that hangs is ended once it has its dump.
	watch(t, "gfx942", f.dir, `for rank in $(seq 0 63); do
		if [ $rank = 41 ]; then RANK=$rank gpusim app oob-store; continue; fi
		RANK=$rank gpusim app hang & worker=$!
		until [ $(ls `+f.dir+` | wc -l) -gt $rank ]; do sleep 0.1; done
		kill $worker; wait $worker
	done; true`, "--hang-after", "300ms")
	r := f.triage()
	if !strings.HasPrefix(r.Headline, "Rank 41 (") || !strings.Contains(r.Headline, "63 others waited") || !slices.Equal(r.Buckets[0].RanksFrom, []Source{InDump}) {
		t.Errorf("%s", render(t, "text", r))
	}
}
