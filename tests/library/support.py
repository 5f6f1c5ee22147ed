"""Operators with their plain references, and a way to run library code on either device."""

import itertools
import os
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import safecuda

ON_GPU = os.environ.get("SAFECUDA_TEST_DEVICE") == "cuda"
# Set it to explore other sizes and values than the usual ones.
SEED = int(os.environ.get("SAFECUDA_TEST_SEED", "0"))

PRELUDE = """
import std;
struct Affine { unsigned a; unsigned b; };
struct Ends { uint8_t first; uint8_t last; uint8_t count; };
"""


@dataclass(frozen=True)
class Monoid:
    type: str
    dtype: np.dtype
    source: str
    identity_source: str
    identity: object
    op: Callable

    def draw(self, random, n):
        if self.dtype.names is None:
            return random.integers(-9, 10, n).astype(self.dtype)
        values = np.empty(n, self.dtype)
        for name in self.dtype.names:
            values[name] = random.integers(0, 128, n) * 2 + 1
        return values

    def inclusive(self, items):
        return list(itertools.accumulate(items, self.op))

    def exclusive(self, items):
        return list(itertools.accumulate(items, self.op, initial=self.identity))[:-1]

    def total(self, items):
        return self.inclusive([self.identity, *items])[-1]

    def declarations(self):
        return f"using T = {self.type};\nconstexpr T kIdentity = {self.identity_source};\n" + (
            f"__device__ T op(T p, T q) {{ return {self.source}; }}\n"
        )


SUM = Monoid("float", np.dtype("f4"), "p + q", "0", 0, lambda p, q: p + q)
GREATEST = Monoid("long", np.dtype("i8"), "max(p, q)", "LONG_MIN", -(2**63), max)
# These two do not commute. The second has a size that is no multiple of a word.
AFFINE = Monoid(
    "Affine",
    np.dtype([("a", "u4"), ("b", "u4")]),
    "{p.a * q.a, p.b * q.a + q.b}",
    "{1, 0}",
    (1, 0),
    lambda p, q: (p[0] * q[0] % 2**32, (p[1] * q[0] + q[1]) % 2**32),
)
ENDS = Monoid(
    "Ends",
    np.dtype([("first", "u1"), ("last", "u1"), ("count", "u1")]),
    "{p.first ? p.first : q.first, q.last ? q.last : p.last, uint8_t(p.count + q.count)}",
    "{0, 0, 0}",
    (0, 0, 0),
    lambda p, q: (p[0] or q[0], q[1] or p[1], (p[2] + q[2]) % 256),
)
# The least common multiple of two powers of a prime. It fails on a zero.
LCM = "[](int p, int q) { assert(p > 0 && q > 0); return max(p, q); }"


def name_of(value):
    return value.type if isinstance(value, Monoid) else None


def entry(source, monoid=SUM):
    """Compiles `source`, which must need no inserted barrier, and gives a way to call its `f` on NumPy arrays."""
    text = PRELUDE + monoid.declarations() + source
    function = safecuda.compile(text, deny_unsafe=True, auto_sync=False).f
    return (lambda **arguments: call_on_gpu(function, arguments)) if ON_GPU else function


def call_on_gpu(function, arguments):
    import cupy

    arrays = {name: value for name, value in arguments.items() if isinstance(value, np.ndarray)}
    copies = {name: cupy.empty(array.shape, array.dtype) for name, array in arrays.items()}
    for name, copy in copies.items():
        copy.set(arrays[name])
    function(**arguments | copies)
    safecuda.synchronize()
    for name, copy in copies.items():
        arrays[name][...] = copy.get()


def lengths(random, most):
    """The corner lengths, and random ones up to `most`. A GPU also gets one of many tiles."""
    drawn = [0, 1, int(random.integers(2, 300)), most - int(random.integers(0, most // 8))]
    return [*drawn, int(random.integers(500_000, 1_000_000))] if ON_GPU else drawn


def by_segment(function, items, starts):
    return [function(items[start:end]) for start, end in itertools.pairwise(starts)]


def joined(lists):
    return list(itertools.chain.from_iterable(lists))
