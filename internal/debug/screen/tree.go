package screen

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"gpudbg/internal/base/terminal"
	"gpudbg/internal/debug/session"
	"gpudbg/internal/debug/shell"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/internal/diagnose"
	"gpudbg/internal/diagnose/finding"
	"gpudbg/wave"
)

// node is a GPU, queue, dispatch, workgroup or wave, or the host or one of its threads. Rows are found by walking from
// a node to its neighbours, so that nothing costs more than what is on the screen.
type node struct {
	parent   *node
	children []*node
	// index is the node's place among its parent's children.
	index, depth int
	open         bool
	// label is nil for a workgroup or wave, whose many labels are made when they are drawn.
	label []shell.Span
	// waves counts those below, and state is the oddest of theirs.
	waves int
	state session.State
	// first is a workgroup's first wave, or the wave itself, in the snapshot's list.
	first int
	host  *diagnose.HostThread
}

// The depths of the last two kinds of node.
const groupDepth, waveDepth = 3, 4

func (n *node) add(child *node) *node {
	child.parent, child.index, child.depth = n, len(n.children), n.depth+1
	n.children = append(n.children, child)
	return child
}

// next returns the row below, or nil.
func (n *node) next() *node {
	if n.open && len(n.children) > 0 {
		return n.children[0]
	}
	for ; n.parent != nil; n = n.parent {
		if n.index+1 < len(n.parent.children) {
			return n.parent.children[n.index+1]
		}
	}
	return nil
}

// previous returns the row above, or nil.
func (n *node) previous() *node {
	if n.index == 0 {
		if n.depth == 0 {
			return nil
		}
		return n.parent
	}
	for n = n.parent.children[n.index-1]; n.open && len(n.children) > 0; {
		n = n.children[len(n.children)-1]
	}
	return n
}

// step returns the row that is the given number below, or as near to it as there are rows, and how far that is.
func (n *node) step(rows int) (*node, int) {
	move, moved := (*node).next, 0
	if rows < 0 {
		move, rows = (*node).previous, -rows
	}
	for ; moved < rows && move(n) != nil; moved++ {
		n = move(n)
	}
	return n, moved
}

// tree is a snapshot's nodes.
type tree struct {
	target *session.Target
	census *session.Census
	// host is nil if a dump has none of its threads, and has no children in a live process, where they run on.
	root, host *node
	groups     map[*wave.Workgroup]*node
	places     map[wave.Address]string
}

func buildTree(v session.View, live bool) *tree {
	t := &tree{
		target: v.Target, census: v.Census(), root: &node{depth: -1, open: true},
		groups: map[*wave.Workgroup]*node{}, places: map[wave.Address]string{},
	}
	agents, queues, dispatches := map[*wave.Agent]*node{}, map[*wave.Queue]*node{}, map[dispatchKey]*node{}
	for _, a := range v.Snapshot.Agents {
		agents[a] = t.root.add(&node{label: []shell.Span{shell.Heading.Textf("GPU %d ", a.ID), shell.Faint.Text(string(a.Arch))}})
	}
	for _, q := range v.Snapshot.Queues {
		label := []shell.Span{shell.Plain.Textf("queue %d", q.ID)}
		if q.Type != wave.ComputeQueue {
			label = append(label, shell.Faint.Text(" "+string(q.Type)))
		}
		queues[q] = agents[q.Agent].add(&node{label: label})
		for _, d := range q.Dispatches {
			if d.State != wave.Finished {
				dispatches[dispatchKey{q, d}] = queues[q].add(&node{label: dispatchLabel(v, d)})
			}
		}
	}
	var group *node
	for i, w := range v.Snapshot.Waves {
		if i == 0 || v.Snapshot.Waves[i-1].Workgroup != w.Workgroup {
			key := dispatchKey{w.Queue, w.Dispatch}
			if dispatches[key] == nil {
				dispatches[key] = queues[w.Queue].add(&node{label: dispatchLabel(v, w.Dispatch)})
			}
			group = dispatches[key].add(&node{first: i})
			t.groups[w.Workgroup] = group
		}
		for n := group; n != nil; n = n.parent {
			if n.waves++; n.waves == 1 || t.census.Odder(t.census.States[i], n.state) {
				n.state = t.census.States[i]
			}
		}
		pc := finding.Where(w)
		if _, known := t.places[pc]; !known {
			place, _ := symbols.UserPlace(v.Symbols.Places(pc))
			t.places[pc] = place.Position()
		}
	}
	if hosts := v.Hosts(); len(hosts) > 0 || live {
		t.host = t.root.add(&node{label: []shell.Span{shell.Heading.Text("Host")}})
		for i, thread := range hosts {
			t.host.add(&node{host: &hosts[i], label: []shell.Span{shell.Plain.Textf("h%d ", i+1), shell.Path.Text(cmp.Or(thread.Stack.Where(), string(thread.Name)))}})
		}
		if live {
			t.host.label = append(t.host.label, shell.Faint.Text(" enter lists its threads"))
		}
	}
	return t
}

