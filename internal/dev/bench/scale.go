package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"gpudbg/internal/dev/testarchive"
	"gpudbg/internal/dev/testflight"
)

// benchScale checks that ten times the input takes ten times as long, and little more.
func benchScale(b *bench) error {
	logs := func(count int) (files []testarchive.File) {
		for i := range count {
			files = append(files, testarchive.File{Name: fmt.Sprintf("job/node%d/%d.log", i/8, i), Text: fmt.Sprintf("[rank%d]: CUDA error: misaligned address\n", i)})
		}
		return files
	}
	for _, input := range []struct {
		name, answer string
		count        int
		make         func(count int) []byte
	}{
		{"entries of a pickle", "1 flight record", 20_000, func(count int) []byte { return testflight.Stalled(0, 8, 1, count) }},
		{"entries in JSON", "1 flight record", 20_000, func(count int) []byte {
			entry := `{"process_group":["0","default_pg"],"collective_seq_id":7,"profiling_name":"nccl:all_reduce","state":"completed","input_sizes":[[1024]]}`
			return []byte(`{"pg_config":{},"entries":[` + strings.Repeat(entry+",", count) + entry + "]}")
		}},
		{"logs in a tar archive", "Misaligned", 2000, func(count int) []byte { return testarchive.Tar(logs(count)) }},
		{"logs in a zip archive", "Misaligned", 2000, func(count int) []byte { return testarchive.Zip(logs(count)) }},
	} {
		var tasks []task
		for _, count := range []int{input.count, 10 * input.count} {
			path := filepath.Join(b.dir, fmt.Sprintf("scale%d_0", count))
			if err := os.WriteFile(path, input.make(count), 0o600); err != nil {
				return err
			}
			tasks = append(tasks, says(input.answer, b.program("gpucore"), "triage", path))
		}
		t, err := medians(5, tasks...)
		if err != nil {
			return err
		}
		b.atMost(fmt.Sprintf("%d %s: times the time of a tenth", 10*input.count, input.name), ratio(t[1], t[0]), 11, versus(t[1], t[0]))
	}
	return nil
}
