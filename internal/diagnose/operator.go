package diagnose

import (
	"slices"
	"strings"

	"gpudbg/internal/base/lazy"
)

var (
	operatorFrame = lazy.Regexp(`^at::_ops::(\w+)::call$`)
	backwardFrame = lazy.Regexp(`^torch::autograd::(?:generated::(\w+)::apply|Engine::evaluate_function)$`)
	vendorLibrary = lazy.Regexp(`/lib(cu(blas|dnn|fft|rand|solver|sparse)|[nr]ccl|roc(blas|fft|rand|solver|sparse)|MIOpen|hipblas)[^/]*$`)
	// An overload's name follows its operator's.
	overload = lazy.Regexp(`_([A-Z]\w*|out|src|value|dim\w*|reduce|default)$`)
)

// operatorIn returns the outermost of PyTorch's operators below the first line of Python, which is the one that the line called.
func operatorIn(stack HostStack) (operator Text, backward bool) {
	for _, frame := range stack {
		if m := backwardFrame.FindStringSubmatch(string(frame.Function)); m != nil {
			if m[1] != "" {
				operator = Text(m[1])
			}
			return operator, true
		}
		if m := operatorFrame.FindStringSubmatch(string(frame.Function)); m != nil {
			operator = Text(overload().ReplaceAllString(m[1], ""))
		}
	}
	return operator, false
}

func operatorPhrase(operator Text) string { return "PyTorch's " + string(operator) }

// operatorKernels says what PyTorch uses a kernel for, where no launch was recorded. They are
// the kernels with assertions, and the first mark that is in a kernel's name counts.
var operatorKernels = [][2]string{
	{"vectorized_gather_kernel", "embedding, gather or index_select"},
	{"indexSelect", "embedding or index_select"},
	{"indexFunc", "index_add or index_reduce"},
	{"EmbeddingBag", "embedding_bag"},
	{"embedding_backward", "backward pass of embedding"},
	{"_scatter_gather_elementwise_kernel", "gather or scatter"},
	{"index_put_kernel", "assignment by index"},
	{"indexing_backward_kernel", "index_put or backward pass of indexing"},
	{"index_elementwise_kernel", "indexing"},
	{"nll_loss", "nll_loss or cross_entropy"},
	{"binary_cross_entropy", "binary_cross_entropy"},
	{"_assert_async", "_assert_async, as in multinomial"},
	{"masked_scatter", "masked_scatter"},
}

// kernelAndOperator names the blamed kernel, and what PyTorch ran it for.
func (q *inquiry) kernelAndOperator() string {
	v := q.verdict
	recorded := v.Launch != nil && v.Launch.Operator != "" &&
		!slices.ContainsFunc(v.Launch.Others, func(other LaunchCall) bool { return other.Operator != v.Launch.Operator })
	switch i := slices.IndexFunc(operatorKernels, func(k [2]string) bool { return strings.Contains(string(v.Kernel), k[0]) }); {
	case recorded && strings.Contains(string(v.Kernel), "at::native::"):
		return operatorPhrase(v.Launch.Operator)
	case v.Product != nil && recorded:
		return "the matrix product of " + operatorPhrase(v.Launch.Operator)
	case v.Product != nil:
		return "a BLAS library's matrix product"
	case recorded:
		return kernelPhrase(v.Kernel) + ", for " + operatorPhrase(v.Launch.Operator) + ","
	case i >= 0 && isPyTorch(v.Kernel):
		return kernelPhrase(v.Kernel) + ", for " + operatorPhrase(Text(operatorKernels[i][1])) + ","
	}
	return kernelPhrase(v.Kernel)
}

// isLibraryKernel reports whether the blamed kernel is one that the user cannot build again.
func isLibraryKernel(v *Verdict) bool {
	return isPyTorch(v.Kernel) || v.Product != nil || IsCollective(v.Kernel) || v.Launch != nil && slices.ContainsFunc(v.Launch.Stack, func(f HostFrame) bool { return vendorLibrary.MatchString(string(f.Object)) })
}

// isPyTorch recognises the kernels of PyTorch and of its compiler. It only chooses words.
func isPyTorch(kernel Text) bool {
	return slices.ContainsFunc([]string{"at::native::", "at::cuda::", "c10::", "triton_poi_", "triton_red_", "triton_per_"},
		func(mark string) bool { return strings.Contains(string(kernel), mark) })
}
