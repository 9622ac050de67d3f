package gpulog

import (
	"gpudbg/internal/job/answer"
	"gpudbg/wave"
)

// amdgpuEvents are the lines of the kernel's amdgpu and amdkfd drivers, other than page faults.
// A pattern's first group, if it has one, is the unit concerned.
func amdgpuEvents() []eventForm {
	const restart, reset = answer.RestartJob, answer.ResetGPU
	return []eventForm{
		event("mes_timeout", BlameUnknown, restart, "The GPU's scheduler firmware (MES) stopped answering the driver.",
			`MES(?:\(\d+\))? failed to respon`, "o respond to msg", "o response msg"),
		event("illegal_opcode", BlameUnknown, "", "The command processor met a packet that it does not know.",
			`Illegal opcode in command stream`, "opcode in command stream"),
		event("illegal_register", BlameUnknown, "", "A command packet touched a register that it may not.",
			`Illegal register access in command stream`, "llegal register access"),
		event(RingTimeout, BlameUnknown, restart, "Work on one of the driver's own rings hung, and timed out.",
			`ring (\S+) timeout, (?:signaled|last signaled|but soft)`, " signaled seq=", "but soft recovered"),
		event("preemption_timeout", BlameUnknown, restart, "A compute queue could not be stopped: a wave is stuck, or the GPU is.",
			`qcm fence wait loop timeout|[Qq]ueue preemption (?:failed|time ?out)`, "qcm fence wait", "ueue preemption "),
		event("evict_failed", BlameAftermath, "", "The driver could not take a process's queues off the GPU.",
			`Failed to evict (?:process )?queue`, "o evict process queues", "to evict queue"),
		event(ShaderError, BlameUnknown, "", "A wave raised an error interrupt: a bad address or instruction, or more rarely corrupt data.",
			`sq_intr: error`, "sq_intr: error").refined(readShaderError),
		event(Reset, BlameAftermath, restart, "The driver reset the GPU, which ends every process that uses it.", `GPU reset begin`, "PU reset begin"),
		event(Reset, BlameAftermath, restart, "The driver reset the GPU, which ends every process that uses it.",
			`GPU reset succeeded, trying to resume`, "reset succeeded, trying").refined(func(_ []string, _ string, e *Event) { e.detail = true }),
		event("ring_not_reset", BlameAftermath, "", "A reset of the ring alone was not enough, so the driver goes on to reset the whole GPU.",
			`Ring (\S+) reset fail`, " reset failed", " reset failure"),
		event(ResetFailed, BlameUnknown, answer.RebootNode, "The GPU did not come back from a reset.",
			`GPU reset\(\d+\) failed|GPU Recovery Failed|ASIC reset failed|GPU reset end with ret = -`,
			"u: GPU reset(", "0: GPU reset(", "PU reset(", "PU Recovery Failed", "ASIC reset failed", "PU reset end with"),
		event(Recovered, BlameAftermath, "", "The reset succeeded, and the GPU works again.",
			`GPU reset\(\d+\) succeeded|[Rr]ing (\S+) reset succe|recovered through reset`, "u: GPU reset(", "0: GPU reset(", "PU reset(", " reset succee", " reset success", "recovered through reset"),
		event("vram_lost", BlameAftermath, "", "The reset wiped the GPU's memory.", `VRAM is lost due to GPU reset`, "VRAM is lost due"),
		event("uncorrectable_error", BlameHardware, reset, "The GPU found an uncorrectable hardware error.",
			`\b[1-9]\d* (?:new )?uncorrectable hardware errors(?: detected(?: in total)? in (\w+) block)?|uncorrectable hardware error ?\(|[Uu]ncorrectable error detected in UMC|ERREVENT_ATHUB_INTERRUPT detected`,
			"ERREVENT_ATHUB_INTERRUPT", "ncorrectable hardware error", "ncorrectable error detected in "),
		event("corrected_error", BlameAftermath, "", "The GPU found correctable or deferred hardware errors, which have harmed nothing yet.",
			`\b[1-9]\d* (?:new )?(?:correctable|deferred) hardware errors(?: detected(?: in total)? in (\w+) block)?`, " correctable hardware errors", " deferred hardware errors"),
		event("poison_consumed", BlameHardware, restart, "The GPU read memory that an uncorrectable hardware error had spoilt.",
			`[Pp]oison is consumed|RAS poison consumption`, "oison is consumed", "oison consumption"),
		event("bad_page_limit", BlameHardware, "", "So much of the GPU's memory has been retired after uncorrectable errors that it needs service.",
			`Saved bad pages \d+ reaches threshold|RAS records:\d+ exceed threshold`, " reaches threshold value", " exceed threshold"),
		event("init_failed", BlameUnknown, "", "The driver could not start the GPU.", `amdgpu.*Fatal error during GPU init`, "error during GPU init"),
		event(DeviceLost, BlameHardware, answer.RebootNode, offTheBus, `amdgpu.*device lost from bus`, "lost from bus"),
		event("iommu_fault", BlameUnknown, "", "The host's IOMMU refused an access by the GPU: look at the iommu=pt and ACS settings.",
			`amdgpu .*IO_PAGE_FAULT`, "IO_PAGE_FAULT"),
	}
}

var shaderErrorType = &pattern{source: `[ _]type (\d)`}

// readShaderError decodes SQ_INTERRUPT_ERROR_TYPE, which is the same from gfx9 to gfx12 (kfd_int_process_v*.c).
func readShaderError(_ []string, text string, e *Event) {
	switch shaderErrorType.group(text) {
	case "1":
		e.Fault, e.Blame, e.Action, e.Meaning = wave.IllegalInstruction, BlameProgram, answer.FixProgram, "A wave ran an illegal instruction."
	case "2":
		e.Fault, e.Blame, e.Action, e.Meaning = wave.MemoryViolation, BlameProgram, answer.FixProgram, "A wave had a memory violation."
	case "0", "3":
		e.Meaning = "A wave met data that the GPU's error detection had marked as corrupt, which can be a hardware error or follow a reset."
	}
}
