package sass

import (
	"math/rand/v2"
	"testing"

	"gpudbg/wave"
)

// R3 = UR4 / R7, as nvcc compiles it for sm_90.
var division = []Instruction{
	{low: 0x0000000700007306, high: 0x00209000}, // I2F.U32.RP R0, R7
	{low: 0x0000000000007308, high: 0x00001000}, // MUFU.RCP R0, R0
	{low: 0x0ffffffe00027810, high: 0x07ffe0ff}, // IADD3 R2, R0, 0xffffffe, RZ
	{low: 0x0000000200037305, high: 0x0021f000}, // F2I.FTZ.U32.TRUNC.NTZ R3, R2
	{low: 0x00000000ff027435, high: 0x000001ff}, // HFMA2.MMA R2, -RZ, RZ, 0, 0
	{low: 0x000000ffff047224, high: 0x078e0a03}, // IMAD.MOV R4, RZ, RZ, -R3
	{low: 0x0000000704057224, high: 0x078e02ff}, // IMAD R5, R4, R7, RZ
	{low: 0x0000000503037227, high: 0x078e0002}, // IMAD.HI.U32 R3, R3, R5, R2
	{low: 0x0000000403037c27, high: 0x0f8e00ff}, // IMAD.HI.U32 R3, R3, UR4, RZ
	{low: 0x000000ffff047224, high: 0x078e0a03}, // IMAD.MOV R4, RZ, RZ, -R3
	{low: 0x0000000407007e24, high: 0x0f8e0204}, // IMAD R0, R7, R4, UR4
	{low: 0x000000070000720c, high: 0x03f06070}, // ISETP.GE.U32.AND P0, PT, R0, R7, PT
	{low: 0x8000000700000210, high: 0x07ffe0ff}, // @P0 IADD3 R0, R0, -R7, RZ
	{low: 0x0000000103030836},                   // @P0 VIADD R3, R3, 0x1
	{low: 0x000000070000720c, high: 0x03f26070}, // ISETP.GE.U32.AND P1, PT, R0, R7, PT
	{low: 0x0000000103031810, high: 0x07ffe0ff}, // @P1 IADD3 R3, R3, 0x1, RZ
}

func TestThreadDivides(t *testing.T) {
	code, random := NewCode(0, assemble(division...), 90), rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		dividend, divisor := random.Uint32()>>random.IntN(32), max(random.Uint32()>>random.IntN(32), 1)
		thread := NewThread(fakeLane{{Uniform, 4}: dividend, {General, 7}: divisor}, func(wave.Address) *Code { return code }, nil)
		for range division {
			thread.Step()
		}
		if got, ok := thread.Register(Register{General, 3}); !ok || got != dividend/divisor {
			t.Fatalf("%d / %d is %d (%v)", dividend, divisor, got, ok)
		}
	}
}
