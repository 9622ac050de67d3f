// Command picture runs a program in tmux and writes what the screen shows as SVG.
// `make picture` remakes the README's with it.
package main

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"time"

	"gpudbg/internal/dev/tmux"
)

func main() {
	wait := flag.String("wait", "help", "text that shows that the program has started")
	flag.Parse()
	if err := run(*wait, strings.Join(flag.Args(), " ")); err != nil {
		fmt.Fprintln(os.Stderr, "picture:", err)
		os.Exit(1)
	}
}

const width, height = 168, 44

func run(wait, commandLine string) error {
	terminal, err := tmux.Start(width, height, "export TERM=xterm-256color COLORTERM=truecolor GPUDBG_THEME=dark; unset TMUX NO_COLOR; "+commandLine)
	if err != nil {
		return err
	}
	defer terminal.Close()
	if _, err := terminal.WaitFor(wait); err != nil {
		return err
	}
	if err := settle(terminal); err != nil {
		return err
	}
	screen, err := terminal.Do("capture-pane", "-p", "-e", "-N")
	if err != nil {
		return err
	}
	_, err = os.Stdout.WriteString(svg(parse(screen)))
	return err
}

// settle waits until the panes have loaded.
func settle(terminal *tmux.Terminal) error {
	last, since := "", time.Now()
	_, err := terminal.WaitUntil(func(screen string) bool {
		if screen != last {
			last, since = screen, time.Now()
		}
		return time.Since(since) > 400*time.Millisecond
	})
	return err
}
