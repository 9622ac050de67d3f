//go:build linux

package driver

import (
	"encoding/binary"
	"fmt"
	"os"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

	"gpudbg/internal/amd/live/kfd"
	"gpudbg/internal/sim/link"
)

// Open returns a descriptor that stands for /dev/kfd in the thread's process.
func (d *Driver) Open(thread PID) (int, error) {
	status, ok := thread.Status()
	if !ok {
		return noFD, unix.ESRCH
	}
	d.lock()
	defer d.unlock()
	d.reap()
	p, err := d.findOrCreate(status.Process)
	if err != nil {
		return noFD, err
	}
	return unix.MemfdCreate(p.deviceName, unix.MFD_CLOEXEC)
}

// Call is an ioctl on a descriptor from Open.
type Call struct {
	thread     PID
	deviceName string
	request    kfd.Request
	argument   uint64
}

// Recognize reports whether an ioctl is for this driver.
func Recognize(thread PID, fd int, request kfd.Request, argument uint64) (Call, bool) {
	target, _ := os.Readlink(thread.Path("fd/" + strconv.Itoa(fd)))
	name := strings.TrimSuffix(strings.TrimPrefix(target, "/memfd:"), " (deleted)")
	return Call{thread, name, request, argument}, strings.HasPrefix(name, link.DeviceName)
}

// MaySleep reports whether the call can wait for another.
func (c Call) MaySleep() bool { return c.request == kfd.RuntimeEnable || c.request == link.Ioctl }

// caller is the thread that is making a call.
type caller struct {
	thread  PID
	status  Status
	process *process
	// stackPage is the 8 KiB page of a Go thread's stack pointer, once it is known.
	stackPage uint64
}

// Ioctl carries out a call.
func (d *Driver) Ioctl(call Call) (int, unix.Errno) {
	status, _ := call.thread.Status()
	d.lock()
	defer d.unlock()
	defer d.wakeGPU()
	d.reap()
	c := &caller{thread: call.thread, status: status, process: d.find(status.Process)}
	if c.process == nil || c.process.deviceName != call.deviceName {
		return 0, unix.EBADF
	}
	switch call.request {
	case kfd.GetVersion:
		return withArgs(call, func(version *kfd.Version) (int, unix.Errno) {
			*version = kfd.Version{Major: 1, Minor: d.options.Minor}
			return 0, 0
		})
	case kfd.RuntimeEnable:
		return withArgs(call, func(args *kfd.RuntimeEnableArgs) (int, unix.Errno) { return 0, c.process.runtimeEnable(args) })
	case kfd.DebugTrap:
		return withArgs(call, func(args *kfd.TrapArgs) (int, unix.Errno) { return d.debugTrap(c, args) })
	case link.Ioctl:
		return withArgs(call, func(args *link.Args) (int, unix.Errno) { return c.process.serveLink(c, args) })
	}
	return 0, unix.ENOTTY
}

// withArgs copies a call's block in, and back out even if the call fails.
func withArgs[T kfd.Version | kfd.RuntimeEnableArgs | kfd.TrapArgs | link.Args](call Call, serve func(*T) (int, unix.Errno)) (int, unix.Errno) {
	var args T
	raw := unsafe.Slice((*byte)(unsafe.Pointer(&args)), unsafe.Sizeof(args))
	if call.thread.ReadMemory(raw, call.argument) != len(raw) {
		return 0, unix.EFAULT
	}
	result, errno := serve(&args)
	if call.thread.writeMemory(raw, call.argument) != len(raw) {
		return 0, unix.EFAULT
	}
	return result, errno
}

func encode[T any](value T) []byte {
	raw, _ := binary.Append(nil, binary.LittleEndian, value) // T has a fixed size
	return raw
}

func (c *caller) copyIn(addr uint64, p []byte) bool {
	return len(p) == 0 || c.pinned(addr) && c.thread.ReadMemory(p, addr) == len(p)
}

func (c *caller) copyOut(addr uint64, p []byte) bool {
	return len(p) == 0 || c.pinned(addr) && c.thread.writeMemory(p, addr) == len(p)
}

// pinned refuses a buffer on a goroutine's stack, which can move after its address
// was taken. Go gives whole pages to stacks, so one on the stack pointer's page surely is.
func (c *caller) pinned(addr uint64) bool {
	const goPageSize = 8192
	if !c.process.isGo() {
		return true
	}
	if c.stackPage == 0 {
		text, _ := os.ReadFile(c.thread.Path("syscall"))
		if fields := strings.Fields(string(text)); len(fields) > 2 {
			sp, _ := strconv.ParseUint(fields[len(fields)-2], 0, 64)
			c.stackPage = sp / goPageSize
		}
	}
	if c.stackPage == 0 || addr/goPageSize != c.stackPage {
		return true
	}
	c.process.driver.mistake(fmt.Sprintf("process %d passed the address of a buffer on a goroutine's stack: pin it", c.process.pid))
	return false
}
