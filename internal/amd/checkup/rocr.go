package checkup

import (
	"fmt"
	"path"
	"path/filepath"
	"strings"

	"gpudbg/internal/watch/doctor"

	"golang.org/x/sys/unix"
)

// rocr is what one build of the ROCm runtime can do. Version numbers do not
// tell, as features are backported, so the library's own strings are read.
type rocr struct {
	// path is empty if no library was found, and then the newest is assumed.
	path                         string
	dumps, patterns, lightweight bool
}

const (
	runtimeFile = "libhsa-runtime64.so*"
	patternFix  = "export HSA_COREDUMP_PATTERN=DIR/gpucore.%h.%p"
)

// findRuntime searches in the order in which a job is likely to: PyTorch's wheels bring their own.
func (e exam) findRuntime() rocr {
	candidates := []string{e.Runtime}
	if e.Runtime == "" {
		var dirs []string
		for _, name := range []string{"VIRTUAL_ENV", "CONDA_PREFIX"} {
			if prefix := e.Getenv(name); prefix != "" {
				dirs = append(dirs, prefix+"/lib/python*/site-packages/torch/lib", prefix+"/lib/python*/site-packages/_rocm_sdk_core/lib")
			}
		}
		dirs = append(dirs, filepath.SplitList(e.Getenv("LD_LIBRARY_PATH"))...)
		if prefix := e.Getenv("ROCM_PATH"); prefix != "" {
			dirs = append(dirs, prefix+"/lib")
		}
		candidates = nil
		for _, dir := range append(dirs, "/opt/rocm/lib", "/usr/lib/*-linux-gnu", "/usr/lib64", "/usr/local/lib") {
			candidates = append(candidates, e.Glob(path.Join(dir, runtimeFile))...)
		}
	}
	for _, file := range candidates {
		if code := e.Read(file); code != "" {
			return rocr{
				path:        file,
				dumps:       strings.Contains(code, "GPU core dump"),
				patterns:    strings.Contains(code, "HSA_COREDUMP_PATTERN"),
				lightweight: strings.Contains(code, "HSA_ENABLE_LIGHTWEIGHT_COREDUMP"),
			}
		}
	}
	return rocr{dumps: true, patterns: true, lightweight: true}
}

func (e exam) checkRuntime(runtime rocr) {
	switch {
	case runtime.path == "":
		e.Add("runtime", doctor.Warn, "No ROCm runtime was found, so a recent one is assumed.", "Name the job's libhsa-runtime64.so with --runtime.")
	case !runtime.dumps:
		e.Add("runtime", doctor.Fail, runtime.path+" is too old to write GPU cores.", "Use a newer ROCm, or run the job under gpudbg watch.")
	default:
		e.Add("runtime", doctor.OK, runtime.path+" writes GPU cores.", "")
	}
}

func (e exam) checkHSAVariables(runtime rocr) {
	const id = "hsa_variables"
	before := len(e.Checks)
	if e.Getenv("HSA_DISABLE_COREDUMP_ON_EXCEPTION") == "1" && runtime.patterns {
		e.Add(id, doctor.Fail, "HSA_DISABLE_COREDUMP_ON_EXCEPTION=1 turns the runtime's dump off.", "unset HSA_DISABLE_COREDUMP_ON_EXCEPTION")
	}
	if strings.Contains(e.Getenv("HSA_TOOLS_LIB"), "debug-agent") {
		e.Add(id, doctor.Warn, "HSA_TOOLS_LIB loads the debug agent. While a debugger is attached, the runtime cannot write its dump.",
			"unset HSA_TOOLS_LIB, or keep the agent's printout and read it with gpucore log.")
	}
	for _, name := range []string{"HSA_ENABLE_VM_FAULT_MESSAGE", "HSA_ENABLE_QUEUE_FAULT_MESSAGE"} {
		if e.Getenv(name) == "0" {
			e.Add(id, doctor.Note, name+"=0 hides the runtime's message about a fault.", "unset "+name)
		}
	}
	for _, variable := range []struct {
		name string
		read bool
	}{
		{"HSA_COREDUMP_PATTERN", runtime.patterns},
		{"HSA_ENABLE_LIGHTWEIGHT_COREDUMP", runtime.lightweight},
		// Launch scripts set these, and one of ROCr's own messages names the last.
		{"HSA_ENABLE_COREDUMP", false}, {"AMD_COREDUMP", false}, {"HSA_COREDUMP_FILE", false},
	} {
		if !variable.read && e.Getenv(variable.name) != "" {
			e.Add(id, doctor.Note, variable.name+" is set, but this runtime does not read it.", "")
		}
	}
	if len(e.Checks) == before {
		e.Add(id, doctor.OK, "No HSA_ variable stands in the way.", "")
	}
}

// checkGPUCore checks where the runtime would write. memory is that of all the GPUs.
func (e exam) checkGPUCore(runtime rocr, memory uint64) {
	d := doctor.Destination{ID: "gpu_core", What: "GPU core", Pattern: "gpucore.%p", Fix: "Start the job in another folder."}
	if !runtime.lightweight || e.Getenv("HSA_ENABLE_LIGHTWEIGHT_COREDUMP") != "1" {
		d.Size, d.SizeReason = memory, "all GPU memory in use"
		if runtime.lightweight {
			d.SizeReason += ", unless HSA_ENABLE_LIGHTWEIGHT_COREDUMP=1"
		}
	}
	if !runtime.patterns {
		e.CheckDestination(d)
		return
	}
	d.Fix = patternFix
	pattern, inherited := e.Getenv("HSA_COREDUMP_PATTERN"), false
	if pattern == "" {
		pattern, inherited = e.Read(corePatternFile), true
	}
	switch handler := doctor.HandlerOf(pattern); {
	case !strings.HasPrefix(pattern, "|"):
		if !inherited {
			d.Pattern = pattern
		} else if pattern != "" {
			d.Pattern = pattern + ".gpu"
		}
		e.CheckDestination(d)
	case path.IsAbs(handler) && e.Access(handler, unix.X_OK) != nil:
		e.Add(d.ID, doctor.Warn, fmt.Sprintf("The runtime would pipe the GPU core to %s, which is not here. Some releases then write gpucore.PID.gpu, others nothing.", handler), d.Fix)
	case inherited:
		e.Add(d.ID, doctor.Warn, fmt.Sprintf("The runtime would pipe the GPU core to %s, which expects a host core from the kernel and may refuse it.", handler), d.Fix)
	default:
		e.Add(d.ID, doctor.OK, "The GPU core is piped to "+handler+".", "")
	}
}
