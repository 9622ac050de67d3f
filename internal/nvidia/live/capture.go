package live

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"gpudbg/coredump"
	"gpudbg/internal/host/procfs"
	"gpudbg/internal/nvidia/cuda"
	"gpudbg/internal/nvidia/settings"
	"gpudbg/internal/store/shrink"
	"gpudbg/internal/watch/source"
	"gpudbg/wave"
)

// longestCollection is ample for the driver to gather the warps of a full GPU, which it does before it writes a byte.
const longestCollection = 5 * time.Minute

// longestStart is ample for it to begin that, which the recorder's library sees.
const longestStart = 30 * time.Second

func (p *process) CaptureAndEnd(ctx context.Context, asked func()) (*source.Moment, error) {
	switch {
	case !p.UsesGPU():
		return nil, source.ErrNoGPU
	case p.taken:
		return nil, fmt.Errorf("the driver has already dumped process %d, which ended its GPU work", p.pid)
	case closed(p.begun):
		return p.take()
	}
	if err := p.request(); err != nil {
		return nil, fmt.Errorf("process %d cannot be asked for its warps, and runs on: %w", p.pid, err)
	}
	asked()
	// Without a tracer, nobody tells us of its end.
	ticker, since := time.NewTicker(fileInterval), time.Now()
	defer ticker.Stop()
	for {
		select {
		case <-p.begun:
			moment, err := p.take()
			if err == nil {
				moment.Snapshot.Warnings = append(moment.Snapshot.Warnings, "as --end-job allows, this dump has ended the process's GPU work: its CUDA calls now fail")
			}
			return moment, err
		case <-p.settled:
			if !closed(p.begun) {
				return nil, fmt.Errorf("process %d ended before the driver had dumped it", p.pid)
			}
		case <-ticker.C:
			if !p.Alive() {
				p.MarkGone()
			}
			patience := longestCollection
			if inside := p.insider(); inside != nil && inside.Guarding() && !inside.Dumped() {
				patience = longestStart
			}
			if time.Since(since) > patience && !closed(p.begun) {
				return p.giveUp(patience)
			}
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

// giveUp is for a request that the driver has lost. The job would wait for this process for ever.
func (p *process) giveUp(after time.Duration) (*source.Moment, error) {
	moment, err := p.withoutWarps(source.OriginOf(p.pid), fmt.Sprintf(
		"NVIDIA's driver did not begin its dump within %v, so there are no warps; as --end-job allows, the process is killed", after))
	if err == nil {
		moment.Held, p.taken, p.doomed = true, true, true
	}
	return moment, err
}

// request asks the driver for a dump, unless that would end the job for nothing.
func (p *process) request() error {
	if !p.env.On(settings.OnRequest) {
		return errors.New("NVIDIA's driver gives them only for a job that was started under `gpudbg watch`, or with " + settings.OnRequest + "=1")
	}
	if inside := p.insider(); inside != nil {
		if _, profiled := inside.Failure(); profiled {
			return errors.New(afterProfiler)
		}
	}
	if why := p.whyUnreachable(); why != "" {
		return errors.New(why)
	}
	if !namesProcess(p.env.Pipe()) && slices.ContainsFunc(p.driver.Users(), p.sharesPipeWith) {
		return fmt.Errorf("its %s has no %%p, so the request might end another process", settings.RequestPipe)
	}
	for _, path := range p.matches(p.env.Pipe()) {
		if info, err := os.Stat(path); err != nil || info.Mode()&os.ModeNamedPipe == 0 {
			continue
		}
		pipe, err := os.OpenFile(path, os.O_WRONLY|unix.O_NONBLOCK, 0)
		if err != nil {
			continue
		}
		defer pipe.Close()
		p.requested.Store(true)
		p.driver.awaitTurn()
		_, err = pipe.WriteString("1")
		return err
	}
	return fmt.Errorf("the driver does not listen at %s: it makes no dumps beside a profiler or another debugger", p.env.Pipe())
}

// awaitTurn spaces requests. Of several at once on one GPU, the driver often loses the first, and takes no second from
// that process. Other jobs on the GPU can still make it lose one.
func (d *driver) awaitTurn() {
	const interval = 100 * time.Millisecond
	d.turn.Lock()
	time.AfterFunc(interval, d.turn.Unlock)
}

func (p *process) sharesPipeWith(other procfs.PID) bool {
	env := settings.Of(other.Environment())
	return other != p.pid && env.On(settings.OnRequest) && env.Pipe() == p.env.Pipe()
}

// Capture returns a dump that says which process and GPUs these are, and has no warps. The driver's
// dump on request ends the job, and a debugger that attaches turns the dumps of later faults off.
func (p *process) Capture(shrink.Level) (*source.Moment, error) {
	memory, err := p.pid.Map()
	if err != nil {
		return nil, err
	}
	if !hasContext(memory) {
		return nil, source.ErrNoGPU
	}
	cure := "add --end-job to take them"
	if !p.env.On(settings.OnRequest) {
		cure = "to take them, start the job under `gpudbg watch` and add --end-job"
	}
	return p.withoutWarps(source.OriginOf(p.pid), "the job goes on, but this dump has no warps, as NVIDIA's driver gives them only by ending the job: "+cure)
}

func (p *process) withoutWarps(origin coredump.Origin, why string) (*source.Moment, error) {
	dump, err := cuda.WithoutWarps(agentsOf(p.pid))
	if err != nil {
		return nil, err
	}
	origin.Time = time.Now().Truncate(time.Second)
	dump.Snapshot.Warnings = append(dump.Snapshot.Warnings, why)
	return &source.Moment{Dump: &coredump.Dump{Snapshot: dump.Snapshot, Origin: origin}}, nil
}

// agentsOf returns the GPUs that a process uses. In a container the driver may not say, and then it is all.
func agentsOf(pid procfs.PID) (agents []wave.Agent) {
	gpus, _ := listGPUs() // A sick GPU can make it hang or fail, just when a snapshot is wanted.
	uses, _ := listUses()
	for _, g := range gpus {
		if _, used := uses[pid][g.bus]; used || len(uses[pid]) == 0 {
			agents = append(agents, g.Agent)
		}
	}
	return agents
}
