package live

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"gpudbg/coredump"
	"gpudbg/internal/host/procfs"
	"gpudbg/internal/host/stacks"
	"gpudbg/internal/host/tracer"
	"gpudbg/internal/nvidia/cuda"
	"gpudbg/internal/nvidia/settings"
	"gpudbg/internal/watch/source"
	"gpudbg/wave"
)

// process is a [source.Process] and a [source.Ender]. The driver dumps a process once, so it has at most one event.
type process struct {
	driver *driver
	pid    procfs.PID
	// memory ends with the address space. It is nil for a process that may not be read, whose identity must do.
	memory   *procfs.Memory
	identity procfs.Identity
	env      settings.Env
	warn     source.Warn
	// tracer is nil unless a listener holds the process.
	tracer *tracer.Tracer
	ready  chan struct{}

	// gone ends with the address space, or when we have done with it.
	gone     context.Context
	markGone context.CancelFunc
	// piped says that its dump comes through a pipe of ours, and requested that we have asked for it.
	piped     bool
	requested atomic.Bool
	// unlink frees the process's name in the driver's folder for the program that it execs.
	unlink func()

	// begun is closed when a dump is on its way. settled is closed when it has come, or none will;
	// until then the next five belong to the goroutine that waits for it.
	begun, settled chan struct{}
	origin         coredump.Origin
	hostMap        *wave.MemoryMap
	dump           *coredump.Dump
	release        func() error
	err            error

	// inside is nil unless we launched the job.
	inside atomic.Pointer[source.Insider]

	// taken says that the dump has been handed on, and doomed that the process is to be killed in the driver's stead.
	taken, doomed bool
	// commands is a hash of its command buffers at the last look.
	commands uint64
	changed  time.Time
	// working says that a kernel has been seen running since they last changed.
	working bool
}

func (d *driver) newProcess(t *tracer.Tracer, pid procfs.PID, warn source.Warn) (*process, error) {
	identity, err := pid.Identity()
	if err != nil {
		return nil, err
	}
	p := &process{
		driver: d, tracer: t, pid: pid, identity: identity, env: settings.Of(pid.Environment()), warn: warn, origin: source.OriginOf(pid),
		ready: make(chan struct{}, 1), begun: make(chan struct{}), settled: make(chan struct{}), unlink: func() {},
	}
	p.memory, _ = pid.OpenMemory()
	p.gone, p.markGone = context.WithCancel(context.Background())
	var await func()
	if status, _ := pid.Status(); d.dir != "" && p.env.File() == d.dumpPattern() && status.Inner == pid {
		p.piped = true
		await, err = p.openPipe()
	} else {
		await = p.watchFile()
	}
	if err != nil {
		return nil, err
	}
	go func() {
		defer p.hint()
		defer close(p.settled)
		await()
	}()
	return p, nil
}

func (p *process) Inform(inside source.Insider) {
	p.inside.Store(&inside)
	p.driver.informed.Store(p, true)
}

func (p *process) insider() source.Insider {
	if inside := p.inside.Load(); inside != nil {
		return *inside
	}
	return nil
}

func (p *process) hint() {
	select {
	case p.ready <- struct{}{}:
	default:
	}
}

// begin notes what only a living process can tell, and raises the event.
func (p *process) begin() {
	origin := source.OriginOf(p.pid)
	if memory, err := p.pid.Map(); err == nil && memory.Complete && p.Alive() {
		// Once the dump is written, the program is told and its threads move on.
		origin.Threads, _ = stacks.Read(p.pid, p.tracer)
		p.origin, p.hostMap = origin, memory
	}
	p.origin.Time = origin.Time
	close(p.begun)
	p.hint()
}

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func (p *process) Alive() bool {
	return p.gone.Err() == nil && (p.memory == nil || p.memory.Alive()) && p.identity.Alive()
}

func (p *process) Ready() <-chan struct{} { return p.ready }
func (p *process) UsesGPU() bool          { return p.gone.Err() == nil && usesGPU(p.pid) }

func (p *process) MarkGone() {
	p.unlink()
	p.markGone()
	p.hint()
}

func (p *process) Poll() (faulted bool, err error) {
	gone := p.gone.Err() != nil
	if gone {
		// A dump can outlast its process.
		select {
		case <-p.begun:
		case <-p.settled:
		}
	}
	if faulted = (closed(p.begun) || gone && p.failure() != "") && !p.taken; gone && !faulted {
		return false, procfs.ErrGone
	}
	return faulted, nil
}

