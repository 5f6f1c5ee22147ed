"""Thread code in its plainest form, against the same in CUDA or Triton. It needs nvcc."""

import math
from typing import Any

import torch

from ..harness import Contest, Run, fastest, launch, load, workload
from .library import peer
from .plain_tiles import AGAINST_TRITON
from .tiles import normal


def ours(name: str, result: Any, **arguments: object) -> Run:
    return launch(load("bench/workloads/plain_threads.scu")[name], result, **arguments)


def in_cuda(name: str, result: Any, *arguments: torch.Tensor | int) -> dict[str, Run]:
    return {"nvcc": peer(name, result, *arguments, source="plain_threads_peers.cu")}


@workload("plain sparse product, double, 10^6 rows of 27", floor=0.97, side=100)
def sparse_product(side: int) -> Contest:
    n, near = side**3, torch.tensor([-1, 0, 1], device="cuda")
    steps = torch.cartesian_prod(near * side * side, near * side, near).sum(dim=1)
    col = ((torch.arange(n, device="cuda")[:, None] + steps) % n).flatten().int()
    start = torch.arange(n + 1, dtype=torch.int32, device="cuda") * len(steps)
    val, x, y = (torch.randn(size, dtype=torch.float64, device="cuda") for size in (len(col), n, n))
    arrays = {"start": start, "col": col, "val": val, "x": x, "y": y}
    return Contest(
        ours=ours("sparse_product", y, **arrays),
        peers=in_cuda("sparse_product", y, *arrays.values(), n),
        reference=lambda: (val * x[col]).view(n, -1).sum(dim=1),
        tolerance=1e-12,
        moved_bytes=sum(array.nbytes for array in arrays.values()),
    )


@workload("plain union-find, 2^22 vertices and 2^23 edges", floor=0.95, n=2**22, m=2**23)
def union_find(n: int, m: int) -> Contest:
    ends = torch.randint(n, (2, m), dtype=torch.int32, device="cuda")
    parent, label = torch.empty(2, n, dtype=torch.int32, device="cuda")

    def least_in_component() -> torch.Tensor:
        least, both = torch.arange(n, device="cuda"), ends.long()
        while not torch.equal(
            lower := least.scatter_reduce(0, both.flatten(), least[both.flip(0).flatten()], "amin"), least
        ):
            least = lower[lower]
        return least

    arrays = {"from": ends[0], "to": ends[1], "parent": parent, "label": label}
    return Contest(
        ours=ours("components", label, **arrays),
        peers=in_cuda("components", label, *arrays.values(), n, m),
        reference=least_in_component,
        moved_bytes=ends.nbytes + label.nbytes,
    )


