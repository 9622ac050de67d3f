package stacks

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"gpudbg/internal/dev/testenv"
	"gpudbg/internal/host/procfs"
	"gpudbg/wave"
)

// start returns a program once it has said that it is ready, and all but some of its threads sleep.
func start(t testing.TB, running int, argv ...string) (*exec.Cmd, procfs.PID) {
	t.Helper()
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Stderr = os.Stderr
	out, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	if _, err := bufio.NewReader(out).ReadString('\n'); err != nil {
		t.Fatalf("%v never got ready: %v", argv, err)
	}
	pid := procfs.PID(cmd.Process.Pid)
	if children := pid.Descendants(); len(children) > 0 {
		pid = children[len(children)-1]
	}
	for last, now := "", "?"; last != now; time.Sleep(20 * time.Millisecond) {
		last, now = now, ""
		for _, thread := range pid.Threads()[running:] {
			if sleep, sleeps := thread.Sleep(); sleeps {
				now += fmt.Sprint(sleep)
			} else {
				now += time.Now().String()
			}
		}
	}
	return cmd, pid
}

func read(t testing.TB, pid procfs.PID) *wave.HostThreads {
	t.Helper()
	host, err := Read(pid, nil)
	if err != nil {
		t.Fatal(err)
	}
	return host
}

func text(stack wave.HostStack, languages ...wave.Language) (calls string) {
	for _, f := range stack {
		if slices.Contains(languages, f.Language) {
			calls += fmt.Sprintf("%s %s:%d\n", f.Function, filepath.Base(f.File), f.Line)
		}
	}
	return calls
}

func pythonStacks(host *wave.HostThreads) map[wave.ThreadID]string {
	stacks := map[wave.ThreadID]string{}
	for _, thread := range host.Threads {
		stacks[thread.ID] = fmt.Sprint("GIL: ", thread.HoldsGIL, "\n", text(host.StackOf(thread), wave.Python))
	}
	return stacks
}

func TestPythonStacksEqualPySpys(t *testing.T) {
	pythons := testenv.Pythons(t)
	pythons["Debian's"] = "/usr/bin/python3"
	for version, python := range pythons {
		t.Run(version, func(t *testing.T) {
			_, pid := start(t, 0, python, "testdata/waits.py", "2", "gil")
			host := read(t, pid)
			output, err := exec.Command(testenv.Tool(t, "py-spy"), "dump", "--json", "--pid", fmt.Sprint(pid)).Output()
			var theirs []struct {
				ID     wave.ThreadID `json:"os_thread_id"`
				GIL    bool          `json:"owns_gil"`
				Frames []struct {
					Name, Filename string
					Line           int
				}
			}
			if err != nil || json.Unmarshal(output, &theirs) != nil || len(theirs) != len(host.Threads) {
				t.Fatalf("we have %d threads, and py-spy says %v:\n%s", len(host.Threads), err, output)
			}
			ours := pythonStacks(host)
			for _, thread := range theirs {
				want := bytes.NewBufferString(fmt.Sprintln("GIL:", thread.GIL))
				for _, f := range thread.Frames {
					// Here py-spy takes a neighbouring instruction's line. These are the frame's own f_lineno.
					if f.Name == "<genexpr>" {
						f.Line = map[bool]int{true: 24, false: 26}[host.Python < "3.12"]
					}
					fmt.Fprintf(want, "%s %s:%d\n", f.Name, filepath.Base(f.Filename), f.Line)
				}
				if ours[thread.ID] != want.String() {
					t.Errorf("thread %d has\n%s\nand py-spy gives\n%s", thread.ID, ours[thread.ID], want)
				}
			}
			main := text(host.StackOf(host.Threads[0]), wave.Python, wave.Native)
			if !host.Threads[0].HoldsGIL || !regexp.MustCompile(`(?s)\nsleep .*\nffi_call .*\nmain waits.py:54\n<module> .*__libc_start_main`).MatchString(main) {
				t.Errorf("the main thread has\n%s", main)
			}
		})
	}
}

func TestBusyThreadIsReadWhileStopped(t *testing.T) {
	for version, python := range testenv.Pythons(t) {
		_, pid := start(t, 1, python, "testdata/waits.py", "0", "busy")
		host := read(t, pid)
		main, stack := host.Threads[0], text(host.StackOf(host.Threads[0]), wave.Python)
		if status, _ := pid.Status(); main.Truncated != "" || !regexp.MustCompile(`^main waits.py:5[0-3]\n`).MatchString(stack) || status.Tracer != 0 || status.State == 't' {
			t.Errorf("%s: %+v has\n%s\nand is left as %+v", version, main, stack, status)
		}
		_ = syscall.Kill(int(pid), syscall.SIGKILL)
	}
}

