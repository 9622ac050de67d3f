package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"gpudbg/internal/base/terminal"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/wave"
)

// Launch is the host's call that launched the blamed kernel.
type Launch struct {
	LaunchCall
	// Confidence is that of this being the call. With Guess it is only the first that fits, and Others has the rest.
	Confidence Confidence   `json:"confidence"`
	Others     []LaunchCall `json:"others"`
}

// LaunchCall is a call that launched a kernel or replayed a graph.
type LaunchCall struct {
	// Stack goes on, in a backward pass, with the frames of the thread that asked for the pass.
	Stack  HostStack    `json:"stack"`
	Kernel Text         `json:"kernel"`
	Thread int          `json:"thread"`
	Stream wave.Address `json:"stream"`
	// Operator is PyTorch's, such as "embedding", or in a backward pass its node, such as "GatherBackward0".
	Operator Text `json:"operator"`
	Backward bool `json:"backward"`
	// Replay says that the call replayed a graph, into which Capture had put the kernel.
	Replay  bool      `json:"replay"`
	Capture HostStack `json:"capture"`
}

// Pending is the launches that the host has not waited for, in a snapshot without waves.
type Pending struct {
	Count int `json:"count"`
	// Calls has the first and the last of them.
	Calls []LaunchCall `json:"calls"`
}

// These are above what the recorder writes. Many buffers share a stack, so a small file could make a large verdict.
const mostCalls, mostLaunchText = 4, 16 << 20

func (q *inquiry) hostStack(ids ...wave.StackID) (stack HostStack) {
	const perFrame = 256
	for _, id := range ids {
		frames := q.options.Launches.Stack(id)
		for i, f := range frames {
			if q.launchText += perFrame + len(f.Function) + len(f.File) + len(f.Object); q.launchText > mostLaunchText {
				frames = frames[:i]
				break
			}
		}
		stack = append(stack, HostStackOf(frames)...)
	}
	return stack
}

func (q *inquiry) launchCall(c wave.LaunchCall, symbol string) LaunchCall {
	call := LaunchCall{
		Stack: q.hostStack(c.Stack, c.Backward), Kernel: Text(symbols.Demangle(cmp.Or(c.Kernel, symbol))), Thread: c.Thread, Stream: c.Stream,
		Replay: c.Replay, Capture: q.hostStack(c.Capture),
	}
	for _, stack := range []HostStack{call.Stack, call.Capture} {
		// The function that <<<>>> calls has the kernel's name.
		if i := slices.IndexFunc(stack, func(f HostFrame) bool { return f.Owner != FrameworkCode }); i >= 0 && stack[i].Language == wave.Native &&
			symbols.BareName(string(stack[i].Function)) == symbols.BareName(string(call.Kernel)) {
			stack[i].Owner = FrameworkCode
		}
	}
	if call.Operator, call.Backward = operatorIn(call.Stack); c.Replay {
		call.Operator, call.Backward = operatorIn(call.Capture)
	}
	return call
}

// recordedLaunch returns what the record has for the blamed kernel, or nil.
func (q *inquiry) recordedLaunch() *wave.Launch {
	v, record := q.verdict, q.options.Launches
	if record == nil || v.Kernel == "" || v.GPU == nil || v.Dispatch == nil || v.Hang != nil && v.Fault != wave.NoFault {
		return nil
	}
	for i, l := range record.Launches {
		if l.Agent == v.GPU.ID && l.Queue == v.Dispatch.Queue && l.Packet == v.Dispatch.Packet && len(l.Calls) > 0 {
			return &record.Launches[i]
		}
	}
	return nil
}

func (q *inquiry) buffersOf(d *wave.Dispatch) []wave.Buffer {
	if record := q.options.Launches; record != nil {
		for _, l := range record.Launches {
			if l.Agent == d.Queue.Agent.ID && l.Queue == d.Queue.ID && l.Packet == wave.Known(d.ID) {
				return l.Buffers
			}
		}
	}
	return nil
}

