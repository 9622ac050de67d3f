package replay

import (
	"encoding/binary"
	"math/bits"
	"slices"

	"gpudbg/internal/amd/interp"
	"gpudbg/wave"
)

// history is memory as a run has left it. What the run has not written comes
// from the dump, which shows it as it was later, at the stop.
type history struct {
	kernargs               []byte
	global, local, private overlay
	// readGlobal and readLocal mark what was taken from the dump, with the number of the load in each byte.
	readGlobal, readLocal overlay
	// feeds is the last run of each load that took data from the dump.
	feeds []feed
	// source is the number of the load being executed, and blocked its lanes that can load nothing.
	source  int
	blocked wave.LaneMask
	judged  Suspect
}

// feed is one run of a load that took data from the dump.
type feed struct {
	op      *op
	source  int
	step    int
	size    int
	lanes   wave.LaneMask
	address wave.Address
	space   wave.Space
}

// mutation changes what a feed loaded in some lanes: one bit of it, or all if there is a substitute.
type mutation struct {
	step       int
	lanes      wave.LaneMask
	bit        int
	substitute []byte
	// address and data are what the last of those lanes really loaded.
	address wave.Address
	data    []byte
}

func (h *history) full() bool {
	return h.global.full() || h.private.full() || h.local.full() || h.readGlobal.full()
}

// passBarrier forgets the wave's own writes to LDS, which others may now replace.
func (h *history) passBarrier() { h.local = overlay{} }

// tagShift puts a pointer's tag above every address and below the highest apertures.
const (
	tagShift = 52
	// narrowTag is the one spare bit among the 48 that a buffer descriptor keeps.
	narrowTag = 1 << 47
	tagMask   = 0xff<<tagShift | narrowTag
)

func (r *run) taggedKernargs() []byte {
	if r.tags == nil {
		return r.subject.Kernargs
	}
	tagged := slices.Clone(r.subject.Kernargs)
	for offset, tag := range r.tags {
		binary.LittleEndian.PutUint64(tagged[offset:], binary.LittleEndian.Uint64(tagged[offset:])+tag)
	}
	return tagged
}

// Allow implements [interp.Memory]. It judges the access, and allows it whatever the verdict.
func (r *run) Allow(w *interp.Wave, a *interp.Access) bool {
	h, o := &r.history, r.current
	h.blocked = 0
	if r.tags == nil {
		r.court.judge(&h.judged, a, r.flight.reached)
		h.blocked = h.judged.Invalid
		if !h.judged.Cleared() {
			s := &issued{Suspect: h.judged, op: o, starts: a.Address, step: r.steps, inputs: r.taints.ofAddress(o), path: r.taints.path, feeds: slices.Clone(h.feeds)}
			s.Returns = r.callers()
			if active, unknown := w.Exec(); unknown == 0 {
				s.Active = active
			}
			r.flight.add(s)
		}
	}
	data := r.taints.ofInputs(o)
	if a.Private != 0 {
		r.loaded |= r.taints.throughScratch(a, data)
	}
	shared := a.Lanes &^ a.Private
	if a.Kind != wave.Read && a.UnknownAddress&a.Private != 0 {
		h.private = overlay{}
	}
	switch {
	case a.Instruction.Access.ToLDS:
		h.passBarrier()
	case shared == 0:
	case a.Kind == wave.Read:
		r.beginLoad(a, shared)
	default:
		r.taints.stored |= data
		if a.UnknownAddress&a.Local != 0 {
			h.passBarrier()
		}
	}
	return true
}

func (r *run) beginLoad(a *interp.Access, lanes wave.LaneMask) {
	h := &r.history
	first := bits.TrailingZeros64(uint64(lanes))
	if a.UnknownAddress == 0 && a.Local == 0 && r.allLaunchData(a, lanes) {
		return
	}
	h.source = r.sourceOf(r.current)
	r.loaded |= 1 << h.source
	if !r.reads(h.source) {
		return
	}
	h.feeds = slices.DeleteFunc(h.feeds, func(f feed) bool { return f.op == r.current })
	h.feeds = append(h.feeds, feed{r.current, h.source, r.steps, a.Size, lanes, a.Address[first], a.Space(first)})
	if r.tags == nil {
		r.image.prefetch(a, lanes&^(a.Local|a.UnknownAddress|h.blocked))
	}
}

