package diagnose_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"gpudbg/coredump"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/internal/dev/testenv"
	"gpudbg/internal/diagnose"
	"gpudbg/internal/job/gpulog"
	"gpudbg/wave"
)

// corpusTruth is a case's truth.json.
type corpusTruth struct {
	Fault                  wave.Fault
	Kernel, Function, File string
	Line                   diagnose.Line
	Access                 string
	Build                  string
	Waves                  int
	AtBarrier              int                        `json:"waves_at_barrier"`
	AssertMessage          string                     `json:"assert_message"`
	KernelArgs             map[string]json.RawMessage `json:"kernel_args"`
	CallStack              []diagnose.Place           `json:"call_stack"`
	FaultingWaves          []struct {
		Workgroup   wave.Dim3
		WaveInGroup int `json:"wave_in_group"`
		Lanes       []int
		FaultPC     wave.Address `json:"fault_pc"`
		StopPC      wave.Address `json:"stop_pc"`
		Address     wave.Optional[wave.Address]
	} `json:"faulting_waves"`
}

// corpusCase is an open dump of the corpus, with its program beside it.
type corpusCase struct {
	name, dir, unpacked string
	truth               corpusTruth
	snapshot            *wave.Snapshot
}

func openCase(t testing.TB, dir string) *corpusCase {
	t.Helper()
	c := &corpusCase{name: filepath.Base(dir), dir: dir, unpacked: t.TempDir()}
	dump, err := coredump.Open(testenv.DumpFiles(dir), coredump.Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { dump.Close() })
	c.snapshot = dump.Snapshot
	packed, _ := filepath.Glob(filepath.Join(dir, "*.zst"))
	for _, file := range packed {
		if name := strings.TrimSuffix(filepath.Base(file), ".zst"); !strings.HasSuffix(name, "core") && !strings.HasSuffix(name, ".json") {
			testenv.Unpack(t, file, c.unpacked, name)
		}
	}
	if text, err := os.ReadFile(filepath.Join(dir, "truth.json")); err == nil {
		if err := json.Unmarshal(text, &c.truth); err != nil {
			t.Fatal(err)
		}
	}
	return c
}

// explain diagnoses the case as seen through some memory.
func (c *corpusCase) explain(memory wave.Memory, options diagnose.Options) *diagnose.Verdict {
	snapshot := *c.snapshot
	snapshot.Memory = memory
	return diagnose.Explain(&snapshot, symbols.New(&snapshot, symbols.Options{SearchPath: []string{c.unpacked}}), options)
}

// judgement lists what a verdict has wrong, and what it leaves out.
type judgement struct{ wrong, missing []string }

func check[T any](j *judgement, what string, known bool, got, want T) {
	switch {
	case !known:
		j.missing = append(j.missing, what)
	case !reflect.DeepEqual(got, want):
		j.wrong = append(j.wrong, fmt.Sprintf("%s is %v, not %v", what, want, got))
	}
}

func (c *corpusCase) judge(v *diagnose.Verdict) (j judgement) {
	truth := &c.truth
	check(&j, "fault", true, v.Fault, truth.Fault)
	check(&j, "wave count", true, v.WaveCount, truth.Waves)
	kernel, _, _ := strings.Cut(strings.TrimPrefix(truth.Kernel, "void "), "(")
	check(&j, "kernel", v.Kernel != "", string(v.Kernel), kernel)
	if truth.AssertMessage != "" {
		check(&j, "assert", v.AssertMessage != "", string(v.AssertMessage), truth.AssertMessage)
		if at := v.AssertAt; at != nil && at.File != "" {
			check(&j, "assert's file", true, string(at.File), truth.File)
		}
	}
	if truth.Access != "" {
		check(&j, "access", v.Access != "", string(v.Access), strings.TrimPrefix(truth.Access, "scalar "))
	}
	if strings.Contains(truth.Build, " -g ") {
		c.judgeSource(&j, v)
	}
	if len(truth.FaultingWaves) == 0 {
		return j
	}
	blamed := truth.FaultingWaves[0]
	for _, w := range truth.FaultingWaves {
		if wave.Known(w.Workgroup) == v.Workgroup && wave.Known(w.WaveInGroup) == v.WaveInGroup {
			blamed = w
		}
	}
	check(&j, "workgroup", v.Workgroup.Known, v.Workgroup.Value, blamed.Workgroup)
	check(&j, "wave", v.WaveInGroup.Known, v.WaveInGroup.Value, blamed.WaveInGroup)
	check(&j, "stop_pc", v.StopPC.Known, v.StopPC.Value, blamed.StopPC)
	check(&j, "fault_pc", v.FaultPC.Known, v.FaultPC.Value, blamed.FaultPC)
	check(&j, "lanes", v.FaultingLanes != nil, v.FaultingLanes, blamed.Lanes)
	if blamed.Address.Known {
		check(&j, "address", v.FaultAddress.Known, v.FaultAddress.Value, blamed.Address.Value)
	}
	return j
}

