package driver

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"gpudbg/internal/amd/live"
	"gpudbg/internal/amd/live/kfd"
	"gpudbg/internal/amd/live/undo"
	"gpudbg/internal/host/procfs"
)

// dyingTime is how long a killed debugger is given to let go. Freeing a large one's memory takes a while.
const dyingTime = 3 * time.Second

// Rescued is the outcome for one process.
type Rescued struct {
	PID     procfs.PID
	Repairs live.Repairs
	// Ended says that the process ended before anything could be done, or needed to be.
	Ended bool
	Err   error
}

func (r Rescued) String() string {
	if r.Ended {
		return fmt.Sprintf("process %d: it has ended", r.PID)
	}
	return fmt.Sprintf("process %d: %v", r.PID, r.Repairs)
}

// Rescue puts right what a killed debugger left in a process, and in those of its descendants that need it.
func Rescue(root procfs.PID) []Rescued {
	if _, err := root.Status(); err != nil {
		return []Rescued{{PID: root, Err: err}}
	}
	// Listed first: a launcher may end as soon as it can.
	descendants := root.Descendants()
	known, _ := kfd.Processes() // The records and the threads tell too.
	results := []Rescued{rescue(root)}
	for _, pid := range descendants {
		usesDriver := slices.ContainsFunc(known, func(p kfd.Process) bool { return procfs.PID(p.PID) == pid })
		if pid != procfs.Self() && (usesDriver || needsRescue(pid)) {
			results = append(results, rescue(pid))
		}
	}
	return results
}

func needsRescue(pid procfs.PID) bool {
	identity, err := pid.Identity()
	if err != nil {
		return false
	}
	record, err := undo.Load(identity)
	// A debugger that died as the runtime started had nothing to write down yet.
	return record != nil || err != nil || pid.SleepsInIoctl(uint32(kfd.RuntimeEnable))
}

func rescue(pid procfs.PID) Rescued {
	awaitDebugger(pid)
	visit, err := live.Visit(pid, live.Options{Rescue: true})
	if errors.Is(err, live.ErrGone) {
		return Rescued{PID: pid, Ended: true}
	} else if err != nil {
		return Rescued{PID: pid, Err: err}
	}
	defer visit.Close()
	err = visit.Leave()
	return Rescued{PID: pid, Repairs: visit.Repairs(), Err: err}
}

// awaitDebugger gives a debugger that has only just been killed the time to die.
func awaitDebugger(pid procfs.PID) {
	identity, _ := pid.Identity()
	record, _ := undo.Load(identity) // The visit reports both errors.
	for deadline := time.Now().Add(dyingTime); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if status, err := pid.Status(); err != nil || status.Tracer == 0 && (record == nil || !record.Debugger.Alive()) {
			return
		}
	}
}