// dispatchKey has no dispatch for the waves whose GPU did not record it.
type dispatchKey struct {
	queue    *wave.Queue
	dispatch *wave.Dispatch
}

func dispatchLabel(v session.View, d *wave.Dispatch) []shell.Span {
	if d == nil {
		return []shell.Span{shell.Faint.Text("unknown " + v.Terms().Dispatch)}
	}
	label := []shell.Span{shell.Faint.Textf("#%d ", d.ID), shell.Faint.Text(v.Terms().Dispatch)}
	if kernel := v.Symbols.KernelOf(d); kernel != nil {
		label[1] = shell.Function.Text(symbols.Shorten(kernel.Name, 48))
	}
	if d.State != wave.Running {
		label = append(label, shell.Faint.Text(" "+strings.ReplaceAll(string(d.State), "_", " ")))
	}
	return label
}

func (t *tree) wave(n *node) *wave.Wave { return t.target.Snapshot.Waves[n.first] }

// expand opens a node. Its children are made, or put in order, the first time.
func (t *tree) expand(n *node) {
	if n.open {
		return
	}
	n.open = true
	switch {
	case n.depth == groupDepth && n.children == nil:
		for i := n.first; i < n.first+n.waves; i++ {
			n.add(&node{first: i, waves: 1, state: t.census.States[i]})
		}
		n.sortChildren(func(child *node) uint64 { return uint64(t.wave(child).Index.Value) })
	case n.depth == groupDepth-1:
		n.sortChildren(func(child *node) uint64 {
			at := t.wave(child).Workgroup.Position.Value
			return uint64(at[2])<<48 | uint64(at[1])<<32 | uint64(at[0])
		})
	}
}

func (n *node) sortChildren(key func(*node) uint64) {
	slices.SortStableFunc(n.children, func(a, b *node) int { return cmp.Compare(key(a), key(b)) })
	for i, child := range n.children {
		child.index = i
	}
}

// reveal opens the way to a wave, and returns its node.
func (t *tree) reveal(w *wave.Wave) *node {
	group := t.groups[w.Workgroup]
	for n := group; n != nil; n = n.parent {
		t.expand(n)
	}
	for _, child := range group.children {
		if t.wave(child) == w {
			return child
		}
	}
	return group
}

// row returns a node's text, and what goes at the right edge if there is room.
func (t *tree) row(n *node, terms wave.Terms, narrow bool) (left, right []shell.Span) {
	arrow := "  "
	if n.depth < waveDepth && (n.waves > 0 || len(n.children) > 0) {
		arrow = map[bool]string{false: "▸ ", true: "▾ "}[n.open]
	}
	left = []shell.Span{shell.Faint.Text(strings.Repeat(" ", n.depth+1) + arrow)}
	if n.waves > 0 {
		right = []shell.Span{shell.Faint.Text(terminal.Number(n.waves) + " "), glyph(n.state)}
	}
	switch n.depth {
	case waveDepth:
		w := t.wave(n)
		left = []shell.Span{shell.Plain.Text(strings.Repeat(" ", n.depth+1)), glyph(n.state), shell.Plain.Textf(" %s %d", terms.Wave, w.ID)}
		if w.Index.Known && !narrow {
			left = append(left, shell.Faint.Textf(" /%v", w.Index))
		}
		place := t.places[finding.Where(w)]
		if narrow {
			place = place[max(strings.LastIndexByte(place, ':'), 0):]
		}
		right = []shell.Span{shell.Path.Text(place)}
	case groupDepth:
		name := fmt.Sprint(t.wave(n).Workgroup.Position)
		if !narrow {
			left = append(left, shell.Faint.Text(terms.Workgroup+" "))
		}
		left = append(left, shell.Plain.Text(name))
	default:
		left = append(left, n.label...)
	}
	return left, right
}
