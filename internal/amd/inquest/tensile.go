package inquest

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"gpudbg/internal/base/lazy"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/internal/diagnose/finding"
	"gpudbg/wave"
)

// Tensile writes the kernels of rocBLAS and hipBLASLt. A name gives each matrix's indices, the fastest
// first, with l as the one that is summed over; then the types; then the tile that a workgroup computes.
var (
	tensileName  = lazy.Regexp(`^(?:Custom\w*?_)?Cijk_A(ilk|lik)(C?)_B(ljk|jlk)(C?)_(\w+?)_MT(\d+)x(\d+)x(\d+)`)
	tensileType  = lazy.Regexp(`^(?:F8N?|B8N?|I8|4xi8|[SDHBCZI])`)
	tensileFlags = lazy.Regexp(`^B(H[RZ]*)?$`)
)

type element struct {
	name string
	size uint64
}

var elements = map[string]element{
	"S": {"f32", 4}, "D": {"f64", 8}, "H": {"f16", 2}, "B": {"bf16", 2}, "C": {"complex f32", 8}, "Z": {"complex f64", 16},
	"I": {"i32", 4}, "I8": {"i8", 1}, "4xi8": {"4 x i8", 4}, "F8": {"fp8", 1}, "F8N": {"fp8", 1}, "B8": {"bf8", 1}, "B8N": {"bf8", 1},
}

func elementsIn(word string) (list []element, rest string) {
	for code := tensileType().FindString(word); code != ""; code = tensileType().FindString(word) {
		list, word = append(list, elements[code]), word[len(code):]
	}
	return list, word
}

// tensileTypes returns those of A, B, and C and D. Flags follow them, of which the first, B, says that there is a beta.
func tensileTypes(text string) (types [3]element, ok bool) {
	words := append(strings.Split(text, "_"), "", "")
	list, rest := elementsIn(words[0])
	flagsNext := tensileFlags.MatchString(words[1]) || words[1] == "MX" && tensileFlags.MatchString(words[2])
	switch inner, _ := elementsIn(words[1]); {
	case len(list) == 2 && rest == "" && len(inner) >= 3 && !flagsNext: // A and B are stored in other types than are multiplied
		return [3]element{list[0], list[1], inner[len(inner)-2]}, true
	case flagsNext && rest == "" && len(list) == 3: // in, out, and what sums are kept in
		return [3]element{list[0], list[0], list[1]}, true
	case flagsNext && rest == "" && len(list) == 4:
		return [3]element{list[0], list[1], list[2]}, true
	case flagsNext && rest == "" && len(list) == 1 && list[0].size > 1, // of a byte type, the name may leave a wider result out
		!flagsNext && len(list) >= 2 && list[1] == elements["B"]:
		return [3]element{list[0], list[0], list[0]}, true
	}
	return types, false
}

// Product implements [finding.ProductReader]. It returns nil for a kernel that is not Tensile's.
func (*reader) Product(kernel *symbols.Kernel, kernargs []byte) *finding.MatrixProduct {
	name := tensileName.FindStringSubmatch(kernel.Symbol)
	if name == nil {
		return nil
	}
	transposedA, transposedB := name[1] == "lik", name[3] == "jlk"
	factor := func(letter string, transposed bool, conjugate string) string {
		if conjugate != "" {
			letter = "conj(" + letter + ")"
		}
		if transposed {
			letter = "transposed " + letter
		}
		return letter
	}
	p := &finding.MatrixProduct{Description: factor("A", transposedA, name[2]) + " times " + factor("B", transposedB, name[4])}
	types, typed := tensileTypes(name[5])
	if typed {
		p.Description += fmt.Sprintf(", %s to %s", strings.Join(slices.Compact([]string{types[0].name, types[1].name}), " and "), types[2].name)
	}
	p.Description += fmt.Sprintf(", in tiles of %s x %s x %s", name[6], name[7], name[8])
	args := tensileArguments{kernel, kernargs}
	free, sum := args.words("SizesFree", 3), args.words("SizesSum", 1)
	// Some kernels take arrays of pointers, or the address of their arguments.
	const indirectShift = 30
	info := args.words("Gemm info", 1)
	if free == nil || sum == nil || args.words("OffsetA", 1) != nil || info != nil && info[0]>>indirectShift != 0 || strings.Contains(name[5]+"_", "_GG_") {
		return p
	}
	m, n, k := free[0], free[1], sum[0]
	p.Description = fmt.Sprintf("M %d, N %d, K %d: %s", m, n, k, p.Description)
	for i, matrix := range []finding.Matrix{{Name: "A", Rows: m, Columns: k}, {Name: "B", Rows: k, Columns: n}, {Name: "C", Rows: m, Columns: n}, {Name: "D", Rows: m, Columns: n}} {
		if i == 0 && transposedA || i == 1 && transposedB {
			matrix.Rows, matrix.Columns = matrix.Columns, matrix.Rows
		}
		matrix.Type, matrix.ElementSize, matrix.Batches = types[min(i, 2)].name, types[min(i, 2)].size, free[2]
		if typed && args.locate(&matrix) {
			p.Matrices = append(p.Matrices, matrix)
		}
	}
	return p
}

type tensileArguments struct {
	kernel *symbols.Kernel
	bytes  []byte
}

func (a tensileArguments) named(name string) []byte {
	if i := slices.IndexFunc(a.kernel.Args, func(arg symbols.Arg) bool { return arg.Name == name }); i >= 0 {
		return a.kernel.Args[i].Bytes(a.bytes)
	}
	return nil
}

// words reads a list that is one argument in rocBLAS, and in hipBLASLt one for each number. It returns nil if that is too short.
func (a tensileArguments) words(name string, count int) (words []uint64) {
	raw := slices.Clip(a.named(name))
	for i := range count {
		raw = append(raw, a.named(fmt.Sprint(name, i))...)
	}
	for ; len(words) < count; raw = raw[4:] {
		if len(raw) < 4 {
			return nil
		}
		words = append(words, uint64(binary.LittleEndian.Uint32(raw)))
	}
	return words
}

func (a tensileArguments) locate(m *finding.Matrix) bool {
	strides := slices.Concat(a.words("Strides"+m.Name, 2), a.words("stride"+m.Name, 2))
	for _, m.Argument = range []string{m.Name, "Address" + m.Name} {
		// A third stride is for a layout whose elements do not follow each other.
		if raw := a.named(m.Argument); len(raw) == 8 && len(strides) == 2 && a.words("Strides"+m.Name, 3) == nil {
			m.Address, m.Leading, m.BatchStride = wave.Address(binary.LittleEndian.Uint64(raw)), strides[0], strides[1]
			return true
		}
	}
	return false
}
