//go:build linux

// Package app is a GPU program for the simulator, with the little of the ROCm
// runtime that it needs.
//
// It lays out what a debugger looks at as that runtime does: the handshake,
// r_debug, code objects, queues, packets, arguments, scratch and signals. It
// knows no HIP or HSA call, and runs one kernel at a time on one queue.
package app

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

	"gpudbg/internal/amd/live/kfd"
	"gpudbg/internal/sim/link"
)

// device is the simulated /dev/kfd.
type device int

func openDevice() (device, error) {
	fd, err := unix.Open(kfd.DevicePath, unix.O_RDWR|unix.O_CLOEXEC, 0)
	name, _ := os.Readlink(fmt.Sprint("/proc/self/fd/", fd))
	if err != nil || !strings.Contains(name, link.DeviceName) {
		return 0, errors.New("there is no simulated GPU here: run this under the simulator, as in 'gpusim -- gpusim app saxpy'")
	}
	return device(fd), nil
}

func (d device) ioctl(request kfd.Request, args unsafe.Pointer) (int, error) {
	for {
		n, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(d), uintptr(request), uintptr(args))
		switch errno {
		case 0:
			return int(n), nil
		case unix.EINTR:
		default:
			return 0, errno
		}
	}
}

func (d device) setRuntime(args kfd.RuntimeEnableArgs) error {
	if _, err := d.ioctl(kfd.RuntimeEnable, unsafe.Pointer(&args)); err != nil {
		return fmt.Errorf("announcing the runtime to the driver: %w", err)
	}
	return nil
}

func (d device) call(request link.Request) (reply link.Reply, err error) {
	const roomForEachAgent = 1024
	in, err := json.Marshal(request)
	if err != nil {
		return reply, err
	}
	out := make([]byte, roomForEachAgent)
	if request.Start != nil {
		out = make([]byte, maxAgents*roomForEachAgent)
	}
	var pinner runtime.Pinner
	defer pinner.Unpin()
	pinner.Pin(&in[0])
	pinner.Pin(&out[0])
	args := link.Args{
		Request: uint64(uintptr(unsafe.Pointer(&in[0]))), RequestSize: uint32(len(in)),
		Reply: uint64(uintptr(unsafe.Pointer(&out[0]))), ReplySize: uint32(len(out)),
	}
	n, err := d.ioctl(link.Ioctl, unsafe.Pointer(&args))
	if err != nil {
		return reply, fmt.Errorf("the simulated driver refuses %.200s: %w", in, err)
	}
	return reply, json.Unmarshal(out[:n], &reply)
}

// maxAgents is more GPUs than any machine has.
const maxAgents = 256
