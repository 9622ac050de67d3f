// Package checkup is the doctor's checks for NVIDIA: when the driver writes a dump, and where.
package checkup

import (
	"cmp"
	"slices"
	"strings"

	"gpudbg/internal/base/terminal"
	"gpudbg/internal/watch/doctor"
	"gpudbg/wave"
)

const nvidiaDriver = "/proc/driver/nvidia"

// generationFlags are those of CUDA 13's CUCoredumpGenerationFlags, as the variable spells them.
var generationFlags = []string{
	"skip_nonrelocated_elf_images", "skip_global_memory", "skip_shared_memory", "skip_local_memory", "skip_constbank_memory",
	"skip_abort", "gzip_compress", "faulted_contexts_only", "no_errbar_at_exit", "log_only",
}

// NVIDIA is the checks.
var NVIDIA = doctor.Checkup{Vendor: wave.NVIDIA, Traces: []string{nvidiaDriver}, Run: examine}

func examine(e *doctor.Exam) {
	if gpus := e.Glob(nvidiaDriver + "/gpus/*/information"); len(gpus) == 0 {
		e.Add("gpus", doctor.Warn, "No NVIDIA GPU is visible here.", "Run this where the job runs, as with srun gpucore doctor.")
	} else {
		e.Add("gpus", doctor.OK, terminal.Count(len(gpus), cmp.Or(doctor.Field(e.Read(gpus[0]), "Model"), "NVIDIA")+" GPU")+".", "")
	}
	const id = "cuda_variables"
	if e.Getenv("CUDA_ENABLE_COREDUMP_ON_EXCEPTION") == "1" {
		e.Add(id, doctor.OK, "CUDA_ENABLE_COREDUMP_ON_EXCEPTION is 1.", "")
	} else {
		e.Add(id, doctor.Fail, "CUDA writes no dump unless it is asked to.", "export CUDA_ENABLE_COREDUMP_ON_EXCEPTION=1")
	}
	light := e.Getenv("CUDA_ENABLE_LIGHTWEIGHT_COREDUMP") == "1"
	for flag := range strings.SplitSeq(e.Getenv("CUDA_COREDUMP_GENERATION_FLAGS"), ",") {
		switch {
		case flag == "skip_global_memory":
			light = true
		case flag == "log_only":
			e.Add(id, doctor.Fail, "CUDA_COREDUMP_GENERATION_FLAGS has log_only, so no file is written.", "Take log_only out.")
		case flag != "" && !slices.Contains(generationFlags, flag):
			e.Add(id, doctor.Warn, "CUDA_COREDUMP_GENERATION_FLAGS has \""+flag+"\", which is no known flag.", "Choose from "+strings.Join(generationFlags, ", ")+".")
		}
	}
	if !light {
		e.Add(id, doctor.Note, "A dump will hold all GPU memory in use, and writing it can take minutes.",
			"export CUDA_COREDUMP_GENERATION_FLAGS=skip_nonrelocated_elf_images,skip_global_memory")
	}
	if e.Getenv("CUDA_ENABLE_USER_TRIGGERED_COREDUMP") != "1" {
		e.Add(id, doctor.Note, "A job that hangs cannot be asked for a dump.", "export CUDA_ENABLE_USER_TRIGGERED_COREDUMP=1")
	}
	pattern := cmp.Or(e.Getenv("CUDA_COREDUMP_FILE"), "core_%t_%h_%p.nvcudmp")
	if strings.HasPrefix(pattern, "|") {
		e.Add("gpu_core", doctor.OK, "The dump is piped to "+doctor.HandlerOf(pattern)+".", "")
		return
	}
	e.CheckDestination(doctor.Destination{ID: "gpu_core", What: "dump", Pattern: pattern, Fix: "export CUDA_COREDUMP_FILE=DIR/cudacore.%h.%p"})
}
