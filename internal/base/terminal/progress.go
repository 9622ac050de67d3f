package terminal

import (
	"fmt"
	"io"
	"strings"
	"sync"
	"time"
)

const (
	// quietPeriod keeps quick work from flashing a bar.
	quietPeriod = 300 * time.Millisecond
	redrawEvery = 100 * time.Millisecond
	barCells    = 24
)

// Progress is a one-line bar, drawn only on a terminal. Several goroutines may use it.
type Progress struct {
	mu       sync.Mutex
	out      io.Writer
	nextDraw time.Time
	drawn    bool
}

// NewProgress returns a bar that draws on w if that is a terminal.
func NewProgress(w io.Writer) *Progress {
	if !IsTerminal(w) {
		return &Progress{}
	}
	return &Progress{out: w, nextDraw: time.Now().Add(quietPeriod)}
}

// Bytes shows how much of a task is done, and removes the bar when all is.
func (p *Progress) Bytes(task string, done, total int64) {
	p.show(task, done, total, Size[int64])
}

// Items is Bytes for a count of things.
func (p *Progress) Items(task string, done, total int) {
	p.show(task, int64(done), int64(total), func(n int64) string { return Number(int(n)) })
}

func (p *Progress) show(task string, done, total int64, format func(int64) string) {
	if p.out == nil {
		return
	}
	if done >= total {
		p.Clear()
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if now := time.Now(); now.After(p.nextDraw) {
		p.nextDraw, p.drawn = now.Add(redrawEvery), true
		full := int(float64(max(done, 0)) / float64(total) * barCells)
		line := []rune(fmt.Sprintf("[%s%s] %s of %s  %s",
			strings.Repeat("=", full), strings.Repeat(" ", barCells-full), format(done), format(total), Clean(task)))
		fmt.Fprint(p.out, "\r\x1b[K", string(line[:min(len(line), Width(p.out, 80)-1)]))
	}
}

// Clear removes the bar, so that other output can follow.
func (p *Progress) Clear() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.drawn {
		fmt.Fprint(p.out, "\r\x1b[K")
		p.drawn = false
	}
}
