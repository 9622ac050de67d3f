// More code than is compared in full, and a kernel without a size that holds a relocation.
	.text
	.fill 100000, 4, 0xbf800000
	.p2align 8
	.globl kernel, kernel.kd
	.type kernel,@function
kernel:
	s_nop 0
	s_endpgm
	.quad kernel.kd

	.rodata
	.type kernel.kd,@object
kernel.kd:
	.zero 64
