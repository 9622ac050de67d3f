package live

import (
	"bytes"
	"context"
	"encoding/csv"
	"fmt"
	"maps"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"gpudbg/internal/host/procfs"
	"gpudbg/internal/watch/ps"
	"gpudbg/wave"
)

// smiPatience bounds nvidia-smi, which hangs on a GPU that has fallen off the bus.
const smiPatience = 10 * time.Second

// smi runs nvidia-smi, which comes with the driver.
func smi(args ...string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(context.Background(), smiPatience)
	defer cancel()
	cmd := exec.CommandContext(ctx, "nvidia-smi", args...)
	cmd.WaitDelay = time.Second
	text, err := cmd.Output()
	if err != nil {
		complaint, _, _ := bytes.Cut(text, []byte("\n"))
		return nil, fmt.Errorf("nvidia-smi does not answer (%w) %s", err, complaint)
	}
	return text, nil
}

func query(table string, columns ...string) ([][]string, error) {
	text, err := smi("--query-"+table+"="+strings.Join(columns, ","), "--format=csv,noheader,nounits")
	if err != nil {
		return nil, err
	}
	reader := csv.NewReader(bytes.NewReader(text))
	reader.TrimLeadingSpace, reader.FieldsPerRecord = true, len(columns)
	return reader.ReadAll()
}

// busID is a GPU's PCI address as nvidia-smi writes it: 00000000:1B:00.0.
type busID string

type gpu struct {
	wave.Agent
	bus    busID
	driver string
}

func listGPUs() (gpus []gpu, err error) {
	rows, err := query("gpu", "index", "pci.bus_id", "name", "compute_cap", "driver_version")
	for _, row := range rows {
		index, _ := strconv.Atoi(row[0])
		_, pci, _ := strings.Cut(strings.ToLower(row[1]), ":")
		agent := wave.Agent{ID: wave.AgentID(index), PCI: pci, Name: row[2], Arch: wave.Arch("sm_" + strings.ReplaceAll(row[3], ".", ""))}
		gpus = append(gpus, gpu{agent, busID(row[1]), row[4]})
	}
	return gpus, err
}

// listUses gives the bytes that each process has on each of its GPUs. They are 0 where the driver does not say.
func listUses() (map[procfs.PID]map[busID]uint64, error) {
	rows, err := query("compute-apps", "pid", "gpu_bus_id", "used_memory")
	uses := map[procfs.PID]map[busID]uint64{}
	for _, row := range rows {
		number, _ := strconv.Atoi(row[0])
		mebibytes, _ := strconv.ParseUint(row[2], 10, 44)
		pid := procfs.PID(number)
		if uses[pid] == nil {
			uses[pid] = map[busID]uint64{}
		}
		uses[pid][busID(row[1])] += mebibytes << 20
	}
	return uses, err
}

// Processes is a [ps.Lister].
func Processes() (list []ps.Process, err error) {
	gpus, err := listGPUs()
	if err != nil {
		return nil, err
	}
	uses, err := listUses()
	// In a container nvidia-smi gives the host's pids, or none.
	for _, pid := range new(driver).Users() {
		if uses[pid] == nil {
			uses[pid] = map[busID]uint64{}
		}
	}
	for _, pid := range slices.Sorted(maps.Keys(uses)) {
		process := ps.Process{PID: int(pid), GPUs: []ps.GPU{}}
		for _, g := range gpus {
			if size, used := uses[pid][g.bus]; used {
				process.GPUs = append(process.GPUs, ps.GPU{ID: g.ID, Node: wave.Known(int(g.ID)), Arch: wave.Known(g.Arch)})
				process.VRAMBytes = wave.Known(process.VRAMBytes.Value + size)
			}
		}
		list = append(list, process)
	}
	return list, err
}

// listRunning returns the processes that are known to have a kernel running.
func listRunning() map[procfs.PID]bool {
	running := map[procfs.PID]bool{}
	text, _ := smi("pmon", "--count", "1", "--select", "u")
	for line := range strings.Lines(string(text)) {
		var index, pid, share int
		var kind string
		if _, err := fmt.Sscan(line, &index, &pid, &kind, &share); err == nil && share > 0 {
			running[procfs.PID(pid)] = true
		}
	}
	return running
}
