package gpulog

import (
	"fmt"
	"strings"

	"gpudbg/wave"
)

const (
	pointer = `(0x[0-9a-fA-F]+|\(nil\))`
	amd     = Text(wave.AMD)
)

// hsaErrors are the statuses that end a queue, from hsa.h and hsa_ext_amd.h.
var hsaErrors = []struct {
	status, code Text
	fault        wave.Fault
}{
	{"HSA_STATUS_ERROR_MEMORY_APERTURE_VIOLATION", "0x29", wave.ApertureViolation},
	{"HSA_STATUS_ERROR_ILLEGAL_INSTRUCTION", "0x2a", wave.IllegalInstruction},
	{"HSA_STATUS_ERROR_MEMORY_FAULT", "0x2b", wave.MemoryViolation},
	{"HSA_STATUS_ERROR_OUT_OF_REGISTERS", "0x2d", OutOfResources},
	{"HSA_STATUS_ERROR_OUT_OF_RESOURCES", "0x1008", OutOfResources},
	{"HSA_STATUS_ERROR_INVALID_ISA", "0x100f", InvalidISA},
	{"HSA_STATUS_ERROR_EXCEPTION", "0x1016", wave.Abort},
}

var (
	statusField = &pattern{source: `(HSA_STATUS_ERROR[A-Z_]*)`}
	codeField   = &pattern{source: `(?i)(?:code|status)\s*: (0x[0-9a-f]+)`}
	queueField  = &pattern{source: `(?:Queue|Queue at|in queue) (0x[0-9a-f]+)`}
	hostField   = &pattern{source: `\[host: ([^,\]\s]+)`}
	indexField  = &pattern{source: `GPU index:\s*(\d+)`}
	kernelField = &pattern{source: `,\s*kernel: (.*?)(\]?)$`}

	faultAddress = &pattern{source: `(?:on\s+address|virtual\s+address|faulting addr:)\s+` + pointer}
	faultReason  = &pattern{source: `Reason:\s*([^.]*)`}
	offloadCause = &pattern{source: `Reasons:\s*([\w ,()/-]*)`}
	// rocrReason lists what ROCr's VMFaultHandler can say, so that text run on to it is left out.
	rocrReason = &pattern{source: `Reason:\s*(Page not present or supervisor privilege|Write access to a read-only page|` +
		`Execute access to a page marked NX|Host access only|(?:[DS]RAM )?ECC failure|Generic hang recovery|Unknown|Memory in use)`}
)

