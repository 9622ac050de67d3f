//go:build linux

package driver

import (
	"encoding/json"

	"golang.org/x/sys/unix"

	"gpudbg/internal/amd/amdgpu"
	"gpudbg/internal/amd/live/kfd"
	"gpudbg/internal/sim/link"
	"gpudbg/wave"
)

// handshake is the runtime's wait for a debugger, when it starts and when it stops.
type handshake struct {
	// acknowledgements is a counting semaphore.
	acknowledgements int
	waiting          bool
	// interrupted is set by a signal, after which the call looks again whether it must wait.
	interrupted bool
}

func (p *process) acknowledge() {
	p.handshake.acknowledgements++
	if !p.handshake.waiting || p.handshake.acknowledgements > 1 {
		p.driver.mistake("the runtime was acknowledged when it was not waiting, so its next change of state will pass unseen")
	}
	p.driver.wakeSleepers()
}

func (p *process) runtimeEnable(args *kfd.RuntimeEnableArgs) unix.Errno {
	h := &p.handshake
	if !h.waiting {
		if errno := p.changeRuntime(args); errno != 0 || !p.debugged {
			return errno
		}
		h.waiting, h.interrupted = true, false
		p.raise(&p.status, kfd.ProcessRuntime)
	}
	if !p.driver.sleepUntil(func() bool { return h.acknowledgements > 0 || h.interrupted && !p.debugged }) {
		h.interrupted = false
		return unix.EINTR
	}
	h.waiting, h.acknowledgements = false, max(h.acknowledgements-1, 0)
	return 0
}

func (p *process) changeRuntime(args *kfd.RuntimeEnableArgs) unix.Errno {
	switch {
	case args.Mode&kfd.RuntimeModeEnable == 0:
		if p.active() {
			p.deactivate()
		}
		p.runtime.State, p.runtime.RDebug = amdgpu.RuntimeDown, 0
		return 0
	case p.runtime.State != amdgpu.RuntimeDown:
		return unix.EBUSY
	case len(p.queues) > 0:
		return unix.EEXIST
	}
	p.runtime = amdgpu.RuntimeInfo{RDebug: wave.Address(args.RDebug), State: amdgpu.RuntimeUp}
	if args.Mode&kfd.RuntimeModeSetUpTTMPs != 0 {
		p.runtime.TTMPSetup = 1
	}
	if p.debugged {
		p.activate()
	}
	return 0
}

// serveLink answers a request of the simulated runtime's own.
func (p *process) serveLink(c *caller, args *link.Args) (int, unix.Errno) {
	const longestRequest = 1 << 20
	var request link.Request
	raw := make([]byte, min(args.RequestSize, longestRequest))
	if c.thread.ReadMemory(raw, args.Request) != len(raw) || json.Unmarshal(raw, &request) != nil {
		return 0, unix.EINVAL
	}
	reply, errno := p.answer(&request)
	raw, _ = json.Marshal(reply)
	if len(raw) > int(args.ReplySize) || c.thread.writeMemory(raw, args.Reply) != len(raw) {
		return 0, unix.EFAULT
	}
	return len(raw), errno
}

func (p *process) answer(request *link.Request) (reply link.Reply, errno unix.Errno) {
	switch {
	case request.Start != nil:
		return p.start(request.Start)
	case request.Map != nil:
		p.memory.Map(*request.Map)
	case request.Unmap != nil:
		p.memory.Unmap(*request.Unmap)
	case request.CreateQueue != nil:
		reply.Queue, errno = p.createQueue(request.CreateQueue)
	case request.DestroyQueue != nil:
		errno = p.destroyQueue(*request.DestroyQueue)
	case request.Continued:
		p.handshake.interrupted = true
		p.driver.wakeSleepers()
	}
	return reply, errno
}

func (p *process) start(start *link.Start) (reply link.Reply, errno unix.Errno) {
	fd, err := p.pid.takeFD(start.EventFD)
	if err != nil {
		return reply, unix.EBADF
	}
	closeFD(&p.runtimeFD)
	p.runtimeFD, p.hold.on = fd, start.Hold
	if len(start.Agents) > 0 && len(p.queues) == 0 {
		p.setAgents(start.Agents)
	}
	for _, d := range p.devices {
		reply.Agents = append(reply.Agents, d.entry)
	}
	return reply, 0
}
