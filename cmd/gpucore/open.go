package main

import (
	"fmt"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"gpudbg/coredump"
	"gpudbg/internal/base/cli"
	"gpudbg/internal/base/terminal"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/internal/host/stacks"
	"gpudbg/internal/store/safefile"
	"gpudbg/trap"
)

// dumpFlags are those of every command that opens a dump.
type dumpFlags struct {
	searchPath []string
	sysroot    string
	assumeABI  uint32
}

func (f *dumpFlags) addTo(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringArrayVar(&f.searchPath, "search-path", nil, "look for programs and sources in `DIR` too (repeatable)")
	flags.StringVar(&f.sysroot, "sysroot", "", "`DIR` is a copy of the crashed machine's file system")
	flags.Uint32Var(&f.assumeABI, "assume-abi", 0, "read an unknown trap-handler ABI as version `N`, at the risk of wrong answers")
	_ = cmd.MarkFlagDirname("search-path") // fails only for an unknown flag
	_ = cmd.MarkFlagDirname("sysroot")
}

// oneDump accepts the arguments DUMP…
func oneDump(_ *cobra.Command, args []string) error {
	switch {
	case len(args) == 0:
		return cli.UsageError("name a dump: one file, or a GPU core and its host core")
	case len(args) > 2:
		return cli.UsageError(fmt.Sprintf("a dump is one file or a pair, not %d; `gpucore triage` takes many", len(args)))
	}
	return nil
}

func (f *dumpFlags) abi() (trap.Version, error) {
	version := trap.Version(f.assumeABI)
	if version != 0 && !version.Known() {
		return 0, cli.UsageError(fmt.Sprintf("--assume-abi takes %d to %d", trap.OldestVersion, trap.NewestVersion()))
	}
	return version, nil
}

// openDump opens the files, with a progress bar while any is unpacked.
func (f *dumpFlags) openDump(cmd *cobra.Command, paths []string) (*coredump.Dump, error) {
	version, err := f.abi()
	if err != nil {
		return nil, err
	}
	if err := openArchives(slices.Concat(paths, f.searchPath)...); err != nil {
		return nil, err
	}
	if len(paths) == 1 {
		if paths, err = dumpIn(paths[0]); err != nil {
			return nil, err
		}
	}
	for _, dir := range append([]string{f.sysroot}, f.searchPath...) {
		if dir != "" && !safefile.IsFolder(dir) {
			cli.Warn(cmd.ErrOrStderr(), dir+" is not a folder, so nothing is found in it")
		}
	}
	progress := terminal.NewProgress(cmd.ErrOrStderr())
	defer progress.Clear()
	for _, path := range paths {
		if safefile.IsFolder(path) {
			return nil, fmt.Errorf("%s is a folder: name a dump in it, or use `gpucore triage` for all of it", path)
		}
	}
	dump, err := coredump.Open(paths, coredump.Options{
		AssumeABI: version,
		Progress:  func(path string, done, total int64) { progress.Bytes("unpacking "+filepath.Base(path), done, total) },
	})
	if err == nil {
		stacks.Complete(dump, f.sysroot)
	}
	return dump, err
}

// symbolOptions searches the dump's own folders after those given.
func (f *dumpFlags) symbolOptions(dump *coredump.Dump) symbols.Options {
	options := symbols.Options{SearchPath: f.searchPath, Sysroot: f.sysroot, Checksums: dump.Origin.Sources}
	for _, path := range dump.Paths {
		options.Beside = append(options.Beside, filepath.Dir(path))
	}
	return options
}

// open opens a dump and its symbols. The caller closes the dump.
func (f *dumpFlags) open(cmd *cobra.Command, paths []string) (*coredump.Dump, *symbols.Table, error) {
	delayCollection()
	dump, err := f.openDump(cmd, paths)
	if err != nil {
		return nil, nil, err
	}
	return dump, symbols.New(dump.Snapshot, f.symbolOptions(dump)), nil
}
