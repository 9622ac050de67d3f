package diagnose_test

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"gpudbg/internal/dev/testenv"
	"gpudbg/internal/diagnose"
	"gpudbg/wave"
)

// grade is how a verdict compares with what the rig saw. It is wrong if any one of its claims is.
type grade string

const (
	right   grade = "right"
	unknown grade = "unknown"
	wrong   grade = "wrong"
)

// trial is a specimen that has run.
type trial struct {
	*specimen
	*rig
	// guilty and causeLine are the marked lines, and data is the value of that argument.
	guilty, causeLine diagnose.Line
	data              wave.Address
	judgement
}

func (x *trial) enqueue(t testing.TB) {
	var args []uint64
	for _, p := range x.parameters {
		if args = append(args, p.value(x.rig)); p.name == "data" {
			x.data = wave.Address(args[len(args)-1])
		}
	}
	x.rig.enqueue(t, x.name, uint32(x.groups), x.block, args...)
}

// play runs the kernel, and reports whether it came to what it was meant to. A compiler can happen to cure a bug.
func (x *trial) play(t testing.TB, load func() *rig) bool {
	const forEver = 1 << 20
	x.rig = load()
	x.enqueue(t)
	rounds := x.interleave(t, x.fit, forEver)
	faulted := slices.ContainsFunc(x.waves, func(w *rigWave) bool { return w.truth != nil })
	if x.outcome == finishes {
		if len(x.waves) > 0 {
			return false
		}
		x.rig = load()
		x.enqueue(t)
		x.interleave(t, x.fit, 1+x.IntN(rounds))
	}
	return len(x.waves) > 0 && faulted == (x.outcome == faults)
}

func (x *trial) judgeFault(v *diagnose.Verdict) {
	j, w := &x.judgement, x.waves[v.WaveID.Value-1]
	check(j, "fault", true, v.Fault, wave.MemoryViolation)
	if problem := x.rig.wrong(v); problem != "" {
		j.wrong = append(j.wrong, problem)
	}
	check(j, "line", v.FaultPC.Known && v.Line != 0, v.Line, x.guilty)
	check(j, "lanes and address", v.FaultingLanes != nil && v.FaultAddress.Known, true, true)
	if v.Origin != nil && v.Origin.Traced && x.kind != "list walk" {
		check(j, "argument", true, v.Origin.Argument, "data")
	}
	cause := x.cause
	if x.exact != nil {
		thread := w.Index.Value*w.LaneCount + w.truth.lanes[0]
		if w.truth.address == x.data+wave.Address(x.exact(int(w.Workgroup.Position.Value[0]), thread)*int64(x.element.size)) {
			cause = ""
		}
	}
	if v.Cause != nil && v.Cause.Kind == diagnose.BadPointer {
		check(j, "bad pointer", true, string(v.Cause.Variable), x.variable)
	} else if x.judgeCause(v, cause) && cause == diagnose.WrappedIndex {
		check(j, "line of the cause", v.Cause.Line != 0, v.Cause.Line, x.causeLine)
	}
}

// judgeCause reports whether the verdict names a cause, and the right one.
func (x *trial) judgeCause(v *diagnose.Verdict, want diagnose.CauseKind) bool {
	got := cmp.Or(v.Cause, &diagnose.Cause{}).Kind
	check(&x.judgement, "cause", got != "" || want == "", got, want)
	return got == want && got != ""
}

func (x *trial) judgeHang(v *diagnose.Verdict) {
	j := &x.judgement
	check(j, "hang", v.Hang.Waiting, true, true)
	spins := slices.DeleteFunc(slices.Clone(v.Groups), func(g diagnose.Group) bool { return g.Activity != diagnose.Spinning })
	check(j, "spinning groups", len(spins) > 0, len(spins), 1)
	if len(spins) == 0 || len(spins[0].Polls) == 0 {
		x.judgeCause(v, x.cause)
		return
	}
	check(j, "line", true, v.Line, x.guilty)
	poll, w := spins[0].Polls[0], x.waves[v.WaveID.Value-1]
	if x.variable != "" {
		check(j, "variable", poll.Variable != "", string(poll.Variable), x.variable)
	}
	if data := x.waves[spins[0].Example-1].bytes(poll.Space, 0, poll.Address); poll.Value.Known && poll.Space == wave.Global {
		check(j, "value", true, byte(poll.Value.Value), data[0])
	}
	if !x.judgeCause(v, x.cause) {
		return
	}
	if x.causeLine != 0 {
		check(j, "line of the cause", v.Cause.Line != 0, v.Cause.Line, x.causeLine)
	}
	if holder := x.writers[word{poll.Space, poll.Address, w.Workgroup}.key()]; x.kind == "lock within a wave" {
		check(j, "holder", true, fmt.Sprint(w == holder.wave, v.Cause.Lanes), fmt.Sprint(true, []int{holder.lane}))
	}
	if counts := v.Cause.Workgroups; x.cause == diagnose.GridTooLarge {
		check(j, "workgroups", true, *counts, diagnose.Residency{Launched: uint64(x.groups), Resident: uint64(x.started), NeverStarted: wave.Known(uint64(x.groups) - uint64(x.started))})
	}
}

