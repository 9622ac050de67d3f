package gpulog

import (
	"slices"
	"strconv"
	"strings"
	"sync"

	"gpudbg/wave"
)

// prefixForm is one thing that a launcher or logger puts before a line. Several may be stacked.
type prefixForm struct {
	pattern *pattern
	// read notes what the prefix says, and returns false if it is no prefix after all.
	read func(match []string, origin *Origin, options Options) bool
}

const maxPrefixes = 10

// numbered matches the lines whose own text starts with a number in brackets: Julia's frames, and PyTorch's desync report.
var numbered = &pattern{source: `^\[\d+\] (?:[^\[].* at (?:\S+\.jl|unknown|none|\w+\[\d+\]):\d+$|` +
	`finished collective #|joined but didn't|Timeout at collective|(?:started|finished) [A-Z_]+$)`}

var prefixForms = sync.OnceValue(func() []prefixForm {
	rank := func(match []string, o *Origin, _ Options) bool {
		o.Rank, o.ownRank = decimal(match[1]), true
		return true
	}
	// What follows PyTorch's own prefix may count within one process group.
	innerRank := func(match []string, o *Origin, _ Options) bool {
		fill(&o.Rank, decimal(match[1]))
		o.InGroup = o.ownRank && o.Rank != decimal(match[1])
		return true
	}
	skip := func([]string, *Origin, Options) bool { return true }
	return append(clockForms(), []prefixForm{
		// PyTorch; srun --label, Flux and jsrun; Open MPI's --tag-output; Hydra's -prepend-rank.
		{&pattern{source: `^\[rank(\d{1,7})\]:?`}, rank},
		{&pattern{source: `^\[(?i:rank)[ =:]?(\d{1,7})(?:/\d+)?\]:?`}, innerRank},
		{&pattern{source: `^(?i:rank) ?(\d{1,7}):\s`}, innerRank},
		{&pattern{source: `^(\d{1,7}):(?:\s|$)`}, bareNumber},
		{&pattern{source: `^\[[\w@.-]+,(\d{1,7})\](?:\[[^\]]*\])?<std(?:err|out)>:`}, launcherRank},
		{&pattern{source: `^\[(\d{1,7})\]:?(?:\s|$)`}, bareNumber},
		// torchrun --tee numbers the workers of one host.
		{&pattern{source: `^\[(?:default|trainer|worker)(\d{1,5})\]:`}, func(match []string, o *Origin, _ Options) bool {
			o.LocalRank = decimal(match[1])
			return true
		}},
		// The same with --role HOST:, as Slurm scripts often have it.
		{&pattern{source: `^\[([A-Za-z][\w-]*\d[\w.-]*):(\d\d?)\]:`}, func(match []string, o *Origin, _ Options) bool {
			o.Host, o.LocalRank = keep(match[1]), decimal(match[2])
			return true
		}},
		// Ray and vLLM.
		{&pattern{source: `^\(((?:[^()]|\([^ ]*\)){0,100}?)\s*pid=(\d+)(?:, ip=([\w.:-]+))?\)`}, workerPrefix},
		// kubectl logs --prefix; docker compose; the container runtimes' files.
		{&pattern{source: `^\[(pod/[\w./-]+)\]`}, label},
		{&pattern{source: `^([A-Za-z][\w.-]*[-_]\d+)\s+\|(?:\s|$)`}, label},
		{&pattern{source: `^([a-z][\w.-]*)  +\|(?:\s|$)`}, label},
		{&pattern{source: `^std(?:err|out) [FP](?:\s|$)`}, skip},
		// dmesg --raw and --decode; the marks of quoted text; a colour code whose escape was lost in pasting.
		{&pattern{source: `^(?:<\d>|kern\s*:\s*\w+\s*:|kernel:|>[> ]*|\x{FFFD}?\[\d[\d;]*m)`}, skip},
		// talosctl, and pdsh given addresses.
		{&pattern{source: `^(\d{1,3}(?:\.\d{1,3}){3}):(?:\s|$)`}, func(match []string, o *Origin, _ Options) bool {
			fill(&o.Host, keep(match[1]))
			return true
		}},
		// Cray's PALS; pdsh and clush.
		{&pattern{source: `^([a-z][a-z0-9.-]*\d[a-z0-9.-]*)(?: (\d{1,7}))?:(?:\s|$)`}, hostPrefix},
	}...)
})

// stripPrefixes notes in origin what the prefixes of a line say, and returns the rest.
func stripPrefixes(text string, origin *Origin, options Options) string {
	text = strings.TrimSpace(text)
	for range maxPrefixes {
		if strings.HasPrefix(text, "[") && numbered.find(text) != nil {
			break
		}
		stripped := slices.ContainsFunc(prefixForms(), func(form prefixForm) bool {
			match := form.pattern.find(text[:min(len(text), 200)])
			if match == nil || !form.read(match, origin, options) {
				return false
			}
			text = strings.TrimSpace(text[len(match[0]):])
			return true
		})
		if !stripped {
			break
		}
	}
	return text
}

