package gpulog

import (
	"bytes"
	"encoding/binary"
	"math/bits"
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
	pieceMask  = 1<<(8*pieceSize) - 1
	hashBits   = 16
)

type anchorPiece struct {
	anchor []byte
	// head is the anchor's first eight bytes, and offset the piece's place in it.
	head   uint64
	offset int
}

type anchorIndex struct {
	// used is 1 for the first hashes of pieces. slots holds an index into pieces, or 0, by the second hash: that
	// of all eight bytes where the anchor goes on so far, as logs are full of six such as " error".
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
			word := paddedWordAt(text[offset:])
			if offset+stride > len(text) {
				word &= pieceMask
			}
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
		if at+stride <= len(anchor) {
			score = pieceSize
		}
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

func paddedWordAt(text []byte) uint64 {
	var word [stride]byte
	copy(word[:], text)
	return wordAt(word[:])
}

// The first multiplier ends in 16 zero bits, so that hash ignores the two bytes of a word that are past its piece.
func firstHash(word uint64) uint16  { return uint16(word * 0x9e3779b97f4b0000 >> (64 - hashBits)) }
func secondHash(word uint64) uint16 { return uint16(word * 0xc2b2ae3d27d4eb4f >> (64 - hashBits)) }

// A block has a word for each bit of a number.
const blockSize = 64 * stride

// find returns a position inside the first anchor in text, or -1.
func (x *anchorIndex) find(text []byte) int {
	at := 0
	for ; at+blockSize <= len(text); at += blockSize {
		for hits := x.sift((*[blockSize]byte)(text[at:])); hits != 0; hits &= hits - 1 {
			hit := at + bits.TrailingZeros64(hits)*stride
			whole, piece := x.slotsOf(wordAt(text[hit:]))
			if whole|piece != 0 && (x.isAnchor(text, hit, whole) || x.isAnchor(text, hit, piece)) {
				return hit
			}
		}
	}
	for ; at+pieceSize <= len(text); at += stride {
		if whole, piece := x.slotsOf(paddedWordAt(text[at:])); x.isAnchor(text, at, whole) || x.isAnchor(text, at, piece) {
			return at
		}
	}
	return -1
}

func (x *anchorIndex) slotsOf(word uint64) (whole, piece uint16) {
	return x.slots[secondHash(word)], x.slots[secondHash(word&pieceMask)]
}

// sift sets a bit for each word of a block that may be a piece. About one in twenty is,
// which no CPU can predict, so there is no branch on it.
func (x *anchorIndex) sift(block *[blockSize]byte) (hits uint64) {
	used := func(word []byte) uint64 { return uint64(x.used[firstHash(wordAt(word))]) }
	for at := blockSize - 8*stride; at >= 0; at -= 8 * stride {
		b := (*[8 * stride]byte)(block[at:])
		low := used(b[0:]) + 2*used(b[8:]) + 4*(used(b[16:])+2*used(b[24:]))
		high := used(b[32:]) + 2*used(b[40:]) + 4*(used(b[48:])+2*used(b[56:]))
		hits = hits<<8 + high<<4 + low
	}
	return hits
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
