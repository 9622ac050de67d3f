package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"gpudbg/coredump"
	"gpudbg/internal/amd/amdgpu"
	"gpudbg/internal/base/ranges"
	"gpudbg/internal/base/terminal"
	"gpudbg/internal/dev/dbgapi"
	"gpudbg/internal/dev/rig"
	"gpudbg/internal/dev/testenv"
	"gpudbg/internal/sim"
	"gpudbg/wave"
)

// benchLive measures gpudbg under the simulated driver. So it shows gpudbg's own costs, and none of a GPU's.
func benchLive(b *bench) error {
	return errors.Join(benchIdle(b), benchEvents(b), benchPresented(b))
}

func (b *bench) watch(m *rig.Machine, app ...string) (*rig.Program, error) {
	return m.Start(exec.Command(b.program("gpudbg"), slices.Concat([]string{"watch", "-o", filepath.Join(b.dir, "dumps"), "--", b.program("gpusim"), "app"}, app)...))
}

func benchIdle(b *bench) error {
	const idle = 5 * time.Second
	m, err := rig.New("gfx942", nil)
	if err != nil {
		return err
	}
	defer m.Close()
	listener, err := b.watch(m, "hang")
	if err != nil {
		return err
	}
	if _, err := listener.Output.Await("ready: "); err != nil {
		return err
	}
	time.Sleep(time.Second)
	before := strings.Count(m.Trace.String(), " call ")
	time.Sleep(idle)
	b.atMost("idle listener: driver calls", float64(strings.Count(m.Trace.String(), " call ")-before), 0, "in "+idle.String())
	b.atMost("idle listener: peak resident MiB", float64(memoryOf(listener.PID).resident), 20, "")
	return nil
}

// trapCounter counts the events in the driver's trace, which is written line by line.
type trapCounter struct {
	atomic.Int64
	queues atomic.Int64
}

func (c *trapCounter) Write(line []byte) (int, error) {
	c.Add(int64(bytes.Count(line, []byte("raise trap"))))
	c.queues.Add(int64(bytes.Count(line, []byte("raise new queue"))))
	return len(line), nil
}

// benchEvents has waves stop at llvm.debugtrap without end, on queues and code objects that keep being replaced.
func benchEvents(b *bench) error {
	const events, warmUp = 1_000_000, 100_000
	var traps trapCounter
	m, err := rig.New("gfx942", func(o *sim.Options) { o.Driver.Trace = &traps })
	if err != nil {
		return err
	}
	defer m.Close()
	listener, err := b.watch(m, "--code", testenv.Fixture("kernels", "gfx942", "checkpoint.O2.co"), "--grid", "16384", "--block", "256",
		"--arg", "buf:65536", "--arg", "i32:10", "--until", filepath.Join(b.dir, "never"))
	if err != nil {
		return err
	}
	var early mebibytes
	for traps.Load() < events {
		select {
		case <-listener.Exited():
			return fmt.Errorf("the listener ended:\n%s", &listener.Output)
		case <-time.After(20 * time.Millisecond):
		}
		if traps.Load() <= warmUp {
			early = memoryOf(listener.PID).resident
		}
	}
	late := memoryOf(listener.PID).resident
	b.atMost("listener's peak memory: a million events over 100,000", float64(late/early), 1.1,
		fmt.Sprintf("%.1f MiB against %.1f MiB, through %d queues", late, early, traps.queues.Load()))
	return nil
}

// presented is mi300x-full as a live process.
type presented struct {
	machine *rig.Machine
	pid     string
}

