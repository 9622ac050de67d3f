package procfs

import (
	"golang.org/x/sys/unix"

	"gpudbg/wave"
)

// ReadBulk is ReadAt for large ranges that are likely to be host memory, which
// process_vm_readv copies once where /proc/PID/mem copies it twice.
func (m *Memory) ReadBulk(p []byte, addr wave.Address) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	local := []unix.Iovec{{Base: &p[0]}}
	local[0].SetLen(len(p))
	n, err := unix.ProcessVMReadv(int(m.pid), local, []unix.RemoteIovec{{Base: uintptr(addr), Len: len(p)}}, 0)
	// The pid, unlike the file, may by now name another address space.
	if err != nil || !m.Alive() {
		n = 0
	}
	rest, err := m.ReadAt(p[n:], addr+wave.Address(n))
	return n + rest, err
}
