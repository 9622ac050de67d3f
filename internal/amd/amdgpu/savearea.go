package amdgpu

import (
	"encoding/binary"
	"errors"

	"gpudbg/wave"
)

// maxControlStack is far above the 32 KiB that the largest GPU needs for one XCC.
const maxControlStack = 1 << 20

// The kinds of control stack word, tested in this order. Any other is a wave.
const (
	eventWord = 1 << 30
	stateWord = 1 << 31
	// stackPreamble is the bytes before the first word that counts.
	stackPreamble = 8
)

// SaveAreaHeader starts each XCC's save area. The driver writes the first four
// words at each suspend; the runtime wrote the rest when it made the queue.
type SaveAreaHeader struct {
	ControlStackOffset, ControlStackSize uint32
	// WaveStateEnd is an offset too: the records run downwards from it.
	WaveStateEnd, WaveStateSize uint32
	// DebugOffset leads past all XCCs' areas, to memory set aside for a debugger.
	DebugOffset, DebugSize uint32
	// ErrorReason is the address of the queue's exception bits.
	ErrorReason            wave.Address
	ErrorEventID, Reserved uint32
}

// SaveAreaHeaderSize is the size of a SaveAreaHeader in memory.
const SaveAreaHeaderSize = 40

// ReadSaveAreaHeader reads the header of the XCC's area that starts at base.
func ReadSaveAreaHeader(memory wave.Memory, base wave.Address) (SaveAreaHeader, error) {
	var raw [SaveAreaHeaderSize]byte
	var header SaveAreaHeader
	if _, err := memory.ReadAt(raw[:], base); err != nil {
		return header, err
	}
	_, err := binary.Decode(raw[:], binary.LittleEndian, &header)
	return header, err
}

// StartsSaveArea guesses from its first bytes whether a mapping is a queue's save area.
func StartsSaveArea(head []byte, mappingSize uint64) bool {
	var h SaveAreaHeader
	_, err := binary.Decode(head, binary.LittleEndian, &h)
	const pageSize = 4096
	return err == nil && h.DebugOffset != 0 && h.DebugOffset%pageSize == 0 && h.DebugSize != 0 &&
		uint64(h.DebugOffset)+uint64(h.DebugSize) <= mappingSize && h.check(h.DebugOffset) == nil
}

// Used returns the part of the area at base that the last save wrote: the control
// stack, then the wave records. The rest is left over from earlier saves.
func (h *SaveAreaHeader) Used(base wave.Address) wave.Range {
	if h.ControlStackSize == 0 {
		return wave.Range{}
	}
	return wave.Range{Start: base + wave.Address(h.ControlStackOffset), End: base + wave.Address(h.WaveStateEnd)}
}

// SaveAreaOf returns where an XCC's save area starts.
func (q *QueueEntry) SaveAreaOf(xcc int) wave.Address {
	return q.SaveArea + wave.Address(xcc)*wave.Address(q.SaveAreaSize)
}

// UsedSaveAreas returns what the last save wrote, for each XCC of each compute queue.
func (n *Note) UsedSaveAreas(memory wave.Memory) (used []wave.Range) {
	for _, queue := range n.Queues {
		agent := n.Agent(queue.GPUID)
		if queue.Type != QueueAQL || queue.SaveArea == 0 || agent == nil {
			continue
		}
		for xcc := range agent.XCCs() {
			base := queue.SaveAreaOf(xcc)
			if header, err := ReadSaveAreaHeader(memory, base); err == nil {
				used = append(used, header.Used(base).Intersect(wave.RangeOf(base, uint64(queue.SaveAreaSize))))
			}
		}
	}
	return used
}

func (h *SaveAreaHeader) check(areaSize uint32) error {
	stackEnd := uint64(h.ControlStackOffset) + uint64(h.ControlStackSize)
	switch {
	case *h == SaveAreaHeader{}:
		return errors.New("a save area's header is all zeros, as when a cut-off file was filled up")
	case h.ControlStackSize == 0 && h.WaveStateSize == 0:
		return nil
	case stackEnd+uint64(h.WaveStateSize) != uint64(h.WaveStateEnd), h.WaveStateEnd > areaSize,
		h.ControlStackSize%4 != 0, h.ControlStackSize > maxControlStack:
		return errors.New("a save area's header is damaged")
	}
	return nil
}

// saveArea is one XCC's saved waves of one queue.
type saveArea struct {
	queue   *queueState
	xcc     int
	records []Record
	// intact is true if the records fill the wave state exactly. If not, one wrong
	// word has moved all records after it.
	intact bool
}

var errTooManyWaves = errors.New("too many waves")

// readSaveArea adds the size of the control stack to spent.
func (q *queueState) readSaveArea(xcc int, spent *int) (*saveArea, error) {
	base := q.entry.SaveAreaOf(xcc)
	header, err := ReadSaveAreaHeader(q.memory, base)
	if err != nil {
		return nil, err
	}
	if err := header.check(q.entry.SaveAreaSize); err != nil {
		return nil, err
	}
	if xcc == 0 {
		q.errorReason = header.ErrorReason
	}
	if *spent += int(header.ControlStackSize); *spent > maxStackBytes {
		return nil, errTooManyWaves
	}
	used := header.Used(base)
	stack := make([]byte, header.ControlStackSize)
	if _, err := q.memory.ReadAt(stack, used.Start); err != nil {
		return nil, err
	}
	area := &saveArea{queue: q, xcc: xcc}
	area.walk(stack[min(len(stack), stackPreamble):], wave.Range{Start: used.Start + wave.Address(len(stack)), End: used.End})
	return area, nil
}

// walk finds the record of each wave in the control stack.
func (a *saveArea) walk(stack []byte, state wave.Range) {
	l := a.queue.agent.layout
	a.records = make([]Record, 0, len(stack)/4)
	var current *shape
	for end := state.End; ; stack = stack[4:] {
		if len(stack) < 4 {
			a.intact = end == state.Start
			return
		}
		word := binary.LittleEndian.Uint32(stack)
		switch {
		case word&eventWord != 0:
		case word&stateWord != 0:
			if next := l.shapeOf(word); current == nil || next != *current {
				current = new(next)
			}
			stack = stack[min(len(stack)-4, 4*int(l.stateWords-1)):]
		case current == nil:
			return
		default:
			record := Record{area: a, shape: current, word: word}
			size := wave.Address(record.size())
			if size > end-state.Start {
				return
			}
			end -= size
			record.start = end
			a.records = append(a.records, record)
		}
	}
}

// describeSaveAreaError leaves the address out, so that areas with the same problem are named together.
func describeSaveAreaError(err error) string {
	if inner, ok := errors.AsType[*wave.MemoryError](err); ok {
		if errors.Is(inner, wave.ErrUnmapped) {
			inner.Err = wave.ErrNotSaved
		}
		return "a save area is " + inner.Err.Error()
	}
	return err.Error()
}
