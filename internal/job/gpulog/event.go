package gpulog

import (
	"math"
	"sync"
	"time"

	"gpudbg/wave"
)

// EventKind names a driver error other than an amdgpu page fault.
type EventKind string

const (
	// Xid is the kind of all of NVIDIA's numbered errors.
	Xid EventKind = "xid"
	// ResetFailed leaves the GPU unusable, whether it, its firmware or the driver is at fault.
	ResetFailed EventKind = "reset_failed"
	// Reset ends every process on the GPU.
	Reset EventKind = "gpu_reset"
	// RingTimeout names the process whose work was late, which need not be the one that stopped the GPU.
	RingTimeout EventKind = "ring_timeout"
)

// Blame says whose problem an event usually is.
type Blame string

// The parties to blame.
const (
	BlameProgram  Blame = "program"
	BlameHardware Blame = "hardware"
	// BlameAftermath is what the driver does about an earlier error.
	BlameAftermath Blame = "aftermath"
	BlameUnknown   Blame = "unknown"
)

// Event is a driver error, with its repeats for one GPU and process until an hour passes without one.
type Event struct {
	Kind    EventKind `json:"event"`
	Meaning string    `json:"meaning"`
	Blame   Blame     `json:"blame"`
	// Fault is the kind of GPU error that the event reports, or UnknownFault.
	Fault wave.Fault `json:"fault"`
	Origin
	Device  Text                        `json:"device"`
	Xid     wave.Optional[int]          `json:"xid"`
	Process Text                        `json:"process"`
	Address wave.Optional[wave.Address] `json:"address"`
	Access  Text                        `json:"access"`
	Count   int                         `json:"count"`
	// Text is the first of its lines.
	Text Text `json:"text"`

	// hasCause is true if the line itself puts the event down to an earlier error.
	hasCause bool
}

// EndedWork reports whether an aftermath shows that work was lost, even if the log lacks the error before it.
func (e *Event) EndedWork() bool { return e.Kind == Reset || e.hasCause }

type eventID struct {
	deviceID
	kind     EventKind
	xid, pid wave.Optional[int]
	address  wave.Optional[wave.Address]
}

type eventForm struct {
	kind    EventKind
	blame   Blame
	meaning string
	pattern *pattern
	anchors []string
}

var eventForms = sync.OnceValue(func() []eventForm {
	form := func(kind EventKind, blame Blame, meaning, source string, anchors ...string) eventForm {
		return eventForm{kind, blame, meaning, &pattern{source: source}, anchors}
	}
	return []eventForm{
		form(Xid, BlameUnknown, "", `NVRM: Xid \((?:PCI:)?([0-9a-fA-F:.]+)[^)]*\): (\d+),(.*)`, "NVRM: Xid"),
		form("mes_timeout", BlameUnknown, "The GPU's scheduler firmware (MES) stopped answering the driver.",
			`MES(?:\(\d+\))? failed to respon`, "o respond to msg", "o response msg"),
		form("illegal_opcode", BlameUnknown, "The command processor met a packet that it does not know.",
			`Illegal opcode in command stream`, "opcode in command stream"),
		form("illegal_register", BlameUnknown, "A command packet touched a register that it may not.",
			`Illegal register access in command stream`, "llegal register access"),
		form(RingTimeout, BlameUnknown, "Work on one of the driver's own rings did not finish in time.",
			`ring \S+ timeout, (?:signaled|last signaled|but soft)`, " signaled seq=", "but soft recovered"),
		form("preemption_timeout", BlameUnknown, "A compute queue could not be stopped: a wave is stuck, or the GPU is.",
			`qcm fence wait loop timeout|[Qq]ueue preemption (?:failed|time ?out)`, "qcm fence wait", "ueue preemption "),
		form("evict_failed", BlameAftermath, "The driver could not take a process's queues off the GPU.",
			`Failed to evict (?:process )?queue`, "o evict process queues", "o evict queue"),
		form("shader_error", BlameUnknown, "A wave raised an error interrupt: a bad address or instruction, or more rarely corrupt data.",
			`sq_intr: error`, "sq_intr: error"),
		form(Reset, BlameAftermath, "The driver reset the GPU, which ends every process that uses it.",
			`GPU reset begin`, "PU reset begin"),
		form(ResetFailed, BlameUnknown, "The GPU did not come back from a reset.",
			`GPU reset\(\d+\) failed|GPU Recovery Failed|ASIC reset failed`, "PU reset(", "PU Recovery Failed", "ASIC reset failed"),
		form("vram_lost", BlameAftermath, "The reset wiped the GPU's memory.", `VRAM is lost due to GPU reset`, "VRAM is lost"),
		form("uncorrectable_error", BlameHardware, "The GPU found a hardware error that it could not correct.",
			`(?:\b[1-9]\d* (?:new )?uncorrectable hardware errors|uncorrectable hardware error ?\(|[Uu]ncorrectable error detected in UMC)`,
			"ncorrectable hardware error", "ncorrectable error detected in "),
		form("poison_consumed", BlameHardware, "The GPU read memory that an uncorrectable error had spoilt.",
			`[Pp]oison is consumed|RAS poison consumption`, "oison is consumed", "oison consumption"),
		form("device_lost", BlameHardware, "The GPU no longer answers on the PCIe bus.",
			`amdgpu.*device lost from bus|NVRM: GPU .*fallen off the bus`, "lost from bus", "llen off the bus"),
		form("iommu_fault", BlameUnknown, "The host's IOMMU refused an access by the GPU: look at the iommu=pt and ACS settings.",
			`amdgpu .*IO_PAGE_FAULT`, "IO_PAGE_FAULT"),
	}
})

