"""The standard library against CUB and cuSPARSE, and the last SGEMM example against cuBLAS. It needs nvcc."""

import ctypes
import functools
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from ..harness import Contest, Maker, Run, launch, load, workload

N = 2**28


def sizes(
    name: str, floor: float, full: tuple[str, int], small: int, odd: int, **arguments: object
) -> Callable[[Maker], Maker]:
    """Registers a workload at its full size, at about a hundredth of the work, and at an odd size."""

    def register(make: Maker) -> Maker:
        for label, n, least in ((odd, odd, None), (small, small, None), (*full, floor)):
            workload(name.format(label), floor=least, n=n, **arguments)(make)
        return make

    return register


@functools.cache
def peers(file_name: str) -> ctypes.CDLL:
    source = Path(__file__).with_name(file_name)
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/peers.so"
        flags = ["-O3", "-arch=native", "-shared", "-Xcompiler=-fPIC", "-lcusparse"]
        subprocess.run(["nvcc", source, *flags, "-o", path], check=True)
        return ctypes.CDLL(path)


def peer(name: str, result: Any, *arguments: torch.Tensor | int, source: str = "library_peers.cu") -> Run:
    """Its scratch is allocated once, outside the timing."""
    function, size = getattr(peers(source), name), ctypes.c_size_t()
    stream = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
    operands = [a if isinstance(a, int) else ctypes.c_void_p(a.data_ptr()) for a in arguments]

    def call(scratch: torch.Tensor | None) -> Any:
        address = ctypes.c_void_p(None if scratch is None else scratch.data_ptr())
        if status := function(address, ctypes.byref(size), stream, *operands):
            raise RuntimeError(f"the peer's {name} failed with status {status}")
        return result

    call(None)
    return functools.partial(call, torch.empty(size.value + 1, dtype=torch.uint8, device="cuda"))


def ours(name: str, result: Any, *arrays: torch.Tensor) -> Run:
    return launch(load("bench/workloads/library.scu")[name], result, *arrays)


