package triage

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"gpudbg/coredump"
	"gpudbg/internal/dev/testenv"
	"gpudbg/internal/job/rank"
	"gpudbg/wave"
)

// bugOf names the bug of a corpus case. Some cases are one program, built or run differently.
func bugOf(path string) string {
	name, _, _ := strings.Cut(filepath.Base(filepath.Dir(path)), "-")
	for _, variant := range []string{"_O0", "_nodebug", "_debug", "_lite", "_full"} {
		name = strings.TrimSuffix(name, variant)
	}
	if same, ok := (files{"compressed_bundle": "null_arg", "devmem_ring": "lds_barrier"})[name]; ok {
		return same
	}
	return name
}

func TestCorpusBucketsAreItsBugs(t *testing.T) {
	cases := testenv.Cases(t, "rocm")
	r := Run([]string{testenv.Corpus(t, "rocm")}, Options{})
	if len(r.Failures) != len(cases) || len(r.Unreadable) > 0 {
		t.Fatalf("%d failures for %d cases; unreadable: %v", len(r.Failures), len(cases), r.Unreadable)
	}
	bugs, signatures := files{}, files{}
	for _, f := range r.Failures {
		dir, bug := filepath.Dir(f.Inputs[0]), bugOf(f.Inputs[0])
		if !slices.Equal(f.Inputs, testenv.DumpFiles(dir)) || !slices.Equal(f.Logs, []string{dir + "/stderr.txt"}) {
			t.Errorf("%v are joined with %v", f.Inputs, f.Logs)
		}
		if other, ok := bugs[f.Signature]; ok && other != bug {
			t.Errorf("%s and %s share %s", bug, other, f.Signature)
		}
		bugs[f.Signature] = bug
		if strings.Contains(dir, "_nodebug") {
			continue
		}
		if other, ok := signatures[bug]; ok && other != f.Signature {
			t.Errorf("%s has %s, but its bug also %s", dir, f.Signature, other)
		}
		signatures[bug] = f.Signature
	}
}

// job has 64 ranks on 8 hosts. Rank 37 is the culprit, and the others spin.
func job(t *testing.T, culprit string) folder {
	f := newFolder(t)
	for rank := range 64 {
		name := "hang_spin-gfx942"
		if rank == 37 {
			name = culprit
		}
		dir := fmt.Sprintf("node%02d/rank%d/", rank/8, rank)
		f.dump(name, dir+"gpucore", dir+"core")
	}
	return f
}

func TestFirstLineNamesTheCulprit(t *testing.T) {
	for culprit, want := range (files{
		"null_scalar-gfx942":  "Rank 37 (node04, GPU 03:00.0) failed while 63 others waited: ",
		"hang_barrier-gfx942": "Rank 37 (node04, GPU 03:00.0) differs from the other 63: ",
	}) {
		r := job(t, culprit).triage()
		if b := r.Buckets[0]; !strings.HasPrefix(render(t, "text", r), want) || len(r.Buckets) != 2 || b.Ranks != "0-36, 38-63" || b.Hosts != "node[00-07]" {
			t.Errorf("want %q:\n%s", want, render(t, "text", r))
		}
	}
}

// mixedFolder has pairs that only their contents tell apart, a log for them elsewhere, and much that is neither.
func mixedFolder(t *testing.T) folder {
	f := newFolder(t)
	f.dump("null_scalar-gfx942", "flat/a", "flat/z")
	f.dump("trap_id-gfx942", "flat/b", "flat/y")
	f.dump("illegal_inst-gfx942", "gpu/gpucore.1", "host/core.2")
	f.dump("trap_id-gfx942", "copies/gpucore.n1.5", "copies/core.n1.5")
	f.dump("trap_id-gfx942", "copies/gpucore.n2.5", "copies/core.n2.5")
	f.link("rocm/wild_pointer-gfx942/gpucore.zst", "halves/gpucore.9")
	f.link("rocm/agpr-gfx942/core.zst", "halves/core.9")
	log := strings.ReplaceAll(string(testenv.ReadFile(t, testenv.Corpus(t, "rocm", "illegal_inst-gfx942", "stderr.txt"))), "\n", "\n12: ")
	f.write("logs/job.out", log+"\n"+timeout(3, 1))
	f.write("junk/gpucore.77", "")
	f.write("junk/core.78", string(testenv.ReadFile(t, f.path("flat/a"))[:100]))
	f.write("junk/weights.bin", strings.Repeat("\x01\x02\x03\x90", 100))
	must(t, os.Symlink("..", f.path("junk/loop")))
	must(t, os.Symlink("nowhere", f.path("junk/dangling")))
	must(t, syscall.Mkfifo(f.path("junk/pipe"), 0o600))
	return f
}

func TestPairingAndUnreadableFiles(t *testing.T) {
	f := mixedFolder(t)
	r := f.triage()
	var failures, unreadable []string
	for _, failure := range r.Failures {
		failures = append(failures, strings.ReplaceAll(fmt.Sprint(failure.Inputs, " ", failure.Fault, " ", failure.Rank), f.dir+"/", ""))
	}
	for _, u := range r.Unreadable {
		if unreadable = append(unreadable, strings.TrimPrefix(u.Path, f.dir+"/")); u.Error == "" {
			t.Errorf("%s has no reason", u.Path)
		}
	}
	slices.Sort(failures)
	if want := []string{
		"[copies/gpucore.n1.5 copies/core.n1.5] trap unknown", "[copies/gpucore.n2.5 copies/core.n2.5] trap unknown",
		"[flat/a flat/z] memory_violation unknown", "[flat/b flat/y] trap unknown", "[gpu/gpucore.1 host/core.2] illegal_instruction 12",
		"[halves/gpucore.9] unknown unknown", "[logs/job.out] collective_timeout 3",
	}; !slices.Equal(failures, want) {
		t.Errorf("failures:\n%s", strings.Join(failures, "\n"))
	}
	if want := []string{"halves/core.9", "junk/core.78", "junk/dangling", "junk/gpucore.77", "junk/pipe", "junk/weights.bin"}; !slices.Equal(unreadable, want) {
		t.Errorf("unreadable: %v", r.Unreadable)
	}
}

