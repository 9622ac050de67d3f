package liveshell

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"gpudbg/internal/base/cli"
	"gpudbg/internal/debug/adapter"
	"gpudbg/internal/debug/process"
	"gpudbg/internal/debug/session"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/internal/host/procfs"
	"gpudbg/internal/store/safefile"
	"gpudbg/wave"
)

// Serve is Main for an editor, which speaks on the standard streams.
func Serve(ctx context.Context, name string, open process.Opener, defaults symbols.Options) error {
	ctx, restore := outliveSignals(ctx)
	defer restore()
	nothing, err := os.Open(os.DevNull)
	if err != nil {
		return err
	}
	defer nothing.Close()
	return adapter.Serve(ctx, name, os.Stdin, os.Stdout, func(config adapter.Config, output *os.File) (*session.Session, error) {
		options := process.Options{Symbols: defaults, Stdio: [3]*os.File{nothing, output, output}, Warn: func(message string) { cli.Warn(output, message) }}
		options.Symbols.SearchPath, options.Symbols.Sysroot = slices.Concat(config.SearchPath, defaults.SearchPath), cmp.Or(config.Sysroot, defaults.Sysroot)
		if config.Cwd != "" {
			options.Symbols.SearchPath = append(options.Symbols.SearchPath, config.Cwd)
		}
		pid, program, err := targetOf(config)
		if err != nil {
			return nil, err
		}
		debugger, err := open(options)
		if err != nil {
			return nil, err
		}
		s := session.New(debugger, nil)
		s.Program, s.Title = program, strings.Join(program.Argv, " ")
		if err = debugger.SetPreciseMemory(config.PreciseMemory); err == nil && config.Attach {
			s.Title = fmt.Sprintf("process %d", pid)
			_, err = s.Attach(pid)
		}
		return s, err
	})
}

// targetOf returns the process to attach to, or else the program to launch.
func targetOf(config adapter.Config) (_ procfs.PID, program process.Program, err error) {
	switch pid, _ := strconv.ParseUint(config.PID.String(), 10, 31); {
	case config.Attach && pid == 0:
		return 0, program, errors.New(`"attach" needs "pid", the number of a process`)
	case config.Attach:
		return procfs.PID(pid), program, nil
	case config.Program == "":
		return 0, program, errors.New(`"launch" needs "program"; gpucore dap opens dumps`)
	case config.Cwd != "" && !safefile.IsFolder(config.Cwd):
		return 0, program, fmt.Errorf(`"cwd": %s is not a folder`, config.Cwd)
	}
	if strings.Contains(config.Program, "/") && !filepath.IsAbs(config.Program) && config.Cwd != "" {
		if config.Program, err = filepath.Abs(filepath.Join(config.Cwd, config.Program)); err != nil {
			return 0, program, err
		}
	}
	if _, err := exec.LookPath(config.Program); err != nil {
		return 0, program, fmt.Errorf("cannot run %s: %w", config.Program, errors.Unwrap(err))
	}
	program = process.Program{Argv: append([]string{config.Program}, config.Args...), Dir: config.Cwd}
	for _, name := range slices.Sorted(maps.Keys(config.Env)) {
		var value wave.Optional[string]
		if text := config.Env[name]; text != nil {
			value = wave.Known(*text)
		}
		program.Setenv(name, value)
	}
	return 0, program, nil
}