// joinLaunch adds what the launch record knows. It changes nothing that the dump itself proves.
func (q *inquiry) joinLaunch() {
	v, record := q.verdict, q.options.Launches
	if record == nil {
		return
	}
	if len(record.Pending) > 0 && v.Kernel == "" {
		v.Pending = &Pending{Count: record.PendingCount}
		for _, c := range record.Pending[:min(len(record.Pending), mostCalls)] {
			v.Pending.Calls = append(v.Pending.Calls, q.launchCall(c, ""))
		}
	}
	found := q.recordedLaunch()
	switch {
	case found == nil && record.Missing != "" && v.Kernel != "":
		q.note("The line that launched it is not known, as %s.", record.Missing)
	case found == nil && v.Kernel != "":
		q.note("The line that launched it is not known: no recorded launch fits this %s.", q.terms.Dispatch)
	}
	if found == nil {
		return
	}
	v.Launch = &Launch{LaunchCall: q.launchCall(found.Calls[0], string(v.KernelSymbol)), Confidence: Certain, Others: []LaunchCall{}}
	for _, c := range found.Calls[1:min(len(found.Calls), mostCalls)] {
		// A full list may have left out the one from elsewhere.
		if other := q.launchCall(c, string(v.KernelSymbol)); len(found.Calls) >= mostCalls || !other.looksLike(v.Launch.LaunchCall) {
			v.Launch.Others = append(v.Launch.Others, other)
		}
	}
	switch {
	case len(v.Launch.Others) > 0:
		v.Launch.Confidence = Guess
		q.note("The same launch was made from several places with no wait between them, and nothing shows which one this is.")
	case found.Doubt != "":
		v.Launch.Confidence = Likely
		q.note("%s", found.Doubt)
	}
	q.joinBuffers(found.Buffers)
}

// looksLike reports whether two calls differ only in their way through the framework.
func (c LaunchCall) looksLike(other LaunchCall) bool {
	own := func(stack HostStack) HostStack {
		return slices.DeleteFunc(slices.Clone(stack), func(f HostFrame) bool { return f.Owner == FrameworkCode })
	}
	return c.Operator == other.Operator && c.Replay == other.Replay && c.Stack.Where() != "" && slices.Equal(own(c.Stack), own(other.Stack))
}

// launchPhrase is the sentence that ends a summary, after a space, or "".
func (q *inquiry) launchPhrase() string {
	v := q.verdict
	if v.Pending != nil {
		first, last := v.Pending.Calls[0], v.Pending.Calls[len(v.Pending.Calls)-1]
		which := ": " + first.Subject() + at(" at ", first.Stack)
		if len(v.Pending.Calls) > 1 {
			which = ", from " + first.Subject() + at(" at ", first.Stack) + " to " + last.Subject() + at(" at ", last.Stack)
		}
		return fmt.Sprintf(" The host has not waited for %s%s.", terminal.Count(v.Pending.Count, "launch"), which)
	}
	l := v.Launch
	if l == nil || l.Stack.Where() == "" {
		return ""
	}
	places := []string{l.Stack.Where()}
	for _, other := range l.Others {
		if where := cmp.Or(other.Stack.Where(), "another place"); !slices.Contains(places, where) {
			places = append(places, where)
		}
	}
	verb := "Launched"
	if l.Confidence == Likely {
		verb = "Most likely launched"
	}
	switch where := strings.Join(places, " or "); {
	case l.Replay:
		return fmt.Sprintf(" %s by the replay of a graph at %s.", verb, where)
	case l.Backward:
		return fmt.Sprintf(" %s by the backward pass at %s.", verb, where)
	default:
		return fmt.Sprintf(" %s by %s.", verb, where)
	}
}

// Subject names what a call launched.
func (c LaunchCall) Subject() string {
	switch {
	case c.Replay:
		return "a graph"
	case c.Operator != "":
		return operatorPhrase(c.Operator)
	}
	return kernelPhrase(c.Kernel)
}

// at returns where a stack was, after a preposition, or "".
func at(preposition string, stack HostStack) string {
	if where := stack.Where(); where != "" {
		return preposition + where
	}
	return ""
}
