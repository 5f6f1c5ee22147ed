"""Times tile kernels from source to their first launch, proofs and assembly included, beside Triton's matmul."""

import os
import statistics
import time
from collections.abc import Callable

import safecuda
import torch
import triton

from . import triton_peers
from .harness import ROOT
from .workloads.tiles import normal

RUNS = 3


def median_seconds(step: Callable[[], object]) -> float:
    """The first run, which loads the compiler, is left out."""
    times = []
    for _ in range(RUNS + 1):
        start = time.perf_counter()
        step()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


def first_launch(file: str, name: str, arch: str | None, *arrays: torch.Tensor) -> Callable[[], object]:
    path = ROOT / "bench/workloads" / file
    return lambda: safecuda.load(path, arch=arch, cache=False, deny_unsafe=True)[name](*arrays)


def main() -> None:
    os.environ.update(CUDA_CACHE_DISABLE="1", TRITON_ALWAYS_COMPILE="1")
    n = 4096
    a, b, c = (normal(n, n) for _ in range(3))
    heads = [normal(1, 1, 128, 128) for _ in range(4)]

    def in_triton() -> None:
        kernel = triton.jit(triton_peers.matmul.fn)
        kernel.warmup(a, b, c, n, n, n, 128, 256, 64, 8, grid=(1,), num_warps=8, num_stages=4)

    peer = median_seconds(in_triton)
    print(f"{'Triton, matmul':32} {peer:5.2f} s")
    matmul = "matmul<128, 256, 64, 256>"
    for (label, limit), step in {
        ("tile matmul, sm_80", 1): first_launch("tiles.scu", matmul, "sm_80", a, b, c),
        ("tile matmul", 1): first_launch("tiles.scu", matmul, None, a, b, c),
        ("std::gemm", 3): first_launch("pipelines.scu", "gemm<bfloat16>", None, a, b, c),
        ("std::attention", 3): first_launch("pipelines.scu", "attention<128, true>", None, *heads),
    }.items():
        seconds = median_seconds(step)
        print(f"{label:32} {seconds:5.2f} s, {seconds / peer:.2f} of Triton's, where the limit is {limit}")


if __name__ == "__main__":
    main()
