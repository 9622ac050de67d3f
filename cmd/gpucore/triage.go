package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/spf13/cobra"

	"gpudbg/internal/base/cli"
	"gpudbg/internal/base/terminal"
	"gpudbg/internal/debug/script"
	"gpudbg/internal/job/triage"
	"gpudbg/internal/store/safefile"
)

const defaultParts = "triage-parts"

type triageFlags struct {
	dumpFlags
	json, csv, markdown, html   bool
	merge, nodeLocal, failOnNew bool
	baseline, shard, parts      string
	commands                    []string
	jobs                        int
}

func triageCommand() *cobra.Command {
	var f triageFlags
	cmd := &cobra.Command{
		Use:   "triage [flags] PATH...",
		Short: "Give one verdict on a job's dumps, logs and flight records",
		Long: `Triage reads every dump, log and PyTorch flight record under the paths, and says
what started it, on which rank, and what to do. Then it lists the failures, with
those that are the same bug in one bucket, and any GPU that fails in unrelated
ways. A file that cannot be read is listed with its reason and stops nothing.

Under srun each task reads its share and writes a part; --merge then joins the
parts into the same report that one run would give.`,
		Example: `  gpucore triage dumps slurm-1234.out
  gpucore triage --html dumps > triage.html
  gpucore triage --baseline known.json --fail-on-new dumps
  srun gpucore triage --parts parts dumps && gpucore triage --merge parts`,
		Args: func(_ *cobra.Command, args []string) error { return f.check(args) },
		RunE: f.run,
	}
	f.addTo(cmd)
	flags := cmd.Flags()
	flags.BoolVar(&f.json, "json", false, "print JSON, which --baseline and --merge read")
	flags.BoolVar(&f.csv, "csv", false, "print a row for each failure")
	flags.BoolVar(&f.markdown, "markdown", false, "print Markdown for a bug report")
	flags.BoolVar(&f.html, "html", false, "print one self-contained web page")
	flags.StringVar(&f.baseline, "baseline", "", "mark the buckets that `OLD.json` lacks")
	flags.BoolVar(&f.failOnNew, "fail-on-new", false, "exit with 1 if there is a bucket that --baseline lacks")
	flags.StringArrayVar(&f.commands, "ex", nil, "run the inspector's `CMD` on every dump (repeatable)")
	flags.Func("script", "run the Starlark script `FILE.star` on every dump (repeatable)", func(path string) error {
		f.commands = append(f.commands, "source "+path)
		return script.Check(path)
	})
	flags.IntVarP(&f.jobs, "jobs", "j", 0, "read `N` files at once (default: one for each core)")
	flags.StringVar(&f.shard, "shard", "", "read only share `I/N`, counting from 0")
	flags.StringVar(&f.parts, "parts", "", "write the share's part into `DIR`, unless it is there and up to date (under srun: "+defaultParts+")")
	flags.BoolVar(&f.nodeLocal, "node-local", false, "each host has its own files under the paths")
	flags.BoolVar(&f.merge, "merge", false, "the paths are parts, or folders of them, to join")
	return cmd
}

func (f *triageFlags) check(args []string) error {
	formats := slices.DeleteFunc([]bool{f.json, f.csv, f.markdown, f.html}, func(set bool) bool { return !set })
	switch {
	case len(args) == 0:
		return cli.UsageError("name the folders or files to triage")
	case len(formats) > 1:
		return cli.UsageError("choose one of --json, --csv, --markdown and --html")
	case f.failOnNew && f.baseline == "":
		return cli.UsageError("--fail-on-new needs --baseline")
	case f.jobs < 0:
		return cli.UsageError("--jobs takes a number from 1")
	case f.merge && (f.shard != "" || f.parts != "" || f.nodeLocal || len(f.commands) > 0):
		return cli.UsageError("--merge reads no dumps: give --shard, --parts, --node-local and --ex to the runs that make the parts")
	}
	return nil
}

