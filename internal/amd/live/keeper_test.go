package live

import (
	"bytes"
	"errors"
	"testing"

	"gpudbg/wave"
)

// flat is memory from address 0 on.
type flat []byte

func (flat) Map() *wave.MemoryMap { return &wave.MemoryMap{} }

func (f flat) ReadAt(p []byte, addr wave.Address) (int, error) {
	if n := copy(p, f[min(int(addr), len(f)):]); n < len(p) {
		return n, &wave.MemoryError{Address: addr + wave.Address(n), Err: wave.ErrUnmapped}
	}
	return len(p), nil
}

func TestKeeper(t *testing.T) {
	const size = 3 * bulkStep
	memory := flat(bytes.Repeat([]byte{1}, size))
	k := newKeeper(memory)
	bulk := []wave.Range{wave.RangeOf(5*pageSize+100, bulkStep+7), wave.RangeOf(6*pageSize, 10), wave.RangeOf(100, 50)}
	k.keepBulk(bulk, memory.ReadAt)
	k.keep(wave.RangeOf(2*pageSize+1, pageSize))
	k.withhold([]wave.Range{wave.RangeOf(size-10, 5)})
	k.seal()

	want := make([]byte, size-10)
	for _, r := range append(bulk, wave.RangeOf(2*pageSize, 2*pageSize)) {
		copy(want[r.Start:r.End], memory)
	}
	clear(memory)
	got := make([]byte, size)
	if n, err := k.ReadAt(got, 0); !errors.Is(err, wave.ErrNotSaved) || !bytes.Equal(got[:n], want) {
		t.Errorf("it read %d bytes, which are not the old where kept and the new elsewhere: %v", n, err)
	}
	if n, err := k.ReadAt(got[:10], size-5); n != 5 || !errors.Is(err, wave.ErrUnmapped) {
		t.Errorf("across the end it read %d bytes: %v", n, err)
	}
}
