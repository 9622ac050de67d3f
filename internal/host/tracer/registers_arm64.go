package tracer

import "golang.org/x/sys/unix"

func stackPointer(registers *unix.PtraceRegs) *uint64 { return &registers.Sp }
