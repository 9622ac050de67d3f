package diagnose_test

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"gpudbg/internal/diagnose"
	"gpudbg/wave"
)

func TestWaveWithoutIdentityIsPlaced(t *testing.T) {
	for _, groups := range []uint32{4, 400} {
		r := newRig(t, build{"gfx90a", "-g -O2"}, usualLateness)
		wide := r.process.add(bufferBase, make([]byte, 8*256*groups), wave.DeviceMemory)
		wide.data[8*(256*(groups-2)+70)+3] = far >> 24
		r.launch(t, "gather", groups, 256, uint64(r.process.add(bufferBase+bufferApart, make([]byte, 4*256*groups), wave.DeviceMemory).Start),
			uint64(wide.Start), buffer[int32](r))
		forgetIdentity(r)
		v := r.explain(diagnose.Options{})
		if r.wrong(v) != "" || !v.FaultAddress.Known || v.KernelArgs == nil || !strings.Contains(screen(v), fmt.Sprintf("(%d,0,0)", groups-2)) {
			t.Errorf("%d workgroups: %s\n%s", groups, r.wrong(v), screen(v))
		}
	}
}

func TestReportedPageDecides(t *testing.T) {
	r := crash(t, usualBuilds[0], "malloc memory before a null")
	if v := r.explain(diagnose.Options{}); v.Confidence == diagnose.Certain || len(v.Candidates) != 2 {
		t.Errorf("without a log, want two candidates:\n%s", screen(v))
	}
	page := diagnose.FaultPage{Address: r.waves[0].truth.address, Source: "the driver"}
	v := r.explain(diagnose.Options{FaultPages: []diagnose.FaultPage{page}})
	if r.wrong(v) != "" || v.Confidence != diagnose.Certain || v.FaultMemory.Kind != diagnose.HostRegion {
		t.Errorf("with one: %s\n%s", r.wrong(v), screen(v))
	}

	r = crash(t, usualBuilds[0], "atomic")
	if v := r.explain(diagnose.Options{FaultPages: []diagnose.FaultPage{{Address: 0x1234000, Source: "the driver"}}}); v.Confidence == diagnose.Certain {
		t.Errorf("a log that names another page leaves the verdict certain:\n%s", screen(v))
	}
}

func TestPreciseMemoryNeedsNoAddress(t *testing.T) {
	r := newRig(t, usualBuilds[0], lateness{})
	a := buffer[int32](r)
	r.launch(t, "triad", 1, 64, buffer[int32](r), a, a, a+far)
	damages["no buffers listed"](r)
	if v := r.explain(diagnose.Options{}); len(v.Candidates) < 2 {
		t.Errorf("want several candidates:\n%s", screen(v))
	}
	if v := r.explain(diagnose.Options{PreciseMemory: true}); r.wrong(v) != "" || len(v.Candidates) > 0 || !v.FaultAddress.Known {
		t.Errorf("%s\n%s", r.wrong(v), screen(v))
	}
}

// What a diagnosis reads ends up in dumps that people publish.
func TestReadsOnlyWhatTheAddressNeeds(t *testing.T) {
	r := crash(t, usualBuilds[0], "loop with loaded bounds")
	r.explain(diagnose.Options{})
	y, x := r.process.blocks[2], r.process.blocks[5]
	if n := r.process.read[x.Start] + r.process.read[y.Start]; n > 0 {
		t.Errorf("read %d bytes of vectors that no address depends on", n)
	}
}

func TestStrippedFunctorKernel(t *testing.T) {
	for _, c := range []struct {
		null bool
		want string
	}{{false, "just past the memory that argument `#2+24` points into"}, {true, "argument `#2+24`"}} {
		r := newRig(t, build{"gfx942", "-O3 -Xoffload-linker --strip-all"}, usualLateness)
		out, in := buffer[int32](r), buffer[int32](r)
		if c.null {
			in = 0
		}
		r.launch(t, "elementwise_kernel", 2, 64, 128, 128, uint64(math.Float32bits(2)), out, in, 200)
		v := r.explain(diagnose.Options{})
		fields := v.KernelArgs[1].Fields
		if r.wrong(v) != "" || v.Confidence != diagnose.Certain || !strings.Contains(v.Summary, c.want) ||
			len(fields) == 0 || !fields[0].Guessed || fields[0].Value.String() != wave.Address(out).String() ||
			!strings.Contains(string(v.NextStep), "Python") || !strings.Contains(string(v.NextStep), "PYTORCH_NO_HIP_MEMORY_CACHING") {
			t.Errorf("%s\n%s", r.wrong(v), screen(v))
		}
	}
}

