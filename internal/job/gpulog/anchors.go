package gpulog

import (
	"bytes"
	"encoding/binary"
	"sync"
)

// Nearly all lines of a log are of no interest, so the scan does not look at
// lines. Every form of line has an anchor: a fixed string of at least anchorSize
// bytes. Wherever an anchor lies, one of its first four 4-byte pieces starts at a
// multiple of four, so one table look-up for each four bytes finds them all.
const (
	pieceSize  = 4
	anchorSize = 2*pieceSize - 1
	hashBits   = 14
)

type anchorPiece struct {
	anchor []byte
	offset int
}

type anchorIndex struct {
	// slots holds, by a piece's hash, an index into pieces, or 0.
	slots  [1 << hashBits]uint16
	pieces [][]anchorPiece
}

var anchors = sync.OnceValue(func() *anchorIndex {
	index := &anchorIndex{pieces: make([][]anchorPiece, 1)}
	for _, anchor := range allAnchors() {
		text := []byte(anchor)
		for offset := range pieceSize {
			slot := &index.slots[hashPiece(text[offset:])]
			if *slot == 0 {
				*slot = uint16(len(index.pieces))
				index.pieces = append(index.pieces, nil)
			}
			index.pieces[*slot] = append(index.pieces[*slot], anchorPiece{text, offset})
		}
	}
	return index
})

func allAnchors() []string {
	all := append(append([]string{srunAnchor, sanitizerAnchor}, pageFaultAnchors...), agentAnchors...)
	for _, form := range messageForms() {
		all = append(all, form.anchors...)
	}
	for _, form := range eventForms() {
		all = append(all, form.anchors...)
	}
	return all
}

func hashPiece(text []byte) uint32 {
	return binary.LittleEndian.Uint32(text) * 0x9e3779b1 >> (32 - hashBits)
}

// find returns a position inside the first anchor in text, or -1.
func (x *anchorIndex) find(text []byte) int {
	const stride = 8 * pieceSize
	slots := &x.slots
	for at := 0; at+pieceSize <= len(text); at += stride {
		if at+stride <= len(text) {
			b := (*[stride]byte)(text[at:])
			if slots[hashPiece(b[0:])]|slots[hashPiece(b[4:])]|slots[hashPiece(b[8:])]|slots[hashPiece(b[12:])]|
				slots[hashPiece(b[16:])]|slots[hashPiece(b[20:])]|slots[hashPiece(b[24:])]|slots[hashPiece(b[28:])] == 0 {
				continue
			}
		}
		for i := at; i < at+stride && i+pieceSize <= len(text); i += pieceSize {
			for _, piece := range x.pieces[slots[hashPiece(text[i:])]] {
				if i >= piece.offset && bytes.HasPrefix(text[i-piece.offset:], piece.anchor) {
					return i
				}
			}
		}
	}
	return -1
}
