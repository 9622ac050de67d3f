package flight

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// job is the dumps of all ranks, with their groups matched.
type job struct {
	dumps  map[int]*Dump
	ranks  []int
	groups []*sharedGroup
	// waitOf holds the wait of each rank that has one.
	waitOf map[int]*wait
	waits  []*wait
}

// sharedGroup is a process group, with each member's view of it.
type sharedGroup struct {
	name, purpose string
	members       []int
	// listed is false if the members are only those who were seen to use it.
	listed bool
	views  map[int]*Group
	// entered is the last collective that any member entered, and finished the last that any finished.
	entered, finished int64
}

func (g *sharedGroup) isWorld() bool { return g.name == "0" || g.purpose == "default_pg" }

// wait is the ranks whose oldest unfinished call is the same one.
type wait struct {
	group *sharedGroup
	call  *Call
	ranks []int
	// absent have not made the call, elsewhere wait in another first, and fileless left no dump.
	absent, elsewhere, fileless []int
}

func (w *wait) blockers() []int {
	return slices.Sorted(slices.Values(slices.Concat(w.absent, w.elsewhere, w.fileless)))
}

func describe(g *sharedGroup, c *Call) string {
	text := c.Op
	if !c.Transfer {
		text += fmt.Sprint(" number ", c.Number)
	}
	switch {
	case g.isWorld():
	case g.purpose != "":
		text += fmt.Sprintf(" of group %s (%s)", g.name, g.purpose)
	default:
		text += " of group " + g.name
	}
	if c.Place != "" {
		text += " at " + c.Place
	}
	return text
}

func newJob(dumps []*Dump) *job {
	j := &job{dumps: map[int]*Dump{}, waitOf: map[int]*wait{}}
	for _, d := range dumps {
		j.dumps[d.Rank] = d
	}
	j.ranks = slices.Sorted(maps.Keys(j.dumps))
	// The parts of a split group share its name.
	type groupID struct {
		name    string
		members Members
	}
	byID := map[groupID]*sharedGroup{}
	for _, rank := range j.ranks {
		for i := range j.dumps[rank].Groups {
			view := &j.dumps[rank].Groups[i]
			id := groupID{view.Name, view.Members}
			g := byID[id]
			if g == nil {
				g = &sharedGroup{name: view.Name, listed: view.Members != "", views: map[int]*Group{}}
				byID[id], j.groups = g, append(j.groups, g)
			}
			g.views[rank], g.purpose = view, cmp.Or(g.purpose, view.Purpose)
			g.entered, g.finished = max(g.entered, view.Entered), max(g.finished, view.Finished)
		}
	}
	return j
}

// membersOf lists a group's ranks only when they are needed, as few groups' are.
func (j *job) membersOf(g *sharedGroup) []int {
	switch {
	case g.members != nil:
	case g.listed:
		for _, view := range g.views {
			g.members = view.Members.ranks()
			break
		}
	case g.isWorld():
		for rank := range j.ranks[len(j.ranks)-1] + 1 {
			g.members = append(g.members, rank)
		}
	default:
		g.members = slices.Sorted(maps.Keys(g.views))
	}
	return g.members
}

// position is one of a rank's calls.
type position struct {
	group *sharedGroup
	call  *Call
}

// positions returns each rank's oldest unfinished call, and its newest call.
func (j *job) positions() (oldest, newest map[int]position) {
	oldest, newest = map[int]position{}, map[int]position{}
	for _, g := range j.groups {
		for rank, view := range g.views {
			for i := range view.Calls {
				c := &view.Calls[i]
				if p, ok := oldest[rank]; !c.State.over() && (!ok || c.Record < p.call.Record) {
					oldest[rank] = position{g, c}
				}
				if p, ok := newest[rank]; !ok || c.Record > p.call.Record {
					newest[rank] = position{g, c}
				}
			}
		}
	}
	return oldest, newest
}

