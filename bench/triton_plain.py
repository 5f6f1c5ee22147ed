"""The kernels of plain_tiles.scu, and two of plain_threads.scu, in Triton. Their workloads tune the sizes."""

import triton.language as tl

from .triton_peers import jit


@jit
def dropout(
    x: tl.tensor, y: tl.tensor, n: tl.tensor, p: tl.tensor, seed: tl.tensor, size: tl.constexpr
) -> None:
    a, b, c, d = tl.randint4x(seed, tl.program_id(0) * (size // 4) + tl.arange(0, size // 4))
    words = tl.interleave(tl.interleave(a, c), tl.interleave(b, d)).to(tl.uint32, bitcast=True)
    places = tl.program_id(0) * size + tl.arange(0, size)
    scaled = tl.load(x + places, places < n).to(tl.float32) * (1 / (1 - p))
    tl.store(y + places, tl.where((words >> 8).to(tl.float32) * (1 / 16777216) >= p, scaled, 0), places < n)


@jit
def rotary(
    x: tl.tensor, cosine: tl.tensor, sine: tl.tensor, y: tl.tensor, heads: tl.constexpr, pairs: tl.constexpr
) -> None:
    token, d = tl.program_id(0), tl.arange(0, pairs)[None, :]
    places = (token * heads + tl.arange(0, heads)[:, None]) * (2 * pairs) + d
    a, b = tl.load(x + places).to(tl.float32), tl.load(x + places + pairs).to(tl.float32)
    c, s = tl.load(cosine + token * pairs + d), tl.load(sine + token * pairs + d)
    tl.store(y + places, a * c - b * s)
    tl.store(y + places + pairs, b * c + a * s)


@jit
def paged_attention(
    q: tl.tensor,
    k: tl.tensor,
    v: tl.tensor,
    table: tl.tensor,
    lengths: tl.tensor,
    out: tl.tensor,
    heads: tl.tensor,
    most: tl.tensor,
    scale: tl.tensor,
    keys: tl.constexpr,
) -> None:
    head, sequence = tl.program_id(0), tl.program_id(1)
    length, rows, columns = tl.load(lengths + sequence), tl.arange(0, 16)[:, None], tl.arange(0, 128)[None, :]
    own = ((sequence * heads + head) * 4 + rows) * 128 + columns
    queries, sums = tl.load(q + own, rows < 4, 0), tl.zeros((16, 128), tl.float32)
    top, total = tl.full((16,), -float("inf"), tl.float32), tl.zeros((16,), tl.float32)
    for first in range(0, length, keys):
        token = first + tl.arange(0, keys)
        page = tl.load(table + sequence * most + token // 16, token < length, 0)
        places = ((page * 16 + token % 16) * heads + head)[:, None] * 128 + columns
        scores = tl.dot(queries, tl.trans(tl.load(k + places))) * scale
        scores = tl.where(token[None, :] < length, scores, -float("inf"))
        higher = tl.maximum(top, tl.max(scores, 1))
        weights, worth = tl.exp(scores - higher[:, None]), tl.exp(top - higher)
        total = total * worth + tl.sum(weights, 1)
        sums = tl.dot(weights.to(tl.bfloat16), tl.load(v + places), sums * worth[:, None])
        top = higher
    tl.store(out + own, sums / total[:, None], rows < 4)


@jit
def experts(
    x: tl.tensor,
    w: tl.tensor,
    order: tl.tensor,
    expert_of: tl.tensor,
    gates: tl.tensor,
    y: tl.tensor,
    n: tl.tensor,
    k: tl.tensor,
    height: tl.constexpr,
    width: tl.constexpr,
) -> None:
    choices = tl.load(order + tl.program_id(1) * height + tl.arange(0, height))[:, None]
    columns, depth = (tl.program_id(0) * width + tl.arange(0, width))[None, :], tl.arange(0, 64)
    a = x + (choices >> 1) * k + depth[None, :]
    b = w + (tl.load(expert_of + tl.program_id(1)) * n + columns) * k + depth[:, None]
    sums = tl.zeros((height, width), tl.float32)
    for p in range(0, k, 64):
        sums = tl.dot(tl.load(a + p, choices >= 0, 0), tl.load(b + p), sums)
    tl.store(y + choices * n + columns, sums * tl.load(gates + choices, choices >= 0, 0), choices >= 0)


@jit
def convolution(
    x: tl.tensor,
    w: tl.tensor,
    y: tl.tensor,
    pixels: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    inputs: tl.tensor,
    outputs: tl.tensor,
    m: tl.constexpr,
    n: tl.constexpr,
) -> None:
    pixel = (tl.program_id(0) * m + tl.arange(0, m))[:, None]
    columns, depth, steps = (tl.program_id(1) * n + tl.arange(0, n))[None, :], tl.arange(0, 64), inputs // 64
    row, place, sums = pixel // width % height, pixel % width, tl.zeros((m, n), tl.float32)
    for step in range(9 * steps):
        tap, channel = step // steps, step % steps * 64 + depth
        down, across = tap // 3 - 1, tap % 3 - 1
        inside = (row + down >= 0) & (row + down < height) & (place + across >= 0) & (place + across < width)
        patch = tl.load(
            x + (pixel + down * width + across) * inputs + channel[None, :], inside & (pixel < pixels), 0
        )
        sums = tl.dot(patch, tl.load(w + (tap * inputs + channel[:, None]) * outputs + columns), sums)
    tl.store(y + pixel * outputs + columns, sums, pixel < pixels)


@jit
def ragged_attention(
    starts: tl.tensor,
    q: tl.tensor,
    k: tl.tensor,
    v: tl.tensor,
    out: tl.tensor,
    heads: tl.tensor,
    scale: tl.tensor,
    m: tl.constexpr,
    n: tl.constexpr,
) -> None:
    row, start = tl.program_id(0) * m, tl.load(starts + tl.program_id(2))
    length = tl.load(starts + tl.program_id(2) + 1) - start
    if row >= length:
        return
    rows = (row + tl.arange(0, m))[:, None]
    first = (start * heads + tl.program_id(1)) * 128 + tl.arange(0, 128)[None, :]
    queries, sums = tl.load(q + first + rows * heads * 128, rows < length, 0), tl.zeros((m, 128), tl.float32)
    top, total = tl.full((m,), -float("inf"), tl.float32), tl.zeros((m,), tl.float32)
    for key in range(0, tl.minimum(row + m, length), n):
        token = key + tl.arange(0, n)
        places, inside = first + token[:, None] * heads * 128, token[:, None] < length
        scores = tl.dot(queries, tl.trans(tl.load(k + places, inside, 0))) * scale
        scores = tl.where(token[None, :] <= rows, scores, -float("inf"))
        higher = tl.maximum(top, tl.max(scores, 1))
        weights, worth = tl.exp2(scores - higher[:, None]), tl.exp2(top - higher)
        total = total * worth + tl.sum(weights, 1)
        sums = tl.dot(weights.to(tl.bfloat16), tl.load(v + places, inside, 0), sums * worth[:, None])
        top = higher
    tl.store(out + first + rows * heads * 128, sums / total[:, None], rows < length)


@jit
def to_slots(
    x: tl.tensor, slot_of: tl.tensor, cache: tl.tensor, width: tl.tensor, size: tl.constexpr
) -> None:
    columns = tl.program_id(1) * size + tl.arange(0, size)
    row = tl.load(x + tl.program_id(0) * width + columns, columns < width)
    tl.store(cache + tl.load(slot_of + tl.program_id(0)) * width + columns, row, columns < width)


@jit
def permute_tokens(
    x: tl.tensor,
    to: tl.tensor,
    y: tl.tensor,
    tokens: tl.tensor,
    width: tl.tensor,
    height: tl.constexpr,
    size: tl.constexpr,
) -> None:
    own = (tl.program_id(0) * height + tl.arange(0, height))[:, None]
    rows = tl.load(to + own, own < tokens, 0)
    for column in range(0, width, size):
        columns = (column + tl.arange(0, size))[None, :]
        inside = (own < tokens) & (columns < width)
        tl.store(y + rows * width + columns, tl.load(x + own * width + columns, inside), inside)


@jit
def embedding_gradient(
    grad: tl.tensor, ids: tl.tensor, table: tl.tensor, width: tl.tensor, size: tl.constexpr
) -> None:
    columns = tl.program_id(1) * size + tl.arange(0, size)
    row = tl.load(grad + tl.program_id(0) * width + columns, columns < width).to(tl.float32)
    tl.atomic_add(
        table + tl.load(ids + tl.program_id(0)) * width + columns, row, columns < width, sem="relaxed"
    )
