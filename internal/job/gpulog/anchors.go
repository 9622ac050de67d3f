package gpulog

import (
	"bytes"
	"encoding/binary"
	"slices"
	"sync"
)

// Nearly all lines of a log are of no interest, so the scan does not look at lines.
// Every form of line has an anchor: a fixed string of at least anchorSize bytes. Wherever
// it lies, one of eight 6-byte pieces of it starts at a multiple of eight, so one table
// look-up for each eight bytes finds them all, however many there are. A shorter anchor
// counts only on a line that is read for another reason.
const (
	stride     = 8
	pieceSize  = 6
	anchorSize = stride + pieceSize - 1
	hashBits   = 16
)

type anchorPiece struct {
	anchor []byte
	// head is the anchor's first eight bytes, and offset the piece's place in it.
	head   uint64
	offset int
}

type anchorIndex struct {
	// used is 1 for the first hashes of pieces. slots holds, by their second hash, an index into pieces, or 0.
	used   [1 << hashBits]uint8
	slots  [1 << hashBits]uint16
	pieces [][]anchorPiece
}

var anchors = sync.OnceValue(func() *anchorIndex {
	index := &anchorIndex{pieces: make([][]anchorPiece, 1)}
	for _, anchor := range allAnchors() {
		text := []byte(anchor)
		for residue := range stride {
			offset := rarestPiece(text, residue)
			word := pieceAt(text[offset:])
			slot := &index.slots[secondHash(word)]
			if index.used[firstHash(word)] = 1; *slot == 0 {
				*slot, index.pieces = uint16(len(index.pieces)), append(index.pieces, nil)
			}
			index.pieces[*slot] = append(index.pieces[*slot], anchorPiece{text, wordAt(text), offset})
		}
	}
	return index
})

// rarestPiece picks, of the pieces that start at residue or a multiple of eight later, the one least
// like the inside of a word. Those that span two words, or have capitals or signs, are far rarer.
func rarestPiece(anchor []byte, residue int) (offset int) {
	best := -1
	for at := residue; at+pieceSize <= len(anchor); at += stride {
		score := 0
		for i, b := range anchor[at : at+pieceSize] {
			if inner := i > 0 && i < pieceSize-1; (b < 'a' || b > 'z') && inner && b != anchor[at+i-1] {
				score++
			}
		}
		if score > best {
			best, offset = score, at
		}
	}
	return offset
}

func allAnchors() []string {
	all := slices.Concat([]string{sanitizerAnchor, tracebackAnchor, nvidiaDeviceAnchor}, pageFaultAnchors, agentAnchors, chainAnchors, ctestAnchors, bootAnchors)
	for _, form := range messageForms() {
		all = append(all, form.anchors...)
	}
	for _, form := range eventForms() {
		all = append(all, form.anchors...)
	}
	for _, r := range rules() {
		all = append(all, r.Anchors...)
	}
	slices.Sort(all)
	return slices.DeleteFunc(slices.Compact(all), func(anchor string) bool { return len(anchor) < anchorSize })
}

func wordAt(text []byte) uint64 { return binary.LittleEndian.Uint64(text) }

// pieceAt returns the first pieceSize bytes of text as a number.
func pieceAt(text []byte) uint64 {
	return uint64(binary.LittleEndian.Uint32(text)) | uint64(binary.LittleEndian.Uint16(text[4:]))<<32
}

// The multipliers end in 16 zero bits, so the hashes ignore the two bytes of a word that are past its piece.
func firstHash(word uint64) uint16  { return uint16(word * 0x9e3779b97f4b0000 >> (64 - hashBits)) }
func secondHash(word uint64) uint16 { return uint16(word * 0xc2b2ae3d27d50000 >> (64 - hashBits)) }

// A block's words are numbered in one byte.
const (
	blockWords = 256
	blockSize  = blockWords * stride
)

// find returns a position inside the first anchor in text, or -1.
func (x *anchorIndex) find(text []byte) int {
	var hits [blockWords]uint8
	at := 0
	for ; at+blockSize <= len(text); at += blockSize {
		block := (*[blockSize]byte)(text[at:])
		for _, i := range hits[:x.sift(block, &hits)] {
			word := wordAt(block[int(i)*stride:])
			if slot := x.slots[secondHash(word)]; slot != 0 && x.isAnchor(text, at+int(i)*stride, slot) {
				return at + int(i)*stride
			}
		}
	}
	for ; at+pieceSize <= len(text); at += stride {
		if x.isAnchor(text, at, x.slots[secondHash(pieceAt(text[at:]))]) {
			return at
		}
	}
	return -1
}

// sift lists the words of a block that may be pieces. About one in twenty is, which no CPU can
// predict, so there is no branch on it: each word is written down, and counted only if it is a hit.
func (x *anchorIndex) sift(block *[blockSize]byte, hits *[blockWords]uint8) int {
	var n uint8
	used := &x.used
	for i := 0; i < blockWords-3; i += 4 {
		b := (*[4 * stride]byte)(block[i*stride:])
		hits[n] = uint8(i)
		n += used[firstHash(wordAt(b[0:]))]
		hits[n] = uint8(i + 1)
		n += used[firstHash(wordAt(b[8:]))]
		hits[n] = uint8(i + 2)
		n += used[firstHash(wordAt(b[16:]))]
		hits[n] = uint8(i + 3)
		n += used[firstHash(wordAt(b[24:]))]
	}
	// The count has wrapped if every word is a hit, as in a ruler of one character.
	if n == 0 && used[firstHash(wordAt(block[:]))] != 0 {
		return blockWords
	}
	return int(n)
}

func (x *anchorIndex) isAnchor(text []byte, at int, slot uint16) bool {
	for i := range x.pieces[slot] {
		piece := &x.pieces[slot][i]
		if start := at - piece.offset; start >= 0 && start+len(piece.anchor) <= len(text) &&
			wordAt(text[start:]) == piece.head && bytes.HasPrefix(text[start:], piece.anchor) {
			return true
		}
	}
	return false
}
