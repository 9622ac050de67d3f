package control

import (
	"encoding/binary"

	"golang.org/x/sys/unix"

	"gpudbg/wave"
)

// hostBreakpoint is int3.
var hostBreakpoint = []byte{0xcc}

// returnFrom makes a thread return that has trapped at the entry of function, and reports whether it had.
func returnFrom(thread int, function wave.Address) bool {
	var r unix.PtraceRegs
	var top [8]byte
	if unix.PtraceGetRegs(thread, &r) != nil || r.Rip != uint64(function)+uint64(len(hostBreakpoint)) {
		return false
	}
	if _, err := unix.PtracePeekData(thread, uintptr(r.Rsp), top[:]); err != nil {
		return false
	}
	r.Rip, r.Rsp = binary.LittleEndian.Uint64(top[:]), r.Rsp+uint64(len(top))
	return unix.PtraceSetRegs(thread, &r) == nil
}
