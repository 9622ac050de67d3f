package process

import "gpudbg/wave"

// Cause is why a run ended.
type Cause string

// The causes.
const (
	Interrupted   Cause = "interrupted"
	HitBreakpoint Cause = "breakpoint"
	HitWatchpoint Cause = "watchpoint"
	// Trapped is the program's own llvm.debugtrap or breakpoint instruction.
	Trapped   Cause = "trap"
	Stepped   Cause = "step"
	WaveEnded Cause = "wave_ended"
	Faulted   Cause = "fault"
	Exited    Cause = "exited"
)

// Stop is the end of a run.
type Stop struct {
	Cause Cause
	// Wave is 0 if no one wave is the cause. Lane is known if one lane is.
	Wave       wave.ID
	Lane       wave.Optional[int]
	Breakpoint *Breakpoint
	// Problem is why the breakpoint's condition could not be evaluated.
	Problem error
	// Touch is set for a watchpoint.
	Touch *Touch
	// Exceptions names what the driver raised for a fault, if anything.
	Exceptions string
	// An exit has the name of a Signal, or else an ExitCode.
	Signal   string
	ExitCode int
	// NoRuntime is set for the exit of a process that never started the GPU's runtime.
	NoRuntime bool
	// Waiting counts the other waves whose stops the next runs will report.
	Waiting int
}

// Touch is a watchpoint's hit.
type Touch struct {
	Old, New []byte
	// Instruction is known if the wave's registers show that it reached the watched
	// bytes. Otherwise the wave is only known to have accessed Block, which the GPU watches.
	Instruction wave.Optional[wave.Address]
	Block       wave.Range
}
