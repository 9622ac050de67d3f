// Package driver is AMD's driver as gpudbg's commands see it: a source of events for the
// listener, a list of processes, and the rescue from a killed debugger.
package driver

import (
	"errors"
	"io/fs"
	"slices"
	"strings"

	"gpudbg/internal/amd/live"
	"gpudbg/internal/amd/live/kfd"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/internal/host/procfs"
	"gpudbg/internal/host/tracer"
	"gpudbg/internal/watch/source"
)

// Present reports whether the driver is here, even if it cannot be used.
func Present() bool {
	device, err := kfd.Open()
	if err == nil {
		_ = device.Close()
	}
	return !errors.Is(err, fs.ErrNotExist)
}

type driver struct {
	device  *kfd.Device
	options source.Options
}

// Open opens the driver, and checks that it can debug.
func Open(options source.Options) (source.Driver, error) {
	if options.TrapMath != 0 {
		gpus, _ := kfd.GPUs() // If they cannot be listed, the driver refuses later.
		for _, gpu := range gpus {
			if err := live.CanTrapMath(gpu.Arch); err != nil {
				return nil, err
			}
		}
	}
	device, err := kfd.Open()
	if err != nil {
		return nil, err
	}
	return &driver{device, options}, nil
}

func (d *driver) Environment(given []string, warn source.Warn) ([]string, error) {
	if slices.ContainsFunc(given, func(pair string) bool {
		return strings.HasPrefix(pair, "HSA_TOOLS_LIB=") && strings.Contains(pair, live.DebugAgent)
	}) {
		warn("HSA_TOOLS_LIB names AMD's debug agent, which cannot work beside another debugger: unset it")
	}
	return given, nil
}

func (d *driver) Attach(t *tracer.Tracer, pid procfs.PID, fresh bool, warn source.Warn) (source.Process, error) {
	math := live.MathTraps{Reasons: d.options.TrapMath, Kernels: d.options.Kernels}
	if math.Kernels != nil {
		math.Files = source.SymbolsFor(pid, symbols.Options{Cache: symbols.NewCache(0)})
	}
	p, err := live.Attach(t, d.device, pid, live.Options{Fresh: fresh, PreciseMemory: d.options.PreciseMemory, Math: math, Warn: warn})
	if err != nil {
		return nil, err
	}
	return process{p}, nil
}

func (d *driver) Visit(pid procfs.PID, warn source.Warn) (source.Process, error) {
	visit, err := live.Visit(pid, live.Options{Warn: warn})
	if err != nil {
		return nil, err
	}
	return visited{process{visit.Process}, visit}, nil
}

func (d *driver) Users() (users []procfs.PID) {
	known, _ := kfd.Processes()
	for _, p := range known {
		if p.Queues > 0 {
			users = append(users, procfs.PID(p.PID))
		}
	}
	return users
}

func (d *driver) Close() { _ = d.device.Close() }

// visited is a process with a tracer of its own.
type visited struct {
	process
	visit *live.Visitor
}

func (v visited) Detach() error { return v.visit.Leave() }
func (v visited) Close()        { v.visit.Close() }
