// Package undo keeps, outside the debugger, what it has done to a process and what
// it owes it, so that another can put things right after the first was killed.
// It knows the record's format and where it is safe to keep, not how to act on it.
package undo

import (
	"encoding/json"
	"fmt"

	"gpudbg/internal/amd/live/kfd"
	"gpudbg/internal/host/procfs"
	"gpudbg/wave"
)

// version is that of the format. Keys may be added without raising it.
const version = 1

// Record is written before each change that it names, so the change may not have been made.
type Record struct {
	Version  int             `json:"version"`
	Process  procfs.Identity `json:"process"`
	Debugger procfs.Identity `json:"debugger"`
	// Owed are exceptions that were taken from the driver and not yet forwarded.
	Owed []Owed `json:"owed,omitempty"`
	// Controlled says that waves may have been stopped, stepped or set to trap on a watchpoint.
	Controlled bool `json:"controlled,omitempty"`
	// MathTraps are the arithmetic errors that waves may have been set to trap.
	MathTraps wave.StopReasons `json:"math_traps,omitempty"`
	// HaltedLaunches says that waves may have been halted at launch.
	HaltedLaunches bool        `json:"halted_launches,omitempty"`
	Patches        []Patch     `json:"patches,omitempty"`
	Displaced      []Displaced `json:"displaced,omitempty"`
}

// Owed is the exceptions of one queue, or of a GPU, whose Queue then means nothing.
type Owed struct {
	Exceptions kfd.Exceptions `json:"exceptions"`
	GPU        wave.AgentID   `json:"gpu_id"`
	Queue      wave.QueueID   `json:"queue_id"`
}

// Patch is code that was overwritten: a GPU breakpoint, or one in the host's runtime.
type Patch struct {
	Address  wave.Address `json:"address"`
	Original []byte       `json:"original"`
	Patched  []byte       `json:"patched"`
}

// Displaced is an instruction that waves execute from a copy, to get past a breakpoint.
type Displaced struct {
	Original wave.Address `json:"original"`
	// Copy holds the instruction. A wave that has executed it stands at its end.
	Copy wave.Range `json:"copy"`
}

// Unfinished reports whether the record names anything to put right.
func (r *Record) Unfinished() bool { return len(r.Owed) > 0 || r.Controlled || r.MathTraps != 0 }

// Home returns where a wave at pc would be had it not been displaced.
func (r *Record) Home(pc wave.Address) wave.Address {
	for _, d := range r.Displaced {
		if d.Copy.Contains(pc) || pc == d.Copy.End {
			return d.Original + (pc - d.Copy.Start)
		}
	}
	return pc
}

func parse(data []byte) (*Record, error) {
	var record Record
	if err := json.Unmarshal(data, &record); err != nil {
		return nil, fmt.Errorf("it is damaged (%w): remove it", err)
	}
	if record.Version != version {
		return nil, fmt.Errorf("it has version %d, and only %d is known: use the gpudbg that wrote it", record.Version, version)
	}
	for _, patch := range record.Patches {
		if len(patch.Original) != len(patch.Patched) {
			return nil, fmt.Errorf("its patch at %v is damaged: remove it", patch.Address)
		}
	}
	return &record, nil
}
