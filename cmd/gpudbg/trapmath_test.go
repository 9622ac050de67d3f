package main

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"gpudbg/internal/amd/live/sample"
	"gpudbg/internal/dev/testenv"
	"gpudbg/wave"
)

// Each kernel goes wrong in work-item 21 alone, on the line with its number in the list.
const mathKernels = `kernel void softmax(global float *x, float big) { float v = ID == 21 ? -1 / (big - big) : x[ID], most = v + x[ID + 64];
  x[ID] = v - most; }
kernel void normalise(global float *x, float big) { x[ID + 64] = (x[ID] + 3) / (ID - 21); }
kernel void grow(global float *x, float big) { float v = x[ID] + (ID == 21 ? big : 1); for (int i = 0; i < 500; i++) v *= v > 1 ? 2 : 1; x[ID + 64] = v; }
kernel void narrow(global half *x, float big) { __builtin_store_halff(big * __builtin_amdgcn_exp2f(-9 * (ID - 21) * (ID - 21)), x + ID); }
kernel void nip(global float *x, float big) { x[ID] = (x[ID] + 3) / (ID - 21); }
kernel void late(global volatile float *x, float big) { while (x[0] == 0) {} x[ID + 64] = big / (ID - 21); }
`

func (m *machine) mathLaunch(kernel, level string) string {
	m.write("math.cl", mathKernels)
	m.run(fmt.Sprintf("%s -target amdgcn-amd-amdhsa -mcpu=%s -nogpulib -g %s -cl-fp32-correctly-rounded-divide-sqrt '-DID=(int)__builtin_amdgcn_workitem_id_x()' math.cl -o math.co",
		testenv.Tool(m.T, "clang"), m.arch, level))
	return "gpusim app --code math.co --grid 64 --block 64 --arg buf:4096 --arg f32:131072 --kernel " + kernel
}

func TestTheFirstNaN(t *testing.T) {
	type trial struct {
		arch                             wave.Arch
		level, kernel, errors, operation string
		line                             int
	}
	var trials []trial
	for _, arch := range slices.DeleteFunc(testenv.GPUs(), func(arch wave.Arch) bool { return arch == "gfx1030" }) {
		for _, level := range []string{"-O2", "-O0"} {
			trials = append(trials,
				trial{arch, level, "softmax", "invalid", "-inf + inf gives NaN", 2},
				trial{arch, level, "normalise", "invalid,divide", "3 / 0 gives inf", 3},
				trial{arch, level, "grow", "overflow", "1.7014118e+38", 4},
				trial{arch, level, "narrow", "overflow", "is too large for 16 bits", 5},
				// The store may have replaced the operand.
				trial{arch, level, "nip", "divide", "", 6})
		}
	}
	for _, c := range some(trials, 3) {
		t.Run(c.kernel+c.level+"/"+string(c.arch), func(t *testing.T) {
			t.Parallel()
			m := newMachine(t, c.arch, nil)
			m.start("gpudbg watch -o dumps --trap-math " + c.errors + " --kernel '^(soft|n|g)' -- " + m.mathLaunch(c.kernel, c.level)).ends(aborted)
			got := decode[struct {
				Arithmetic, Confidence, Summary string
				Line                            int
				Lanes                           []int `json:"faulting_lanes"`
			}](m, "gpucore explain --json "+m.dumps(1)[0])
			if lost := c.kernel == "nip" && c.level == "-O0" && got.Confidence == "guess"; lost {
				return
			}
			if !strings.Contains(got.Arithmetic, c.operation) || got.Line != c.line || !slices.Equal(got.Lanes, []int{21}) || got.Confidence == "guess" {
				t.Errorf("want %s on line %d in lane 21: %+v", c.operation, c.line, got)
			}
		})
	}
}

func TestOtherKernelsGoOnWithTheirNaNs(t *testing.T) {
	onEachGPU(t, func(m *machine) {
		launch := m.mathLaunch("softmax", "-O2") + " --repeat 3"
		if m.arch == "gfx1030" {
			m.match(m.start("gpudbg watch -o dumps --trap-math invalid -- "+launch).ends(1), "cannot trap arithmetic while a gfx1030")
			return
		}
		result := func(output string) string { return regexp.MustCompile(`(?s)crc32.*`).FindAllString(output, 1)[0] }
		if alone, watched := m.run(launch), m.run("gpudbg watch -o dumps --trap-math invalid,divide --kernel attention -- "+launch); result(alone) != result(watched) {
			m.Errorf("alone:\n%s\nwatched:\n%s", alone, watched)
		}
		m.match(m.rig.Trace.String(), "raise .*(math|arithmetic)")
		m.dumps(0)
	})
}

func TestRescueTurnsMathTrapsOff(t *testing.T) {
	t.Parallel()
	m := newMachine(t, "gfx942", nil)
	m.forgiving = true
	listener := m.start("gpudbg watch -o dumps --trap-math divide -- sh -c 'echo pid $$; exec " + m.mathLaunch("late", "-O2") + "'")
	pid := listener.await(`pid (\d+)\n`)
	flag := listener.await(`bytes at (\w+)\n`)
	m.eventually("its wave runs", func() bool {
		return decode[sample.Profile](m, "gpudbg sample --json -f -o wait.pprof -n 1 "+pid).WaveSamples > 0
	})
	listener.signal(syscall.SIGKILL)
	<-listener.Exited()
	m.match(m.run("gpudbg ps"), pid+" .*needs rescue")
	m.match(m.rescue(pid), "turned the traps of --trap-math off")
	m.poke(pid, flag, 3, 0x3f)
	m.match(listener.ends(-int(syscall.SIGKILL)), "crc32")
}
