package diagnose_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/internal/dev/testenv"
	"gpudbg/internal/diagnose"
	"gpudbg/internal/diagnose/report"
	"gpudbg/wave"
)

// far is an index that leads well out of any of the rig's buffers, and into no other.
const far = 1 << 28

// indices counts from 0, but for one bad value.
func indices[T int32 | int64](badAt int, bad T) []T {
	values := make([]T, 256)
	for i := range values {
		values[i] = T(i)
	}
	values[badAt] = bad
	return values
}

// bug is a way to make a kernel of testdata/bugs.hip fault.
type bug struct {
	name string
	run  func(t testing.TB, r *rig)
	// code is part of the guilty line, and argument the pointer that it goes through.
	code, argument string
	// hard bugs lose their address in some builds; the others never do.
	hard bool
}

var bugs = []bug{
	{name: "stores in a loop", code: "out[r * stride + i]", argument: "out", run: func(t testing.TB, r *rig) {
		r.launch(t, "strided", 2, 64, buffer[int32](r), 1000, 40)
	}},
	{name: "divergent store", code: "out[far + i]", argument: "out", run: func(t testing.TB, r *rig) {
		r.launch(t, "divergent", 2, 128, buffer[int32](r), buffer[int32](r), far)
	}},
	{name: "index from an atomic", code: "out[slot * stride]", hard: true, run: func(t testing.TB, r *rig) {
		r.launch(t, "ticket", 2, 64, buffer[int32](r), buffer[int32](r), 150)
	}},
	{name: "atomic", code: "atomicAdd(&bins", argument: "bins", run: func(t testing.TB, r *rig) {
		r.launch(t, "histogram", 2, 128, buffer[int32](r), buffer(r, indices[int32](200, far)...))
	}},
	{name: "second of three loads is null", code: "b[i]", argument: "b", run: func(t testing.TB, r *rig) {
		r.launch(t, "triad", 2, 64, buffer[int32](r), buffer[int32](r), 0, buffer[int32](r))
	}},
	{name: "two of three loads are freed", code: "b[i]", argument: "b", run: func(t testing.TB, r *rig) {
		a := buffer[int32](r)
		r.launch(t, "triad", 2, 64, buffer[int32](r), a, a+far, a+2*far)
	}},
	{name: "pinned memory before a null", code: "c[i]", argument: "c", run: func(t testing.TB, r *rig) {
		pinned := buffer[int32](r)
		r.process.find(wave.Address(pinned)).Kind = wave.HostMemory
		r.launch(t, "triad", 2, 64, buffer[int32](r), pinned, buffer[int32](r), 0)
	}},
	{name: "malloc memory before a null", code: "a[i]", hard: true, run: func(t testing.TB, r *rig) {
		heap := buffer[int32](r)
		b := r.process.find(wave.Address(heap))
		b.Kind, b.reachable = wave.HostMemory, false
		r.launch(t, "triad", 2, 64, buffer[int32](r), heap, buffer[int32](r), 0)
	}},
	{name: "index overwritten by the wave", code: "table[index]", hard: true, run: func(t testing.TB, r *rig) {
		r.launch(t, "consume", 2, 128, buffer[int32](r), buffer(r, indices[int32](130, far)...), buffer[int32](r))
	}},
	{name: "gather", code: "table[where[i]]", argument: "table", run: func(t testing.TB, r *rig) {
		r.launch(t, "gather", 2, 128, buffer[int32](r), buffer(r, indices[int64](130, far)...), buffer[int32](r))
	}},
	{name: "index overwritten later", code: "table[where[i]]", hard: true, run: func(t testing.TB, r *rig) {
		where := buffer(r, indices[int64](130, far)...)
		r.launch(t, "gather", 2, 128, buffer[int32](r), where, buffer[int32](r))
		r.process.find(wave.Address(where)).data[130*8] += 16
	}},
	{name: "load in a callee", code: "return table[index] + 1", argument: "table", run: func(t testing.TB, r *rig) {
		r.launch(t, "in_callee", 2, 64, buffer[int32](r), buffer[int32](r), far)
	}},
	{name: "store before a call", code: "out[i == 77 ? far : i]", argument: "out", run: func(t testing.TB, r *rig) {
		r.launch(t, "before_call", 2, 64, buffer[int32](r), buffer[int32](r), far)
	}},
	{name: "index from a division", code: "i / width * pitch", argument: "out", run: func(t testing.TB, r *rig) {
		r.launch(t, "transpose", 2, 64, buffer[int32](r), 100, far)
	}},
	{name: "index through LDS", code: "out[start + thread_index()]", argument: "out", run: func(t testing.TB, r *rig) {
		r.launch(t, "broadcast", 2, 128, buffer[int32](r), buffer[int64](r, 0, far))
	}},
	{name: "pipelined loop", code: "b[k * pitch + t]", argument: "b", run: func(t testing.TB, r *rig) {
		r.launch(t, "pipelined", 1, 128, buffer[int32](r), buffer[int32](r), buffer[int32](r), 5440, 8)
	}},
	{name: "index from another lane", code: "out[theirs]", argument: "out", run: func(t testing.TB, r *rig) {
		r.launch(t, "shuffled", 1, 128, buffer[int32](r), buffer(r, indices[int32](70, far)...))
	}},
	{name: "unrolled update", code: "y[i] += 2", argument: "y", run: func(t testing.TB, r *rig) {
		r.launch(t, "grid_stride", 1, 64, buffer[int32](r), buffer[int32](r), 20000, 1360)
	}},
	{name: "lanes chosen by data", code: "out[i + far]", argument: "out", run: func(t testing.TB, r *rig) {
		r.launch(t, "filtered", 1, 128, buffer[int32](r), buffer(r, indices[int32](70, 0x4000_0000)...), far)
	}},
	{name: "atomic slot in a branch", code: "out[atomicAdd(count", hard: true, run: func(t testing.TB, r *rig) {
		r.launch(t, "compact", 1, 64, buffer[int32](r, far), buffer[int32](r), buffer(r, indices[int32](0, 0)...))
	}},
	{name: "loop with loaded bounds", code: "x[columns[k]]", argument: "x", run: func(t testing.TB, r *rig) {
		rows := make([]int32, 65)
		for i := range rows {
			rows[i] = int32(3*i + i%2)
		}
		r.launch(t, "sparse_rows", 1, 64, buffer[int32](r), buffer(r, rows...), buffer(r, indices[int32](122, far)...), buffer[int32](r))
	}},
}

