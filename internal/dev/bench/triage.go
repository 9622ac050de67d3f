package main

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"time"
)

// benchTriage measures a folder of the corpus's AMD dumps beside a loop of AMD's library over them.
func benchTriage(b *bench) error {
	const few, many = 1000, 10000
	gpucore := b.program("gpucore")
	small, dumps, err := b.job(few)
	if err != nil {
		return err
	}
	large, _, err := b.job(many)
	if err != nil {
		return err
	}
	if err := checkTriaged(gpucore, small, few); err != nil {
		return err
	}
	t, err := medians(3, command(gpucore, "triage", small), command(gpucore, "triage", large))
	if err != nil {
		return err
	}
	// The loop takes long enough for one round to be steady. Its first call fetches the library.
	oracle := b.shared("oracle", "dbgapi-dump")
	if err := command(append([]string{oracle}, dumps[0]...)...)(); err != nil {
		return err
	}
	start := time.Now()
	for _, files := range dumps {
		if err := command(append([]string{oracle}, files...)...)(); err != nil {
			return err
		}
	}
	loop := time.Since(start)
	b.atLeast("triage 1,000 dumps: times faster than a loop of dbgapi", ratio(loop, t[0]), 30, versus(t[0], loop))
	b.atMost("triage 10,000 dumps: times the time of 1,000", ratio(t[1], t[0]), 11, versus(t[1], t[0]))
	peak, err := peakMemory(gpucore, "triage", "--json", large)
	b.atMost("triage 10,000 dumps: resident MiB", float64(peak.resident), 256, "")
	return err
}

// job makes a folder for each rank, with one corpus case's dump and program in it.
// The files are hard links, which triage does not look for: it reads every one.
func (b *bench) job(ranks int) (dir string, dumps [][]string, err error) {
	dir = filepath.Join(b.dir, fmt.Sprint("job-", ranks))
	cases, _ := filepath.Glob(b.shared("corpus", "rocm", "*", "gpucore.zst"))
	if len(cases) == 0 {
		return "", nil, fmt.Errorf("no corpus in %s", b.shared())
	}
	for rank := range ranks {
		source, target := filepath.Dir(cases[rank%len(cases)]), filepath.Join(dir, fmt.Sprint("rank", rank))
		if err := os.MkdirAll(target, 0o700); err != nil {
			return "", nil, err
		}
		packed, _ := filepath.Glob(filepath.Join(source, "*.zst"))
		for _, file := range packed {
			if strings.HasSuffix(file, ".json.zst") {
				continue
			}
			plain, err := b.unpacked(path.Join("rocm", filepath.Base(source), filepath.Base(file)))
			if err == nil {
				err = os.Link(plain, filepath.Join(target, filepath.Base(plain)))
			}
			if err != nil {
				return "", nil, err
			}
		}
		dumps = append(dumps, []string{filepath.Join(target, "gpucore"), filepath.Join(target, "core")})
	}
	return dir, dumps, command("sync")()
}

// checkTriaged makes sure that what is timed is the whole work.
func checkTriaged(gpucore, dir string, dumps int) error {
	output, err := exec.Command(gpucore, "triage", "--json", dir).Output()
	if err != nil {
		return err
	}
	var report struct{ Failures []struct{ Kernel string } }
	if err := json.Unmarshal(output, &report); err != nil {
		return err
	}
	for _, failure := range report.Failures {
		if failure.Kernel != "" {
			dumps--
		}
	}
	if dumps != 0 {
		return fmt.Errorf("%d dumps in %s gave no kernel", dumps, dir)
	}
	return nil
}
