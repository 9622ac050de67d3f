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

func number(environment []string, name string) wave.Optional[int] {
	i := slices.IndexFunc(environment, func(entry string) bool { return strings.HasPrefix(entry, name+"=") })
	if i < 0 {
		return wave.Optional[int]{}
	}
	n, err := strconv.ParseUint(environment[i][len(name)+1:], 10, 31)
	return wave.Optional[int]{Value: int(n), Known: err == nil}
}

// Of returns the rank in a list of NAME=VALUE.
func Of(environment []string) wave.Optional[int] {
	for _, name := range variables {
		if rank := number(environment, name); rank.Known {
			return rank
		}
	}
	return wave.Optional[int]{}
}

// OnHost returns the first and last rank that torchrun started beside a process, or nil.
func OnHost(environment []string) []int {
	rank, local, count := number(environment, "RANK"), number(environment, "LOCAL_RANK"), number(environment, "LOCAL_WORLD_SIZE")
	if !rank.Known || !local.Known || !count.Known || local.Value > rank.Value {
		return nil
	}
	return []int{rank.Value - local.Value, rank.Value - local.Value + count.Value - 1}
}
