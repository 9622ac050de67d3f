//go:build linux && amd64

package main

import (
	"bytes"
	"debug/elf"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gpudbg/coredump"
	"gpudbg/fixtures/kernels"
	"gpudbg/internal/amd/isa"
	"gpudbg/internal/dev/dbgapi"
	"gpudbg/internal/dev/testenv"
	"gpudbg/wave"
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
	return peer{t, simulator(t), "gfx942", client}
}

func withPeer(t *testing.T, test func(peer)) {
	p := newPeer(t)
	for _, arch := range []string{"gfx942", "gfx90a", "gfx1030", "gfx1100", "gfx1201", "gfx950", "gfx1151"} {
		if !dbgapi.Knows(arch) {
			continue
		}
		t.Run(arch, func(t *testing.T) {
			t.Parallel()
			test(peer{t, p.gpusim, arch, p.client})
		})
	}
}

func (p peer) lanes() int { return testenv.Lanes(wave.Arch(p.arch)) }

// stop is how the client begins the report of the wave that holds a work-item.
func (p peer) stop(workgroup, item int) string {
	return fmt.Sprintf(`stop \(%d,0,0\)/%d `, workgroup, item/p.lanes())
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
		waves := (200 + p.lanes() - 1) / p.lanes()
		p.count(output, fmt.Sprintf(" breakpoint pc=%#x ", scale+4), waves)
		p.count(output, " single_step ", waves*20)
		// Only 8 lanes of the last wave have work, and its lane 5 has i = 197 on its stack.
		match(p.T, output, p.stop(1, 64)+`breakpoint \S+ exec=0xff scratch=\S*\b197,`)
		match(p.T, output, `(?s)runtime up\nloaded memory://.*results are right.*runtime down\nexit 0`)
	})
}

func TestAMDsLibraryStepsThroughBarriersToTheEnd(t *testing.T) {
	withPeer(t, func(p peer) {
		entry, code := p.function("reduce", 2, "_Z6reducePiPKii")
		barrier := entry
		for target, _ := isa.Lookup(wave.Arch(p.arch), p.lanes()); ; {
			in, err := target.Decode(code[barrier-entry:])
			if err != nil {
				p.Fatal(err)
			} else if in.Flow == isa.Barrier {
				break
			}
			barrier += uint64(in.Size)
		}
		output, _ := p.run(fmt.Sprint("--steps 1000 --break ", barrier), "reduce")
		match(p.T, output, `stop \(1,0,0\)/0 breakpoint .* lds=257,258,259,`)
		p.count(output, "ended while stepping", 1024/p.lanes())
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
			"oob-store":    p.stop(2, 71) + `memory_violation (?s).*signal 6`,
			"wild-pointer": p.stop(2, 83) + `address_error (?s).*signal 6`,
			"assert":       `(?s)stop \(1,0,0\)/0 assert_trap \S+ exec=0x400000\n.*signal 6`,
			"illegal":      `(?s)stop \(1,0,0\)/0 illegal_instruction \S+ exec=0x4\n.*signal 6`,
			"debugtrap":    `(?s)stop \(1,0,0\)/0 debug_trap .*results are right.*exit 0`,
		} {
			output, _ := p.run(map[int]string{64: "--precise"}[p.lanes()], sample)
			match(p.T, output, want)
		}
	})
}

// Radeon's wide waves have another shape of record, and a kernel with many registers gives them up before its last store.
func TestAMDsLibrarySeesWideWavesAndOnesThatLeft(t *testing.T) {
	clang := testenv.Tool(t, "clang")
	withPeer(t, func(p peer) {
		if p.lanes() == 64 {
			return
		}
		build := func(source string, flags ...string) string {
			object := filepath.Join(p.TempDir(), "k.co")
			compile := exec.Command(clang, append(flags, "-target", "amdgcn-amd-amdhsa", "-mcpu="+p.arch, "-nogpulib", "-x", "cl", "-", "-o", object)...)
			compile.Stdin = strings.NewReader("kernel void k(global int *out, int step) { int i = __builtin_amdgcn_workitem_id_x(); " + source + " }")
			if text, err := compile.CombinedOutput(); err != nil {
				p.Fatalf("%v\n%s", err, text)
			}
			return "--code " + object + " --grid 128 --block 128 --arg buf:4096 --arg i32:1000000"
		}
		output, _ := p.run("", build("if (i == 101) __builtin_trap();", "-O0", "-mwavefrontsize64"))
		match(p.T, output, `stop \(0,0,0\)/1 assert_trap \S+ exec=0x2000000000\n`)
		if p.arch != "gfx1030" {
			output, _ = p.run("", build(`__asm volatile("" ::: "v200"); out[i * step] = i;`, "-O2"))
			p.count(output, "stop ", 0)
			match(p.T, output, `(?s)Memory access fault.*signal 6`)
		}
	})
}

func TestAMDsLibraryAttachesLate(t *testing.T) {
	withPeer(t, func(p peer) {
		stop := p.stop(2, 83)
		if p.arch == "gfx90a" {
			stop = "stop unknown "
		}
		match(p.T, p.late("attach", "null-read -O0 --hold"), stop+`memory_violation (?s).*signal 6`)
		match(p.T, p.late("list", "hang --hold"), fmt.Sprintf(`"waves":%d,`, 1024/p.lanes()))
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