func (c *corpusCase) judgeSource(j *judgement, v *diagnose.Verdict) {
	truth := &c.truth
	check(j, "place", v.Line != 0, fmt.Sprint(v.Function, " ", path.Base(string(v.File)), v.Line), fmt.Sprint(truth.Function, " ", truth.File, truth.Line))
	var stack []diagnose.Place
	for _, f := range v.CallStack {
		if !f.Toolchain && f.Line != 0 {
			stack = append(stack, diagnose.Place{Function: f.Function, Line: f.Line})
		}
	}
	check(j, "stack", len(stack) >= len(truth.CallStack), stack, truth.CallStack)
	for name, want := range truth.KernelArgs {
		i := slices.IndexFunc(v.KernelArgs, func(a diagnose.Argument) bool { return string(a.Name) == name && a.Value != "" })
		var got diagnose.Literal
		if i >= 0 {
			got = v.KernelArgs[i].Value
		}
		check(j, "argument "+name, i >= 0, string(got), string(want))
	}
}

// withoutData is a dump whose device buffers are gone. If unlisted, so is all that tells where they were.
type withoutData struct {
	wave.Memory
	gone     []wave.Range
	unlisted bool
}

func (m withoutData) isGone(addr wave.Address) bool {
	return slices.ContainsFunc(m.gone, func(r wave.Range) bool { return r.Contains(addr) })
}

func (m withoutData) ReadAt(p []byte, addr wave.Address) (int, error) {
	if m.isGone(addr) {
		return 0, &wave.MemoryError{Address: addr, Err: wave.ErrNotSaved}
	}
	return m.Memory.ReadAt(p, addr)
}

func (m withoutData) Map() *wave.MemoryMap {
	if !m.unlisted {
		return m.Memory.Map()
	}
	return &wave.MemoryMap{Mappings: slices.DeleteFunc(slices.Clone(m.Memory.Map().Mappings), func(mapping wave.Mapping) bool {
		return m.isGone(mapping.Start) || mapping.Kind == wave.ReservedMemory
	})}
}

func TestCorpus(t *testing.T) {
	bugOf := map[string]string{}
	signatureOf := map[string]string{}
	for _, dir := range testenv.Cases(t, "rocm") {
		t.Run(filepath.Base(dir), func(t *testing.T) {
			c := openCase(t, dir)
			v := c.explain(c.snapshot.Memory, diagnose.Options{})
			if j := c.judge(v); j.wrong != nil || j.missing != nil {
				t.Errorf("wrong: %q, missing: %q\n%s", j.wrong, j.missing, screen(v))
			}
			t.Log(v.Confidence)
			checkBarriers(t, c, v)
			checkRoundTrip(t, v)
			checkWithoutData(t, c, v)
			checkWithLog(t, c)

			bug := c.truth.File + fmt.Sprint(strings.Contains(c.truth.Build, " -g "))
			if other, ok := signatureOf[bug]; ok && other != v.Signature {
				t.Errorf("one bug has the signatures %s and %s", other, v.Signature)
			}
			if other, ok := bugOf[v.Signature]; ok && other != bug {
				t.Errorf("%s and %s share the signature %s", other, bug, v.Signature)
			}
			signatureOf[bug], bugOf[v.Signature] = v.Signature, bug
		})
	}
}

