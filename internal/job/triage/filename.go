package triage

import (
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"gpudbg/internal/store/unpack"
	"gpudbg/wave"
)

// namePatterns find what people and dump writers put into paths.
type namePatterns struct {
	rank, localRank, host, dumpHost, pid, seconds, dumpLike *regexp.Regexp
}

var patterns = sync.OnceValue(func() namePatterns {
	return namePatterns{
		rank: regexp.MustCompile(`(?i)(?:^|[^a-z])(local[-_]?)?rank[-_.=]?(\d{1,7})(?:\D|$)`),
		// torchrun --log-dir.
		localRank: regexp.MustCompile(`attempt_\d+/(\d+)/`),
		host:      regexp.MustCompile(`(?:^|[/._-])(?:host=([A-Za-z][A-Za-z0-9-]*)|((?:node|nid|host|cn|compute)-?\d+))(?:[/._-]|$)`),
		// %h.%p after a dump's usual names, and CUDA's default core_%t_%h_%p.
		dumpHost: regexp.MustCompile(`^(?:(?:gpu|cuda_?)core(?:dump)?|core_\d{10})[._]([A-Za-z][A-Za-z0-9.-]*?)[._]\d{1,7}(?:[._]|$)`),
		pid:      regexp.MustCompile(`core(?:dump)?(?:[._][^/]*?)??[._](\d{1,7})(?:[._]\d{10})?(?:\.[a-z]+|\.lz4|\.bz2)*$`),
		// Seconds, or systemd's microseconds, from 2017 to 2039.
		seconds:  regexp.MustCompile(`(?:^|[._-])((?:1[5-9]|2[01])\d{8})(?:\d{6})?(?:[._-]|$)`),
		dumpLike: regexp.MustCompile(`^(?:gpu|cuda|host)?core(?:[._-].*\d)?(?:\.gpu)?$|\.(?:(?:gpu)?core|nvcudmp)$`),
	}
})

func numberIn(text string) wave.Optional[int] {
	n, err := strconv.Atoi(text)
	return wave.Optional[int]{Value: n, Known: err == nil}
}

// originOfName reads a path from the folder that the user named down. The innermost name counts.
func originOfName(path string) Origin {
	var o Origin
	path = filepath.ToSlash(path)
	if strings.Contains(strings.ToLower(path), "rank") {
		for _, match := range patterns().rank.FindAllStringSubmatch(path, -1) {
			if match[1] != "" {
				o.LocalRank = numberIn(match[2])
			} else {
				o.Rank, o.RankFrom = numberIn(match[2]), FileName
			}
		}
	}
	if match := patterns().localRank.FindStringSubmatch(path); match != nil {
		o.LocalRank = numberIn(match[1])
	}
	for _, match := range patterns().host.FindAllStringSubmatch(path, -1) {
		o.Host, o.HostFrom = Text(match[1]+match[2]), FileName
	}
	return o
}

// originOfDumpName also reads the fields of a core pattern. program is the dumped
// program's name, which stands in some patterns where others have the host.
func originOfDumpName(path, program string) Origin {
	o, name := originOfName(path), filepath.Base(path)
	if match := patterns().dumpHost.FindStringSubmatch(name); match != nil {
		host := match[1]
		if strings.ContainsAny(host, "0123456789") && !strings.Contains(host, "rank") && !strings.HasPrefix(host, "python") &&
			(program == "" || !strings.HasPrefix(host, program)) {
			o.Host, o.HostFrom = Text(host), FileName
		}
	}
	if match := patterns().seconds.FindStringSubmatch(name); match != nil {
		o.Time, o.TimeFrom = wave.Known(time.Unix(int64(numberIn(match[1]).Value), 0).UTC()), FileName
	}
	return o
}

// pidOfDumpName returns the pid in a name such as gpucore.4711.
func pidOfDumpName(name string) wave.Optional[int] {
	if match := patterns().pid.FindStringSubmatch(name); match != nil && !strings.Contains(name, "rank") {
		return numberIn(match[1])
	}
	return wave.Optional[int]{}
}

// namedLikeDump is asked only of files that are neither dump nor log, to tell a
// dump that was never written from a file of no interest.
func namedLikeDump(path string) bool { return patterns().dumpLike.MatchString(plainName(path)) }

func plainName(path string) string { return unpack.PlainName(filepath.Base(path)) }