func (p *process) AwaitFault() (*source.Moment, string, error) {
	moment, err := p.take()
	if err != nil {
		why := "its GPU faulted, but " + err.Error()
		if errors.Is(err, errNoDump) {
			why = cmp.Or(p.failure(), why)
		}
		if moment, err = p.withoutWarps(p.origin, why); err == nil {
			moment.MayHide = true
		}
		return moment, "GPU fault", err
	}
	event := "a GPU dump that something else asked for"
	if fault := faultOf(moment.Snapshot); fault != wave.NoFault {
		event = fmt.Sprintf("GPU fault (%s)", strings.ReplaceAll(string(fault), "_", " "))
	}
	return moment, event, nil
}

const afterProfiler = "the driver makes no dumps once a profiler such as torch.profiler has run, so run without that to get the warps"

// failure says why a fault that the program was told of has no dump. It is empty if there was none.
func (p *process) failure() string {
	inside := p.insider()
	if inside == nil {
		return ""
	}
	switch code, profiled := inside.Failure(); {
	case inside.Aborted():
		return "the job was aborted, as NVIDIA's driver would have left it hanging at this fault: " + afterProfiler
	case code == 0:
		return ""
	case profiled:
		return fmt.Sprintf("the job got CUDA error %d, but %s", code, afterProfiler)
	default:
		why := cmp.Or(whyNoDump(p.env), whyNoFolder(p.env), "it gives some up, so another run is likely to get one")
		if command, status := inside.Refusal(); status != 0 {
			why = fmt.Sprintf("the kernel refused its command %#x with status %#x", command, status)
		}
		return fmt.Sprintf("the job got CUDA error %d, but NVIDIA's driver gave no dump: %s", code, why)
	}
}

func faultOf(snapshot *wave.Snapshot) wave.Fault {
	for _, w := range snapshot.Waves {
		if w.Fault() != wave.NoFault {
			return w.Fault()
		}
	}
	for _, queue := range snapshot.Queues {
		if queue.Orphan != nil {
			return queue.Orphan.Fault
		}
	}
	return wave.NoFault
}

// take waits for the end of a dump that has begun, or for a process that has gone.
func (p *process) take() (*source.Moment, error) {
	<-p.settled
	if p.taken = true; p.dump == nil {
		return nil, cmp.Or(p.err, errNoDump)
	}
	dump, hasMemory := cuda.DumpOf(p.dump.Snapshot), !p.env.Flags().Has(settings.SkipGlobalMemory) && !p.env.On(settings.Lightweight)
	if p.dump.Origin = p.origin; p.hostMap != nil {
		dump.AddHostMap(p.hostMap)
	}
	inside := p.insider()
	if inside != nil {
		if faultOf(p.dump.Snapshot) == wave.Abort {
			inside.TellOfAssertion()
		}
		dump.FaultPages = inside.FaultPages()
		if p.dump.Origin.FaultPages = dump.FaultPages; !hasMemory {
			dump.Borrow(inside.ReadPage)
		}
	}
	return &source.Moment{Dump: p.dump, Held: true, MayHide: true}, nil
}

// PassFault has nothing to pass: the driver tells the program once it has written the dump.
func (p *process) PassFault() error {
	p.hint()
	return p.Resume()
}

// Resume frees the driver's dump, and lets the driver go on.
func (p *process) Resume() error {
	if p.doomed && p.identity.Alive() {
		_ = unix.Kill(int(p.pid), unix.SIGKILL) // It may just have ended.
	}
	if inside := p.insider(); p.taken && inside != nil {
		inside.EndLoan()
	}
	if p.taken && p.release != nil {
		_ = p.release() // It was only read.
		p.dump, p.release = nil, nil
	}
	return nil
}

func (p *process) Detach() error {
	if !p.taken && p.Alive() {
		p.driver.outlived.Store(true)
	}
	return nil
}

func (p *process) Close() {
	p.MarkGone()
	<-p.settled
	p.driver.informed.Delete(p)
	if p.memory != nil {
		_ = p.memory.Close() // It was only read.
	}
	p.taken = true
	_ = p.Resume()
}

// gpuDevice is mapped by a process that has a context. The control device is also by one that only asked about the GPUs.
var gpuDevice = regexp.MustCompile(`/dev/nvidia\d+$`)

func hasContext(memory *wave.MemoryMap) bool {
	return slices.ContainsFunc(memory.Mappings, func(m wave.Mapping) bool { return gpuDevice.MatchString(m.Path) })
}

func usesGPU(pid procfs.PID) bool {
	memory, err := pid.Map()
	return err == nil && hasContext(memory)
}
