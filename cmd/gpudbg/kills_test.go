package main

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"gpudbg/internal/dev/testenv"
	"gpudbg/internal/host/procfs"
)

// disk is a small file system in a namespace of its own, reached through the process that holds it.
type disk struct {
	m         *machine
	condition string
	holder    program
	dir       string
}

var conditions = []string{"sound", "full", "sound", "read-only"}

func (m *machine) newDisk(condition string) disk {
	if exec.Command("unshare", "-rm", "true").Run() != nil {
		testenv.Missing(m, "unshare, with the right to make namespaces")
	}
	m.run("mkdir disk")
	m.run("mkfifo lock")
	holder := m.start(`unshare -rm sh -c 'mount -t tmpfs -o size=2m none disk && cd disk && echo mounted &&
		read go <../lock; mount -o remount,ro . && echo locked; read never <../lock'`)
	holder.await("mounted")
	d := disk{m, condition, holder, procfs.PID(holder.PID).Path("cwd")}
	if condition == "full" {
		_ = os.WriteFile(d.dir+"/filler", make([]byte, 2<<20), 0o600) // It takes what there is.
	}
	return d
}

// lock makes the disk read-only, if that is its condition.
func (d disk) lock() {
	if d.condition == "read-only" {
		d.m.write("lock", "")
		d.holder.await("locked")
	}
}

// holdsOnlyWholeDumps also looks at hidden files.
func (d disk) holdsOnlyWholeDumps() {
	entries, err := os.ReadDir(d.dir)
	d.m.ok(err)
	for _, entry := range entries {
		if info, _ := entry.Info(); entry.Name() != "filler" {
			if text := d.m.run("gpucore explain " + filepath.Join(d.dir, entry.Name())); d.condition != "sound" || info.Mode() != 0o600 || strings.Contains(text, "cut off") {
				d.m.Errorf("a %s disk has %s, with mode %v:\n%s", d.condition, entry.Name(), info.Mode(), text)
			}
		}
	}
}

// isLetGo waits until no thread is traced or stopped.
func (m *machine) isLetGo(root procfs.PID) {
	for _, pid := range append(root.Descendants(), root) {
		for _, thread := range pid.Threads() {
			m.eventually(fmt.Sprint("thread ", thread, " runs free"), func() bool {
				status, err := thread.Status()
				return err != nil || status.Tracer == 0 && status.State != 't' && status.State != 'T'
			})
		}
	}
}

func hundredKills(t *testing.T, kill func(t *testing.T, round int)) {
	rounds := make([]int, 100)
	for round := range rounds {
		rounds[round] = round
	}
	for _, round := range some(rounds, 13) {
		t.Run(fmt.Sprint(round, "/", conditions[round%len(conditions)]), func(t *testing.T) { kill(t, round) })
	}
}

// aMoment is from microseconds to a sixth of a second.
func aMoment() time.Duration { return rand.N(10 * time.Microsecond << rand.IntN(15)) }

// recordedJob launches, starts threads and programs, and checks those, until told to stop. Then it runs its arguments.
const recordedJob = `import ctypes, os, subprocess, sys, threading
driver, launches = ctypes.CDLL("./libdriver.so"), []
def launch():
    launches.append(driver.hipModuleLaunchKernel(b"k", 1, 1, 1, 1, 1, 1, 0, None, None, None))
launch()
print("pid", os.getpid(), "recorded:", "gpudbg record" in open("/proc/self/maps").read(), flush=True)
while not os.path.exists("stop"):
    thread = threading.Thread(target=launch)
    thread.start()
    thread.join()
    assert subprocess.check_output(["env", "LD_PRELOAD=libm.so.6", "echo", "hi"]) == b"hi\n"
launch()
print("status", subprocess.call(sys.argv[1:]), any(launches), flush=True)
`

func TestWatcherIsKilledWhileRecording(t *testing.T) {
	hundredKills(t, func(t *testing.T, round int) {
		m := newStandIn(t)
		d := m.newDisk(conditions[round%len(conditions)])
		m.run(testenv.Tool(t, "gcc") + " -shared -fPIC -w -pthread -o libdriver.so " + filepath.Join(testenv.Root(), "internal/host/recorder/testdata/driver.c"))
		m.write("job.py", recordedJob)
		last, event, end := "idle", "recorded: True", `results are right\nstatus 0 False\n`
		if round%3 != 0 {
			// A pipe that breaks in the middle of the dump ends the job by a signal.
			last, event, end = "fault", []string{"launched by", "Starting GPU coredump"}[round%3-1], `status (1|2|-13) False\n`
		}
		watcher := m.start(fmt.Sprintf("gpudbg watch -o %s -- %s job.py cudajob %s fault.raw", d.dir, testenv.Pythons(t)["3.12"], last))
		pid, _ := strconv.Atoi(watcher.await(`pid (\d+) recorded: True`))
		if d.lock(); last == "fault" {
			m.write("stop", "")
		}
		watcher.await(event)
		time.Sleep(aMoment())
		_ = syscall.Kill(watcher.PID, syscall.SIGKILL) // It may have ended.
		<-watcher.Exited()
		m.isLetGo(procfs.PID(pid))
		m.write("stop", "")
		watcher.await(end)
		d.holdsOnlyWholeDumps()
	})
}

