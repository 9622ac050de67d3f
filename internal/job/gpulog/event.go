package gpulog

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"gpudbg/internal/job/answer"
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
	// SXid is the kind of all numbered errors of NVIDIA's switches.
	SXid EventKind = "sxid"
	// ShaderError is an interrupt that a wave raised.
	ShaderError EventKind = "shader_error"
	// DeviceLost is a GPU that has left the bus.
	DeviceLost EventKind = "device_lost"
	// Recovered is a reset that succeeded.
	Recovered EventKind = "reset_succeeded"
	// resetRequired is what every call gets once NVIDIA's driver has given a GPU up. It names none.
	resetRequired EventKind = "reset_required"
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
	// Action is what the event calls for. A later reboot or reset in the log leaves only the job to restart.
	Action answer.Action `json:"action"`
	Origin
	Device  Text                        `json:"device"`
	Xid     wave.Optional[int]          `json:"xid"`
	Process Text                        `json:"process"`
	Address wave.Optional[wave.Address] `json:"address"`
	Access  Text                        `json:"access"`
	// Unit is the ring, link or block of the device.
	Unit  Text `json:"unit"`
	Count int  `json:"count"`
	// Text is the first of its lines.
	Text Text `json:"text"`

	// hasCause is true if the line itself puts the event down to an earlier error.
	hasCause bool
	// recovered is true if the line says that the device is well again.
	recovered bool
	// words are the driver's own for an Xid or SXid.
	words Text
	// detail is true if the line only follows another that says more, which a cut log may lack.
	detail bool
	// mended is true once a later line has said so.
	mended bool
}

// EndedWork reports whether an aftermath shows that work was lost, even if the log lacks the error before it.
func (e *Event) EndedWork() bool { return e.Action != "" || e.hasCause }

type eventID struct {
	deviceID
	kind     EventKind
	xid, pid wave.Optional[int]
	address  wave.Optional[wave.Address]
	// variant tells apart what one kind or number can stand for.
	variant string
}

type eventForm struct {
	Event
	pattern *pattern
	anchors []string
	// refine, if set, reads the rest of the line.
	refine func(match []string, text string, e *Event)
}

func event(kind EventKind, blame Blame, action answer.Action, meaning, source string, anchors ...string) eventForm {
	return eventForm{Event: Event{Kind: kind, Blame: blame, Action: action, Meaning: meaning}, pattern: &pattern{source: source}, anchors: anchors}
}

func (f eventForm) refined(refine func(match []string, text string, e *Event)) eventForm {
	f.refine = refine
	return f
}

var eventForms = sync.OnceValue(func() []eventForm { return slices.Concat(nvidiaEvents(), amdgpuEvents()) })

// EventAction returns what an event calls for, when only its kind and number are known.
func EventAction(kind EventKind, xid int) answer.Action {
	if known := catalogued(xid); kind == Xid && known != nil {
		return known.action
	}
	for _, form := range eventForms() {
		if form.Kind == kind {
			return form.Action
		}
	}
	return ""
}

// bootAnchors are in the kernel's first line, and in the journal's mark between two boots.
var bootAnchors = []string{"Linux version ", "-- Reboot --", "-- Boot "}

var bootLine = &pattern{source: `^(?:Linux version \d.* \(|-- Reboot --|-- Boot \w{32} --)`}

func (s *scanner) readEvent(l line) bool {
	if containsAny(l.text, bootAnchors) && bootLine.find(l.text) != nil {
		s.mend(l.Origin, func(*Event) bool { return true })
		return true
	}
	if strings.Contains(l.text, nvidiaDeviceAnchor) {
		s.namedDevice = line{Origin: l.Origin, text: nvidiaDevice.group(l.text)}
	}
	for i := range eventForms() {
		form := &eventForms()[i]
		if !l.has(form.anchors) {
			continue
		}
		if match := form.pattern.find(l.text); match != nil {
			s.startEvent(form, match, l)
			return true
		}
	}
	return false
}

