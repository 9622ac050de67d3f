package gpulog

import (
	"strings"

	"gpudbg/wave"
)

const mmuFaultXid = 31

// xids are the numbers of NVIDIA's Xid catalogue that compute jobs meet.
var xids = []struct {
	numbers []int
	blame   Blame
	meaning string
}{
	{[]int{8}, BlameUnknown, "The GPU stopped making progress."},
	{[]int{13}, BlameProgram, "A kernel raised an exception."},
	{[]int{mmuFaultXid}, BlameProgram, "The GPU touched an address that is not mapped for that access."},
	{[]int{32}, BlameUnknown, "The stream of commands to the GPU was corrupt, which can be a PCIe problem."},
	{[]int{43}, BlameProgram, "The driver stopped a process's work after a fault in it, such as a failed assert. The GPU is well."},
	{[]int{45}, BlameAftermath, "The driver cleared away a process's work, after an earlier error or a kill."},
	{[]int{48}, BlameHardware, "The GPU's memory had a double-bit ECC error."},
	{[]int{61}, BlameUnknown, "One of the GPU's own microcontrollers gave a warning."},
	{[]int{62}, BlameUnknown, "One of the GPU's own microcontrollers stopped."},
	{[]int{63}, BlameAftermath, "The GPU marked failing memory for replacement at its next reset."},
	{[]int{64}, BlameHardware, "The GPU could not replace failing memory."},
	{[]int{74}, BlameHardware, "An NVLink had an error, which can also start at its other end."},
	{[]int{79}, BlameHardware, "The GPU no longer answers on the PCIe bus."},
	{[]int{92}, BlameHardware, "The GPU's memory corrects single-bit errors unusually often."},
	{[]int{94}, BlameHardware, "An uncorrectable ECC error hit one process."},
	{[]int{95, 140}, BlameHardware, "An uncorrectable ECC error was not contained. The GPU needs a reset."},
	{[]int{109}, BlameUnknown, "The GPU could not switch away from a process in time."},
	{[]int{119, 120}, BlameUnknown, "The GPU's system processor (GSP) failed or stopped answering."},
	{[]int{144, 145, 146, 147, 148, 149, 150}, BlameHardware, "An NVLink had an error, which can also start at its other end."},
	{[]int{154}, BlameAftermath, "The driver says what must be done to recover from an earlier error."},
}

// warpExceptions are the words of Xid 13.
var warpExceptions = []struct {
	words string
	fault wave.Fault
}{
	{"Out Of Range Address", wave.MemoryViolation},
	{"MMU Fault", wave.MemoryViolation},
	{"Misaligned Address", wave.MisalignedAddress},
	{"Illegal Instruction", wave.IllegalInstruction},
}

var (
	xidProcess = &pattern{source: `pid='?(\d+|<unknown>)'?(?:, +name=([^,]*))?`}
	xidCause   = &pattern{source: `caused by previous Xid (\d+)`}
	xidAddress = &pattern{source: `faulted @ (0x[0-9a-f_]+)(?:.*ACCESS_TYPE_(?:VIRT_|PHYS_)?(READ|WRITE|ATOMIC))?`}
)

func readXid(match []string, e *Event) {
	text := match[3]
	e.Device, e.Xid = keep(strings.ToLower(match[1])), decimal(match[2])
	e.Meaning = "NVIDIA's Xid catalogue explains this number."
	for _, known := range xids {
		for _, number := range known.numbers {
			if number == e.Xid.Value {
				e.Blame, e.Meaning = known.blame, known.meaning
			}
		}
	}
	if strings.Contains(text, " Nonfatal ") {
		e.Blame, e.Meaning = BlameAftermath, "An NVLink had an error that the driver calls not fatal."
	}
	if cause := xidCause.group(text); cause != "" {
		e.Meaning, e.hasCause = "The driver cleared away a process's work after an earlier Xid "+cause+".", true
	}
	// Older drivers print no more of an MMU fault than its number.
	if e.Xid.Value == mmuFaultXid {
		e.Fault = wave.MemoryViolation
	}
	if m := xidProcess.find(text); m != nil {
		e.PID, e.Process = decimal(m[1]), keep(strings.TrimPrefix(m[2], "<unknown>"))
	}
	if m := xidAddress.find(text); m != nil {
		e.Address, e.Access = address(m[1]), keep(strings.ToLower(m[2]))
	}
	for _, known := range warpExceptions {
		if strings.Contains(text, known.words) {
			e.Fault = known.fault
			if !e.Address.Known {
				e.Meaning += " The driver calls it " + known.words + "."
			}
			return
		}
	}
}
