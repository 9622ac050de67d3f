package gpulog

import (
	"strings"

	"gpudbg/wave"
)

const (
	nvidia = Text(wave.NVIDIA)
	// assertionPlace is "file:line: function: ", as both vendors print it.
	assertionPlace = `([^\s\]]*):(\d+): (.*?):? ?`
	cudaThread     = `block: \[([\d,]+)\], thread: \[([\d,]+)\]`
)

// apiErrors are the texts and names of the errors that CUDA and HIP return after a fault.
var apiErrors = []struct {
	fault   wave.Fault
	anchors []string
	// words say more than the fault does.
	words string
}{
	{wave.MemoryViolation, []string{"llegal memory access was encountered", "_ILLEGAL_ADDRESS", "rIllegalAddress", "llegal memory access (", "llegal address during kernel execution",
		"ted on global/shared address space"}, ""},
	{wave.Abort, []string{"-side assert triggered", "CUDA_ERROR_ASSERT", "cudaErrorAssert", "hipErrorAssert"}, "device-side assert"},
	{wave.MisalignedAddress, []string{"isaligned address", "_MISALIGNED_ADDRESS", "rMisalignedAddress"}, ""},
	{wave.IllegalInstruction, []string{"llegal instruction was encountered", "rIllegalInstruction", "DA_ERROR_ILLEGAL_INS"}, ""},
	{wave.StackOverflow, []string{"ware stack error", "_HARDWARE_STACK_ERROR"}, ""},
	{wave.HardwareError, []string{" ECC error encountered", "ECC_UNCORRECTABLE", "rECCUncorrectable", "rECCNotCorrectable"}, "uncorrectable ECC error"},
	{wave.HardwareError, []string{"NVLink error detected", "NVLINK_UNCORRECTABLE", "NvlinkUncorrectable"}, "uncorrectable NVLink error"},
	{Hang, []string{"unch timed out and was terminated", "_LAUNCH_TIMEOUT"}, ""},
	{wave.UnknownFault, []string{"fied launch failure", "rLaunchFailure", "_LAUNCH_FAILED", "Launch failed (often"}, "unspecified launch failure"},
	{wave.UnknownFault, []string{"ccess of peer GPU memory", "cudaErrorContained", "CUDA_ERROR_CONTAINED"}, "bad access to a peer GPU's memory over NVLink, or a hardware error"},
	{wave.UnknownFault, []string{"nvalid program counter"}, "invalid program counter"},
}

// cudaExceptions maps the ends of the debugger's exception names.
var cudaExceptions = []struct {
	suffix string
	fault  wave.Fault
}{
	{"ASSERT", wave.Abort},
	{"MISALIGNED_ADDRESS", wave.MisalignedAddress},
	{"ILLEGAL_ADDRESS", wave.MemoryViolation},
	{"OUT_OF_RANGE_ADDRESS", wave.MemoryViolation},
	{"INVALID_ADDRESS_SPACE", wave.MemoryViolation},
	{"ILLEGAL_INSTRUCTION", wave.IllegalInstruction},
	{"STACK_OVERFLOW", wave.StackOverflow},
}

