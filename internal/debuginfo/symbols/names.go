package symbols

import (
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/ianlancetaylor/demangle"

	"gpudbg/internal/base/elfread"
	"gpudbg/internal/base/lazy"
)

// Substitutions let a short symbol stand for an exponentially long name.
var demangleLimit = demangle.MaxLength(16)

// Demangle returns a symbol's name with template arguments, but no return type or parameters.
func Demangle(symbol string) string { return closeUp(demangleAsGNU(symbol)) }

// demangleAsGNU is Demangle with a space between closing brackets.
func demangleAsGNU(symbol string) (name string) {
	name = strings.TrimSuffix(plainSymbol(symbol), descriptorSuffix)
	if !strings.HasPrefix(name, "_Z") || len(name) > elfread.MaxString {
		return name
	}
	defer keepOnPanic()
	if text, err := demangle.ToString(name, demangle.NoParams, demangle.NoABITags, demangleLimit); err == nil {
		return text
	}
	return name
}

// closeUp writes nested templates as C++11 does.
func closeUp(name string) string {
	if strings.Contains(name, "operator>") {
		return name
	}
	return strings.ReplaceAll(strings.ReplaceAll(name, "> >", ">>"), "> >", ">>")
}

// keepOnPanic, deferred, lets a function return what it has if a library panics on untrusted bytes.
func keepOnPanic() { _ = recover() }

// parameterTypes returns the types in a mangled name, or nil.
func parameterTypes(symbol string) (names []string) {
	defer keepOnPanic()
	ast, err := demangle.ToAST(symbol, demangle.NoClones)
	typed, ok := ast.(*demangle.Typed)
	if err != nil || !ok {
		return nil
	}
	function, ok := typed.Type.(*demangle.FunctionType)
	if !ok || len(function.Args) > maxArgs {
		return nil
	}
	var add func(args []demangle.AST)
	add = func(args []demangle.AST) {
		for _, arg := range args {
			if list, ok := arg.(*demangle.ExprList); ok { // an expanded parameter pack
				add(list.Exprs)
			} else if len(names) < maxArgs {
				names = append(names, closeUp(demangle.ASTToString(arg, demangle.NoABITags, demangleLimit)))
			}
		}
	}
	add(function.Args)
	return names
}

const ellipsis = "…"

// Shorten fits a demangled name into width characters. It drops the deepest
// template arguments first, and namespaces inside arguments before the arguments
// themselves, since in a library the functor's name is what tells kernels apart.
func Shorten(name string, width int) string {
	fits := func(s string) bool { return utf8.RuneCountInString(s) <= width }
	if fits(name) {
		return name
	}
	name = strings.ReplaceAll(name, "(anonymous namespace)::", "")
	telling, word := tellingNames(name)
	const deepest = 8
	for depth := deepest; depth >= 0; depth-- {
		short := collapse(name, depth)
		open := strings.IndexByte(short, '<') + 1
		bare := withoutScopes(short[open:])
		candidates := []string{short, short[:open] + bare, withoutScopes(short)}
		// Rather than lose the telling part, or be left with brackets alone, keep nothing else.
		if !strings.Contains(short, word) || depth <= 1 && strings.Contains(short, "{lambda") {
			candidates = slices.Concat(telling, candidates)
		}
		if depth == 1 {
			candidates = append(candidates, telling...)
		}
		for _, candidate := range candidates {
			if fits(candidate) {
				return candidate
			}
		}
		if whole := withoutScopes(short); depth == 1 && open > 0 && !strings.Contains(whole, ">::") && fits(whole[:strings.IndexByte(whole, '<')+1]+"12345678901234…>") {
			return cut(whole, width-1) + ">"
		}
	}
	return cut(withoutScopes(collapse(name, 0)), width)
}

func cut(s string, width int) string {
	runes := []rune(s)
	if width < 1 {
		return ""
	}
	return string(runes[:min(len(runes), width-1)]) + ellipsis
}

