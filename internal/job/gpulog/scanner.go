package gpulog

import (
	"bytes"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"time"

	"gpudbg/wave"
)

const (
	// listLimit bounds each list of a Log. As many items again are kept if each is of a new kind.
	listLimit = 10000
	// noticesPerItem makes the list of notices longer, as each rank of a large job may give several.
	noticesPerItem = 4
	// maxStreams bounds the processes and devices whose unfinished messages are remembered.
	maxStreams = 1 << 14
)

// streamID tells apart the processes that write to one log.
type streamID struct {
	host, label          Text
	rank, localRank, pid wave.Optional[int]
}

// stream is what one process has begun to say.
type stream struct {
	recent  []*Message
	wrapped wrappedLine
	listing listing
	report  sanitizerReport
	block   block
	// traceback is open, and exception is the last one that no rule knew.
	traceback *traceback
	exception *Message
}

// line is a line of a log. text is raw less its prefixes.
type line struct {
	Origin
	text, raw string
	// anchored is false for a line that is read only because it follows another.
	anchored bool
}

// has reports whether the line's text has one of these anchors. Without a long one, only the short are left to try.
func (l *line) has(anchors []string) bool {
	return slices.ContainsFunc(anchors, func(anchor string) bool {
		return (l.anchored || len(anchor) < anchorSize) && strings.Contains(l.text, anchor)
	})
}

// scanner turns lines into a Log.
type scanner struct {
	log     *Log
	options Options
	streams map[streamID]*stream
	// attention counts the lines still wanted although they have no anchor.
	attention      int
	openFaults     map[deviceID]*PageFault
	lastDriverLine driverLine
	events         map[eventID]eventSeries
	// broken wrote the last line that ended too early. If a terminal broke it, the rest has no prefix.
	broken *stream
	// timeout is a ring's, whose process the next line may name.
	timeout   *Event
	waves     map[waveID]*WaveGroup
	sites     map[wave.Address]Site
	labels    labels
	lateKinds map[string]bool
	// namedDevice has the address from the first of NVIDIA's lines about a lost GPU.
	namedDevice line
	// draining are the events whose machine still needs a reset or reboot.
	draining []*Event
	// hints, said and lastOfKind serve the producers' rules.
	hints      map[wave.Fault][]Fact
	said       map[saying]*Message
	lastOfKind map[wave.Fault]*Message
	// latest is the last traceback to begin, and unproven the last exception that may have been handled.
	latest   *traceback
	unproven *Message
	// thrown holds the errors seen, and whether one came with the job's rank.
	thrown map[thrownID]bool
	// callStacks has each writer's last, by a launcher's prefix alone.
	callStacks map[streamID]*callStack
}

func newScanner(options Options) *scanner {
	return &scanner{
		log:        &Log{Runtime: []*Message{}, Driver: []*PageFault{}, Events: []*Event{}, Waves: []*WaveGroup{}, Notices: []*Message{}, Warnings: []string{}},
		options:    options,
		streams:    map[streamID]*stream{},
		openFaults: map[deviceID]*PageFault{},
		events:     map[eventID]eventSeries{},
		waves:      map[waveID]*WaveGroup{},
		sites:      map[wave.Address]Site{},
		lateKinds:  map[string]bool{},
		attention:  firstLines,
		hints:      map[wave.Fault][]Fact{},
		said:       map[saying]*Message{},
		lastOfKind: map[wave.Fault]*Message{},
		thrown:     map[thrownID]bool{},
		callStacks: map[streamID]*callStack{},
	}
}

func (s *scanner) attentive() bool { return s.attention > 0 }

// attend asks for the next lines: as many as given from each process known to be writing.
func (s *scanner) attend(lines int) {
	s.attention = max(s.attention, lines*min(max(len(s.streams), 2), 512))
}

func (s *scanner) line(number int64, raw []byte) {
	s.attention = max(s.attention-1, 0)
	origin := Origin{Line: number}
	raw = bytes.TrimPrefix(raw, []byte("\uFEFF"))
	if text, ok := unwrapJSON(raw, &origin); ok {
		for part := range bytes.Lines(withoutNoise([]byte(text))) {
			s.plainLine(origin, part)
		}
		return
	}
	s.plainLine(origin, raw)
}

// plainLine reads a line that progress bars may have redrawn many times. A
// launcher's prefix stands only before the first drawing.
func (s *scanner) plainLine(origin Origin, raw []byte) {
	first := true
	for part := range bytes.SplitSeq(bytes.TrimRight(raw, "\r\n"), []byte{'\r'}) {
		anchored := anchors().find(part) >= 0
		if !first && !anchored {
			continue
		}
		l := line{Origin: origin, raw: shortened(part), anchored: anchored}
		l.text = stripAllPrefixes(l.raw, &l.Origin, s.options)
		readMarks(&l)
		s.labels.note(l)
		s.read(l)
		if first {
			origin, first = l.Origin, false
		}
	}
}

