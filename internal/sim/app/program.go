//go:build linux

package app

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"gpudbg/internal/amd/amdgpu"
	"gpudbg/internal/amd/live/kfd"
	"gpudbg/internal/sim/gpu"
	"gpudbg/internal/sim/link"
	"gpudbg/wave"
)

// Options says how to run any program.
type Options struct {
	// GPU is the index of the GPU to use.
	GPU int
	// Hold keeps the first waves from executing until a debugger has attached.
	Hold bool
	// Delay is the time between the runtime's start and the work.
	Delay time.Duration
	// After, if set, names a file that the work waits for.
	After string
	// Repeat is how often to do the work, each time with a new queue and code object.
	Repeat int
	// Until, if set, names a file: the work is repeated until that exists.
	Until string
	// Output gets the results.
	Output io.Writer
}

// program is one run of the runtime.
type program struct {
	options Options
	device  device
	mem     *os.File
	agents  []amdgpu.AgentEntry
	agent   *amdgpu.AgentEntry
	family  *gpu.Family
	// err is the first failure.
	err error

	arena    wave.Range
	nextFree wave.Address
	rDebug   wave.Address
	parking  wave.Address
	queue    *queue

	// signalled gets nil when a signal has changed, or why none ever will.
	signalled chan error
	// queueRing and assertion serve the messages of a fault.
	queueRing, assertion atomic.Uint64
	// quiet is true after the first repetition, whose output would be the same.
	quiet bool
}

func (p *program) check(err error) {
	if p.err == nil {
		p.err = err
	}
}

func (p *program) call(request link.Request) (reply link.Reply) {
	if p.err == nil {
		reply, p.err = p.device.call(request)
	}
	return reply
}

func (p *program) print(line string) {
	if p.err == nil && !p.quiet {
		fmt.Fprintln(p.options.Output, line)
	}
}

// connect opens the driver. agents, if any, replace the machine's GPUs.
func connect(options Options, agents []amdgpu.AgentEntry) (*program, error) {
	device, err := openDevice()
	if err != nil {
		return nil, err
	}
	behaveLikeC()
	p := &program{options: options, device: device, signalled: make(chan error, 1)}
	if p.mem, err = os.OpenFile("/proc/self/mem", os.O_RDWR, 0); err != nil {
		return nil, err
	}
	var pipe [2]int
	if err := unix.Pipe2(pipe[:], unix.O_CLOEXEC|unix.O_NONBLOCK); err != nil {
		return nil, err
	}
	p.agents = p.call(link.Request{Start: &link.Start{EventFD: pipe[1], Agents: agents, Hold: options.Hold}}).Agents
	p.check(unix.Close(pipe[1]))
	go p.listen(os.NewFile(uintptr(pipe[0]), "events"))

	continued := make(chan os.Signal, 1)
	signal.Notify(continued, unix.SIGCONT)
	go func() {
		for range continued {
			_, _ = device.call(link.Request{Continued: true}) // the next step fails too
		}
	}()
	return p, p.err
}

// listen is the runtime's thread for events.
func (p *program) listen(events *os.File) {
	for lines := bufio.NewScanner(events); lines.Scan(); {
		var event link.Event
		switch err := json.Unmarshal(lines.Bytes(), &event); {
		case err != nil:
			p.signalled <- err
		case event.PageFault != nil:
			p.dieOfPageFault(event.PageFault)
		case event.QueueError != nil:
			p.handleQueueError(event.QueueError.Exceptions)
		case event.Failure != "":
			p.signalled <- errors.New(event.Failure)
		case event.Held:
			fmt.Fprintln(p.options.Output, "waiting for a debugger")
		default:
			p.signalled <- nil
		}
	}
	p.signalled <- errors.New("the simulator has gone")
}

// run starts the runtime, does the work as often as asked, and shuts the runtime down.
func run(options Options, work func(*program)) error {
	p, err := connect(options, nil)
	if err != nil {
		return err
	}
	runs := false
	if options.GPU >= 0 && options.GPU < len(p.agents) {
		p.agent = &p.agents[options.GPU]
		p.family, runs = gpu.FamilyOf(p.agent.Arch())
	}
	if !runs {
		return fmt.Errorf("GPU %d is none that runs kernels (%s): see 'gpusim --arch' and 'gpusim app --gpu'", options.GPU, gpu.Names())
	}
	offMainThread(func() {
		p.startRuntime()
		time.Sleep(options.Delay)
		for options.After != "" && !exists(options.After) {
			time.Sleep(time.Millisecond)
		}
		p.repeat(work)
		p.check(p.device.setRuntime(kfd.RuntimeEnableArgs{}))
	})
	return p.err
}

func (p *program) repeat(work func(*program)) {
	for done := 0; p.err == nil && !p.finished(done); done++ {
		p.quiet = done > 0
		first := p.nextFree
		p.createQueue()
		work(p)
		p.destroyQueue()
		p.changeCodeObjects(deleting, 0)
		p.free(wave.Range{Start: first, End: p.nextFree})
		p.nextFree = first
	}
}

func (p *program) finished(done int) bool {
	if p.options.Until == "" || done == 0 {
		return done >= max(p.options.Repeat, 1)
	}
	return exists(p.options.Until)
}

func exists(name string) bool {
	_, err := os.Stat(name)
	return err == nil
}

// offMainThread runs f on a thread that a debugger misses if it traces only the main one.
func offMainThread(f func()) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if unix.Gettid() != unix.Getpid() {
		f()
		return
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		offMainThread(f)
	}()
	<-done
}

func (p *program) startRuntime() {
	start, err := mmap(wave.RangeOf(0, arenaSize), unix.PROT_NONE, 0)
	p.check(err)
	p.arena, p.nextFree = wave.RangeOf(start, arenaSize-arenaMargin), roundUp(start+arenaMargin, blockSize)
	p.parking = p.store(encode(p.family.ParkingLoop()), pinned)
	p.createRDebug()
	p.enableRuntime(p.rDebug, os.Getenv("HSA_ENABLE_DEBUG") == "1")
}

func (p *program) enableRuntime(rDebug wave.Address, setUpTTMPs bool) {
	args := kfd.RuntimeEnableArgs{RDebug: uint64(rDebug), Mode: kfd.RuntimeModeEnable}
	if setUpTTMPs {
		args.Mode |= kfd.RuntimeModeSetUpTTMPs
	}
	if p.err == nil {
		p.check(p.device.setRuntime(args))
	}
}
