package gpulog

import (
	"fmt"
	"strings"

	"gpudbg/internal/job/answer"
	"gpudbg/internal/job/producer"
	"gpudbg/wave"
)

// nullReach is how far from 0 an address is still most likely a null pointer plus an offset.
// Linux maps nothing below it by default.
const nullReach = 64 << 10

// NearNull reports whether an address is what following a null pointer gives.
func NearNull(addr wave.Optional[wave.Address]) bool { return addr.Known && addr.Value < nullReach }

const nullHint = " An address so near 0 is most often a null pointer."

func (m *Message) meaning() string {
	if m.parts == partStuck {
		return "PyTorch's watchdog was itself blocked, in a GPU call that did not return or by the GIL. This rank may be the cause or a victim."
	}
	if m.isNotice() {
		return ""
	}
	switch m.Fault {
	case wave.MemoryViolation:
		return m.memoryMeaning()
	case wave.ApertureViolation:
		return "A kernel used an address outside all that the GPU can map: a garbage pointer, or an index that overflowed."
	case wave.MisalignedAddress:
		return "A kernel used an address that is not a multiple of the access's size."
	case wave.IllegalInstruction:
		return "A kernel ran an instruction that this GPU does not have: code for another GPU, or a jump into data."
	case wave.StackOverflow:
		return "A kernel ran out of stack."
	case wave.Abort:
		if m.Assertion == nil && m.Vendor == amd {
			return "A kernel trapped: most often a failed assert or abort(). The runtime says the same for other traps and for math errors."
		}
		return "An assert failed in a kernel."
	case InvalidISA:
		return "The code does not suit this GPU: it was built for another, or needs more registers than there are."
	case Hang:
		return "The driver gave up on the GPU's work and reset it. Every process on that GPU is told so, not only the one that hung."
	case MemoryInUse:
		return "The driver refused to free memory that a queue still uses."
	case OutOfResources:
		return "A launch could not get its scratch memory or registers, most often because the GPU's memory is full."
	case wave.QueueError:
		return "The GPU rejected a packet, and the runtime closed the queue."
	case wave.HardwareError:
		return "The GPU had an uncorrectable hardware error. This is not the program's doing."
	case CollectiveTimeout:
		return "This rank gave up waiting for the others in a collective. The cause is usually on another rank."
	case wave.NoFault:
		return "A line about a GPU core dump, with no fault before it."
	}
	if m.Echo() {
		return "A kernel had failed before this call. The error does not say whether the program or the GPU is at fault; an Xid in the kernel's log may."
	}
	return "The GPU's work failed, but these lines do not say how."
}

// summary names a runtime's message.
func (m *Message) summary() string {
	title := FaultWords(m.Fault)
	switch {
	case m.Fault == wave.NoFault:
		title = "GPU core dump"
	case m.parts == partStuck:
		title = "PyTorch's watchdog got stuck"
	case m.Fault == wave.UnknownFault && m.words != "":
		title = "a kernel failed: " + m.words
	case m.Echo() && m.words != "":
		title = m.words
	}
	if m.Kernel != "" {
		title += " in " + brief(KernelName(m.Kernel))
	}
	if a := m.Assertion; a != nil && a.Placed() {
		title += fmt.Sprintf(" at %s:%d", a.File, a.Line)
	}
	if a := m.Access; a != nil && a.Line.Known {
		title += fmt.Sprintf(" at %s:%d", a.File, a.Line.Value)
	}
	return strings.ToUpper(title[:1]) + title[1:]
}

func (m *Message) action() answer.Action {
	if m.Hardware() {
		return answer.ResetGPU
	}
	return ActionFor(m.Fault)
}

// ActionFor returns what a fault calls for when nothing more is known of it.
func ActionFor(fault wave.Fault) answer.Action {
	switch fault {
	case wave.MemoryViolation, wave.ApertureViolation, wave.MisalignedAddress, wave.IllegalInstruction, wave.StackOverflow,
		wave.Abort, wave.Trap, wave.MathError, InvalidISA, OutOfResources, producer.OutOfMemory:
		return answer.FixProgram
	case Hang:
		return answer.RestartJob
	}
	return ""
}

func (m *Message) memoryMeaning() string {
	reason := strings.ToLower(string(m.Reason))
	text := "A kernel or copy touched memory that it may not."
	switch {
	case m.Hardware():
		return "The GPU read memory that had an uncorrectable ECC error. This is not the program's doing."
	case strings.Contains(reason, "not present"):
		text = "A kernel or copy touched a page that is not mapped on the GPU: out of bounds, freed, or host memory."
	case strings.Contains(reason, "read-only"):
		text = "A kernel or copy wrote to a page that it may not write. The driver says this of unmapped pages too."
	case strings.Contains(reason, "nx"):
		text = "A kernel jumped to memory that holds no code."
	}
	if NearNull(m.Address) {
		text += nullHint
	}
	return text
}

// Actor says in plain words which part of the GPU made the access.
func (f *PageFault) Actor() string {
	client := string(f.Client)
	switch {
	case !f.Decoded:
		return "the GPU"
	case client == "SQC (inst)":
		return "a kernel's instruction fetch"
	case client == "SQC (data)":
		return "a kernel's scalar access"
	case client == "TCP", f.legacy && strings.HasPrefix(client, "TC"):
		return "a kernel's vector access"
	case client == "CPC", client == "CPF", client == "CPG":
		return "the command processor"
	case strings.HasPrefix(client, "SDMA"):
		return "a copy engine"
	case client != "":
		return "the GPU's " + client + " unit"
	}
	return "the GPU"
}

func (f *PageFault) meaning() string {
	verb, page := "touched", "a page that it may not"
	switch f.Access {
	case "read":
		verb = "read"
	case "write":
		verb = "wrote to"
	case "execute":
		verb = "jumped to"
	}
	switch bits := f.PermissionFaults.Value; {
	case !f.Decoded:
	case bits&pageNotValid != 0:
		page = "a page that is not mapped"
	case bits&pageNotExecutable != 0:
		page = "a page that holds no code"
	case bits&pageNotWritable != 0:
		page = "a read-only page"
	case bits&pageNotReadable != 0:
		page = "an unreadable page"
	}
	actor := f.Actor()
	text := strings.ToUpper(actor[:1]) + actor[1:] + " " + verb + " " + page + "."
	switch {
	case f.Status == wave.Known(Status(0)):
		text += " The status register was already cleared, so the unit and the kind of access are unknown."
	case f.Status == wave.Known(^Status(0)):
		text += " The status register read as all ones: the GPU was not answering."
	case f.VMID == wave.Known(0):
		text += " The fault is in the driver's own address space (vmid 0), so suspect it or the firmware before the program."
	case actor == "the command processor":
		text += " It reads queues, packets and signals, so one of those may have been freed."
	}
	if NearNull(f.Address) {
		text += nullHint
	}
	return text
}
