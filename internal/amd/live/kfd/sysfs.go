package kfd

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"gpudbg/internal/amd/amdgpu"
	"gpudbg/wave"
)

const sysfsRoot = "/sys/class/kfd/kfd"

// GPU is a GPU as sysfs describes it.
type GPU struct {
	ID wave.AgentID
	// Node is the number in the runtime's "GPU node-2".
	Node int
	Arch wave.Arch
}

// Process is a process that the driver knows.
type Process struct {
	// PID is the host's number for it, also inside a container.
	PID    int
	Queues int
	// GPUs are those on which it has a queue or memory.
	GPUs []wave.AgentID
	VRAM uint64
}

// GPUs lists the GPUs that this process may use.
func GPUs() ([]GPU, error) { return gpusIn(os.DirFS(sysfsRoot)) }

// Processes lists the driver's processes, without touching them. A debugger and all that it holds are among them.
func Processes() ([]Process, error) { return processesIn(os.DirFS(sysfsRoot)) }

func listDir(sysfs fs.FS, dir string) ([]fs.DirEntry, error) {
	entries, err := fs.ReadDir(sysfs, dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("there is no %s: this needs an AMD GPU and the amdgpu driver", sysfsRoot)
	}
	return entries, err
}

// readNumber gives 0 for a file that has gone with its process, or that a cgroup hides.
func readNumber(sysfs fs.FS, elem ...string) uint64 {
	text, _ := fs.ReadFile(sysfs, path.Join(elem...))
	n, _ := strconv.ParseUint(strings.TrimSpace(string(text)), 10, 64)
	return n
}

func gpusIn(sysfs fs.FS) (gpus []GPU, err error) {
	const dir = "topology/nodes"
	nodes, err := listDir(sysfs, dir)
	for _, node := range nodes {
		gpu := GPU{ID: wave.AgentID(readNumber(sysfs, dir, node.Name(), "gpu_id"))}
		if gpu.ID == 0 {
			continue // A CPU.
		}
		gpu.Node, _ = strconv.Atoi(node.Name())
		properties, _ := fs.ReadFile(sysfs, path.Join(dir, node.Name(), "properties"))
		for line := range strings.Lines(string(properties)) {
			var entry amdgpu.AgentEntry
			if _, err := fmt.Sscanf(line, "gfx_target_version %d", &entry.GFXTargetVersion); err == nil {
				gpu.Arch = entry.Arch()
			}
		}
		gpus = append(gpus, gpu)
	}
	slices.SortFunc(gpus, func(a, b GPU) int { return cmp.Compare(a.Node, b.Node) })
	return gpus, err
}

func processesIn(sysfs fs.FS) (processes []Process, err error) {
	entries, err := listDir(sysfs, "proc")
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			processes = append(processes, readProcess(sysfs, pid))
		}
	}
	slices.SortFunc(processes, func(a, b Process) int { return cmp.Compare(a.PID, b.PID) })
	return processes, err
}

func readProcess(sysfs fs.FS, pid int) Process {
	dir := path.Join("proc", strconv.Itoa(pid))
	queues, _ := fs.ReadDir(sysfs, path.Join(dir, "queues"))
	process := Process{PID: pid, Queues: len(queues)}
	for _, queue := range queues {
		if id := readNumber(sysfs, dir, "queues", queue.Name(), "gpuid"); id != 0 {
			process.GPUs = append(process.GPUs, wave.AgentID(id))
		}
	}
	files, _ := fs.ReadDir(sysfs, dir)
	for _, file := range files {
		var id wave.AgentID
		if _, err := fmt.Sscanf(file.Name(), "vram_%d", &id); err != nil {
			continue
		}
		if bytes := readNumber(sysfs, dir, file.Name()); bytes > 0 {
			process.VRAM, process.GPUs = process.VRAM+bytes, append(process.GPUs, id)
		}
	}
	slices.Sort(process.GPUs)
	process.GPUs = slices.Compact(process.GPUs)
	return process
}
