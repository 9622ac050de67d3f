package interp

import (
	"strings"

	"gpudbg/internal/amd/isa"
)

// atomicOf returns what an atomic instruction leaves in memory, or nil if that is not known.
func atomicOf(in *isa.Instruction) func(old, data, data2 uint64) uint64 {
	text := in.Name
	if _, rest, found := strings.Cut(text, "_atomic"); found {
		text = rest
	}
	name := parseMnemonic(strings.NewReplacer("_rtn", "", "_x2", "").Replace(text))
	n, stem := name.result, name.stem
	switch stem {
	case "smin", "smax":
		n.class, stem = signed, stem[1:]
	case "umin", "umax":
		stem = stem[1:]
	case "fmin", "fmax":
		n.class, stem = float, stem[1:]
	case "pk_add":
		return func(old, data, _ uint64) uint64 {
			return n.encode(n.decode(old&0xffff)+n.decode(data&0xffff)) | n.encode(n.decode(old>>16)+n.decode(data>>16))<<16
		}
	}
	n.bits = uint8(8 * in.Access.Size)
	if !n.isFloat() {
		return integerAtomic(stem, n)
	}
	f, ok := functionOf(mnemonic{stem, n, n}, 2, 0)
	if !ok || f.real == nil {
		return nil
	}
	return func(old, data, _ uint64) uint64 { return n.encode(f.real(n.decode(old), n.decode(data), 0)) }
}

func choose(condition bool, yes, no uint64) uint64 {
	if condition {
		return yes
	}
	return no
}

func integerAtomic(stem string, n number) func(old, data, data2 uint64) uint64 {
	below := func(a, b uint64) bool {
		if n.class == signed {
			return int64(n.extend(a)) < int64(n.extend(b))
		}
		return a < b
	}
	switch stem {
	case "swap", "wrxchg", "storexchg":
		return func(_, data, _ uint64) uint64 { return data }
	case "cmpswap", "cmpstore":
		return func(old, data, expected uint64) uint64 { return choose(old == expected, data, old) }
	case "cmpst":
		return func(old, expected, data uint64) uint64 { return choose(old == expected, data, old) }
	case "add":
		return func(old, data, _ uint64) uint64 { return old + data }
	case "sub":
		return func(old, data, _ uint64) uint64 { return old - data }
	case "rsub":
		return func(old, data, _ uint64) uint64 { return data - old }
	case "csub", "sub_clamp":
		return func(old, data, _ uint64) uint64 { return old - min(old, data) }
	case "cond_sub":
		return func(old, data, _ uint64) uint64 { return choose(old >= data, old-data, old) }
	case "min":
		return func(old, data, _ uint64) uint64 { return choose(below(data, old), data, old) }
	case "max":
		return func(old, data, _ uint64) uint64 { return choose(below(old, data), data, old) }
	case "and":
		return func(old, data, _ uint64) uint64 { return old & data }
	case "or":
		return func(old, data, _ uint64) uint64 { return old | data }
	case "xor":
		return func(old, data, _ uint64) uint64 { return old ^ data }
	case "mskor":
		return func(old, mask, data uint64) uint64 { return old&^mask | data }
	case "inc":
		return func(old, limit, _ uint64) uint64 { return choose(old >= limit, 0, old+1) }
	case "dec":
		return func(old, limit, _ uint64) uint64 { return choose(old == 0 || old > limit, limit, old-1) }
	}
	return nil
}
