// Package testflight writes flight-recorder dumps for tests and benchmarks, with
// the keys, opcodes and sharing of strings that PyTorch's own pickler uses.
package testflight

import (
	"encoding/binary"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

// State is how far a call has got.
type State string

// The states.
const (
	Scheduled State = "scheduled"
	Started   State = "started"
	Completed State = "completed"
)

// Group is a process group. Without Ranks it is left out of pg_config, as gloo's are.
type Group struct {
	Name, Purpose string
	Ranks         []int
}

// Call is one entry. Op is its profiling name, such as "nccl:all_reduce".
type Call struct {
	Group    int
	Op, Type string
	Size     int
	Line     int
	State    State
}

// Start is the time of a dump's first call. Each next one is a millisecond later.
var Start = time.Date(2026, 3, 2, 4, 0, 0, 0, time.UTC)

// Timeout is that of every call.
const Timeout = 10 * time.Minute

type pickler struct {
	out  []byte
	memo map[string]int
}

func (p *pickler) op(codes string) { p.out = append(p.out, codes...) }

func (p *pickler) memoOp(short, long byte, id int) {
	if id <= math.MaxUint8 {
		p.out = append(p.out, short, byte(id))
	} else {
		p.out = binary.LittleEndian.AppendUint32(append(p.out, long), uint32(id))
	}
}

func (p *pickler) text(texts ...string) {
	for _, text := range texts {
		if id, ok := p.memo[text]; ok {
			p.memoOp('h', 'j', id)
			continue
		}
		p.out = append(binary.LittleEndian.AppendUint32(append(p.out, 'X'), uint32(len(text))), text...)
		p.memoOp('q', 'r', len(p.memo))
		p.memo[text] = len(p.memo)
	}
}

func (p *pickler) number(key string, n int64) {
	if key != "" {
		p.text(key)
	}
	switch {
	case n >= 0 && n <= math.MaxUint8:
		p.out = append(p.out, 'K', byte(n))
	case n >= 0 && n <= math.MaxUint16:
		p.out = binary.LittleEndian.AppendUint16(append(p.out, 'M'), uint16(n))
	case n == int64(int32(n)):
		p.out = binary.LittleEndian.AppendUint32(append(p.out, 'J'), uint32(n))
	default:
		p.out = binary.LittleEndian.AppendUint64(append(p.out, 0x8a, 8), uint64(n))
	}
}

func (p *pickler) flag(key string, set bool) {
	p.text(key)
	if set {
		p.op("\x88")
	} else {
		p.op("\x89")
	}
}

// progress is a group's counters.
type progress struct{ collectives, transfers, completed int64 }

// Pickle returns the dump of a rank that made the calls.
func Pickle(groups []Group, calls []Call) []byte {
	p := &pickler{memo: map[string]int{}}
	p.op("\x80\x02}(")
	p.text("version", "2.10", "pg_config")
	p.op("}(")
	for _, g := range groups {
		if g.Ranks != nil {
			p.text(g.Name)
			p.op("}(")
			p.text("name", g.Name, "desc", g.Purpose, "ranks", strings.ReplaceAll(fmt.Sprint(g.Ranks), " ", ", "))
			p.op("u")
		}
	}
	p.op("u")
	p.text("entries")
	p.op("](")
	counters := make([]progress, len(groups))
	for id, call := range calls {
		p.entry(int64(id), call, groups[call.Group], &counters[call.Group])
	}
	p.op("e")
	p.text("pg_status")
	p.op("}(")
	for id, c := range counters {
		p.text(strconv.Itoa(id))
		p.op("}(")
		p.number("last_enqueued_collective", c.collectives)
		p.number("last_started_collective", -1)
		p.number("last_completed_collective", c.completed)
		p.op("u")
	}
	p.op("uu.")
	return p.out
}

func (p *pickler) entry(id int64, call Call, group Group, c *progress) {
	_, name, _ := strings.Cut(call.Op, ":")
	transfer, done := strings.Contains(name, " "), call.State == Completed
	if transfer {
		c.transfers++
	} else if c.collectives++; done {
		c.completed = c.collectives
	}
	p.op("}(")
	p.text("frames")
	p.op("](}(")
	p.text("name", name, "filename", "/venv/lib/python3.12/site-packages/torch/distributed/distributed_c10d.py")
	p.number("line", 3245)
	p.op("u}(")
	p.text("name", "step", "filename", "/src/train.py")
	p.number("line", int64(call.Line))
	p.op("ue")
	p.number("record_id", id)
	p.number("pg_id", int64(call.Group))
	p.text("process_group", group.Name, group.Purpose)
	p.op("\x86")
	p.text("thread_name", "python", "thread_id", "139893608322880")
	p.number("collective_seq_id", c.collectives)
	p.number("p2p_seq_id", c.transfers)
	p.number("op_id", c.collectives+c.transfers)
	p.text("profiling_name", call.Op)
	created := Start.UnixNano() + id*int64(time.Millisecond)
	p.number("time_created_ns", created)
	for _, side := range []string{"input", "output"} {
		p.text(side + "_sizes")
		p.op("](](")
		p.number("", int64(call.Size))
		p.op("ee")
		p.text(side + "_dtypes")
		p.op("](")
		p.text(call.Type)
		p.op("e")
	}
	// gloo has no events to ask, so its calls stay scheduled.
	if strings.HasPrefix(call.Op, "gloo:") {
		call.State = Scheduled
	}
	p.text("state", string(call.State), "time_discovered_started_ns")
	p.op("N")
	if p.text("time_discovered_completed_ns"); call.State == Completed {
		p.number("", created+1000)
	} else {
		p.op("N")
	}
	p.flag("retired", done)
	p.number("timeout_ms", Timeout.Milliseconds())
	p.flag("is_p2p", transfer)
	p.op("u")
}

// Together is how many ranks a tensor-parallel group of [Stalled] has.
const Together = 8

// Stalled returns the dump of one rank of a job in which the late rank has not made the last of so many calls.
func Stalled(rank, ranks, late, entries int) []byte {
	world := make([]int, ranks)
	for i := range world {
		world[i] = i
	}
	first := rank / Together * Together
	groups := []Group{{"0", "default_pg", world}, {strconv.Itoa(1 + rank/Together), "tensor_parallel", world[first:min(first+Together, ranks)]}}
	calls := make([]Call, entries)
	for i := range calls {
		calls[i] = Call{Group: 1, Op: "nccl:all_reduce", Type: "BFloat16", Size: 1 << 24, Line: 20, State: Completed}
		if (entries-1-i)%4 == 0 {
			calls[i].Group, calls[i].Line = 0, 32
		}
	}
	if calls[entries-1].State = Scheduled; rank == late {
		calls = calls[:entries-1]
	}
	return Pickle(groups, calls)
}
