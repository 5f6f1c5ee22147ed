"""Compares the radix sort with Python's stable sort."""

import math

import numpy as np
import pytest
from support import ENDS, entry, lengths


def draw_keys(random, n, dtype):
    """Keys over the type's whole range, with many that are equal, and its extremes."""
    if np.dtype(dtype).kind == "f":
        tiny = np.finfo(dtype).smallest_subnormal
        extremes = np.array([0.0, tiny, np.inf, np.nan], dtype)
        extremes = np.concatenate([extremes, -extremes])
        pool = (random.standard_normal(n // 2 + 1) * 100).astype(dtype)
    else:
        limits = np.iinfo(dtype)
        extremes = np.array([limits.min, limits.max, 0], dtype)
        pool = random.integers(limits.min, limits.max, n // 2 + 1, dtype)
    return np.where(random.random(n) < 0.2, random.choice(extremes, n), random.choice(pool, n))


def stable_order(keys, descending):
    """A NaN lies beyond the infinity of its sign."""
    ranks = [(math.copysign(1, key), 0) if math.isnan(key) else (0, key) for key in keys.tolist()]
    return sorted(range(len(keys)), key=ranks.__getitem__, reverse=descending)


@pytest.mark.parametrize(
    ("key", "dtype", "most"),
    [
        ("unsigned", "u4", 10_000),
        ("int", "i4", 400),
        ("float", "f4", 400),
        ("long", "i8", 400),
        ("uint64_t", "u8", 400),
    ],
)
def test_keys(random, key, dtype, most):
    function = entry(f"""
        __host__ void f(long n, const {key} x[n], {key} y[n], bool descending) {{
          std::sort(n, x, y, descending);
        }}""")
    for n, descending in [(300, True), *((n, False) for n in lengths(random, most))]:
        x, y = draw_keys(random, n, dtype), np.zeros(n, dtype)
        function(x=x, y=y, descending=descending)
        assert y.tobytes() == x[stable_order(x, descending)].tobytes()


@pytest.mark.parametrize(
    ("key", "dtype", "most"), [("int8_t", "i1", 12_000), ("half", "f2", 900), ("double", "f8", 400)]
)
def test_pairs_keep_their_order(random, key, dtype, most):
    function = entry(
        f"""
        __host__ void f(long n, const {key} keys[n], const T values[n], {key} x[n], T y[n], bool descending) {{
          std::sort_pairs(n, keys, values, x, y, descending);
        }}""",
        ENDS,
    )
    for n, descending in [(most, True), *((n, False) for n in lengths(random, most))]:
        keys, values = draw_keys(random, n, dtype), ENDS.draw(random, n)
        x, y = np.zeros_like(keys), np.zeros_like(values)
        function(keys=keys, values=values, x=x, y=y, descending=descending)
        order = stable_order(keys, descending)
        assert x.tobytes() == keys[order].tobytes() and np.array_equal(y, values[order])
