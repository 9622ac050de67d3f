package diagnose

import (
	"cmp"
	"fmt"
	"strings"

	"gpudbg/wave"
)

var faultTitles = map[wave.Fault]string{
	wave.MemoryViolation:    "Memory fault",
	wave.ApertureViolation:  "Memory fault",
	wave.MisalignedAddress:  "Misaligned address",
	wave.IllegalInstruction: "Illegal instruction",
	wave.Abort:              "Abort",
	wave.Trap:               "Trap",
	wave.MathError:          "Arithmetic error",
	wave.StackOverflow:      "Stack overflow",
	wave.QueueError:         "Queue error",
	wave.HardwareError:      "Hardware error",
	wave.UnknownFault:       "Fault",
}

var mathErrors = []struct {
	reason wave.StopReasons
	words  string
}{
	{wave.StopIntDivideByZero, "integer division by zero"},
	{wave.StopFPDivideByZero, "floating-point division by zero"},
	{wave.StopFPInvalidOperation, "invalid floating-point operation"},
	{wave.StopFPOverflow, "floating-point overflow"},
	{wave.StopFPUnderflow, "floating-point underflow"},
	{wave.StopFPInputDenormal, "denormal input"},
	{wave.StopFPInexact, "inexact result"},
}

// summary gives the answer in one line.
func (q *inquiry) summary() string {
	v := q.verdict
	switch {
	case q.orphanFate != "":
		return q.orphanSummary()
	case v.Wave == nil:
		return q.summaryWithoutWave()
	case v.Fault == wave.NoFault && v.Cause != nil:
		return fmt.Sprintf("Hang in %s at %s: %s.", kernelPhrase(v.Kernel), q.position(v.Place, v.Groups[0].PC), v.Cause.Description)
	case v.Fault == wave.NoFault && (q.snapshot.Incomplete || len(q.options.FaultPages) > 0):
		return fmt.Sprintf("The cause is unknown: these files show no fault, but there may have been one. In %s, %s.", kernelPhrase(v.Kernel), v.Hang.Summary)
	case v.Fault == wave.NoFault && v.Hang.Waiting:
		return fmt.Sprintf("%s seems to hang: %s.", cmp.Or(shortName(v.Kernel), "An unknown kernel"), v.Hang.Summary)
	case v.Fault == wave.NoFault && q.options.Stalled > 0:
		return fmt.Sprintf("No work has ended for %v. In %s, %s.", q.options.Stalled, kernelPhrase(v.Kernel), v.Hang.Summary)
	case v.Fault == wave.NoFault:
		return fmt.Sprintf("No fault. In %s, %s.", kernelPhrase(v.Kernel), v.Hang.Summary)
	case v.Hang != nil:
		return q.forcedSummary("A trap in " + kernelPhrase(v.Kernel))
	}
	title := faultTitles[v.Fault]
	if v.AssertMessage != "" || v.AssertAt != nil {
		title = "Assertion failed"
	}
	at := "at"
	pc, exact := v.FaultPC.Get()
	if !exact {
		at, pc = "at or before", v.Wave.SourcePC()
	}
	text := fmt.Sprintf("%s in %s %s %s", title, q.kernelAndOperator(), at, q.position(v.Place, pc))
	if q.lineBefore != "" {
		text += ", after " + q.lineBefore
	}
	if detail := q.faultDetail(); detail != "" {
		text += ": " + detail
	}
	if text = strings.TrimSuffix(text, ".") + "."; v.Cause != nil {
		text += " " + strings.ToUpper(v.Cause.Description[:1]) + v.Cause.Description[1:] + "."
	}
	return text
}

