package sample

import (
	"io"
	"time"

	"github.com/google/pprof/profile"
)

// WritePprof writes the stacks for `go tool pprof` and the viewers that read its format.
func (p *Profile) WritePprof(w io.Writer) error {
	mapping := &profile.Mapping{ID: 1, File: "gpu", HasFunctions: true, HasFilenames: true, HasLineNumbers: true, HasInlineFrames: true}
	out := &profile.Profile{
		SampleType:    []*profile.ValueType{{Type: "waves", Unit: "count"}},
		Mapping:       []*profile.Mapping{mapping},
		DurationNanos: int64(p.Seconds * float64(time.Second)),
	}
	functions, locations := map[[2]string]*profile.Function{}, map[Frame]*profile.Location{}
	for _, stack := range p.Stacks {
		sample := &profile.Sample{Value: []int64{int64(stack.WaveSamples)}}
		for _, frame := range stack.Frames {
			name := [2]string{frame.Function, frame.File.Value}
			if functions[name] == nil {
				functions[name] = &profile.Function{ID: uint64(len(functions) + 1), Name: frame.Function, Filename: frame.File.Value}
				out.Function = append(out.Function, functions[name])
			}
			if locations[frame] == nil {
				locations[frame] = &profile.Location{
					ID: uint64(len(locations) + 1), Mapping: mapping,
					Line: []profile.Line{{Function: functions[name], Line: int64(frame.Line.Value)}},
				}
				out.Location = append(out.Location, locations[frame])
			}
			sample.Location = append(sample.Location, locations[frame])
		}
		out.Sample = append(out.Sample, sample)
	}
	return out.Write(w)
}