// cudaForms are the lines of CUDA's driver and of the frameworks above either vendor.
func cudaForms() []*messageForm {
	// A detail of the driver's dump, or of PyTorch's TORCH_USE_CUDA_DSA report.
	detail := func(p, needs part, anchor, source string, set func(match []string, m *Message)) *messageForm {
		return &messageForm{part: p, needs: needs, anchors: []string{anchor}, pattern: &pattern{source: source},
			read: func(match []string, m *Message) bool { set(match, m); return true }}
	}
	forms := []*messageForm{
		{part: partAssertion, anchors: []string{"] Assertion `", "]: Assertion ", "] Assertion failed"}, read: readCUDAAssertion,
			pattern: &pattern{source: assertionPlace + cudaThread + ":? Assertion (?:`(.*)` failed|failed: `(.*)`)"}},
		detail(partException, 0, "UDBG_EXCEPTION_", `exception of type (CUDBG_EXCEPTION_\w+)`, readCUDAException),
		detail(partDevice, partException, "dump:   - Device", `- Device: (\d+)`,
			func(match []string, m *Message) { m.GPUIndex = decimal(match[1]) }),
		detail(partPC, partException, "coredump:   - PC", `- PC (0x[0-9a-f]+)`,
			func(match []string, m *Message) { m.PC = address(match[1]) }),
		detail(partFrame, partException, "coredump:   #", `#\d+\s+0x[0-9a-f]+\s+(\S+)`,
			func(match []string, m *Message) { m.Kernel = keep(match[1]) }),
		detail(partAssertionText, partAPIError, "U assertion failure message", `failure message = (.+)`,
			func(match []string, m *Message) { m.Assertion = &Assertion{Expression: keep(match[1]), Reports: 1} }),
		detail(partAssertionPlace, partAssertionText, "g assertion = ", `File containing assertion = (.+):(\d+)`,
			func(match []string, m *Message) {
				m.Assertion = &Assertion{File: keep(match[1]), Line: decimal(match[2]).Value}
			}),
		detail(partAssertionKernel, partAssertionText, "led to failure = ", `kernel launched that led to failure = (.+)`,
			func(match []string, m *Message) { m.Kernel = keep(match[1]) }),
		detail(partStuck, 0, "atchdog got stuck for", `watchdog got stuck for \d+ seconds`,
			func(_ []string, m *Message) { m.Fault = wave.UnknownFault }),
		{part: partTimeout, anchors: []string{"ught collective operation timeout"}, read: readTimeout, pattern: &pattern{
			source: `(?:\[PG (?:ID )?(\d+) .*?)?(?:\[Rank (\d+)\] )?(?:Watchdog c|C)aught collective operation timeout` +
				`: ?(?:WorkNCCL\((?:SeqNum=(\d+),\s*)?(?:OpType=(\w+)[,)](?: NumelIn=(\d+)[,)])?)?)?`}},
	}
	// Prose and source code have these words too, so the line must name a GPU library and say that something failed.
	const library, failed = `(?:CUDA|[Cc]uda|HIP|hip[A-Z]|ROCm|cu[A-Z]|GPU)`, `(?:(?i:error\b|\bfail|\bexception|\bcould not|what\(\))|was encountered|triggered)`
	report := &pattern{source: library + ".*" + failed + "|" + failed + ".*" + library}
	for _, known := range apiErrors {
		forms = append(forms, &messageForm{part: partAPIError, anchors: known.anchors, pattern: report,
			read: func(_ []string, m *Message) bool { m.Fault, m.words = known.fault, known.words; return true }})
	}
	return append(forms, &messageForm{part: partAPIError, anchors: errorCodeAnchors, pattern: errorCode, unless: prose, read: readErrorCode})
}

// Some programs print only an error's number. These are the same in CUDA's runtime and driver, and those that HIP has too.
var (
	errorCodes = map[string]wave.Fault{
		"700": wave.MemoryViolation, "710": wave.Abort, "714": wave.StackOverflow, "715": wave.IllegalInstruction, "716": wave.MisalignedAddress, "719": wave.UnknownFault,
	}
	errorCodeAnchors = []string{"CUDA error 700", "CUDA error 710", "CUDA error 719", "CUDA error: 7", "CUDA error (7", "CUDA ERROR (code", "CUDA failure 7", "Cuda failure 7", "error code (7", "rror code: 70", "rror code: 71", "rror code 700", "rror code 710", "rror code 719", "river error: ", "hipError_t(70"}
	errorCode        = &pattern{source: `(?i:cuda.*(?:error|failure)(?: code)?:? \(?(?:code ?= ?)?|cuda.*error.* \(code: |hipError_t\()(700|71[04569])(?:\)|$|[,.;] | in | at )`}
	prose            = &pattern{source: `(?i)\b(?:if|means|usually|may)\b`}
)

func readErrorCode(match []string, m *Message) bool {
	m.Fault = errorCodes[match[1]]
	return true
}

func readTimeout(match []string, m *Message) bool {
	m.Fault, m.Sequence, m.Collective, m.Elements = CollectiveTimeout, decimal(match[3]), keep(match[4]), decimal(match[5])
	// This rank counts within one process group; the prefix has the job's.
	if match[1] == "" || match[1] == "0" {
		fill(&m.Rank, decimal(match[2]))
	}
	m.InGroup = m.InGroup || differ(m.Rank, decimal(match[2]))
	return m.Collective != ""
}

func readAssertion(match []string, m *Message) bool {
	m.Vendor, m.Fault = amd, wave.Abort
	m.Assertion = &Assertion{File: keep(match[1]), Line: decimal(match[2]).Value, Function: keep(match[3]), Expression: keep(match[4]), Reports: 1}
	return true
}

func readCUDAAssertion(match []string, m *Message) bool {
	// Processes that share a log can cut into each other's lines.
	function, _, _ := strings.Cut(match[3], "block: [")
	readAssertion([]string{"", match[1], match[2], strings.TrimRight(function, ": "), match[6] + match[7]}, m)
	m.Vendor, m.Assertion.Block, m.Assertion.Thread = nvidia, dim3(match[4]), dim3(match[5])
	return true
}

func readCUDAException(match []string, m *Message) {
	m.Vendor, m.Status, m.Fault = nvidia, keep(match[1]), cudaFault(match[1])
}

func cudaFault(exception string) wave.Fault {
	for _, known := range cudaExceptions {
		if strings.HasSuffix(exception, known.suffix) {
			return known.fault
		}
	}
	return wave.UnknownFault
}
