package triage

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"time"

	"gpudbg/coredump"
	"gpudbg/internal/job/flight"
	"gpudbg/internal/job/gpulog"
	"gpudbg/internal/store/safefile"
	"gpudbg/internal/store/unpack"
)

var errUnknownFile = errors.New("neither a core dump, a text log, a flight record nor a program")

// readOther reads a file that is no sound core: a log, a program, or something to list as unreadable.
func (r *run) readOther(f *file) *harvest {
	if !errors.Is(f.err, coredump.ErrNotDump) {
		return r.refuse(f, f.err)
	}
	stored, _, err := safefile.Open(f.path)
	if err != nil {
		return r.refuse(f, err)
	}
	defer stored.Close()
	plain, err := unpack.NewReader(stored)
	if err != nil {
		return r.refuse(f, err)
	}
	defer plain.Close()
	buffered := bufio.NewReader(plain)
	head, err := buffered.Peek(buffered.Size())
	switch {
	case len(head) == 0 && !errors.Is(err, io.EOF):
		return r.refuse(f, err)
	case len(head) == 0 && r.flightSeries()[series(f)]():
		return r.refuse(f, errors.New("is empty (a full disk?), while files named like it are flight records"))
	case isStored(head):
		return &harvest{}
	case flight.Recognise(head):
		return r.readFlight(f, buffered)
	// An earlier answer of ours quotes the logs beside it.
	case bytes.HasPrefix(head, []byte("{\n  \"schema\": ")):
		return &harvest{}
	case isProgram(head):
		if namedLikeDump(f.path) {
			return r.refuse(f, f.err)
		}
		return &harvest{}
	}
	quotesFlight := flight.Quoted(head)
	var text io.Reader = buffered
	// The file itself can be read on several cores.
	if !unpack.IsPacked(stored) {
		if _, err := stored.Seek(0, io.SeekStart); err == nil {
			text = stored
		}
	}
	log, err := gpulog.ScanStream(text, time.Unix(0, f.modified))
	switch {
	case namedLikeDump(f.path) && (err != nil || log.Empty()):
		return r.refuse(f, f.err)
	case err == gpulog.ErrNotText: //nolint:errorlint // one that is wrapped says more, and is kept
		return r.refuse(f, errUnknownFile)
	case err != nil:
		return r.refuse(f, err)
	case quotesFlight && log.Empty():
		return r.refuse(f, errors.New("a flight recorder's dump, but other text stands before its JSON"))
	}
	name := r.Shard.name(f.path)
	found := harvestOfLog(log, name, func() Origin { return r.originOf(originOfName(f.inner())) })
	if log.Lines > 0 {
		for _, warning := range log.Warnings {
			found.warnings = append(found.warnings, name+": "+warning)
		}
	}
	return found
}

// isProgram recognises what a dump's symbols may come from: an ELF file, or a bundle of them.
func isProgram(head []byte) bool {
	const elfHeaderSize = 64
	return bytes.HasPrefix(head, []byte("\x7fELF")) && len(head) >= elfHeaderSize ||
		bytes.HasPrefix(head, []byte("__CLANG_OFFLOAD_BUNDLE__")) || bytes.HasPrefix(head, []byte("CCOB"))
}

func (r *run) originOf(named Origin) Origin {
	named.learn(Origin{Host: r.Shard.Node, HostFrom: NodeRead})
	return named
}
