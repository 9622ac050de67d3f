package gpulog

import (
	"slices"
	"strings"

	"gpudbg/internal/job/answer"
	"gpudbg/wave"
)

const (
	mmuFaultXid = 31
	recoveryXid = 154
	offTheBus   = "The GPU has fallen off the bus: it no longer answers on PCIe."
	linkError   = "An NVLink had an error, which can also start at its other end."
	// nvidiaDeviceAnchor starts the three lines about a GPU that is gone when the driver loads.
	nvidiaDeviceAnchor = "NVRM: The NVIDIA GPU "
)

// nvidiaEvents are the lines of NVIDIA's kernel drivers.
func nvidiaEvents() []eventForm {
	return []eventForm{
		event(Xid, BlameUnknown, "", "NVIDIA's Xid catalogue explains this number.",
			`(?:^|[^S])Xid \((?:PCI:)?([0-9a-fA-F:.]+)[^)]*\): (\d+)(?:,|$)(.*)`, "NVRM: Xid (PCI", "NVRM: Xid (00", "Xid (PCI:0000").refined(readXid),
		event(SXid, BlameAftermath, "", "An NVSwitch had an error that it calls not fatal.",
			`SXid \((?:PCI:)?([0-9a-fA-F:.]+)\): (\d+), ((?:Fatal|Non-?fatal|Severity).*)`, " SXid (PCI:00", "SXid (PCI:000").refined(readSXid),
		event(SXid, BlameAftermath, "", "An NVSwitch had an error. This line has only its data, and does not say whether it was fatal.",
			`SXid \((?:PCI:)?([0-9a-fA-F:.]+)\): (\d+), (Data) \{`, " SXid (PCI:00", "SXid (PCI:000").refined(readSXidData),
		event("link_discovery_failed", BlameUnknown, "", "The driver could not find out which NVLinks lead to a peer GPU.",
			`NVRM: .*(?:postRxDetLinkMask failed|Failed to update Rx Detect Link mask)`, "postRxDetLinkMask failed", "update Rx Detect Link mask"),
		event(DeviceLost, BlameHardware, answer.RebootNode, offTheBus,
			`NVRM: .*(?:fallen off|GPU lost from) the bus|^fallen off the bus and is not`, "llen off the bus", "GPU lost from the bus"),
		event(SXid, BlameAftermath, "", "An NVSwitch had an error that it calls not fatal.",
			`detected NVSwitch ((?:non-)?fatal) error (\d+) on .* pci bus id (?:0000)?([0-9a-fA-F]{4}:[0-9a-fA-F:.]+)(?:.* port (\d+))?`, "detected NVSwitch ").refined(readFabricManager),
		event("no_handle", BlameUnknown, "", "nvidia-smi cannot reach the GPU. The kernel's log says why: most often it has fallen off the bus.",
			`determine the device handle for (?:GPU ?|gpu )(?:\d+: )?([0-9A-Fa-f]{4,8}:[0-9A-Fa-f:.]+): Unknown Error`, "determine the device handle").
			refined(func(match []string, _ string, e *Event) { e.Device = keep(strings.ToLower(match[1])) }),
		event("firmware_timeout", BlameUnknown, answer.ResetGPU, "The GPU's system processor (GSP) stopped answering, and the driver marked the GPU for a reset.",
			`NVRM: .*GPU marked for reset`, "GPU marked for reset"),
		event("heartbeat_timeout", BlameUnknown, "", "The GPU's system processor (GSP) missed its heartbeat, and the driver's wait timed out.",
			`NVRM: .*GSP RM heartbeat timed out`, "RM heartbeat timed out"),
		event(resetRequired, BlameUnknown, answer.ResetGPU, "The driver refuses calls until the GPU is reset, after an earlier error.",
			`NVRM: .*Reset required \[NV_ERR_RESET_REQUIRED\]`, "[NV_ERR_RESET_REQUIRED]").refined(func(_ []string, _ string, e *Event) { e.detail = true }),
		event("init_failed", BlameUnknown, "", "The driver could not start the GPU.", `NVRM: .*RmInitAdapter failed`, "RmInitAdapter failed"),
	}
}

// xidEntry is what some Xids have in common.
type xidEntry struct {
	numbers []int
	blame   Blame
	action  answer.Action
	meaning string
}

func catalogued(xid int) *xidEntry {
	if at := slices.IndexFunc(xids, func(known xidEntry) bool { return slices.Contains(known.numbers, xid) }); at >= 0 {
		return &xids[at]
	}
	return nil
}

