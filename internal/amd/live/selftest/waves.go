package selftest

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"gpudbg/internal/base/ranges"
	"gpudbg/internal/base/terminal"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/internal/store/shrink"
	"gpudbg/internal/watch/selftest"
	"gpudbg/internal/watch/source"
	"gpudbg/wave"
)

const (
	// haltTime is how long halted waves get to show that they are not.
	haltTime = 100 * time.Millisecond
	// registersCompared bounds the waves whose registers are read.
	registersCompared = 64
)

// haltedWaves is where each halted wave was, and for some what it held.
type haltedWaves map[wave.ID]waveState

type waveState struct {
	pc        wave.Address
	registers []wave.Register
}

func registersOf(w *wave.Wave) ([]wave.Register, error) {
	registers, err := w.Registers()
	if err != nil {
		return nil, err
	}
	return slices.Concat(registers.Scalar, registers.Vector, registers.Accumulation), nil
}

func (t *test) checkedSnapshot() (*wave.Snapshot, error) {
	snapshot, err := t.process.Snapshot()
	if err == nil && snapshot.Incomplete {
		err = fmt.Errorf("not all waves can be read: %s", strings.Join(snapshot.Warnings, "; "))
	}
	return snapshot, err
}

// findWaves leaves the queues suspended.
func (t *test) findWaves() (string, error) {
	var snapshot *wave.Snapshot
	var took time.Duration
	err := t.await("run a wave", func() (bool, error) {
		queues, err := t.process.Progress()
		if len(queues) == 0 {
			return false, err
		}
		start := time.Now()
		if err := t.process.Suspend(); err != nil {
			return false, err
		}
		took = time.Since(start)
		if snapshot, err = t.checkedSnapshot(); err != nil || len(snapshot.Waves) > 0 && t.process.Raised() == 0 {
			return true, err
		}
		return false, t.process.Resume()
	})
	if err != nil {
		return "", err
	}
	table := symbols.New(snapshot, source.SymbolsFor(t.pid, symbols.Options{}))
	for _, w := range snapshot.Waves {
		switch {
		case !w.WorkItem(0).Known:
			return "", fmt.Errorf("wave %d (workgroup %v, number %v) has no place in any dispatch", w.ID, w.Workgroup.Position, w.Index)
		case table.ObjectAt(w.PC) == nil:
			return "", fmt.Errorf("wave %d is at %v, which is in no code object", w.ID, w.PC)
		}
	}
	return fmt.Sprintf("%s on %s, each in a dispatch and a code object; suspending took %v",
		terminal.Count(len(snapshot.Waves), "wave"), terminal.Count(len(snapshot.Queues), "queue"), took.Round(10*time.Microsecond)), nil
}

// halt leaves the queues suspended.
func (t *test) halt() (string, error) {
	p := t.process
	snapshot, err := p.Snapshot()
	if err != nil {
		return "", err
	}
	t.halted = haltedWaves{}
	for i, w := range snapshot.Waves {
		state := waveState{pc: w.PC}
		if i < registersCompared {
			state.registers, err = registersOf(w)
		}
		if err = errors.Join(err, p.StopWave(w)); err != nil {
			return "", err
		}
		t.halted[w.ID] = state
	}
	if err := p.Resume(); err != nil {
		return "", err
	}
	time.Sleep(haltTime)
	if err := p.Suspend(); err != nil {
		return "", err
	}
	if snapshot, err = t.checkedSnapshot(); err != nil {
		return "", err
	}
	still, err := t.halted.unmoved(snapshot)
	if err == nil && still < len(t.halted) {
		err = fmt.Errorf("only %d of %d halted waves kept their place and registers", still, len(t.halted))
	}
	return fmt.Sprintf("%s kept their place and registers while their queues ran", terminal.Count(still, "wave")), err
}

// unmoved counts the waves that are as they were when they were halted.
func (h haltedWaves) unmoved(snapshot *wave.Snapshot) (count int, err error) {
	for _, w := range snapshot.Waves {
		before, wasHalted := h[w.ID]
		if !wasHalted || w.PC != before.pc {
			continue
		}
		if before.registers != nil {
			now, err := registersOf(w)
			if err != nil {
				return 0, err
			}
			if !reflect.DeepEqual(now, before.registers) {
				continue
			}
		}
		count++
	}
	return count, nil
}

func (t *test) dump() (string, error) {
	snapshot, err := t.process.Snapshot()
	if err != nil {
		return "", err
	}
	image, copied, err := t.process.Copy()
	if err != nil {
		return "", err
	}
	plan, err := shrink.Prepare(image, shrink.Options{Symbols: source.SymbolsFor(t.pid, symbols.Options{})})
	if err != nil {
		return "", err
	}
	err = selftest.WriteAndReread(plan, snapshot, t.options.Dump)
	return fmt.Sprintf("copied %s, kept %s, and read the same waves back", terminal.Size(ranges.Size(copied)), terminal.Size(plan.Size())), err
}

func (t *test) resume() (string, error) {
	p := t.process
	snapshot, err := p.Snapshot()
	if err != nil {
		return "", err
	}
	for _, w := range snapshot.Waves {
		if _, ours := t.halted[w.ID]; ours {
			if err := p.ResumeWave(w); err != nil {
				return "", err
			}
		}
	}
	if err := p.Resume(); err != nil {
		return "", err
	}
	err = t.await("move a wave on", func() (bool, error) {
		if err := p.Suspend(); err != nil {
			return false, err
		}
		snapshot, err := t.checkedSnapshot()
		if err != nil {
			return false, err
		}
		still, err := t.halted.unmoved(snapshot)
		return still < len(t.halted), errors.Join(err, p.Resume())
	})
	return "the waves moved on", err
}
