// Package procfs reads what Linux's /proc says about a process: its identity,
// relatives, threads, environment and memory. It knows nothing of ptrace, and of
// GPUs only which device files their buffers are mapped from.
package procfs

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// PID is the id of a process or of a thread, in the reader's PID namespace.
type PID int

// ErrGone means that the process has ended, or never was.
var ErrGone = errors.New("no such process")

// Self returns the caller's own process.
func Self() PID { return PID(os.Getpid()) }

// Path returns the name of one of the process's files under /proc.
func (pid PID) Path(name string) string { return "/proc/" + strconv.Itoa(int(pid)) + "/" + name }

func (pid PID) read(name string) ([]byte, error) {
	data, err := os.ReadFile(pid.Path(name))
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ESRCH) {
		return nil, fmt.Errorf("process %d: %w", pid, ErrGone)
	}
	return data, err
}

// Status is a thread's line in the process table.
type Status struct {
	Name string
	// State is ps's letter, such as 'S', 'T' or 'Z'.
	State byte
	// Process is the thread's own process. Tracer is the tracing thread, or 0.
	Process, Parent, Tracer PID
	// Inner is its id in its own PID namespace.
	Inner PID
	// UID is the effective user.
	UID     int
	Threads int
	// pending has bit n-1 set for a signal n that waits to be delivered.
	pending uint64
}

// Dead reports whether every thread has ended, though the parent has not yet noticed.
func (s Status) Dead() bool { return (s.State == 'Z' || s.State == 'X') && s.Threads <= 1 }

// Pending reports whether the signal has been sent but not yet delivered.
func (s Status) Pending(signal unix.Signal) bool { return s.pending>>(signal-1)&1 != 0 }

// Status reads the status of a process or thread.
func (pid PID) Status() (Status, error) {
	data, err := pid.read("status")
	return parseStatus(string(data)), err
}

func parseStatus(text string) Status {
	var status Status
	for line := range strings.Lines(text) {
		key, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), ":\t")
		number, _ := strconv.Atoi(value)
		switch key {
		case "Name":
			status.Name = value
		case "State":
			status.State = (value + "?")[0]
		case "Tgid":
			status.Process, status.Inner = PID(number), PID(number)
		case "PPid":
			status.Parent = PID(number)
		case "TracerPid":
			status.Tracer = PID(number)
		case "NSpid":
			number, _ = strconv.Atoi(value[strings.LastIndexByte(value, '\t')+1:])
			status.Inner = PID(number)
		case "Threads":
			status.Threads = number
		case "Uid":
			if ids := strings.Fields(value); len(ids) > 1 {
				status.UID, _ = strconv.Atoi(ids[1])
			}
		case "SigPnd", "ShdPnd":
			mask, _ := strconv.ParseUint(value, 16, 64)
			status.pending |= mask
		}
	}
	return status
}

// Identity tells a process from a later one with the same id, and from one in another container.
type Identity struct {
	PID PID `json:"pid"`
	// Started counts clock ticks from boot.
	Started uint64 `json:"started"`
	// Namespace is the PID namespace in which PID was read.
	Namespace uint64 `json:"namespace"`
}

// Identity reads the identity of a process.
func (pid PID) Identity() (Identity, error) {
	data, err := pid.read("stat")
	if err != nil {
		return Identity{}, err
	}
	// The name, in parentheses, may hold anything. The start time is the 20th field after it.
	const startField = 19
	fields := strings.Fields(string(data[bytes.LastIndexByte(data, ')')+1:]))
	if len(fields) <= startField {
		return Identity{}, fmt.Errorf("%s is too short", pid.Path("stat"))
	}
	started, err := strconv.ParseUint(fields[startField], 10, 64)
	return Identity{PID: pid, Started: started, Namespace: Namespace()}, err
}

// Alive reports whether that very process still has a thread.
func (id Identity) Alive() bool {
	now, err := id.PID.Identity()
	if err != nil || now != id {
		return false
	}
	status, err := id.PID.Status()
	return err == nil && !status.Dead()
}

// Namespace returns a number for the caller's PID namespace, or 0 if there is none to read.
func Namespace() uint64 {
	var stat unix.Stat_t
	if unix.Stat("/proc/self/ns/pid", &stat) != nil {
		return 0
	}
	return stat.Ino
}

// SharesNamespace reports whether the process is not known to be in another namespace of a kind, such as "mnt", than the caller.
func (pid PID) SharesNamespace(kind string) bool {
	theirs, err := os.Readlink(pid.Path("ns/" + kind))
	ours, _ := os.Readlink("/proc/self/ns/" + kind)
	return err != nil || theirs == ours
}

// HasOpen reports whether the process has a descriptor for the file.
func (pid PID) HasOpen(path string) bool {
	file, err := os.Stat(path)
	return err == nil && slices.ContainsFunc(numberedEntries(pid.Path("fd")), func(fd PID) bool {
		open, err := os.Stat(pid.Path(fmt.Sprint("fd/", fd)))
		return err == nil && os.SameFile(file, open)
	})
}

// Threads lists the process's threads.
func (pid PID) Threads() []PID { return numberedEntries(pid.Path("task")) }

// All lists the processes that can be seen.
func All() []PID { return numberedEntries("/proc") }

// Descendants lists the process's children, their children and so on, parents first.
func (pid PID) Descendants() []PID {
	children := map[PID][]PID{}
	for _, other := range All() {
		if status, err := other.Status(); err == nil && !status.Dead() {
			children[status.Parent] = append(children[status.Parent], other)
		}
	}
	family := []PID{pid}
	for i := 0; i < len(family); i++ {
		family = append(family, children[family[i]]...)
		delete(children, family[i])
	}
	return family[1:]
}

func numberedEntries(dir string) []PID {
	entries, _ := os.ReadDir(dir) // A process that has ended has none.
	var pids []PID
	for _, entry := range entries {
		if n, err := strconv.Atoi(entry.Name()); err == nil {
			pids = append(pids, PID(n))
		}
	}
	slices.Sort(pids)
	return pids
}

// Command returns the process's arguments, or nil if they cannot be read.
func (pid PID) Command() []string { return pid.strings("cmdline") }

// Environment returns the NAME=VALUE pairs that the process started with, or nil.
func (pid PID) Environment() []string { return pid.strings("environ") }

func (pid PID) strings(name string) []string {
	data, _ := pid.read(name)
	if len(data) == 0 {
		return nil
	}
	return strings.Split(strings.TrimRight(string(data), "\x00"), "\x00")
}

// SleepsInIoctl reports whether one of the process's threads is blocked in that ioctl.
func (pid PID) SleepsInIoctl(request uint32) bool {
	for _, thread := range pid.Threads() {
		data, _ := pid.read(fmt.Sprintf("task/%d/syscall", thread))
		var call int
		var fd, argument uint64
		if _, err := fmt.Sscanf(string(data), "%d %v %v", &call, &fd, &argument); err == nil &&
			call == unix.SYS_IOCTL && uint32(argument) == request {
			return true
		}
	}
	return false
}
