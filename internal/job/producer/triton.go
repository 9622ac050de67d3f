package producer

import "gpudbg/internal/job/answer"

// triton has the error of Triton's launcher. Autotuners meet it too, and go on, but print other words before it.
func triton() Producer {
	return Producer{"Triton", []Rule{
		{Anchors: []string{"OutOfResources: out of resource"}, Kind: Misuse, Action: answer.FixProgram,
			Pattern: `^triton\.[\w.]+OutOfResources: out of resource: (?P<resource>[\w ]+), Required: (?P<required>\d+), Hardware limit: (?P<limit>\d+)`,
			Title:   "A Triton kernel needs more {resource} than this GPU has: {required}, of {limit}", Meaning: "Use smaller blocks, or fewer stages or warps."},
	}}
}
