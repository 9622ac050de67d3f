package recorder

import (
	"encoding/binary"
	"math/bits"

	"gpudbg/wave"
)

// These are the types of library/layout.h, which explains them.

type (
	key  uint64
	tick uint64
	kind uint32
	// handle is one of the runtime's: a device or context, a stream or a graph.
	handle uint64
)

const (
	launched kind = iota + 1
	replayed
	streamDone
	deviceDone
	backwardBegun
	graphCaptured
	graphBuilt
)

const (
	headerSize = 2 * PageSize
	ways       = 8
)

type stage uint64

const (
	dumping stage = iota + 1
	dumped
	_
	aborted
)

type shape struct{ grid, block wave.Dim3 }

type event struct {
	tick            tick
	kind            kind
	thread          uint32
	device, stream  handle
	python, native  key
	subject, detail uint64
	shape           shape
	gridID          wave.PacketID
}

type buffer struct {
	key              key
	died, born       tick
	size             uint64
	allocated, freed key
}

const sourceShift = 56

var sources = [...]wave.BufferSource{1: wave.DriverBuffer, 2: wave.PoolBuffer, 3: wave.PinnedBuffer, 255: ""}

func (b *buffer) source() wave.BufferSource { return sources[b.key>>sourceShift] }

func (b *buffer) extent() wave.Range {
	start := wave.Address(b.key & (1<<sourceShift - 1))
	return wave.Range{Start: start, End: start + wave.Address(b.size)}
}

type slot struct {
	key key
	_   tick
}

func (s slot) has(k key) bool { return s.key == k }

type stack struct {
	slot
	depth uint64
	sites [125]key
}

type site struct {
	slot
	place    uint64
	function [88]byte
	file     [400]byte
}

type kernel struct {
	slot
	name          key
	argumentCount uint32
	arguments     [121]struct{ offset, size uint16 }
	symbol        [1536]byte
}

type blockedCalls [512]uint32

type header struct {
	guarding, profiled                      uint64
	stage                                   stage
	error, refusal, asserted, unready, _    uint64
	now                                     tick
	events, graphEvents, pastBuffers        uint64
	unwinds                                 uint64
	faultCount                              uint64
	faults                                  [4]wave.Address
	wanted, address, asked, answered, found uint64
	page                                    [PageSize]byte
	blocked                                 blockedCalls
}

// layout is never made. It gives the tables' places and sizes.
type layout struct {
	_                   [headerSize]byte
	events, graphEvents [1 << 16]event
	buffers             [1 << 17]buffer
	pastBuffers         [1 << 15]buffer
	stacks              [1 << 14]stack
	sites               [1 << 15]site
	kernels             [1 << 13]kernel
}

func mix(k key, value uint64) key {
	high, low := bits.Mul64(uint64(k)^value^0x243f6a8885a308d3, 0x9e3779b97f4a7c15)
	return key(high ^ low)
}

func hashText(text string) (k key) {
	for _, c := range []byte(text) {
		k = mix(k, uint64(c))
	}
	return k
}

// hashArguments does with a dump's bytes what the library did with the launch's.
func (k *kernel) hashArguments(data []byte) (sum key, ok bool) {
	for _, argument := range k.arguments[:min(int(k.argumentCount), len(k.arguments))] {
		at, end := int(argument.offset), int(argument.offset)+int(argument.size)
		if end > len(data) {
			return 0, false
		}
		for ; at+8 <= end; at += 8 {
			sum += mix(key(binary.LittleEndian.Uint64(data[at:])), uint64(at)<<48)
		}
		for ; at < end; at++ {
			sum += mix(key(data[at]), uint64(at)<<48)
		}
	}
	return sum, true
}