// xids follows the immediate action of NVIDIA's Xid catalogue. For 13, 31 and 43 it has
// the application examined, and a restart would meet the same bug.
var xids = []xidEntry{
	{[]int{8}, BlameUnknown, answer.RestartJob, "The GPU stopped making progress."},
	{[]int{11, 25, 69, 80}, BlameUnknown, answer.RestartJob, "The GPU was sent commands or data that are not valid."},
	{[]int{13}, BlameProgram, answer.FixProgram, "A kernel raised an exception."},
	{[]int{mmuFaultXid}, BlameProgram, answer.FixProgram, "The GPU touched an address that is not mapped for that access."},
	{[]int{32}, BlameUnknown, answer.RestartJob, "The stream of commands to the GPU was corrupt, which can be a PCIe problem."},
	{[]int{37, 38, 44, 66, 67, 93, 106, 107, 121, 141, 152, 153, 157, 160, 161, 162, 163, 164, 165}, BlameAftermath, "", "NVIDIA's catalogue asks for no action on this."},
	{[]int{39, 40, 41, 70, 71, 72, 75, 76, 77, 85, 126, 127, 128, 129, 130, 131, 132, 133, 134, 135}, BlameUnknown, answer.RestartJob, "A copy engine had an error."},
	{[]int{43}, BlameProgram, answer.FixProgram, "The driver stopped a process's work after a fault in it, such as a failed assert. The GPU is well."},
	{[]int{45}, BlameAftermath, "", "The driver cleared away a process's work, after an earlier error or a kill."},
	{[]int{46, 158}, BlameUnknown, answer.ResetGPU, "The GPU stopped, and timed out."},
	{[]int{48, 171, 172}, BlameHardware, answer.ResetGPU, "The GPU's memory had an uncorrectable, double-bit ECC error."},
	{[]int{54}, BlameHardware, "", "The GPU's power cable is not connected."},
	{[]int{60, 68, 82, 83, 84, 86, 88, 89, 96, 97, 98, 99, 100, 101, 102, 103, 104, 105, 139}, BlameUnknown, answer.RestartJob, "A video or image engine had an error."},
	{[]int{61}, BlameUnknown, "", "One of the GPU's own microcontrollers gave a warning."},
	{[]int{62}, BlameUnknown, answer.ResetGPU, "One of the GPU's own microcontrollers stopped."},
	{[]int{63}, BlameAftermath, "", "The GPU marked failing memory for replacement (remapping or retirement) at its next reset. That is not urgent."},
	{[]int{64}, BlameHardware, answer.ResetGPU, "The GPU could not remap or retire failing memory."},
	{[]int{74}, BlameHardware, "", linkError},
	{[]int{79}, BlameHardware, answer.RebootNode, offTheBus},
	{[]int{92}, BlameHardware, "", "The GPU's memory corrects single-bit ECC errors unusually often."},
	{[]int{94}, BlameHardware, answer.RestartJob, "An uncorrectable ECC error was contained: it hit one process."},
	{[]int{95, 140}, BlameHardware, answer.ResetGPU, "An uncorrectable ECC error was not contained. The GPU needs a reset."},
	{[]int{109}, BlameUnknown, answer.ResetGPU, "The GPU could not switch away from a process in time."},
	{[]int{110}, BlameUnknown, answer.ResetGPU, "The GPU had a security fault."},
	{[]int{119, 120}, BlameUnknown, answer.ResetGPU, "The GPU's system processor (GSP) failed or stopped answering."},
	{[]int{136, 155}, BlameUnknown, answer.ResetGPU, "An NVLink could not be brought up, or was taken down."},
	{[]int{137}, BlameUnknown, "", "An access over NVLink met a privilege error at the peer. A bad pointer does that too, so it does not show broken hardware."},
	{[]int{143}, BlameUnknown, answer.ResetGPU, "The GPU could not be started."},
	{[]int{144, 145, 146, 147, 148, 149, 150}, BlameHardware, answer.ResetGPU, linkError},
	{[]int{recoveryXid}, BlameAftermath, "", "The driver says what must be done to recover from an earlier error."},
	{[]int{156}, BlameHardware, answer.ResetGPU, "The GPU marked a failing unit for retirement at its next reset."},
}

// warpExceptions are the words of Xid 13.
var warpExceptions = []string{"Out Of Range Address", "MMU Fault", "Misaligned Address", "Illegal Instruction"}

