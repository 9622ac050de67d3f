package listen

import (
	"errors"
	"fmt"
	"os"
	"os/signal"

	"golang.org/x/sys/unix"

	"gpudbg/internal/host/procfs"
	"gpudbg/internal/store/safefile"
	"gpudbg/wave"
)

// Launch runs a program under a listener, and returns how it ended. Signals that are
// sent to this process go to the program.
func Launch(argv []string, options Options) (unix.WaitStatus, error) {
	signals := catch(relayedSignals)
	defer signal.Stop(signals)
	l, stop, err := startWatching(options)
	if err != nil {
		return 0, err
	}
	status, err := l.runJob(argv, signals)
	stop()
	if err == nil && status == 0 && l.untold.Load() {
		return 0, errors.New("the job ended well although its GPU faulted: NVIDIA's driver may not have told it")
	}
	return status, err
}

func (l *listener) runJob(argv []string, signals <-chan os.Signal) (unix.WaitStatus, error) {
	defer l.relay.witness.start(l.relay.sawDirect)()
	root, err := l.launch(argv)
	if err != nil {
		return 0, err
	}
	l.relay.witness.job.Store(int64(root))
	for {
		select {
		case status := <-l.exited:
			return status, nil
		case received := <-signals:
			go l.relay.pass(root, received.(unix.Signal))
		}
	}
}

// Attach listens to a running job until it ends, or until this process is told to: then the
// status is unknown, and the job runs on.
func Attach(root procfs.PID, options Options) (wave.Optional[unix.WaitStatus], error) {
	var none wave.Optional[unix.WaitStatus]
	signals := catch(relayedSignals)
	defer signal.Stop(signals)
	l, stop, err := startWatching(options)
	if err != nil {
		return none, err
	}
	defer stop()
	if err := l.seize(root); err != nil {
		return none, err
	}
	l.say("watching process %d; Ctrl-C detaches", root)
	for {
		select {
		case status := <-l.exited:
			return wave.Known(status), nil
		case received := <-signals:
			switch received {
			case unix.SIGINT, unix.SIGTERM, unix.SIGHUP, unix.SIGQUIT:
				return none, nil
			case unix.SIGUSR1, unix.SIGUSR2:
				go l.relay.pass(root, received.(unix.Signal))
			}
		}
	}
}

func startWatching(options Options) (l *listener, stop func(), err error) {
	if err := checkDir(options.Dir); err != nil {
		return nil, nil, err
	}
	l = newListener(options)
	stopServing := l.serveRequests()
	return l, func() {
		stopServing()
		l.close()
	}, nil
}

// checkDir finds out now, and not after the crash, that dumps cannot be written.
func checkDir(dir string) error {
	err := os.MkdirAll(dir, 0o700)
	if err == nil {
		var probe *os.File
		if probe, err = safefile.Scratch(dir); err == nil {
			return probe.Close()
		}
	}
	return fmt.Errorf("cannot write dumps to %s: %w", dir, err)
}
