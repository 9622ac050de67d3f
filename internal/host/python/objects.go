package python

import (
	"encoding/binary"
	"strings"

	"gpudbg/wave"
)

// longestName is Linux's limit for a path, and largestTable that for the lines of some 100,000 statements.
const longestName, largestTable = 4096, 4 << 20

// text reads a string of a code object, or gives "". Those are compact: their characters follow their header.
func (p *Interpreter) text(object wave.Address) string {
	if text, known := p.texts[object]; known {
		return text
	}
	state, length := p.int32At(object+p.textState)>>p.kindShift, p.pointer(object+p.textLength)
	width, compact, ascii := state&7, state&8 != 0, state&16 != 0
	if !compact || length > longestName || width != 1 && width != 2 && width != 4 {
		return ""
	}
	start, data := object+p.asciiData, make([]byte, int(length)*width)
	if !ascii {
		start += p.compactExtra
	}
	if _, err := p.memory.ReadAt(data, start); err != nil {
		return ""
	}
	var text strings.Builder
	for ; len(data) > 0; data = data[width:] {
		var character [4]byte
		copy(character[:], data[:width])
		text.WriteRune(rune(binary.LittleEndian.Uint32(character[:])))
	}
	p.texts[object] = text.String()
	return text.String()
}

func (p *Interpreter) bytes(object wave.Address) []byte {
	size := p.pointer(object + p.bytesSize)
	if size > largestTable {
		return nil
	}
	data := make([]byte, size)
	n, _ := p.memory.ReadAt(data, object+p.bytesData) // A table that ends early gives no line.
	return data[:n]
}

// lineByDeltas reads 3.10's table: pairs of how many bytes, and how far their line is from the last. It gives 0 for no line.
func lineByDeltas(table []byte, line, at int) int {
	const noLine = -128
	for end := 0; len(table) >= 2 && at >= 0; table = table[2:] {
		delta := int(int8(table[1]))
		if delta != noLine {
			line += delta
		}
		if end += int(table[0]); at < end && delta != noLine {
			return line
		} else if at < end {
			return 0
		}
	}
	return lineIfUnstarted(line, at)
}

// lineIfUnstarted gives a frame that has run nothing yet the line of its def.
func lineIfUnstarted(first, at int) int {
	if at == -1 || at == -2 {
		return first
	}
	return 0
}

// lineByLocations reads the table of 3.11 and later. Only an entry's first byte has its top bit set; it holds a form and a length.
func lineByLocations(table []byte, line, at int) int {
	const oneLine, noColumns, long, none = 10, 13, 14, 15
	for i, end := 0, 0; i < len(table) && at >= 0; i++ {
		if table[i]&0x80 == 0 {
			continue
		}
		form := int(table[i] >> 3 & 15)
		switch {
		case form == noColumns || form == long:
			line += signedVarint(table[i+1:])
		case form >= oneLine && form < noColumns:
			line += form - oneLine
		}
		if end += int(table[i]&7) + 1; at < end && form != none {
			return line
		} else if at < end {
			return 0
		}
	}
	return lineIfUnstarted(line, at)
}

// signedVarint reads six bits a byte, with the sign in the lowest.
func signedVarint(data []byte) int {
	value := 0
	for i, b := range data[:min(len(data), 6)] {
		if value |= int(b&63) << (6 * i); b&64 == 0 {
			break
		}
	}
	if value&1 != 0 {
		return -(value >> 1)
	}
	return value >> 1
}
