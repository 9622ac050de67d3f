package gpu

import (
	"gpudbg/internal/amd/interp"
	"gpudbg/internal/amd/isa"
	"gpudbg/wave"
)

// The hardware registers, by their word in a record.
const (
	wordM0        = 0
	wordPC        = 1
	wordExec      = 3
	wordTTMP0     = 16
	hardwareWords = 32

	wordStatus, wordTrapsts   = 5, 6
	wordModeGFX9              = 9
	wordMode, wordScratchRDNA = 8, 9

	// gfx12 spreads STATUS, MODE and TRAPSTS over more words.
	wordStatePriv, wordFlagsPriv                 = 5, 6
	wordFlagsUser, wordTrapCtrl, wordStatusGFX12 = 11, 12, 13
)

// state is STATUS, MODE and TRAPSTS. Every wave keeps them as gfx9 lays them out.
type state struct{ status, mode, trapsts uint32 }

// moved is bits of one of a state's registers, and where a record has them.
type moved struct {
	of         func(*state) *uint32
	mask       uint32
	word, left int
}

func status(s *state) *uint32  { return &s.status }
func mode(s *state) *uint32    { return &s.mode }
func trapsts(s *state) *uint32 { return &s.trapsts }

const all = ^uint32(0)

var (
	wordsGFX9  = []moved{{status, all, wordStatus, 0}, {trapsts, all, wordTrapsts, 0}, {mode, all, wordModeGFX9, 0}}
	wordsRDNA  = []moved{{status, all, wordStatus, 0}, {trapsts, all, wordTrapsts, 0}, {mode, all, wordMode, 0}}
	wordsGFX12 = []moved{
		{status, statusSCC, wordStatePriv, 9}, {status, statusHalt, wordStatePriv, 14 - 13},
		{status, statusTrapEnabled | statusExecZero | statusVCCZero | statusValid, wordStatusGFX12, 0},
		{mode, 0xff, wordMode, 0}, {mode, 0xff << modeExceptionsShift, wordTrapCtrl, -modeExceptionsShift}, {mode, modeSingleStep, wordTrapCtrl, 9 - 11},
		{trapsts, causeMath, wordFlagsUser, 0}, {trapsts, 1 << 7, wordFlagsPriv, -7}, {trapsts, 7 << 12, wordFlagsPriv, 1 - 12},
		{trapsts, causeMemViol, wordFlagsPriv, 4 - 8}, {trapsts, causeIllegal, wordFlagsPriv, 6 - 11},
		{trapsts, 1 << 20, wordFlagsPriv, 11 - 20}, {trapsts, causeXnackError, wordFlagsPriv, 12 - 28},
	}
)

func (f *Family) words() []moved {
	switch f.Generation {
	case isa.GFX9:
		return wordsGFX9
	case isa.GFX12:
		return wordsGFX12
	}
	return wordsRDNA
}

func shift(value uint32, left int) uint32 { return value << max(left, 0) >> max(-left, 0) }

// saveHardware fills a record's hardware block.
func (f *Family) saveHardware(hardware []uint32, w *hardwareWave) {
	exec, _ := w.Exec()
	vcc := w.scalar(isa.VCCLo)
	if w.Target.Lanes() == 64 {
		vcc |= w.scalar(isa.VCCHi)
	}
	s := state{mode: w.Mode, trapsts: w.trapsts, status: w.status | w.scalar(isa.SCC) |
		bitIf(w.atBarrier, statusInBarrier) | bitIf(exec == 0, statusExecZero) | bitIf(vcc == 0, statusVCCZero)}
	for _, m := range f.words() {
		hardware[m.word] |= shift(*m.of(&s)&m.mask, m.left)
	}
	hardware[wordM0] = w.scalar(isa.M0)
	hardware[wordPC], hardware[wordPC+1] = uint32(w.PC), uint32(w.PC>>32)
	hardware[wordExec], hardware[wordExec+1] = w.scalar(isa.ExecLo), w.scalar(isa.ExecHi)
	if f.Generation > isa.GFX9 {
		hardware[wordScratchRDNA], hardware[wordScratchRDNA+1] = uint32(w.Scratch.Value), uint32(w.Scratch.Value>>32)
	}
	for n := range isa.Reg(ttmpCount) {
		hardware[wordTTMP0+n] = w.ttmp(n)
	}
}

func (f *Family) restoreHardware(w *hardwareWave, hardware []uint32) {
	var s state
	for _, m := range f.words() {
		*m.of(&s) |= shift(hardware[m.word], -m.left) & m.mask
	}
	for r, value := range map[isa.Reg]uint32{
		isa.M0: hardware[wordM0], isa.ExecLo: hardware[wordExec], isa.ExecHi: hardware[wordExec+1], isa.SCC: s.status & statusSCC,
	} {
		w.Set(r, 0, value, interp.Exact)
	}
	for n := range isa.Reg(ttmpCount) {
		w.setTTMP(n, hardware[wordTTMP0+n])
	}
	w.PC = wave.Address(hardware[wordPC]) | wave.Address(uint16(hardware[wordPC+1]))<<32
	w.status = s.status &^ (statusSCC | statusInBarrier | statusExecZero | statusVCCZero)
	w.trapsts, w.Mode = s.trapsts, s.mode
}
