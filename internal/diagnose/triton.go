package diagnose

import (
	"bytes"
	"regexp"
	"slices"
	"strings"

	"gpudbg/internal/debuginfo/symbols"
)

// tritonArguments names the leading arguments of a Triton kernel. Its code object has no names, but it has the way to its source.
func (q *inquiry) tritonArguments(kernel *symbols.Kernel, kernargs []byte) []string {
	file := q.facts.LineAt(kernel.Start).File
	if !strings.HasSuffix(file, ".py") {
		file = q.facts.LineAt(kernel.Start + preloadPrologue).File
	}
	if !strings.HasSuffix(file, ".py") {
		return nil
	}
	source, err := q.table.Source(file)
	if err != nil || source.Changed {
		return nil
	}
	var isPointer []bool
	for _, arg := range kernel.Args {
		isPointer = append(isPointer, arg.Kind == "global_buffer")
	}
	// Triton adds up to two pointers to scratch memory, which are null unless it needs some.
	for n := len(isPointer) - 1; n >= max(len(kernel.Args)-2, 0) && isPointer[n] && len(bytes.Trim(kernel.Args[n].Bytes(kernargs), "\x00")) == 0; n-- {
		isPointer = isPointer[:n]
	}
	return tritonNames(strings.Join(source.Lines, "\n"), kernel.Symbol, isPointer)
}

// preloadPrologue is code without lines at the start of an AMD kernel whose arguments come in registers.
const preloadPrologue = 256

// tritonNames matches a kernel's arguments to the parameters of its function. Triton leaves out
// those that are constexpr, None or 1, so pointers and numbers get names only if none of their kind is left out.
func tritonNames(source, function string, isPointer []bool) []string {
	definitions := regexp.MustCompile(`(?s)def `+regexp.QuoteMeta(function)+`\((.*?)\)[^:)\n]*:[ \t]*(?:#[^\n]*)?\n(.*?)(?:\n[^\s#]|$)`).FindAllStringSubmatch(source, 2)
	if len(definitions) != 1 {
		return nil
	}
	list, body := regexp.MustCompile(`#.*`).ReplaceAllString(definitions[0][1], ""), definitions[0][2]
	var all []string
	kinds := map[bool][]string{}
	for parameter := range strings.SplitSeq(list, ",") {
		name := regexp.MustCompile(`^\s*([A-Za-z_]\w*)`).FindStringSubmatch(parameter)
		if name == nil || strings.Contains(parameter, "constexpr") {
			continue
		}
		used := regexp.MustCompile(`(load|store|atomic_\w+|make_block_ptr|make_tensor_descriptor)\(\s*(base=)?` + name[1] + `\b`)
		summed := regexp.MustCompile(`(\w+) = ` + name[1] + ` \+`).FindStringSubmatch(body)
		pointer := strings.Contains(strings.ToLower(name[1]), "ptr") || used.MatchString(body) ||
			summed != nil && regexp.MustCompile(`(load|store|atomic_\w+)\(\s*`+summed[1]+`\b`).MatchString(body)
		all, kinds[pointer] = append(all, name[1]), append(kinds[pointer], name[1])
	}
	names := make([]string, len(isPointer))
	if len(all) == len(isPointer) {
		// A tensor descriptor is several arguments, which could make up for those left out.
		if !slices.ContainsFunc(kinds[true], func(name string) bool { return !isPointer[slices.Index(all, name)] }) {
			copy(names, all)
		}
		return names
	}
	var at []int
	for i, pointer := range isPointer {
		if pointer {
			at = append(at, i)
		}
	}
	if len(at) == len(kinds[true]) {
		for n, i := range at {
			names[i] = kinds[true][n]
		}
	}
	return names
}
