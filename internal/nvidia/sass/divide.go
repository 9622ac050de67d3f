package sass

import "math"

// The modifiers, in bits 72 to 87, of the instructions with which a division of 32-bit integers begins.
const (
	unsignedRoundedUp = 0x2090 // I2F.U32.RP
	signedRoundedUp   = 0x2094 // I2F.RP
	reciprocal        = 0x0010 // MUFU.RCP
	truncated         = 0x21f0 // F2I.FTZ.U32.TRUNC.NTZ
)

// estimate computes the steps from a divisor to a first guess at its inverse. The GPU's guess may differ in its last
// bit. The code that follows corrects any such guess, but not a mix of two, so only a thread that runs on has it.
func (r *Recovery) estimate(at moment) value {
	in := r.code.instructions[at.step]
	_, operand, _ := in.sources()
	if _, runs := r.lane.(*Thread); !runs || in.bits(62, 2) != 0 {
		return value{}
	}
	v := r.read(at, operand)
	number := math.Float32frombits(uint32(v.n))
	switch op, modifiers := in.operation(), in.bits(72, 16); {
	case op == opI2F && (modifiers == unsignedRoundedUp || modifiers == signedRoundedUp && int32(v.n) >= 0):
		if number = float32(v.n); uint64(number) < v.n {
			number = math.Nextafter32(number, math.MaxFloat32)
		}
		return word(math.Float32bits(number), v.ok)
	case op == opMUFU && modifiers == reciprocal && operand.kind == inRegister:
		from := r.code.writers(operand.register, at.step).steps
		return word(math.Float32bits(1/number), v.ok && len(from) == 1 && r.code.instructions[from[0]].operation() == opI2F)
	case op == opF2I && modifiers == truncated && number >= 0 && number < 1<<32:
		return word(uint32(number), v.ok)
	}
	return value{}
}
