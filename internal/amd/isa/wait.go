package isa

// Counter counts a wave's operations of one kind that have not yet completed.
//
// Vector memory operations on one counter complete in the order of issue.
// Scalar loads do not, nor do flat accesses, which count twice: for those
// only a wait for zero proves completion.
type Counter uint8

// The counters. Which of them an instruction uses depends on the GPU.
const (
	// LoadCounter is vmcnt or loadcnt. On gfx9 it counts vector stores too.
	LoadCounter Counter = iota
	// StoreCounter is vscnt or storecnt, from gfx10 on.
	StoreCounter
	// LGKMCounter counts LDS and scalar memory operations and messages, before gfx12.
	LGKMCounter
	// DSCounter and KMCounter take over LDS and the rest of LGKMCounter on gfx12.
	DSCounter
	KMCounter
	ExportCounter
	SampleCounter
	BVHCounter
	// NumCounters is above every counter.
	NumCounters
)

// CounterSet has bit n set for Counter n.
type CounterSet uint8

// Has reports whether c is in the set.
func (s CounterSet) Has(c Counter) bool { return s>>c&1 != 0 }

// Wait is what an instruction waits for. The zero value waits for nothing.
type Wait struct {
	Counters CounterSet
	// Limit is how many operations may stay outstanding on each of Counters.
	Limit [NumCounters]uint8
}

// For returns the number that c must fall to, if it is waited for.
func (w Wait) For(c Counter) (limit int, waits bool) {
	return int(w.Limit[c]), w.Counters.Has(c)
}

// field records a wait for the value in the given bits; all ones mean no wait.
func (w *Wait) field(c Counter, value uint16, width uint) {
	most := uint16(1)<<width - 1
	if value &= most; value != most {
		w.Counters |= 1 << c
		w.Limit[c] = uint8(value)
	}
}

// Wait returns what the instruction waits for. A wait whose count comes from
// a register proves nothing without the value, and is left out.
func (in *Instruction) Wait() Wait {
	var w Wait
	if in.Format != SOPP && (in.Format != SOPK || len(in.Src) == 0 || in.Src[0].Kind != Null) {
		return w
	}
	n := in.Immediate
	switch in.Name {
	case "s_waitcnt":
		return packedWait(in.Target.Generation(), n)
	case "s_wait_idle":
		w.Counters = 1<<NumCounters - 1
	case "s_waitcnt_vmcnt", "s_wait_loadcnt":
		w.field(LoadCounter, n, 6)
	case "s_waitcnt_vscnt", "s_wait_storecnt":
		w.field(StoreCounter, n, 6)
	case "s_waitcnt_lgkmcnt":
		w.field(LGKMCounter, n, 6)
	case "s_waitcnt_expcnt", "s_wait_expcnt":
		w.field(ExportCounter, n, 3)
	case "s_wait_dscnt":
		w.field(DSCounter, n, 6)
	case "s_wait_kmcnt":
		w.field(KMCounter, n, 5)
	case "s_wait_samplecnt":
		w.field(SampleCounter, n, 6)
	case "s_wait_bvhcnt":
		w.field(BVHCounter, n, 3)
	case "s_wait_loadcnt_dscnt":
		w.field(LoadCounter, n>>8, 6)
		w.field(DSCounter, n, 6)
	case "s_wait_storecnt_dscnt":
		w.field(StoreCounter, n>>8, 6)
		w.field(DSCounter, n, 6)
	}
	return w
}

func packedWait(generation Generation, n uint16) Wait {
	var w Wait
	switch generation {
	case GFX9, GFX10:
		w.field(LoadCounter, n&15|n>>14<<4, 6)
		w.field(ExportCounter, n>>4, 3)
		if generation == GFX9 {
			w.field(LGKMCounter, n>>8, 4)
		} else {
			w.field(LGKMCounter, n>>8, 6)
		}
	case GFX11:
		w.field(LoadCounter, n>>10, 6)
		w.field(ExportCounter, n, 3)
		w.field(LGKMCounter, n>>4, 6)
	case GFX12:
		// gfx12 keeps the opcode, ignores its operand and waits for everything.
		w.Counters = 1<<NumCounters - 1
	}
	return w
}
