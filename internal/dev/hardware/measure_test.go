package hardware

import (
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

var ways = []struct {
	name   string
	prefix []string
}{
	{"bare", nil},
	{"bare again", nil},
	{"the variables alone", []string{"CUDA_ENABLE_COREDUMP_ON_EXCEPTION=1"}},
	{"watch --no-record", []string{"gpudbg", "watch", "-o", "d", "--no-record", "--"}},
	{"watch", []string{"gpudbg", "watch", "-o", "d", "--"}},
	{"CUDA_LAUNCH_BLOCKING=1", []string{"CUDA_LAUNCH_BLOCKING=1"}},
}

// compare starts a program in each way, lets them take turns, and prints each figure's median and least.
func compare(b *testing.B, dir, columns string, argv ...string) {
	const rounds = 15
	jobs, figures := make([]*job, len(ways)), make([][][]float64, len(ways))
	for i, way := range ways {
		jobs[i] = start(b, dir, slices.Concat(way.prefix, argv)...)
		fmt.Fprintln(jobs[i].input) // A round to warm up.
	}
	const line = `^\d+\.\d+( \d+\.\d+)+$`
	for i, j := range jobs {
		figures[i] = make([][]float64, len(strings.Fields(j.await(line)[0])))
	}
	for range rounds {
		for i, j := range jobs {
			fmt.Fprintln(j.input)
			for column, text := range strings.Fields(j.await(line)[0]) {
				value, _ := strconv.ParseFloat(text, 64)
				figures[i][column] = append(figures[i][column], value)
			}
		}
	}
	fmt.Printf("\nµs, median (against bare) and least: %s\n", columns)
	for i, way := range ways {
		fmt.Printf("%-24s", way.name)
		for column, values := range figures[i] {
			slices.Sort(values)
			fmt.Printf("  %9.2f (%+5.1f%%) %9.2f", values[rounds/2], 100*values[rounds/2]/figures[0][column][rounds/2]-100, values[0])
		}
		fmt.Println()
		jobs[i].finish()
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
	const small = "CUDA_COREDUMP_GENERATION_FLAGS=skip_nonrelocated_elf_images,skip_global_memory,skip_constbank_memory,skip_abort"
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
