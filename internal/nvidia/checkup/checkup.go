// Package checkup is the doctor's checks for NVIDIA: when the driver writes a dump, and where.
package checkup

import (
	"cmp"
	"strings"

	"gpudbg/internal/base/terminal"
	"gpudbg/internal/nvidia/settings"
	"gpudbg/internal/watch/doctor"
	"gpudbg/wave"
)

const nvidiaDriver = "/proc/driver/nvidia"

// NVIDIA is the checks.
var NVIDIA = doctor.Checkup{Vendor: wave.NVIDIA, Traces: []string{nvidiaDriver}, Run: examine}

func examine(e *doctor.Exam) {
	if gpus := e.Glob(nvidiaDriver + "/gpus/*/information"); len(gpus) == 0 {
		e.Add("gpus", doctor.Warn, "No NVIDIA GPU is visible here.", "Run this where the job runs, as with srun gpucore doctor.")
	} else {
		e.Add("gpus", doctor.OK, terminal.Count(len(gpus), cmp.Or(doctor.Field(e.Read(gpus[0]), "Model"), "NVIDIA")+" GPU")+".", "")
	}
	env := settings.Env(e.Getenv)
	checkVariables(e, env)
	if strings.HasPrefix(env.File(), "|") {
		e.Add("gpu_core", doctor.OK, "The dump is piped to "+doctor.HandlerOf(env.File())+".", "")
	} else {
		e.CheckDestination(doctor.Destination{ID: "gpu_core", What: "dump", Pattern: env.File(), Fix: "export " + settings.DumpFile + "=DIR/cudacore.%h.%p"})
	}
	e.CheckPtrace()
}

func checkVariables(e *doctor.Exam, env settings.Env) {
	const id, watch = "cuda_variables", "Run the job under gpudbg watch"
	small := "export " + settings.FlagList + "=" + settings.Unwatched.String()
	if env.On(settings.OnException) {
		e.Add(id, doctor.OK, settings.OnException+" is 1.", "")
	} else {
		e.Add(id, doctor.Fail, "CUDA writes no dump unless it is asked to.", watch+", which needs no variables, or: export "+settings.OnException+"=1")
	}
	if env.On(settings.AwaitDebugger) {
		e.Add(id, doctor.Fail, settings.AwaitDebugger+" turns dumps off.", "unset "+settings.AwaitDebugger)
	}
	flags := env.Flags()
	for _, flag := range flags {
		switch {
		case flag == settings.LogOnly:
			e.Add(id, doctor.Fail, settings.FlagList+" has log_only, so no file is written.", "Take log_only out.")
		case !settings.Known.Has(flag):
			e.Add(id, doctor.Warn, settings.FlagList+" has \""+string(flag)+"\", which is no known flag.", "Choose from "+settings.Known.String()+".")
		}
	}
	switch {
	case flags.BreakOff():
		e.Add(id, doctor.Fail, "With skip_global_memory but without skip_constbank_memory, the driver breaks off the dump of most PyTorch jobs.", small)
	case !flags.Has(settings.SkipGlobalMemory) && !env.On(settings.Lightweight):
		e.Add(id, doctor.Note, "A dump will hold all GPU memory in use, and writing it can take minutes.", small)
	}
	if env.On(settings.OnException) && env("GPUDBG_RECORD") == "" {
		e.Add(id, doctor.Warn, "With dumps on, driver 580 can report success after a bad store at a kernel's end, and hangs at a fault once torch.profiler has run.",
			watch+", which prevents both. No variable does.")
		if flags.Has(settings.SkipAbort) {
			e.Add(id, doctor.Warn, "With skip_abort, the driver often reports success even after a dump.", "Take skip_abort out.")
		}
	}
	if !env.On(settings.OnRequest) {
		e.Add(id, doctor.Note, "A job that hangs cannot be asked for its warps.", watch+", or: export "+settings.OnRequest+"=1")
	}
}
