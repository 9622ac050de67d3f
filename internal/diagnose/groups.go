package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"gpudbg/internal/debuginfo/machine"
	"gpudbg/internal/debuginfo/unwind"
	"gpudbg/internal/diagnose/finding"
	"gpudbg/wave"
)

const (
	// maxUnwinds bounds the call stacks that are worked out for groups, as each loads a wave's registers.
	maxUnwinds = 32
	// maxSites bounds the addresses that are looked up; waves elsewhere are grouped by kernel alone.
	maxSites = 512
	// sampled is how many waves of one site are kept to be looked at closely.
	sampled = 4
)

// siteKey is what can be told of a wave without reading anything.
type siteKey struct {
	pc, entry wave.Address
	arch      wave.Arch
	activity  Activity
	state     finding.State
	// caller is the nearest return address, where the source records those.
	caller wave.Address
}

// site is the waves of one kernel at one instruction.
type site struct {
	siteKey
	count   int
	partial bool
	// samples are the first waves in the grid, and lane is one of the first that is here.
	samples []*wave.Wave
	lane    int
	polls   []finding.Poll
	// inner counts the inlined frames at pc that lie within the loop.
	inner            int
	endless, passing bool
}

// crowd is a Group with the sites that make it up.
type crowd struct {
	Group
	sites []*site
	// found has the vendor's account of each of Polls.
	found []finding.Poll
}

// sortIntoSites sorts the waves by instruction, the commonest first, and gives each wave's.
func sortIntoSites(waves []*wave.Wave) (sites, siteOf []*site) {
	siteOf = make([]*site, 0, len(waves))
	index := map[siteKey]*site{}
	var recent [256]*site // spares most waves the map
	add := func(key siteKey, w *wave.Wave, lane int) *site {
		slot := &recent[uint8(key.pc/4)]
		last := *slot
		if last == nil || last.siteKey != key {
			if last = index[key]; last == nil {
				last = &site{siteKey: key}
				index[key], sites = last, append(sites, last)
			}
			*slot = last
		}
		last.add(w, lane)
		siteOf = append(siteOf, last)
		return last
	}
	for _, w := range waves {
		spot := finding.SpotOf(w)
		key := siteKey{pc: spot.PC, arch: w.Queue.Agent.Arch, activity: activityOf(w), state: spot.State, caller: spot.Caller}
		if w.Dispatch != nil {
			key.entry = w.Dispatch.KernelEntry.Value
		}
		if key.activity == Running {
			key.activity = activities[spot.State]
		}
		s := add(key, w, spot.Lanes.First())
		s.partial = s.partial || spot.Parted
	}
	slices.SortStableFunc(sites, func(a, b *site) int {
		return cmp.Or(cmp.Compare(b.count, a.count), cmp.Compare(a.pc, b.pc))
	})
	return sites, siteOf
}

// sortAhead starts on a full GPU's waves, which then cost no time beside the search for the guilty instruction.
func (q *inquiry) sortAhead() {
	const worthAThread = 4096
	if len(q.snapshot.Waves) >= worthAThread {
		q.sorting.Go(func() { q.unclassified, q.siteOf = sortIntoSites(q.snapshot.Waves) })
	}
}

// freshSites returns sites that the caller may change, and sets siteOf.
func (q *inquiry) freshSites() (sites []*site) {
	if q.sorting.Wait(); q.unclassified == nil {
		q.unclassified, q.siteOf = sortIntoSites(q.snapshot.Waves)
	}
	sites, q.unclassified = q.unclassified, nil
	return sites
}

func (s *site) add(w *wave.Wave, lane int) {
	s.count++
	at := len(s.samples)
	for at > 0 && compareInGrid(w, s.samples[at-1]) < 0 {
		at--
	}
	if at == 0 {
		s.lane = lane
	}
	if at < sampled {
		s.samples = slices.Insert(s.samples[:min(len(s.samples), sampled-1)], at, w)
	}
}

var activities = [...]Activity{finding.Running: Running, finding.AtBarrier: AtBarrier, finding.Spinning: Spinning}

// classify asks what the waves of each site wait for.
func (q *inquiry) classify(sites []*site, hung bool) {
	for _, s := range sites[:min(len(sites), maxSites)] {
		if s.activity == Faulted || s.activity == Stopped {
			continue
		}
		samples := s.samples
		if !hung {
			samples = samples[:1]
		}
		wait := q.reader.Wait(samples, finding.Spot{State: s.state, PC: s.pc}, hung)
		s.activity, s.pc, s.endless, s.passing = activities[wait.State], wait.PC, wait.Endless, wait.Passing
		switch s.polls = wait.Polls; wait.State {
		case finding.Running:
			s.pc = q.reader.NearestLine(samples[0], s.pc)
		case finding.Spinning:
			s.pc, s.inner = q.loopPlace(wait)
		default:
		}
	}
}

