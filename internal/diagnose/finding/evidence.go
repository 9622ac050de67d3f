package finding

import (
	"fmt"
	"slices"

	"gpudbg/internal/base/terminal"
	"gpudbg/wave"
)

// Confidence says how far to trust a verdict. It covers all that the verdict
// states; what is unknown is left out and does not lower it.
type Confidence string

// The degrees of confidence.
const (
	// Certain means that the dump admits no other explanation.
	Certain Confidence = "certain"
	// Likely means that the dump supports this one but cannot rule others out.
	Likely Confidence = "likely"
	// Guess means that this is the first of several, or rests on little.
	Guess Confidence = "guess"
)

// AtMost returns the lower of two confidences.
func (c Confidence) AtMost(limit Confidence) Confidence {
	if c == Guess || limit == Certain {
		return c
	}
	return limit
}

// Remark is a sentence of evidence, and the most confidence that it leaves.
type Remark struct {
	Limit Confidence
	Text  string
}

// Evidence is how a finding was reached, and what it rests on that the dump does not prove.
type Evidence []Remark

// Note adds a sentence.
func (e *Evidence) Note(format string, args ...any) { e.Doubt(Certain, format, args...) }

// Doubt adds a sentence that caps the confidence.
func (e *Evidence) Doubt(limit Confidence, format string, args ...any) {
	*e = append(*e, Remark{limit, fmt.Sprintf(format, args...)})
}

// Confidence returns the most that the evidence leaves.
func (e Evidence) Confidence() Confidence {
	confidence := Certain
	for _, remark := range e {
		confidence = confidence.AtMost(remark.Limit)
	}
	return confidence
}

// LaneList names lanes in a sentence: "lane 3" or "lanes 0-7, 9".
func LaneList(lanes wave.LaneMask) string {
	if lanes.Count() == 1 {
		return fmt.Sprint("lane ", lanes.First())
	}
	return "lanes " + terminal.Ranges(slices.Collect(lanes.All()))
}
