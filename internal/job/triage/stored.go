package triage

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"gpudbg/internal/base/cli"
	"gpudbg/internal/base/terminal"
	"gpudbg/internal/job/flight"
	"gpudbg/internal/store/safefile"
	"gpudbg/internal/store/unpack"
)

// maxStored is the largest report that is read: about half a million failures.
const maxStored = 1 << 30

// Part is what a shard's report holds so that it can be merged.
type Part struct {
	Shard
	// Paths are the command's arguments, and Fingerprint stands for the shard's files and options.
	Paths       []string `json:"paths"`
	Fingerprint string   `json:"fingerprint"`
	// Records are not yet joined, as a dump's log may be in another part.
	Records []*Failure `json:"records"`
}

// isStored reports whether a file that starts with head is a report of ours, and so no log.
func isStored(head []byte) bool {
	return bytes.Contains(head[:min(len(head), 128)], []byte(`"format": "`+Format+`"`))
}

// Load reads a report that --json printed, compressed or saved as UTF-16 or not.
func Load(path string) (*Report, error) {
	file, _, err := safefile.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	report, err := decode(file)
	if err != nil {
		return nil, fmt.Errorf("%s: not a report of gpucore triage --json: %w", path, err)
	}
	if report.Schema != cli.Schema {
		return nil, fmt.Errorf("%s has schema %d, and this gpucore reads %d: use a newer one", path, report.Schema, cli.Schema)
	}
	if report.Version > version {
		return nil, fmt.Errorf("%s has version %d, and this gpucore reads up to %d: use a newer one", path, report.Version, version)
	}
	return report, nil
}

func decode(r io.Reader) (*Report, error) {
	plain, err := unpack.NewReader(r)
	if err != nil {
		return nil, err
	}
	defer plain.Close()
	var report Report
	text := unpack.Text(bufio.NewReader(io.LimitReader(plain, maxStored)))
	if err := json.NewDecoder(text).Decode(&report); errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return nil, fmt.Errorf("it is empty, cut off or over %s", terminal.Size(maxStored))
	} else if err != nil {
		return nil, err
	}
	damaged := func(f *Failure) bool {
		return f == nil || len(f.Inputs) == 0 || !slices.Contains(richestFirst, f.Evidence)
	}
	switch {
	case report.Buckets == nil:
		return nil, errors.New("it has no buckets")
	case slices.Contains(report.Buckets, nil), slices.Contains(report.Processes, nil), slices.ContainsFunc(slices.Concat(report.records(), report.Notes), damaged),
		slices.ContainsFunc(report.Flights, func(d *flight.Dump) bool { return d == nil || d.Rank < 0 || d.Rank >= flight.MaxRanks }),
		report.Part != nil && !report.Part.valid():
		return nil, errors.New("it is damaged")
	}
	report.migrate()
	return &report, nil
}

func (r *Report) records() []*Failure {
	if r.Part != nil {
		return r.Part.Records
	}
	return r.Failures
}

// MissingPartsError says that a merged report is not whole.
type MissingPartsError struct {
	Missing []int
	Count   int
}

func (e *MissingPartsError) Error() string {
	which := "part " + terminal.Ranges(e.Missing) + " of %d is"
	if len(e.Missing) > 1 {
		which = "parts " + terminal.Ranges(e.Missing) + " of %d are"
	}
	return fmt.Sprintf(which+" missing (%s): run the same command again, which skips the finished parts", e.Count, Shard{Index: e.Missing[0], Count: e.Count}.FileName())
}

// Merge joins stored reports, or folders of parts, into what one run over all their
// files gives. If parts are missing, it returns the rest with a [*MissingPartsError].
func Merge(paths []string) (*Report, error) {
	files, err := partFiles(paths)
	if err != nil {
		return nil, err
	}
	m := merger{seen: map[int]string{}, sources: map[string]string{}}
	for _, file := range files {
		report, err := Load(file)
		if err == nil {
			err = m.add(file, report)
		}
		if err != nil {
			return nil, err
		}
	}
	missing := &MissingPartsError{}
	if m.first != nil {
		missing.Count = m.first.Count
	}
	for index := range missing.Count {
		if m.seen[index] == "" {
			missing.Missing = append(missing.Missing, index)
		}
	}
	m.all.partial = missing.Missing != nil
	report := m.all.report()
	if missing.Missing == nil {
		return report, nil
	}
	report.Headline = fmt.Sprintf("Incomplete, %d of %d parts: %s", len(m.seen), missing.Count, report.Headline)
	report.Warnings = append(report.Warnings, missing.Error())
	return report, missing
}

func partFiles(paths []string) ([]string, error) {
	var files []string
	for _, path := range paths {
		if !safefile.IsFolder(path) {
			files = append(files, filepath.Clean(path))
			continue
		}
		entries, err := os.ReadDir(safefile.Actual(path))
		if err != nil {
			return nil, err
		}
		before := len(files)
		for _, entry := range entries {
			if isPart, _ := filepath.Match("part-*-of-*.json", entry.Name()); isPart {
				files = append(files, filepath.Join(path, entry.Name()))
			}
		}
		if len(files) == before {
			return nil, fmt.Errorf("%s holds no part-I-of-N.json", path)
		}
	}
	slices.Sort(files)
	return slices.Compact(files), nil
}

type merger struct {
	all   harvest
	first *Part
	// seen gives the file of each part, and sources that of each input.
	seen    map[int]string
	sources map[string]string
}

func (m *merger) add(file string, report *Report) error {
	if report.Format != Format {
		return fmt.Errorf("%s: not a report of gpucore triage --json", file)
	}
	if part := report.Part; part != nil {
		if m.first == nil {
			m.first = part
		}
		if part.Count != m.first.Count || !slices.Equal(part.Paths, m.first.Paths) {
			return fmt.Errorf("%s and %s are from different runs, with other paths or another number of parts: remove the older run's", m.seen[m.first.Index], file)
		}
		if other := m.seen[part.Index]; other != "" {
			return fmt.Errorf("%s and %s are both part %d", other, file, part.Index)
		}
		m.seen[part.Index] = file
	}
	verdicts := map[string]*Bucket{}
	for _, bucket := range report.Buckets {
		verdicts[bucket.Signature] = bucket
	}
	for _, record := range report.records() {
		if other := m.sources[record.Inputs[0]]; other != "" && other != file {
			return fmt.Errorf("%s and %s both hold %s, which would count twice", other, file, record.Inputs[0])
		}
		m.sources[record.Inputs[0]] = file
		if bucket := verdicts[record.Signature]; bucket != nil && bucket.Verdict != nil && slices.Equal(bucket.Example, record.Inputs) {
			m.all.offer(record, bucket.Verdict)
		}
	}
	m.all.add(&harvest{records: report.records(), notes: report.Notes, flights: report.Flights, processes: report.Processes,
		unreadable: report.Unreadable, read: report.Read, warnings: report.Warnings})
	return nil
}
