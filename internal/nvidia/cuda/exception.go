package cuda

import (
	"fmt"

	"gpudbg/wave"
)

// exception is the driver's code for what a warp or an SM did wrong.
type exception uint32

// The exceptions that are told apart by more than their name.
const (
	noException         exception = 0
	outOfRangeAddress   exception = 5
	misalignedAddress   exception = 6
	invalidAddressSpace exception = 7
	failedAssertion     exception = 12
	illegalAddress      exception = 14
	clusterOutOfRange   exception = 17
	clusterBlockAbsent  exception = 18
	blockAbsent         exception = 34
)

// exceptions gives each code NVIDIA's name and our fault. Codes 1 to 3, 11, 13,
// 15 and 16 come only from older drivers, and 2 from code built with -G.
var exceptions = map[exception]struct {
	name  string
	fault wave.Fault
}{
	1:  {"lane_illegal_address", wave.MemoryViolation},
	2:  {"lane_user_stack_overflow", wave.StackOverflow},
	3:  {"device_hardware_stack_overflow", wave.StackOverflow},
	4:  {"warp_illegal_instruction", wave.IllegalInstruction},
	5:  {"warp_out_of_range_address", wave.MemoryViolation},
	6:  {"warp_misaligned_address", wave.MisalignedAddress},
	7:  {"warp_invalid_address_space", wave.MemoryViolation},
	8:  {"warp_invalid_pc", wave.IllegalInstruction},
	9:  {"warp_hardware_stack_overflow", wave.StackOverflow},
	10: {"device_illegal_address", wave.MemoryViolation},
	11: {"lane_misaligned_address", wave.MisalignedAddress},
	12: {"warp_assert", wave.Abort},
	13: {"lane_syscall_error", wave.UnknownFault},
	14: {"warp_illegal_address", wave.MemoryViolation},
	15: {"lane_nonmigratable_atomsys", wave.MemoryViolation},
	16: {"lane_invalid_atomsys", wave.MemoryViolation},
	17: {"cluster_out_of_range_address", wave.MemoryViolation},
	18: {"cluster_block_not_present", wave.MemoryViolation},
	19: {"warp_stack_canary", wave.StackOverflow},
	20: {"warp_tmem_access_check", wave.MemoryViolation},
	21: {"warp_tmem_leak", wave.UnknownFault},
	22: {"warp_call_requires_newer_driver", wave.IllegalInstruction},
	23: {"warp_misaligned_pc", wave.IllegalInstruction},
	24: {"warp_pc_overflow", wave.IllegalInstruction},
	25: {"warp_misaligned_reg", wave.IllegalInstruction},
	26: {"warp_illegal_instr_encoding", wave.IllegalInstruction},
	27: {"warp_illegal_instr_param", wave.IllegalInstruction},
	28: {"warp_out_of_range_register", wave.IllegalInstruction},
	29: {"warp_invalid_const_addr_ldc", wave.MemoryViolation},
	30: {"warp_mmu_fault", wave.MemoryViolation},
	31: {"warp_arrive", wave.UnknownFault},
	32: {"cluster_poison", wave.UnknownFault},
	33: {"warp_api_stack_error", wave.StackOverflow},
	34: {"warp_block_not_present", wave.MemoryViolation},
	35: {"warp_user_stack_overflow", wave.StackOverflow},
}

// stop returns the exception as the model's stop. errorPC is the guilty instruction.
func (e exception) stop(errorPC wave.Optional[wave.Address]) *wave.Stop {
	stop := &wave.Stop{Fault: wave.UnknownFault, VendorFault: fmt.Sprintf("exception_%d", uint32(e)), Instruction: errorPC}
	if known, ok := exceptions[e]; ok {
		stop.Fault, stop.VendorFault = known.fault, known.name
	}
	switch stop.Fault {
	case wave.MemoryViolation, wave.MisalignedAddress:
		stop.Reasons = wave.StopMemoryViolation
	case wave.IllegalInstruction:
		stop.Reasons = wave.StopIllegalInstruction
	case wave.Abort:
		stop.Reasons = wave.StopAssertTrap
	}
	return stop
}