func benchPresented(b *bench) error {
	const rounds = 7
	core, err := b.unpacked("scale/mi300x-full/core.zst")
	if err != nil {
		return err
	}
	saved, err := savedWaves(core)
	if err != nil {
		return err
	}
	if err := command(b.shared("oracle", "dbgapi-dump"), core)(); err != nil {
		return err
	}
	client, err := dbgapi.Client()
	if err != nil {
		return err
	}
	m, err := rig.New("gfx942", nil)
	if err != nil {
		return err
	}
	defer m.Close()
	app, err := m.Start(exec.Command(b.program("gpusim"), "app", "--core", core))
	if err == nil {
		_, err = app.Output.Await("ready")
	}
	if err != nil {
		return err
	}
	p := presented{m, strconv.Itoa(app.PID)}
	gpudbg, out := b.program("gpudbg"), filepath.Join(b.dir, "out")
	t, err := selfTimed(rounds,
		// The trace has the time at which each call ended, so both spans start a call early.
		p.traced("GET_QUEUE_SNAPSHOT", "DISABLE", gpudbg, "snapshot", "-f", "-o", out),
		p.bareCopy(saved),
		p.traced("ENABLE", "RESUME_QUEUES", gpudbg, "sample", "-n", "1", "-f", "-o", out),
		p.dbgapiList(client),
	)
	if err != nil {
		return err
	}
	b.atMost("snapshot mi300x-full: suspended, over a bare copy", ratio(t[0], t[1]), 1.5, versus(t[0], t[1])+" for "+terminal.Size(ranges.Size(saved)))
	b.atMost("list mi300x-full live: time over dbgapi's", ratio(t[2], t[3]), 0.5, versus(t[2], t[3]))
	return nil
}

// savedWaves returns the used part of each save area, which is the least that a snapshot must copy.
func savedWaves(core string) (used []wave.Range, err error) {
	dump, err := coredump.Open([]string{core}, coredump.Options{})
	if err != nil {
		return nil, err
	}
	defer dump.Close()
	note, _, err := amdgpu.ParseNote(dump.Image.State)
	if err != nil {
		return nil, err
	}
	return note.UsedSaveAreas(dump.Image.Memory), nil
}

// timedTask is a task that knows best how long it took.
type timedTask func() (time.Duration, error)

// selfTimed is medians for such tasks.
func selfTimed(rounds int, tasks ...timedTask) ([]time.Duration, error) {
	times := make([][]time.Duration, len(tasks))
	for range rounds + 1 {
		for i, run := range tasks {
			took, err := run()
			if err != nil {
				return nil, err
			}
			times[i] = append(times[i], took)
		}
	}
	result := make([]time.Duration, len(tasks))
	for i := range times {
		result[i] = slices.Sorted(slices.Values(times[i][1:]))[rounds/2]
	}
	return result, nil
}

func (p presented) run(argv ...string) (string, error) {
	program, err := p.machine.Start(exec.Command(argv[0], append(slices.Clone(argv[1:]), p.pid)...))
	if err != nil {
		return "", err
	}
	if status, err := program.Wait(); err != nil || status != 0 {
		return "", errors.Join(err, fmt.Errorf("%s failed:\n%s", argv[0], &program.Output))
	}
	return program.Output.String(), nil
}

// traced times a command from its first driver call of one kind to the next of another.
func (p presented) traced(from, to string, argv ...string) timedTask {
	span := regexp.MustCompile(`(?s)(\S+) \d+ call ` + from + ` .*?(\S+) \d+ call ` + to + ` `)
	return func() (time.Duration, error) {
		before := len(p.machine.Trace.String())
		if _, err := p.run(argv...); err != nil {
			return 0, err
		}
		match := span.FindStringSubmatch(p.machine.Trace.String()[before:])
		if match == nil {
			return 0, fmt.Errorf("%s made no calls from %s to %s", argv[1], from, to)
		}
		start, startErr := time.ParseDuration(match[1] + "s")
		end, endErr := time.ParseDuration(match[2] + "s")
		return end - start, errors.Join(startErr, endErr)
	}
}

// bareCopy reads the ranges into new memory, with one call for each.
func (p presented) bareCopy(saved []wave.Range) timedTask {
	return func() (time.Duration, error) {
		memory, err := os.Open("/proc/" + p.pid + "/mem")
		if err != nil {
			return 0, err
		}
		defer memory.Close()
		debug.FreeOSMemory()
		defer debug.SetGCPercent(debug.SetGCPercent(-1))
		start := time.Now()
		for _, r := range saved {
			if _, err := memory.ReadAt(make([]byte, r.Size()), int64(r.Start)); err != nil {
				return 0, err
			}
		}
		return time.Since(start), nil
	}
}

func (p presented) dbgapiList(client []string) timedTask {
	return func() (time.Duration, error) {
		output, err := p.run(append(slices.Clone(client), "list")...)
		if err != nil {
			return 0, err
		}
		var listed struct{ Seconds float64 }
		err = json.NewDecoder(strings.NewReader(output)).Decode(&listed)
		return time.Duration(listed.Seconds * float64(time.Second)), err
	}
}