// collapse replaces what lies inside more than keep pairs of brackets.
func collapse(name string, keep int) string {
	var out strings.Builder
	depth := 0
	for i := range len(name) {
		c := name[i]
		isOperator := strings.HasSuffix(strings.TrimRight(name[max(i-12, 0):i], "<>-"), "operator") && c != '(' && c != ')'
		switch {
		case (c == '<' || c == '(') && !isOperator:
			if depth++; depth == keep+1 {
				out.WriteByte(c)
				if i+1 < len(name) && name[i+1] != ')' && name[i+1] != '>' {
					out.WriteString(ellipsis)
				}
			}
		case (c == '>' || c == ')') && depth > 0 && !isOperator:
			depth--
		}
		if depth <= keep {
			out.WriteByte(c)
		}
	}
	return out.String()
}

// withoutScopes drops each plain "name::".
func withoutScopes(name string) string {
	var out []byte
	for i := 0; i < len(name); i++ {
		word := len(out)
		if strings.HasPrefix(name[i:], "::") {
			for word > 0 && isWordByte(out[word-1]) {
				word--
			}
		}
		if word < len(out) {
			out, i = out[:word], i+1
		} else {
			out = append(out, name[i])
		}
	}
	return string(out)
}

func isWordByte(c byte) bool {
	return c == '_' || '0' <= c && c <= '9' || 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z'
}

// IsFunction reports whether a user's name, which may lack namespaces and template arguments, means the function.
func IsFunction(function, wanted string) bool {
	squeeze := func(s string) string { return strings.ReplaceAll(s, " ", "") }
	if !strings.Contains(wanted, "<") {
		function = strings.NewReplacer("<"+ellipsis+">", "", "<>", "").Replace(collapse(function, 0))
	}
	return strings.HasSuffix("::"+squeeze(function), "::"+strings.TrimPrefix(squeeze(wanted), "::"))
}

// The folders and names of the compilers' headers and the GPUs' runtime libraries.
var (
	toolchainFolders = []string{
		"/usr/include/", "/lib/gcc/", "/lib/clang/", "/include/c++/", "/include/hip/", "/amd_detail/",
		"/device-libs/", "/ockl/", "/ocml/", "/include/crt/", "-linux/include/", "/nvidia/cuda_runtime/", "/triton/language/",
	}
	toolchainRoots     = []string{"/opt/rocm", "/usr/local/cuda"}
	toolchainFunctions = []string{
		"__ockl_", "__ocml_", "__hip_", "__assert_fail", "__assertfail", "__asan_", "__kmpc_",
		"__cuda_", "__nv_", "__internal_",
	}
)

// generatedFile matches the names that compilers at run time give their sources: a hash.
var generatedFile = lazy.Regexp(`^(?:[0-9a-f]{32,}[\w.]*\.cu|([a-z2-7]{52})\.py)$`)

// FileName returns a source file's name without its folder. One that is only a hash says who made it.
func FileName(file string) string {
	name := path.Base(file)
	const shortestHash = 32
	if len(name) < shortestHash {
		return name
	}
	switch m := generatedFile().FindStringSubmatch(name); {
	case m == nil:
		return name
	case m[1] != "":
		return "<torch.compile " + m[1][:7] + ">"
	}
	return "<CuPy source>"
}

// IsToolchain reports whether code is the compiler's or a GPU runtime's.
func IsToolchain(function, file string) bool {
	// With -G, NVIDIA's intrinsics become functions with reserved names and no lines.
	if file == "" && strings.HasPrefix(function, "__") {
		return true
	}
	file = path.Clean(file)
	return slices.ContainsFunc(toolchainFunctions, func(prefix string) bool { return strings.HasPrefix(function, prefix) }) ||
		slices.ContainsFunc(toolchainFolders, func(folder string) bool { return strings.Contains(file, folder) }) ||
		slices.ContainsFunc(toolchainRoots, func(root string) bool { return strings.HasPrefix(file, root) && strings.Contains(file, "/include/") })
}

// BareName returns a function's name without namespaces and template arguments.
func BareName(name string) string {
	const longest = 48
	name, _, _ = strings.Cut(name, "<")
	if i := strings.LastIndex(name, "::"); i >= 0 {
		name = name[i+2:]
	}
	return strings.ToValidUTF8(name[:min(len(name), longest)], "")
}