@workload("plain cell-list forces, 2^20 particles, 16 to a cell", floor=0.95, n=2**20, side=40)
def cell_forces(n: int, side: int) -> Contest:
    p = torch.rand(n, 4, device="cuda") * torch.tensor([*[side - 1e-3] * 3, 1], device="cuda")
    cell, order = (p[:, :3].long() * side ** torch.arange(3, device="cuda")).sum(dim=1).sort()
    p, start = p[order], torch.searchsorted(cell, torch.arange(side**3 + 1, device="cuda")).int()
    force, sample = torch.empty_like(p), slice(None, None, n // 256)

    def by_all_pairs() -> torch.Tensor:
        pushes = []
        for point in p[sample, :3].double():
            apart = point - p[:, :3]
            pushes.append((p[:, 3] * (1 - apart.square().sum(dim=1)).clamp(min=0)) @ apart)
        return torch.stack(pushes)

    return Contest(
        ours=ours("cell_forces", force[sample, :3], side=side, start=start, p=p, force=force),
        peers=in_cuda("cell_forces", force[sample, :3], start, p, force, n, side),
        reference=by_all_pairs,
        tolerance=1e-4,
        moved_bytes=2 * p.nbytes,
    )


@workload("plain tree traversal, 2^20 leaves and 2^20 queries", floor=0.95, levels=20, queries=2**20)
def tree_traversal(levels: int, queries: int) -> Contest:
    """The leaves are the squares of a grid, in Morton's order, under a complete tree."""
    side, leaves = 2 ** (levels // 2), torch.arange(2**levels, device="cuda")
    corners = torch.stack(
        [sum((leaves >> 2 * bit + axis & 1) << bit for bit in range(levels // 2)) for axis in (0, 1)], dim=1
    )
    rows = [torch.cat([corners, corners + 1], dim=1).float()]
    while len(rows[0]) > 1:
        pairs = rows[0].view(-1, 2, 4)
        rows.insert(0, torch.cat([pairs[:, :, :2].amin(dim=1), pairs[:, :, 2:].amax(dim=1)], dim=1))
    bounds = torch.cat(rows)
    children = torch.arange(1, 2 * len(bounds) + 1, dtype=torch.int32, device="cuda").view(-1, 2)
    children[len(bounds) // 2 :] = -1
    low = torch.rand(queries, 2, device="cuda") * (side - 8) + 2
    wanted = torch.cat([low, low + 4 * torch.rand_like(low)], dim=1)
    count = torch.empty(queries, dtype=torch.int32, device="cuda")
    arrays = {"bounds": bounds, "children": children, "wanted": wanted, "count": count}
    return Contest(
        ours=ours("count_overlaps", count, **arrays),
        peers=in_cuda("count_overlaps", count, *arrays.values(), queries),
        reference=lambda: (wanted[:, 2:].floor() - wanted[:, :2].ceil() + 2).prod(dim=1),
        moved_bytes=sum(array.nbytes for array in arrays.values()),
    )


def philox(seed: int, counters: torch.Tensor) -> torch.Tensor:
    """Four words for each counter. The products wrap in 64 bits, which keeps both their halves."""
    word, zero = 2**32 - 1, torch.zeros_like(counters)
    a, b, c, d, keys = counters, zero, zero, zero, (seed & word, seed >> 32)
    for _ in range(10):
        first, second = a * 0xD2511F53, c * 0xCD9E8D57
        a, b, c, d = (
            (second >> 32 ^ b ^ keys[0]) & word,
            second & word,
            (first >> 32 ^ d ^ keys[1]) & word,
            first & word,
        )
        keys = keys[0] + 0x9E3779B9 & word, keys[1] + 0xBB67AE85 & word
    return torch.stack([a, b, c, d], dim=1)


@workload("plain dropout, bf16, 2^27", floor=0.95, n=2**27, p=0.125, seed=1234)
def dropout(n: int, p: float, seed: int) -> Contest:
    from .. import triton_plain

    x, y = normal(n), normal(n)
    in_triton = {
        f"Triton, {size} for {warps} warps": launch(
            triton_plain.dropout[(n // size,)], y, x, y, n, p, seed, size, num_warps=warps
        )
        for size, warps in ((1024, 4), (2048, 4), (2048, 8))
    }

    def reference() -> torch.Tensor:
        is_kept = (philox(seed, torch.arange(n // 4, device="cuda")).flatten() >> 8) >= math.ldexp(p, 24)
        return x.double() * is_kept / (1 - p)

    return Contest(
        ours=ours("dropout", y, p=p, seed=seed, x=x, y=y),
        peers={"Triton": fastest(in_triton)},
        reference=reference,
        tolerance=4e-3,
        moved_bytes=2 * x.nbytes,
        **AGAINST_TRITON,
    )


@workload("plain rotary embedding, bf16, 32768 x 32 x 128", floor=0.95, tokens=32768, heads=32, size=128)
def rotary(tokens: int, heads: int, size: int) -> Contest:
    from .. import triton_plain

    x, y, angle = (
        normal(tokens, heads, size),
        normal(tokens, heads, size),
        torch.randn(tokens, size // 2).cuda(),
    )
    cosine, sine, kernel = angle.cos(), angle.sin(), triton_plain.rotary[(tokens,)]
    in_triton = {
        f"Triton, {warps} warps": launch(kernel, y, x, cosine, sine, y, heads, size // 2, num_warps=warps)
        for warps in (2, 4, 8)
    }

    def reference() -> torch.Tensor:
        turned = torch.complex(*x.double().chunk(2, dim=2)) * torch.complex(cosine, sine)[:, None]
        return torch.cat([turned.real, turned.imag], dim=2)

    return Contest(
        ours=ours("rotary", y, x=x, cosine=cosine, sine=sine, y=y),
        peers={"Triton": fastest(in_triton)},
        reference=reference,
        tolerance=4e-3,
        moved_bytes=2 * (x.nbytes + cosine.nbytes),
        **AGAINST_TRITON,
    )
