package wavelist

import (
	"bytes"
	"io"
	"strconv"

	"gpudbg/internal/base/cli"
	"gpudbg/wave"
)

const flushAt = 64 << 10

// JSON writes one document, with a line for each wave. Waves are encoded by hand:
// encoding/json would take several times longer than reading them does.
func JSON(out io.Writer, s *wave.Snapshot, options Options) error {
	var head bytes.Buffer
	if err := cli.WriteJSON(&head, newDocument(s)); err != nil {
		return err
	}
	e := &encoder{text: bytes.TrimSuffix(head.Bytes(), []byte("\n}\n")), options: options}
	e.raw(",\n  \"waves\": [")
	for i, w := range s.Waves {
		e.separate(i)
		e.wave(w)
		if len(e.text) >= flushAt {
			if _, err := out.Write(e.text); err != nil {
				return err
			}
			e.text = e.text[:0]
		}
	}
	_, err := out.Write(append(e.text, "\n  ]\n}\n"...))
	return err
}

type encoder struct {
	text    []byte
	options Options
	lds     ldsHasher
}

func (e *encoder) raw(s string) { e.text = append(e.text, s...) }

func (e *encoder) separate(index int) {
	if index > 0 {
		e.raw(",")
	}
}

func (e *encoder) number(n uint64, known bool) {
	if known {
		e.text = strconv.AppendUint(e.text, n, 10)
	} else {
		e.raw("null")
	}
}

func (e *encoder) hex(n uint64, known bool) {
	if known {
		e.text = append(strconv.AppendUint(append(e.text, `"0x`...), n, 16), '"')
	} else {
		e.raw("null")
	}
}

// word writes a string of our own, which needs no escapes.
func (e *encoder) word(s string, known bool) {
	if known {
		e.text = append(append(append(e.text, '"'), s...), '"')
	} else {
		e.raw("null")
	}
}

func (e *encoder) wave(w *wave.Wave) {
	e.raw("\n    {\"id\":")
	e.number(uint64(w.ID), true)
	e.raw(`,"queue_id":`)
	e.number(uint64(w.Queue.ID), true)
	e.raw(`,"packet_id":`)
	if w.Dispatch != nil {
		e.number(uint64(w.Dispatch.ID), true)
	} else {
		e.raw("null")
	}
	e.raw(`,"workgroup":`)
	if position, ok := w.Workgroup.Position.Get(); ok {
		e.raw("[")
		for axis, n := range position {
			e.separate(axis)
			e.number(uint64(n), true)
		}
		e.raw("]")
	} else {
		e.raw("null")
	}
	e.raw(`,"wave_in_group":`)
	e.number(uint64(w.Index.Value), w.Index.Known)
	e.raw(`,"lanes":`)
	e.number(uint64(w.LaneCount), true)
	e.raw(`,"pc":`)
	e.hex(uint64(w.PC), true)
	e.raw(`,"exec":`)
	e.hex(uint64(w.Exec), true)
	e.raw(`,"state":`)
	e.word(stateOf(w), true)
	e.raw(`,"fault":`)
	e.word(string(w.Fault()), true)
	e.raw(`,"stop_reasons":[`)
	if reasons := w.Reasons(); reasons != 0 {
		for i, name := range reasons.Names() {
			e.separate(i)
			e.word(name, true)
		}
	}
	e.raw("]")
	if e.options.Registers {
		e.raw(`,"registers":`)
		e.registers(w)
	}
	if e.options.LDS {
		e.raw(`,"lds_sha256":`)
		e.word(e.lds.of(w).Get())
	}
	e.raw("}")
}

func stateOf(w *wave.Wave) string {
	switch {
	case w.Stop != nil:
		return "stopped"
	case w.Halted:
		return "halted"
	}
	return "running"
}

func (e *encoder) registers(w *wave.Wave) {
	registers, err := w.Registers()
	if err != nil {
		e.raw("null")
		return
	}
	e.raw("{")
	count := 0
	for r := range registers.All() {
		e.separate(count)
		count++
		e.word(r.Name, true)
		e.raw(":")
		if r.Lanes == nil {
			e.hex(r.For(0))
			continue
		}
		e.raw("[")
		for lane := range r.Lanes {
			e.separate(lane)
			e.hex(r.For(lane))
		}
		e.raw("]")
	}
	e.raw("}")
}
