// Package live is NVIDIA's driver as gpudbg's commands see it.
//
// The driver tells an outsider nothing. But if a process's environment asks for it, the
// driver inside that process writes a dump at a fault, or on request. So this package
// sets up a job's environment, and takes the arrival of a dump as the event.
package live

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"gpudbg/internal/host/procfs"
	"gpudbg/internal/host/tracer"
	"gpudbg/internal/nvidia/settings"
	"gpudbg/internal/watch/source"
)

// Present reports whether the driver is here. Its devices may be made only when a program first needs them.
func Present() bool {
	if _, err := os.Stat("/dev/nvidiactl"); err == nil {
		return true
	}
	gpus, _ := listGPUs()
	return len(gpus) > 0
}

type driver struct {
	options source.Options
	// dir is private, and holds the names through which a launched job reaches us. It is empty without one.
	dir  string
	warn source.Warn
	// claimed has the user's own dump files that a process has been blamed for. One that is being written has no time.
	claimed sync.Map
	load    load
	// turn is held for a while after each request for a dump.
	turn sync.Mutex
	// informed has the processes that may have the recorder's library, until they are closed.
	informed sync.Map
	// outlived says that a process may yet write to a name in dir, which no other user must then be able to take.
	outlived atomic.Bool
}

// Open returns the driver.
func Open(options source.Options) (source.Driver, error) {
	if options.TrapMath != 0 {
		return nil, errors.New("NVIDIA's GPUs have no arithmetic traps: for the first NaN there, try torch.autograd.detect_anomaly")
	}
	return &driver{options: options}, nil
}

func (d *driver) Attach(t *tracer.Tracer, pid procfs.PID, fresh bool, warn source.Warn) (source.Process, error) {
	p, err := d.newProcess(t, pid, warn)
	switch {
	case err != nil:
		return nil, err
	case fresh, p.env.On(settings.OnException):
		return p, nil
	}
	if !d.options.Hangs {
		p.Close()
		return nil, fmt.Errorf("NVIDIA's driver dumps a process only if it was told to at the start, and process %d was not: "+
			"start the job with `gpudbg watch -o DIR -- PROGRAM`", pid)
	}
	if p.UsesGPU() {
		warn("it was started without NVIDIA's dumps, so only its hangs are noticed")
	}
	return p, nil
}

func (d *driver) Visit(pid procfs.PID, warn source.Warn) (source.Process, error) {
	if _, err := pid.Status(); err != nil {
		return nil, err
	}
	memory, err := pid.Map()
	if err != nil {
		return nil, fmt.Errorf("%w: run gpudbg as the process's user, or as root", err)
	}
	if !hasContext(memory) {
		return nil, source.ErrNoGPU
	}
	return d.newProcess(nil, pid, warn)
}

func (d *driver) Users() (users []procfs.PID) {
	for _, pid := range procfs.All() {
		if usesGPU(pid) {
			users = append(users, pid)
		}
	}
	return users
}

// NeedsInsider implements [source.Guarded].
func (*driver) NeedsInsider() {}

// anyGuarded reports whether the library is at work in any process of the job.
func (d *driver) anyGuarded() bool {
	for p := range d.informed.Range {
		if p.(*process).insider().Guarding() {
			return true
		}
	}
	return false
}

func (d *driver) Close() {
	if d.dir == "" {
		return
	}
	keep := d.outlived.Load()
	names, _ := os.ReadDir(d.dir)
	for _, name := range names {
		path := filepath.Join(d.dir, name.Name())
		if id, _ := identify(path); name.Type().IsRegular() && !d.isClaimed(id) {
			keep = true
			d.warn("NVIDIA's driver has dumped a process that was not watched: run `gpucore explain " + path + "`")
		}
	}
	if !keep {
		_ = os.RemoveAll(d.dir) // Nothing in it is worth a warning.
	}
}

func (d *driver) makeDir() (err error) {
	parent, _ := filepath.Abs(os.TempDir())
	if d.dir, err = os.MkdirTemp(parent, "gpudbg-"); err != nil {
		return fmt.Errorf("no place for the pipes to NVIDIA's driver (%w): set TMPDIR to a folder that can be written", err)
	}
	return nil
}