// shortened keeps the start of a very long line and what lies around its first anchor.
func shortened(raw []byte) string {
	const context = 512
	if len(raw) <= maxLine {
		return string(raw)
	}
	hit := anchors().find(raw)
	if hit < 2*context {
		return string(raw[:maxLine])
	}
	return string(raw[:context]) + " " + string(raw[hit-context:min(hit+maxLine, len(raw))])
}

func (s *scanner) read(l line) {
	if l.text == "" || s.settleTimeout(l) || s.readPageFault(l) || s.readEvent(l) {
		return
	}
	ended, inside := s.followTraceback(&l)
	from := s.streams[l.streamID()]
	if inside || s.readCallStack(l, from) || s.readWave(l, from) || s.readSanitizer(l, from) || s.readBlock(l, from) {
		return
	}
	message := s.readRule(l, s.readMessage(l))
	switch {
	case ended != nil:
		s.raised(ended, l, message)
	case message == nil && s.broken != nil && l.Line == s.broken.wrapped.line+1 && l.streamID() == streamID{}:
		s.readContinuation(l, s.broken)
	case message == nil && from != nil:
		s.readContinuation(l, from)
	case message != nil && message.IsExit():
		s.proveException(message)
	}
}

func (o *Origin) streamID() streamID {
	return streamID{o.Host, o.Label, o.Rank, o.LocalRank, o.PID}
}

// SameWriter reports whether nothing in the two lines' prefixes tells their processes apart.
func (o *Origin) SameWriter(other *Origin) bool {
	return !differ(o.Rank, other.Rank) && !differ(o.LocalRank, other.LocalRank) && !differ(o.PID, other.PID) &&
		!differ(o.Host, other.Host) && !differ(o.Label, other.Label)
}

// differ reports whether both values are given and are not the same.
func differ[T comparable](a, b T) bool {
	var unset T
	return a != unset && b != unset && a != b
}

func (s *scanner) stream(l line) *stream {
	id := l.streamID()
	if s.streams[id] == nil {
		if len(s.streams) == maxStreams {
			clear(s.streams)
		}
		s.streams[id] = &stream{}
	}
	return s.streams[id]
}

// admit reports whether a list of that length takes another item of that kind.
func (s *scanner) admit(length int, kind string) bool {
	if length < listLimit {
		return true
	}
	if length < 2*listLimit && !s.lateKinds[kind] {
		s.lateKinds[kind] = true
		return true
	}
	s.log.Omitted++
	return false
}

func (s *scanner) finish() {
	s.settleTimeout(line{})
	s.log.Runtime, s.log.Notices = s.finishRules(withoutStrayDispatches(s.log.Runtime)), s.finishRules(s.log.Notices)
	s.log.Events = withoutDetails(withoutRetoldLosses(s.log.Events))
	var origins []*Origin
	for _, message := range slices.Concat(s.log.Runtime, s.log.Notices) {
		origins = append(origins, &message.Origin)
	}
	for _, fault := range s.log.Driver {
		fault.decodeStatus()
		fault.Meaning, origins = fault.meaning(), append(origins, &fault.Origin)
	}
	for _, event := range s.log.Events {
		origins = append(origins, &event.Origin)
	}
	for _, group := range s.log.Waves {
		group.Site, origins = s.sites[group.PC], append(origins, &group.Origin)
	}
	s.settleLabels(origins)
	s.placeByLaunchers()
	s.promoteProgress()
	for _, message := range slices.Concat(s.log.Runtime, s.log.Notices) {
		fill(&message.Fault, wave.UnknownFault)
		fill(&message.Summary, message.summary())
		fill(&message.Meaning, message.meaning())
		fill(&message.Action, message.action())
	}
}

// unwrapJSON reads a record of Docker's log files, of journalctl -o json, or of a log shipper.
func unwrapJSON(raw []byte, origin *Origin) (string, bool) {
	if !bytes.HasPrefix(raw, []byte("{")) {
		return "", false
	}
	var record struct {
		Log, Message, Msg, Data, Time, Timestamp, Host string
		JournalHost                                    string `json:"_HOSTNAME"`
		JournalPID                                     string `json:"_PID"`
		JournalTime                                    string `json:"__REALTIME_TIMESTAMP"`
	}
	// A field of another type is an error, but the others are still read.
	_ = json.Unmarshal(raw, &record)
	text := record.Log + record.Message + record.Msg + record.Data
	if strings.TrimSpace(text) == "" {
		return "", false
	}
	origin.Host, origin.PID = keep(record.JournalHost), decimal(record.JournalPID)
	fill(&origin.Host, keep(record.Host))
	if micros, err := strconv.ParseInt(record.JournalTime, 10, 64); err == nil {
		origin.Time = plausible(time.UnixMicro(micros))
	}
	for _, stamp := range []string{record.Time, record.Timestamp} {
		if at, err := time.Parse(time.RFC3339Nano, stamp); err == nil {
			origin.Time = plausible(at)
		}
	}
	return text, true
}