func (r *run) allLaunchData(a *interp.Access, lanes wave.LaneMask) bool {
	for lane := range lanes.All() {
		if !r.subject.isLaunchData(a.Address[lane]) {
			return false
		}
	}
	return true
}

// Load implements [interp.Memory].
func (r *run) Load(_ *interp.Wave, space wave.Space, lane int, addr wave.Address, p []byte) interp.Quality {
	h := &r.history
	if space == wave.PrivateLane {
		return readWhole(&h.private, privateKey(lane, addr), p)
	}
	written, read := &h.global, &h.readGlobal
	if space == wave.Local {
		written, read = &h.local, &h.readLocal
	} else if r.tags != nil {
		addr &^= tagMask
	}
	switch {
	case h.blocked.Has(lane) || r.current.Access.ToLDS:
		return interp.Unknown
	case r.current.Access.Kind == wave.Atomic:
		// What an atomic returned depended on when the other waves ran theirs.
		return interp.Unknown
	case space == wave.Global && r.subject.isLaunchData(addr):
		return r.loadLaunchData(addr, p)
	}
	if quality, some, all := written.read(addr, p); some {
		r.loaded |= r.taints.stored
		if !all {
			return interp.Unknown
		}
		return quality
	}
	if !r.reads(h.source) {
		return interp.Unknown
	}
	quality := r.image.read(space, lane, addr, p)
	var marks [lineSize]byte
	for i := range marks[:min(len(p), lineSize)] {
		marks[i] = byte(h.source)
	}
	read.write(addr, marks[:min(len(p), lineSize)], interp.Exact)
	if m := r.mutation; m != nil && m.step == r.steps && m.lanes.Has(lane) && m.bit/8 < len(p) {
		m.address, m.data = addr, slices.Clone(p)
		if copy(p, m.substitute) == 0 {
			p[m.bit/8] ^= 1 << (m.bit % 8)
		}
	}
	return quality
}

func readWhole(o *overlay, addr wave.Address, p []byte) interp.Quality {
	if quality, _, all := o.read(addr, p); all {
		return quality
	}
	return interp.Unknown
}

func (r *run) loadLaunchData(addr wave.Address, p []byte) interp.Quality {
	kernargs, offset := r.history.kernargs, uint64(addr-r.subject.Dispatch.KernargAddress)
	quality := interp.Exact
	if offset >= uint64(len(kernargs)) || offset+uint64(len(p)) > uint64(len(kernargs)) {
		quality = r.image.read(wave.Global, 0, addr, p)
	}
	if offset < uint64(len(kernargs)) {
		copy(p, kernargs[offset:])
	}
	return quality
}

// Store implements [interp.Memory].
func (r *run) Store(_ *interp.Wave, space wave.Space, lane int, addr wave.Address, p []byte, quality interp.Quality) {
	h := &r.history
	if space == wave.PrivateLane {
		h.private.write(privateKey(lane, addr), p, quality)
		return
	}
	written, read := &h.global, &h.readGlobal
	if space == wave.Local {
		written, read = &h.local, &h.readLocal
	} else if r.tags != nil {
		addr &^= tagMask
	}
	if h.blocked.Has(lane) {
		return
	}
	if r.current.Access.Kind == wave.Atomic {
		quality = interp.Unknown
	}
	written.write(addr, p, quality)
	if read.lines == nil || r.settled {
		return
	}
	// The dump shows this store's data, and not what an earlier load saw there.
	for i := range p {
		var source [1]byte
		if _, was, _ := read.read(addr+wave.Address(i), source[:]); was {
			r.overwritten |= 1 << source[0]
		}
	}
}