// sleepingJob has threads that run, wait for a lock, and sleep in calls that a stop would break off.
const sleepingJob = `import ctypes, os, select, signal, subprocess, sys, threading
# Linux queues an ignored signal for a traced process, and that too would break the calls off.
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])
def poll():
    print("woken:", ctypes.CDLL(None).epoll_wait(waiting.fileno(), ctypes.create_string_buffer(16), 1, -1), flush=True)
    os._exit(3)
waiting = select.epoll()
for work in [poll, threading.Event().wait] * 4:
    threading.Thread(target=work, daemon=True).start()
child = subprocess.Popen(sys.argv[1:])
while child.poll() is None:
    select.select([], [], [], 0.0001)
sys.exit(child.returncode)
`

func TestSnapshotOfAJobIsKilled(t *testing.T) {
	hundredKills(t, func(t *testing.T, round int) {
		t.Parallel()
		m := newMachine(t, gpus[round%2], nil)
		m.forgiving = true
		d := m.newDisk(conditions[round%len(conditions)])
		d.lock()
		m.write("job.py", sleepingJob)
		prefix := []string{"", "gpudbg watch -o watched --"}[round/4%2]
		job, rank := m.startHang(fmt.Sprintf("%s %s job.py", prefix, testenv.Pythons(t)["3.12"]))
		suspends := func() int { return strings.Count(m.rig.Trace.String(), "SUSPEND_QUEUES") }
		before := suspends()
		snapshot := m.start(fmt.Sprintf("gpudbg snapshot --job -o %s %d", d.dir, job.PID))
		if round%5 != 0 && d.condition != "read-only" {
			m.eventually("it suspends the queues", func() bool { return suspends() > before })
		}
		time.Sleep(aMoment())
		_ = syscall.Kill(snapshot.PID, syscall.SIGKILL) // It may have ended.
		if <-snapshot.Exited(); prefix == "" {
			m.isLetGo(procfs.PID(job.PID))
		}
		m.endHang(job, rank)
		d.holdsOnlyWholeDumps()
	})
}

func TestNoRoomForDumps(t *testing.T) {
	for condition, cause := range map[string]string{"full": "no space left", "read-only": "read-only file system"} {
		t.Run(condition, func(t *testing.T) {
			m := newStandIn(t)
			d := m.newDisk(condition)
			job := m.start("gpudbg watch -o " + d.dir + " -- cudajob -after go fault fault.raw")
			job.await("launched")
			d.lock()
			m.match(m.start("gpudbg snapshot --job -o "+d.dir+" "+job.pid()).ends(1), cause)
			m.write("go", "")
			m.match(job.ends(1), "(?s)Memory fault in gather_rows.*the dump is lost: .*"+cause)
			d.holdsOnlyWholeDumps()
			// The recorder's library is kept in the cache, and else among the temporary files.
			m.match(m.start("env XDG_CACHE_HOME="+d.dir+" gpudbg watch -o dumps -- sh -c 'echo $LD_PRELOAD; cudajob fault fault.raw'").ends(1), "(?s)/tmp/gpudbg-\\d+/recorder-.*gpudbg: wrote")
		})
	}
}

func TestAllIsPrivate(t *testing.T) {
	m := newStandIn(t)
	m.env = append(m.env, "TOKEN=hunter2")
	m.write("job.py", waitingJob)
	job := m.start("sh -c 'umask 0; exec gpudbg watch -o dumps -- " + testenv.Pythons(t)["3.12"] + " job.py cudajob -after go fault fault.raw hunter2'")
	job.await("launched")
	job.await("loading")
	m.run("sh -c 'umask 0; gpudbg snapshot --job -o dumps/job " + job.pid() + "'")
	m.write("go", "")
	job.await("gpudbg: wrote")
	if open := m.run(`find dumps tmp cache ! -type l -perm /077`); open != "" || m.run("find tmp -type l") == "" {
		t.Errorf("open to others: %s", open)
	}
	m.start("grep -rlE 'hunter2|password' dumps").ends(1)
}

// Whoever can write to the folder of a preloaded library can run code in the job.
func TestSharedCacheIsNotTrusted(t *testing.T) {
	m := newStandIn(t)
	m.run("mkdir -p cache/gpudbg")
	m.run("chmod 777 cache/gpudbg")
	m.match(m.run("gpudbg watch -o dumps -- printenv LD_PRELOAD"), `/tmp/gpudbg-\d+/recorder-`)
}
