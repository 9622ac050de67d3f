package triage

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"gpudbg/internal/base/terminal"
	"gpudbg/internal/job/gpulog"
	"gpudbg/wave"
)

// machinePart is a GPU, or with no GPU a whole host.
type machinePart struct{ host, gpu Text }

func (p machinePart) String() string {
	switch {
	case p.gpu == "" && p.host == "":
		return "a GPU"
	case p.gpu == "":
		return "host " + string(p.host)
	case p.host == "":
		return "GPU " + string(p.gpu)
	}
	return fmt.Sprintf("GPU %s of %s", p.gpu, p.host)
}

// groupByPart returns the parts in a fixed order, with the failures of each.
func groupByPart(failures []*Failure, partOf func(*Failure) (machinePart, bool)) ([]machinePart, map[machinePart][]*Failure) {
	var parts []machinePart
	groups := map[machinePart][]*Failure{}
	for _, f := range failures {
		if part, ok := partOf(f); ok {
			if groups[part] == nil {
				parts = append(parts, part)
			}
			groups[part] = append(groups[part], f)
		}
	}
	return parts, groups
}

func gpuOf(f *Failure) (machinePart, bool) {
	return machinePart{shortHost(f.Host), f.GPU}, f.Host != "" && f.GPU != ""
}

func hostOf(f *Failure) (machinePart, bool) {
	return machinePart{host: shortHost(f.Host)}, f.Host != ""
}

func brokenPartOf(f *Failure) (machinePart, bool) {
	return machinePart{f.Host, f.GPU}, f.Role == Broken
}

// brokenGPUs repeats what a driver or runtime itself blames on the hardware.
func brokenGPUs(faults []*Failure) []Finding {
	parts, groups := groupByPart(faults, brokenPartOf)
	var all []Finding
	for _, part := range parts {
		first, subject := groups[part][0], part.String()+" has a hardware error"
		switch {
		case strings.HasPrefix(first.Summary, "SXid"):
			subject = strings.Replace(subject, "GPU", "switch", 1)
		case first.Fault == wave.UnknownFault:
			// A reset can fail through the driver or firmware too.
			subject = part.String() + " is out of service"
		case part == machinePart{}:
			subject = whoAll(groups[part]) + " met a hardware error"
		}
		all = append(all, about(HardwareFault, subject+": "+first.Summary, groups[part]...))
	}
	return all
}

// suspects names the GPUs, and then the other hosts, that fail in unrelated ways.
func suspects(failures []*Failure) []Finding {
	all := standingOut(SuspectGPU, failures, gpuOf)
	for _, host := range standingOut(SuspectHost, failures, hostOf) {
		if !slices.ContainsFunc(all, func(gpu Finding) bool { return shortHost(gpu.Host) == shortHost(host.Host) }) {
			all = append(all, host)
		}
	}
	return all
}

// way is what failures must not share to count as unrelated: two faults in one kernel may be one bug.
func way(f *Failure) string {
	kernel, _, _ := strings.Cut(string(f.Kernel), "<")
	return cmp.Or(kernel, string(family(f.Fault)))
}

// distinctFaults leaves out the failures that may only be other words for one that says more.
func distinctFaults(failures []*Failure) []*Failure {
	placed := map[wave.Fault]bool{}
	for _, f := range failures {
		if f.Role == Faulted && f.Kernel != "" {
			placed[family(f.Fault)] = true
		}
	}
	return slices.DeleteFunc(failures, func(f *Failure) bool {
		return f.Role != Faulted || f.Evidence == FromNotice || f.Kernel == "" && (f.Fault == wave.UnknownFault || placed[family(f.Fault)])
	})
}

// standingOut finds the parts with more unrelated faults than is usual here: at
// least three, or for a GPU two that no other has.
func standingOut(kind FindingKind, failures []*Failure, partOf func(*Failure) (machinePart, bool)) []Finding {
	parts, groups := groupByPart(failures, partOf)
	ways, partsWith := map[machinePart]map[string]bool{}, map[string]int{}
	var counts []int
	for _, part := range parts {
		groups[part] = distinctFaults(groups[part])
		ways[part] = map[string]bool{}
		for _, f := range groups[part] {
			if !ways[part][way(f)] {
				ways[part][way(f)] = true
				partsWith[way(f)]++
			}
		}
		counts = append(counts, len(ways[part]))
	}
	slices.Sort(counts)
	var all []Finding
	for _, part := range parts {
		count, own := len(ways[part]), 0
		for w := range ways[part] {
			if partsWith[w] == 1 {
				own++
			}
		}
		text := fmt.Sprintf("%s failed in %d unrelated ways", part, count)
		switch usual := counts[(len(counts)-1)/2]; {
		case len(parts) == 1 && count >= 3:
			text += ". There is no other to compare it with; if it ran sound code, test it"
		case len(parts) > 1 && count >= 2*usual && (count >= 3 || own >= 2 && kind == SuspectGPU):
			text += ", more than the others do. If they ran the same code, that points to the machine: test it"
		default:
			continue
		}
		all = append(all, about(kind, text, groups[part]...))
	}
	return all
}

// gpusInOneLog counts the most GPUs that one job's log names in a bucket. Without hosts there may be more.
func gpusInOneLog(bucket *Bucket) (most int) {
	gpus := map[string]map[machinePart]bool{}
	for _, f := range bucket.failures {
		if log := f.Inputs[0]; f.Evidence == FromRuntime && f.GPU != "" {
			if gpus[log] == nil {
				gpus[log] = map[machinePart]bool{}
			}
			gpus[log][machinePart{f.Host, f.GPU}] = true
			most = max(most, len(gpus[log]))
		}
	}
	return most
}

// widespread answers "my code or a bad GPU?" for the largest fault that has a place in the code, or that many GPUs of one job have.
func widespread(buckets []*Bucket) []Finding {
	for _, bucket := range buckets {
		if bucket.Role != Faulted || bucket.Fault == gpulog.Hang {
			continue
		}
		gpus, _ := groupByPart(bucket.failures, gpuOf)
		hosts, _ := groupByPart(bucket.failures, hostOf)
		where := terminal.Count(len(hosts), "host")
		if len(gpus) > len(hosts) {
			where = fmt.Sprintf("%d GPUs of %s", len(gpus), where)
		}
		what := "the same fault on " + where
		if bucket.Kernel == "" || len(gpus) <= 1 && len(hosts) <= 1 {
			count := gpusInOneLog(bucket)
			if count < fewest-1 {
				continue
			}
			what = fmt.Sprintf("one kind of fault on at least %d GPUs in one log", count)
		}
		text := fmt.Sprintf("There is %s, which points to the code or its input, not to one GPU: %s", what, bucket.Summary)
		return []Finding{about(Widespread, text, bucket.failures...)}
	}
	return nil
}
