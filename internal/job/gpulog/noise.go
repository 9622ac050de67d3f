package gpulog

import "bytes"

const escape = 0x1b

// withoutNoise removes, in place, what can fall inside a message without being
// part of it: colour codes, zero bytes, and the no-break spaces of pasted text.
func withoutNoise(text []byte) []byte {
	text = remove(text, 0, func(rest []byte) int { return len(rest) - len(bytes.TrimLeft(rest, "\x00")) })
	text = remove(text, escape, escapeLength)
	return remove(text, 0xc2, func(rest []byte) int {
		if len(rest) < 2 || rest[1] != 0xa0 {
			return 0
		}
		rest[1] = ' '
		return 1
	})
}

// remove deletes, at each byte first in text, as many bytes as length says.
func remove(text []byte, first byte, length func(rest []byte) int) []byte {
	kept, next := 0, 0
	for {
		end := len(text)
		found := bytes.IndexByte(text[next:], first)
		drop := 0
		if found >= 0 {
			end = next + found
			if drop = length(text[end:]); drop == 0 {
				end++
			}
		}
		if kept != next {
			copy(text[kept:], text[next:end])
		}
		kept, next = kept+end-next, end+drop
		if found < 0 {
			return text[:kept]
		}
	}
}

// escapeLength measures the terminal sequence at the start of text. Of a
// sequence that is not a CSI or a choice of character set, only the escape goes.
func escapeLength(text []byte) int {
	if len(text) < 3 || text[1] != '[' && text[1] != '(' {
		return 1
	}
	n := 2
	for n < len(text) && text[n] >= '0' && text[n] <= '?' {
		n++
	}
	if n < len(text) && text[n] >= '@' && text[n] <= '~' {
		n++
	}
	return n
}

func replaceByte(text []byte, from, to byte) {
	for i, b := range text {
		if b == from {
			text[i] = to
		}
	}
}
