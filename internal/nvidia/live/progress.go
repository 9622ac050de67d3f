package live

import (
	"encoding/binary"
	"hash/maphash"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"gpudbg/internal/host/procfs"
	"gpudbg/internal/watch/source"
	"gpudbg/wave"
)

// largestBuffer is above the size of the driver's command buffers. A larger mapping is the program's own.
const largestBuffer = 128 << 20

var seed = maphash.MakeSeed()

// Progress sees all of a process's streams as one queue. The driver publishes no indices, but the host memory that
// it shares with the GPU holds the commands and the counters of those done, so it changes while the process gets on.
func (p *process) Progress() ([]source.Progress, error) {
	before := p.commands
	p.commands = hashCommands(p.pid)
	// Only a sign of work from after the last change counts, or the pause after a busy time would be a hang.
	inside := p.insider()
	awaits := inside != nil && inside.AwaitsGPU()
	if p.commands == 0 || p.commands != before {
		p.working, p.changed = false, time.Now()
		return nil, nil
	}
	// nvidia-smi misses kernels on a shared GPU, and knows none in a container. But one that ends changes the commands.
	if p.working = p.working || awaits || p.driver.load.busy(p.pid, p.changed); !p.working {
		return nil, nil
	}
	return []source.Progress{{Position: p.commands, Place: "its GPU (a kernel runs, and no work starts or ends)"}}, nil
}

// holdsCommands leaves out the GPU's statistics, which are read-only and change all the time.
func holdsCommands(m wave.Mapping) bool {
	return strings.HasSuffix(m.Path, "/dev/nvidiactl") && !m.ReadOnly && m.Size() <= largestBuffer
}

// hashCommands returns 0 for a process without a context, or if they cannot be read.
func hashCommands(pid procfs.PID) uint64 {
	mappings, err := pid.Map()
	if err != nil || !hasContext(mappings) {
		return 0
	}
	memory, err := os.Open(pid.Path("mem"))
	if err != nil {
		return 0
	}
	defer memory.Close()
	var hash maphash.Hash
	hash.SetSeed(seed)
	buffer, read := make([]byte, 256<<10), int64(0)
	for _, m := range mappings.Mappings {
		if holdsCommands(m) {
			n, _ := io.CopyBuffer(withoutFlags{&hash}, io.NewSectionReader(memory, int64(m.Start), int64(m.Size())), buffer)
			read += n
		}
	}
	if read == 0 {
		return 0
	}
	return hash.Sum64()
}

// withoutFlags turns each word that is 1 into 0. The driver has such a flag for each warp,
// which changes all the time while another process takes turns with it on the GPU.
type withoutFlags struct{ io.Writer }

func (w withoutFlags) Write(words []byte) (int, error) {
	for rest := words; len(rest) >= 4; rest = rest[4:] {
		if binary.LittleEndian.Uint32(rest) == 1 {
			rest[0] = 0
		}
	}
	return w.Writer.Write(words)
}

// load says which processes have a kernel running. A job's processes share one answer of nvidia-smi.
type load struct {
	mu      sync.Mutex
	asked   time.Time
	running map[procfs.PID]bool
}

func (l *load) busy(pid procfs.PID, since time.Time) bool {
	// nvidia-smi tells of the second before it was asked.
	const shelfLife, hindsight = time.Second, 1500 * time.Millisecond
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Since(l.asked) > shelfLife {
		l.asked = time.Now()
		l.running = listRunning()
	}
	return l.running[pid] && l.asked.Sub(since) > hindsight
}
