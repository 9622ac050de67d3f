package doctor_test

import (
	"io/fs"
	"strings"
	"testing"
	"testing/fstest"

	amd "gpudbg/internal/amd/checkup"
	nvidia "gpudbg/internal/nvidia/checkup"
	"gpudbg/internal/watch/doctor"
	"gpudbg/wave"
)

const (
	library = "opt/rocm/lib/libhsa-runtime64.so.1"
	gpuNode = "sys/class/kfd/kfd/topology/nodes/1/properties"
	pattern = "proc/sys/kernel/core_pattern"
	systemd = "usr/lib/systemd/systemd-coredump"
)

type settings = map[string]string

// healthy returns a machine on which all is well but for the changes: files by path, variables by "$NAME".
func healthy(changes settings) *doctor.Machine {
	files, env := fstest.MapFS{}, settings{}
	for _, layer := range []settings{{
		library: "GPU core dump HSA_COREDUMP_PATTERN HSA_ENABLE_LIGHTWEIGHT_COREDUMP",
		gpuNode: properties("90402", "1024"),
		pattern: "/dumps/core.%h.%p\n",

		"sys/class/kfd/kfd/topology/nodes/0/properties":             "simd_count 0\n",
		"sys/class/kfd/kfd/topology/nodes/1/mem_banks/0/properties": "size_in_bytes 206141652992\n",

		"dev/kfd": "", "dumps/.keep": "", "job/.keep": "",
		"proc/self/coredump_filter": "00000033\n",
		"proc/self/mounts":          "/dev/sda1 / ext4 rw 0 0\n",
	}, changes} {
		for name, text := range layer {
			if variable, ok := strings.CutPrefix(name, "$"); ok {
				env[variable] = text
			} else {
				files[name] = &fstest.MapFile{Data: []byte(text)}
			}
		}
	}
	return &doctor.Machine{
		Root: files, Dir: "/job", CoreLimit: doctor.Unlimited, MaxCoreLimit: doctor.Unlimited,
		Getenv:     func(name string) string { return env[name] },
		Free:       func(string) (uint64, error) { return 1 << 40, nil },
		OpenDevice: func(path string) error { _, err := fs.Stat(files, path[1:]); return err },
		Access:     func(path string, _ uint32) error { _, err := fs.Stat(files, path[1:]); return err },
	}
}

func properties(target, debugProp string) string {
	return "simd_count 1216\ngfx_target_version " + target + "\ncapability 746037888\ndebug_prop " + debugProp + "\n"
}

