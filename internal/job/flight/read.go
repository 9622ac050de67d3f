package flight

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"gpudbg/internal/base/terminal"
	"gpudbg/internal/job/answer"
	"gpudbg/internal/store/unpack"
)

const (
	maxGroups  = 4096
	maxEntries = 1 << 20
	// maxListed bounds the text of all groups' members, which a pickle can repeat at no cost.
	maxListed = 64 << 20
	// keptDone calls are enough to compare with those in which other ranks are stuck.
	keptDone = 2
	// keptTransfers is more than a pipeline stage has under way.
	keptTransfers = 8
)

func isPickle(head []byte) bool {
	return len(head) > 2 && head[0] == opProtocol && head[1] >= 2 && head[1] <= 5
}

// Recognise reports whether a file that starts with head is a flight recorder's dump.
func Recognise(head []byte) bool {
	if isPickle(head) {
		return hasKey(head, "%s")
	}
	head, _ = io.ReadAll(unpack.Text(bufio.NewReader(bytes.NewReader(head)))) // reading memory does not fail
	return bytes.HasPrefix(bytes.TrimLeft(head, "\uFEFF \t\r\n"), []byte("{")) && Quoted(head)
}

// Quoted reports whether text has a dump's JSON in it, whatever else it has.
func Quoted(text []byte) bool { return hasKey(text, `"%s"`) }

func hasKey(head []byte, format string) bool {
	return slices.ContainsFunc([]string{"pg_config", "pg_status", "profiling_name", "collective_seq_id", "nccl_comm_state"},
		func(key string) bool { return bytes.Contains(head, fmt.Appendf(nil, format, key)) })
}

// Reader reads a job's files, on any number of goroutines. The zero value will do.
type Reader struct {
	scratch sync.Pool
	// members spares each of ten thousand files the reading of the same ten thousand numbers.
	mutex   sync.Mutex
	members map[string]Members
}

type scratch struct {
	file bytes.Buffer
	tree tree
}

// Read reads one dump, which was written at that time and has at least that size. It leaves the rank, path and host to the caller.
func (r *Reader) Read(from io.Reader, size int64, written time.Time) (*Dump, error) {
	s, _ := r.scratch.Get().(*scratch)
	if s == nil {
		s = &scratch{}
	}
	defer r.scratch.Put(s)
	// A buffer that doubles its way there clears up to four times the file's size.
	s.file.Reset()
	s.file.Grow(int(min(size, maxSize)) + bytes.MinRead)
	dump, err := r.read(s, from, written)
	if err != nil {
		return nil, fmt.Errorf("a flight recorder's dump, but %w", err)
	}
	return dump, nil
}

func (r *Reader) read(s *scratch, from io.Reader, written time.Time) (*Dump, error) {
	buffered := bufio.NewReader(from)
	if head, _ := buffered.Peek(3); isPickle(head) {
		from = buffered
	} else {
		from = unpack.Text(buffered)
	}
	if _, err := s.file.ReadFrom(io.LimitReader(from, maxSize+1)); err != nil {
		return nil, fmt.Errorf("it breaks off: %w", err)
	} else if s.file.Len() > maxSize {
		return nil, fmt.Errorf("it is over %s", terminal.Size(maxSize))
	}
	var root value
	var err error
	if isPickle(s.file.Bytes()) {
		root, err = s.tree.decodePickle(s.file.Bytes())
	} else {
		root, err = s.tree.decodeJSON(s.file.Bytes())
	}
	if err != nil {
		return nil, err
	}
	d := &digest{tree: &s.tree, written: written, byName: map[string]*history{}}
	if err := cmp.Or(d.readConfig(d.field(root, "pg_config"), r), d.readEntries(root)); err != nil {
		return nil, err
	}
	d.readStatus(d.field(root, "pg_status"))
	dump := &Dump{Groups: make([]Group, len(d.groups))}
	for i, h := range d.groups {
		dump.Groups[i] = d.summary(h)
	}
	return dump, nil
}

func (r *Reader) membersOf(listed []byte) Members {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	members, ok := r.members[string(listed)]
	if !ok {
		if r.members == nil {
			r.members = map[string]Members{}
		}
		members = membersOf(string(listed))
		r.members[string(listed)] = members
	}
	return members
}

// digest cuts a tree down to a Dump.
type digest struct {
	*tree
	written time.Time
	groups  []*history
	byName  map[string]*history
}

