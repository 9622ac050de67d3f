package corefile

import (
	"bytes"
	"encoding/binary"

	"gpudbg/wave"
)

// LinuxNoteName owns the notes that describe a process.
const LinuxNoteName = "CORE"

// The types of the Linux notes that are read or kept.
const (
	NoteThread      = 1          // NT_PRSTATUS
	NoteProcess     = 3          // NT_PRPSINFO
	NoteSignal      = 0x53494749 // NT_SIGINFO
	NoteMappedFiles = 0x46494c45 // NT_FILE
)

// Offsets in a 64-bit NT_PRPSINFO.
const (
	processPID       = 24
	processName      = 40
	processArguments = 56
)

// ParseProcess returns the pid and the short program name in a NoteProcess.
func ParseProcess(note []byte) (pid int, program string, ok bool) {
	if len(note) < processArguments {
		return 0, "", false
	}
	name, _, _ := bytes.Cut(note[processName:processArguments], []byte{0})
	return int(binary.LittleEndian.Uint32(note[processPID:])), string(name), true
}

// BlankArguments erases the command line in a NoteProcess.
func BlankArguments(note []byte) { clear(note[min(len(note), processArguments):]) }

// MappedFile is an entry of a NoteMappedFiles.
type MappedFile struct {
	wave.Range
	Path string
}

// ParseMappedFiles reads a NoteMappedFiles: a count, a page size, the ranges, then their paths.
func ParseMappedFiles(note []byte) (files []MappedFile, ok bool) {
	const head, entrySize = 16, 24
	if len(note) < head {
		return nil, false
	}
	le := binary.LittleEndian
	count := le.Uint64(note)
	if count > uint64(len(note)-head)/entrySize {
		return nil, false
	}
	entries, paths := note[head:], note[head+entrySize*count:]
	files = make([]MappedFile, 0, count)
	path := ""
	for ; len(files) < cap(files); entries = entries[entrySize:] {
		var next []byte
		if next, paths, ok = bytes.Cut(paths, []byte{0}); !ok {
			return files, false
		}
		if string(next) != path {
			path = string(next)
		}
		files = append(files, MappedFile{wave.Range{Start: wave.Address(le.Uint64(entries)), End: wave.Address(le.Uint64(entries[8:]))}, path})
	}
	return files, true
}
