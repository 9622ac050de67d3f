"""Compiles a few Triton kernels for AMD GPUs, without one. Usage: kernels.py DIR"""

import pathlib
import sys

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget


@triton.jit
def gather_rows(out, table, rows, width, BLOCK: tl.constexpr):
    row = tl.load(rows + tl.program_id(0))
    columns = tl.arange(0, BLOCK)
    values = tl.load(table + row * width + columns, mask=columns < width)  # guilty
    tl.store(out + tl.program_id(0) * width + columns, values, mask=columns < width)


@triton.jit
def softmax(out, scores, width, BLOCK: tl.constexpr):
    at = tl.program_id(0) * width + tl.arange(0, BLOCK)
    inside = tl.arange(0, BLOCK) < width
    row = tl.load(scores + at, mask=inside, other=-float("inf"))
    raised = tl.exp(row - tl.max(row, 0))
    tl.store(out + at, raised / tl.sum(raised, 0), mask=inside)


@triton.jit
def product(c, a, b, depth, BLOCK: tl.constexpr):
    rows = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    columns = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    total = tl.zeros((BLOCK, BLOCK), tl.float32)
    for start in range(0, depth, 32):
        inner = start + tl.arange(0, 32)
        total += tl.dot(tl.load(a + rows[:, None] * depth + inner[None, :]), tl.load(b + inner[:, None] * depth + columns[None, :]))
    tl.store(c + rows[:, None] * depth + columns[None, :], total)


KERNELS = [
    (gather_rows, ["*fp32", "*fp32", "*i32", "i32"], 256),
    (softmax, ["*fp32", "*fp32", "i32"], 1024),
    (product, ["*fp32", "*fp16", "*fp16", "i32"], 64),
]

for kernel, types, block in KERNELS:
    signature = dict(zip(kernel.arg_names, [*types, "constexpr"]))
    for gpu in ["gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1201"]:
        # Tensors under 2 GiB are reached through buffer descriptors, and larger ones through pointers.
        for kind, promise in {"pointers": [], "buffers": [["tt.pointer_range", 32]]}.items():
            hints = {(n,): [["tt.divisibility", 16], *promise] for n, name in enumerate(types) if name[0] == "*"}
            source = triton.compiler.ASTSource(kernel, signature, {"BLOCK": block}, hints)
            built = triton.compile(source, target=GPUTarget("hip", gpu, 64 if gpu.startswith("gfx9") else 32))
            pathlib.Path(sys.argv[1], f"{kernel.__name__}-{kind}-{gpu}.hsaco").write_bytes(built.asm["hsaco"])
