package control

import (
	"golang.org/x/sys/unix"

	"gpudbg/wave"
)

// hostBreakpoint is brk #0.
var hostBreakpoint = []byte{0x00, 0x00, 0x20, 0xd4}

const linkRegister = 30

// returnFrom makes a thread return that has trapped at the entry of function, and reports whether it had.
func returnFrom(thread int, function wave.Address) bool {
	var r unix.PtraceRegs
	if unix.PtraceGetRegs(thread, &r) != nil || r.Pc != uint64(function) {
		return false
	}
	r.Pc = r.Regs[linkRegister]
	return unix.PtraceSetRegs(thread, &r) == nil
}