// findWaits groups the ranks by the call that holds them up, and finds who keeps each from finishing.
func (j *job) findWaits() {
	oldest, newest := j.positions()
	// gloo marks a call that timed out as it does one that succeeded. If any may have, each last call that someone missed did.
	gaveUp := false
	for _, p := range newest {
		gaveUp = gaveUp || p.call.State == Ended && p.call.overdue()
	}
	type callID struct {
		group  *sharedGroup
		number int64
		// sender tells transfers apart, which have no number in common.
		sender int
	}
	byID := map[callID]*wait{}
	for _, rank := range j.ranks {
		p, ok := oldest[rank]
		if last, made := newest[rank]; !ok && made && gaveUp && last.call.State == Ended && last.call.Number == last.group.entered {
			p, ok = last, true
		}
		if !ok {
			continue
		}
		id := callID{p.group, p.call.Number, -1}
		if p.call.Transfer {
			id.sender = rank
		}
		if byID[id] == nil {
			byID[id] = &wait{group: p.group, call: p.call}
			j.waits = append(j.waits, byID[id])
		}
		byID[id].ranks, j.waitOf[rank] = append(byID[id].ranks, rank), byID[id]
	}
	for _, w := range j.waits {
		j.findBlockers(w)
	}
	j.waits = slices.DeleteFunc(j.waits, func(w *wait) bool {
		succeeded := w.call.State == Ended && len(w.absent)+len(w.fileless) == 0
		for _, rank := range w.ranks {
			if succeeded {
				delete(j.waitOf, rank)
			}
		}
		return succeeded
	})
}

func (j *job) findBlockers(w *wait) {
	members := j.membersOf(w.group)
	if w.call.Transfer {
		j.findPeers(w, members)
		return
	}
	for _, rank := range members {
		switch view := w.group.views[rank]; {
		case j.dumps[rank] == nil:
			w.fileless = append(w.fileless, rank)
		case view == nil || view.Entered < w.call.Number:
			w.absent = append(w.absent, rank)
		case j.waitOf[rank] != w && j.waitOf[rank] != nil && view.Finished < w.call.Number:
			w.elsewhere = append(w.elsewhere, rank)
		}
	}
}

// findPeers adds the other ends of the transfers that a rank has under way in the group.
func (j *job) findPeers(w *wait, members []int) {
	rank := w.ranks[0]
	for _, c := range w.group.views[rank].Calls {
		if !c.Transfer || c.State.over() || !w.group.listed || c.Peer < 0 || c.Peer >= len(members) {
			continue
		}
		peer := members[c.Peer]
		if slices.Contains(w.blockers(), peer) {
			continue
		}
		answers := func(other Call) bool {
			return other.Transfer && !other.State.over() && other.Op != c.Op && other.Peer >= 0 && other.Peer < len(members) && members[other.Peer] == rank
		}
		switch view := w.group.views[peer]; {
		case j.dumps[peer] == nil:
			w.fileless = append(w.fileless, peer)
		case view == nil || !slices.ContainsFunc(view.Calls, answers):
			w.absent = append(w.absent, peer)
		case j.waitOf[peer] != nil && (j.waitOf[peer].group != w.group || !j.waitOf[peer].call.Transfer):
			w.elsewhere = append(w.elsewhere, peer)
		}
	}
}

// needsAll reports whether no rank can finish the collective before all have entered it.
func needsAll(op string) bool {
	return slices.ContainsFunc([]string{"all", "reduce_scatter", "barrier"}, func(word string) bool { return strings.Contains(op, word) })
}

// leftBehind returns the ranks that have not finished a collective which others have. It could not
// end without their part, so they did theirs, and then their GPU stopped reporting.
func (j *job) leftBehind() map[int]position {
	behind := map[int]position{}
	for _, g := range j.groups {
		for rank, view := range g.views {
			for i := range view.Calls {
				c := &view.Calls[i]
				first, seen := behind[rank]
				if !c.State.over() && !c.Transfer && c.Number <= g.finished && needsAll(c.Op) && g.listed && (!seen || c.Record < first.call.Record) {
					behind[rank] = position{g, c}
				}
			}
		}
	}
	return behind
}

// outdated returns the ranks that have not entered a collective which cannot end without
// them and which others have finished. Their files are from an earlier moment.
func (j *job) outdated() map[int]bool {
	old := map[int]bool{}
	for _, g := range j.groups {
		var proven int64
		transfers := false
		for _, view := range g.views {
			for _, c := range view.Calls {
				// A call of gloo's may have failed, unless another followed it.
				if (c.State == Done || c.State == Ended && c.Number < view.Entered) && needsAll(c.Op) {
					proven = max(proven, c.Number)
				}
				transfers = transfers || c.Transfer
			}
		}
		for rank, view := range g.views {
			if view.Entered > 0 && view.Entered < proven && !transfers {
				old[rank] = true
			}
		}
	}
	return old
}
