// Call frame information in the forms that AMD's compiler writes, for gfx942. The return
// address moves through s_xor, which only the CFI can follow.
	.amdgcn_target "amdgcn-amd-amdhsa--gfx942"
	.cfi_sections .debug_frame
	.text

.macro function name
	.type \name,@function
\name:
	.cfi_startproc
	// CFA: regx s32; deref_size 4; lit6; shl; lit6; form_aspace_address
	.cfi_escape 0x0f, 9, 0x90, 64, 0x94, 4, 0x36, 0x24, 0x36, 0xe9, 0x02
	// Return address: regx s30; piece 4; regx s31; piece 4
	.cfi_escape 0x10, 16, 8, 0x90, 62, 0x93, 4, 0x90, 63, 0x93, 4
.endm
.macro finish name
	.cfi_endproc
	.size \name, .-\name
.endm

function inner
	s_mov_b64 s[4:5], exec
	.cfi_escape 0x10, 17, 8, 0x90, 36, 0x93, 4, 0x90, 37, 0x93, 4
	scratch_store_dword off, v40, s32 offset:8
	// v40: regx v40; swap; offset_uconst 512; call_frame_entry_reg exec; deref_size 8;
	// select_bit_piece 32 64, in the older encodings
	.cfi_escape 0x10, 0xa8, 0x14, 14, 0x90, 0xa8, 0x14, 0x16, 0xe4, 0x80, 0x04, 0xe6, 17, 0x94, 8, 0xec, 32, 64
	v_mov_b32 v40, 0
	s_mov_b64 exec, 4
	s_nop 0
	s_mov_b64 exec, s[4:5]
	scratch_load_dword v40, off, s32 offset:8
	s_setpc_b64 s[30:31]
finish inner

function outer
	s_xor_b64 s[6:7], s[30:31], 0
	v_writelane_b32 v40, s6, 0
	v_writelane_b32 v40, s7, 1
	// Return address: regx v40; bit_piece 32 0; regx v40; bit_piece 32 32
	.cfi_escape 0x10, 16, 12, 0x90, 0xa8, 0x14, 0x9d, 32, 0, 0x90, 0xa8, 0x14, 0x9d, 32, 32
	s_call_b64 s[30:31], inner
	v_readlane_b32 s30, v40, 0
	v_readlane_b32 s31, v40, 1
	s_setpc_b64 s[30:31]
finish outer

	.globl calls
	.protected calls
	.p2align 8
	.type calls,@function
calls:
	s_mov_b32 s32, 16
	// Lane 0 is active, and so saved to scratch; lane 1 stays in the register.
	s_mov_b64 exec, 13
	s_call_b64 s[30:31], outer
	s_endpgm
	.size calls, .-calls

	.rodata
	.p2align 6
	.amdhsa_kernel calls
	.amdhsa_next_free_vgpr 48
	.amdhsa_next_free_sgpr 40
	.amdhsa_accum_offset 48
	.amdhsa_enable_private_segment 1
	.end_amdhsa_kernel
