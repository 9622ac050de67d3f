package gpulog

import (
	"slices"
	"strings"

	"gpudbg/wave"
)

// BadAccess is what NVIDIA's compute-sanitizer says of one instruction's invalid accesses.
type BadAccess struct {
	// Space is global, shared or local, and Kind is read, write or atomic.
	Space Text `json:"space"`
	Kind  Text `json:"kind"`
	Size  int  `json:"size"`
	// Function holds the instruction, and may be one that the kernel called.
	Function Text               `json:"function"`
	File     Text               `json:"file"`
	Line     wave.Optional[int] `json:"line"`
	// Address (within Space), Block and Thread are those of the first report; Reports counts them all.
	Address wave.Optional[wave.Address] `json:"address"`
	Block   wave.Optional[wave.Dim3]    `json:"block"`
	Thread  wave.Optional[wave.Dim3]    `json:"thread"`
	Reports int                         `json:"reports"`

	// site is the text that tells one instruction's reports from another's.
	site Text
}

// sanitizerReport is a report whose lines are still coming.
type sanitizerReport struct {
	// heading waits for the line with its place, which says whether it is a repeat.
	heading *Message
	// message takes the details, and is nil in a repeat.
	message *Message
}

const (
	sanitizerAnchor = "==== Invalid __"
	sanitizerMark   = "========="
	// sanitizerGap allows for the program's own output between a report's lines.
	sanitizerGap = 2
)

var (
	sanitizerHeading = &pattern{source: `==== Invalid __(global|shared|local)__ (read|write|atomic) of size (\d+)`}
	sanitizerThread  = &pattern{source: `^by thread \(([\d,]+)\) in block \(([\d,]+)\)`}
	sanitizerAddress = &pattern{source: `^(?:Address|Access at|Access to) (0x[0-9a-f]+) is (.+)`}
	// Newer releases print "FUNCTION+0x10 in FILE:LINE". Older ones print "0x10 in FILE:LINE:FUNCTION",
	// or for a caller the offset in brackets after it.
	functionFirst = &pattern{source: `^(.+)\+0x[0-9a-f]+(?: in (.+):(\d+))?$`}
	// With only line tables there may be no offset.
	functionAlone = &pattern{source: `^(\D.*) in (.+):(\d+)$`}
	functionLast  = &pattern{source: `^(?:0x[0-9a-f]+ in )?(?:([^<(]+?):(\d+):)?(.+?)(?: \[0x[0-9a-f]+\]| \([^)].* : 0x[0-9a-f]+\))?$`}
)

// readSanitizer reads the reports of compute-sanitizer's memcheck, and of cuda-memcheck before it.
func (s *scanner) readSanitizer(l line, from *stream) bool {
	if !strings.Contains(l.text, sanitizerMark) {
		return false
	}
	if match := sanitizerHeading.find(l.text); match != nil {
		access := &BadAccess{Space: keep(match[1]), Kind: keep(match[2]), Size: decimal(match[3]).Value, Reports: 1, site: keep(match[0])}
		s.stream(l).report = sanitizerReport{heading: &Message{
			Fault: wave.MemoryViolation, Origin: l.Origin, Vendor: nvidia, Access: access, parts: partException, lastLine: l.Line}}
		s.attend(sanitizerGap)
		return true
	}
	if from == nil {
		return false
	}
	_, text, _ := strings.Cut(l.text, sanitizerMark)
	text = strings.TrimSpace(text)
	report := from.report
	from.report = sanitizerReport{}
	if place, ok := strings.CutPrefix(text, "at "); ok && report.heading != nil {
		from.report.message = s.placeReport(report.heading, place, from)
	} else if report.message != nil && report.message.readSanitizerDetail(text) {
		from.report = report
	} else {
		return false
	}
	s.attend(sanitizerGap)
	return true
}

// placeReport starts a message, or counts a repeat of one and returns nil.
func (s *scanner) placeReport(m *Message, place string, from *stream) *Message {
	a := m.Access
	a.site += keep(place)
	if at := slices.IndexFunc(from.recent, func(m *Message) bool { return m.Access != nil && m.Access.site == a.site }); at >= 0 {
		first := from.recent[at]
		first.Access.Reports++
		first.lastLine = m.lastLine
		return nil
	}
	a.Function, a.File, a.Line = sanitizerFrame(place)
	m.Kernel = a.Function
	s.start(m, from)
	return m
}

func (m *Message) readSanitizerDetail(text string) bool {
	a := m.Access
	if match := sanitizerThread.find(text); match != nil {
		a.Thread, a.Block = dim3(match[1]), dim3(match[2])
	} else if match := sanitizerAddress.find(text); match != nil {
		a.Address, m.Reason = address(match[1]), keep(match[2])
		// An offset into shared or local memory would pass for a null pointer.
		if a.Space == "global" {
			m.Address = a.Address
		}
		if m.Reason == "misaligned" {
			m.Fault = wave.MisalignedAddress
		}
	} else if strings.HasPrefix(text, "and is ") {
		m.Reason = keep(string(m.Reason) + " " + text)
	} else if caller, ok := strings.CutPrefix(text, "Device Frame:"); ok {
		m.Kernel, _, _ = sanitizerFrame(strings.TrimSpace(caller))
	} else {
		return false
	}
	return true
}

func sanitizerFrame(text string) (function, file Text, line wave.Optional[int]) {
	for _, form := range []*pattern{functionFirst, functionAlone} {
		if match := form.find(text); match != nil {
			return keep(match[1]), keep(match[2]), decimal(match[3])
		}
	}
	if match := functionLast.find(text); match != nil {
		return keep(match[3]), keep(match[1]), decimal(match[2])
	}
	return function, file, line
}