// stripAllPrefixes also reads those that follow a progress bar, which leaves its line unended.
func stripAllPrefixes(text string, origin *Origin, options Options) string {
	text = stripPrefixes(text, origin, options)
	if containsAny(text, latePrefixMarks) {
		before := text[:max(anchors().find([]byte(text)), 0)]
		if skipped := latePrefix.group(before); skipped != "" {
			text = stripPrefixes(text[len(skipped):], origin, options)
		}
	}
	// The engine's own number is not that of the worker whose error it quotes.
	if strings.Contains(text, engineQuote) {
		origin.LocalRank, origin.Worker = wave.Optional[int]{}, false
	}
	if match := watchdogRank(text); match != nil && match[1] == "0" && !origin.ownRank {
		origin.Rank, origin.ownRank = decimal(match[2]), true
	} else if match != nil && match[1] == "" {
		fill(&origin.Rank, decimal(match[2]))
	}
	return text
}

var (
	// latePrefix finds the last prefix of PyTorch, SGLang or vLLM that names a rank.
	latePrefix      = &pattern{source: `^(.*)(?:\[rank\d{1,7}\]:|\[\d{4}-[\d :.-]+ [A-Z_]*P\d|\(\w*Worker[\w =]* pid=\d+\))`}
	latePrefixMarks = []string{"[rank", " TP", " DP", " pid="}
	// watchdogMark has the process group, of which 0 is the whole job, and the rank in it. Old releases name no group.
	watchdogMark = &pattern{source: `\[(?:PG (?:ID )?(\d+) [^\]]*?)?Rank (\d{1,7})\]`}
	ncclPrefix   = &pattern{source: `([\w.-]+):(\d+):\d+ \[\d+\] (?:\S+ ){0,2}NCCL WARN`}
)

func watchdogRank(text string) []string {
	if !strings.Contains(text, " watchdog thread") && !strings.Contains(text, "[PG ") {
		return nil
	}
	return watchdogMark.find(text)
}

// readLibraryPrefix notes what NCCL or its watchdog says of the process. The
// process's other lines lack it, so it cannot tell whose those are.
func readLibraryPrefix(text string, o *Origin) {
	if match := watchdogRank(text); match != nil && !o.Rank.Known && !o.LocalRank.Known {
		o.LocalRank, o.InGroup = decimal(match[2]), true
	}
	if strings.Contains(text, "NCCL WARN") {
		if match := ncclPrefix.find(text); match != nil {
			fill(&o.Host, keep(match[1]))
			fill(&o.PID, decimal(match[2]))
		}
	}
}

func launcherRank(match []string, o *Origin, _ Options) bool {
	fill(&o.task, decimal(match[1]))
	fill(&o.Rank, o.task)
	return true
}

func bareNumber(match []string, o *Origin, options Options) bool {
	// Of two, as from jsrun or from srun under ctest, the inner is the task.
	if o.bareTask && !o.ownRank {
		o.task, o.Rank, o.bareTask = decimal(match[1]), decimal(match[1]), false
		return true
	}
	o.bareTask = !o.task.Known
	return launcherRank(match, o, options)
}

func label(match []string, o *Origin, _ Options) bool {
	o.Label = keep(match[1])
	return true
}

// workerRank takes the last number of a name such as Worker_DP1_TP3, as the workers of an engine share the first.
var workerRank = &pattern{source: `.*(?:rank=|[_ ][TDP]P)(\d{1,5})`}

func workerPrefix(match []string, o *Origin, _ Options) bool {
	// An engine passes on its workers' lines, and its own number is not theirs.
	if o.Label != "" && o.PID.Known {
		o.LocalRank, o.Worker = wave.Optional[int]{}, false
	}
	o.Label, o.PID = keep(match[1]), decimal(match[2])
	fill(&o.Host, keep(match[3]))
	if rank := decimal(workerRank.group(match[1])); rank.Known && !o.LocalRank.Known {
		o.LocalRank, o.Worker = rank, true
	}
	return true
}

// notHost matches the register names, addresses and program names that look like hosts.
var notHost = &pattern{source: `^(?:[svam]\d+|ttmp\d+|drmn?\d+|python[\d.]+|gfx\w+|nvidia-\w+)$`}

func hostPrefix(match []string, o *Origin, _ Options) bool {
	if o.Host != "" || notHost.find(match[1]) != nil {
		return false
	}
	o.Host = keep(match[1])
	return launcherRank(match[1:], o, Options{})
}

// hipPrefix is HIP's own: the source line, microseconds since the host started, and in some releases the pid.
var hipPrefix = &pattern{source: `:\d:[\w./+-]+\s*:\d+\s*: (\d+)d? us:\s*(?:(\d+)\s*: \[tid|\[pid:\s*(\d+))?`}

func readHIPPrefix(text string, o *Origin) {
	if !strings.Contains(text, " us:") {
		return
	}
	if match := hipPrefix.find(text); match != nil {
		if micros, err := strconv.ParseUint(match[1], 10, 63); err == nil {
			o.Uptime = wave.Known(float64(micros) / 1e6)
		}
		if pid := decimal(match[2] + match[3]); pid.Known {
			o.PID = pid
		}
	}
}
