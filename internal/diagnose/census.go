package diagnose

import (
	"slices"

	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/wave"
)

// Activities says what each of a snapshot's waves is doing, as a verdict's groups count them.
func Activities(snapshot *wave.Snapshot, table *symbols.Table) []Activity {
	q := newInquiry(snapshot, table, Options{}, &Verdict{})
	siteOf := make([]*site, 0, len(snapshot.Waves))
	sites := q.sortIntoSites(func(s *site) { siteOf = append(siteOf, s) })
	q.classify(sites, !slices.ContainsFunc(sites, func(s *site) bool { return s.activity == Faulted }))
	activities := make([]Activity, len(siteOf))
	for i, s := range siteOf {
		activities[i] = s.activity
	}
	return activities
}