var (
	usualBuilds = []build{{"gfx942", "-g -O2"}, {"gfx942", "-g -O0"}, {"gfx90a", "-g -O2"}, {"gfx1201", "-g -O2"}}
	otherBuilds = []build{
		{"gfx90a", "-g -O0"}, {"gfx1201", "-g -O0"}, {"gfx1100", "-g -O2"}, {"gfx1100", "-g -O0"}, {"gfx1030", "-g -O2"},
		{"gfx906", "-g -O1"}, {"gfx950", "-g -O3"}, {"gfx1100", "-g -O2 -mwavefrontsize64"},
	}
	usualLateness = lateness{after: 100}
)

// damages are ways in which a dump says less than it might.
var damages = map[string]func(*rig){
	"no data": func(r *rig) {
		for _, b := range r.process.blocks[2:] {
			b.unsaved = true
		}
	},
	"no buffers listed": func(r *rig) {
		r.process.incomplete = true
		for _, b := range r.process.blocks[2:] {
			b.unlisted = true
		}
	},
	"no arguments": func(r *rig) { r.process.blocks[1].unsaved = true },
	"data changed": func(r *rig) {
		for _, b := range r.process.blocks[2:] {
			for i := 0; i < 2048; i += 8 {
				b.data[i] += 3
				b.data[i+4] += byte(i / 8 % 2)
			}
		}
	},
	"no identity": forgetIdentity,
}

// forgetIdentity makes waves look like a gfx90a's without HSA_ENABLE_DEBUG.
func forgetIdentity(r *rig) {
	r.dispatch.State = wave.InFlight
	for i, w := range r.snapshot.Waves {
		anonymous := *w
		anonymous.Dispatch, anonymous.Index = nil, wave.Optional[int]{}
		anonymous.Workgroup = &wave.Workgroup{LocalSize: w.Workgroup.LocalSize}
		r.snapshot.Waves[i] = &anonymous
	}
}

