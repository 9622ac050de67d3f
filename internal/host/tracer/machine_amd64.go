package tracer

import (
	"debug/elf"

	"golang.org/x/sys/unix"
	"gpudbg/internal/host/procfs"
)

// Machine is the processor of the programs that can be traced.
const Machine = elf.EM_X86_64

// olderSleeps are the calls that resume, and that newer processors lack.
var olderSleeps = []procfs.SystemCall{unix.SYS_POLL, unix.SYS_SELECT, unix.SYS_PAUSE}
