package diagnose

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"gpudbg/internal/base/lazy"
	"gpudbg/wave"
)

// HostThread is a CPU thread as it was at the dump, which may be long after any launch.
type HostThread struct {
	ID   wave.ThreadID `json:"id"`
	Name Text          `json:"name"`
	// State is one of [wave.ThreadState], and unknown in a core.
	State    Text      `json:"state"`
	HoldsGIL bool      `json:"holds_gil"`
	Stack    HostStack `json:"stack"`
	// Truncated says why the stack lacks frames.
	Truncated Text `json:"truncated"`
}

func (q *inquiry) listHostThreads() {
	if host := q.options.Threads; host != nil {
		q.verdict.HostThreads, q.verdict.Python = HostThreadsOf(host), Text(host.Python)
	}
}

// HostThreadsOf gives the threads of a pool one shared stack, so that a small file cannot make a large list.
func HostThreadsOf(host *wave.HostThreads) (threads []HostThread) {
	const mostFrames = 1 << 18
	stacks, frames := map[int]HostStack{}, 0
	for _, t := range host.Threads {
		if _, made := stacks[t.Stack]; !made {
			stacks[t.Stack] = append(HostStack{}, HostStackOf(host.StackOf(t))...)
		}
		if frames += len(stacks[t.Stack]) + 1; frames > mostFrames {
			break
		}
		threads = append(threads, HostThread{t.ID, Text(t.Name), Text(t.State), t.HoldsGIL, stacks[t.Stack], Text(t.Truncated)})
	}
	return threads
}

// explainHostAlone explains a process that uses no GPU.
func (q *inquiry) explainHostAlone() {
	v := q.verdict
	v.Fault, q.headline = wave.NoFault, "This dump has only the host's threads."
	if len(v.HostThreads) > 0 && v.HostThreads[0].Stack.Doing() != "" {
		q.headline += " The main thread is " + v.HostThreads[0].Stack.Doing() + "."
	}
	q.doubt(Guess, "One snapshot cannot tell a hang from slow progress.")
}

// Doing says where a thread is in the user's terms, as in "in get at loader.py:19", or gives "".
func (s HostStack) Doing() string {
	telling := s.Telling()
	if telling < 0 {
		return ""
	}
	if s[telling].Line == 0 {
		return "in " + shortName(s[telling].Function)
	}
	return fmt.Sprintf("in %s at %s", cmp.Or(s[:telling].callee(), shortName(s[telling].Function)), s[telling].Position())
}

// binding matches the C names of PyTorch's and Cython's methods.
var binding = lazy.Regexp(`^.*THPVariable_(\w+).*|^__pyx_pw_\w*_\d+(\w+)$`)

// callee names what was called from outside some frames, past decorators and the interpreter's own glue.
func (s HostStack) callee() string {
	for _, f := range slices.Backward(s) {
		object := path.Base(string(f.Object))
		switch {
		case f.Function == "", f.Function == "wrapper", strings.Contains(object, "python3"), strings.HasPrefix(object, "libffi"), isStandardLibrary(string(f.Object)):
		case isStandardLibrary(string(f.File)):
			return path.Base(strings.TrimSuffix(strings.TrimSuffix(string(f.File), ".py"), "/__init__")) + "." + string(f.Function)
		case binding.MatchString(string(f.Function)):
			return binding().ReplaceAllString(string(f.Function), "$1$2")
		default:
			return shortName(f.Function)
		}
	}
	return ""
}