// history is a group, and its entries that may be worth keeping.
type history struct {
	Group
	// id is the rank's own number for the group, under which pg_status has it.
	id             string
	transfers      bool
	done, pending  []entry
	pendingCollect bool
}

// entry is the cheap part of a call. The rest is read only of those that are kept.
type entry struct {
	fields         value
	record, number int64
	state          State
	transfer       bool
}

var errTooManyGroups = fmt.Errorf("it has over %s", terminal.Count(maxGroups, "process group"))

func (d *digest) group(name string) *history {
	if d.byName[name] == nil && len(d.groups) < maxGroups {
		d.byName[name] = &history{Group: Group{Name: name}}
		d.groups = append(d.groups, d.byName[name])
	}
	return d.byName[name]
}

func (d *digest) readConfig(config value, r *Reader) error {
	total := 0
	for name, fields := range d.pairs(config, maxValues) {
		listed := d.bytes(d.field(fields, "ranks"))
		if total += len(listed) + len(name) + mostKeys; total > maxListed {
			return fmt.Errorf("its groups' members take over %s", terminal.Size(maxListed))
		}
		// gloo leaves one item without a name.
		if len(name) == 0 {
			continue
		}
		h := d.group(string(name))
		if h == nil {
			return errTooManyGroups
		}
		h.Purpose, h.Members = d.text(d.field(fields, "desc")), r.membersOf(listed)
	}
	return nil
}

func (d *digest) readEntries(root value) error {
	entries := d.field(root, "entries")
	if entries.kind != kindList && d.field(root, "pg_config").kind != kindList {
		return errors.New("it has neither entries nor groups")
	}
	var record int64
	for fields := range d.each(entries, maxValues) {
		if record++; record > maxEntries {
			return fmt.Errorf("it has over %s entries", terminal.Number(maxEntries))
		}
		if err := d.readEntry(entry{fields: fields, record: record, state: Queued}); err != nil {
			return err
		}
	}
	return nil
}

func (d *digest) readEntry(e entry) error {
	var group, id value
	var op []byte
	retired := false
	for key, v := range d.pairs(e.fields, mostKeys) {
		switch string(key) {
		case "process_group":
			group = v
		case "pg_id":
			id = v
		case "collective_seq_id", "seq_id":
			e.number = d.number(v)
		case "profiling_name":
			op = d.bytes(v)
		case "retired":
			retired = v.n != 0
		case "state":
			switch string(d.bytes(v)) {
			case "completed":
				e.state = Done
			case "started":
				e.state = Started
			}
		}
	}
	backend, op, _ := bytes.Cut(op[:min(len(op), mostKeys)], []byte(":"))
	if len(op) == 0 {
		return errors.New("an entry has no profiling_name")
	}
	h := d.groupOf(group, id)
	if h == nil {
		return errTooManyGroups
	}
	// NCCL's watchdog also retires what has timed out.
	if retired && e.state != Done && string(backend) == "gloo" {
		e.state = Ended
	}
	e.transfer = bytes.HasPrefix(op, []byte("send")) || bytes.HasPrefix(op, []byte("recv"))
	h.add(e, string(op) == "coalesced")
	return nil
}

func (d *digest) groupOf(group, id value) *history {
	name, purpose := cmp.Or(group, id), value{}
	if group.kind == kindList {
		name = d.items[d.lists[group.n].first]
		purpose = d.items[name.next]
	}
	if h := d.byName[string(d.bytes(name)[:min(len(d.bytes(name)), mostKeys)])]; h != nil && h.id != "" {
		return h
	}
	h := d.group(d.text(name))
	if h != nil {
		h.id, h.Purpose = d.text(id), d.text(purpose)
	}
	return h
}

func (h *history) add(e entry, coalesced bool) {
	// A batch of transfers ends in an entry that stands for them all, and only that one is ever seen to finish.
	if last := len(h.pending) - 1; coalesced && last >= 0 && h.pending[last].transfer {
		for e.state == Done && len(h.pending) > 0 && h.pending[len(h.pending)-1].transfer {
			h.pending = h.pending[:len(h.pending)-1]
		}
		return
	}
	if h.transfers = h.transfers || e.transfer; coalesced && h.transfers {
		return
	}
	if e.transfer {
		if !e.state.over() && len(h.pending) < keptTransfers {
			h.pending = append(h.pending, e)
		}
		return
	}
	h.Entered = max(h.Entered, e.number)
	if !e.state.over() {
		if !h.pendingCollect {
			// A dump may leave out the calls that have finished.
			h.pending, h.pendingCollect, h.Finished = append(h.pending, e), true, max(h.Finished, e.number-1)
		}
		return
	}
	// A GPU runs a group's collectives in order. gloo has two threads.
	if h.Finished = max(h.Finished, e.number); e.state == Done && h.pendingCollect {
		h.pending, h.pendingCollect = slices.DeleteFunc(h.pending, func(p entry) bool { return !p.transfer }), false
	}
	if len(h.done) == keptDone {
		h.done = slices.Delete(h.done, 0, 1)
	}
	h.done = append(h.done, e)
}

