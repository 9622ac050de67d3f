package triage

import (
	"slices"

	"gpudbg/wave"
)

// withoutCopies makes one record of a message that several logs have, as after torchrun --tee, or in both
// the journal and syslog. Only its writer and its own time show it to be the same, and not another run's.
func withoutCopies(records []*Failure) []*Failure {
	type event struct {
		signature, summary string
		step, rank, pid    wave.Optional[int]
		gpu                Text
		time               int64
	}
	kept, places := make([]*Failure, 0, len(records)), map[event][]int{}
	for _, record := range records {
		named := record.Rank.Known || record.PID.Known || record.Host != "" && record.GPU != ""
		if record.TimeFrom != LogLine || !named {
			kept = append(kept, record)
			continue
		}
		id := event{record.Signature, record.Summary, record.Step, record.Rank, record.PID, record.GPU, record.Time.Value.UnixNano()}
		others := places[id][:min(len(places[id]), crowd)]
		at := slices.IndexFunc(others, func(at int) bool {
			first := kept[at]
			return first.Inputs[0] != record.Inputs[0] && !slices.Contains(first.Logs, record.Inputs[0]) && !conflict(shortHost(first.Host), shortHost(record.Host))
		})
		if at < 0 {
			places[id], kept = append(places[id], len(kept)), append(kept, record)
			continue
		}
		merged := *kept[others[at]]
		merged.absorb(record, true)
		kept[others[at]] = &merged
	}
	return kept
}
