"""Plain tile kernels against PyTorch, cuBLAS and Triton. Ours and Triton's each take the best of a few shapes."""

import functools
from collections.abc import Callable
from typing import Any

import torch

from ..harness import Contest, Run, fastest, launch, load, workload

ROWS = 32768
WARPS = (1, 2, 4, 8)


def ours(
    name: str, choices: list[tuple[int, ...]], result: Any, *arrays: torch.Tensor, arch: str | None = None
) -> Run:
    kernel = load("bench/workloads/tiles.scu", arch)[name]
    return fastest({f"{name}{choice}": launch(kernel[choice], result, *arrays) for choice in choices})


def triton_by_rows(name: str, result: torch.Tensor, *arguments: object) -> dict[str, Run]:
    """A peer for each cache hint."""
    from .. import triton_peers

    kernel = getattr(triton_peers, name)[(len(result),)]
    return {
        peer: fastest(
            {f"{peer}, {w} warps": launch(kernel, result, *arguments, policy, num_warps=w) for w in WARPS}
        )
        for peer, policy in (("Triton", ""), ("Triton, evict first", "evict_first"))
    }


def normal(*shape: int) -> torch.Tensor:
    return torch.randn(*shape, device="cuda", dtype=torch.bfloat16)


@workload("tile add, float, 2^28", floor=0.99, n=2**28)
def add(n: int) -> Contest:
    a, b, out = (torch.randn(n, device="cuda") for _ in range(3))
    return Contest(
        ours=ours("add", [(512, 128), (1024, 128), (1024, 256), (2048, 512)], out, a, b, out),
        peers={"torch.add": lambda: torch.add(a, b, out=out)},
        reference=lambda: a + b,
        moved_bytes=3 * a.nbytes,
    )


@workload("softmax, bf16, 32768 x 4096", floor=1.0, n=4096, choices=[(4096, t) for t in (32, 64, 128, 256)])
@workload("softmax, bf16, 32768 x 5000", floor=1.0, n=5000, choices=[(5120, t) for t in (64, 128, 160, 320)])
def softmax(n: int, choices: list[tuple[int, ...]]) -> Contest:
    x, y = normal(ROWS, n), normal(ROWS, n)
    in_triton = (
        triton_by_rows("softmax", y, x, y, n, n)
        if n == 4096
        else triton_by_rows("softmax_in_two", y, x, y, n, 4096, 1024)
    )
    return Contest(
        ours=ours("softmax", choices, y, x, y),
        peers={**in_triton, "PyTorch": lambda: torch.softmax(x, 1, out=y)},
        reference=lambda: torch.softmax(x.float(), 1),
        tolerance=4e-3,
        moved_bytes=2 * x.nbytes,
    )


@workload("layer norm, bf16, 32768 x 4096", floor=1.0, name="layer_norm", vectors=2, n=4096)
@workload("RMS norm, bf16, 32768 x 4096", floor=1.0, name="rms_norm", vectors=1, n=4096)
def norm(name: str, vectors: int, n: int) -> Contest:
    x, y, terms = normal(ROWS, n), normal(ROWS, n), [normal(n) for _ in range(vectors)]
    in_torch: Callable[..., torch.Tensor] = functools.partial(getattr(torch.nn.functional, name), eps=1e-5)
    return Contest(
        ours=ours(name, [(n, 32 * warps) for warps in WARPS], y, x, *terms, y),
        peers={
            **triton_by_rows(name, y, x, *terms, y, n, n),
            "PyTorch": lambda: in_torch(x, (n,), *terms),
        },
        reference=lambda: in_torch(x.float(), (n,), *(term.float() for term in terms)),
        tolerance=4e-3,
        moved_bytes=2 * x.nbytes,
    )


def triton_matmul(a: torch.Tensor, b: torch.Tensor, c: torch.Tensor) -> Run:
    from triton.tools.tensor_descriptor import TensorDescriptor

    from .. import triton_peers

    (m, k), n, depth = a.shape, b.shape[1], 64
    runs: dict[str, Run] = {}
    for height, width, warps, stages in (
        (128, 256, 8, 3),
        (128, 256, 8, 4),
        (256, 128, 8, 3),
        (128, 128, 4, 3),
    ):
        label, options = f"{height} x {width}, {stages} stages", {"num_warps": warps, "num_stages": stages}
        kernel = triton_peers.matmul[(m // height * (n // width),)]
        runs[f"Triton, {label}"] = launch(kernel, c, a, b, c, m, n, k, height, width, depth, 8, **options)
        boxes = ((a, [height, depth]), (b, [depth, width]), (c, [height, width]))
        operands = [TensorDescriptor.from_tensor(*box) for box in boxes]
        kernel = triton_peers.matmul_by_tma[(n // width, m // height)]
        runs[f"Triton by TMA, {label}"] = launch(kernel, c, *operands, k, height, width, depth, **options)
    return fastest(runs)


SHAPES: list[tuple[int, ...]] = [(128, 256, 64, 256), (256, 128, 64, 256), (128, 128, 64, 128)]


@workload("tile matmul through mma.sync, bf16, 4096^3", floor=0.55, n=4096, arch="sm_80")
@workload("tile matmul, bf16, 4096^3", floor=0.97, n=4096, arch=None)
def matmul(n: int, arch: str | None) -> Contest:
    a, b, c = normal(n, n), normal(n, n), normal(n, n)
    choices = [*SHAPES, (128, 256, 32, 256), (128, 128, 32, 128)] if arch else SHAPES
    return Contest(
        ours=ours("matmul", choices, c, a, b, c, arch=arch),
        peers={"cuBLAS": lambda: torch.mm(a, b, out=c)} if arch else {"Triton": triton_matmul(a, b, c)},
        reference=lambda: a.float() @ b.float(),
        tolerance=4e-3,
        flops=2 * n**3,
    )
