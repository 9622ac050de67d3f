package triage

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"gpudbg/coredump"
	"gpudbg/internal/diagnose"
	"gpudbg/internal/job/answer"
	"gpudbg/internal/job/standing"
	"gpudbg/wave"
)

func hasAny(text string, parts ...string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(text, part) })
}

// processOf says where the process of a dump stood, or returns nil if it faulted or its threads are unknown.
func processOf(v *diagnose.Verdict, record *Failure, noted coredump.Origin) *standing.Process {
	if len(v.HostThreads) == 0 || record.Role != Waiting {
		return nil
	}
	main := v.HostThreads[0]
	p := &standing.Process{Path: record.Inputs[0], Host: string(record.Host), Rank: record.Rank, PID: record.PID.Value, Parent: noted.Threads.Parent.Value,
		Time: record.Time.Value, HostRanks: noted.HostRanks, Stalled: noted.StalledSeconds > 0,
		Doing: doing(main.Stack), Stance: stanceOf(main), Part: partOf(v)}
	var callers []string
	for _, f := range main.Stack {
		if f.Owner == diagnose.UserCode && f.Line != 0 {
			callers = append(callers, f.Position())
		}
	}
	const enough = 16
	p.Callers = strings.Join(callers[:min(len(callers), enough)], " ")
	at := slices.IndexFunc(v.HostThreads[1:], func(t diagnose.HostThread) bool { return t.HoldsGIL })
	switch {
	case p.Stance == standing.Stopped:
	// A call that has ended cannot return to Python without the GIL.
	case at >= 0 && (p.Stance != standing.InCollective && p.Stance != standing.OnGPU || has(main.Stack, awaitsGIL)):
		p.Stance, p.Holder = standing.Asleep, doing(v.HostThreads[1+at].Stack)
	// The CPU runs ahead of its GPU, so wherever it has got to, it is the GPU that waits.
	case p.Stance != standing.InCollective && (diagnose.IsCollective(v.Kernel) || p.Stalled):
		p.Stance = standing.OnGPU
	}
	return p
}

func doing(stack diagnose.HostStack) string {
	if text := stack.Doing(); text != "" || len(stack) == 0 {
		return cmp.Or(text, "at an unknown place")
	}
	return "in " + stack[0].Label()
}

func has(stack diagnose.HostStack, is func(diagnose.HostFrame) bool) bool {
	return slices.ContainsFunc(stack, is)
}

func awaitsGIL(f diagnose.HostFrame) bool {
	return slices.Contains([]Text{"take_gil", "PyEval_RestoreThread", "PyEval_AcquireThread"}, f.Function)
}

// communicates reports whether a frame is of a call that waits for other ranks.
func communicates(f diagnose.HostFrame) bool {
	function := string(f.Function)
	return strings.HasSuffix(string(f.File), "/distributed_c10d.py") ||
		slices.ContainsFunc([]string{"c10d::", "gloo::", "nccl", "MPI_", "PMPI_"}, func(prefix string) bool { return strings.HasPrefix(function, prefix) }) ||
		f.Language == wave.Native && hasAny(path.Base(string(f.Object)), "libmpi", "libnccl", "librccl")
}

// drivesGPU reports whether a frame is of the GPU's runtime, or waits for the thread that runs a GPU's backward pass.
func drivesGPU(f diagnose.HostFrame) bool {
	return hasAny(path.Base(string(f.Object)), "libcuda.so", "libamdhip64", "libhsa-runtime") || strings.Contains(string(f.Function), "autograd::ReadyQueue::pop")
}

func stanceOf(main diagnose.HostThread) standing.Stance {
	naps := func(f diagnose.HostFrame) bool { return strings.HasSuffix(string(f.Function), "nanosleep") }
	switch state := wave.ThreadState(main.State); {
	case state == wave.ThreadStopped:
		return standing.Stopped
	case has(main.Stack, communicates):
		return standing.InCollective
	case state == wave.ThreadBlocked:
		return standing.Blocked
	case has(main.Stack, drivesGPU):
		return standing.OnGPU
	case state == wave.ThreadRunning, has(main.Stack, naps):
		return standing.Busy
	}
	return standing.Asleep
}

func partOf(v *diagnose.Verdict) standing.Part {
	main := v.HostThreads[0].Stack
	talks := func(t diagnose.HostThread) bool {
		return hasAny(strings.ToLower(string(t.Name)), "pt_nccl", "pt_gloo", "gloo_tcp", "nccl ") || has(t.Stack, func(f diagnose.HostFrame) bool { return f.Language == wave.Native && communicates(f) })
	}
	switch {
	case has(main, func(f diagnose.HostFrame) bool { return f.Function == "launch_agent" }):
		return standing.Launcher
	case slices.ContainsFunc(v.HostThreads, talks):
		return standing.Communicates
	case v.Vendor != wave.NoVendor:
		return standing.UsesGPU
	case v.Python != "":
		return standing.Interpreter
	}
	return standing.Helper
}

// living is what the snapshots of a running job show. Flight records know better who waits for whom, and stacks where a rank is instead.
func (q *inquiry) living() *ruling {
	recorded := q.flight != nil && q.flight.Culprits != nil
	switch {
	case q.stacks == nil, !recorded && q.stacks.Culprits == nil && (len(q.waiting) > 0 || q.flight != nil):
		return nil
	case !recorded:
		return &ruling{Answer: *q.stacks}
	case slices.Equal(q.flight.Culprits, q.stacks.Culprits) && q.flight.Confidence != answer.Certain:
		found := &ruling{Answer: *q.flight}
		found.Summary, found.Advice = q.stacks.Summary, ""
		found.Evidence = append([]string{fmt.Sprintf("By the flight records, %s.", q.flight.Summary)}, q.stacks.Evidence...)
		return found
	}
	return nil
}
