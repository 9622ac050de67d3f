package recorder

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

func (r *Record) Resident() int64 {
	var stat unix.Stat_t
	_ = unix.Fstat(int(r.file.Fd()), &stat)
	return stat.Blocks * 512
}

func (r *Record) WordsInUse() (offsets []uintptr) {
	for i, word := range unsafe.Slice((*uint64)(unsafe.Pointer(&readTable[header](r.file, 0, wholeRecord)[0])), unsafe.Sizeof(layout{})/8) {
		if word != 0 {
			offsets = append(offsets, uintptr(8*i))
		}
	}
	return offsets
}

const wholeRecord = int(unsafe.Sizeof(layout{})/unsafe.Sizeof(header{})) + 1

func (r *Record) Damage(offset uintptr, value uint64) (repair func()) {
	before := make([]byte, 8)
	_, _ = r.file.ReadAt(before, int64(offset))
	r.setWord(offset, value)
	return func() { _, _ = r.file.WriteAt(before, int64(offset)) }
}

func (r *Record) Unwinds() uint64 { return r.header().unwinds }
