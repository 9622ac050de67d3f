package rank

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"strings"

	"gpudbg/coredump"
	"gpudbg/wave"
)

const (
	// noteAuxv is NT_AUXV. Its entry atExecFn points at the program's name, which Linux puts just above the environment.
	noteAuxv      = 6
	atExecFn      = 31
	auxvEntrySize = 16
	maxAuxv       = 4096
	// maxEnvironment is more than a job's, modules and all.
	maxEnvironment = 1 << 20
	maxHostName    = 255
	pageSize       = 4096
)

// InCore takes the rank and host from the variables that a host core's process started with.
func InCore(image *coredump.Image) (rank wave.Optional[int], host string) {
	if image == nil {
		return rank, ""
	}
	environment := strings.FieldsFunc(string(environmentBlock(image)), func(c rune) bool { return c == 0 })
	getenv := func(name string) string {
		for _, entry := range environment {
			if value, ok := strings.CutPrefix(entry, name+"="); ok {
				return strings.Clone(value[:min(len(value), maxHostName)])
			}
		}
		return ""
	}
	// Slurm copies HOSTNAME from the host on which the job was submitted, and sets its own name on each.
	host = getenv("SLURMD_NODENAME")
	if getenv("SLURM_JOB_ID") == "" {
		host = cmp.Or(host, getenv("HOSTNAME"))
	}
	return Of(environment), host
}

// environmentBlock returns the strings at the top of the main thread's stack: arguments, then variables.
func environmentBlock(image *coredump.Image) []byte {
	end := EnvironmentEnd(image)
	var block []byte
	for end > pageSize && len(block) < maxEnvironment {
		start := (end - 1) / pageSize * pageSize
		page := make([]byte, end-start, int(end-start)+len(block))
		if _, err := image.Memory.ReadAt(page, start); err != nil {
			break
		}
		block, end = append(page, block...), start
		// The auxiliary vector, which ends in zeros, lies below the strings.
		if at := bytes.LastIndex(page, make([]byte, auxvEntrySize)); at >= 0 {
			return block[at:]
		}
	}
	return block
}

// EnvironmentEnd returns the address after the last variable, or 0.
func EnvironmentEnd(image *coredump.Image) wave.Address {
	for _, note := range image.HostNotes {
		if note.Name != "CORE" || note.Type != noteAuxv {
			continue
		}
		auxv := make([]byte, min(note.Data.Size(), maxAuxv))
		n, _ := note.Data.ReadAt(auxv, 0) // a short note has fewer entries
		for auxv = auxv[:n]; len(auxv) >= auxvEntrySize; auxv = auxv[auxvEntrySize:] {
			if binary.LittleEndian.Uint64(auxv) == atExecFn {
				return wave.Address(binary.LittleEndian.Uint64(auxv[8:]))
			}
		}
	}
	return 0
}