func TestExamine(t *testing.T) {
	const cudaOn = "$CUDA_ENABLE_COREDUMP_ON_EXCEPTION"
	const h100 = "proc/driver/nvidia/gpus/0000:01:00.0/information"
	for _, c := range []struct {
		name    string
		changes settings
		adjust  func(*doctor.Machine)
		usable  doctor.Outlook
		says    string
	}{
		{"all is well", nil, nil, doctor.Yes, "ok    The GPU core goes to /dumps/core.%h.%p.gpu."},
		{"no limit raised", nil, func(m *doctor.Machine) { m.CoreLimit = 0 }, doctor.No, "fix: ulimit -c unlimited"},
		{"a container's hard limit", settings{".dockerenv": ""}, func(m *doctor.Machine) { m.CoreLimit, m.MaxCoreLimit = 0, 0 }, doctor.No, "--ulimit core=-1"},
		{"a limit that cuts off", nil, func(m *doctor.Machine) { m.CoreLimit = 4 << 30 }, doctor.Maybe, "cut off"},
		{"turned off", settings{"$HSA_DISABLE_COREDUMP_ON_EXCEPTION": "1"}, nil, doctor.No, "unset HSA_DISABLE"},
		{"thrown away", settings{"$HSA_COREDUMP_PATTERN": "/dev/null"}, nil, doctor.No, "/dev/null"},
		{"an older runtime ignores the pattern", settings{library: "GPU core dump", "$HSA_COREDUMP_PATTERN": "/dev/null"}, nil, doctor.Yes, "goes to /job/gpucore.%p."},
		{"a runtime without dumps", settings{library: "ELF"}, nil, doctor.No, "too old"},
		{"PyTorch's own runtime", settings{"$VIRTUAL_ENV": "/env", "env/lib/python3.12/site-packages/torch/lib/libhsa-runtime64.so": "ELF"}, nil, doctor.No, "torch/lib"},
		{"the debug agent", settings{"$HSA_TOOLS_LIB": "librocm-debug-agent.so.2"}, nil, doctor.Maybe, "debug agent"},
		{"a missing folder", settings{pattern: "/gone/core.%p"}, nil, doctor.No, "/gone does not exist"},
		{"one name for all", settings{pattern: "core"}, nil, doctor.Maybe, "only one keeps"},
		{"core_uses_pid", settings{pattern: "core", "proc/sys/kernel/core_uses_pid": "1", "$HSA_COREDUMP_PATTERN": "g.%p"}, nil, doctor.Yes, "/job/core.%p"},
		{"pids clash on Lustre", settings{pattern: "/dumps/core.%p", "proc/self/mounts": "a / ext4\nb /dumps lustre"}, nil, doctor.Maybe, "shared file system"},
		{"a pipe in a container", settings{pattern: "|/usr/share/apport/apport %p", ".dockerenv": ""}, nil, doctor.Maybe, "not appear inside this container"},
		{"a container's own files", settings{".dockerenv": "", "proc/self/mounts": "overlay / overlay"}, nil, doctor.Maybe, "lost with the container"},
		{"systemd stores none", settings{pattern: "|/" + systemd, systemd: "", "etc/systemd/coredump.conf": "[Coredump]\nStorage=none"}, nil, doctor.No, "store none"},
		{"the filter", settings{"proc/self/coredump_filter": "00000032"}, nil, doctor.No, "coredump_filter"},
		{"little space", nil, func(m *doctor.Machine) { m.Free = func(string) (uint64, error) { return 50 << 30, nil } }, doctor.Maybe, "can take 192"},
		{"enough for a light dump", settings{"$HSA_ENABLE_LIGHTWEIGHT_COREDUMP": "1"},
			func(m *doctor.Machine) { m.Free = func(string) (uint64, error) { return 50 << 30, nil } }, doctor.Yes, "GiB free."},
		{"gfx1100", settings{gpuNode: properties("110000", "1024")}, nil, doctor.No, "1 gfx1100 GPU: the runtime writes no dump"},
		{"gfx90a", settings{gpuNode: properties("90010", "0")}, nil, doctor.Yes, "export HSA_ENABLE_DEBUG=1"},
		{"old firmware", settings{gpuNode: "simd_count 4\ngfx_target_version 90402\ncapability 32768"}, nil, doctor.No, "firmware"},
		{"no /dev/kfd", nil, func(m *doctor.Machine) { delete(m.Root.(fstest.MapFS), "dev/kfd") }, doctor.No, "/dev/kfd cannot be opened"},
		{"Yama", settings{"proc/sys/kernel/yama/ptrace_scope": "1"}, nil, doctor.Yes, "not attach"},
		{"Yama and the capability", settings{"proc/sys/kernel/yama/ptrace_scope": "2", "proc/self/status": "CapEff:\t0000000000080000"}, nil, doctor.Yes, "lets gpudbg attach"},
		{"CUDA by default", settings{h100: "Model: \t NVIDIA H100"}, nil, doctor.No, "export CUDA_ENABLE_COREDUMP_ON_EXCEPTION=1"},
		{"CUDA asked", settings{h100: "Model: \t NVIDIA H100", cudaOn: "1"}, nil, doctor.Maybe, "can report success"},
		{"CUDA under watch", settings{h100: "Model: \t NVIDIA H100", cudaOn: "1", "$GPUDBG_RECORD": "x"}, nil, doctor.Yes, "1 NVIDIA H100 GPU"},
		{"CUDA goes on", settings{h100: "", cudaOn: "1", "$CUDA_COREDUMP_GENERATION_FLAGS": "skip_abort"}, nil, doctor.Maybe, "Take skip_abort out"},
		{"CUDA breaks off", settings{h100: "", cudaOn: "1", "$CUDA_COREDUMP_GENERATION_FLAGS": "skip_global_memory"}, nil, doctor.No, "skip_constbank_memory"},
		{"CUDA only logs", settings{h100: "", cudaOn: "1", "$CUDA_COREDUMP_GENERATION_FLAGS": "skip_abort,log_only"}, nil, doctor.No, "log_only"},
		{"CUDA mistyped", settings{h100: "", cudaOn: "1", "$CUDA_COREDUMP_GENERATION_FLAGS": "skip_global\x1b"}, nil, doctor.Maybe, `"skip_global\x1b"`},
	} {
		t.Run(c.name, func(t *testing.T) {
			m, vendor := healthy(c.changes), amd.AMD
			if strings.HasPrefix(c.name, "CUDA") {
				vendor = nvidia.NVIDIA
			}
			if c.adjust != nil {
				c.adjust(m)
			}
			found := doctor.Examine(m, vendor)
			var text strings.Builder
			if err := doctor.WriteText(&text, found); err != nil || found[0].Usable != c.usable || !strings.Contains(text.String(), c.says) {
				t.Errorf("want %s and %q, got (%v)\n%s", c.usable, c.says, err, &text)
			}
		})
	}
}

func TestVendorsFollowTheDrivers(t *testing.T) {
	if found := doctor.Examine(healthy(nil), amd.AMD, nvidia.NVIDIA); len(found) != 1 || found[0].Vendor != wave.AMD {
		t.Errorf("with AMD's driver: %v", found)
	}
	login := healthy(nil)
	login.Root = fstest.MapFS{}
	if found := doctor.Examine(login, amd.AMD, nvidia.NVIDIA); len(found) != 2 || found[0].Usable == doctor.Yes || found[1].Usable == doctor.Yes {
		t.Errorf("with no driver: %v", found)
	}
}
