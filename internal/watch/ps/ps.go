// Package ps lists the processes that use an AMD GPU, from what the driver and /proc
// publish. It attaches to none of them.
package ps

import (
	"fmt"
	"io"
	"os/user"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"gpudbg/internal/amd/live/kfd"
	"gpudbg/internal/amd/live/undo"
	"gpudbg/internal/base/cli"
	"gpudbg/internal/base/terminal"
	"gpudbg/internal/host/procfs"
	"gpudbg/internal/job/rank"
	"gpudbg/wave"
)

const commandWidth = 60

// List is the document of `gpudbg ps --json`.
type List struct {
	Schema    int       `json:"schema"`
	Processes []Process `json:"processes"`
	Warnings  []string  `json:"warnings"`
}

// Process is one that has a queue or memory on a GPU.
type Process struct {
	PID       int                   `json:"pid"`
	User      wave.Optional[string] `json:"user"`
	Rank      wave.Optional[int]    `json:"rank"`
	GPUs      []GPU                 `json:"gpus"`
	Queues    int                   `json:"queues"`
	VRAMBytes uint64                `json:"vram_bytes"`
	// Debugger is the process that traces it.
	Debugger wave.Optional[int] `json:"debugger_pid"`
	// NeedsRescue says that a killed gpudbg of this user has left something undone in it.
	NeedsRescue bool     `json:"needs_rescue"`
	Command     []string `json:"command"`
}

// GPU is one of a process's. Node and Arch are unknown where a cgroup hides it.
type GPU struct {
	ID   wave.AgentID             `json:"gpu_id"`
	Node wave.Optional[int]       `json:"node"`
	Arch wave.Optional[wave.Arch] `json:"arch"`
}

// Read lists the processes.
func Read() (*List, error) {
	known, err := kfd.Processes()
	if err != nil {
		return nil, err
	}
	gpus, err := kfd.GPUs()
	if err != nil {
		return nil, err
	}
	list := &List{Schema: cli.Schema, Processes: []Process{}, Warnings: []string{}}
	hidden := 0
	for _, entry := range known {
		if len(entry.GPUs) == 0 {
			continue // A debugger, or a helper process that one holds.
		}
		process := Process{PID: entry.PID, Queues: entry.Queues, VRAMBytes: entry.VRAM}
		for _, id := range entry.GPUs {
			gpu := GPU{ID: id}
			if i := slices.IndexFunc(gpus, func(g kfd.GPU) bool { return g.ID == id }); i >= 0 {
				gpu.Node, gpu.Arch = wave.Known(gpus[i].Node), wave.Optional[wave.Arch]{Value: gpus[i].Arch, Known: gpus[i].Arch != ""}
			}
			process.GPUs = append(process.GPUs, gpu)
		}
		if !process.describe() {
			hidden++
		}
		list.Processes = append(list.Processes, process)
	}
	if hidden > 0 {
		list.Warnings = append(list.Warnings, fmt.Sprintf("%d of these cannot be seen from here: the driver lists the host's process ids, also inside a container", hidden))
	}
	return list, nil
}

// describe adds what /proc says, and reports whether it has the process.
func (p *Process) describe() bool {
	pid := procfs.PID(p.PID)
	status, err := pid.Status()
	if err != nil {
		return false
	}
	p.User, p.Rank, p.Command = wave.Known(strconv.Itoa(status.UID)), rank.Of(pid.Environment()), pid.Command()
	if owner, err := user.LookupId(p.User.Value); err == nil {
		p.User.Value = owner.Username
	}
	if thread, err := status.Tracer.Status(); err == nil {
		p.Debugger = wave.Known(int(thread.Process))
	} else if identity, err := pid.Identity(); err == nil {
		record, _ := undo.Load(identity) // rescue says what is wrong with one that cannot be read.
		p.NeedsRescue = record != nil && record.Unfinished()
	}
	return true
}

// WriteText prints a table.
func (l *List) WriteText(w io.Writer) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "PID\tUSER\tRANK\tGPUS\tQUEUES\tVRAM\tDEBUGGER\tCOMMAND")
	for _, p := range l.Processes {
		command := []rune(terminal.Clean(strings.Join(p.Command, " ")))
		if len(command) > commandWidth {
			command = append(command[:commandWidth-1], '…')
		}
		fmt.Fprintf(table, "%d\t%s\t%s\t%s\t%d\t%s\t%s\t%s\n",
			p.PID, orDash(p.User), orDash(p.Rank), p.gpus(), p.Queues, terminal.Size(p.VRAMBytes), p.debugger(), string(command))
	}
	return table.Flush()
}

func orDash[T int | string](value wave.Optional[T]) string {
	if !value.Known {
		return "-"
	}
	return terminal.Clean(value.String())
}

func (p *Process) gpus() string {
	var nodes []int
	for _, gpu := range p.GPUs {
		if !gpu.Node.Known {
			return terminal.Count(len(p.GPUs), "GPU")
		}
		nodes = append(nodes, gpu.Node.Value)
	}
	return strings.ReplaceAll(terminal.Ranges(nodes), " ", "")
}

func (p *Process) debugger() string {
	switch {
	case p.NeedsRescue:
		return "needs rescue"
	case !p.Debugger.Known:
		return "-"
	}
	status, _ := procfs.PID(p.Debugger.Value).Status()
	return fmt.Sprintf("%s(%d)", terminal.Clean(status.Name), p.Debugger.Value)
}
