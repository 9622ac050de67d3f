package producer

// DebuggerName is the producer whose lines tell of a failure that a dump or the runtime may tell of too.
const DebuggerName = "cuda-gdb or ROCgdb"

// debuggers has what cuda-gdb and ROCgdb print when a kernel faults.
func debuggers() Producer {
	const (
		exception = `CUDA Exception: (?P<exception>.+)|received signal CUDA_EXCEPTION_\d+, (?P<exception>[^.]+)|^Program terminated with signal CUDA_EXCEPTION_\d+, (?P<exception>[^.]+)`
		title     = "{exception}[ in {kernel}][ at {place}]"
	)
	stop := []string{
		exception,
		// The place of the exception comes first, and is more exact than that of the frame.
		`exception was triggered at PC (?P<pc>0x[0-9a-f]+)(?:\s+(?P<kernel>[^\s(.].*?))?(?:\s+\(` + fileLine + `.*)?$`,
		`focus (?:set )?to CUDA kernel \d+, grid \d+,(?: cluster \S+,)? block (?P<block>` + threeAxes + `), thread (?P<thread>` + threeAxes + `)(?:, device (?P<gpu>\d+))?`,
		`\(AMDGPU (?P<wave>(?:Wave|Lane|Thread) [\d:/]+ \([\d,]+\)(?:\[[\d,]+\]|/\d+)?)`,
		`^(?:#0 +(?:0x[0-9a-f]+ in )?|0x[0-9a-f]+ in )(?P<kernel>.+?)(?:<<<.*>>>)? \((?:.* at ` + fileLine + `$)?`,
		`^(?P<kernel>[^\s#(][^=]*?)(?:<<<.*>>> ?| )\(.*\) at ` + fileLine + `$`,
		`(?:^|^at |\) at )` + fileLine + `$`,
	}
	return Producer{DebuggerName, []Rule{
		{Anchors: []string{"Opening GPU coredump: "}, Kind: ByWords, Pattern: `Opening GPU coredump: (?P<dump>\S+)`, Then: stop, Reach: 12, Needs: "exception", Title: title},
		{Anchors: []string{"Illegal access to address ("}, Kind: ByWords, Then: stop, Reach: 4, Needs: "exception", Title: title,
			Pattern: `Illegal access to address \(@(?P<memory>\w+)\)(?P<address>0x[0-9a-f]+) detected`},
		{Anchors: []string{"CUDA Exception: ", "signal CUDA_EXCEPTION_"}, Kind: ByWords, Pattern: exception, Then: stop, Reach: 6, Title: title},
		{Anchors: []string{" received signal SIG"}, Kind: ByWords, Pattern: `^Thread .* received signal SIG(?:SEGV|BUS|ILL|ABRT|FPE), (?P<exception>[^.]+)`,
			Then: stop, Reach: 6, Needs: "wave", Title: title},
	}}
}