@sizes("sum, float, {}", 0.98, ("2^28", N), N // 100, N - 12345)
def total(n: int) -> Contest:
    x, y = torch.rand(n, device="cuda"), torch.empty(1, device="cuda")
    return Contest(
        ours=ours("sum", y, x, y),
        peers={"CUB": peer("sum", y, x, y, n)},
        reference=lambda: x.sum(0, keepdim=True, dtype=torch.float64),
        tolerance=1e-5,
        moved_bytes=x.nbytes,
    )


@sizes("inclusive scan, float, {}", 1.0, ("2^28", N), N // 100, N - 12345)
def scan(n: int) -> Contest:
    x, y = torch.randn(n, device="cuda"), torch.empty(n, device="cuda")
    return Contest(
        ours=ours("scan", y, x, y),
        peers={"CUB": peer("scan", y, x, y, n)},
        reference=lambda: x.cumsum(0, dtype=torch.float64),
        tolerance=1e-4,
        moved_bytes=2 * x.nbytes,
    )


@sizes("histogram, {} uniform bytes", 1.0, ("2^30", 4 * N), 4 * N // 100, 4 * N - 12345, least=0)
@sizes("histogram, {} equal bytes", 1.0, ("2^30", 4 * N), 4 * N // 100, 4 * N - 12345, least=255)
def histogram(n: int, least: int) -> Contest:
    x = torch.randint(least, 256, (n,), dtype=torch.uint8, device="cuda")
    counts = torch.empty(256, dtype=torch.int32, device="cuda")
    return Contest(
        ours=ours("histogram", counts, x, counts),
        peers={"CUB": peer("histogram", counts, x, counts, n)},
        reference=lambda: torch.bincount(x, minlength=256),
        moved_bytes=n,
    )


@sizes("filter, half of {} floats", 0.95, ("2^28", N), N // 100, N - 12345)
def filter_half(n: int) -> Contest:
    x, y = torch.randn(n, device="cuda"), torch.empty(n, device="cuda")
    count, kept = torch.empty(1, dtype=torch.int64, device="cuda"), x[x > 0]
    result = y[: len(kept)], count
    return Contest(
        ours=ours("filter", result, x, y, count),
        peers={"CUB": peer("filter", result, x, y, count, n)},
        reference=lambda: (kept, torch.tensor([len(kept)], device="cuda")),
        moved_bytes=x.nbytes + kept.nbytes,
    )


@sizes("sort, uint32, {}", 0.85, ("2^28", N), N // 100, N - 12345)
def sort(n: int) -> Contest:
    x = torch.randint(-(2**31), 2**31, (n,), dtype=torch.int32, device="cuda")
    y = torch.empty_like(x)
    return Contest(
        ours=ours("sort", y, x.view(torch.uint32), y.view(torch.uint32)),
        peers={"CUB": peer("sort", y, x, y, n)},
        reference=lambda: (x ^ -(2**31)).sort().values ^ -(2**31),
        moved_bytes=9 * x.nbytes,
    )


@sizes("transpose, float, {0} x {0}", 0.90, ("16384", 16384), 1638, 16383)
def transpose(n: int) -> Contest:
    a, b = torch.randn(2, n * n + -n * n % 4, device="cuda")[:, : n * n].view(2, n, n)
    transposed = a.T.contiguous()
    return Contest(
        ours=ours("transpose", b, a, b),
        peers={"a plain copy": lambda: b.copy_(transposed)},
        reference=lambda: transposed,
        moved_bytes=2 * a.nbytes,
    )


def sparse_pattern(rows: int, is_banded: bool) -> tuple[torch.Tensor, torch.Tensor]:
    """Each entry's row and column. Power-law rows have Pareto lengths of index 1.2, and uniform columns."""
    generator = torch.Generator("cuda").manual_seed(0)
    uniform = 1 - torch.rand(rows, device="cuda", generator=generator)
    lengths = torch.full_like(uniform, 32) if is_banded else (6 * uniform ** (-1 / 1.2)).clamp(max=rows)
    row = torch.repeat_interleave(lengths.long())
    if is_banded:
        return row, (row - 16).clamp(0, rows - 32) + torch.arange(len(row), device="cuda") % 32
    keys = torch.unique(row * rows + torch.randint(rows, row.shape, device="cuda", generator=generator))
    return keys // rows, keys % rows


@sizes("SpMV, {} banded rows", 1.0, ("2^22", 2**22), 2**22 // 100, 2**22 - 123, is_banded=True)
@sizes("SpMV, {} power-law rows", 1.0, ("2^22", 2**22), 2**22 // 100, 2**22 - 123, is_banded=False)
def spmv(n: int, is_banded: bool) -> Contest:
    row, column = sparse_pattern(n, is_banded)
    starts = torch.searchsorted(row, torch.arange(n + 1, device="cuda")).int()
    values, x, y = (torch.randn(size, device="cuda") for size in (len(row), n, n))
    arrays = starts, column.int(), values, x, y
    return Contest(
        ours=ours("spmv", y, *arrays),
        peers={"cuSPARSE": peer("spmv", y, *arrays, n, len(row))},
        reference=lambda: torch.zeros_like(y).double().index_add(0, row, values.double() * x[column]),
        tolerance=1e-5,
        moved_bytes=sum(array.nbytes for array in arrays),
    )


@workload("SGEMM step 1, 4096^3", n=4096, step="1_naive")
@workload("SGEMM step 2, 4096^3", n=4096, step="2_shared_tiles")
@workload("SGEMM step 3, 4096^3", n=4096, step="3_register_tiles")
@sizes("SGEMM, {}^3", 0.85, ("4096", 4096), 884, 4095, step="4_double_buffered")
def sgemm(n: int, step: str) -> Contest:
    torch.set_float32_matmul_precision("highest")
    a, b, c = (torch.randn(n, n, device="cuda") for _ in range(3))
    return Contest(
        ours=launch(load(f"examples/sgemm/{step}.scu").sgemm, c, a, b, c),
        peers={"cuBLAS": lambda: torch.mm(a, b, out=c)},
        reference=lambda: a.double() @ b.double(),
        tolerance=1e-5,
        flops=2 * n**3,
        tensor_cores=False,
    )
