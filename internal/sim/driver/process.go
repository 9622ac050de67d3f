//go:build linux

package driver

import (
	"debug/buildinfo"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"gpudbg/internal/amd/amdgpu"
	"gpudbg/internal/amd/live/kfd"
	"gpudbg/internal/sim/gpu"
	"gpudbg/internal/sim/link"
	"gpudbg/wave"
)

const noFD = -1

// process is the driver's state for one address space.
type process struct {
	driver *Driver
	pid    PID
	// deviceName is that of the file which the process gets for /dev/kfd.
	deviceName string
	// mem stays with the address space, and so tells when that has gone.
	mem     *os.File
	memory  *gpu.Memory
	isGo    func() bool
	devices []*device
	queues  []*queue

	runtime amdgpu.RuntimeInfo
	// runtimeFD is the pipe on which the runtime hears of events.
	runtimeFD int
	handshake handshake
	hold      hold

	debugged   bool
	debugger   *process
	eventFD    int
	subscribed kfd.Exceptions
	status     kfd.Exceptions
	flags      kfd.Flags
	// delayed are the interrupts that are on their way, in order.
	delayed []interrupt
}

// device is one GPU as one process has it.
type device struct {
	entry    amdgpu.AgentEntry
	settings gpu.Settings
	status   kfd.Exceptions
	// fault is the first page fault since the record was last cleared.
	fault *kfd.MemoryFault
}

// hold keeps a program's waves from executing until a debugger is ready for them.
type hold struct {
	on, announced bool
	lastCall      time.Time
}

// settled is how long a debugger must have been quiet to count as ready.
const settled = 200 * time.Millisecond

func (d *Driver) find(pid PID) *process {
	for _, p := range d.processes {
		if p.pid == pid {
			return p
		}
	}
	return nil
}

func (d *Driver) findOrCreate(pid PID) (*process, error) {
	if p := d.find(pid); p != nil {
		return p, nil
	}
	mem, err := os.OpenFile(pid.Path("mem"), os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	d.opened++
	p := &process{
		driver: d, pid: pid, deviceName: fmt.Sprint(link.DeviceName, d.opened),
		mem: mem, memory: gpu.NewMemory(mem), runtimeFD: noFD, eventFD: noFD,
		isGo: sync.OnceValue(func() bool {
			_, err := buildinfo.ReadFile(pid.Path("exe"))
			return err == nil
		}),
	}
	p.setAgents(d.options.Agents)
	d.processes = append(d.processes, p)
	return p, nil
}

func (p *process) setAgents(agents []amdgpu.AgentEntry) {
	p.devices = nil
	for _, agent := range agents {
		p.devices = append(p.devices, &device{entry: agent})
	}
}

func (p *process) device(id wave.AgentID) *device {
	if i := slices.IndexFunc(p.devices, func(d *device) bool { return d.entry.GPUID == id }); i >= 0 {
		return p.devices[i]
	}
	return nil
}

// gone reports whether the address space is no more. While it lives, reading address 0 is an I/O error.
func (p *process) gone() bool {
	_, err := p.mem.ReadAt(make([]byte, 1), 0)
	return !errors.Is(err, unix.EIO)
}

func (p *process) close() {
	p.mem.Close()
	closeFD(&p.runtimeFD)
}

func closeFD(fd *int) {
	if *fd != noFD {
		_ = unix.Close(*fd) // a pipe has nothing to flush
		*fd = noFD
	}
}

func (p *process) tellRuntime(event link.Event) {
	line, _ := json.Marshal(event)
	_, _ = unix.Write(p.runtimeFD, append(line, '\n')) // it fails if the runtime is gone
}

// fail ends a program that the simulator cannot run any further.
func (p *process) fail(q *queue, err error) {
	q.broken = true
	p.tellRuntime(link.Event{Failure: err.Error()})
}

// run gives each of the process's queues a turn.
func (p *process) run() gpu.Activity {
	if p.hold.on && p.subscribed.Has(kfd.WaveExceptions) && p.active() && time.Since(p.hold.lastCall) > settled {
		p.hold.on = false
	}
	for _, d := range p.devices {
		d.settings.Held = p.hold.on
		d.settings.Debugged = p.active()
		d.settings.SetUpTTMPs = p.active() || p.runtime.TTMPSetup != 0
		d.settings.PreciseMemory = p.flags&kfd.PreciseMemory != 0
	}
	most := gpu.Idle
	for _, q := range p.queues {
		if q.place(); q.saved || q.broken {
			continue
		}
		activity, err := q.hardware.Run()
		if err != nil {
			p.fail(q, err)
		}
		if activity == gpu.Held && !p.hold.announced {
			p.hold.announced = true
			p.tellRuntime(link.Event{Held: true})
		}
		most = max(most, activity)
	}
	p.deliverDue(time.Now())
	if len(p.delayed) > 0 {
		most = max(most, gpu.Sleepy)
	}
	return most
}

// active reports whether debugging is on in the hardware.
func (p *process) active() bool { return p.debugged && p.runtime.State == amdgpu.RuntimeUp }

// activate is tried when both the debugger and the runtime are there. A failure shows only in the state.
func (p *process) activate() {
	if state := p.driver.options.FailedActivation; state != 0 {
		p.runtime.State = state
	}
}

// deactivate resumes the queues and resets the hardware. It touches no wave and no code.
func (p *process) deactivate() {
	for _, q := range p.queues {
		q.setSuspended(false)
	}
	for _, d := range p.devices {
		d.settings = gpu.Settings{}
	}
	p.flags = 0
}

// disable ends debugging. Exceptions that were not forwarded are lost, and a thread that waits for an acknowledgement goes on waiting.
func (p *process) disable() {
	if !p.debugged {
		return
	}
	if p.active() {
		p.deactivate()
	} else if p.runtime.State != amdgpu.RuntimeDown {
		p.runtime.State = amdgpu.RuntimeUp
	}
	p.deliverDue(time.Now().Add(p.driver.options.InterruptGap))
	closeFD(&p.eventFD)
	p.debugged, p.debugger, p.status = false, nil, 0
	for _, d := range p.devices {
		d.status = 0
	}
	for _, q := range p.queues {
		q.status = 0
	}
}