func TestStructArgumentIsOpened(t *testing.T) {
	r := newRig(t, usualBuilds[0], usualLateness)
	r.launch(t, "elementwise_kernel", 2, 64, 128, 128, uint64(math.Float32bits(2)), buffer[int32](r), buffer[int32](r), 200)
	if v := r.explain(diagnose.Options{}); v.Origin == nil || v.Origin.Argument != "f.data[1]" || v.KernelArgs[1].Fields[1].Value != "2" {
		t.Error(screen(v))
	}
}

func TestWhichAssertFailed(t *testing.T) {
	for _, b := range append(slices.Clone(usualBuilds), build{"gfx942", "-O3 -Xoffload-linker --strip-all"}) {
		signatures := map[string]bool{}
		for expression, key := range map[string]int32{"key >= 0": -4, "key < limit": 900} {
			r := newRig(t, b, usualLateness)
			r.launch(t, "two_asserts", 1, 64, buffer[int32](r), buffer(r, indices(9, key)...), 256)
			v := r.explain(diagnose.Options{})
			if string(v.AssertMessage) != expression || v.AssertAt.File != "testdata/bugs.hip" || v.Line != lineOf(t, "assert("+expression) || !slices.Equal(v.FaultingLanes, []int{9}) {
				t.Errorf("%v: want %q:\n%s", b, expression, screen(v))
			}
			signatures[v.Signature] = true
		}
		if len(signatures) != 2 {
			t.Errorf("%v: two asserts share a signature", b)
		}
	}
}

func TestSignatures(t *testing.T) {
	signature := func(b build, first, second uint64) string {
		r := newRig(t, b, usualLateness)
		r.launch(t, "two_bugs", 1, 64, buffer[int32](r), first, second)
		return r.explain(diagnose.Options{}).Signature
	}
	for _, b := range append(slices.Clone(usualBuilds), build{"gfx942", "-O3 -Xoffload-linker --strip-all"}) {
		load, store, lastStore := signature(b, far, 0), signature(b, 0, far), signature(b, 7000, 7000)
		if load == store || store == lastStore || load == lastStore {
			t.Errorf("%v: three bugs have the signatures %s, %s and %s", b, load, store, lastStore)
		}
		if other := signature(b, 0, 3*far); other != store {
			t.Errorf("%v: one bug has the signatures %s and %s", b, store, other)
		}
		if want := signature(usualBuilds[0], 0, far); strings.Contains(b.flags, "-g") && store != want {
			t.Errorf("%v: the signature is %s, and %s for %v", b, store, want, usualBuilds[0])
		}
	}
}

func TestSpinOnLock(t *testing.T) {
	for _, b := range usualBuilds {
		r := newRig(t, b, usualLateness)
		r.launch(t, "locked", 40, 128, buffer[int32](r), buffer[int32](r, 1))
		v := r.explain(diagnose.Options{})
		if v.Fault != wave.NoFault || !v.Hang.Waiting || v.Confidence != diagnose.Likely || v.Line != lineOf(t, "while (__hip_atomic_exchange") ||
			v.Groups[0].Count != 40 || v.Cause.Kind != diagnose.LeakedLock || !strings.Contains(v.Summary, "`*lock` is a lock") {
			t.Errorf("%v:\n%s", b, screen(v))
		}
	}
}

func TestCausesOfNearKinds(t *testing.T) {
	for kernel, want := range map[string]diagnose.CauseKind{
		"shared_lock": diagnose.ParkedLanes, "ticket_lock": diagnose.ParkedLanes, "left_neighbour": diagnose.WrappedIndex,
	} {
		for _, b := range usualBuilds {
			r := newRig(t, b, usualLateness)
			args := []uint64{buffer[int32](r), buffer[int32](r)}
			if kernel == "shared_lock" {
				args = args[:1]
			}
			r.launch(t, kernel, 1, 64, args...)
			if v := r.explain(diagnose.Options{}); v.Cause == nil || v.Cause.Kind != want {
				t.Errorf("%s, %v:\n%s", kernel, b, screen(v))
			}
		}
	}
}

