package diagnose

import (
	"fmt"
	"strings"

	"gpudbg/internal/debuginfo/unwind"
	"gpudbg/internal/diagnose/finding"
	"gpudbg/wave"
)

// pollOf names what a wave of some crowd polls.
func (q *inquiry) pollOf(found finding.Poll, c *crowd) Poll {
	poll := Poll{Space: found.Space, Address: found.Address, Value: found.Value, Awaited: found.Awaited, Meaning: Text(found.Meaning), Size: found.Size}
	if poll.Space == wave.Local {
		poll.Variable = Text(q.table.LocalVariableAt(unwind.Kernel(q.table, found.Wave), c.PC, poll.Address, found.Size))
		return poll
	}
	if name, extent, ok := q.table.VariableAt(poll.Address); ok && poll.Address == extent.Start {
		poll.Variable = Text(name)
	} else if poll.Space == wave.Global {
		poll.Origin = q.atlasFor(found.Wave.Queue.Agent).holder(q.pointersOf(found.Wave), poll.Address)
	}
	return poll
}

// nameWord returns the shortest name of a polled word.
func (q *inquiry) nameWord(p Poll) string {
	switch {
	case p.Variable != "":
		return "`" + string(p.Variable) + "`"
	case p.Space == wave.Local:
		return fmt.Sprintf("%s address %v", q.terms.Local, p.Address)
	case p.Origin != nil && p.Origin.Offset == 0 && strings.HasPrefix(p.Origin.Argument, "#"):
		return "argument `" + p.Origin.Argument + "`"
	case p.Origin != nil && p.Origin.Offset == 0:
		return "`*" + p.Origin.Argument + "`"
	case p.Origin != nil:
		return p.Origin.Description
	}
	return p.Address.String()
}

func (q *inquiry) describePolls(polls []Poll) string {
	if len(polls) == 0 {
		return ""
	}
	p := polls[0]
	text := ", reading " + p.Address.String()
	switch {
	case p.Space == wave.Local && p.Variable != "":
		text = fmt.Sprintf(", reading `%s` in %s", p.Variable, q.terms.Local)
	case p.Space == wave.Local:
		text = ", reading " + q.nameWord(p)
	case p.Variable != "":
		text += fmt.Sprintf(" (`%s`)", p.Variable)
	case p.Origin != nil && p.Origin.Offset == 0:
		text += fmt.Sprintf(" (argument `%s`)", p.Origin.Argument)
	case p.Origin != nil:
		text += fmt.Sprintf(" (argument `%s` + %d bytes)", p.Origin.Argument, p.Origin.Offset)
	}
	switch {
	case p.Meaning != "":
		text += ", " + string(p.Meaning)
	case p.Value.Known && p.Awaited.Known:
		text += fmt.Sprintf(", which holds %v and is to reach %v", p.Value, p.Awaited)
	case p.Value.Known:
		text += fmt.Sprintf(", which holds %v", p.Value)
	case p.Size <= 8: // more is no number
		text += ", whose value is not in the dump"
	}
	if len(polls) > 1 {
		text = strings.Replace(text, ", reading", ", reading several addresses; one is", 1)
	}
	return text
}
