//go:build linux

package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"gpudbg/internal/dev/testenv"
	"gpudbg/internal/sim/app"
	"gpudbg/wave"
)

// simulate runs a command under gpusim, and returns its output, the trace and the exit code.
func simulate(t *testing.T, gpusim, arch string, command ...string) (output, trace string, code int) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	traceFile := filepath.Join(t.TempDir(), "trace")
	cmd := exec.CommandContext(ctx, gpusim, append([]string{"--strict", "--arch", arch, "--trace", traceFile, "--"}, command...)...)
	cmd.WaitDelay = time.Second
	text, err := cmd.CombinedOutput()
	if cmd.ProcessState == nil {
		t.Fatal(err)
	}
	return string(text), string(testenv.ReadFile(t, traceFile)), cmd.ProcessState.ExitCode()
}

func match(t *testing.T, text, pattern string) {
	t.Helper()
	if !regexp.MustCompile(pattern).MatchString(text) {
		t.Fatalf("no match for %s in:\n%s", pattern, text)
	}
}

// place says where a work-item of workgroup 2 runs, as the simulator's trace does. Others may be in the same wave.
func place(arch wave.Arch, items ...int) string {
	var lanes wave.LaneMask
	width := testenv.Lanes(arch)
	for _, item := range items {
		if item/width == items[0]/width {
			lanes |= 1 << (item % width)
		}
	}
	return fmt.Sprintf(`workgroup=\(2,0,0\) wave=%d lanes=%v`, items[0]/width, lanes)
}

func TestSamples(t *testing.T) {
	for _, arch := range testenv.GPUs() {
		testSamples(t, arch)
	}
}

func testSamples(t *testing.T, arch wave.Arch) {
	const right, pageFault = "results are right", `Memory access fault by GPU node-1 .* Reason: Page not present`
	ends := map[string]struct{ output, trace string }{
		"saxpy": {output: right}, "reduce": {output: right}, "digits": {output: right}, "long": {output: right}, "debugtrap": {output: right},
		// With 32 lanes the bad ones are in two waves, and the first to fault may end the program.
		"oob-store":      {pageFault, place(arch, 71, 72, 105) + ` address=0x\w+1141c access=write|` + place(arch, 105) + ` address=0x\w+11424 access=write`},
		"use-after-free": {pageFault, fmt.Sprintf(`lanes=%v .* access=read`, wave.FirstLanes(testenv.Lanes(arch)))},
		"null-read":      {`on address \(nil\)`, place(arch, 83) + ` address=0x8 `},
		"wild-pointer":   {"MEMORY_APERTURE_VIOLATION", `lanes=0x80000 address=0x3ff0000000000048 `},
		"assert":         {output: "labels.hip:7: .* Device-side assertion `label >= 0 && label < classes' failed.\n.*HSA_STATUS_ERROR_EXCEPTION"},
		"trap":           {output: "HSA_STATUS_ERROR_EXCEPTION"},
		"illegal":        {output: "HSA_STATUS_ERROR_ILLEGAL_INSTRUCTION"},
		"bad-packet":     {output: "HSA_STATUS_ERROR_INVALID_ALLOCATION"},
	}
	gpusim := simulator(t)
	for _, sample := range app.Samples {
		want, known := ends[sample.Name]
		if !known && sample.Name != "hang" {
			t.Errorf("nothing says how %s ends", sample.Name)
		}
		for i := 0; known && i < 2; i++ {
			level := fmt.Sprint("-O", 2*i)
			t.Run(sample.Name+"/"+string(arch)+level, func(t *testing.T) {
				t.Parallel()
				output, trace, code := simulate(t, gpusim, string(arch), gpusim, "app", sample.Name, level, "--rounds", "10")
				match(t, output, want.output)
				match(t, trace, want.trace)
				if wantCode := map[bool]int{true: 0, false: 134}[want.output == right]; code != wantCode {
					t.Errorf("exit code %d, want %d", code, wantCode)
				}
			})
		}
	}
}

func TestPresentedDumpRaisesItsFault(t *testing.T) {
	gpusim, dump := simulator(t), testenv.Corpus(t, "rocm", "illegal_inst-gfx942")
	output, _, _ := simulate(t, gpusim, "gfx90a", gpusim, "app", "--raise", "--core", dump+"/core.zst", "--core", dump+"/gpucore.zst")
	match(t, output, "HSA_STATUS_ERROR_ILLEGAL_INSTRUCTION")
}

// TestManual runs the commands of the manual's console blocks. Addresses may differ.
func TestManual(t *testing.T) {
	gpusim := simulator(t)
	manual := string(testenv.ReadFile(t, filepath.Join(testenv.Root(), "docs", "contributing", "simulator.md")))
	blur := func(text string) string { return regexp.MustCompile(`0x[0-9a-f]{12}`).ReplaceAllString(text, "0x") }
	examples := regexp.MustCompile("(?m)^\\$ (.*)\n((?:[^$`].*\n)*)").FindAllStringSubmatch(manual, -1)
	for _, example := range examples {
		cmd := exec.Command("sh", "-c", example[1])
		cmd.Dir, cmd.Env = testenv.Root(), append(os.Environ(), "PATH="+filepath.Dir(gpusim)+":"+os.Getenv("PATH"))
		if output, _ := cmd.CombinedOutput(); blur(string(output)) != blur(example[2]) {
			t.Errorf("%s prints:\n%s", example[1], output)
		}
	}
	if len(examples) == 0 {
		t.Error("the manual has no examples")
	}
}

// TestCodeObjectsAreCurrent holds only for the compiler that made them, so it is a long test.
func TestCodeObjectsAreCurrent(t *testing.T) {
	testenv.Long(t)
	folder := filepath.Join(t.TempDir(), "fixtures", "kernels")
	if err := os.CopyFS(folder, os.DirFS(testenv.Fixture("kernels"))); err != nil {
		t.Fatal(err)
	}
	build := exec.Command("sh", filepath.Join(folder, "build.sh"))
	build.Env = append(os.Environ(), "CLANG="+testenv.Tool(t, "clang"))
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	made, _ := filepath.Glob(filepath.Join(folder, "*", "*.co"))
	for _, path := range made {
		name := strings.TrimPrefix(path, folder)
		if !bytes.Equal(testenv.ReadFile(t, path), testenv.ReadFile(t, testenv.Fixture("kernels", name))) {
			t.Errorf("%s is not what its source gives: run fixtures/kernels/build.sh", name)
		}
	}
}
