package producer

import (
	"gpudbg/internal/job/answer"
	"gpudbg/wave"
)

// runtimes has the errors of CUDA and HIP that come before any kernel runs, in the words of whichever program passes them on.
func runtimes() Producer {
	const (
		failed      = `(?i:error\b|\bfail|exception|what\(\))`
		callMeaning = "A call into the GPU's libraries failed. The error does not say whether the program or the machine is at fault."
		library     = `(?:CUDA|[Cc]uda|HIP|hip|ROCm|CUBLAS|cu[A-Z]|GPU)`
	)
	return Producer{"CUDA or HIP", []Rule{
		{Anchors: []string{"no kernel image is available", "NO_BINARY_FOR_GPU", "ErrorNoBinaryForGpu", "NoKernelImageForDevice", "invalid device function",
			"ErrorInvalidDeviceFunction", "compiled with an unsupported toolchain", "shared object initialization failed"},
			Kind: InvalidISA, Action: answer.FixProgram, Meaning: otherCodeMeaning, Title: noCodeTitle,
			Pattern: `(?:` + failed + `|^no kernel).*?(?P<error>no kernel image is available|invalid device function|unsupported toolchain|shared object initialization failed)|` +
				`(?P<error>(?:hipErrorNoBinaryForGpu|CUDA_ERROR_NO_BINARY_FOR_GPU|cudaErrorNoKernelImageForDevice|(?:hip|cuda)ErrorInvalidDeviceFunction))(?:[^:,;\w]|:\s*\w|$)|` +
				`(?P<error>no kernel image is available) for execution on the device`},
		{Anchors: []string{"has no device code compatible", " for GPU arch : "}, Kind: InvalidISA, Action: answer.FixProgram, Meaning: otherCodeMeaning, Title: noCodeTitle,
			Pattern: `no device code compatible with (?P<architecture>\w+ arch \d+)|rocBLAS error: Cannot read .* for GPU arch : (?P<architecture>gfx\w+)`},
		{Anchors: []string{", compute capability "}, Kind: InvalidISA, Use: Hint, Pattern: `Device \d+: (?P<device>[^,]+), compute capability (?P<architecture>\d+\.\d+)`},

		{Anchors: []string{"Out of memory allocating ", "cudaMalloc failed: out of"}, Kind: OutOfMemory, Action: answer.FixProgram, Meaning: outOfMemoryMeaning,
			Pattern: `OutOfMemoryError: Out of memory allocating (?P<asked_for>` + amount + `)|` +
				`allocating (?P<asked_for>` + amount + `) on device (?P<gpu>\d+): cudaMalloc failed`,
			Title: "Out of memory[ on GPU {gpu}], asking for {asked_for}"},
		{Anchors: []string{"out of memory", "ERROR_OUT_OF_MEMORY", "ErrorOutOfMemory", "cudaErrorMemoryAllocation", "BLAS_STATUS_ALLOC_FAILED"},
			Kind: OutOfMemory, Use: Echo, Action: answer.FixProgram, Meaning: outOfMemoryMeaning, Title: "Out of memory",
			// Allocators that go on to ask for less say so too, and so does advice.
			Unless: `(?i)failed to allocate .* from device|ran out of memory trying|retry|retrying|if you|may (?:cause|lead|run)|can (?:cause|lead)|to avoid|^case |^if `,
			Pattern: library + `.*` + failed + `|` + failed + `.*` + library +
				`|(?:CUDA_ERROR_OUT_OF_MEMORY|hipErrorOutOfMemory)`},
		{Anchors: []string{"Error: CUDA error: ", "Error: HIP error: ", "():  CUDA error: ", "CUDA error: invalid", "CUDA error: unknown", "exception: CUDA error: ", "Error: cuDNN error: "},
			Kind: wave.UnknownFault, Use: Echo, Pattern: `(?P<library>CUDA|HIP|cuDNN) error: (?P<error>[A-Z_]{8,}|[\w/ -]*\w)`, Title: "{library} error: {error}",
			// A watchdog that outlives the runtime says so, and all is well.
			Unless:  `destroyed cuda before watchdog loop exited`,
			Meaning: callMeaning},
		{Anchors: []string{"NCCL WARN Cuda failure", "NCCL WARN HIP failure"}, Kind: wave.UnknownFault, Use: Echo, Unless: `shutting down`, Meaning: callMeaning,
			Pattern: `WARN (?:Cuda|HIP) failure (?:\d+ )?'(?P<error>[^']+)`, Title: "A CUDA call of NCCL's failed: {error}"},
		{Anchors: []string{"CUDA_DEVICE_WAITS_ON_EXCEPTION is set"}, Kind: wave.UnknownFault, Use: Echo, Pattern: `application encountered a device error(?:.*\(PID (?P<attach_to>\d+))?`,
			Title: "A kernel failed, and its process waits for a debugger", Meaning: "cuda-gdb --pid shows the exception and its place."},
		{Anchors: []string{"Unable to determine the device handle", "GPU is lost. "}, Kind: wave.HardwareError, Action: answer.RebootNode,
			Pattern: `(?:for (?:GPU ?|gpu )(?:\d+: )?(?P<pci>[0-9A-Fa-f:.]{7,}): )?GPU is lost\. +Reboot the system`,
			Title:   "GPU[ {pci}] is lost", Meaning: "The GPU no longer answers on the PCIe bus."},
	}}
}
