package diagnose

import (
	"slices"

	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/wave"
)

// Activities says what each of a snapshot's waves is doing, as a verdict's groups count them.
func Activities(snapshot *wave.Snapshot, table *symbols.Table) []Activity {
	q := newInquiry(snapshot, table, Options{}, &Verdict{})
	sites := q.freshSites()
	q.classify(sites, !slices.ContainsFunc(sites, func(s *site) bool { return s.activity == Faulted }))
	activities := make([]Activity, len(q.siteOf))
	for i, s := range q.siteOf {
		activities[i] = s.activity
	}
	return activities
}
