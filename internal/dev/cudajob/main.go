// Command cudajob stands in for a program on an NVIDIA GPU, and for the driver inside it,
// where there is no such GPU. It does with the driver's variables what driver 580 was seen
// to do on an H100, and replays that GPU's dumps.
//
//	cudajob [flags] fault|hang|busy|idle DUMP
//
// Under the name nvidia-smi it answers the queries that gpudbg makes.
package main

import (
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

var (
	after   = flag.String("after", "", "wait for this `FILE` before a fault, or before a healthy end")
	collect = flag.String("collect", "", "wait for this `FILE` between the fault and the dump's first byte")
	pause   = flag.String("pause", "", "wait for this `FILE` in the middle of the dump")
	hide    = flag.Bool("hide", false, "tell the program that all went well")
	cut     = flag.Int("cut", 0, "break the dump off after `N` bytes")
)

func main() {
	log.SetFlags(0)
	if filepath.Base(os.Args[0]) == "nvidia-smi" {
		answerQuery(os.Args[1:])
		return
	}
	flag.Parse()
	gpu := newContext()
	if os.Getenv("CUDA_ENABLE_USER_TRIGGERED_COREDUMP") == "1" {
		pipe := expand("CUDA_COREDUMP_PIPE", "corepipe_%h_%p")
		if unix.Mkfifo(pipe, 0o600) == nil {
			go serveRequest(must(os.OpenFile(pipe, os.O_RDWR, 0)))
		}
	}
	gpu.submit(flag.Arg(0) == "hang" || flag.Arg(0) == "busy")
	fmt.Println("launched by", os.Getpid())
	for flag.Arg(0) == "hang" || !exists(*after) {
		if time.Sleep(5 * time.Millisecond); flag.Arg(0) == "busy" {
			gpu.submit(true)
		}
		gpu.preempt()
	}
	if flag.Arg(0) != "fault" {
		fmt.Println("results are right")
		return
	}
	if os.Getenv("CUDA_ENABLE_COREDUMP_ON_EXCEPTION") == "1" {
		dump()
	}
	if !*hide {
		log.Fatal("CUDA error: an illegal memory access was encountered")
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Panic(err)
	}
	return value
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return path == "" || err == nil
}

func await(path string) {
	for !exists(path) {
		time.Sleep(5 * time.Millisecond)
	}
}

func expand(variable, fallback string) string {
	pattern := os.Getenv(variable)
	if pattern == "" {
		pattern = fallback
	}
	return strings.NewReplacer("%p", strconv.Itoa(os.Getpid()), "%h", must(os.Hostname()), "%t", fmt.Sprint(time.Now().Unix())).Replace(pattern)
}

func serveRequest(pipe *os.File) {
	must(pipe.Read(make([]byte, 1)))
	_ = os.Remove(pipe.Name())
	dump()
	log.Fatal("CUDA error: unspecified launch failure")
}

func dump() {
	log.Println("Starting GPU coredump generation")
	await(*collect)
	if file, err := os.OpenFile(expand("CUDA_COREDUMP_FILE", "core_%t_%h_%p.nvcudmp"), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600); err == nil {
		replay(file)
		_ = file.Close()
	}
	if !strings.Contains(os.Getenv("CUDA_COREDUMP_GENERATION_FLAGS"), "skip_abort") {
		_ = unix.Kill(os.Getpid(), unix.SIGKILL) // Go's runtime would turn SIGABRT into an exit.
	}
}

func replay(out io.Writer) {
	data := must(os.ReadFile(flag.Arg(1)))
	if *cut > 0 {
		data = data[:*cut]
	}
	must(out.Write(data[:len(data)/2]))
	if *pause != "" {
		log.Println("half way")
		await(*pause)
	}
	must(out.Write(data[len(data)/2:]))
}
