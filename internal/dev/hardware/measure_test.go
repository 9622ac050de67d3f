package hardware

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

const small = "CUDA_COREDUMP_GENERATION_FLAGS=skip_nonrelocated_elf_images,skip_global_memory,skip_constbank_memory,skip_abort"

var ways = []struct {
	name   string
	prefix []string
}{
	{"bare", nil},
	{"bare again", nil},
	{"the variables alone", []string{"CUDA_ENABLE_COREDUMP_ON_EXCEPTION=1", "CUDA_ENABLE_USER_TRIGGERED_COREDUMP=1", small}},
	{"watch --no-record", []string{"gpudbg", "watch", "-o", "d", "--no-record", "--"}},
	{"watch", []string{"gpudbg", "watch", "-o", "d", "--"}},
	{"CUDA_LAUNCH_BLOCKING=1", []string{"CUDA_LAUNCH_BLOCKING=1"}},
}

// takeTurns starts a program in each way, and returns the medians of the figures that each prints when asked.
func takeTurns(b *testing.B, dir string, argv []string) (medians [][]float64) {
	const warmUp, rounds = 2, 7
	jobs, figures := make([]*job, len(ways)), make([][][]float64, len(ways))
	for i, way := range ways {
		jobs[i] = start(b, dir, slices.Concat(way.prefix, argv)...)
		fmt.Fprint(jobs[i].input, strings.Repeat("\n", warmUp))
	}
	const line = `^\d+\.\d+( \d+\.\d+)+$`
	for i, j := range jobs {
		for range warmUp {
			figures[i] = make([][]float64, len(strings.Fields(j.await(line)[0])))
		}
	}
	for range rounds {
		for _, i := range rand.Perm(len(jobs)) {
			j := jobs[i]
			fmt.Fprintln(j.input)
			for column, text := range strings.Fields(j.await(line)[0]) {
				value, _ := strconv.ParseFloat(text, 64)
				figures[i][column] = append(figures[i][column], value)
			}
		}
	}
	medians = make([][]float64, len(ways))
	for i, j := range jobs {
		_ = j.input.Close()
		defer j.finish()
		for _, values := range figures[i] {
			slices.Sort(values)
			medians[i] = append(medians[i], values[rounds/2])
		}
	}
	return medians
}

// compare starts each way several times, as two processes differ more than two rounds of one do.
func compare(b *testing.B, dir, columns string, argv ...string) {
	const starts = 5
	var runs [starts][][]float64
	for i := range runs {
		runs[i] = takeTurns(b, dir, argv)
	}
	fmt.Printf("\nµs, and the median and range over %d starts of the excess over the two bare ones: %s\n", starts, columns)
	for i, way := range ways {
		fmt.Printf("%-24s", way.name)
		for column := range runs[0][i] {
			var times, excess []float64
			for _, run := range runs {
				times, excess = append(times, run[i][column]), append(excess, 200*run[i][column]/(run[0][column]+run[1][column])-100)
			}
			slices.Sort(times)
			slices.Sort(excess)
			fmt.Printf("  %9.2f %+6.1f%% (%+.1f to %+.1f)", times[starts/2], excess[starts/2], excess[0], excess[starts-1])
		}
		fmt.Println()
	}
}

func BenchmarkCostInCUDA(b *testing.B) {
	compare(b, compile(b, "cost"), "a tiny kernel, and one with a wait", "taskset", "-c", "2,3", "./app")
}

func BenchmarkCostInPyTorch(b *testing.B) {
	compare(b, workspace(b, filepath.Join(*programs, "cost")), "x + 1, x.sum().item(), a training step that launches bound, and one that the GPU does", "python3", "cost.py")
}

func BenchmarkFaultToVerdict(b *testing.B) {
	dir := compile(b, "laden")
	fmt.Printf("\n%-50s %8s %8s\n", "seconds from the fault to the verdict", "driver", "gpudbg")
	for _, c := range []struct{ gibibytes, blocks, flags string }{
		{"0", "1", ""}, {"60", "1", ""}, {"60", "264", ""}, {"60", "264", ",skip_local_memory"},
	} {
		j := start(b, dir, small+c.flags, "CUDA_COREDUMP_SHOW_PROGRESS=1", "gpudbg", "watch", "-o", "d", "--", "./app", c.gibibytes, c.blocks)
		j.await("launching")
		began := time.Now()
		j.await("coredump: Writing done")
		written := time.Now()
		size := j.await(`gpudbg: wrote \S+ (.*)`)[1]
		fmt.Printf("%-50s %8.2f %8.2f %s\n", c.gibibytes+" GiB, "+c.blocks+" blocks"+c.flags, written.Sub(began).Seconds(), time.Since(written).Seconds(), size)
		j.finish()
	}
}
