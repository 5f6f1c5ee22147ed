"""Compares the radix sort with NumPy's stable sort."""

import numpy as np
import pytest
from support import ENDS, entry, lengths


def draw_keys(random, n, dtype):
    """Keys over the type's whole range, with many that are equal, and its extremes."""
    if np.dtype(dtype).kind == "f":
        pool = np.array([0.0, -0.0, np.inf, -np.inf, *random.standard_normal(n // 2) * 100], dtype)
    else:
        limits = np.iinfo(dtype)
        pool = random.integers(limits.min, limits.max, n // 2 + 2, dtype)
        pool[:2] = limits.min, limits.max
    return random.choice(pool, n)


def test_keys(random):
    function = entry("__host__ void f(long n, const unsigned x[n], unsigned y[n]) { std::sort(n, x, y); }")
    for n in lengths(random, 10_000):
        x, y = draw_keys(random, n, "u4"), np.zeros(n, "u4")
        function(x=x, y=y)
        assert np.array_equal(y, np.sort(x))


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
    for n, descending in [(most, True), *((n, False) for n in lengths(random, most)[3:])]:
        keys, values = draw_keys(random, n, dtype), ENDS.draw(random, n)
        x, y = np.zeros_like(keys), np.zeros_like(values)
        function(keys=keys, values=values, x=x, y=y, descending=descending)
        order = np.argsort(-keys.astype("f8") if descending else keys, kind="stable")
        assert x.tobytes() == keys[order].tobytes() and np.array_equal(y, values[order])
