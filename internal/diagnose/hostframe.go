package diagnose

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"gpudbg/internal/base/lazy"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/wave"
)

// HostFrame is one call on a thread of the host.
type HostFrame struct {
	Language wave.Language `json:"language"`
	Place
	// Object is the program or library of a native frame, and Offset the return address in it.
	Object Text                        `json:"object"`
	Offset wave.Optional[wave.Address] `json:"offset"`
	Owner  Owner                       `json:"owner"`
}

// Owner says whose code a frame runs, as far as its file and name tell.
type Owner string

// The owners.
const (
	UserCode Owner = "user"
	// PackageCode is an installed library, such as a model's.
	PackageCode Owner = "package"
	// FrameworkCode is what lies between any program and the GPU: the language, the framework, the runtime, generated code.
	FrameworkCode Owner = "framework"
)

var (
	frameworkFile = lazy.Regexp(`-packages/(torch|triton|cupy\w*|jax\w*|numba\w*|tensorflow|cuda)/|/torchinductor_[^/]*/|/inductor_cache/|` +
		`^<(frozen |eval_with_key>)|/include/cuda_runtime|tmpxft_`)
	frameworkObject = lazy.Regexp(`(^|/)(python[\d.]*t?|lib(python|c\b|pthread|stdc\+\+|ffi|cu(da|blas|dnn|fft|rand|solver|sparse)|nccl|rccl|amdhip|hip|roc|MIOpen|torch|c10)[^/]*|ld-[^/]*|recorder-[0-9a-f]+\.so|gpusim|_ctypes[^/]*|_*triton_launcher[^/]*)$`)
	// CUDA's runtime and the stubs that <<<>>> calls are linked into the program.
	frameworkFunction = lazy.Regexp(`^(_start$|libcudart_static_|__cuda|cuda[A-Z]|hip[A-Z]|__(wrapper__)?device_stub_|(std|cub|thrust|cutlass)::)|::__device_stub__`)
	pythonLibrary     = lazy.Regexp(`/lib(64)?/python3\.\d+t?/`)
	packageFile       = lazy.Regexp(`-packages/`)
)

func ownerOf(f wave.HostFrame) Owner {
	switch {
	case frameworkFile.MatchString(f.File) || frameworkFile.MatchString(f.Object) || frameworkObject.MatchString(f.Object):
		return FrameworkCode
	case isStandardLibrary(f.File) || isStandardLibrary(f.Object) || symbols.IsToolchain("", f.File):
		return FrameworkCode
	case f.Language == wave.Native && (frameworkFunction.MatchString(f.Function) || f.Function == ""):
		return FrameworkCode
	case packageFile.MatchString(f.File) || packageFile.MatchString(f.Object):
		return PackageCode
	}
	return UserCode
}

func isStandardLibrary(file string) bool {
	return pythonLibrary.MatchString(file) && !packageFile.MatchString(file)
}

// HostStack lists frames, innermost first. It is nil if unknown.
type HostStack []HostFrame

// HostStackOf says whose each frame is.
func HostStackOf(frames wave.HostStack) (stack HostStack) {
	for _, f := range frames {
		stack = append(stack, HostFrame{
			Language: f.Language, Place: Place{Text(f.Function), Text(f.File), Line(max(f.Line, 0))},
			Object: Text(f.Object), Offset: wave.Optional[wave.Address]{Value: f.Offset, Known: f.Offset != 0}, Owner: ownerOf(f),
		})
	}
	for i, f := range slices.Backward(stack) {
		switch {
		case f.File == "<string>" && i+1 < len(stack) && stack[i+1].Owner == FrameworkCode && stack[i+1].Language == wave.Python:
			stack[i].Owner = FrameworkCode // It was made by exec.
		case f.File == "<string>" && slices.ContainsFunc(stack[:i], func(inner HostFrame) bool { return inner.Function == "spawn_main" }):
			stack[i].Owner = FrameworkCode
		case f.Owner == UserCode && i > 0 && strings.HasSuffix(string(stack[i-1].File), "/torch/_dynamo/eval_frame.py") && stack[i-1].Function == "_fn":
			stack[i].Owner = PackageCode // torch.compile has rewritten it, and its line is only near the true one.
		}
	}
	return stack
}

// Telling returns the index of the frame that the user would look at first, or -1.
func (s HostStack) Telling() int {
	for _, owner := range []Owner{UserCode, PackageCode} {
		// A line says more than the name of an extension's function.
		for _, needsLine := range []bool{true, false} {
			if i := slices.IndexFunc(s, func(f HostFrame) bool { return f.Owner == owner && (f.Line != 0 || !needsLine) }); i >= 0 {
				return i
			}
		}
	}
	return -1
}

// Where returns the telling frame's place in a few words, or "".
func (s HostStack) Where() string {
	if i := s.Telling(); i >= 0 {
		return cmp.Or(s[i].Position(), s[i].Label())
	}
	return ""
}

// Label returns "model.py:41 in forward", or without a line "main (app+0x1234)".
func (f HostFrame) Label() string {
	name := cmp.Or(string(f.Function), "??")
	switch {
	case f.Line != 0:
		return f.Position() + " in " + name
	case f.Object != "":
		return fmt.Sprintf("%s (%s+%v)", name, path.Base(string(f.Object)), f.Offset)
	}
	return name
}