// A stripped program, in namespaces of its own, in which only it sees its file.
func TestPythonInAContainer(t *testing.T) {
	python, _ := filepath.EvalSymlinks(testenv.Pythons(t)["3.12"])
	if exec.Command("unshare", "-rmpf", "true").Run() != nil {
		testenv.Missing(t, "unshare, with the right to make namespaces")
	}
	script := `mount -t tmpfs none "$1" && strip -o "$1/app" "$0" && PYTHONHOME="${0%/bin/*}" LD_LIBRARY_PATH="${0%/bin/*}/lib" exec "$1/app" testdata/waits.py 0 gil`
	_, pid := start(t, 0, "unshare", "-rmpf", "--kill-child", "sh", "-c", script, python, t.TempDir())
	host := read(t, pid)
	if got := pythonStacks(host)[host.Threads[1].ID]; !strings.Contains(got, "consume waits.py:15") || !strings.HasPrefix(host.Python, "3.12.") {
		t.Errorf("Python %q, %q:\n%s", host.Python, host.Warnings, got)
	}
}

func TestUnknownVersionGivesNativeFrames(t *testing.T) {
	_, pid := start(t, 0, testenv.Pythons(t)["3.14"], "testdata/waits.py", "0", "gil")
	memory, _ := pid.OpenMemory()
	defer memory.Close()
	memoryMap, _ := pid.Map()
	for _, m := range memoryMap.Mappings {
		data := make([]byte, m.Size()%(8<<20))
		if n, _ := memory.ReadAt(data, m.Start); !m.ReadOnly && !m.Executable && strings.Contains(m.Path, "/bin/python") {
			if at := strings.Index(string(data[:n]), "xdebugpy"); at >= 0 {
				_ = memory.WriteAt([]byte{19}, m.Start+wave.Address(at)+10)
			}
		}
	}
	host := read(t, pid)
	main := host.StackOf(host.Threads[0])
	if text(main, wave.Python) != "" || !strings.Contains(text(main, wave.Native), "_PyEval_EvalFrameDefault") || !strings.Contains(fmt.Sprint(host.Warnings), "Python 3.19.") {
		t.Errorf("%q:\n%s", host.Warnings, text(main, wave.Python, wave.Native))
	}
}

func compile(t testing.TB, flags ...string) string {
	program := filepath.Join(t.TempDir(), "waits")
	if output, err := exec.Command(testenv.Tool(t, "gcc"), append(flags, "-g", "-pthread", "-o", program, "testdata/waits.c")...).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return program
}

func TestNativeStacksEqualGDBs(t *testing.T) {
	for _, flags := range [][]string{{"-O2"}, {"-O0"}, {"-O2", "-static", "-Wl,--eh-frame-hdr"}} {
		cmd, pid := start(t, 0, compile(t, flags...))
		host := read(t, pid)
		ours := regexp.MustCompile(`(?m)^\w+ waits\.c:\d+$`).FindAllString(text(host.StackOf(host.Threads[0]), wave.Native), -1)
		if sleep, _ := pid.Threads()[1].Sleep(); len(host.Threads) != 2 || host.Threads[0].Truncated != "" || sleep.PC == 0 {
			t.Fatalf("%v: the threads are %+v, and the one in epoll_wait is at %+v", flags, host.Threads, sleep)
		}
		output, _ := exec.Command(testenv.Tool(t, "gdb"), "-batch", "-nx", "-p", strconv.Itoa(cmd.Process.Pid), "-ex", "bt").Output()
		var theirs []string
		for _, frame := range regexp.MustCompile(`(?m)^#\d+ .*?(\w+) \(.* at .*(waits\.c:\d+)$`).FindAllStringSubmatch(string(output), -1) {
			theirs = append(theirs, frame[1]+" "+frame[2])
		}
		if len(ours) < 6 || !slices.Equal(ours, theirs) {
			t.Errorf("%v: we give %q, and gdb:\n%s", flags, ours, output)
		}
	}
}

// damagedMemory changes one byte in some reads.
type damagedMemory struct {
	wave.Memory
	random *rand.Rand
	every  int
}

func (m damagedMemory) ReadAt(p []byte, addr wave.Address) (int, error) {
	n, err := m.Memory.ReadAt(p, addr)
	if n > 0 && m.random.IntN(m.every) == 0 {
		p[m.random.IntN(n)] ^= byte(1 + m.random.IntN(255))
	}
	return n, err
}

func FuzzDamagedMemory(f *testing.F) {
	var pids []procfs.PID
	for _, version := range []string{"3.10", "3.11", "3.14"} {
		_, pid := start(f, 0, testenv.Pythons(f)[version], "testdata/waits.py", "0", "gil")
		pids = append(pids, pid)
	}
	for seed := range uint64(60) {
		f.Add(seed, uint8(seed*4))
	}
	f.Fuzz(func(t *testing.T, seed uint64, every uint8) {
		pid := pids[seed%uint64(len(pids))]
		memory, _ := pid.OpenMemory()
		defer memory.Close()
		memoryMap, _ := pid.Map()
		r := &liveReader{reader: newReader(damagedMemory{liveMemory{memory, memoryMap}, rand.New(rand.NewPCG(seed, 1)), 1 + int(every)}, "")}
		host := r.readAll(pid)
		if len(host.Threads) != len(pid.Threads()) {
			t.Errorf("%d threads are left", len(host.Threads))
		}
	})
}
