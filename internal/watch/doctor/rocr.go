package doctor

import (
	"fmt"
	"path"
	"path/filepath"
	"strings"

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
func (e *exam) findRuntime() rocr {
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
			candidates = append(candidates, e.glob(path.Join(dir, runtimeFile))...)
		}
	}
	for _, file := range candidates {
		if code := e.read(file); code != "" {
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

func (e *exam) checkRuntime(runtime rocr) {
	switch {
	case runtime.path == "":
		e.add("runtime", Warn, "No ROCm runtime was found, so a recent one is assumed.", "Name the job's libhsa-runtime64.so with --runtime.")
	case !runtime.dumps:
		e.add("runtime", Fail, runtime.path+" is too old to write GPU cores.", "Use a newer ROCm, or run the job under gpudbg watch.")
	default:
		e.add("runtime", OK, runtime.path+" writes GPU cores.", "")
	}
}

func (e *exam) checkHSAVariables(runtime rocr) {
	const id = "hsa_variables"
	before := len(e.checks)
	if e.Getenv("HSA_DISABLE_COREDUMP_ON_EXCEPTION") == "1" && runtime.patterns {
		e.add(id, Fail, "HSA_DISABLE_COREDUMP_ON_EXCEPTION=1 turns the runtime's dump off.", "unset HSA_DISABLE_COREDUMP_ON_EXCEPTION")
	}
	if strings.Contains(e.Getenv("HSA_TOOLS_LIB"), "debug-agent") {
		e.add(id, Warn, "HSA_TOOLS_LIB loads the debug agent. While a debugger is attached, the runtime cannot write its dump.",
			"unset HSA_TOOLS_LIB, or keep the agent's printout and read it with gpucore log.")
	}
	for _, name := range []string{"HSA_ENABLE_VM_FAULT_MESSAGE", "HSA_ENABLE_QUEUE_FAULT_MESSAGE"} {
		if e.Getenv(name) == "0" {
			e.add(id, Note, name+"=0 hides the runtime's message about a fault.", "unset "+name)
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
			e.add(id, Note, variable.name+" is set, but this runtime does not read it.", "")
		}
	}
	if len(e.checks) == before {
		e.add(id, OK, "No HSA_ variable stands in the way.", "")
	}
}

// checkGPUCore checks where the runtime would write. memory is that of all the GPUs.
func (e *exam) checkGPUCore(runtime rocr, memory uint64) {
	d := destination{id: "gpu_core", what: "GPU core", pattern: "gpucore.%p", fix: "Start the job in another folder."}
	if !runtime.lightweight || e.Getenv("HSA_ENABLE_LIGHTWEIGHT_COREDUMP") != "1" {
		d.size, d.sizeReason = memory, "all GPU memory in use"
		if runtime.lightweight {
			d.sizeReason += ", unless HSA_ENABLE_LIGHTWEIGHT_COREDUMP=1"
		}
	}
	if !runtime.patterns {
		e.checkDestination(d)
		return
	}
	d.fix = patternFix
	pattern, inherited := e.Getenv("HSA_COREDUMP_PATTERN"), false
	if pattern == "" {
		pattern, inherited = e.read(corePatternFile), true
	}
	switch handler := handlerOf(pattern); {
	case !strings.HasPrefix(pattern, "|"):
		if !inherited {
			d.pattern = pattern
		} else if pattern != "" {
			d.pattern = pattern + ".gpu"
		}
		e.checkDestination(d)
	case path.IsAbs(handler) && e.Access(handler, unix.X_OK) != nil:
		e.add(d.id, Warn, fmt.Sprintf("The runtime would pipe the GPU core to %s, which is not here. Some releases then write gpucore.PID.gpu, others nothing.", handler), d.fix)
	case inherited:
		e.add(d.id, Warn, fmt.Sprintf("The runtime would pipe the GPU core to %s, which expects a host core from the kernel and may refuse it.", handler), d.fix)
	default:
		e.add(d.id, OK, "The GPU core is piped to "+handler+".", "")
	}
}
