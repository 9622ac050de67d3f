package replay

import (
	"gpudbg/internal/amd/interp"
	"gpudbg/wave"
)

const (
	lineSize = 64
	// maxLines bounds an overlay at a few tens of MiB.
	maxLines = 1 << 18
)

// line is the bytes of an overlay around one address. Its masks have a bit for each.
type line struct {
	data                       [lineSize]byte
	held, unknown, approximate uint64
}

// overlay is a sparse set of bytes, each with its quality.
type overlay struct {
	lines    map[wave.Address]*line
	lastKey  wave.Address
	lastLine *line
}

func (o *overlay) full() bool { return len(o.lines) >= maxLines }

func (o *overlay) line(addr wave.Address, create bool) *line {
	key := addr / lineSize
	if o.lastLine != nil && key == o.lastKey {
		return o.lastLine
	}
	l := o.lines[key]
	if l == nil && create {
		if o.lines == nil {
			o.lines = map[wave.Address]*line{}
		}
		l = &line{}
		o.lines[key] = l
	}
	o.lastKey, o.lastLine = key, l
	return l
}

// span returns the part of n bytes at addr that lies in one line.
func span(addr wave.Address, n int) (offset, size int, mask uint64) {
	offset = int(addr % lineSize)
	size = min(n, lineSize-offset)
	return offset, size, (1<<size - 1) << offset
}

func (o *overlay) write(addr wave.Address, p []byte, quality interp.Quality) {
	for len(p) > 0 {
		offset, size, mask := span(addr, len(p))
		l := o.line(addr, true)
		copy(l.data[offset:], p[:size])
		l.held, l.unknown, l.approximate = l.held|mask, l.unknown&^mask, l.approximate&^mask
		switch quality {
		case interp.Unknown:
			l.unknown |= mask
		case interp.Approximate:
			l.approximate |= mask
		}
		addr, p = addr+wave.Address(size), p[size:]
	}
}

// read copies the bytes that the overlay holds into p, and leaves the rest. It
// returns their worst quality, and whether there were any, and all.
func (o *overlay) read(addr wave.Address, p []byte) (quality interp.Quality, some, all bool) {
	all = true
	for len(p) > 0 {
		offset, size, mask := span(addr, len(p))
		l := o.line(addr, false)
		switch {
		case l == nil || l.held&mask == 0:
			all = false
		case l.held&mask == mask:
			some = true
			copy(p[:size], l.data[offset:])
		default:
			some, all = true, false
			for i := range size {
				if l.held>>(offset+i)&1 != 0 {
					p[i] = l.data[offset+i]
				}
			}
		}
		if l != nil && l.unknown&mask != 0 {
			quality = interp.Unknown
		} else if l != nil && l.approximate&mask != 0 {
			quality = max(quality, interp.Approximate)
		}
		addr, p = addr+wave.Address(size), p[size:]
	}
	return quality, some, all
}

// privateKey places a lane's scratch in an overlay that holds all lanes'.
func privateKey(lane int, addr wave.Address) wave.Address {
	return wave.Address(lane)<<32 | addr&(1<<32-1)
}

// image is the dump's memory as a wave sees it. It reads each byte once, and no more bytes than are asked for.
type image struct {
	subject                *Subject
	global, local, private overlay
}

func (m *image) read(space wave.Space, lane int, addr wave.Address, p []byte) interp.Quality {
	cache, key := &m.global, addr
	switch space {
	case wave.Local:
		cache = &m.local
	case wave.PrivateLane:
		cache, key = &m.private, privateKey(lane, addr)
	}
	if quality, _, all := cache.read(key, p); all {
		return quality
	}
	if cache.full() {
		return interp.Unknown
	}
	var err error
	if space == wave.Global {
		_, err = m.subject.Memory.ReadAt(p, addr)
	} else {
		_, err = m.subject.Wave.ReadAt(p, space, lane, addr)
	}
	if err != nil {
		return interp.Unknown
	}
	cache.write(key, p, interp.Exact)
	return interp.Exact
}

// prefetch reads with one call what neighbouring lanes are about to ask for one by one.
func (m *image) prefetch(a *interp.Access, lanes wave.LaneMask) {
	var buffer [64 * 16]byte
	var run wave.Range
	flush := func() {
		if size := run.Size(); size > uint64(a.Size) {
			m.read(wave.Global, 0, run.Start, buffer[:size])
		}
	}
	for lane := range lanes.All() {
		if a.Address[lane] != run.End || run.Size()+uint64(a.Size) > uint64(len(buffer)) {
			flush()
			run.Start = a.Address[lane]
		}
		run.End = a.Address[lane] + wave.Address(a.Size)
	}
	flush()
}
