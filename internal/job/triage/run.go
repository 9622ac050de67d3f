package triage

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"gpudbg/coredump"
	"gpudbg/internal/base/cli"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/internal/job/flight"
	"gpudbg/internal/store/unpack"
	"gpudbg/trap"
)

// cacheLimit bounds the parsed code objects that dumps share.
const cacheLimit = 64 << 20

// Options adjusts a run. The zero value will do.
type Options struct {
	// Workers is how many files are read at once; 0 means one for each core.
	Workers int
	Shard   Shard
	// Finished is this shard's part from an earlier run. If it still holds, it is returned as it is.
	Finished *Report

	SearchPath []string
	Sysroot    string
	AssumeABI  trap.Version
	// Commands are the inspector's, to run on every dump.
	Commands []string

	// Progress is told how many of a task's items are done. Several goroutines call it.
	Progress func(task string, done, total int)
}

// run is one triage under way.
type run struct {
	Options
	cache   *symbols.Cache
	flights flight.Reader
	// programFolders are searched for every dump, after its own.
	programFolders []string
	flightSeries   func() map[string]func() bool
}

// Run triages the files and folders at paths. What cannot be read is listed in the report.
func Run(paths []string, options Options) *Report {
	r := &run{Options: options, cache: symbols.NewCache(cacheLimit)}
	if r.Workers <= 0 {
		r.Workers = runtime.GOMAXPROCS(0)
	}
	files, unlisted := walk(paths)
	r.programFolders = programFolders(files)
	r.flightSeries = sync.OnceValue(func() map[string]func() bool { return flightSeries(files) })
	units := r.unitsOf(files)
	all := &harvest{partial: r.Shard.Count > 1}
	for _, u := range unlisted {
		if r.Shard.owns(u.Path) {
			all.unreadable = append(all.unreadable, Unreadable{r.Shard.name(u.Path), u.Error})
		}
	}
	var part *Part
	if r.Shard.Count > 0 {
		part = &Part{Shard: r.Shard, Paths: slices.Sorted(slices.Values(paths)), Fingerprint: r.fingerprint(paths, units, all.unreadable)}
		if old := r.Finished; old != nil && old.Part != nil && old.Part.Fingerprint == part.Fingerprint {
			return old
		}
	}

	var mutex sync.Mutex
	r.each("reading", len(units), func(i int) {
		found := r.read(units[i])
		mutex.Lock()
		defer mutex.Unlock()
		all.add(found)
	})
	report := all.report()
	if part != nil {
		part.Records = append([]*Failure{}, all.records...)
		report.Part = part
	}
	return report
}

// each calls work for 0 to count-1, on all the workers.
func (r *run) each(task string, count int, work func(i int)) {
	var next, done atomic.Int64
	var workers sync.WaitGroup
	for range min(r.Workers, count) {
		workers.Go(func() {
			for i := int(next.Add(1)) - 1; i < count; i = int(next.Add(1)) - 1 {
				work(i)
				if r.Progress != nil {
					r.Progress(task, int(done.Add(1)), count)
				}
			}
		})
	}
	workers.Wait()
}

// unit is what is read as one: a log, a dump, or a GPU core and its host core.
type unit struct {
	file, host *file
	// rivals are the host cores that fit a GPU core equally well.
	rivals []string
}

// unitsOf identifies and pairs the files, and returns this shard's share.
func (r *run) unitsOf(files []*file) []unit {
	var own, foreign []*file
	for _, f := range files {
		if r.Shard.owns(unpack.PlainName(f.path)) {
			own = append(own, f)
		} else {
			foreign = append(foreign, f)
		}
	}
	r.each("recognising", len(own), func(i int) { own[i].identify() })
	// The other half of a pair may be in any share, and every shard must pair alike.
	if slices.ContainsFunc(own, (*file).isHalf) {
		r.each("pairing", len(foreign), func(i int) { foreign[i].identify() })
	}
	units := slices.DeleteFunc(pairUp(files), func(u unit) bool { return !r.Shard.owns(unpack.PlainName(u.file.path)) })
	for _, f := range files {
		f.info = nil
	}
	return units
}

// read never fails: one bad file among thousands must not cost the rest.
func (r *run) read(u unit) (found *harvest) {
	defer func() {
		if cause := recover(); cause != nil {
			found = r.refuse(u.file, fmt.Errorf("a bug in gpucore, which this file shows: %v", cause))
		}
	}()
	switch u.file.kind {
	case coredump.GPUCore, coredump.SelfContained:
		return r.readDump(u)
	case coredump.HostCore:
		return r.refuse(u.file, errLoneHostCore)
	}
	return r.readOther(u.file)
}

func (r *run) refuse(f *file, err error) *harvest {
	return &harvest{unreadable: []Unreadable{{r.Shard.name(f.path), unreadable(f.path, err).Error}}}
}

// fingerprint changes when a part that was stored would come out differently.
func (r *run) fingerprint(paths []string, units []unit, unlisted []Unreadable) string {
	hash := sha256.New()
	fmt.Fprintf(hash, "%q %v %q %q %q %d %q %q\n", cli.Version(), r.Shard, slices.Sorted(slices.Values(paths)), r.SearchPath, r.Sysroot, r.AssumeABI, r.Commands, unlisted)
	for _, u := range units {
		for _, f := range u.files() {
			fmt.Fprintf(hash, "%q %d %d\n", f.path, f.size, f.modified)
		}
	}
	return hex.EncodeToString(hash.Sum(nil)[:16])
}
