//go:build linux

// Package sim runs unmodified programs against a simulated /dev/kfd.
//
// A seccomp filter hands their opens and driver ioctls to this process. The
// package knows which calls to take and which files to fake; package driver
// knows what the ioctls mean. It is a test bench, not a sandbox.
package sim

import (
	"errors"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"gpudbg/internal/amd/live/kfd"
	"gpudbg/internal/sim/driver"
)

// ErrUnavailable means that this kernel or sandbox does not let a process serve another's system calls.
var ErrUnavailable = errors.New("seccomp user notification is unavailable")

// Options describes the simulated machine.
type Options struct {
	Driver driver.Options
	// Yama, from 1 to 3, limits ptrace as that kernel.yama.ptrace_scope does for a user without CAP_SYS_PTRACE.
	Yama int
	// DeviceReadDelay is added to each read of device memory through /proc/PID/mem.
	DeviceReadDelay time.Duration
}

// Simulator serves the system calls of one process tree.
type Simulator struct {
	options  Options
	listener listener
	driver   *driver.Driver
	sysfs    sysfs
}

// Enter puts the calling thread, and every process that it starts, under a new
// simulator. The goroutine must be locked to its thread, and never unlock it.
func Enter(options Options) (*Simulator, error) {
	syscalls := openCalls
	if options.Yama > 0 {
		syscalls = append([]uint32{unix.SYS_PTRACE}, syscalls...)
	}
	if options.DeviceReadDelay > 0 {
		syscalls = append([]uint32{unix.SYS_PREAD64}, syscalls...)
	}
	l, err := listen(syscalls)
	if err != nil {
		return nil, err
	}
	s := &Simulator{options: options, listener: l, driver: driver.New(options.Driver)}
	go s.serve()
	return s, nil
}

// Close stops the GPUs and removes the simulator's files.
func (s *Simulator) Close() {
	s.driver.Close()
	s.sysfs.remove()
}

func (s *Simulator) serve() {
	defer unix.Close(int(s.listener))
	for {
		call, ok := s.listener.next()
		if !ok {
			return
		}
		switch call.Syscall {
		case unix.SYS_IOCTL:
			s.ioctl(call)
		case unix.SYS_PTRACE:
			s.ptrace(call)
		case unix.SYS_PREAD64:
			s.pread(call)
		case unix.SYS_OPENAT:
			s.open(call, call.Args[1], int(call.Args[2]))
		default:
			s.open(call, call.Args[0], int(call.Args[1]))
		}
	}
}

func (s *Simulator) ioctl(call notification) {
	request, ours := driver.Recognize(driver.PID(call.Thread), int(int32(call.Args[0])), kfd.Request(call.Args[1]), call.Args[2])
	serve := func() {
		value, errno := s.driver.Ioctl(request)
		s.listener.answer(call, value, errno)
	}
	switch {
	case !ours:
		s.listener.pass(call)
	case request.MaySleep():
		go serve()
	default:
		serve()
	}
}

func (s *Simulator) ptrace(call notification) {
	allowed := true
	switch call.Args[0] {
	case unix.PTRACE_TRACEME:
		allowed = s.options.Yama < 2
	case unix.PTRACE_ATTACH, unix.PTRACE_SEIZE:
		caller := driver.PID(call.Thread)
		target, found := caller.Resolve(int(call.Args[1]))
		_, alive := target.Status()
		allowed = !found || !alive || s.options.Yama < 2 && descends(target, caller)
	}
	if allowed {
		s.listener.pass(call)
	} else {
		s.listener.answer(call, 0, unix.EPERM)
	}
}

func descends(thread, from driver.PID) bool {
	ancestor, _ := from.Status()
	for status, ok := thread.Status(); ok; status, ok = status.Parent.Status() {
		if status.Process == ancestor.Process {
			return true
		}
	}
	return false
}

// pread slows reads of device memory, which on a real machine go through a copy engine or the BAR.
func (s *Simulator) pread(call notification) {
	thread := driver.PID(call.Thread)
	if name, ok := strings.CutSuffix(descriptorPath(thread, call.Args[0]), "/mem"); ok {
		for _, buffer := range s.buffers(thread, name) {
			if uint64(buffer.Start) <= call.Args[3] && call.Args[3] < uint64(buffer.End) {
				time.AfterFunc(s.options.DeviceReadDelay, func() { s.listener.pass(call) })
				return
			}
		}
	}
	s.listener.pass(call)
}