// rocmForms are the lines of ROCr, HIP, OpenMP offload and the debug agent.
func rocmForms() []*messageForm {
	return append(dispatchForms(), []*messageForm{
		{part: partAssertion, anchors: []string{"-side assertion"}, read: readAssertion,
			pattern: &pattern{source: assertionPlace + "Device-side assertion [`'](.*)['`] failed"}},
		{part: partQueueError, anchors: []string{"Queue error - ", "Queue error (H", "Queue error: H", "eue error"}, read: readQueueError, follows: 4,
			pattern: &pattern{source: `Queue error\W+HSA_STATUS_ERROR.*`}},
		{part: partCallback, anchors: []string{"borting with error", "borting with status"}, read: readCallback,
			pattern: &pattern{source: `(?:Queue (?:0x\w+ )?[Aa]borting with|[Aa]borting with error\s*: HSA_).*`}},
		{part: partCallback, anchors: []string{"due to async error", "eived error in queue"}, read: readQueueError,
			pattern: &pattern{source: `(?:Queue at \S+ inactivated due to async error|eceived error in queue 0x).*`}},
		// HCC, which early HIP ran on, prints any call's failure so. Only these statuses come from a kernel.
		{part: partCallback, anchors: []string{"HCC STATUS_CHECK"}, read: readQueueError,
			pattern: &pattern{source: `HCC STATUS_CHECK Error: HSA_STATUS_ERROR_(?:MEMORY_APERTURE_VIOLATION|ILLEGAL_INSTRUCTION|INVALID_ISA|EXCEPTION)\b`}},
		// OpenMP offload until LLVM 15.
		{part: partCallback, anchors: []string{"PU error in queue"}, read: readOffloadQueueError,
			pattern: &pattern{source: `GPU error in queue 0x[0-9a-f]+ (\d+).*`}},
		{part: partHIPFault, anchors: []string{"PU Memory Error]"}, pattern: &pattern{source: `\[GPU Memory Error\] Addr: (0x[0-9a-f]+).*`},
			read: func(match []string, m *Message) bool {
				m.Vendor, m.Fault, m.Address, m.Reason = amd, wave.MemoryViolation, address(match[1]), keep(rocrReason.group(match[0]))
				return true
			}},
		{part: partHIPFault, anchors: []string{"y Fault Error"}, read: readHIPFault,
			pattern: &pattern{source: `Memory Fault Error(?: \[.*|$)`}},
		{part: partFault, anchors: []string{" fault by GPU"}, read: readMemoryFault,
			pattern: &pattern{source: `[Mm]emory access fault by GPU (?:(?:node-)?(\d+)|node-[^\s%]+ \(Agent)(.*)`}},
		{part: partFault, anchors: []string{"l error by agent"}, read: readMemoryInUse,
			pattern: &pattern{source: `Memory critical error by agent node-(\d+)(.*)`}},
		{part: partFault, anchors: []string{"HW Exception by GPU"}, read: readHardwareException,
			pattern: &pattern{source: `HW Exception by GPU node-(\d+)(?:.*?reason\s*:\s*(GPU Hang|ECC))?`}},

		{part: partAgentEvent, anchors: []string{"_GPU_MEMORY_FAULT_EVENT"}, read: readAgentEvent,
			pattern: &pattern{source: `System event \(HSA_AMD_GPU_MEMORY_FAULT_EVENT:?([^)]*)`}},
		{part: partAgentAddress, anchors: []string{"ulting page: 0x"}, read: readAgentAddress,
			pattern: &pattern{source: `Faulting page: (0x[0-9a-f]+)()()`}},
		// The first debug agent, until ROCm 3.
		{part: partAgentEvent, anchors: []string{" fault at GPU Node", " fault by GPU agent"}, follows: 3,
			pattern: &pattern{source: `Memory access fault (?:at GPU Node: (\d+)|by GPU agent:)`},
			read: func(match []string, m *Message) bool {
				m.Vendor, m.Fault, m.Node = amd, wave.MemoryViolation, decimal(match[1])
				return true
			}},
		{part: partAgentEvent, anchors: []string{"eue error state"}, follows: 3,
			pattern: &pattern{source: `Queue error state (?:in|at) GPU (?:Node: (\d+))?`},
			read: func(match []string, m *Message) bool {
				m.Vendor, m.Fault, m.Node = amd, wave.UnknownFault, decimal(match[1])
				return true
			}},
		{part: partAgentAddress, anchors: []string{"Queue ID: "}, needs: partAgentEvent,
			pattern: &pattern{source: `^Queue ID: \d+ \((.*)\)`},
			read: func(match []string, m *Message) bool {
				m.Fault, m.Reason = wave.QueueError, keep(match[1])
				if strings.Contains(match[1], "Debug trap") {
					m.Fault = wave.Abort
				}
				return true
			}},
		{part: partAgentNode, pattern: &pattern{source: `^Node: (\d+)$`}, needs: partAgentEvent,
			read: func(match []string, m *Message) bool { m.Node = decimal(match[1]); return true }},
		{part: partAgentAddress, pattern: &pattern{source: `^Address: (0x[0-9a-fA-F]+)(xxx) \((.*)\)`}, needs: partAgentEvent,
			read: readAgentAddress},
	}...)
}

// dispatchForms are the lines in which HIP and OpenMP offload describe the failed launch.
func dispatchForms() []*messageForm {
	kernel := func(match []string, m *Message) bool { m.Vendor, m.Kernel = amd, keep(match[1]); return true }
	field := func(p part, source string, set func(match []string, d *Dispatch)) *messageForm {
		return &messageForm{part: p, pattern: &pattern{source: source}, needs: partQueue | partGrid | partQueueError, follows: 3,
			read: func(match []string, m *Message) bool { m.Dispatch = &Dispatch{}; set(match, m.Dispatch); return true }}
	}
	return []*messageForm{
		// Profilers print "Kernel Name:" too, so it counts only once the queue's line has followed.
		{part: partKernel, anchors: []string{"Kernel Name: "}, follows: 2, pattern: &pattern{source: `(?:^|\])Kernel Name: (.+)`}, read: kernel},
		{part: partKernel, anchors: []string{"l 'omp target"}, pattern: &pattern{source: `^Kernel (?:0: )?'omp target .*\((\S+)\)'`}, read: kernel},
		// AMD_LOG_LEVEL=4 traces every healthy packet in the same words, but with the packet's header on the same line.
		{part: partQueue, anchors: []string{") hang analysis:", "000, HWq=0x7f", " HWq=0x"}, follows: 4,
			pattern: &pattern{source: `SWq=0x\w+, HWq=(0x[0-9a-f]+)`}, unless: &pattern{source: `, id=\d+,.* Header\b`},
			read: func(match []string, m *Message) bool { m.Vendor, m.Queue = amd, address(match[1]); return true }},
		field(partGrid, `^(?:grid=\[([\d, ]+)\]|cluster_count=.*), workgroup=\[([\d, ]+)\]`, func(match []string, d *Dispatch) {
			d.Grid, d.Workgroup = dim3(match[1]), dim3(match[2])
		}),
		field(partSegments, `^private_seg_size=(\d+), group_seg_size=(\d+)`, func(match []string, d *Dispatch) {
			d.PrivateSegmentSize, d.GroupSegmentSize = decimal(match[1]), decimal(match[2])
		}),
		// HIP prints "0x" twice before the arguments' address.
		field(partObjects, `^kernel_obj=(0x[0-9a-f]+)(?:, kernarg_address=(?:0x)?`+pointer+`)?`, func(match []string, d *Dispatch) {
			d.KernelObject, d.KernargAddress = address(match[1]), address(match[2])
		}),
		field(partIndexes, `^rptr=(\d+), wptr=(\d+)`, func(match []string, d *Dispatch) {
			d.ReadIndex, d.WriteIndex = decimal(match[1]), decimal(match[2])
		}),
	}
}