// verdict explains the snapshot, now and then with the page that the runtime would print, and grades the answer.
func (x *trial) verdict() (*diagnose.Verdict, grade) {
	var options diagnose.Options
	if first := slices.IndexFunc(x.waves, func(w *rigWave) bool { return w.truth != nil }); first >= 0 && x.IntN(3) == 0 {
		options.FaultPages = []diagnose.FaultPage{{Address: x.waves[first].truth.address &^ 4095, Source: "the runtime"}}
	}
	v := x.explain(options)
	switch x.outcome {
	case faults:
		x.judgeFault(v)
	case hangs:
		x.judgeHang(v)
	case finishes:
		check(&x.judgement, "hang", true, v.Hang.Waiting, false)
		x.judgeCause(v, "")
	}
	switch {
	case x.judgement.wrong != nil:
		return v, wrong
	case x.missing != nil:
		return v, unknown
	}
	return v, right
}

// tally counts grades by confidence, and by kind of kernel.
type tally struct {
	sync.Mutex
	byConfidence, byKind map[string]map[grade]int
	total, cured         int
}

func (y *tally) add(kind string, confidence diagnose.Confidence, g grade) {
	y.Lock()
	defer y.Unlock()
	y.total++
	for key, counts := range map[string]map[string]map[grade]int{string(confidence): y.byConfidence, kind: y.byKind} {
		if counts[key] == nil {
			counts[key] = map[grade]int{}
		}
		counts[key][g]++
	}
}

func (y *tally) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "%d kernels, besides %d that ran otherwise than meant\n", y.total, y.cured)
	for _, counts := range []map[string]map[grade]int{y.byConfidence, y.byKind} {
		for _, key := range slices.Sorted(maps.Keys(counts)) {
			fmt.Fprintf(&text, "%-28s %4d right %4d unknown %4d wrong\n", key, counts[key][right], counts[key][unknown], counts[key][wrong])
		}
	}
	return text.String()
}

var (
	generatedArchs  = []wave.Arch{"gfx942", "gfx90a", "gfx1100", "gfx942", "gfx1201", "gfx950", "gfx1030"}
	generatedLevels = []string{"-O3", "-O0", "-O2", "-O1"}
)

// runBatch compiles one kernel of each recipe in one file, and tries them.
func runBatch(t *testing.T, batch int, y *tally) {
	b := build{generatedArchs[batch%len(generatedArchs)], "-g " + generatedLevels[batch%len(generatedLevels)]}
	source := generatedPrelude
	var trials []*trial
	for n := range recipes {
		x := &trial{specimen: newSpecimen(uint64(batch*len(recipes) + n))}
		own := x.source()
		lineOf := func(mark string) diagnose.Line {
			if before, _, found := strings.Cut(own, mark); found {
				return diagnose.Line(1 + strings.Count(source+before, "\n"))
			}
			return 0
		}
		x.guilty, x.causeLine = lineOf("// guilty"), lineOf("// cause")
		source, trials = source+own, append(trials, x)
	}
	file := filepath.Join(t.TempDir(), "generated.hip")
	if err := os.WriteFile(file, []byte(source), 0o600); err != nil {
		t.Fatal(err)
	}
	object := b.compile(t, file)
	for _, x := range trials {
		t.Run(x.name, func(t *testing.T) {
			late := lateness{after: pick(x.specimen, 0, 7, 100, 1000), pastWait: x.IntN(2) == 0, garbage: x.IntN(2) == 0}
			if !x.play(t, func() *rig { return loadRig(t, b.arch, object, late) }) {
				y.Lock()
				defer y.Unlock()
				y.cured++
				t.Logf("cured: %s, %v", x.kind, b)
				return
			}
			v, g := x.verdict()
			y.add(x.kind, v.Confidence, g)
			report := fmt.Sprintf("%s %s: %s, %v, %+v: wrong %q, missing %q\n%s\n%s", g, v.Confidence, x.kind, b, late, x.judgement.wrong, x.missing, screen(v), x.source())
			if g == wrong && v.Confidence == diagnose.Certain {
				t.Error(report)
			} else if g != right {
				t.Log(report)
			}
		})
	}
}

// runBatches fails on any verdict that is wrong and certain, and if too few are right. GPUDBG_SEED chooses other kernels.
func runBatches(t *testing.T, batches int) {
	first, _ := strconv.Atoi(os.Getenv("GPUDBG_SEED"))
	y := &tally{byConfidence: map[string]map[grade]int{}, byKind: map[string]map[grade]int{}}
	t.Cleanup(func() {
		t.Log(y)
		counts := map[grade]int{}
		for _, grades := range y.byKind {
			for g, n := range grades {
				counts[g] += n
			}
		}
		if 10*y.cured > y.total || 9*counts[right] < 7*y.total || 50*counts[wrong] > y.total {
			t.Errorf("want nine in ten kernels to run as meant, seven in nine verdicts right, and at most one in fifty wrong")
		}
	})
	for batch := range batches {
		t.Run(strconv.Itoa(first*batches+batch), func(t *testing.T) {
			t.Parallel()
			runBatch(t, first*batches+batch, y)
		})
	}
}

func TestGeneratedKernels(t *testing.T) { runBatches(t, 5) }

func TestThousandGeneratedKernels(t *testing.T) {
	testenv.Long(t)
	runBatches(t, 56)
}
