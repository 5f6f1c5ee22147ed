"""Plain tile kernels that gather, scatter and unpack. Ours and Triton's each take the best of a few shapes."""

import itertools
import math
from collections.abc import Callable, Iterable
from typing import Any

import torch

from ..harness import Contest, Run, fastest, launch, load, workload
from .tiles import normal

AGAINST_TRITON: dict[str, Any] = {"mean": "plain kernels against Triton", "mean_floor": 1.05}
Choice = tuple[int, ...]


def tuned(name: str, make: Callable[..., Run], choices: Iterable[Choice]) -> Run:
    return fastest({f"{name}{choice}": make(*choice) for choice in choices})


def ours(name: str, choices: Iterable[Choice], result: Any, **arguments: object) -> Run:
    kernel = load("bench/workloads/plain_tiles.scu")[name]
    return tuned(name, lambda *choice: launch(kernel[choice], result, **arguments), choices)


def in_triton(
    name: str, result: Any, call: Callable[..., tuple[Any, ...]], choices: Iterable[Choice]
) -> dict[str, Run]:
    """A choice ends in the warps and the stages. From the rest, `call` gives the grid and the arguments."""
    from .. import triton_plain

    def make(*choice: int) -> Run:
        *sizes, warps, stages = choice
        grid, *arguments = call(*sizes)
        return launch(
            getattr(triton_plain, name)[grid], result, *arguments, num_warps=warps, num_stages=stages
        )

    return {"Triton": tuned("Triton", make, choices)}


def integers(values: Any) -> torch.Tensor:
    return torch.as_tensor(values).to("cuda", torch.int32).contiguous()


def attend(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, is_causal: bool) -> torch.Tensor:
    """In float64. The keys and values are (tokens, heads, size), and the queries and the result heads first."""
    scores = q.double() @ k.double().permute(1, 2, 0) / math.sqrt(q.shape[-1])
    if is_causal:
        scores += torch.full(scores.shape[1:], -math.inf, device="cuda").triu(1)
    return scores.softmax(dim=2) @ v.double().transpose(0, 1)


@workload("plain paged attention, bf16, 32 sequences of 2,048 to 4,096", floor=1.0, sequences=32, heads=8)
def paged_attention(sequences: int, heads: int) -> Contest:
    most, scale = 4096 // 16, 128**-0.5
    lengths = integers(torch.linspace(2048, 4096, sequences)[torch.randperm(sequences)])
    table = integers(torch.randperm(sequences * most).view(sequences, most))
    q, out = normal(2, sequences, heads, 4, 128)
    k, v = normal(2, sequences * most, 16, heads, 128)
    arrays = {"q": q, "k": k, "v": v, "table": table, "lengths": lengths, "out": out}

    def of_sequence(s: int) -> torch.Tensor:
        keys, values = (cache[table[s]].flatten(0, 1)[: lengths[s]] for cache in (k, v))
        return attend(q[s], keys, values, is_causal=False)

    return Contest(
        ours=ours("paged_attention", [(64, 128), (128, 128), (128, 256)], out, scale=scale, **arrays),
        peers=in_triton(
            "paged_attention",
            out,
            lambda keys: ((heads, sequences), *arrays.values(), heads, most, scale, keys),
            [(64, 4, 3), (64, 4, 5), (128, 4, 3), (128, 8, 3), (128, 4, 5)],
        ),
        reference=lambda: torch.stack([of_sequence(s) for s in range(sequences)]),
        tolerance=6e-3,
        moved_bytes=2 * int(lengths.sum()) * k[0, 0].nbytes,
        **AGAINST_TRITON,
    )


