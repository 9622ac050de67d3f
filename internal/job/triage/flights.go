package triage

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"

	"gpudbg/internal/job/answer"
	"gpudbg/internal/job/flight"
	"gpudbg/internal/store/safefile"
	"gpudbg/internal/store/unpack"
)

var errRankless = errors.New("a flight recorder's dump, but only its name can give its rank: end that with the number, as in trace_7")

func (r *run) readFlight(f *file, contents io.Reader) *harvest {
	origin := r.originOf(originOfName(f.inner()))
	_, rank := splitFlightName(f.path)
	if own := originOfName(filepath.Base(f.path)).Rank; own.Known {
		rank = own.Value
	} else if rank < 0 && origin.Rank.Known {
		rank = origin.Rank.Value
	}
	if rank < 0 || rank >= flight.MaxRanks {
		return r.refuse(f, errRankless)
	}
	dump, err := r.flights.Read(contents, f.size, time.Unix(0, f.modified))
	if err != nil {
		return r.refuse(f, err)
	}
	dump.Rank, dump.Path, dump.Host = rank, r.Shard.name(f.path), string(origin.Host)
	return &harvest{flights: []*flight.Dump{dump}, read: Tally{Flights: 1}}
}

// series is what is left of a file's name without its numbers.
func series(f *file) string {
	return strings.Join(strings.FieldsFunc(filepath.Base(f.path), unicode.IsDigit), "/")
}

// flightSeries says of each series whether it is one of flight records. That tells an
// empty record, whose rank lived to write it, from an empty log.
func flightSeries(files []*file) map[string]func() bool {
	members, is := map[string][]*file{}, map[string]func() bool{}
	for _, f := range files {
		members[series(f)] = append(members[series(f)], f)
	}
	for key, files := range members {
		is[key] = sync.OnceValue(func() bool {
			for _, f := range files {
				if head := headOf(f); len(head) > 0 {
					return flight.Recognise(head)
				}
			}
			return false
		})
	}
	return is
}

// headOf leaves errors to the reading of the file itself.
func headOf(f *file) (head []byte) {
	if stored, _, err := safefile.Open(f.path); err == nil {
		defer stored.Close()
		if plain, err := unpack.NewReader(stored); err == nil {
			head, _ = io.ReadAll(io.LimitReader(plain, 4096))
		}
	}
	return head
}

// splitFlightName parts a name such as trace_7.json into what all ranks' files share, and the rank or -1.
func splitFlightName(path string) (prefix string, rank int) {
	name := plainName(path)
	if extension := filepath.Ext(name); !numberIn(strings.TrimPrefix(extension, ".")).Known {
		name = strings.TrimSuffix(name, extension)
	}
	prefix = strings.TrimRight(name, "0123456789")
	if number := numberIn(name[len(prefix):]); number.Known {
		return prefix, number.Value
	}
	return prefix, -1
}

// flightJobs parts the dumps, which are in order of rank, into jobs. A job's files may
// lie in a folder for each host, so they are parted only as far as ranks would repeat.
func flightJobs(dumps []*flight.Dump) [][]*flight.Dump {
	prefix := func(d *flight.Dump) string { p, _ := splitFlightName(d.Path); return p }
	keys := []func(d *flight.Dump) string{
		func(*flight.Dump) string { return "" },
		prefix,
		func(d *flight.Dump) string { return filepath.Dir(filepath.Dir(d.Path)) + "/" + prefix(d) },
		func(d *flight.Dump) string { return filepath.Dir(d.Path) + "/" + prefix(d) },
	}
	var jobs map[string][]*flight.Dump
	for _, key := range keys {
		jobs = map[string][]*flight.Dump{}
		repeats := false
		for _, d := range dumps {
			// Of a rank's two files that nothing parts, the first is kept.
			if job := jobs[key(d)]; len(job) > 0 && job[len(job)-1].Rank == d.Rank {
				repeats = true
			} else {
				jobs[key(d)] = append(job, d)
			}
		}
		if !repeats {
			break
		}
	}
	var all [][]*flight.Dump
	for _, key := range sortedKeys(jobs) {
		all = append(all, jobs[key])
	}
	return all
}

// explainFlights returns what the flight records show, or nil.
func explainFlights(dumps []*flight.Dump, unread []Unreadable) *answer.Answer {
	var found []*answer.Answer
	var places []string
	for _, job := range flightJobs(dumps) {
		if a := flight.Explain(job); a != nil {
			excuseUnread(a, job, unread)
			found, places = append(found, a), append(places, fmt.Sprintf("%s and the like: %s", job[0].Path, a.Summary))
		}
	}
	switch {
	case len(found) == 0:
		return nil
	// One hang may have been dumped twice, or in both formats.
	case !slices.ContainsFunc(found, func(a *answer.Answer) bool { return !slices.Equal(a.Culprits, found[0].Culprits) }):
		return found[0]
	}
	return &answer.Answer{Summary: fmt.Sprintf("The flight records are of %d jobs or moments, which differ", len(found)),
		Confidence: answer.Guess, Evidence: places, Advice: "Triage each one's files alone."}
}

// excuseUnread takes back the blame of ranks for leaving no file, if one of them left a file that could not be read.
func excuseUnread(a *answer.Answer, job []*flight.Dump, unread []Unreadable) {
	usual, _ := splitFlightName(job[0].Path)
	for _, file := range unread {
		prefix, rank := splitFlightName(file.Path)
		if prefix != usual || !slices.Contains(a.Culprits, rank) || slices.ContainsFunc(job, func(d *flight.Dump) bool { return d.Rank == rank }) {
			continue
		}
		*a = answer.Answer{Summary: fmt.Sprintf("The answer rests on the flight record of rank %d, which cannot be read", rank), Confidence: answer.Guess,
			Evidence: []string{file.Path + ": " + file.Error}, Advice: "Fetch that file again. If the rank died while writing it, its own output says why.", Waits: a.Waits}
		return
	}
}
