package tracer

import (
	"debug/elf"

	"gpudbg/internal/host/procfs"
)

// Machine is the processor of the programs that can be traced.
const Machine = elf.EM_AARCH64

// olderSleeps are the calls that resume, and that newer processors lack.
var olderSleeps = []procfs.SystemCall{}
