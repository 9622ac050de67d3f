// Package rank tells a process's place in a parallel job from its environment, live or in a core.
package rank

import (
	"slices"
	"strconv"
	"strings"

	"gpudbg/wave"
)

// variables are in order of trust: torchrun's workers inherit the variables of the srun or mpirun above them.
var variables = [...]string{"RANK", "OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "PALS_RANKID", "FLUX_TASK_RANK", "SLURM_PROCID"}

// Of returns the rank in a list of NAME=VALUE.
func Of(environment []string) wave.Optional[int] {
	for _, name := range variables {
		i := slices.IndexFunc(environment, func(entry string) bool { return strings.HasPrefix(entry, name+"=") })
		if i < 0 {
			continue
		}
		if n, err := strconv.ParseUint(environment[i][len(name)+1:], 10, 31); err == nil {
			return wave.Known(int(n))
		}
	}
	return wave.Optional[int]{}
}
