package extract

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"gpudbg/wave"
)

// Location is an address in one of the address spaces, written as ROCgdb does: local#0x40.
type Location struct {
	Space   wave.Space
	Address wave.Address
}

// ParseLocation reads ADDRESS or SPACE#ADDRESS.
func ParseLocation(text string) (Location, error) {
	at := Location{Space: wave.Global}
	if space, address, ok := strings.Cut(text, "#"); ok {
		at.Space, text = wave.Space(space), address
	}
	if !slices.Contains([]wave.Space{wave.Global, wave.Generic, wave.Local, wave.PrivateLane, wave.PrivateWave}, at.Space) {
		return at, fmt.Errorf("no address space is called %q: there are global, generic, local, private_lane and private_wave", at.Space)
	}
	return at, at.Address.UnmarshalText([]byte(text))
}

// Memory is a run of bytes to save.
type Memory struct {
	Location
	// Size 0 means up to the end of the mapping or of the workgroup's memory.
	Size uint64
	// Wave and Lane say whose memory it is, outside the global space.
	Wave wave.ID
	Lane int
	// Array, if set, makes the file a NumPy array.
	Array *Array
}

// Copy copies the bytes, and fails if the snapshot lacks any.
func (m Memory) Copy(w io.Writer, snapshot *wave.Snapshot, progress func(done, total int64)) error {
	read, err := m.resolve(snapshot)
	if err != nil {
		return err
	}
	convert := func(chunk []byte) []byte { return chunk }
	if m.Array != nil {
		header, err := m.Array.header(m.Size)
		if err != nil {
			return err
		}
		if _, err := w.Write(header); err != nil {
			return err
		}
		convert = m.Array.convert
	}
	buffer := make([]byte, min(m.Size, 1<<20))
	for done := uint64(0); done < m.Size; {
		chunk := buffer[:min(uint64(len(buffer)), m.Size-done)]
		if n, err := read(chunk, m.Address+wave.Address(done)); err != nil && done+uint64(n) == 0 {
			return err
		} else if err != nil {
			return fmt.Errorf("%w; --size %d saves what comes before it", err, done+uint64(n))
		}
		if _, err := w.Write(convert(chunk)); err != nil {
			return err
		}
		done += uint64(len(chunk))
		progress(int64(done), int64(m.Size))
	}
	return nil
}

// resolve finds the wave and settles Size.
func (m *Memory) resolve(snapshot *wave.Snapshot) (func([]byte, wave.Address) (int, error), error) {
	if m.Array != nil && m.Size == 0 {
		m.Size = m.Array.size()
	}
	if m.Space == wave.Global {
		mapping, ok := snapshot.Memory.Map().Find(m.Address)
		if m.Size == 0 && !ok {
			return nil, &wave.MemoryError{Address: m.Address, Err: wave.ErrUnmapped}
		} else if m.Size == 0 {
			m.Size = uint64(mapping.End - m.Address)
		}
		return snapshot.Memory.ReadAt, nil
	}
	i := slices.IndexFunc(snapshot.Waves, func(w *wave.Wave) bool { return w.ID == m.Wave })
	if i < 0 && m.Wave != 0 {
		return nil, fmt.Errorf("there is no wave %d: `gpucore waves` lists them", m.Wave)
	} else if i < 0 {
		return nil, fmt.Errorf("%s memory belongs to a wave: give --wave with a number that `gpucore waves` shows", m.Space)
	}
	w := snapshot.Waves[i]
	if m.Size == 0 && m.Space == wave.Local {
		m.Size = wave.Range{Start: m.Address, End: wave.Address(w.Workgroup.LocalSize)}.Size()
	}
	if m.Size == 0 {
		return nil, errors.New("give --size or --shape")
	}
	return func(p []byte, addr wave.Address) (int, error) { return w.ReadAt(p, m.Space, m.Lane, addr) }, nil
}
