package wavelist

import (
	"fmt"
	"slices"
	"strings"

	"gpudbg/wave"
)

const (
	sharedPerLine = 4
	lanesPerLine  = 8
)

// eachWave shows the registers and LDS that were asked for, wave by wave.
func (p *printer) eachWave() {
	var lds ldsHasher
	for _, w := range p.snapshot.Waves {
		p.line("\n%s  queue %d, %s, pc %v", p.Palette.Strong(p.identity(w)), w.Queue.ID, describeState(w), w.PC)
		if p.LDS {
			p.line("  %s: %d bytes, SHA-256 %v", p.terms.Local, w.Workgroup.LocalSize, lds.of(w))
		}
		if p.Registers {
			p.registers(w)
		}
	}
}

func (p *printer) registers(w *wave.Wave) {
	registers, err := w.Registers()
	if err != nil {
		p.line("  registers: %v", err)
		return
	}
	var shared []string
	for r := range registers.All() {
		if r.Lanes == nil {
			shared = append(shared, fmt.Sprintf("%14s %-16s", r.Name, digits(r, 0)))
		}
	}
	p.rows("", shared, sharedPerLine)
	for r := range registers.All() {
		values := make([]string, len(r.Lanes))
		for lane := range values {
			values[lane] = digits(r, lane)
		}
		p.rows(fmt.Sprintf("%6s ", r.Name), values, lanesPerLine)
	}
}

func (p *printer) rows(label string, cells []string, perLine int) {
	for row := range slices.Chunk(cells, perLine) {
		p.line("%s%s", label, strings.TrimRight(strings.Join(row, " "), " "))
		label = strings.Repeat(" ", len(label))
	}
}

func digits(r *wave.Register, lane int) string {
	width := (r.Bits + 3) / 4
	if value, ok := r.For(lane); ok {
		return fmt.Sprintf("%0*x", width, value)
	}
	return strings.Repeat("?", width)
}
