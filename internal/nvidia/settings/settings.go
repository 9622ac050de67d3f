// Package settings knows the environment variables from which NVIDIA's driver learns
// whether to dump a process, what to leave out, and where to write.
package settings

import (
	"cmp"
	"slices"
	"strings"
)

// The driver reads these once, when the process first calls CUDA.
const (
	OnException = "CUDA_ENABLE_COREDUMP_ON_EXCEPTION"
	OnRequest   = "CUDA_ENABLE_USER_TRIGGERED_COREDUMP"
	FlagList    = "CUDA_COREDUMP_GENERATION_FLAGS"
	DumpFile    = "CUDA_COREDUMP_FILE"
	RequestPipe = "CUDA_COREDUMP_PIPE"
	Lightweight = "CUDA_ENABLE_LIGHTWEIGHT_COREDUMP"
	// AwaitDebugger and a dump rule each other out: asked for both, the driver does neither.
	AwaitDebugger = "CUDA_DEVICE_WAITS_ON_EXCEPTION"
)

// Flag is one word of [FlagList].
type Flag string

// The flags that decisions here rest on.
const (
	SkipOriginalCode Flag = "skip_nonrelocated_elf_images"
	SkipGlobalMemory Flag = "skip_global_memory"
	SkipLocalMemory  Flag = "skip_local_memory"
	SkipConstants    Flag = "skip_constbank_memory"
	SkipAbort        Flag = "skip_abort"
	Gzip             Flag = "gzip_compress"
	NoErrorBarrier   Flag = "no_errbar_at_exit"
	LogOnly          Flag = "log_only"
)

// Flags is the value of [FlagList].
type Flags []Flag

var (
	// Known are those of CUDA 13's CUCoredumpGenerationFlags. An older driver warns of one that it lacks, and ignores it.
	Known = Flags{
		SkipOriginalCode, SkipGlobalMemory, "skip_shared_memory", SkipLocalMemory, SkipConstants, SkipAbort, Gzip, "faulted_contexts_only", NoErrorBarrier, LogOnly,
	}
	// Unwatched gives a dump whose size and time do not grow with the memory allocated. The driver then
	// aborts the program, as it might otherwise tell it that all went well.
	Unwatched = Flags{SkipOriginalCode, SkipGlobalMemory, SkipConstants}
	// Small also lets the program report its own error, which is safe only with the recorder's library.
	Small = Flags{SkipOriginalCode, SkipGlobalMemory, SkipConstants, SkipAbort}
	// WithMemory is Small with all of the GPU's memory.
	WithMemory = Flags{SkipOriginalCode, SkipAbort}
)

// Has reports whether the flag is among them.
func (f Flags) Has(flag Flag) bool { return slices.Contains(f, flag) }

// BreakOff reports whether the driver may stop part of the way through the dump, as 580 does
// for most PyTorch jobs when it is to write constant banks without the rest of global memory.
func (f Flags) BreakOff() bool { return f.Has(SkipGlobalMemory) && !f.Has(SkipConstants) }

func (f Flags) String() string {
	words := make([]string, len(f))
	for i, flag := range f {
		words[i] = string(flag)
	}
	return strings.Join(words, ",")
}

// Env looks up a variable of one process, as os.Getenv does.
type Env func(name string) string

// Of returns the Env of NAME=VALUE pairs.
func Of(pairs []string) Env {
	return func(name string) string {
		for _, pair := range pairs {
			if value, ok := strings.CutPrefix(pair, name+"="); ok {
				return value
			}
		}
		return ""
	}
}

// On reports whether a switch is on.
func (env Env) On(name string) bool { return env(name) == "1" }

// Flags returns the flags, known or not.
func (env Env) Flags() (flags Flags) {
	for word := range strings.SplitSeq(env(FlagList), ",") {
		if word != "" {
			flags = append(flags, Flag(word))
		}
	}
	return flags
}

// File returns the pattern that names the dump, or "|COMMAND". It and Pipe may hold %h, %p and %t.
func (env Env) File() string { return cmp.Or(env(DumpFile), "core_%t_%h_%p.nvcudmp") }

// Pipe returns the pattern that names the pipe through which a dump is asked for.
func (env Env) Pipe() string { return cmp.Or(env(RequestPipe), "corepipe_%h_%p") }