func (s *scanner) startEvent(form *eventForm, match []string, l line) {
	event := form.Event
	event.Fault, event.Origin, event.Count, event.Text = wave.UnknownFault, l.Origin, 1, keep(l.text)
	event.Device = keep(strings.ToLower(cmp.Or(pciAddress.group(l.text), nvidiaDevice.group(l.text))))
	if named := s.namedDevice; event.Device == "" && event.Kind == DeviceLost && l.Line-named.Line <= 2*maxWraps {
		event.Device = keep(strings.ToLower(named.text))
		event.absorb(named.Origin)
	}
	if form.refine != nil {
		form.refine(match, l.text, &event)
	} else if len(match) > 1 {
		event.Unit = keep(match[1])
	}
	if event.Blame == BlameHardware {
		event.Fault = wave.HardwareError
	}
	if event.recovered || event.Kind == Recovered && event.Unit == "" {
		s.mend(l.Origin, func(e *Event) bool {
			return e.Device == event.Device && (event.Kind == Recovered || e.Xid == event.Xid)
		})
	}
	if event.Kind == RingTimeout {
		s.timeout = &event
		s.attend(1)
	} else {
		s.addEvent(&event)
	}
}

// mend notes that a reboot or reset has done what earlier events called for. A machine must not be drained for it again.
func (s *scanner) mend(at Origin, concerned func(*Event) bool) {
	s.draining = slices.DeleteFunc(s.draining, func(e *Event) bool {
		newestFirst := e.Time.Known && at.Time.Known && at.Time.Value.Before(e.Time.Value)
		if newestFirst || differ(e.Host, at.Host) || !concerned(e) {
			return false
		}
		e.Action, e.mended = answer.RestartJob, true
		return true
	})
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
	case series.first == nil, series.first.mended:
		return false
	case last.Time.Known && event.Time.Known:
		return event.Time.Value.Sub(last.Time.Value).Abs() <= gap
	case last.Uptime.Known && event.Uptime.Known:
		return math.Abs(event.Uptime.Value-last.Uptime.Value) <= gap.Seconds()
	}
	return true
}

// mostDraining bounds the work of each reboot in a log.
const mostDraining = 1024

// withoutRetoldLosses drops the lines that follow Xid 79 and say the same, some without the GPU's address.
func withoutRetoldLosses(events []*Event) []*Event {
	lost := map[deviceID]bool{}
	return slices.DeleteFunc(events, func(e *Event) bool {
		id := deviceID{e.Host, Text(strings.TrimSuffix(string(e.Device), ".0"))}
		retold := e.Kind == DeviceLost && lost[id]
		if e.Meaning == offTheBus && e.Device != "" {
			lost[id], lost[deviceID{e.Host, ""}] = lost[id] || e.Kind == Xid, true
		}
		return retold
	})
}

// withoutDetails drops the lines that follow an error which is in the log too.
func withoutDetails(events []*Event) []*Event {
	id := func(e *Event) eventID { return eventID{deviceID: deviceID{e.Host, e.Device}, kind: e.Kind, xid: e.Xid} }
	told, needsReset := map[eventID]bool{}, map[Text]bool{}
	for _, e := range events {
		if !e.detail {
			told[id(e)], needsReset[e.Host] = true, needsReset[e.Host] || e.Action.Drains() || e.mended
		}
	}
	return slices.DeleteFunc(events, func(e *Event) bool {
		return e.detail && told[id(e)] || e.Kind == resetRequired && needsReset[e.Host]
	})
}

func (s *scanner) addEvent(event *Event) {
	id := eventID{deviceID{event.Host, event.Device}, event.Kind, event.Xid, event.PID, event.Address, ""}
	if event.Kind == ShaderError || event.Kind == SXid || event.Xid.Value == recoveryXid || event.Xid.Known && event.Unit != "" {
		id.variant = event.Meaning
	}
	if series := s.events[id]; series.continuedBy(event) {
		if event.detail && !series.first.detail {
			return
		}
		first := series.first
		s.events[id] = eventSeries{first, event.Origin}
		first.Count++
		if !isSpecific(first.Fault) && isSpecific(event.Fault) {
			first.Fault, first.Meaning = event.Fault, event.Meaning
		}
	} else if s.admit(len(s.log.Events), string(event.Kind)+event.Xid.String()+string(event.Host+event.Device)) {
		s.events[id] = eventSeries{event, event.Origin}
		if s.log.Events = append(s.log.Events, event); event.Action.Drains() {
			s.draining = append(s.draining[max(len(s.draining)-mostDraining, 0):], event)
		}
	}
}