func TestOutputIsTheSameHoweverTheWorkIsSplit(t *testing.T) {
	f := mixedFolder(t)
	paths, _ := filepath.Glob(f.dir + "/[c-h,l]*")
	options := Options{Workers: 1, Commands: []string{"bt"}}
	want := Run(paths, options)

	options.Workers = 7
	slices.Reverse(paths)
	sameOutput(t, "7 workers, other order", Run(append(paths, paths[0]), options), want)

	for _, count := range []int{1, 3, 16} {
		parts := newFolder(t)
		for index := range count {
			options.Shard = Shard{Index: index, Count: count}
			parts.write(options.Shard.FileName(), render(t, "json", Run(paths, options)))
		}
		merged, err := Merge([]string{parts.dir})
		must(t, err)
		sameOutput(t, fmt.Sprint(count, " shards"), merged, want)
	}
}

// Some of these have several failures in one line.
func TestFieldReportsGiveOneOutput(t *testing.T) {
	paths := []string{testenv.Corpus(t, "field")}
	want := Run(paths, Options{Workers: 1})
	for workers := 2; workers < 12; workers++ {
		sameOutput(t, fmt.Sprint(workers, " workers"), Run(paths, Options{Workers: workers}), want)
	}
}

func TestALogSaysWhatADumpCannot(t *testing.T) {
	f := newFolder(t)
	f.link("rocm/null_scalar-gfx942/gpucore.zst", "alone/gpucore.77")
	f.write("alone/job.out", "2: start\n3: "+kernelFault("n1", 0, "amplify")+"3: GPU core dump created: gpucore.77\n")
	if r := f.triage(); len(r.Failures) != 1 || r.Buckets[0].Kernel != "amplify" || r.Buckets[0].Ranks != "3" {
		t.Errorf("a GPU core without its host core:\n%s", render(t, "text", r))
	}

	f = newFolder(t)
	for rank := range 3 {
		f.dump("hang_spin-gfx942", fmt.Sprintf("rank%d/gpucore.7", rank), fmt.Sprintf("rank%d/core.7", rank))
	}
	f.write("rank1/stderr", memoryFault(1, 0x7000000)+"GPU core dump created: gpucore.7\n")
	if r := f.triage(); !strings.HasPrefix(r.Headline, "Rank 1 (GPU node-1) failed while 2 others waited") {
		t.Errorf("a fault that no wave shows:\n%s", render(t, "text", r))
	}
}

func TestRankAndHostFromTheHostCore(t *testing.T) {
	f := newFolder(t)
	f.dump("trap_id-gfx942", "rank1/gpucore", "blank")
	dump, err := coredump.Open([]string{f.path("rank1/gpucore"), f.path("blank")}, coredump.Options{})
	must(t, err)
	defer dump.Close()

	// The corpus's environments are blanked, so one is written back, below the program's name.
	const environment = "\x00SLURM_JOB_ID=5\x00HOSTNAME=login1\x00SLURM_PROCID=3\x00RANK=26\x00SLURMD_NODENAME=gpu-7\x00"
	core, at := testenv.ReadFile(t, f.path("blank")), rank.EnvironmentEnd(dump.Image)-wave.Address(len(environment))
	const headerSize, entrySize = 64, 56
	for entry := range slices.Chunk(core[headerSize:][:entrySize*int(binary.LittleEndian.Uint16(core[56:]))], entrySize) {
		field := func(offset int) uint64 { return binary.LittleEndian.Uint64(entry[offset:]) }
		if wave.RangeOf(wave.Address(field(16)), field(32)).Contains(at) {
			copy(core[field(8)+uint64(at)-field(16):], environment)
		}
	}
	if !bytes.Contains(core, []byte(environment)) {
		t.Fatal("the host core has no stack")
	}
	f.write("rank1/core", string(core))
	if got := Run([]string{f.path("rank1")}, Options{}).Failures[0].Origin; got.Rank != wave.Known(26) || got.RankFrom != HostCore || got.Host != "gpu-7" {
		t.Errorf("%+v", got)
	}
}

func TestProgramsInOtherFolders(t *testing.T) {
	f := newFolder(t)
	f.dump("oob_store-gfx942", "dumps/gpucore.7", "dumps/core.7")
	if text := render(t, "text", f.triage()); !strings.Contains(text, "scatter was not found") {
		t.Errorf("nothing says why there is no line:\n%s", text)
	}
	f.link("rocm/oob_store-gfx942/scatter.zst", "programs/scatter")
	named := Run([]string{f.dir + "/dumps", f.dir + "/programs"}, Options{})
	must(t, os.Rename(f.dir+"/programs", f.dir+"/bin"))
	for _, r := range []*Report{named, f.triage()} {
		if !strings.Contains(r.Headline, "scatter.hip:8") {
			t.Errorf("the program was not found:\n%s", render(t, "text", r))
		}
	}
}
