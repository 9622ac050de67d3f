package triage

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"gpudbg/coredump"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/internal/diagnose"
	"gpudbg/internal/job/gpulog"
	"gpudbg/internal/job/rank"
	"gpudbg/internal/job/standing"
	"gpudbg/wave"
)

// mostQueues bounds the rings that a record keeps for joining. A process has a few for each GPU.
const mostQueues = 32

func (r *run) readDump(u unit) *harvest {
	var paths []string
	for _, f := range u.files() {
		paths = append(paths, f.path)
	}
	dump, err := coredump.Open(paths, coredump.Options{Alone: true, AssumeABI: r.AssumeABI})
	if err != nil && u.host != nil {
		// The GPU core may still say something by itself.
		found := r.readDump(unit{file: u.file})
		found.add(r.refuse(u.host, err))
		return found
	} else if err != nil {
		return r.refuse(u.file, err)
	}
	defer dump.Close()
	table := symbols.New(dump.Snapshot, symbols.Options{SearchPath: r.SearchPath, Beside: r.foldersNear(u), Sysroot: r.Sysroot, Checksums: dump.Origin.Sources, Cache: r.cache})
	verdict := diagnose.Explain(dump.Snapshot, table, diagnose.OptionsFor(dump.Origin))

	record := dumpRecord(verdict, dump)
	for _, path := range paths {
		record.Inputs = append(record.Inputs, r.Shard.name(path))
	}
	if u.rivals != nil {
		record.Warnings = append(record.Warnings, fmt.Sprintf("it fits both %s and %s: give each pair like names, or a folder", u.rivals[0], u.rivals[1]))
	}
	record.Clues.DumpName = plainName(u.file.path)
	for _, f := range u.files() {
		record.learn(r.originOf(originOfDumpName(f.inner(), dump.Origin.Program)))
	}
	record.learn(Origin{Time: wave.Known(time.Unix(0, u.file.modified)), TimeFrom: FileTime})
	if len(r.Commands) > 0 {
		record.Output = Text(runCommands(r.Commands, table, dump))
	}
	// The wave would keep the whole snapshot alive.
	verdict.Wave = nil
	found := &harvest{records: []*Failure{record}, read: Tally{Dumps: 1}}
	if p := processOf(verdict, record, dump.Origin); p != nil {
		found.processes = []*standing.Process{p}
	}
	// A process without a GPU has not failed by being there. It is kept only for what the commands printed.
	if verdict.Vendor == wave.NoVendor {
		found.records, found.notes = nil, only(found.records, func(f *Failure) bool { return f.Output != "" })
	} else if record.Role != Unclear {
		found.offer(record, verdict)
	}
	return found
}

// foldersNear lists where programs may be: beside the dump, then in each folder above it that the user named.
func (r *run) foldersNear(u unit) (dirs []string) {
	for _, f := range u.files() {
		for dir := filepath.Dir(f.path); !slices.Contains(dirs, dir); dir = filepath.Dir(dir) {
			if dirs = append(dirs, dir); dir == f.root || f.path == f.root {
				break
			}
		}
	}
	return append(dirs, r.programFolders...)
}

func holdsPrograms(dir string) bool {
	return slices.Contains([]string{"bin", "build", "lib", "lib64"}, filepath.Base(dir))
}

// programFolders returns the folders that the user named, and those with the usual names for programs.
// It goes by names alone, so that every shard finds the same.
func programFolders(files []*file) []string {
	const most = 16
	var named, usual []string
	add := func(dirs *[]string, dir string) {
		if len(*dirs) < most && !slices.Contains(*dirs, dir) {
			*dirs = append(*dirs, dir)
		}
	}
	for _, f := range files {
		switch dir := filepath.Dir(f.path); {
		case holdsPrograms(dir):
			add(&usual, dir)
		case dir == f.root || f.path == f.root:
			add(&named, dir)
		}
	}
	return append(named, usual...)
}

func dumpRecord(v *diagnose.Verdict, dump *coredump.Dump) *Failure {
	f := &Failure{
		Evidence: FromDump, Signature: v.Signature, Fault: v.Fault, Role: roleOf(v), Kernel: v.Kernel,
		Summary: v.Summary, Confidence: Text(v.Confidence), Warnings: slices.Clone(v.Warnings), Detail: detailOf(v),
	}
	if f.Role == Faulted {
		f.Action = gpulog.ActionFor(f.Fault)
	}
	noted := dump.Origin
	f.learn(Origin{
		Host: Text(noted.Host), HostFrom: InDump, Rank: noted.Rank, RankFrom: InDump, PID: noted.PID,
		Time: wave.Optional[time.Time]{Value: noted.Time, Known: noted.Time.Year() > 1970 && noted.Time.Year() < 9999}, TimeFrom: InDump,
	})
	jobRank, host := rank.InCore(dump.Image)
	f.learn(Origin{Host: Text(host), HostFrom: HostCore, Rank: jobRank, RankFrom: HostCore})
	if v.GPU != nil {
		f.GPU = pciName(strings.ToLower(string(v.GPU.PCI)))
	}
	f.addPage(v.FaultAddress)
	for _, page := range noted.FaultPages {
		f.addPage(wave.Known(page))
	}
	for _, lane := range v.Lanes {
		f.addPage(lane.Address)
	}
	for _, candidate := range v.Candidates {
		f.addPage(candidate.Address)
	}
	// HIP names a queue by the address of its ring.
	if v.Wave != nil && v.Wave.Queue != nil && v.Wave.Queue.Ring.Start != 0 {
		f.Clues.Queues = []wave.Address{v.Wave.Queue.Ring.Start}
	}
	for _, queue := range dump.Snapshot.Queues {
		if ring := queue.Ring.Start; ring != 0 && len(f.Clues.Queues) < mostQueues && !slices.Contains(f.Clues.Queues, ring) {
			f.Clues.Queues = append(f.Clues.Queues, ring)
		}
	}
	return f
}

func roleOf(v *diagnose.Verdict) Role {
	switch {
	case v.Fault == wave.UnknownFault:
		return Unclear
	case v.Fault == wave.HardwareError:
		return Broken
	// A hang beside a fault means that the fault only served to force a dump.
	case v.Fault == wave.NoFault, v.Hang != nil:
		return Waiting
	}
	return Faulted
}

// detailOf scores a verdict as an example: how sure it is, then how much it names.
func detailOf(v *diagnose.Verdict) int {
	detail := 0
	for _, has := range []bool{
		v.Confidence == diagnose.Certain, v.Confidence != diagnose.Guess, v.Line != 0,
		v.FaultAddress.Known, v.Workgroup.Known, v.KernelArgs != nil, len(v.Warnings) == 0,
	} {
		if detail *= 2; has {
			detail++
		}
	}
	return detail
}
