// Package tui shows a snapshot of a GPU process in a full-screen debugger: the
// verdict, the waves, source and disassembly, registers by lane, and a prompt.
//
// It knows no file format. Package coredump gives the snapshot of a dump.
package tui

import (
	"context"
	"os"

	"gpudbg/internal/debug/screen"
	"gpudbg/internal/debug/shell"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/internal/diagnose"
	"gpudbg/wave"
)

// Options are the choices of [Run]. The zero value uses the standard input and output.
type Options struct {
	// Title says what the snapshot is of, such as the dump's path.
	Title string
	// SearchPath lists folders in which to look for code objects and sources.
	SearchPath []string
	// Sysroot is a copy of the crashed machine's file system.
	Sysroot string
	// Commands are run at the prompt when the screen opens.
	Commands []string
	// Input and Output must be a terminal.
	Input, Output *os.File
}

// Run takes over the terminal until the user quits, ctx ends, or SIGTERM or SIGHUP
// arrives. When it returns, the terminal is as it was and the snapshot is no longer in use.
func Run(ctx context.Context, snapshot *wave.Snapshot, options Options) error {
	screenOptions := screen.Options{Input: options.Input, Output: options.Output}
	if err := screenOptions.Check(); err != nil {
		return err
	}
	for _, command := range options.Commands {
		screenOptions.Steps = append(screenOptions.Steps, shell.Step{Command: command})
	}
	table := symbols.New(snapshot, symbols.Options{SearchPath: options.SearchPath, Sysroot: options.Sysroot})
	session := shell.Open("gpucore", table, diagnose.Options{})
	session.Title = options.Title
	return screen.Run(ctx, session, screenOptions)
}
