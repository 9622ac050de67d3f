// Package hardware has the tests and measurements that need an NVIDIA GPU, nvcc, and PyTorch with Triton, CuPy and JAX.
// `make test-nvidia` and `make bench-nvidia` run them. They use the programs as built, so
// `go test -c` gives a file that runs them on a machine without Go.
package hardware
