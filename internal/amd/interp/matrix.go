package interp

import (
	"fmt"
	"strings"

	"gpudbg/internal/amd/isa"
)

// product is the shape of a dense matrix instruction. In each of its blocks it
// multiplies a size×depth matrix by a depth×size one, and adds a third.
type product struct {
	size, depth, blocks int
	factor, result      number
}

// seat is where an element lies: a lane, and a place among that lane's elements.
type seat struct{ lane, item int }

// productOf reads a mnemonic such as v_mfma_f32_32x32x8f16 or v_mfma_f32_32x32x4_2b_bf16.
func productOf(in *isa.Instruction) (p product, ok bool) {
	words := strings.Split(strings.TrimSuffix(in.Name, "_1k"), "_")
	if len(words) < 4 {
		return p, false
	}
	if _, err := fmt.Sscanf(words[3], "%dx%dx%d", &p.size, &p.size, &p.depth); err != nil {
		return p, false
	}
	p.result, _ = parseNumber(words[2])
	if p.factor, ok = parseNumber(strings.TrimLeft(words[len(words)-1], "0123456789x")); !ok || strings.HasSuffix(in.Name, "xf32") {
		return p, false
	}
	p.blocks = int(in.Dst[0].Count) * 32 / int(p.result.bits) * 64 / (p.size * p.size)
	return p, true
}

// factorSeat places the kth element of a row of the left factor, or of a column of the right one.
func (p product) factorSeat(block, line, k int) seat {
	perLane := p.depth * p.size * p.blocks / 64
	return seat{line + p.size*(block+p.blocks*(k/perLane)), k % perLane}
}

// resultSeat places an element of the result. Runs of rows fill the lanes, and then the next registers.
func (p product) resultSeat(block, row, column int) seat {
	height, run := 4, block*p.size+row
	if p.result.bits == 64 {
		height, run = 1, row*p.blocks+block
	}
	at := run/height*p.size + column
	return seat{at % 64, at/64*height + run%height}
}

// element reads one element of an operand, widened.
func element(w *Wave, o isa.Operand, n number, at seat) (uint64, Quality) {
	o.Count = max(n.bits/32, 1) // A constant stands for each element.
	raw, quality := constant(o, n), Exact
	if o.Kind == isa.Register {
		offset := at.item * int(n.bits)
		reg := o.Reg + isa.Reg(offset/32)
		word, wordQuality := w.Get(reg, at.lane)
		if raw, quality = uint64(word>>(offset%32)), wordQuality; n.bits == 64 {
			raw, quality = w.Get64(reg, at.lane)
		}
	}
	if n.isFloat() {
		return fromReal(n.decode(raw & ones(n.bits))), quality
	}
	return n.extend(raw), quality
}

// sum returns the bits of one element of the result. The hardware's order of rounding is not modelled.
func (p product) sum(w *Wave, operands []isa.Operand, block, row, column int) (uint64, Quality) {
	total, quality := element(w, operands[2], p.result, p.resultSeat(block, row, column))
	for k := range p.depth {
		a, aQuality := element(w, operands[0], p.factor, p.factorSeat(block, row, k))
		b, bQuality := element(w, operands[1], p.factor, p.factorSeat(block, column, k))
		if quality = max(quality, aQuality, bQuality); p.result.isFloat() {
			total = fromReal(toReal(total) + float64(toReal(a)*toReal(b)))
		} else {
			total += a * b
		}
	}
	if p.result.isFloat() {
		return p.result.encode(toReal(total)), max(quality, Approximate)
	}
	return total, quality
}

func compileMatrix(in *isa.Instruction) action {
	p, ok := productOf(in)
	if !ok || in.Rearranged || !in.Src[0].IsVector() || !in.Src[1].IsVector() ||
		!in.Src[2].IsVector() && in.Src[2].Kind != isa.Integer && in.Src[2].Kind != isa.Float {
		return nil
	}
	refuse := orUnsupported(nil, in)
	return func(m *Machine, w *Wave) Outcome {
		if active, _ := w.Exec(); !m.Matrices || active != allLanes {
			return refuse(m, w)
		}
		// The result may replace an operand, so all of it is computed first.
		values, qualities := make([]uint64, p.blocks*p.size*p.size), make([]Quality, p.blocks*p.size*p.size)
		for i := range values {
			block, row, column := i/p.size/p.size, i/p.size%p.size, i%p.size
			at := p.resultSeat(block, row, column)
			values[at.item*64+at.lane], qualities[at.item*64+at.lane] = p.sum(w, in.Src, block, row, column)
		}
		for i, value := range values {
			if p.result.bits == 64 {
				w.Set64(in.Dst[0].Reg+isa.Reg(i/64*2), i%64, value, qualities[i])
			} else {
				w.Set(in.Dst[0].Reg+isa.Reg(i/64), i%64, uint32(value), qualities[i])
			}
		}
		return Executed
	}
}
