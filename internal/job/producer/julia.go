package producer

import (
	"gpudbg/internal/job/answer"
	"gpudbg/wave"
)

// julia has the messages of CUDA.jl's and AMDGPU.jl's device runtimes.
func julia() Producer {
	const meaning = "Julia code threw an exception on the GPU. With julia -g2 it prints the kernel's stack."
	return Producer{"Julia", []Rule{
		{Anchors: []string{" was thrown during kernel execution", " occurred during kernel execution"}, Kind: wave.Abort, Action: answer.FixProgram, Meaning: meaning,
			Pattern: `ERROR: an? (?P<exception>[\w ]+) (?:was thrown|occurred) during kernel execution(?: on thread (?P<thread>` + threeAxes + `)(?: in block (?P<block>` + threeAxes + `))?)?`,
			Then: []string{
				`^(?:\[\d+\] )?(?P<frame>(?P<function>\S.*?) at ` + fileLine + `)$`,
				`^(?P<reason>Out-of-bounds .*|Inexact conversion|Integer division error)`,
			},
			// The frames of Base, and of the packages that only run a kernel.
			Skip:  ` at (?:\./|\w+\.jl:|unknown:|.*/(?:src/device|share/julia|stdlib|packages/(?:CUDA\w*|AMDGPU|GPU\w+|KernelAbstractions|LLVM|StaticArrays|OffsetArrays))/)`,
			Reach: 4, Title: "A Julia kernel threw an exception ({exception})[ at {place}]"},
		{Anchors: []string{"ERROR: Out-of-bounds array access"}, Kind: wave.Abort, Use: Hint, Pattern: `ERROR: (?P<reason>Out-of-bounds array access)`},
		{Anchors: []string{"KernelException: exception", "GPU Kernel Exception"}, Kind: wave.Abort, Use: Echo, Action: answer.FixProgram, Meaning: meaning,
			Pattern: `KernelException: exception(?:\(s\))? thrown during kernel execution(?: on device (?P<device>.+))?|ERROR: .*GPU Kernel Exception`,
			Title:   "A Julia kernel threw an exception"},
		{Anchors: []string{"Out of GPU memory", "Out of dynamic GPU memory"}, Kind: OutOfMemory, Action: answer.FixProgram, Meaning: outOfMemoryMeaning,
			Pattern: `Out of (?:dynamic )?GPU memory \(?trying to allocate (?P<asked_for>` + amount + `)`, Title: "Out of memory, asking for {asked_for}"},
	}}
}
