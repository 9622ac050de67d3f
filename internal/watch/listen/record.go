package listen

import (
	"slices"

	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/internal/host/recorder"
	"gpudbg/internal/host/tracer"
	"gpudbg/internal/watch/source"
	"gpudbg/wave"
)

// startRecorder returns the environment in which a job loads the recorder. Without it the job still runs.
func (l *listener) startRecorder(env []string) []string {
	if l.options.NoRecord && !slices.ContainsFunc(l.options.Drivers, func(d source.Driver) bool { _, ok := d.(source.Guarded); return ok }) {
		l.unrecorded = recorder.TurnedOff
		return env
	}
	var err error
	if l.recorder, err = recorder.New(!l.options.NoRecord); err != nil {
		l.warn("the recorder cannot be loaded, so verdicts will not name your lines: %v", err)
		l.unrecorded = "gpudbg's recorder could not be loaded"
		return env
	}
	return l.recorder.Environment(env)
}

// openRecord gives a new address space its record, which lasts until its workers have done.
func (l *listener) openRecord(start tracer.Start) *recorder.Record {
	if l.recorder == nil {
		return nil
	}
	if start.ForkedFrom == 0 {
		if pair := l.recorder.LostPreload(start.PID); pair != "" {
			_ = tracer.Setenv(start.PID, pair) // A verdict says if it is missing.
		}
	}
	record, _ := l.recorder.Open(start.PID) // Likewise.
	return record
}

func closeRecord(record *recorder.Record, workers []*worker) {
	for _, w := range workers {
		<-w.closed
	}
	record.Unlink()
	record.Close()
}

// addLaunches joins the record with a moment.
func (w *worker) addLaunches(moment *source.Moment, files symbols.Options) {
	origin := &moment.Origin
	if w.record == nil {
		origin.Launches = &wave.LaunchRecord{Missing: w.listener.unrecorded}
		return
	}
	snapshot := moment.Snapshot
	if snapshot == nil {
		var err error
		if snapshot, err = moment.Image.Decode(); err != nil {
			return // Shrinking says why.
		}
	}
	origin.Launches = w.record.Join(symbols.New(snapshot, files), origin.FaultPages)
}
