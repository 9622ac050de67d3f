package gpulog

import (
	"cmp"
	"slices"
	"strings"
	"sync"

	"gpudbg/wave"
)

// part is a kind of line within a message. One failure makes several layers
// speak in turn: the device's printf, ROCr, HIP, the dump writer, the framework.
type part uint32

const (
	partAssertion part = 1 << iota
	partQueueError
	partKernel
	partQueue
	partGrid
	partSegments
	partObjects
	partIndexes
	partAgentEvent
	partAgentNode
	partAgentAddress
	partHIPFault
	partFault
	partCallback
	partException
	partDevice
	partPC
	partFrame
	partDumpFile
	partDumpError
	partDumpFallback
	partAPIError
	partAssertionText
	partAssertionPlace
	partAssertionKernel
	partTimeout
	partStuck
	partRule

	dispatchParts = partKernel | partQueue | partGrid | partSegments | partObjects | partIndexes
	// openingParts come before closingParts, so after those they begin another message.
	openingParts = partAssertion | dispatchParts
	closingParts = partHIPFault | partFault | partCallback | partAPIError | partException
	// repeatingParts are printed again and again for one failure.
	repeatingParts = partAssertion | partAPIError | partDumpError | partFrame | partTimeout |
		partAssertionText | partAssertionPlace | partAssertionKernel
)

const (
	// nearLines is how far apart a message's lines may be, for each process that writes to the log.
	nearLines = 300
	// recentMessages is how many of a stream's messages can still gain a line.
	recentMessages = 64
	maxWraps       = 3
)

// messageForm is one line that a runtime prints.
type messageForm struct {
	part    part
	anchors []string
	pattern *pattern
	// unless matches harmless lines that pattern matches too.
	unless *pattern
	// read fills in m, and returns false if the line ends too early, as one wrapped in a paste does.
	read func(match []string, m *Message) (whole bool)
	// needs is the part that the line must follow; without it the line is ignored.
	needs part
	// follows is how many lines without an anchor may come next.
	follows int
}

var messageForms = sync.OnceValue(func() []*messageForm { return slices.Concat(rocmForms(), dumpForms(), cudaForms()) })

func containsAny(text string, anchors []string) bool {
	return slices.ContainsFunc(anchors, func(anchor string) bool { return strings.Contains(text, anchor) })
}

// wrappedLine is a line whose end may yet come.
type wrappedLine struct {
	form        *messageForm
	message     *Message
	first, text string
	wraps       int
	line        int64
}

// readMessage tries every form, as writers that share a file can share a line too.
func (s *scanner) readMessage(l line) (found *Message) {
	for _, form := range messageForms() {
		if form.anchors != nil && !l.has(form.anchors) {
			continue
		}
		for _, text := range splitRepeats(l.text, form) {
			found = cmp.Or(s.readForm(form, line{l.Origin, text, l.raw, l.anchored}), found)
		}
	}
	return found
}

// splitRepeats cuts a line that holds several fault messages, as pasting without newlines gives.
func splitRepeats(text string, form *messageForm) []string {
	if form.part != partFault {
		return []string{text}
	}
	var pieces []string
	const lead = len("Memory access")
	for {
		_, rest, _ := strings.Cut(text, form.anchors[0])
		next := strings.Index(rest, form.anchors[0])
		if next < lead {
			return append(pieces, text)
		}
		cut := len(text) - len(rest) + next - lead
		pieces, text = append(pieces, text[:cut]), text[cut:]
	}
}

func (s *scanner) readForm(form *messageForm, l line) *Message {
	match := form.pattern.find(l.text)
	if match == nil || form.unless != nil && form.unless.find(l.text) != nil {
		return nil
	}
	piece := &Message{Origin: l.Origin, Count: 1, parts: form.part, lastLine: l.Line}
	readHIPPrefix(l.text, &piece.Origin)
	whole := form.read(match, piece)
	from, plain := s.stream(l), piece.Origin
	readLibraryPrefix(l.text, &piece.Origin)
	message := s.ownerOf(piece, form, from)
	rethrown := s.noteThrown(piece, l)
	switch {
	case message != nil:
		if !message.Echo() {
			piece.Origin = plain
		}
		message.absorb(piece)
	case rethrown:
		return piece
	case form.needs != 0:
		return nil
	default:
		message = piece
		s.start(message, from)
	}
	from.wrapped = wrappedLine{}
	if !whole {
		from.wrapped = wrappedLine{form: form, message: message, first: l.text, text: l.text, line: l.Line}
		s.broken = from
		s.attend(maxWraps)
	}
	s.attend(form.follows)
	return message
}

// start lists a new message, and keeps it open for its further lines.
func (s *scanner) start(message *Message, from *stream) {
	from.recent = append(from.recent[max(len(from.recent)-recentMessages+1, 0):], message)
	switch {
	case !message.isNotice():
		if s.admit(len(s.log.Runtime), message.kind()) {
			s.log.Runtime = append(s.log.Runtime, message)
		}
	case s.admit(len(s.log.Notices)/noticesPerItem, message.kind()):
		s.log.Notices = append(s.log.Notices, message)
	}
}

// thrownID is a framework's error, and who wrote it as far as a launcher's prefix says.
type thrownID struct {
	writer     streamID
	fault      wave.Fault
	collective Text
	sequence   wave.Optional[int]
	// anyone marks the entry that stands for all writers of the fault.
	anyone bool
}