func (r *rig) explain(options diagnose.Options) *diagnose.Verdict {
	clear(r.process.read)
	return diagnose.Explain(r.snapshot, symbols.New(r.snapshot, symbols.Options{}), options)
}

// wrong says what a verdict states that is not so, or returns "".
func (r *rig) wrong(v *diagnose.Verdict) string {
	w := r.waves[v.WaveID.Value-1]
	switch truth := w.truth; {
	case v.FaultPC.Known && v.FaultPC.Value != truth.pc:
		return fmt.Sprintf("the instruction is at %v", truth.pc)
	case v.Access != "" && string(v.Access) != truth.access:
		return "the access is a " + truth.access
	case v.FaultingLanes != nil && !slices.Equal(v.FaultingLanes, truth.lanes):
		return fmt.Sprint("the lanes are ", truth.lanes)
	case v.FaultAddress.Known && v.FaultAddress.Value != truth.address:
		return fmt.Sprint("the address is ", truth.address)
	case v.Workgroup.Known && v.Workgroup != w.Workgroup.Position, v.WaveInGroup.Known && v.WaveInGroup != w.Index:
		return fmt.Sprint("it is wave ", w.Index, " of ", w.Workgroup.Position)
	}
	return ""
}

func screen(v *diagnose.Verdict) string {
	var text strings.Builder
	if err := report.Text(&text, v, report.Options{}); err != nil {
		panic(err)
	}
	return text.String()
}

// lineOf returns the line of testdata/bugs.hip that holds some code.
func lineOf(t testing.TB, code string) diagnose.Line {
	source, err := os.ReadFile("testdata/bugs.hip")
	before, _, found := strings.Cut(string(source), code)
	if err != nil || !found {
		t.Fatalf("no line has %q (%v)", code, err)
	}
	return diagnose.Line(1 + strings.Count(before, "\n"))
}

func checkBugs(t *testing.T, builds []build, latenesses ...lateness) {
	for _, b := range builds {
		for _, bug := range bugs {
			t.Run(b.String()+"/"+bug.name, func(t *testing.T) {
				for _, late := range latenesses {
					checkBug(t, b, bug, late)
				}
			})
		}
	}
}

func checkBug(t *testing.T, b build, bug bug, late lateness) {
	r := newRig(t, b, late)
	bug.run(t, r)
	v := r.explain(diagnose.Options{})
	wrong := r.wrong(v)
	t.Logf("%+v: %s, wrong: %q, address %v", late, v.Confidence, wrong, v.FaultAddress)
	switch {
	case wrong != "" && (v.Confidence == diagnose.Certain || !bug.hard):
		t.Errorf("%+v: %s, but:\n%s", late, wrong, screen(v))
	case bug.hard:
	case !v.FaultAddress.Known || v.Confidence == diagnose.Guess || v.Line != lineOf(t, bug.code):
		t.Errorf("%+v: want line %d with its address, but:\n%s", late, lineOf(t, bug.code), screen(v))
	case v.Origin == nil || v.Origin.Argument != bug.argument || !v.Origin.Traced:
		t.Errorf("%+v: want the address traced to %s, but:\n%s", late, bug.argument, screen(v))
	}
	for name, damage := range damages {
		r := newRig(t, b, late)
		bug.run(t, r)
		damage(r)
		v := r.explain(diagnose.Options{})
		if wrong := r.wrong(v); wrong != "" && v.Confidence == diagnose.Certain {
			t.Errorf("%+v, %s: %s, but:\n%s", late, name, wrong, screen(v))
		}
	}
}

func TestBugs(t *testing.T) { checkBugs(t, usualBuilds, usualLateness) }

func TestBugsEverywhere(t *testing.T) {
	testenv.Long(t)
	checkBugs(t, slices.Concat(usualBuilds, otherBuilds), usualLateness,
		lateness{after: 0}, lateness{after: 7, garbage: true}, lateness{after: 1000, pastWait: true, garbage: true})
}

func crash(t *testing.T, b build, name string) *rig {
	r := newRig(t, b, usualLateness)
	bugs[slices.IndexFunc(bugs, func(b bug) bool { return b.name == name })].run(t, r)
	return r
}
