package session

import (
	"cmp"
	"slices"
	"sync"

	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/internal/diagnose"
	"gpudbg/wave"
)

// Target is a snapshot with what is worked out from it. It is safe for concurrent use.
type Target struct {
	Snapshot *wave.Snapshot
	Symbols  *symbols.Table
	// Verdict and Census do their work when first called.
	Verdict func() *diagnose.Verdict
	Census  func() *Census

	// Hosts gives the CPU's threads that a dump has.
	Hosts func() []diagnose.HostThread

	anyFault func() bool
	byID     func() map[wave.ID]int
	code     codeCache
}

func newTarget(table *symbols.Table, options diagnose.Options) *Target {
	snapshot := table.Snapshot()
	t := &Target{Snapshot: snapshot, Symbols: table}
	t.Verdict = sync.OnceValue(func() *diagnose.Verdict { return diagnose.Explain(snapshot, table, options) })
	t.Census = sync.OnceValue(t.takeCensus)
	t.Hosts = sync.OnceValue(func() []diagnose.HostThread {
		return diagnose.HostThreadsOf(cmp.Or(options.Threads, &wave.HostThreads{}))
	})
	t.anyFault = sync.OnceValue(func() bool {
		return slices.ContainsFunc(snapshot.Waves, func(w *wave.Wave) bool { return w.Fault() != wave.NoFault })
	})
	t.byID = sync.OnceValue(func() map[wave.ID]int {
		index := make(map[wave.ID]int, len(snapshot.Waves))
		for i, w := range snapshot.Waves {
			index[w.ID] = i
		}
		return index
	})
	return t
}

// IndexOf returns where a wave is in the snapshot's list, or -1.
func (t *Target) IndexOf(id wave.ID) int {
	if id == 0 {
		return -1
	}
	// A dump numbers its waves in order, which saves building the index.
	if waves := t.Snapshot.Waves; id <= wave.ID(len(waves)) && waves[id-1].ID == id {
		return int(id - 1)
	}
	if i, ok := t.byID()[id]; ok {
		return i
	}
	return -1
}

// WaveByID returns the wave of that id, or nil.
func (t *Target) WaveByID(id wave.ID) *wave.Wave {
	if i := t.IndexOf(id); i >= 0 {
		return t.Snapshot.Waves[i]
	}
	return nil
}
