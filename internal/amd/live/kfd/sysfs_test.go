package kfd

import (
	"reflect"
	"strings"
	"testing"
	"testing/fstest"

	"golang.org/x/sys/unix"

	"gpudbg/wave"
)

func TestSysfs(t *testing.T) {
	sysfs := fstest.MapFS{}
	for name, text := range map[string]string{
		"topology/nodes/0/gpu_id": "0\n", "topology/nodes/10/gpu_id": "7\n", "topology/nodes/2/gpu_id": "53902\n",
		"topology/nodes/2/properties": "simd_count 416\ngfx_target_version 90010\n",
		"proc/900/vram_53902":         "4096\n", "proc/900/vram_7": "0\n", "proc/900/queues/0/gpuid": "53902", "proc/900/queues/1/gpuid": "53902",
		"proc/1000/vram_7": "0\n", "proc/1000/stats_7/evicted_ms": "0\n",
	} {
		sysfs[name] = &fstest.MapFile{Data: []byte(text)}
	}
	if gpus, err := gpusIn(sysfs); err != nil || !reflect.DeepEqual(gpus, []GPU{{53902, 2, "gfx90a"}, {7, 10, ""}}) {
		t.Errorf("the GPUs are %v, %v", gpus, err)
	}
	want := []Process{{900, 2, []wave.AgentID{53902}, 4096}, {PID: 1000}}
	if processes, err := processesIn(sysfs); err != nil || !reflect.DeepEqual(processes, want) {
		t.Errorf("the processes are %v, %v", processes, err)
	}
}

func TestRefusalsNameACure(t *testing.T) {
	for cure, err := range map[string]error{
		"usermod -aG render": openError(unix.EACCES), "cgroup": openError(unix.EPERM),
		"newer gpudbg": checkVersion(Version{2, 0}), "Linux 6.5": checkVersion(Version{1, 12}),
	} {
		if err == nil || !strings.Contains(err.Error(), cure) {
			t.Errorf("%v does not say %q", err, cure)
		}
	}
	if err := checkVersion(Version{1, 13}); err != nil {
		t.Error(err)
	}
}
