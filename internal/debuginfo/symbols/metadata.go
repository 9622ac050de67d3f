package symbols

import (
	"bytes"
	"debug/elf"

	"github.com/vmihailenco/msgpack/v5"
	"github.com/vmihailenco/msgpack/v5/msgpcode"

	"gpudbg/internal/base/elfread"
	"gpudbg/internal/debuginfo/cursor"
	"gpudbg/wave"
)

const (
	metadataNoteType = 32 // NT_AMDGPU_METADATA
	maxNoteSegments  = 4
	maxArgs          = 4096
	// maxKernargSize is far above the 4 KiB that HIP allows and CUDA's 32 KiB.
	maxKernargSize = 1 << 20
)

// metadata holds each kernel's MessagePack record, still encoded, by the symbol
// of its descriptor. A library has thousands, and one is wanted.
type metadata map[string][]byte

func readMetadata(segments []elfread.Segment, read func(elfread.Segment) []byte) metadata {
	m, seen := metadata{}, 0
	for _, s := range segments {
		if s.Type != elf.PT_NOTE || seen == maxNoteSegments {
			continue
		}
		seen++
		for notes := cursor.At(read(s), 0); notes.Len() > 0; {
			nameSize, size, kind := notes.Uint(4), notes.Uint(4), notes.Uint(4)
			name, body := notes.Bytes((nameSize+3)&^3), notes.Bytes(size)
			notes.Bytes(-size & 3)
			if kind == metadataNoteType && bytes.HasPrefix(name, []byte("AMDGPU\x00")) {
				m.index(body)
			}
		}
	}
	return m
}

func (m metadata) index(note []byte) {
	d := newPackReader(note)
	d.eachKey(func(key []byte) {
		if string(key) != "amdhsa.kernels" {
			return
		}
		d.eachItem(func() {
			record, symbol := d.rest(), ""
			d.eachKey(func(key []byte) {
				if string(key) == ".symbol" {
					symbol = string(d.text())
				}
			})
			m[symbol] = record
		})
	})
}

// kernel returns the zero Kernel if there is no record, or a damaged one.
func (m metadata) kernel(descriptor string) (k Kernel) {
	d := newPackReader(m[descriptor])
	d.eachKey(func(key []byte) {
		switch string(key) {
		case ".kernarg_segment_size":
			k.KernargSize = d.number()
		case ".group_segment_fixed_size":
			k.GroupSegmentSize = d.number()
		case ".private_segment_fixed_size":
			k.PrivateSegmentSize = d.number()
		case ".wavefront_size":
			k.WavefrontSize = int(d.number())
		case ".max_flat_workgroup_size":
			k.MaxWorkgroupSize = int(d.number())
		case ".args":
			d.eachItem(func() { k.add(d.arg()) })
		}
	})
	if d.err != nil {
		return Kernel{}
	}
	return k
}

func (d *packReader) arg() (arg Arg) {
	typeName := ""
	d.eachKey(func(key []byte) {
		switch string(key) {
		case ".name":
			arg.Name = string(d.text())
		case ".type_name":
			typeName = string(d.text())
		case ".offset":
			arg.Offset = d.number()
		case ".size":
			arg.Size = d.number()
		case ".value_kind":
			arg.Kind = string(d.text())
		}
	})
	arg.Type = typeFromName(typeName, arg)
	return arg
}

// spaceOfKind says where the arguments that the metadata knows to be pointers lead.
var spaceOfKind = map[string]wave.Space{"global_buffer": wave.Global, "dynamic_shared_pointer": wave.Local}

// packReader walks MessagePack without building it. It stops at the first error.
type packReader struct {
	*msgpack.Decoder
	data   []byte
	reader *bytes.Reader
	err    error
}

func newPackReader(data []byte) *packReader {
	r := bytes.NewReader(data)
	return &packReader{Decoder: msgpack.NewDecoder(r), data: data, reader: r}
}

func (d *packReader) rest() []byte { return d.data[len(d.data)-d.reader.Len():] }

func (d *packReader) number() uint32 {
	var n uint32
	n, d.err = d.DecodeUint32()
	return n
}

func (d *packReader) text() []byte {
	var n int
	if n, d.err = d.DecodeBytesLen(); d.err == nil && n > d.reader.Len() {
		d.err = elfread.ErrCutOff
	}
	if d.err != nil || n < 0 {
		return nil
	}
	rest := d.rest()
	d.reader.Reset(rest[n:])
	return rest[:n]
}

// eachKey calls visit at the value of each key of a map, and skips the value if visit leaves it.
func (d *packReader) eachKey(visit func(key []byte)) {
	var n int
	for n, d.err = d.DecodeMapLen(); n > 0 && d.err == nil; n-- {
		if key := d.text(); d.err == nil {
			before := d.reader.Len()
			if visit(key); d.reader.Len() == before {
				d.skip()
			}
		}
	}
}

func (d *packReader) eachItem(visit func()) {
	var n int
	for n, d.err = d.DecodeArrayLen(); n > 0 && d.err == nil; n-- {
		visit()
	}
}

// skip does not recurse as the library's does, so no nesting overflows the stack.
func (d *packReader) skip() {
	for pending := 1; pending > 0 && d.err == nil; pending-- {
		var n int
		switch code, err := d.PeekCode(); {
		case err != nil:
			d.err = err
		case msgpcode.IsFixedMap(code), code == msgpcode.Map16, code == msgpcode.Map32:
			n, d.err = d.DecodeMapLen()
			pending += 2 * n
		case msgpcode.IsFixedArray(code), code == msgpcode.Array16, code == msgpcode.Array32:
			n, d.err = d.DecodeArrayLen()
			pending += n
		case msgpcode.IsString(code), msgpcode.IsBin(code):
			d.text()
		case msgpcode.IsExt(code):
			d.err = errNotCodeObject
		default:
			d.err = d.Skip()
		}
	}
}
