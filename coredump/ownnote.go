package coredump

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"gpudbg/elfwriter"
	"gpudbg/internal/store/corefile"
	"gpudbg/wave"
)

// Our own notes, specified in docs/formats.md. A change of layout takes a new
// type, so that every version reads what it knows of every other's files.
const (
	ownNoteName = "GPUDBG"

	infoNote       = 0x47440001
	memoryMapNote  = 0x47440002
	codeObjectNote = 0x47440003

	formatVersion = 1
	maxURILength  = 1 << 16
)

type ownInfo struct {
	Version int `json:"version"`
	Origin
}

// ownNotes is what a file of ours adds.
type ownNotes struct {
	info        ownInfo
	memoryMap   *wave.MemoryMap
	codeObjects map[string]*io.SectionReader
}

func (o *ownNotes) read(note *corefile.Note) error {
	if note.Type == codeObjectNote {
		return o.readCodeObject(note.Data)
	}
	if note.Type != infoNote && note.Type != memoryMapNote {
		return nil
	}
	data, err := note.Bytes(maxParsedNote)
	if err != nil {
		return err
	}
	if note.Type == memoryMapNote {
		if o.memoryMap = decodeMemoryMap(data); o.memoryMap == nil {
			return errors.New("its memory map is damaged")
		}
		return nil
	}
	var info ownInfo
	if err := json.Unmarshal(data, &info); err != nil {
		return fmt.Errorf("the note on its origin is damaged: %w", err)
	}
	if o.info = info; info.Version > formatVersion {
		return fmt.Errorf("has format version %d, and this gpucore knows %d: what is newer is ignored", info.Version, formatVersion)
	}
	return nil
}

// readCodeObject reads a length, a URI, and then the file.
func (o *ownNotes) readCodeObject(data *io.SectionReader) error {
	damaged := errors.New("a code object that it carries is damaged")
	var length uint32
	if binary.Read(io.NewSectionReader(data, 0, 4), binary.LittleEndian, &length) != nil || length > maxURILength {
		return damaged
	}
	uri := make([]byte, length)
	if n, _ := data.ReadAt(uri, 4); n < len(uri) {
		return damaged
	}
	if o.codeObjects == nil {
		o.codeObjects = make(map[string]*io.SectionReader)
	}
	start := 4 + int64(length)
	o.codeObjects[string(uri)] = io.NewSectionReader(data, start, data.Size()-start)
	return nil
}

// prefixed is bytes followed by other data.
type prefixed struct {
	head []byte
	rest elfwriter.Data
}

func (p prefixed) Size() int64 { return int64(len(p.head)) + p.rest.Size() }

func (p prefixed) ReadAt(buffer []byte, offset int64) (int, error) {
	n := copy(buffer, p.head[min(offset, int64(len(p.head))):])
	if n == len(buffer) {
		return n, nil
	}
	more, err := p.rest.ReadAt(buffer[n:], offset+int64(n)-int64(len(p.head)))
	return n + more, err
}

func (img *Image) ownNotes() ([]elfwriter.Note, error) {
	info, err := json.Marshal(ownInfo{formatVersion, img.Origin})
	if err != nil {
		return nil, err
	}
	notes := []elfwriter.Note{
		{Name: ownNoteName, Type: infoNote, Data: bytes.NewReader(info)},
		{Name: ownNoteName, Type: memoryMapNote, Data: bytes.NewReader(encodeMemoryMap(img.Memory.Map()))},
	}
	for _, uri := range slices.Sorted(maps.Keys(img.CodeObjects)) {
		head := append(binary.LittleEndian.AppendUint32(nil, uint32(len(uri))), uri...)
		notes = append(notes, elfwriter.Note{Name: ownNoteName, Type: codeObjectNote, Data: prefixed{head, img.CodeObjects[uri]}})
	}
	return notes, nil
}

// storedKinds gives each kind its number in the file.
var storedKinds = []wave.MemoryKind{wave.UnknownMemory, wave.DeviceMemory, wave.HostMemory, wave.ReservedMemory}

const (
	mapComplete = 1

	mappingReadOnly   = 1
	mappingExecutable = 2
	// mappingSamePath saves repeating the path, which a library's mappings share.
	mappingSamePath = 4

	storedMappingSize = 20
)

func flagIf(on bool, flag byte) byte {
	if on {
		return flag
	}
	return 0
}

func encodeMemoryMap(m *wave.MemoryMap) []byte {
	le := binary.LittleEndian
	data := le.AppendUint32(nil, uint32(flagIf(m.Complete, mapComplete)))
	previous := ""
	for _, mapping := range m.Mappings {
		path := mapping.Path[:min(len(mapping.Path), 1<<16-1)]
		flags := flagIf(mapping.ReadOnly, mappingReadOnly) | flagIf(mapping.Executable, mappingExecutable) | flagIf(path == previous, mappingSamePath)
		if previous = path; flags&mappingSamePath != 0 {
			path = ""
		}
		data = le.AppendUint64(le.AppendUint64(data, uint64(mapping.Start)), uint64(mapping.End))
		data = append(data, byte(max(slices.Index(storedKinds, mapping.Kind), 0)), flags)
		data = append(le.AppendUint16(data, uint16(len(path))), path...)
	}
	return data
}

// decodeMemoryMap returns nil for a damaged map.
func decodeMemoryMap(data []byte) *wave.MemoryMap {
	le := binary.LittleEndian
	if len(data) < 4 {
		return nil
	}
	m := &wave.MemoryMap{Complete: le.Uint32(data)&mapComplete != 0}
	var previous wave.Mapping
	for data = data[4:]; len(data) > 0; {
		if len(data) < storedMappingSize {
			return nil
		}
		kind, flags, end := int(data[16]), data[17], storedMappingSize+int(le.Uint16(data[18:]))
		mapping := wave.Mapping{
			Range: wave.Range{Start: wave.Address(le.Uint64(data)), End: wave.Address(le.Uint64(data[8:]))},
			Kind:  wave.UnknownMemory, ReadOnly: flags&mappingReadOnly != 0, Executable: flags&mappingExecutable != 0, Path: previous.Path,
		}
		if end > len(data) || mapping.Start < previous.End || mapping.End < mapping.Start {
			return nil
		}
		if kind < len(storedKinds) {
			mapping.Kind = storedKinds[kind]
		}
		if flags&mappingSamePath == 0 {
			mapping.Path = string(data[storedMappingSize:end])
		}
		m.Mappings, previous, data = append(m.Mappings, mapping), mapping, data[end:]
	}
	return m
}
