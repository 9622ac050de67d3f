package kfd

import (
	"errors"
	"fmt"
	"io/fs"
	"unsafe"

	"golang.org/x/sys/unix"
)

// oldestVersion brought the debug interface, in Linux 6.5 and ROCm 5.7's driver.
var oldestVersion = Version{1, 13}

func (v Version) String() string { return fmt.Sprintf("%d.%d", v.Major, v.Minor) }

// Device is /dev/kfd, open in this process. The driver refuses a descriptor that another opened.
type Device struct {
	Version Version
	fd      int
}

// Open opens the driver and checks that it can debug. An error names its cause and cure.
func Open() (*Device, error) {
	fd, err := unix.Open(DevicePath, unix.O_RDWR|unix.O_CLOEXEC, 0)
	for errors.Is(err, unix.EINTR) {
		fd, err = unix.Open(DevicePath, unix.O_RDWR|unix.O_CLOEXEC, 0)
	}
	if err != nil {
		return nil, openError(err)
	}
	device := &Device{fd: fd}
	if _, err = ioctl(fd, GetVersion, &device.Version); err != nil {
		err = fmt.Errorf("%s does not answer as AMD's driver does (%w): in a container, pass the host's with --device=/dev/kfd", DevicePath, err)
	} else {
		err = checkVersion(device.Version)
	}
	if err != nil {
		_ = device.Close()
		return nil, err
	}
	return device, nil
}

func openError(err error) error {
	cure := "the kernel's log (dmesg) may say why"
	switch {
	case errors.Is(err, fs.ErrNotExist):
		cure = "this needs an AMD GPU and the amdgpu driver; start a container with --device=/dev/kfd --device=/dev/dri"
	case errors.Is(err, unix.EACCES):
		cure = "join the group that owns it, usually with `sudo usermod -aG render $USER`, and log in again"
	case errors.Is(err, unix.EPERM):
		cure = "a device cgroup forbids it; run inside the job's allocation, or start the container with --device=/dev/kfd"
	case errors.Is(err, unix.EAGAIN):
		cure = "the driver is resetting a GPU; try again when it has finished"
	}
	return fmt.Errorf("cannot open %s (%w): %s", DevicePath, err, cure)
}

func checkVersion(v Version) error {
	switch {
	case v.Major > oldestVersion.Major:
		return fmt.Errorf("the amdgpu driver has interface %v, and only %d.x is known: use a newer gpudbg", v, oldestVersion.Major)
	case v.Major < oldestVersion.Major || v.Minor < oldestVersion.Minor:
		return fmt.Errorf("the amdgpu driver is too old to debug (interface %v, %v is needed): use Linux 6.5 or later, or AMD's amdgpu-dkms from ROCm 6", v, oldestVersion)
	}
	return nil
}

// Close closes the device. That does not end the debugging of any process.
func (d *Device) Close() error { return unix.Close(d.fd) }

// ioctl returns the call's count. A failed call may have changed its argument, so a retry starts from a copy.
func ioctl[T Version | TrapArgs](fd int, request Request, args *T) (int, error) {
	for original := *args; ; *args = original {
		count, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), uintptr(request), uintptr(unsafe.Pointer(args)))
		if errno == 0 {
			return int(count), nil
		}
		if errno != unix.EINTR {
			return 0, errno
		}
	}
}
