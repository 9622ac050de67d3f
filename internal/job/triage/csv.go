package triage

import (
	"encoding/csv"
	"io"
	"strconv"
	"strings"
	"time"

	"gpudbg/internal/base/terminal"
	"gpudbg/wave"
)

// csvColumns are only ever added to, at the end.
var csvColumns = []string{
	"bucket", "signature", "count", "new", "fault", "role", "kernel", "summary", "confidence", "host", "host_from", "rank", "rank_from",
	"local_rank", "pid", "gpu", "time", "time_from", "path", "host_core", "log_line", "error", "output",
}

// WriteCSV prints a row for each failure, bucket by bucket, and then one for each unreadable file.
func WriteCSV(w io.Writer, r *Report) error {
	rows := [][]string{csvColumns}
	add := func(fields map[string]string) {
		row := make([]string, len(csvColumns))
		for i, column := range csvColumns {
			row[i] = cell(terminal.Clean(fields[column]))
		}
		rows = append(rows, row)
	}
	for i, b := range r.Buckets {
		for _, f := range b.failures {
			fields := map[string]string{
				"bucket": strconv.Itoa(i + 1), "signature": f.Signature, "count": strconv.Itoa(b.Count), "new": orBlank(b.New),
				"fault": string(f.Fault), "role": string(f.Role), "kernel": string(f.Kernel), "summary": f.Summary, "confidence": string(f.Confidence),
				"host": string(f.Host), "host_from": string(f.HostFrom), "rank": orBlank(f.Rank), "rank_from": string(f.RankFrom),
				"local_rank": orBlank(f.LocalRank), "pid": orBlank(f.PID), "gpu": string(f.GPU), "time_from": string(f.TimeFrom),
				"path": f.Inputs[0], "host_core": strings.Join(f.Inputs[1:], " "), "output": string(f.Output),
			}
			if f.Time.Known {
				fields["time"] = f.Time.Value.Format(time.RFC3339Nano)
			}
			if f.Line > 0 {
				fields["log_line"] = strconv.Itoa(int(f.Line))
			}
			add(fields)
		}
	}
	for _, u := range r.Unreadable {
		add(map[string]string{"path": u.Path, "error": u.Error})
	}
	return csv.NewWriter(w).WriteAll(rows)
}

func orBlank[T any](value wave.Optional[T]) string {
	if !value.Known {
		return ""
	}
	return value.String()
}

// cell keeps a spreadsheet from running text as a formula. Where the list
// separator is a semicolon, a cell can start after one of those too.
func cell(text string) string {
	pieces := strings.Split(text, ";")
	for i, piece := range pieces {
		if start := strings.TrimLeft(piece, " \"\u00a0\u3000"); strings.IndexAny(start, "=+-@＝＋－＠") == 0 {
			pieces[i] = "'" + piece
		}
	}
	return strings.Join(pieces, ";")
}