@workload(
    "plain experts, bf16, 8192 tokens to 2 of 8, 4096^2", floor=1.0, tokens=8192, count=8, n=4096, k=4096
)
def experts(tokens: int, count: int, n: int, k: int) -> Contest:
    x, w, y, gates = (
        normal(tokens, k),
        normal(count, n, k),
        normal(2 * tokens, n),
        torch.rand(2 * tokens).cuda(),
    )
    chosen = torch.rand(tokens, count).topk(2).indices.flatten()
    lists = [(chosen == expert).nonzero().flatten() for expert in range(count)]
    padded = [torch.nn.functional.pad(each, (0, -len(each) % 128), value=-1).view(-1, 128) for each in lists]
    order, expert_of = (
        integers(torch.cat(padded)),
        integers([e for e, rows in enumerate(padded) for _ in rows]),
    )
    arrays = {"x": x, "w": w, "order": order, "expert_of": expert_of, "gates": gates, "y": y}

    def reference() -> torch.Tensor:
        wanted = torch.empty_like(y, dtype=torch.float64)
        for weights, rows in zip(w, lists, strict=True):
            wanted[rows] = x[rows // 2].double() @ weights.double().T * gates[rows, None]
        return wanted

    return Contest(
        ours=ours("experts", [(128, 256, 256), (128, 128, 128), (128, 128, 256)], y, **arrays),
        peers=in_triton(
            "experts",
            y,
            lambda width: ((n // width, len(order)), *arrays.values(), n, k, 128, width),
            [(256, 8, 3), (256, 8, 4), (128, 4, 3), (128, 8, 3)],
        ),
        reference=reference,
        tolerance=4e-3,
        flops=4 * tokens * n * k,
        **AGAINST_TRITON,
    )


@workload("plain 3 x 3 convolution, bf16, 64 x 56 x 56 x 256", floor=1.0, images=64, side=56, channels=256)
def convolution(images: int, side: int, channels: int) -> Contest:
    x, w, pixels = normal(images, side, side, channels), normal(9, channels, channels), images * side * side
    y = normal(pixels, channels)

    def reference() -> torch.Tensor:
        framed = torch.nn.functional.pad(x.double(), (0, 0, 1, 1, 1, 1))
        moved = (framed[:, tap // 3 :, tap % 3 :][:, :side, :side] @ w[tap].double() for tap in range(9))
        return sum(moved, torch.zeros_like(x)).view_as(y)

    return Contest(
        ours=ours("convolution", [(128, 256, 256), (128, 128, 128), (256, 128, 256)], y, x=x, w=w, y=y),
        peers=in_triton(
            "convolution",
            y,
            lambda m, n: (
                (pixels // m, channels // n),
                x,
                w,
                y,
                pixels,
                side,
                side,
                channels,
                channels,
                m,
                n,
            ),
            [(128, 256, 8, 3), (128, 256, 8, 4), (128, 128, 4, 3), (256, 128, 8, 3)],
        ),
        reference=reference,
        tolerance=4e-3,
        flops=2 * pixels * 9 * channels**2,
        **AGAINST_TRITON,
    )


@workload(
    "plain ragged causal attention, bf16, 16 sequences of 512 to 4,096", floor=1.2, sequences=16, heads=16
)
def ragged_attention(sequences: int, heads: int) -> Contest:
    lengths = torch.linspace(512, 4096, sequences)[torch.randperm(sequences)].int().tolist()
    starts, scale = [0, *itertools.accumulate(lengths)], 128**-0.5 / math.log(2)
    q, k, v, out = normal(4, starts[-1], heads, 128)
    arrays = {"starts": integers(starts), "q": q, "k": k, "v": v, "out": out}

    def of_sequence(first: int, end: int) -> torch.Tensor:
        return attend(q[first:end].transpose(0, 1), k[first:end], v[first:end], is_causal=True).transpose(
            0, 1
        )

    return Contest(
        ours=ours(
            "ragged_attention",
            [(64, 64, 128), (128, 128, 256), (192, 96, 384)],
            out,
            longest=4096,
            scale=scale,
            **arrays,
        ),
        peers=in_triton(
            "ragged_attention",
            out,
            lambda m, n: ((4096 // m, heads, sequences), *arrays.values(), heads, scale, m, n),
            [(64, 64, 4, 3), (128, 64, 8, 3), (128, 128, 8, 2), (128, 128, 8, 3)],
        ),
        reference=lambda: torch.cat(list(itertools.starmap(of_sequence, itertools.pairwise(starts)))),
        tolerance=6e-3,
        flops=2 * sum(length**2 for length in lengths) * heads * 128,
        **AGAINST_TRITON,
    )


@workload("plain rows to cache slots, bf16, 131072 x 1024", floor=0.98, tokens=131072, width=1024)
def to_slots(tokens: int, width: int) -> Contest:
    x, cache = normal(2, tokens, width)
    slot_of = integers(torch.randperm(tokens))
    return Contest(
        ours=ours("to_slots", [(1024, 64), (1024, 128)], cache, x=x, slot_of=slot_of, cache=cache),
        peers=in_triton(
            "to_slots",
            cache,
            lambda size: ((tokens, width // size), x, slot_of, cache, width, size),
            [(1024, 2, 1), (1024, 4, 1)],
        ),
        reference=lambda: x[slot_of.argsort()],
        moved_bytes=2 * x.nbytes,
        **AGAINST_TRITON,
    )


@workload("plain permuted tokens, bf16, 32768 x 4096", floor=0.98, tokens=32768, width=4096)
def permute_tokens(tokens: int, width: int) -> Contest:
    x, y = normal(2, tokens, width)
    to, shapes = integers(torch.randperm(tokens)), [(4, 512), (2, 2048), (8, 256)]
    return Contest(
        ours=ours("permute_tokens", [(*shape, 128) for shape in shapes], y, x=x, to=to, y=y),
        peers=in_triton(
            "permute_tokens",
            y,
            lambda rows, size: ((tokens // rows,), x, to, y, tokens, width, rows, size),
            [(*shape, 4, 3) for shape in shapes],
        ),
        reference=lambda: x[to.argsort()],
        moved_bytes=2 * x.nbytes,
        **AGAINST_TRITON,
    )


@workload(
    "plain embedding gradient, 32768 x 2048 into 32,000 rows",
    floor=0.98,
    tokens=32768,
    words=32000,
    width=2048,
)
def embedding_gradient(tokens: int, words: int, width: int) -> Contest:
    grad, table = normal(tokens, width), torch.zeros(words, width, device="cuda")
    ids = integers(torch.randint(words, (tokens,)))
    return Contest(
        ours=ours(
            "embedding_gradient",
            [(512, 128), (1024, 128), (2048, 256)],
            table,
            grad=grad,
            ids=ids,
            table=table,
        ),
        peers=in_triton(
            "embedding_gradient",
            table,
            lambda size: ((tokens, width // size), grad, ids, table, width, size),
            [(512, 4, 1), (1024, 4, 1), (2048, 8, 1)],
        ),
        reference=lambda: table.double().index_add(0, ids, grad.double()),
        reset=table.zero_,
        tolerance=1e-6,
        moved_bytes=5 * grad.nbytes,
        **AGAINST_TRITON,
    )


@workload("plain 4-bit weights, 16 x 28672 x 8192", floor=1.5, n=28672, k=8192)
def four_bit_product(n: int, k: int) -> Contest:
    """Even packed, the weights are twice the size of the cache."""
    x, scales, y = normal(16, k), normal(n, k // 128), normal(16, n)
    w = torch.randint(256, (n, k // 128, 64), dtype=torch.uint8, device="cuda")
    unpacked = ((torch.cat([w & 15, w >> 4], dim=2).bfloat16() - 8) * scales[:, :, None]).view(n, k)
    return Contest(
        ours=ours(
            "four_bit_product",
            [(32, 128), (64, 128), (128, 128), (64, 256)],
            y,
            x=x,
            w=w.view(n, -1),
            scales=scales,
            y=y,
        ),
        peers={"cuBLAS on bf16": lambda: torch.mm(x, unpacked.T, out=y)},
        reference=lambda: x.double() @ unpacked.double().T,
        tolerance=4e-3,
        moved_bytes=w.nbytes + scales.nbytes,
    )