func readQueueError(match []string, m *Message) bool {
	text := match[0]
	m.Vendor, m.Status, m.Queue = amd, keep(statusField.group(text)), address(queueField.group(text))
	m.Code = keep(strings.ToLower(codeField.group(text)))
	if m.Status == "" && m.Code == "" {
		return false
	}
	m.Fault = wave.QueueError
	for _, known := range hsaErrors {
		if m.Status == known.status || m.Code == known.code {
			m.Fault = known.fault
		}
	}
	return true
}

// readOffloadQueueError reads a status that is printed in decimal.
func readOffloadQueueError(match []string, m *Message) bool {
	return readQueueError([]string{fmt.Sprintf("%s code: %#x", match[0], decimal(match[1]).Value)}, m)
}

func readCallback(match []string, m *Message) bool {
	readQueueError(match, m)
	return readHIPDetails(match[0], m) && m.Code != ""
}

func readHIPFault(match []string, m *Message) bool {
	m.Vendor, m.Fault, m.Address = amd, wave.MemoryViolation, address(faultAddress.group(match[0]))
	return readHIPDetails(match[0], m)
}

// readHIPDetails reads "[host: H, GPU index: N, kernel: K]", and reports whether nothing of it is cut off.
func readHIPDetails(text string, m *Message) bool {
	host := hostField.group(text)
	if host == "" {
		return true
	}
	m.Host, m.GPUIndex = keep(host), decimal(indexField.group(text))
	if match := kernelField.find(text); match != nil && match[1] != "unknown" {
		m.Kernel = keep(match[1])
	}
	return strings.HasSuffix(text, "]")
}

func readMemoryFault(match []string, m *Message) bool {
	rest := match[2]
	m.Vendor, m.Fault, m.Node = amd, wave.MemoryViolation, decimal(match[1])
	m.Address, m.Imprecise = address(faultAddress.group(rest)), strings.Contains(rest, "may not be exact")
	if m.Reason = keep(rocrReason.group(rest) + offloadCause.group(rest)); m.Reason != "" {
		return true
	}
	m.Reason = keep(faultReason.group(rest))
	return false
}

func readMemoryInUse(match []string, m *Message) bool {
	whole := readMemoryFault(match, m)
	m.Fault = MemoryInUse
	return whole
}

func readHardwareException(match []string, m *Message) bool {
	m.Vendor, m.Node, m.Reason = amd, decimal(match[1]), keep(match[2])
	switch m.Reason {
	case "GPU Hang":
		m.Fault = Hang
	case "ECC":
		m.Fault = wave.HardwareError
	}
	return m.Reason != ""
}

func readAgentEvent(match []string, m *Message) bool {
	m.Vendor, m.Fault, m.Reason = amd, wave.MemoryViolation, keep(match[1])
	return true
}

// readAgentAddress reads a page. The first debug agent prints "xxx" for the offset within it.
func readAgentAddress(match []string, m *Message) bool {
	m.Vendor, m.Fault, m.Reason = amd, wave.MemoryViolation, keep(match[3])
	m.Address = address(match[1] + strings.Repeat("0", len(match[2])))
	return true
}

// dumpForms are the lines about whether a dump was written.
func dumpForms() []*messageForm {
	form := func(p part, source string, set func(text Text, m *Message), anchors ...string) *messageForm {
		return &messageForm{part: p, anchors: anchors, pattern: &pattern{source: source}, read: func(match []string, m *Message) bool {
			m.Fault = wave.NoFault
			set(keep(match[1]), m)
			return true
		}}
	}
	failed := func(text Text, m *Message) { m.DumpError = text }
	return []*messageForm{
		form(partDumpFile, `(?:GPU core dump created:|coredump: Writing ELF file to) (\S+)`,
			func(text Text, m *Message) { m.DumpFile = text }, "dump created: ", "g ELF file to "),
		form(partDumpFallback, `Falling back to (file)-based dump`,
			func(text Text, m *Message) { m.DumpFallback = text }, "file-based dump"),
		form(partDumpError, `(?:^|[^g] |\S)GPU coredump: (.+)`, failed, "GPU coredump: "),
		form(partDumpError, `(GPU core dump (?:failed|skipped.*))`, failed, "GPU core dump "),
	}
}
