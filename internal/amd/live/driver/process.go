package driver

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"gpudbg/coredump"
	"gpudbg/internal/amd/live"
	"gpudbg/internal/amd/live/kfd"
	"gpudbg/internal/amd/live/sample"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/internal/store/shrink"
	"gpudbg/internal/watch/source"
	"gpudbg/wave"
)

// process is a [source.Process] and a [source.Sampler].
type process struct{ *live.Process }

func (p process) UsesGPU() bool { return p.RuntimeUp() }

func (p process) Poll() (faulted bool, err error) {
	if err := p.Process.Poll(); err != nil {
		return false, err
	}
	if p.Raised() == kfd.WaveTrap || p.MayPassMath() || p.HasPast() {
		err := p.suspend()
		if err == nil && p.HasPast() {
			faulted, err = p.hasFaultedWave()
		}
		if err = errors.Join(err, p.Resume()); err != nil && !errors.Is(err, live.ErrNoRuntime) {
			return false, err
		}
	}
	return faulted || p.Raised() != 0, nil
}

// suspend suspends the queues, and sees to it that no wave seems stopped only because we are there.
func (p process) suspend() error {
	err := p.Suspend()
	if err == nil && p.MayPassMath() {
		err = p.PassOtherKernels()
	}
	if err != nil || !p.Raised().Has(kfd.WaveTrap) {
		return err
	}
	return p.PassDebugTraps()
}

func (p process) hasFaultedWave() (bool, error) {
	snapshot, err := p.Snapshot()
	if err != nil {
		return false, err
	}
	return slices.ContainsFunc(snapshot.Waves, func(w *wave.Wave) bool { return w.Fault() != wave.NoFault }), nil
}

// AwaitFault keeps the queues suspended until the dump is on disk: the process is about to die.
func (p process) AwaitFault() (*source.Moment, string, error) {
	err := p.AwaitWholeFault()
	if err == nil {
		err = p.suspend()
	}
	if err != nil {
		return nil, "", err
	}
	raised, event := p.Raised(), "a GPU fault from before gpudbg attached"
	if raised.Has(kfd.WaveMemoryViolation | kfd.WaveApertureViolation) {
		raised &^= kfd.DeviceMemoryViolation
	}
	if raised != 0 {
		event = fmt.Sprintf("GPU fault (%v)", raised)
	}
	image, err := p.Image()
	return momentOf(image, true), event, err
}

func (p process) PassFault() error { return errors.Join(p.Forward(), p.Resume()) }

func (p process) Capture(level shrink.Level) (*source.Moment, error) {
	err := p.Process.Poll()
	if err == nil {
		err = p.suspend()
	}
	if err != nil {
		return nil, err
	}
	// Buffers must be read while the kernels that write them stand still.
	if level == shrink.Args || level == shrink.Full {
		image, err := p.Image()
		return momentOf(image, true), err
	}
	image, _, err := p.Copy()
	// Once a fault is forwarded the memory is gone.
	return momentOf(image, p.Raised() != 0), err
}

func momentOf(image *coredump.Image, held bool) *source.Moment {
	if image == nil {
		return nil
	}
	return &source.Moment{Dump: &coredump.Dump{Image: image, Origin: image.Origin}, Held: held}
}

func (p process) Sample(ctx context.Context, asked json.RawMessage, files symbols.Options, between func(func() error) error) (json.RawMessage, error) {
	var options sample.Options
	if err := errors.Join(json.Unmarshal(asked, &options), options.Check()); err != nil {
		return nil, err
	}
	profile, err := sample.Run(ctx, options, files, func(look func(*live.Process) error) error {
		return between(func() error {
			if err := p.suspend(); err != nil {
				return err
			}
			return look(p.Process)
		})
	})
	if err != nil {
		return nil, err
	}
	return json.Marshal(profile)
}
