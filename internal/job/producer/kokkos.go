package producer

import "gpudbg/internal/job/answer"

// kokkos has the errors of Kokkos that are in none of CUDA's or HIP's words.
func kokkos() Producer {
	return Producer{"Kokkos", []Rule{
		{Anchors: []string{"memory space failed to allocate", "Kokkos failed to allocate memory"}, Kind: OutOfMemory, Action: answer.FixProgram, Meaning: outOfMemoryMeaning,
			Pattern: `Kokkos ERROR: (?:Cuda|HIP)\w* memory space failed to allocate (?P<asked_for>` + amount + `)(?: \(label="(?P<view>[^"]*))?|` +
				`Kokkos failed to allocate memory for label "(?P<view>[^"]*)".*named "(?:Cuda|HIP)(?:.* of size (?P<asked_for>` + amount + `))?`,
			Title: "Out of memory[, asking for {asked_for}]"},
		{Anchors: []string{"likely mismatch of architecture", "ERROR: running kernels compiled for"}, Kind: InvalidISA, Action: answer.FixProgram, Meaning: otherCodeMeaning,
			Pattern: `initialize ERROR: (?:likely mismatch|running kernels compiled for compute capability (?P<built_for>[\d.]+) on device with compute capability (?P<architecture>\d+\.\d+))`,
			Title:   noCodeTitle},
	}}
}
