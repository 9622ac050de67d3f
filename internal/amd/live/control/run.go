package control

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"time"

	"golang.org/x/sys/unix"

	"gpudbg/internal/amd/live"
	"gpudbg/internal/debug/process"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/wave"
)

// errExited unwinds a run whose process has ended.
var errExited = errors.New("the program has ended")

// Continue implements [process.Debugger].
func (d *Debugger) Continue(ctx context.Context) (process.Stop, error) {
	return d.running(ctx, func() (process.Stop, error) {
		if d.faultShown {
			d.passFault()
		}
		for {
			if stop, ok := d.nextStop(); ok {
				return stop, nil
			}
			if ctx.Err() != nil {
				return process.Stop{Cause: process.Interrupted}, nil
			}
			if err := d.runOnce(ctx, 0); err != nil {
				return process.Stop{}, err
			}
		}
	})
}

// running does what every way of running needs at its start and end.
func (d *Debugger) running(ctx context.Context, run func() (process.Stop, error)) (process.Stop, error) {
	if d.debuggee == nil {
		return process.Stop{}, process.ErrNotRunning
	}
	d.forgetIfGone()
	stop, err := run()
	if errors.Is(err, errExited) {
		stop = process.Stop{Cause: process.Exited, ExitCode: d.host.status.ExitStatus(), NoRuntime: !d.hadRuntime}
		if d.host.status.Signaled() {
			stop.Signal = unix.SignalName(d.host.status.Signal())
		}
		d.bury()
		return stop, nil
	}
	for _, state := range d.waves {
		state.forUser, state.arrived, state.goals = false, false, nil
	}
	err = cmp.Or(err, d.refresh())
	if d.forgetIfGone() && (err == nil || errors.Is(err, live.ErrGone)) {
		if ctx.Err() != nil {
			return process.Stop{Cause: process.Interrupted}, nil
		}
		return d.Continue(ctx) // which tells how it ended
	}
	if d.table != nil {
		err = errors.Join(err, d.plant())
	}
	return d.present(stop), err
}

// forgetIfGone drops the waves of a process that is on its way out. Its host threads run
// at the prompt too, so that can happen at any time.
func (d *Debugger) forgetIfGone() bool {
	if d.process.Alive() {
		return false
	}
	d.table = nil
	clear(d.waves)
	return true
}

// runOnce lets the GPU go until something happens or patience, unless 0, runs out.
func (d *Debugger) runOnce(ctx context.Context, patience time.Duration) error {
	emulated, err := d.release()
	if err == nil && emulated {
		// Those waves have come to a new stop without the GPU.
		if err := d.refresh(); err != nil {
			return err
		}
		return d.judgeArrivals()
	}
	if err == nil && !d.faultShown && (!d.process.RuntimeUp() || d.process.Raised()&^d.passed == 0) {
		err = d.process.Forward()
	}
	d.ranPrecisely = d.precise
	if d.table = nil; err == nil {
		err = d.process.Resume()
	}
	if err != nil && !errors.Is(err, live.ErrGone) {
		return err
	}
	if patience > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, patience)
		defer cancel()
	}
	return d.await(ctx)
}

// await returns with the queues suspended, if there is a runtime.
func (d *Debugger) await(ctx context.Context) error {
	for {
		select {
		case <-d.host.ended:
			return errExited
		case <-d.host.changed:
		case <-d.process.Ready():
		case <-ctx.Done():
		}
		halted, err := d.attend(ctx.Err() != nil)
		switch {
		case errors.Is(err, live.ErrGone):
			// The tracer is about to tell whether it was an exit or an exec.
			if d.table = nil; ctx.Err() != nil {
				return nil
			}
		case err != nil || halted:
			return err
		}
	}
}

// attend takes the host's and the driver's news, and halts if there is a reason to.
func (d *Debugger) attend(anyway bool) (halted bool, err error) {
	news := d.host.take()
	if news.started.err != nil {
		return false, news.started.err
	}
	if news.started.process != nil {
		if err := d.enter(news.started.process); err != nil {
			return false, err
		}
	}
	// Breakpoints are in the new code before its loader goes on.
	defer func() {
		for _, thread := range news.loading {
			_ = d.tracer.Continue(thread, 0) // it may have been killed since
		}
	}()
	if err := d.process.Poll(); err != nil {
		return false, err
	}
	if len(news.loading) > 0 && d.listIsSettled() {
		d.followObjects()
		anyway = anyway || !maps.Equal(d.wanted(), d.planted)
	}
	if !anyway && d.process.Raised() == 0 {
		return false, nil
	}
	return true, d.halt()
}

// halt suspends the queues, and finds out what the waves have done.
func (d *Debugger) halt() error {
	p := d.process
	if err := cmp.Or(p.Poll(), p.AwaitWholeFault()); err != nil {
		return err
	}
	if err := p.Suspend(); errors.Is(err, live.ErrNoRuntime) {
		d.table = nil
		clear(d.waves)
		return nil
	} else if err != nil {
		return err
	}
	snapshot, err := p.Snapshot()
	if err != nil {
		return err
	}
	p.DismissTraps(func(w *wave.Wave) bool { return w.Reasons().Has(wave.StopTrap) })
	if err := d.settleWaves(snapshot); err != nil {
		return err
	}
	d.followObjects()
	if err := cmp.Or(d.plant(), d.refresh()); err != nil {
		return err
	}
	return d.judgeArrivals()
}

// refresh reads the waves again after edits.
func (d *Debugger) refresh() error {
	if !d.process.Suspended() {
		d.table = nil
		return nil
	}
	snapshot, err := d.process.Snapshot()
	if err != nil || d.table != nil && snapshot == d.table.Snapshot() {
		return err
	}
	d.showStates(snapshot.Waves)
	d.table = symbols.New(snapshot, d.symbolOptions())
	return nil
}

// showStates shows the waves as they would be without our devices.
func (d *Debugger) showStates(waves []*wave.Wave) {
	for _, w := range waves {
		if state := d.waves[w.ID]; state != nil {
			if w.PC = state.home(w.PC); w.Stop != nil && w.Fault() == wave.NoFault {
				w.Stop.Reasons = state.reasons
			}
		}
	}
}

func (d *Debugger) snapshotWaves() []*wave.Wave {
	if d.table == nil {
		return nil
	}
	return d.table.Snapshot().Waves
}