func checkBarriers(t *testing.T, c *corpusCase, v *diagnose.Verdict) {
	waiting := 0
	for _, g := range v.Groups {
		if g.Activity == diagnose.AtBarrier {
			waiting += g.Count
		}
	}
	if waiting != c.truth.AtBarrier {
		t.Errorf("%d waves wait at a barrier, not %d", c.truth.AtBarrier, waiting)
	}
	if hung := strings.HasPrefix(c.name, "hang_"); hung != (v.Hang != nil && v.Hang.Waiting) {
		t.Errorf("hung is %v, but:\n%s", hung, screen(v))
	}
}

func checkRoundTrip(t *testing.T, v *diagnose.Verdict) {
	text, err := json.Marshal(v)
	if err != nil {
		t.Fatal(err)
	}
	var back diagnose.Verdict
	if err := json.Unmarshal(text, &back); err != nil {
		t.Fatal(err)
	}
	if back.Wave, back.Lane = v.Wave, v.Lane; !reflect.DeepEqual(&back, v) {
		t.Errorf("a trip through JSON changes the verdict:\n%+v\n%+v", v, &back)
	}
}

func checkWithoutData(t *testing.T, c *corpusCase, whole *diagnose.Verdict) {
	var gone []wave.Range
	for _, d := range whole.Dispatches {
		for _, b := range d.Buffers {
			if b.Memory.Mapping != nil {
				gone = append(gone, *b.Memory.Mapping)
			}
		}
	}
	for _, unlisted := range []bool{false, true} {
		v := c.explain(withoutData{c.snapshot.Memory, gone, unlisted}, diagnose.Options{})
		if j := c.judge(v); j.wrong != nil && v.Confidence == diagnose.Certain {
			t.Errorf("without data: %q, but:\n%s", j.wrong, screen(v))
		}
	}
}

// With the runtime's message, every fault in a page is beyond doubt. Lanes in other pages of reserved space are not.
func checkWithLog(t *testing.T, c *corpusCase) {
	if c.truth.Fault != wave.MemoryViolation {
		return
	}
	log, err := gpulog.ScanFile(filepath.Join(c.dir, "stderr.txt"))
	if err != nil {
		t.Fatal(err)
	}
	v := c.explain(c.snapshot.Memory, diagnose.Options{FaultPages: diagnose.ReportedPages(log, wave.Optional[int]{})})
	otherPages := slices.ContainsFunc(v.Lanes, func(l diagnose.Lane) bool {
		return l.Address.Value>>12 != v.FaultAddress.Value>>12 && c.snapshot.Memory.Map().KindAt(l.Address.Value) == wave.ReservedMemory
	})
	if j := c.judge(v); j.wrong != nil || j.missing != nil || v.Confidence != diagnose.Certain && !otherPages {
		t.Errorf("with the log, wrong: %q, missing: %q\n%s", j.wrong, j.missing, screen(v))
	}
}

// The matrix's registers are random, so they prove nothing. Each faulted wave is tried as the only one.
func TestRandomRegistersProveNothing(t *testing.T) {
	tried := 0
	for _, dir := range testenv.Cases(t, "matrix") {
		c := openCase(t, dir)
		table := symbols.New(c.snapshot, symbols.Options{})
		for _, w := range slices.Clone(c.snapshot.Waves) {
			if w.Fault() != wave.MemoryViolation && w.Fault() != wave.ApertureViolation {
				continue
			}
			tried++
			c.snapshot.Waves = []*wave.Wave{w}
			if v := diagnose.Explain(c.snapshot, table, diagnose.Options{}); v.Confidence == diagnose.Certain {
				t.Errorf("%s:\n%s", c.name, screen(v))
			}
		}
	}
	if tried == 0 {
		t.Error("the matrix has no memory fault")
	}
}

func BenchmarkExplain(b *testing.B) {
	for _, name := range []string{"scale/one-wave", "scale/mi300x-x8", "rocm/oob_store-gfx942", "rocm/assert-gfx942", "rocm/lds_barrier-gfx90a"} {
		b.Run(name, func(b *testing.B) {
			c := openCase(b, testenv.Corpus(b, name))
			b.ReportAllocs()
			for b.Loop() {
				c.explain(c.snapshot.Memory, diagnose.Options{})
			}
		})
	}
}
