package cuda

import (
	"gpudbg/internal/diagnose/finding"
	"gpudbg/wave"
)

// Released implements [finding.Forecaster].
func (*reader) Released(*wave.Wave, finding.Poll) finding.Ahead { return finding.Ahead{} }

// Unbarred implements [finding.Forecaster].
func (*reader) Unbarred(*wave.Wave, finding.Poll) finding.Ahead { return finding.Ahead{} }

// Arrival implements [finding.Forecaster].
func (*reader) Arrival(wave.Dim3, finding.Poll) finding.Arrival { return finding.Arrival{} }
