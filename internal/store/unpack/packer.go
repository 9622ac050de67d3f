package unpack

import (
	"slices"

	"github.com/klauspost/compress/s2"
	"github.com/pierrec/lz4/v4"
)

// The first byte of a packed piece says how it was packed. S2 packs twice as fast as LZ4, but where
// long runs make a piece shrink far, as unused registers do, it takes seven times as long to unpack.
const (
	byS2 byte = iota
	byLZ4
	shrinksFar = 12
)

// packer compresses pieces, each into the room of the last, which it takes to be like the next.
type packer struct {
	lz4  lz4.Compressor
	last []byte
}

func (p *packer) pack(piece []byte) []byte {
	room := slices.Grow(p.last[:0], 1<<sizeBits)[:1<<sizeBits]
	if len(p.last) < pieceSize/shrinksFar {
		n, _ := p.lz4.CompressBlock(piece, room[1:]) // it has room for the worst
		room[0], p.last = byLZ4, room[:1+n]
	} else {
		room[0], p.last = byS2, room[:1+len(s2.Encode(room[1:], piece))]
	}
	return p.last
}

// unpackPiece uses buffer, if that is large enough.
func unpackPiece(packed, buffer []byte) ([]byte, error) {
	buffer = slices.Grow(buffer[:0], pieceSize)[:pieceSize]
	if packed[0] == byS2 {
		return s2.Decode(buffer, packed[1:])
	}
	n, err := lz4.UncompressBlock(packed[1:], buffer)
	return buffer[:n], err
}