func TestWavesThatTakeTurnsDoNotHang(t *testing.T) {
	for _, b := range usualBuilds {
		for _, kernel := range []string{"lock_at_work", "taking_turns"} {
			r := newRig(t, b, usualLateness)
			r.launch(t, kernel, 2, 64, buffer[int32](r), buffer[int32](r), 1<<30)
			if v := r.explain(diagnose.Options{}); v.Hang.Waiting {
				t.Errorf("%s, %v:\n%s", kernel, b, screen(v))
			}
		}
		r := newRig(t, b, usualLateness)
		r.launch(t, "two_tries", 1, 64, buffer[int32](r, 7))
		if v := r.explain(diagnose.Options{}); !v.Hang.Waiting {
			t.Errorf("%v:\n%s", b, screen(v))
		}
	}
}

// A loop that reads one address is no spin if its end does not depend on what it reads.
func TestLongLoopIsNoSpin(t *testing.T) {
	for _, b := range usualBuilds {
		r := newRig(t, b, usualLateness)
		r.launch(t, "busy", 1, 64, buffer[int32](r), buffer[int32](r), 1<<30)
		if v := r.explain(diagnose.Options{}); v.Hang.Waiting || v.Groups[0].Activity != diagnose.Running {
			t.Errorf("%v:\n%s", b, screen(v))
		}
	}
}

func TestBadIndexIsNamed(t *testing.T) {
	for _, b := range usualBuilds {
		for name, want := range map[string]string{"atomic": "`keys[200]`", "gather": "`where[130]`", "loop with loaded bounds": "`columns[122]`"} {
			v := crash(t, b, name).explain(diagnose.Options{})
			if o := v.Operand; o == nil || o.Value.String() != fmt.Sprint(far) || o.Origin.Description != want {
				t.Errorf("%v: want %s:\n%s", b, want, screen(v))
			}
		}
	}
}

func TestCallThroughBadPointer(t *testing.T) {
	for _, b := range usualBuilds {
		r := newRig(t, b, usualLateness)
		r.launch(t, "call_back", 1, 64, buffer[int32](r), 0)
		if v := r.explain(diagnose.Options{}); v.Line != lineOf(t, "= hook(") || !strings.Contains(v.Summary, "jumped to null") {
			t.Errorf("%v:\n%s", b, screen(v))
		}
	}
}

// No instruction there can overflow, so none is blamed.
func TestArithmeticErrorWithoutArithmetic(t *testing.T) {
	r := newRig(t, usualBuilds[0], lateness{})
	r.launch(t, "two_bugs", 1, 64, buffer[int32](r), 0, far)
	w := r.waves[0]
	w.Stop = &wave.Stop{Reasons: wave.StopFPOverflow, Fault: wave.MathError}
	v := r.explain(diagnose.Options{})
	if v.FaultPC.Known || v.Confidence != diagnose.Guess || v.FaultingLanes != nil || !strings.Contains(v.Summary, "floating-point overflow") {
		t.Error(screen(v))
	}
}

func TestLanesThatRestOnMemoryAreNotCertain(t *testing.T) {
	r := newRig(t, usualBuilds[0], usualLateness)
	flags := buffer[int32](r, 0, 1000, 0, 0)
	r.launch(t, "forgetful", 1, 64, buffer[int32](r), flags, far)
	r.process.find(wave.Address(flags)).data[3*4] = 200
	if v := r.explain(diagnose.Options{}); r.wrong(v) != "" && v.Confidence == diagnose.Certain || v.Line != lineOf(t, "out[far - i]") {
		t.Errorf("%s\n%s", r.wrong(v), screen(v))
	}
}

func TestOpenCLBodyHasItsKernelsName(t *testing.T) {
	r := newRig(t, usualBuilds[0], usualLateness)
	r.launch(t, "split", 1, 64, 0)
	if v := r.explain(diagnose.Options{}); v.Function != "split" || v.Line != lineOf(t, "out[global_index()] = 2") {
		t.Error(screen(v))
	}
}