func activityOf(w *wave.Wave) Activity {
	switch {
	case w.Fault() != wave.NoFault:
		return Faulted
	case w.Reasons() != 0:
		return Stopped
	}
	return Running
}

// crowds merges the sites that have one activity and call stack. Callers that
// were not inlined are followed only if deep is set.
func (q *inquiry) crowds(sites []*site, deep bool) []*crowd {
	index := map[string]*crowd{}
	var crowds []*crowd
	unwinds := 0
	for n, s := range sites {
		w := s.samples[0]
		group := Group{Activity: s.activity, Example: w.ID, PC: s.pc, Partial: s.partial, CallStack: []Frame{}, Polls: []Poll{}}
		kernel := q.table.KernelOf(w.Dispatch)
		if n < maxSites || s.activity != Running {
			function := q.table.FunctionAt(s.pc)
			if deep && function != nil && !function.IsKernel && unwinds < maxUnwinds {
				unwinds++
				group.CallStack = framesOf(unwind.StackAt(q.table, w, s.lane, s.pc))
			} else {
				group.CallStack = framesOf(unwind.Trace{Frames: q.inlineChain(s.pc, s.pc, machine.Stopped)})
			}
			group.CallStack = group.CallStack[min(s.inner, len(group.CallStack)-1):]
			group.Place = userPlace(group.CallStack)
		}
		if kernel == nil && len(group.CallStack) > 0 {
			kernel = q.table.KernelAt(group.CallStack[len(group.CallStack)-1].PC)
		}
		if kernel != nil {
			group.Kernel = Text(kernel.Name)
		}
		key := group.key()
		c := index[key]
		if c == nil {
			c = &crowd{Group: group}
			index[key], crowds = c, append(crowds, c)
		}
		c.Count += s.count
		c.Partial = c.Partial || s.partial
		c.Endless = c.Endless || s.endless
		c.sites = append(c.sites, s)
		for _, found := range s.polls {
			seen := slices.IndexFunc(c.found, func(p finding.Poll) bool { return p.Space == found.Space && p.Address == found.Address })
			switch {
			case seen < 0 && len(c.found) < sampled:
				c.found = append(c.found, found)
			case seen >= 0 && compareInGrid(found.Wave, c.found[seen].Wave) < 0 && (found.Awaited.Known || !c.found[seen].Awaited.Known):
				c.found[seen] = found
			}
		}
	}
	slices.SortStableFunc(crowds, func(a, b *crowd) int { return cmp.Compare(b.Count, a.Count) })
	for _, c := range crowds {
		slices.SortFunc(c.found, func(a, b finding.Poll) int { return cmp.Compare(a.Address, b.Address) })
		for _, found := range c.found {
			c.Polls = append(c.Polls, q.pollOf(found, c))
		}
		c.Description = q.describeGroup(&c.Group)
	}
	return crowds
}

// key is equal for groups that a user would call the same.
func (g *Group) key() string {
	var key strings.Builder
	fmt.Fprint(&key, g.Activity, " ", g.Kernel)
	for _, f := range g.CallStack {
		if !f.Toolchain {
			fmt.Fprint(&key, " ", f.Place)
		}
	}
	if g.Line == 0 && (g.Activity != Running || g.Partial) {
		fmt.Fprint(&key, " ", g.PC)
	}
	return key.String()
}

func (q *inquiry) describeGroup(g *Group) string {
	verb := func(one, many string) string { return agreeing(g.Count, one, many) }
	at := " at " + q.position(g.Place, g.PC)
	switch g.Activity {
	case Faulted:
		return "stopped with a fault" + at
	case Stopped:
		return verb("is", "are") + " stopped" + at
	case AtBarrier:
		return verb("waits", "wait") + " at the barrier" + at
	case Spinning:
		if g.Endless && len(g.Polls) == 0 {
			return verb("loops", "loop") + at + " without end: the same values keep coming back"
		}
		return verb("spins", "spin") + at + q.describePolls(g.Polls)
	}
	switch {
	case len(g.CallStack) == 0:
		at = ""
	case g.Line == 0 && g.Function != "":
		at = " in " + shortName(g.Function)
	}
	return verb("runs", "run") + at
}
