"""Calls the stand-in as CUDA's or HIP's users do. The arguments are a vendor, and the symbol, shape and arguments of a kernel."""
import ctypes as C
import sys

vendor, symbol, blocks, threads, *values = sys.argv[1:]
words = [int(value) for value in values]
driver, kernel, stream, Word = C.CDLL("libdriver.so"), C.create_string_buffer(symbol.encode()), C.c_uint64(77), C.c_uint64
sys.stdin.read()


def call(cuda, hip, *arguments):
    name, function = {"cuda": cuda, "hip": hip}[vendor].encode(), C.c_void_p()
    assert not (driver.cuGetProcAddress_v2 if vendor == "cuda" else driver.hipGetProcAddress)(name, C.byref(function))
    assert not C.CFUNCTYPE(C.c_int)(function.value)(*arguments)


def launch(blocks=int(blocks), first=words[0], kernel=kernel):
    each = (C.POINTER(Word) * 3)(*(C.pointer(Word(word)) for word in [first, *words[1:3]]))
    call("cuLaunchKernel", "hipModuleLaunchKernel", kernel, blocks, 1, 1, int(threads), 1, 1, 0, stream, each, None)


def allocate(address, size):
    call("cuMemAlloc_v2", "hipMalloc", C.byref(Word(address)), Word(size))


def free(address):
    call("cuMemFree_v2", "hipFree", Word(address))


def block(address, size):
    """As PyTorch's caching allocator reports one. A negative size frees it."""
    driver._ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE(Word(address), C.c_int64(size), Word(0), Word(0), 1)


def wait():
    call("cuCtxSynchronize", "hipDeviceSynchronize")


def capture(work):
    call("cuStreamBeginCapture_v2", "hipStreamBeginCapture", stream)
    work()
    call("cuStreamEndCapture", "hipStreamEndCapture", stream, C.byref(Word(5)))
    call("cuGraphInstantiateWithFlags", "hipGraphInstantiateWithFlags", C.byref(Word(6)), Word(5))


def replay():
    call("cuGraphLaunch", "hipGraphLaunch", Word(6), stream)
