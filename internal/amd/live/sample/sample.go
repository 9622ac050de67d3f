// Package sample finds where a live process's waves spend their time, by suspending its
// queues now and then, and tells waves that are stuck from waves that are only slow.
// It does not know how the process is held.
package sample

import (
	"context"
	"errors"
	"fmt"
	"time"

	"gpudbg/internal/amd/inquest"
	"gpudbg/internal/amd/live"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/wave"
)

const (
	// DefaultRate is gentle, since a suspend can preempt every process on the GPU.
	DefaultRate = 5
	minRate     = 0.001
	maxRate     = 1000
	// restFactor keeps the queues suspended for at most a tenth of the time, whatever the rate.
	restFactor = 9
)

// Options says how often and how long to sample. Without a count or duration there is no end.
type Options struct {
	// Rate is in samples a second.
	Rate     float64       `json:"rate"`
	Count    int           `json:"count"`
	Duration time.Duration `json:"duration"`
}

// Check refuses options that make no sense.
func (o Options) Check() error {
	switch {
	case !(o.Rate >= minRate && o.Rate <= maxRate):
		return fmt.Errorf("the rate must be from %v to %v samples a second", minRate, maxRate)
	case o.Count < 0 || o.Duration < 0:
		return errors.New("the count and the duration cannot be negative")
	}
	return nil
}

// Hold suspends the process's queues, calls look, and resumes them.
type Hold func(look func(*live.Process) error) error

// Run samples until the options say to stop, the context is cancelled or the process ends.
// It fails only if it got no sample at all.
func Run(ctx context.Context, options Options, files symbols.Options, hold Hold) (*Profile, error) {
	if options.Duration > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, options.Duration)
		defer cancel()
	}
	c := newCollector(files)
	interval := time.Duration(float64(time.Second) / options.Rate)
	for {
		start := time.Now()
		var seen *look
		err := hold(func(p *live.Process) (err error) {
			seen, err = c.look(p)
			return err
		})
		if err != nil {
			return c.finishAfter(ctx, err)
		}
		took := time.Since(start)
		if c.add(seen, took); c.profile.Samples == options.Count {
			return c.finish(), nil
		}
		select {
		case <-ctx.Done():
			return c.finish(), nil
		case <-time.After(max(interval-time.Since(start), restFactor*took)):
		}
	}
}

// collector gathers samples. It keeps a count for each place, and a history only for waves that still live.
type collector struct {
	profile Profile
	started time.Time
	places  *placeFinder
	counts  map[*site]int
	waves   map[wave.ID]*history
}

func newCollector(files symbols.Options) *collector {
	return &collector{started: time.Now(), places: newPlaceFinder(files), counts: map[*site]int{}}
}

// look is what one suspension showed. Its waves' registers have expired.
type look struct {
	waves []*wave.Wave
	// states has a fingerprint for each wave that is being examined.
	states map[wave.ID]uint64
	// spins is nil unless those waves were run on.
	spins map[wave.ID]inquest.Spin
	code  code
}

// look does the least that needs the queues suspended.
func (c *collector) look(p *live.Process) (*look, error) {
	snapshot, err := p.Snapshot()
	if err != nil {
		return nil, err
	}
	c.profile.PID = int(p.PID)
	c.profile.warn(snapshot.Warnings)
	states := c.examine(snapshot.Waves)
	return &look{snapshot.Waves, states, c.probe(snapshot, states), code{snapshot, p.Memory(), p.RDebug()}}, nil
}

func (c *collector) add(seen *look, took time.Duration) {
	c.profile.Samples++
	c.profile.WaveSamples += len(seen.waves)
	c.profile.Seconds = time.Since(c.started).Seconds()
	c.profile.SuspendedSeconds += took.Seconds()
	if len(seen.waves) == 0 {
		c.profile.IdleSamples++
	}
	c.places.use(seen.code)
	waves := make(map[wave.ID]*history, len(seen.waves))
	for _, w := range seen.waves {
		h := c.waves[w.ID]
		if h == nil {
			h = new(history)
		}
		waves[w.ID], h.wave, h.site = h, w, c.places.siteOf(w)
		c.counts[h.site]++
		if state, examined := seen.states[w.ID]; examined {
			h.observe(w.PC, state)
			if spin, spins := seen.spins[w.ID]; seen.spins != nil {
				h.observeSpin(spin, spins)
			}
		}
		h.sightings++
	}
	for id := range c.waves {
		if waves[id] == nil {
			c.profile.FinishedWaves++
		}
	}
	c.waves = waves
	c.profile.warn(c.places.warnings())
}

func (c *collector) finishAfter(ctx context.Context, err error) (*Profile, error) {
	switch {
	case c.profile.Samples == 0:
		return nil, err
	case errors.Is(err, live.ErrGone), errors.Is(err, live.ErrNoRuntime):
		c.profile.ProcessEnded, c.waves = true, nil
	case ctx.Err() == nil:
		c.profile.warn([]string{"sampling ended early: " + err.Error()})
	}
	return c.finish(), nil
}
