package procfs

import (
	"strconv"
	"strings"

	"gpudbg/wave"
)

// SystemCall is the number of one, or -1.
type SystemCall int

// Sleep is where a thread is that does not run. Two are equal only if it has not run in between.
type Sleep struct {
	Call   SystemCall
	SP, PC wave.Address
	// switches counts the times that it has left a CPU.
	switches string
}

// Sleep looks at a thread without disturbing it, and reports whether it sleeps.
func (pid PID) Sleep() (Sleep, bool) {
	status, _ := pid.read("status")
	_, switches, _ := strings.Cut(string(status), "voluntary_ctxt_switches:")
	call, _ := pid.read("syscall")
	// The number, the arguments if it is a call, the stack pointer and the program counter. Or else "running".
	fields := strings.Fields(string(call))
	if len(fields) < 3 {
		return Sleep{}, false
	}
	number, _ := strconv.Atoi(fields[0])
	sp, _ := strconv.ParseUint(fields[len(fields)-2], 0, 64)
	pc, _ := strconv.ParseUint(fields[len(fields)-1], 0, 64)
	return Sleep{SystemCall(number), wave.Address(sp), wave.Address(pc), switches}, pc != 0
}
