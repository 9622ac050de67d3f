package gpulog

import (
	"strconv"
	"strings"
	"time"

	"gpudbg/wave"
)

const (
	timeOfDay = `(\d\d:\d\d:\d\d(?:[.,]\d{1,9})?)`
	// syslogTag follows a timestamp: the host, then the program and its pid.
	syslogTag = `(?:\s+([\w.-]+) (?:kernel|[\w./-]+\[(\d+)\]):)?`
	levels    = `(?:DEBUG|INFO|WARNING|ERROR|CRITICAL)`
	// firstEpoch, in 2001, tells seconds since 1970 from seconds since the host started.
	firstEpoch = 1e9
)

// clockForms are the prefixes that hold a time. The outermost one counts.
func clockForms() []prefixForm {
	return []prefixForm{
		// ISO 8601 and its relatives. SGLang puts the worker's rank inside the brackets.
		{&pattern{source: `^\[?(\d{4}[-/]\d\d[-/]\d\d)[T _]` + timeOfDay + `(Z| ?[+-]\d\d:?\d\d| UTC)?(?:(?: [A-Z_]*P\d+)*? TP(\d+)[^\]]*| [DP]P(\d+)\]|(?: [A-Z_]*P\d+)+)?\]?:?` + syslogTag},
			func(m []string, o *Origin, options Options) bool {
				fill(&o.Time, options.resolve("2006-01-02", strings.ReplaceAll(m[1], "/", "-"), m[2], m[3]))
				if worker := decimal(m[4] + m[5]); worker.Known && !o.LocalRank.Known {
					o.LocalRank, o.Worker = worker, true
				}
				return readSyslogTag(m[6], m[7], o)
			}},
		// dmesg -T, date and syslog. A month in another language gives no time, but the host still counts.
		{&pattern{source: `^\[?(?:\pL{2,3} )?((?:\pL{3,5}\.?|\d\d?\pL) +\d\d?) ` + timeOfDay + `( UTC)?( \d{4})?\]?` + syslogTag},
			func(m []string, o *Origin, options Options) bool {
				layout := "Jan _2"
				if m[4] != "" {
					layout += " 2006"
				}
				fill(&o.Time, options.resolve(layout, m[1]+m[4], m[2], m[3]))
				return readSyslogTag(m[5], m[6], o)
			}},
		// dmesg, and seconds since 1970.
		{&pattern{source: `^(?:\[\s*(\d+\.\d{3,9})\](?:\[\s*[TC]\d+\])?|(\d{10}\.\d{3,9}):?)` + syslogTag},
			func(m []string, o *Origin, _ Options) bool {
				seconds, _ := strconv.ParseFloat(m[1]+m[2], 64)
				if seconds >= firstEpoch {
					fill(&o.Time, plausible(time.UnixMicro(int64(min(seconds, 1e12)*1e6))))
				} else {
					fill(&o.Uptime, wave.Known(seconds))
				}
				return readSyslogTag(m[3], m[4], o)
			}},
		// glog, as PyTorch uses it; vLLM.
		{&pattern{source: `^(?:\[?[IWEF](\d\d?)(\d\d)|` + levels + ` (\d\d)-(\d\d)) ` + timeOfDay + `(?: +(?:\d+ )*\[?[\w./-]+:\d+\])?`},
			func(m []string, o *Origin, options Options) bool {
				// PyTorch's nine digits are those of another clock, CLOCK_MONOTONIC, so no part of this second.
				clock, fraction, _ := strings.Cut(m[5], ".")
				if len(fraction) != 9 {
					clock = m[5]
				}
				fill(&o.Time, options.resolve("1-02", m[1]+m[3]+"-"+m[2]+m[4], clock, ""))
				return true
			}},
		{&pattern{source: `^(?:\[` + timeOfDay + `\]|` + timeOfDay + `\s)`},
			func(m []string, o *Origin, options Options) bool {
				fill(&o.Time, options.resolve("", "", m[1]+m[2], ""))
				return true
			}},
	}
}

func readSyslogTag(host, pid string, o *Origin) bool {
	fill(&o.Host, keep(host))
	fill(&o.PID, decimal(pid))
	return true
}

// resolve reads a timestamp. One without a year or date is the last such time before the log's end.
func (o Options) resolve(dateLayout, date, clock, zone string) wave.Optional[time.Time] {
	layout, text := dateLayout+"|15:04:05", date+"|"+clock
	if zone = strings.TrimSpace(zone); zone != "" {
		layout, text = layout+"Z0700", text+strings.Replace(strings.Replace(zone, ":", "", 1), "UTC", "Z", 1)
	}
	at, err := time.ParseInLocation(layout, text, o.Zone)
	if err != nil || at.Year() == 0 && o.Modified.IsZero() {
		return wave.Optional[time.Time]{}
	}
	if at.Year() != 0 {
		return plausible(at)
	}
	// The log's zone may be ahead of the one that it is read in.
	const slack = 14 * time.Hour
	end := o.Modified.In(at.Location())
	year, month, day := end.Year(), at.Month(), at.Day()
	if dateLayout == "" {
		month, day = end.Month(), end.Day()
	}
	at = time.Date(year, month, day, at.Hour(), at.Minute(), at.Second(), at.Nanosecond(), at.Location())
	switch {
	case at.Sub(end) <= slack:
	case dateLayout == "":
		at = at.AddDate(0, 0, -1)
	default:
		at = at.AddDate(-1, 0, 0)
	}
	return plausible(at)
}

// plausible drops times that no log holds, some of which JSON cannot express.
func plausible(at time.Time) wave.Optional[time.Time] {
	if at = at.UTC(); at.Year() < 1970 || at.Year() > 9999 {
		return wave.Optional[time.Time]{}
	}
	return wave.Known(at)
}
