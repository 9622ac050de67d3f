package session

import (
	"slices"
	"strings"

	"gpudbg/internal/debuginfo/machine"
	"gpudbg/internal/debuginfo/unwind"
	"gpudbg/internal/diagnose"
	"gpudbg/wave"
)

// Lane is a lane under the names of the JSON.
type Lane struct {
	Lane     int                         `json:"lane"`
	Active   bool                        `json:"active"`
	Faulting bool                        `json:"faulting"`
	WorkItem wave.Optional[wave.Dim3]    `json:"work_item"`
	Global   wave.Optional[wave.Dim3]    `json:"global_id"`
	PC       wave.Address                `json:"pc"`
	Address  wave.Optional[wave.Address] `json:"address"`
}

// Lanes describes the lanes of the wave in focus that hold a work-item.
func (v View) Lanes() ([]Lane, error) {
	lanes, err := v.Wave.Lanes()
	faulting := v.FaultingLanes()
	result := make([]Lane, len(lanes))
	for i, lane := range lanes {
		result[i] = Lane{Lane: lane.Number, Active: lane.Active, Faulting: faulting.Has(lane.Number), WorkItem: lane.WorkItem, PC: lane.PC}
		if d, group := v.Wave.Dispatch, v.Wave.Workgroup.Position; d != nil && group.Known && lane.WorkItem.Known {
			result[i].Global.Known = true
			for axis, size := range d.WorkgroupSize {
				result[i].Global.Value[axis] = group.Value[axis]*size + lane.WorkItem.Value[axis]
			}
		}
		if result[i].Faulting {
			for _, blamed := range v.Verdict().Lanes {
				if blamed.Number == lane.Number {
					result[i].Address = blamed.Address
				}
			}
		}
	}
	return result, err
}

// CutLanes returns the lanes that the start of text chooses, and the rest of it.
func (v View) CutLanes(text string) ([]Lane, string, error) {
	lanes, err := v.Lanes()
	for {
		word, rest := CutArgument(text)
		drop, known := map[string]func(Lane) bool{
			"all":      func(Lane) bool { return false },
			"active":   func(l Lane) bool { return !l.Active },
			"inactive": func(l Lane) bool { return l.Active },
			"faulting": func(l Lane) bool { return !l.Faulting },
		}[strings.TrimPrefix(word, "-")]
		if !known {
			break
		}
		lanes, text = slices.DeleteFunc(lanes, drop), rest
	}
	ranges, text := CutRanges(text)
	return slices.DeleteFunc(lanes, func(l Lane) bool { return !ranges.Has(uint64(l.Lane)) }), text, err
}

// Frame is a frame under the names of the JSON.
type Frame struct {
	Number int `json:"frame"`
	diagnose.Place
	PC      wave.Address   `json:"pc"`
	Inlined bool           `json:"inlined"`
	FoundBy machine.Method `json:"found_by"`
}

// FrameOf describes the nth frame of a stack.
func FrameOf(n int, f unwind.Frame) Frame {
	return Frame{n, diagnose.PlaceOf(f.Place), f.PC, f.Inlined, f.Method}
}
