package report

import (
	"fmt"
	"slices"

	"gpudbg/internal/base/terminal"
	"gpudbg/internal/diagnose"
	"gpudbg/wave"
)

// host shows the threads that are in the user's code. Beside a fault, that is only where they had got to by then.
func (s *screen) host() {
	v := s.verdict
	var threads []diagnose.HostThread
	for i, t := range v.HostThreads {
		if s.options.Full || t.HoldsGIL || t.Stack.Telling() >= 0 && (i == 0 && v.Fault == wave.NoFault || t.Stack[t.Stack.Telling()].Line != 0) {
			threads = append(threads, t)
		}
	}
	s.section("Host now")
	shown := 0
	for most := s.limit(len(threads), 3); shown < most && len(threads) > 0; shown++ {
		t, all := threads[0], len(threads)
		threads = slices.DeleteFunc(threads, func(other diagnose.HostThread) bool {
			return other.HoldsGIL == t.HoldsGIL && slices.Equal(other.Stack, t.Stack)
		})
		s.say(describeThread(t, t.ID == v.HostThreads[0].ID, all-len(threads)), s.palette.Name)
		s.hostStack(t.Stack, 2)
		if t.Truncated != "" && s.options.Full {
			s.say("("+string(t.Truncated)+")", s.palette.Faint)
		}
	}
	s.more(len(threads), "thread")
	if shown > 0 && v.Kernel != "" && v.Launch == nil {
		s.say("The host runs ahead of the GPU, so this need not be the line that launched the kernel.", s.palette.Faint)
	}
}

func describeThread(t diagnose.HostThread, main bool, alike int) string {
	text := fmt.Sprint("thread ", t.ID)
	if main {
		text = "main thread"
	} else if t.Name != "" {
		text += fmt.Sprintf(" (%s)", t.Name)
	}
	if alike > 1 {
		text += " and " + terminal.Count(alike-1, "other")
	}
	if t.State != "" {
		text += ", " + string(t.State)
	}
	if t.HoldsGIL {
		text += ", holding the GIL"
	}
	if doing := t.Stack.Doing(); doing != "" {
		text += ", " + doing
	}
	return text
}
