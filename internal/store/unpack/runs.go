package unpack

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"math"

	"github.com/klauspost/compress/zstd"
)

// The fields of a zstd block's header (RFC 8878, 3.1.1.2).
const (
	blockHeaderSize = 3
	lastBlock       = 1
	blockType       = 3 << 1
	runBlock        = 1 << 1
	blockSizeShift  = 3
)

// runFiller passes a zstd stream on with each block of one repeated byte written out as a plain block.
// The decoder fills those a byte at a time, which would be three quarters of its time on a dump's unused memory.
// What makes no sense here goes on as it is, for the decoder to refuse.
type runFiller struct {
	packed *bufio.Reader
	// made is handed out first, and then the next passing bytes of packed.
	made    []byte
	passing int64
	// run is the last block that was written out.
	run          []byte
	inFrame      bool
	checksumSize int64
}

func (f *runFiller) Read(p []byte) (n int, err error) {
	if len(f.made) == 0 && f.passing == 0 {
		if f.inFrame {
			f.startBlock()
		} else {
			f.startFrame()
		}
	}
	if len(f.made) > 0 {
		n = copy(p, f.made)
		f.made = f.made[n:]
		return n, nil
	}
	n, err = f.packed.Read(p[:min(int64(len(p)), f.passing)])
	f.passing -= int64(n)
	return n, err
}

func (f *runFiller) startFrame() {
	var header zstd.Header
	if start, _ := f.packed.Peek(zstd.HeaderMaxSize); header.Decode(start) != nil {
		f.passing = math.MaxInt64
		return
	}
	f.passing, f.inFrame, f.checksumSize = int64(header.HeaderSize)+int64(header.SkippableSize), !header.Skippable, 0
	if header.HasCheckSum {
		f.checksumSize = 4
	}
}

func (f *runFiller) startBlock() {
	start, err := f.packed.Peek(blockHeaderSize + 1)
	if err != nil {
		f.passing = math.MaxInt64
		return
	}
	size := int(binary.LittleEndian.Uint32(start) << 8 >> 8 >> blockSizeShift)
	if f.inFrame = start[0]&lastBlock == 0; !f.inFrame {
		f.passing = f.checksumSize
	}
	if start[0]&blockType != runBlock {
		f.passing += int64(blockHeaderSize + size)
		return
	}
	if value := start[blockHeaderSize:]; len(f.run) < blockHeaderSize+size+1 || f.run[blockHeaderSize] != value[0] {
		f.run = bytes.Repeat(value, blockHeaderSize+size+1)
	}
	f.made = append(f.run[:0], start[0]&^blockType, start[1], start[2])[:blockHeaderSize+size]
	_, _ = f.packed.Discard(len(start)) // they were peeked
}
