package live

import (
	"gpudbg/internal/amd/live/kfd"
	"gpudbg/internal/host/procfs"
	"gpudbg/internal/host/tracer"
)

// Visitor is a brief attachment to one running process, with a tracer of its own.
type Visitor struct {
	*Process
	tracer *tracer.Tracer
}

// Visit attaches to a running process, without stopping any of its threads.
func Visit(pid procfs.PID, options Options) (*Visitor, error) {
	if _, err := pid.Status(); err != nil {
		return nil, err
	}
	device, err := kfd.Open()
	if err != nil {
		return nil, err
	}
	v := &Visitor{tracer: tracer.New(tracer.Hooks{})}
	if err = v.tracer.Seize(pid, tracer.MainThread); err == nil {
		v.Process, err = Attach(v.tracer, device, pid, options)
	}
	if err != nil {
		v.tracer.Close()
		_ = device.Close()
		return nil, err
	}
	return v, nil
}

// Leave detaches, and stops tracing.
func (v *Visitor) Leave() error {
	defer v.tracer.Close()
	return v.Detach()
}

// Close frees the Visitor after Leave.
func (v *Visitor) Close() {
	v.tracer.Close()
	v.Process.Close()
	_ = v.Driver.Device.Close()
}