func (f *triageFlags) run(cmd *cobra.Command, paths []string) error {
	var baseline, report *triage.Report
	var err error
	if f.baseline != "" {
		if baseline, err = triage.Load(f.baseline); err != nil {
			return err
		}
	}
	if err := openArchives(slices.Concat(paths, f.searchPath)...); err != nil {
		return err
	}
	if f.merge {
		report, err = triage.Merge(paths)
	} else {
		report, err = f.read(cmd, paths)
	}
	if report == nil {
		return err
	}
	if baseline != nil {
		report.Compare(baseline)
	}
	cli.Warn(cmd.ErrOrStderr(), slices.DeleteFunc(slices.Clone(report.Warnings), func(w string) bool { return err != nil && w == err.Error() })...)
	if err = errors.Join(err, f.write(cmd.OutOrStdout(), report)); err == nil && f.failOnNew && report.HasNew() {
		return fmt.Errorf("there are failures that %s does not have", f.baseline)
	}
	return err
}

func (f *triageFlags) write(w io.Writer, report *triage.Report) error {
	switch {
	case f.json:
		return cli.WriteJSON(w, report)
	case f.csv:
		return triage.WriteCSV(w, report)
	case f.markdown:
		return triage.WriteMarkdown(w, report)
	case f.html:
		return triage.WriteHTML(w, report)
	}
	return triage.WriteText(w, report)
}

// read returns no report if it has written a part instead.
func (f *triageFlags) read(cmd *cobra.Command, paths []string) (*triage.Report, error) {
	options := triage.Options{Workers: f.jobs, SearchPath: f.searchPath, Sysroot: f.sysroot, Commands: f.commands}
	var err error
	if options.AssumeABI, err = f.abi(); err != nil {
		return nil, err
	}
	if options.Shard, err = f.share(); err != nil {
		return nil, err
	}
	// A mistyped path must not pass for a job without failures. On one node of many, it may well be absent.
	if _, err := safefile.Stat(paths[0]); err != nil && !f.nodeLocal && !slices.ContainsFunc(paths, exists) {
		return nil, err
	}
	progress := terminal.NewProgress(cmd.ErrOrStderr())
	defer progress.Clear()
	options.Progress = progress.Items
	defer runtime.KeepAlive(make([]byte, ballast))
	if f.parts == "" {
		return triage.Run(paths, options), nil
	}

	if err := os.MkdirAll(f.parts, 0o777); err != nil {
		return nil, err
	}
	name := filepath.Join(f.parts, options.Shard.FileName())
	options.Finished, _ = triage.Load(name) // a part that is missing or damaged is made again
	part := triage.Run(paths, options)
	if progress.Clear(); part == options.Finished {
		fmt.Fprintf(cmd.ErrOrStderr(), "%s is up to date\n", terminal.Clean(name))
		return nil, nil
	}
	if err := safefile.Write(name, safefile.WriteOptions{Replace: true}, func(file *os.File) error { return cli.WriteJSON(file, part) }); err != nil {
		return nil, err
	}
	fmt.Fprintf(cmd.ErrOrStderr(), "wrote %s; gpucore triage --merge joins the parts\n", terminal.Clean(name))
	return nil, nil
}

// share works out which files are this run's, and where its part goes.
func (f *triageFlags) share() (shard triage.Shard, err error) {
	shard, underSlurm := triage.SlurmShard(os.Getenv)
	switch {
	case f.shard != "":
		if shard, err = triage.ParseShard(f.shard); err != nil {
			return shard, cli.UsageError("--shard: " + err.Error())
		}
		underSlurm = false
	case underSlurm && shard.Count > 1 && f.parts == "":
		f.parts = defaultParts
	case f.parts == "":
		shard, underSlurm = triage.Shard{}, false
	case !underSlurm:
		shard = triage.Shard{Count: 1}
	}
	if f.parts != "" && (f.baseline != "" || f.csv || f.markdown || f.html) {
		return shard, cli.UsageError("this run only writes a part: give the format and --baseline to gpucore triage --merge")
	}
	if f.nodeLocal {
		return shard.OnNode(os.Getenv, underSlurm)
	}
	return shard, nil
}

func exists(path string) bool {
	_, err := safefile.Stat(path)
	return err == nil
}

// ballast is never touched, so it takes no memory, but the collector counts it. Each
// dump leaves much garbage and little else, which would mean a collection every few
// dumps. A higher GOGC would do too, but would multiply a large heap as well.
const ballast = 32 << 20
