package eval

import (
	"errors"
	"fmt"
	"slices"

	"gpudbg/wave"
)

// IdentityNames lists the $names that say which wave and lane this is. Those with an underscore are ROCgdb's.
func IdentityNames() []string {
	return []string{"lane", "wave", "_lane", "_wave", "_thread", "_lane_count", "_wave_id", "_dispatch_pos", "_thread_workgroup_pos", "_lane_workgroup_pos"}
}

var errNotRecorded = errors.New("not recorded for this lane")

// identity gives one of the IdentityNames. Where ROCgdb has a string of question marks
// it fails, since a comparison with that would be false with confidence.
func (e *evaluator) identity(name string) (Value, error) {
	w := e.Wave
	switch name {
	case "lane", "_lane":
		return fromBits(intType, uint64(e.Lane)), nil
	case "wave", "_wave", "_thread":
		return Integer(int64(w.ID)), nil
	case "_lane_count":
		return fromBits(intType, uint64(w.LaneCount)), nil
	case "_wave_id", "_dispatch_pos":
		if w.Workgroup.Position.Known && w.Index.Known {
			return fromString(fmt.Sprintf("%v/%v", w.Workgroup.Position, w.Index)), nil
		}
	case "_thread_workgroup_pos":
		if w.Index.Known {
			return fromString(w.Index.String()), nil
		}
	case "_lane_workgroup_pos":
		if item, known := e.workItem().Get(); known {
			return fromString(fmt.Sprintf("[%d,%d,%d]", item[0], item[1], item[2])), nil
		}
	}
	return Value{}, fmt.Errorf("$%s: %w", name, errNotRecorded)
}

func (e *evaluator) workItem() wave.Optional[wave.Dim3] {
	lanes, _ := e.Wave.Lanes()
	if i := slices.IndexFunc(lanes, func(l wave.Lane) bool { return l.Number == e.Lane }); i >= 0 {
		return lanes[i].WorkItem
	}
	return wave.Optional[wave.Dim3]{}
}
