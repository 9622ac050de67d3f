package source

import (
	"os"
	"slices"
	"time"

	"gpudbg/coredump"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/internal/host/procfs"
	"gpudbg/internal/job/rank"
	"gpudbg/wave"
)

// OriginOf says which process this is, now.
func OriginOf(pid procfs.PID) coredump.Origin {
	host, _ := os.Hostname()
	status, _ := pid.Status()
	return coredump.Origin{
		Host: host, Rank: rank.Of(pid.Environment()), HostRanks: rank.OnHost(pid.Environment()),
		PID: wave.Known(int(pid)), Program: status.Name, Time: time.Now().Truncate(time.Second),
	}
}

// SymbolsFor looks for files as the process itself would: in its container and its working folder.
func SymbolsFor(pid procfs.PID, options symbols.Options) symbols.Options {
	theirs, err := os.Stat(pid.Path("root"))
	if ours, _ := os.Stat("/"); err == nil && options.Sysroot == "" && !os.SameFile(ours, theirs) {
		options.Sysroot = pid.Path("root")
	}
	options.SearchPath = append(slices.Clip(options.SearchPath), pid.Path("cwd"))
	options.Live = true
	return options
}