// noteThrown reports whether the line only repeats an error. A process that dies of
// one prints it again after "what():", without the rank that PyTorch put before it.
func (s *scanner) noteThrown(piece *Message, l line) (repeat bool) {
	if piece.parts&(partAPIError|partTimeout) == 0 {
		return false
	}
	id := thrownID{writer: l.streamID(), fault: piece.Fault, collective: piece.Collective, sequence: piece.Sequence}
	byAnyone := thrownID{fault: piece.Fault, anyone: true}
	// vLLM's engine quotes its worker's error.
	if s.thrown[byAnyone] && strings.Contains(l.text, engineQuote) {
		return true
	}
	id.writer.rank = l.task
	if ranked, seen := s.thrown[id]; seen {
		s.thrown[id] = ranked || l.ownRank
		// If no line so far had a rank, the watchdog's is all that tells the processes apart.
		firstWithRank := !ranked && piece.LocalRank != l.LocalRank
		return !l.ownRank && !firstWithRank && strings.Contains(l.text, "what():")
	}
	if len(s.thrown) >= maxStreams {
		clear(s.thrown)
	}
	s.thrown[id], s.thrown[byAnyone] = l.ownRank, true
	return false
}

func (m *Message) kind() string {
	kind := string(m.Fault) + " " + m.Rank.String() + " " + m.Node.String() + " " + string(m.Host+m.Kernel)
	if m.Assertion != nil {
		kind += string(m.Assertion.Expression)
	}
	return kind
}

// ownerOf returns the message that piece belongs to, or nil if it starts one.
func (s *scanner) ownerOf(piece *Message, form *messageForm, from *stream) *Message {
	var owner *Message
	rivals := false
	for _, m := range slices.Backward(from.recent) {
		near := piece.lastLine-m.lastLine <= int64(nearLines*len(s.streams))
		// The line that names a dump goes to stdout, whose buffer may be written much later.
		if !near && form.part != partDumpFile || form.needs != 0 && m.parts&form.needs == 0 || !m.accepts(piece) {
			continue
		}
		if piece.Address.Known && piece.Address == m.Address || piece.Queue.Known && piece.Queue == m.Queue {
			return m
		}
		if owner == nil {
			owner = m
		} else if near {
			rivals = true
		}
	}
	if rivals && form.part&(partAPIError|partQueueError) == 0 {
		owner.Interleaved = true
	}
	return owner
}

func (m *Message) accepts(piece *Message) bool {
	switch {
	case m.parts&piece.parts&^repeatingParts != 0,
		// Only an API's error repeats what a rule has read.
		m.parts&partRule != 0 && (piece.parts != partAPIError || m.isNotice()),
		piece.parts&openingParts != 0 && m.parts&closingParts != 0,
		(m.parts|piece.parts)&partStuck != 0,
		(piece.Fault == CollectiveTimeout) != (m.Fault == CollectiveTimeout), differ(m.Sequence, piece.Sequence),
		differ(m.Address, piece.Address), differ(m.Queue, piece.Queue), differ(m.Node, piece.Node),
		differ(m.PID, piece.PID), differ(m.Rank, piece.Rank), differ(m.LocalRank, piece.LocalRank):
		return false
	case m.Assertion != nil && piece.Assertion != nil && piece.parts == partAssertion:
		return m.Assertion.File == piece.Assertion.File && m.Assertion.Line == piece.Assertion.Line
	case piece.parts == partAPIError && m.Producer == "Julia":
		// Its kernels end with a trap, which the driver calls by several names.
		return true
	case piece.parts == partAPIError && m.Fault == wave.ApertureViolation:
		// HIP has one error for both kinds of bad address.
		return piece.Fault == wave.MemoryViolation || !isSpecific(piece.Fault)
	}
	return !isSpecific(m.Fault) || !isSpecific(piece.Fault) || m.Fault == piece.Fault
}

// withoutStrayDispatches gives each dispatch block that has no error line to the message about
// its queue. HIP prints a block for every stream on the queue, and to stdout, which may lag.
func withoutStrayDispatches(messages []*Message) []*Message {
	stray := func(m *Message) bool { return m.Queue.Known && m.parts&^dispatchParts == 0 }
	owners := map[wave.Address][]*Message{}
	for _, m := range messages {
		if m.Queue.Known && !stray(m) {
			owners[m.Queue.Value] = append(owners[m.Queue.Value], m)
		}
	}
	return slices.DeleteFunc(messages, func(m *Message) bool {
		if !stray(m) {
			return m.parts == partKernel
		}
		same := owners[m.Queue.Value]
		at := slices.IndexFunc(same, func(owner *Message) bool { return owner.SameWriter(&m.Origin) })
		if at < 0 {
			owners[m.Queue.Value] = append(same, m)
			return false
		}
		same[at].absorb(m)
		return true
	})
}

// readContinuation tries a line that is no message as the rest of the one before.
func (s *scanner) readContinuation(l line, from *stream) {
	w := &from.wrapped
	if w.form == nil {
		return
	}
	w.text += " " + l.text
	w.wraps++
	// The lines since the first are its rest, or else another writer's. A terminal also breaks within a word.
	if w.complete(w.text) || w.complete(w.first+" "+l.text) || w.complete(w.first+l.text) || w.wraps == maxWraps {
		*w = wrappedLine{}
	}
}

func (w *wrappedLine) complete(text string) bool {
	piece := &Message{}
	if match := w.form.pattern.find(text); match == nil || !w.form.read(match, piece) {
		return false
	}
	// These two may have been cut in the middle.
	w.message.Reason, w.message.Kernel = cmp.Or(piece.Reason, w.message.Reason), cmp.Or(piece.Kernel, w.message.Kernel)
	w.message.absorb(piece)
	return true
}
