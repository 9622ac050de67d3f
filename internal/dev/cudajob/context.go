package main

import (
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// context is what an outsider can see of a CUDA context. Its files are in ./gpu/PID.
type context struct {
	dir      string
	commands []byte
}

func newContext() *context {
	c := &context{dir: fmt.Sprint("gpu/", os.Getpid())}
	c.mapDevice("nvidia0", 2<<20)
	c.commands = c.mapDevice("nvidiactl", 1<<20)
	return c
}

func (c *context) mapDevice(name string, size int) []byte {
	_ = os.MkdirAll(c.dir+"/dev", 0o700)
	f := must(os.Create(c.dir + "/dev/" + name))
	_ = f.Truncate(int64(size))
	return must(unix.Mmap(int(f.Fd()), 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED))
}

// submit launches a kernel, which may then keep the GPU busy.
func (c *context) submit(running bool) {
	binary.LittleEndian.PutUint64(c.commands, binary.LittleEndian.Uint64(c.commands)+1)
	if running {
		_ = os.WriteFile(c.dir+"/running", nil, 0o600)
	}
}

// preempt is what happens to a running kernel when another process wants the GPU.
func (c *context) preempt() { c.commands[len(c.commands)-4] ^= 1 }

// answerQuery also lists the queries in ./queries, for tests to wait for.
func answerQuery(args []string) {
	if list, err := os.OpenFile("queries", os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600); err == nil {
		defer list.Close()
		defer fmt.Fprintln(list, args[0])
	}
	if strings.HasPrefix(args[0], "--query-gpu=") {
		fmt.Println("0, 00000000:1B:00.0, NVIDIA H100 80GB HBM3, 9.0, 580.178.04")
		return
	}
	for _, dir := range must(filepath.Glob("gpu/*")) {
		switch pid := must(strconv.Atoi(filepath.Base(dir))); {
		case unix.Kill(pid, 0) != nil:
		case args[0] != "pmon":
			fmt.Printf("%d, 00000000:1B:00.0, 520\n", pid)
		case exists(dir + "/running"):
			fmt.Printf("    0 %10d     C     99      0      -      -      -      -    cudajob\n", pid)
		}
	}
}