var (
	xidProcess   = &pattern{source: `pid='?(\d+|<unknown>)'?(?:, +name=([^,]*))?`}
	xidWords     = &pattern{source: `^ *(?:pid=[^,]*, *)?(?:name=[^,]*, *)?(.*)`}
	xidCause     = &pattern{source: `caused by previous Xid (\d+)`}
	xidAddress   = &pattern{source: `faulted @ (0x[0-9a-f_]+)(?:.*ACCESS_TYPE_(?:VIRT_|PHYS_)?(READ|WRITE|ATOMIC))?`}
	xidRecovery  = &pattern{source: `to 0x\w+ \(([^)]+)\)`}
	linkField    = &pattern{source: `(?i)\b(link \d+)`}
	nvidiaDevice = &pattern{source: `NVRM: .*?GPU (?:at )?(?:PCI:)?([0-9a-fA-F]{4,8}:[0-9a-fA-F]{2}:[0-9a-fA-F]{2}(?:\.\d)?)`}
)

func readXid(match []string, _ string, e *Event) {
	text := match[3]
	e.Device, e.Xid, e.Unit = keep(strings.ToLower(match[1])), decimal(match[2]), keep(strings.ToLower(linkField.group(text)))
	e.words = keep(xidWords.group(text))
	if known := catalogued(e.Xid.Value); known != nil {
		e.Blame, e.Action, e.Meaning = known.blame, known.action, known.meaning
	}
	if strings.Contains(text, " Nonfatal ") {
		e.Blame, e.Action, e.Meaning = BlameAftermath, "", "An NVLink had an error that the driver calls not fatal."
	}
	if cause := xidCause.group(text); cause != "" {
		e.Meaning, e.hasCause = "The driver cleared away a process's work after an earlier Xid "+cause+".", true
		if known := catalogued(decimal(cause).Value); known != nil {
			e.Meaning += " " + known.meaning
		}
	}
	// Older drivers print no more of an MMU fault than its number.
	if e.Xid.Value == mmuFaultXid {
		e.Fault = wave.MemoryViolation
	}
	if needed := xidRecovery.group(text); e.Xid.Value == recoveryXid && needed != "" {
		readRecovery(needed, e)
	}
	if m := xidProcess.find(text); m != nil {
		e.PID, e.Process = decimal(m[1]), keep(strings.TrimPrefix(m[2], "<unknown>"))
	}
	if m := xidAddress.find(text); m != nil {
		e.Address, e.Access = address(m[1]), keep(strings.ToLower(m[2]))
	}
	if at := slices.IndexFunc(warpExceptions, func(words string) bool { return strings.Contains(text, words) }); at >= 0 {
		if e.Fault = faultOfWords(warpExceptions[at]); !e.Address.Known {
			e.Meaning += " The driver calls it " + warpExceptions[at] + "."
		}
	}
}

// readRecovery reads the action that Xid 154 asks for.
func readRecovery(needed string, e *Event) {
	e.Meaning = "The driver says what the GPU needs after an earlier error: " + string(keep(needed)) + "."
	switch {
	case strings.Contains(needed, "Reboot"):
		e.Action = answer.RebootNode
	case strings.Contains(needed, "Reset"):
		e.Action = answer.ResetGPU
	case needed == "None":
		e.Meaning, e.recovered = "The driver says that the GPU needs no recovery any more.", true
	}
}

// readSXid follows the Fabric Manager's guide, by which all switches and GPUs of a host must be reset together after a fatal error.
func readSXid(match []string, _ string, e *Event) {
	e.Device, e.Xid, e.Unit = keep(strings.ToLower(match[1])), decimal(match[2]), keep(strings.ToLower(linkField.group(match[3])))
	e.words = keep(match[3])
	if strings.HasPrefix(match[3], "Fatal") || strings.HasPrefix(match[3], "Severity 1") {
		e.Blame, e.Action, e.Meaning = BlameHardware, answer.RebootNode, "An NVSwitch had a fatal hardware error, which takes NVLinks down."
	}
}

func readSXidData(match []string, text string, e *Event) {
	readSXid(match, text, e)
	e.words, e.detail = "", true
}

// readFabricManager reads the same error from the Fabric Manager's log, which calls a link a port.
func readFabricManager(match []string, text string, e *Event) {
	readSXid([]string{"", match[3], match[2], strings.Replace(match[1], "fatal", "Fatal", 1) + " link " + match[4]}, text, e)
	e.words = ""
}
