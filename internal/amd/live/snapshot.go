package live

import (
	"errors"
	"slices"

	"gpudbg/internal/amd/amdgpu"
	"gpudbg/internal/amd/live/kfd"
	"gpudbg/internal/watch/source"
	"gpudbg/trap"
	"gpudbg/wave"
)

// firstVersionThatMarks is the trap-handler ABI from which a wave can be marked as having no identity.
const firstVersionThatMarks trap.Version = 10

var errRunning = errors.New("the queues are not suspended")

// waveNumbers follows waves from one save to the next, in which they have other places.
// Most are known by their identity, which costs no write. The rest carry a tag.
type waveNumbers struct {
	version trap.Version
	// unclaimed says that there may be waves from before we attached that nobody has looked at.
	unclaimed bool
	// byIdentity and tagged have the waves of the last snapshot, and no others.
	byIdentity map[identity]wave.ID
	tagged     map[wave.ID]bool
	last       wave.ID
}

type identity struct {
	queue     source.QueueSerial
	packet    wave.Optional[wave.PacketID]
	workgroup wave.Dim3
	index     int
}

// Snapshot decodes the suspended process. A wave has the same id in every snapshot. After
// [Process.Resume] all reads through it fail with [wave.ErrExpired]. After an edit, ask again.
func (p *Process) Snapshot() (*wave.Snapshot, error) {
	s := p.suspension
	if s == nil {
		return nil, errRunning
	}
	if s.snapshot != nil {
		return s.snapshot, nil
	}
	snapshot := amdgpu.Decode(p.note(), p.memoryUntil(&s.over), amdgpu.Options{})
	if !p.Alive() {
		return nil, ErrGone
	}
	if err := p.number(snapshot); err != nil {
		return nil, err
	}
	// Attaching turned TTMP set-up on, and the waves from before are now marked.
	setUpBefore := p.runtime.TTMPSetup != 0
	if p.waves.unclaimed, p.runtime.TTMPSetup = false, 1; !setUpBefore && len(p.waves.tagged) > 0 {
		return p.Snapshot()
	}
	s.snapshot = snapshot
	return snapshot, nil
}

// note describes the suspended process as a dump's note does.
func (p *Process) note() *amdgpu.Note {
	version := p.Driver.Device.Version
	note := &amdgpu.Note{
		KFDMajor: version.Major, KFDMinor: version.Minor, Runtime: p.runtime,
		Agents: slices.Clone(p.agents), Queues: slices.Clone(p.suspension.entries),
	}
	for i := range note.Agents {
		note.Agents[i].Exceptions = uint64(p.raisedBy(note.Agents[i].GPUID) & kfd.DeviceExceptions)
	}
	for i := range note.Queues {
		queue := &note.Queues[i]
		// A trap that is still in the driver may be a harmless one.
		queue.Exceptions &= uint64(queueErrors &^ kfd.WaveTrap)
		for _, owed := range p.record.Owed {
			if owed.Queue == queue.QueueID {
				queue.Exceptions |= uint64(owed.Exceptions & queueErrors)
			}
		}
		if !p.suspension.holds(queue.QueueID) {
			queue.SaveArea = 0 // It holds an earlier save, which must not pass for this one.
		}
	}
	return note
}

func (p *Process) number(snapshot *wave.Snapshot) error {
	n := &p.waves
	byIdentity, tagged := make(map[identity]wave.ID, len(snapshot.Waves)), map[wave.ID]bool{}
	for _, w := range snapshot.Waves {
		w.ID = 0
		if len(n.tagged) > 0 && (!w.Index.Known || n.version < firstVersionThatMarks) {
			if err := n.recognizeTag(w); err != nil {
				return err
			}
		}
		var key identity
		if w.Index.Known {
			key = identity{queue: p.queues.serials[w.Queue.ID], workgroup: w.Workgroup.Position.Value, index: w.Index.Value}
			if w.Dispatch != nil {
				key.packet = wave.Known(w.Dispatch.ID)
			}
			if byIdentity[key] == 0 {
				w.ID = n.byIdentity[key]
			}
		}
		isNew := w.ID == 0
		if isNew {
			n.last++
			w.ID = n.last
		}
		if w.Index.Known {
			byIdentity[key] = w.ID
			continue
		}
		if tagged[w.ID] = true; isNew {
			if err := p.edit(w, func(trap.ABI, *trap.Registers) {}); err != nil {
				return err
			}
		}
	}
	n.byIdentity, n.tagged = byIdentity, tagged
	return nil
}

// recognizeTag gives a wave that has no identity the id that it had before.
func (n *waveNumbers) recognizeTag(w *wave.Wave) error {
	record := amdgpu.RecordOf(w)
	control, err := record.ReadControl()
	if err != nil {
		return err
	}
	registers := control.Registers()
	if tag := record.ABI().Tag(&registers); n.tagged[tag] {
		// Where it could not be marked, it has decoded with the zeros that it was given.
		w.ID, w.Dispatch, w.Index, w.Workgroup.Position = tag, nil, wave.Optional[int]{}, wave.Optional[wave.Dim3]{}
	}
	return nil
}

// HasPast reports whether the process had waves before we attached that no snapshot has
// seen yet. On gfx90a, waves that start before the first snapshot have no known place.
func (p *Process) HasPast() bool { return p.waves.unclaimed }
