package main

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"gpudbg/internal/dev/testenv"
)

// TestManual runs the manual's examples, with $PID a hanging process. Numbers, the host, the
// user and spacing may differ, and … stands for any lines.
func TestManual(t *testing.T) {
	t.Parallel()
	m := newMachine(t, "gfx942", nil)
	_, pid := m.startHang("")
	var manual []byte
	for _, page := range []string{"crash.md", "hang.md", "attaching.md"} {
		manual = append(manual, testenv.ReadFile(t, filepath.Join(testenv.Root(), "docs", page))...)
	}
	examples := regexp.MustCompile("(?s)```console\n\\$ (gpudbg .*?)\n(.*?)```").FindAllStringSubmatch(string(manual), -1)
	varies := regexp.MustCompile(`node7|root|0x[0-9a-f]+|\d+(\\\.\d+)?`)
	for _, example := range examples {
		p := m.start(strings.ReplaceAll(example[1], "$PID", pid))
		_, err := p.Wait()
		m.ok(err)
		pattern := varies.ReplaceAllString(regexp.QuoteMeta(example[2]), `\S+`)
		pattern = regexp.MustCompile(` +`).ReplaceAllString(pattern, ` +`)
		m.match(p.Output.String(), "^"+strings.ReplaceAll(pattern, "…\n", `(.*\n)*`)+"$")
	}
	if len(examples) == 0 {
		t.Error("the manual has no examples")
	}
}

func TestDemo(t *testing.T) {
	t.Parallel()
	m := newMachine(t, "gfx942", nil)
	m.run("ln -s " + testenv.Fixture() + " fixtures")
	demo := "sh " + filepath.Join(testenv.Root(), "docs", "demo.sh")
	output, err := m.command(demo).CombinedOutput()
	m.ok(err)
	m.match(string(output), `(?s)GPU fault.*> 6 \|   table\[row.*gpudbg: wrote.*Memory access fault.*gpucore explain.*embedding.hip:6`)
	// Simulators do not nest, so under this one there is no seccomp notification to be had.
	m.match(m.run(demo), `(?s)unavailable.*stored dump.*Memory fault`)
}