// readStatus adds the counters of NCCL's groups, which outlive their entries.
func (d *digest) readStatus(status value) {
	counters := map[string]value{}
	var ids []string
	for id, fields := range d.pairs(status, maxGroups) {
		if id = id[:min(len(id), mostKeys)]; counters[string(id)].kind == kindNone {
			counters[string(id)], ids = fields, append(ids, string(id))
		}
	}
	d.inferIDs(ids)
	for _, h := range d.groups {
		// The counters are of transfers too, where there are any.
		if fields, ok := counters[h.id]; ok && h.Members != "" && !h.transfers {
			h.Entered = max(h.Entered, d.number(d.field(fields, "last_enqueued_collective")))
			if !h.pendingCollect {
				h.Finished = max(h.Finished, d.number(d.field(fields, "last_completed_collective")))
			}
		}
	}
}

// inferIDs finds the ids of groups without entries. Names and ids both count up as groups are made.
func (d *digest) inferIDs(ids []string) {
	byNumber := func(a, b string) int { return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b)) }
	slices.SortFunc(ids, byNumber)
	slices.SortFunc(d.groups, func(a, b *history) int { return byNumber(a.Name, b.Name) })
	if len(ids) != len(d.groups) {
		return
	}
	for i, h := range d.groups {
		if _, err := strconv.ParseUint(h.Name, 10, 20); err != nil || h.id != "" && h.id != ids[i] {
			return
		}
	}
	for i, h := range d.groups {
		h.id = ids[i]
	}
}

func (d *digest) summary(h *history) Group {
	for _, e := range slices.Concat(h.done, h.pending) {
		h.Calls = append(h.Calls, d.call(e))
	}
	slices.SortFunc(h.Calls, func(a, b Call) int { return cmp.Compare(a.Record, b.Record) })
	if h.Purpose == "undefined" {
		h.Purpose = ""
	}
	return h.Group
}

func (d *digest) call(e entry) Call {
	const mostTensors, mostAxes = 64, 16
	c := Call{Record: e.record, Number: e.number, State: e.state, Transfer: e.transfer, Place: d.place(d.field(e.fields, "frames"))}
	_, name, _ := strings.Cut(d.text(d.field(e.fields, "profiling_name")), ":")
	// A transfer is called "send 0->1" or "recv 1<-0".
	op, ends, _ := strings.Cut(name, " ")
	if c.Op = op; c.Transfer {
		var err error
		if c.Peer, err = strconv.Atoi(ends[strings.LastIndexAny(ends, "->")+1:]); err != nil {
			c.Peer = -1
		}
	}
	for tensor := range d.each(d.field(e.fields, "input_sizes"), mostTensors) {
		elements := int64(1)
		for axis := range d.each(tensor, mostAxes) {
			elements *= d.number(axis)
		}
		c.Elements += elements
	}
	for name := range d.each(d.field(e.fields, "input_dtypes"), 1) {
		c.Type = d.text(name)
	}
	c.Timeout = time.Duration(d.number(d.field(e.fields, "timeout_ms"))) * time.Millisecond
	if created := d.number(d.field(e.fields, "time_created_ns")); created > 0 {
		c.Waited = max(d.written.Sub(time.Unix(0, created)), 0)
	}
	return c
}

// place prefers the user's own frame, and then one of any package above PyTorch.
func (d *digest) place(frames value) (place string) {
	const mostFrames = 128
	for frame := range d.each(frames, mostFrames) {
		file := d.text(d.field(frame, "filename"))
		if !strings.HasSuffix(file, ".py") || strings.Contains(file, "/torch/") {
			continue
		}
		here := answer.Place(file, int(d.number(d.field(frame, "line"))))
		if !answer.InPythonLibrary(file) {
			return here
		}
		place = cmp.Or(place, here)
	}
	return place
}
