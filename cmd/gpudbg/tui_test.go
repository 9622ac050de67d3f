package main

import (
	"fmt"
	"os/exec"
	"testing"

	"gpudbg/internal/dev/testenv"
	"gpudbg/internal/dev/tmux"
)

// TestTUIDrivesAProcess debugs a simulated program with keys alone, in a real terminal.
func TestTUIDrivesAProcess(t *testing.T) {
	t.Parallel()
	testenv.Tool(t, "tmux")
	gpusim, gpudbg := testenv.Program(t, "gpusim"), testenv.Program(t, "gpudbg")
	if output, err := exec.Command(gpusim, "--", "true").CombinedOutput(); err != nil {
		testenv.Missing(t, "a kernel on which the simulator runs: "+string(output))
	}
	terminal, err := tmux.Start(200, 50, fmt.Sprintf(`cd '%s'; '%s' -- '%s' run --tui -- '%[2]s' app saxpy -O0; echo "status $?"; exec cat`,
		testenv.Root(), gpusim, gpudbg))
	if err != nil {
		t.Fatal(err)
	}
	defer terminal.Close()
	for _, step := range []struct{ keys, want []string }{
		{nil, []string{"NO PROCESS", "(gpudbg)"}},
		{[]string{"tbreak saxpy if threadIdx.x == 3 && blockIdx.x == 0", "Enter", "run", "Enter"}, []string{"BREAKPOINT", "lane 3", "=> 10"}},
		{[]string{"Escape"}, []string{"n next"}},
		{[]string{"n"}, []string{"=> 11", "i = 3"}},
		{[]string{"Down", "Down", "Down", "b"}, []string{"B   14"}},
		{[]string{"b"}, []string{"Deleted"}},
		{[]string{"n"}, []string{"=> 12"}},
		{[]string{"s"}, []string{"#0  scale at saxpy.hip:5", "value = 3"}},
		{[]string{"c"}, []string{"NO PROCESS", "results are right"}},
		{[]string{"quit", "Enter"}, []string{"status 0"}},
	} {
		if _, err := terminal.Do(append([]string{"send-keys"}, step.keys...)...); err != nil && step.keys != nil {
			t.Fatal(err)
		}
		if _, err := terminal.WaitFor(step.want...); err != nil {
			t.Fatal(err)
		}
	}
}
