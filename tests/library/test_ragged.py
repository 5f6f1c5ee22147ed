"""Compares the algorithms over ragged rows with plain loops, on rows of very different lengths."""

import math

import numpy as np
import pytest
import safecuda
from support import AFFINE, LCM, ON_GPU, by_segment, entry, joined, lengths


def row_starts(random):
    skewed = [random.zipf(1.6, rows).clip(max=rows * 5) - 1 for rows in ((200, 3000) if ON_GPU else (200,))]
    many_empty, long_row = [2] + [0] * 3000 + [1], [3, 9000, 0, 2]
    for sizes in ([], [0], [1], many_empty, long_row, *skewed):
        yield np.cumsum([0, *sizes], dtype="i4")


def test_segmented_reduce(random):
    function = entry(
        """
        __host__ void f(long rows, const int starts[rows + 1], long n, const T x[n], T y[rows]) {
          std::segmented_reduce(rows, starts, n, x, y, kIdentity, op);
        }""",
        AFFINE,
    )
    for starts in row_starts(random):
        x, y = AFFINE.draw(random, starts[-1]), AFFINE.draw(random, len(starts) - 1)
        function(starts=starts, x=x, y=y)
        assert y.tolist() == by_segment(AFFINE.total, x.tolist(), starts)


def test_segmented_scans(random):
    function = entry(
        """
        __host__ void f(long rows, const int starts[rows + 1], long n, const T x[n], T through[n], T before[n]) {
          std::segmented_inclusive_scan(rows, starts, n, x, through, op);
          std::segmented_exclusive_scan(rows, starts, n, x, before, kIdentity, op);
        }""",
        AFFINE,
    )
    for starts in row_starts(random):
        x = AFFINE.draw(random, starts[-1])
        through, before = np.zeros_like(x), np.zeros_like(x)
        function(starts=starts, x=x, through=through, before=before)
        assert through.tolist() == joined(by_segment(AFFINE.inclusive, x.tolist(), starts))
        assert before.tolist() == joined(by_segment(AFFINE.exclusive, x.tolist(), starts))
    with pytest.raises(safecuda.LaunchError, match="starts"):
        function(starts=starts[::-1].copy(), x=x, through=through, before=before)


def test_segmented_scans_with_a_map(random):
    function = entry(
        """
        __host__ void f(long n, const uint8_t x[n], const bool heads[n], T through[n], T before[n]) {
          const auto widen = [](uint8_t v) { return T{v | 1u, v}; };
          std::segmented_inclusive_scan(n, x, heads, through, op, widen);
          std::segmented_exclusive_scan(n, x, heads, before, kIdentity, op, widen);
        }""",
        AFFINE,
    )
    for n in lengths(random, 6000):
        x, heads = random.integers(0, 256, n, "u1"), random.random(n) < 0.002
        through, before = np.zeros((2, n), AFFINE.dtype)
        function(x=x, heads=heads, through=through, before=before)
        items, starts = [(v | 1, v) for v in x.tolist()], sorted({0, n, *np.flatnonzero(heads)})
        assert through.tolist() == joined(by_segment(AFFINE.inclusive, items, starts))
        assert before.tolist() == joined(by_segment(AFFINE.exclusive, items, starts))


@pytest.fixture(scope="module")
def spmv():
    return entry("""
        __host__ void f(long rows, const int starts[rows + 1], long n, const int columns[n], const float values[n],
                        long width, const float x[width], float y[rows]) {
          std::spmv(rows, starts, n, columns, values, width, x, y);
        }""")


def test_spmv(random, spmv):
    for starts in row_starts(random):
        n, x = starts[-1], random.integers(-9, 9, 50 * bool(starts[-1])).astype("f4")
        columns, values = random.integers(0, 50, n, "i4"), random.integers(-9, 9, n).astype("f4")
        y = np.full(len(starts) - 1, np.nan, "f4")
        spmv(starts=starts, columns=columns, values=values, x=x, y=y)
        assert y.tolist() == by_segment(sum, (values * x[columns]).tolist(), starts)


def test_spmv_drops_what_it_reads_outside_a_tile(random, spmv):
    """Such entries meet x[0], which the matrix does not use."""
    starts = np.cumsum([0, *random.integers(0, 40, 400)], dtype="i4")
    columns, values = np.ones(starts[-1], "i4"), random.integers(-9, 9, starts[-1]).astype("f4")
    y = np.full(400, np.nan, "f4")
    spmv(starts=starts, columns=columns, values=values, x=np.array([np.nan, 1], "f4"), y=y)
    assert y.tolist() == by_segment(sum, values.tolist(), starts)


@pytest.mark.parametrize(
    ("starts", "columns"),
    [
        ([0, 1, 3], [0, 4, 1]),
        ([0, 1, 3], [0, -1, 1]),
        ([0, 2, 1, 3], [0] * 3),
        ([1, 3], [0] * 3),
        ([0, 9], [0] * 3),
    ],
)
def test_spmv_refuses_a_malformed_matrix(spmv, starts, columns):
    starts, columns, y = np.array(starts, "i4"), np.array(columns, "i4"), np.zeros(len(starts) - 1, "f4")
    with pytest.raises(safecuda.LaunchError):
        spmv(starts=starts, columns=columns, values=np.ones(3, "f4"), x=np.ones(4, "f4"), y=y)


def test_a_fall_is_found_among_more_rows_than_a_tile_holds(spmv):
    starts, one = np.array([0] + [1] * 6000, "i4"), np.ones(1, "f4")
    starts[2 * 2656] = 0  # The end of the second tile.
    with pytest.raises(safecuda.LaunchError, match="starts"):
        spmv(starts=starts, columns=np.zeros(1, "i4"), values=one, x=one, y=np.zeros(6000, "f4"))


@pytest.mark.parametrize("starts", [[1], [0, 1], [0, 1, 0], [-1, 0]])
def test_spmv_checks_the_starts_of_a_matrix_with_no_columns(spmv, starts):
    none, y = np.zeros(0, "f4"), np.zeros(len(starts) - 1, "f4")
    with pytest.raises(safecuda.LaunchError, match="start"):
        spmv(starts=np.array(starts, "i4"), columns=np.zeros(0, "i4"), values=none, x=none, y=y)


def test_op_meets_no_zero_padding(random):
    function = entry(f"""
        __host__ void f(long rows, const int starts[rows + 1], long n, const int x[n], int y[rows]) {{
          std::segmented_reduce(rows, starts, n, x, y, 1, {LCM});
        }}""")
    for starts in ([0, 0], [0, 1], [0, 3, 3, 2001]):
        x, y = 2 ** random.integers(0, 20, starts[-1], "i4"), np.zeros(len(starts) - 1, "i4")
        function(starts=np.array(starts, "i4"), x=x, y=y)
        assert y.tolist() == by_segment(lambda row: math.lcm(*row), x.tolist(), starts)
