"""The tile workloads in Triton. Their sizes, warps and stages are what tiles.py tunes."""

from collections.abc import Callable
from typing import Any

import triton
import triton.language as tl

jit: Callable[[Callable[..., None]], Any] = triton.jit


@jit
def softmax(x: tl.tensor, y: tl.tensor, n: tl.tensor, width: tl.constexpr, policy: tl.constexpr) -> None:
    columns = tl.arange(0, width)
    places, inside = tl.program_id(0) * n + columns, columns < n
    t = tl.load(x + places, inside, -float("inf"), eviction_policy=policy).to(tl.float32)
    e = tl.exp(t - tl.max(t, 0))
    tl.store(y + places, e * (1 / tl.sum(e, 0)), inside, eviction_policy=policy)


@jit
def softmax_in_two(
    x: tl.tensor, y: tl.tensor, n: tl.constexpr, width: tl.constexpr, rest: tl.constexpr, policy: tl.constexpr
) -> None:
    """For a row a little wider than a power of two. A constant n shows Triton that rows are aligned."""
    first = tl.program_id(0) * n + tl.arange(0, width)
    second, inside = tl.program_id(0) * n + width + tl.arange(0, rest), tl.arange(0, rest) < n - width
    t, u = (
        tl.load(x + first, eviction_policy=policy).to(tl.float32),
        tl.load(x + second, inside, -float("inf"), eviction_policy=policy).to(tl.float32),
    )
    top = tl.maximum(tl.max(t, 0), tl.max(u, 0))
    e, f = tl.exp(t - top), tl.exp(u - top)
    factor = 1 / (tl.sum(e, 0) + tl.sum(f, 0))
    tl.store(y + first, e * factor, eviction_policy=policy)
    tl.store(y + second, f * factor, inside, eviction_policy=policy)


@jit
def layer_norm(
    x: tl.tensor,
    weight: tl.tensor,
    bias: tl.tensor,
    y: tl.tensor,
    n: tl.tensor,
    width: tl.constexpr,
    policy: tl.constexpr,
) -> None:
    columns = tl.arange(0, width)
    places, inside = tl.program_id(0) * n + columns, columns < n
    t = tl.load(x + places, inside, 0, eviction_policy=policy).to(tl.float32)
    d = tl.where(inside, t - tl.sum(t, 0) / n, 0)
    normal = d * tl.rsqrt(tl.sum(d * d, 0) / n + 1e-5)
    tl.store(
        y + places,
        normal * tl.load(weight + columns, inside) + tl.load(bias + columns, inside),
        inside,
        eviction_policy=policy,
    )


@jit
def rms_norm(
    x: tl.tensor, weight: tl.tensor, y: tl.tensor, n: tl.tensor, width: tl.constexpr, policy: tl.constexpr
) -> None:
    columns = tl.arange(0, width)
    places, inside = tl.program_id(0) * n + columns, columns < n
    t = tl.load(x + places, inside, 0, eviction_policy=policy).to(tl.float32)
    tl.store(
        y + places,
        t * tl.rsqrt(tl.sum(t * t, 0) / n + 1e-5) * tl.load(weight + columns, inside),
        inside,
        eviction_policy=policy,
    )


@jit
def matmul(
    a: tl.tensor,
    b: tl.tensor,
    c: tl.tensor,
    m: tl.tensor,
    n: tl.tensor,
    k: tl.tensor,
    height: tl.constexpr,
    width: tl.constexpr,
    depth: tl.constexpr,
    band: tl.constexpr,
) -> None:
    """Blocks go down a band of rows, and then across."""
    across = band * tl.cdiv(n, width)
    top = tl.program_id(0) // across * band
    tall = tl.minimum(band, tl.cdiv(m, height) - top)
    rows = (top + tl.program_id(0) % across % tall) * height + tl.arange(0, height)[:, None]
    columns = tl.program_id(0) % across // tall * width + tl.arange(0, width)[None, :]
    steps = tl.arange(0, depth)
    left, right = a + rows % m * k + steps[None, :], b + steps[:, None] * n + columns % n
    sums = tl.zeros((height, width), tl.float32)
    for p in range(0, tl.cdiv(k, depth)):
        inside = steps < k - p * depth
        sums = tl.dot(tl.load(left, inside[None, :], 0), tl.load(right, inside[:, None], 0), sums)
        left += depth
        right += depth * n
    tl.store(c + rows * n + columns, sums, (rows < m) & (columns < n))


@jit
def matmul_by_tma(
    a: tl.tensor,
    b: tl.tensor,
    c: tl.tensor,
    k: tl.tensor,
    height: tl.constexpr,
    width: tl.constexpr,
    depth: tl.constexpr,
) -> None:
    """The operands are tensor descriptors."""
    row, column = tl.program_id(1) * height, tl.program_id(0) * width
    sums = tl.zeros((height, width), tl.float32)
    for p in range(0, k, depth):
        sums = tl.dot(a.load([row, p]), b.load([p, column]), sums)
    c.store([row, column], sums.to(tl.bfloat16))