func (s *scanner) readEvent(l line) bool {
	for _, form := range eventForms() {
		if !containsAny(l.text, form.anchors) {
			continue
		}
		match := form.pattern.find(l.text)
		if match == nil {
			continue
		}
		event := &Event{Kind: form.kind, Meaning: form.meaning, Blame: form.blame, Fault: wave.UnknownFault,
			Origin: l.Origin, Device: keep(pciAddress.group(l.text)), Count: 1, Text: keep(l.text)}
		if form.kind == Xid {
			readXid(match, event)
		}
		if event.Blame == BlameHardware {
			event.Fault = wave.HardwareError
		}
		if form.kind == RingTimeout {
			s.timeout = event
			s.attend(1)
		} else {
			s.addEvent(event)
		}
		return true
	}
	return false
}

// settleTimeout lists the ring's timeout that waits for the next line, and reports whether that named its process.
func (s *scanner) settleTimeout(next line) (named bool) {
	event := s.timeout
	if event == nil {
		return false
	}
	s.timeout = nil
	match := timeoutProcess.find(next.text)
	named = match != nil && next.Line == event.Line+1 && next.Host == event.Host && !differ(keep(pciAddress.group(next.text)), event.Device)
	if named && match[2] != "0" {
		event.Process, event.PID = keep(match[1]), decimal(match[2])
	}
	s.addEvent(event)
	return named
}

var timeoutProcess = &pattern{source: `Process (?:information: process )?(.*?) ?pid (\d+) thread`}

// eventSeries is an event and the latest of its repeats.
type eventSeries struct {
	first *Event
	last  Origin
}

// continuedBy keeps today's error from being counted as a repeat of last month's.
func (series eventSeries) continuedBy(event *Event) bool {
	const gap = time.Hour
	switch last := series.last; {
	case series.first == nil:
		return false
	case last.Time.Known && event.Time.Known:
		return event.Time.Value.Sub(last.Time.Value).Abs() <= gap
	case last.Uptime.Known && event.Uptime.Known:
		return math.Abs(event.Uptime.Value-last.Uptime.Value) <= gap.Seconds()
	}
	return true
}

func (s *scanner) addEvent(event *Event) {
	id := eventID{deviceID{event.Host, event.Device}, event.Kind, event.Xid, event.PID, event.Address}
	if series := s.events[id]; series.continuedBy(event) {
		first := series.first
		s.events[id] = eventSeries{first, event.Origin}
		first.Count++
		if !isSpecific(first.Fault) && isSpecific(event.Fault) {
			first.Fault, first.Meaning = event.Fault, event.Meaning
		}
	} else if s.admit(len(s.log.Events), string(event.Kind)+event.Xid.String()+string(event.Host+event.Device)) {
		s.events[id] = eventSeries{event, event.Origin}
		s.log.Events = append(s.log.Events, event)
	}
}
