//go:build linux && amd64

package main

import (
	"bytes"
	"debug/elf"
	"fmt"
	"slices"
	"strings"
	"testing"

	"gpudbg/coredump"
	"gpudbg/fixtures/kernels"
	"gpudbg/internal/dev/dbgapi"
	"gpudbg/internal/dev/testenv"
)

// peer runs AMD's library against the simulator.
type peer struct {
	*testing.T
	gpusim, arch string
	client       []string
}

func newPeer(t *testing.T) peer {
	testenv.Oracle(t)
	client, err := dbgapi.Client()
	if err != nil {
		t.Fatal(err)
	}
	return peer{t, simulator(t), arches[0], client}
}

func withPeer(t *testing.T, test func(peer)) {
	p := newPeer(t)
	for _, arch := range arches {
		t.Run(arch, func(t *testing.T) {
			t.Parallel()
			test(peer{t, p.gpusim, arch, p.client})
		})
	}
}

// checked fails on any warning of the library's, or mistake that the simulator sees in it.
func (p peer) checked(command ...string) (output, trace string) {
	p.Helper()
	output, trace, code := simulate(p.T, p.gpusim, p.arch, command...)
	if code != 0 || strings.Contains(output, "dbgapi:") {
		p.Fatalf("exit code %d:\n%s", code, output)
	}
	return output, trace
}

func (p peer) run(options, app string) (output, trace string) {
	p.Helper()
	return p.checked(slices.Concat(p.client, strings.Fields(options), []string{"run", p.gpusim, "app"}, strings.Fields(app))...)
}

// late starts the app, and gives the client its pid once the app has said that it is ready.
func (p peer) late(mode, app string) string {
	p.Helper()
	const script = `sh -c 'echo $$; exec "$0" app $1' "$0" "$1" | {
		read pid; while read line; do case $line in ready|waiting*) break; esac; done
		shift; "$@" $pid; status=$?; kill $pid 2>/dev/null; exit $status; }`
	output, _ := p.checked(slices.Concat([]string{"sh", "-c", script, p.gpusim, app}, p.client, []string{mode})...)
	return output
}

func (p peer) count(output, text string, want int) {
	p.Helper()
	if got := strings.Count(output, text); got != want {
		p.Errorf("%q is there %d times, want %d:\n%s", text, got, want, output)
	}
}

// function returns a function's address and code.
func (p peer) function(source string, level int, symbol string) (uint64, []byte) {
	object, _ := kernels.CodeObject(source, p.arch, level)
	file, err := elf.NewFile(bytes.NewReader(object))
	if err != nil {
		p.Fatal(err)
	}
	symbols, _ := file.Symbols()
	s := symbols[slices.IndexFunc(symbols, func(s elf.Symbol) bool { return s.Name == symbol })]
	text := file.Sections[s.Section]
	return s.Value, object[s.Value-text.Addr+text.Offset:][:s.Size]
}

func TestAMDsLibraryBreaksAndSteps(t *testing.T) {
	withPeer(t, func(p peer) {
		scale, _ := p.function("saxpy", 0, "_Z5scaleff")
		output, _ := p.run(fmt.Sprint("--steps 20 --break ", scale), "saxpy -O0")
		p.count(output, fmt.Sprintf(" breakpoint pc=%#x ", scale+4), 4)
		p.count(output, " single_step ", 4*20)
		// Only 8 lanes of the last wave have work, and its lane 5 has i = 197 on its stack.
		match(p.T, output, `stop \(1,0,0\)/1 breakpoint \S+ exec=0xff scratch=\S*\b197,`)
		match(p.T, output, `(?s)runtime up\nloaded memory://.*results are right.*runtime down\nexit 0`)
	})
}

func TestAMDsLibraryStepsThroughBarriersToTheEnd(t *testing.T) {
	withPeer(t, func(p peer) {
		entry, code := p.function("reduce", 2, "_Z6reducePiPKii")
		barrier := entry + uint64(bytes.Index(code, []byte{0, 0, 0x8a, 0xbf}))
		output, _ := p.run(fmt.Sprint("--steps 1000 --break ", barrier), "reduce")
		match(p.T, output, `stop \(1,0,0\)/0 breakpoint .* lds=257,258,259,`)
		p.count(output, "ended while stepping", 16)
		match(p.T, output, `(?s)results are right.*exit 0`)
	})
}

func TestAMDsLibraryWatches(t *testing.T) {
	withPeer(t, func(p peer) {
		entry, _ := p.function("reduce", 2, "_Z6reducePiPKii")
		output, _ := p.run(fmt.Sprint("--watch 0 --break ", entry), "reduce")
		p.count(output, "/0 watchpoint ", 4)
		match(p.T, output, `(?s)results are right.*exit 0`)
	})
}

func TestAMDsLibraryReportsFaults(t *testing.T) {
	withPeer(t, func(p peer) {
		for sample, want := range map[string]string{
			"oob-store":    `(?s)stop \(2,0,0\)/1 memory_violation .*signal 6`,
			"wild-pointer": `(?s)stop \(2,0,0\)/1 address_error .*signal 6`,
			"assert":       `(?s)stop \(1,0,0\)/0 assert_trap \S+ exec=0x400000\n.*signal 6`,
			"illegal":      `(?s)stop \(1,0,0\)/0 illegal_instruction \S+ exec=0x4\n.*signal 6`,
			"debugtrap":    `(?s)stop \(1,0,0\)/0 debug_trap .*results are right.*exit 0`,
		} {
			output, _ := p.run("--precise", sample)
			match(p.T, output, want)
		}
	})
}

func TestAMDsLibraryAttachesLate(t *testing.T) {
	withPeer(t, func(p peer) {
		identity := map[string]string{"gfx942": `\(2,0,0\)/1`, "gfx90a": "unknown"}[p.arch]
		match(p.T, p.late("attach", "null-read -O0 --hold"), `(?s)stop `+identity+` memory_violation .*signal 6`)
		match(p.T, p.late("list", "hang --hold"), `"waves":16,`)
	})
}

func TestAMDsLibrarySeesPresentedDumps(t *testing.T) {
	p := newPeer(t)
	for _, name := range []string{"gfx906-wrapped", "gfx942-x4", "gfx1030-wave64", "gfx1100-wave32", "gfx1200-wave32", "mixed-gpus"} {
		path := testenv.Corpus(t, "matrix", name, "core.zst")
		dump, err := coredump.Open([]string{path}, coredump.Options{})
		if err != nil {
			t.Fatal(err)
		}
		defer dump.Close()
		match(t, p.late("list", "--core "+path), fmt.Sprintf(`"waves":%d,`, len(dump.Snapshot.Waves)))
	}
}
