// Package ps lists the processes that use a GPU, from what the drivers and /proc
// publish. It attaches to none of them.
package ps

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os/user"
	"strconv"
	"strings"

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
	Queues    wave.Optional[int]    `json:"queues"`
	VRAMBytes wave.Optional[uint64] `json:"vram_bytes"`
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

// Lister lists one driver's processes, with what only the driver knows of them.
type Lister func() ([]Process, error)

// Read lists the processes. It fails only if no driver answers.
func Read(listers []Lister) (*List, error) {
	list := &List{Schema: cli.Schema, Processes: []Process{}, Warnings: []string{}}
	for _, lister := range listers {
		processes, err := lister()
		if err != nil {
			if list.Warnings = append(list.Warnings, err.Error()); len(list.Warnings) == len(listers) {
				return nil, errors.New(strings.Join(list.Warnings, "; "))
			}
		}
		list.Processes = append(list.Processes, processes...)
	}
	hidden := 0
	for i := range list.Processes {
		if !list.Processes[i].describe() {
			hidden++
		}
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
		p.Debugger, p.NeedsRescue = wave.Known(int(thread.Process)), false
	}
	return true
}

// WriteText prints a table.
func (l *List) WriteText(w io.Writer) error {
	rows := [][]string{{"PID", "USER", "RANK", "GPUS", "QUEUES", "VRAM", "DEBUGGER", "COMMAND"}}
	for _, p := range l.Processes {
		rows = append(rows, []string{fmt.Sprint(p.PID), orDash(p.User), orDash(p.Rank), p.gpus(), orDash(p.Queues), p.vram(),
			p.debugger(), terminal.Clip(terminal.Clean(strings.Join(p.Command, " ")), commandWidth)})
	}
	_, err := fmt.Fprintln(w, strings.Join(terminal.Table(rows), "\n"))
	return err
}

func orDash[T int | string](value wave.Optional[T]) string {
	if !value.Known {
		return "-"
	}
	return terminal.Clean(value.String())
}

func (p *Process) vram() string {
	if !p.VRAMBytes.Known {
		return "-"
	}
	return terminal.Size(p.VRAMBytes.Value)
}

func (p *Process) gpus() string {
	var nodes []int
	for _, gpu := range p.GPUs {
		if !gpu.Node.Known {
			return terminal.Count(len(p.GPUs), "GPU")
		}
		nodes = append(nodes, gpu.Node.Value)
	}
	return cmp.Or(strings.ReplaceAll(terminal.Ranges(nodes), " ", ""), "-")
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