func (q *inquiry) forcedSummary(trap string) string {
	hang, state := q.verdict.Hang, "was running"
	if cause := q.verdict.Cause; cause != nil {
		return fmt.Sprintf("%s forced this dump while %s seems to hang at %s: %s.", trap, kernelPhrase(hang.Kernel), cmp.Or(hang.Position(), "a loop"), cause.Description)
	}
	if hang.Waiting {
		state = "seems to hang"
	}
	return fmt.Sprintf("%s forced this dump while %s %s: %s.", trap, kernelPhrase(hang.Kernel), state, hang.Summary)
}

func kernelPhrase(name Text) string { return cmp.Or(shortName(name), "an unknown kernel") }

func (q *inquiry) summaryWithoutWave() string {
	switch v := q.verdict; {
	case v.Fault != wave.NoFault && q.options.Stalled > 0:
		return fmt.Sprintf("No work has ended for %v. The cause is unknown: the %ss are not in these files.", q.options.Stalled, q.terms.Wave)
	case v.Fault != wave.NoFault:
		return fmt.Sprintf("The cause is unknown: the %ss are not in these files.", q.terms.Wave)
	case len(v.BlockedQueues) > 0:
		return fmt.Sprintf("No fault, and no %s was on the GPU, but %s.", q.terms.Wave, v.BlockedQueues[0].Description)
	case v.Confidence != Certain:
		return fmt.Sprintf("This dump records no fault, and no %s.", q.terms.Wave)
	}
	return fmt.Sprintf("No fault: no %s was on the GPU.", q.terms.Wave)
}

var accessVerbs = map[wave.AccessKind]string{wave.Read: "read from", wave.Write: "wrote to", wave.Atomic: "ran an atomic operation on"}

// inSpace tells an offset into a workgroup's or a lane's own memory from a pointer near null.
func (q *inquiry) inSpace(kind RegionKind) string {
	switch kind {
	case LocalRegion:
		return " in " + q.terms.Local
	case PrivateRegion:
		return " in " + q.terms.Private
	default:
		return ""
	}
}

func (q *inquiry) faultDetail() string {
	v := q.verdict
	switch {
	case q.assertDecisive:
		return fmt.Sprintf("%s, in `%s`", q.assertValues, v.AssertMessage)
	case v.AssertMessage != "" && q.assertValues != "":
		return fmt.Sprintf("%s (%s)", v.AssertMessage, q.assertValues)
	case v.AssertMessage != "":
		return string(v.AssertMessage)
	case v.Access != "" && v.FaultMemory != nil && v.Fault == wave.MisalignedAddress:
		return fmt.Sprintf("it %s %v%s", accessVerbs[v.Access], v.FaultAddress, q.inSpace(v.FaultMemory.Kind))
	case v.Access != "" && v.FaultMemory != nil:
		return fmt.Sprintf("it %s %s", accessVerbs[v.Access], v.FaultMemory.Description)
	case v.FaultMemory != nil && v.FaultAddress == v.StopPC:
		return "it jumped to " + v.FaultMemory.Description
	case v.Access != "" && q.inLocal:
		return fmt.Sprintf("it %s an address%s that the dump does not show", accessVerbs[v.Access], q.inSpace(LocalRegion))
	case v.Access != "" && q.through != "":
		return fmt.Sprintf("it %s an address that the dump does not show, made from %s", accessVerbs[v.Access], q.through)
	case v.Access != "":
		return fmt.Sprintf("it %s an address that the dump does not show", accessVerbs[v.Access])
	case v.Fault == wave.Trap && v.TrapID.Known:
		return fmt.Sprintf("the code raised trap %d", v.TrapID.Value)
	case v.Fault == wave.Abort && v.AssertAt == nil && v.VendorFault == "":
		return "the code called abort() or __builtin_trap()"
	case v.Fault == wave.MathError:
		for _, e := range mathErrors {
			if q.mathError == e.reason {
				return fmt.Sprintf("%s (%s)", v.Arithmetic, e.words)
			} else if q.mathError == 0 && v.Wave.Reasons().Has(e.reason) {
				return e.words
			}
		}
	}
	return ""
}
