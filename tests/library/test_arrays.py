"""Compares each whole-array algorithm with a plain reference, over random lengths."""

import numpy as np
import pytest
import safecuda
from support import AFFINE, ENDS, LCM, SUM, entry, lengths, name_of

monoids = pytest.mark.parametrize("monoid", [SUM, AFFINE, ENDS], ids=name_of)


def test_maps(random):
    function = entry("""
        __host__ void f(long n, const float a[n], const int8_t b[n], double c[n], float d[n], long e[n], int k) {
          std::map(n, a, c, [=](float v) { return v * k; });
          std::map(n, a, b, d, [](float v, int8_t w) { return v - w; });
          std::tabulate(n, e, [](long i) { return i * i; });
          std::map(n, e, [=](long v) { return v + k; });
        }""")
    for n in lengths(random, 3000):
        a, b = SUM.draw(random, n), random.integers(-99, 99, n, "i1")
        c, d, e = np.empty(n, "f8"), np.empty(n, "f4"), np.empty(n, "i8")
        function(a=a, b=b, c=c, d=d, e=e, k=3)
        assert (
            np.array_equal(c, a * 3) and np.array_equal(d, a - b) and np.array_equal(e, np.arange(n) ** 2 + 3)
        )


def test_gather_undoes_permute(random):
    function = entry(
        """
        __host__ void f(long n, const T x[n], const int places[n], T moved[n], T back[n]) {
          std::permute(n, x, places, moved);
          std::gather(n, moved, n, places, back);
        }""",
        ENDS,
    )
    for n in lengths(random, 3000):
        x, places = ENDS.draw(random, n), random.permutation(n).astype("i4")
        moved, back = np.zeros_like(x), np.zeros_like(x)
        function(x=x, places=places, moved=moved, back=back)
        assert np.array_equal(moved[places], x) and np.array_equal(back, x)
    places[5] = -77
    with pytest.raises(safecuda.LaunchError, match="-77"):
        function(x=x, places=places, moved=moved, back=back)


@monoids
def test_reduce(random, monoid):
    function = entry(
        "__host__ void f(long n, const T x[n], T y[1]) { std::reduce(n, x, y, kIdentity, op); }", monoid
    )
    for n in lengths(random, 24_000):
        x, y = monoid.draw(random, n), monoid.draw(random, 1)
        function(x=x, y=y)
        assert y.item() == monoid.total(x.tolist())


def test_reduce_with_a_map_and_many_strips_a_warp(random):
    function = entry(
        """
        __host__ void f(long n, const uint8_t x[n], T y[1]) {
          std::detail::reduce_in_two_passes<64, 1, 3>(n, x, y, kIdentity, op, [](uint8_t v) { return T{v | 1u, v}; });
        }""",
        AFFINE,
    )
    for n in lengths(random, 12_000):
        x, y = random.integers(0, 256, n, "u1"), AFFINE.draw(random, 1)
        function(x=x, y=y)
        assert y.item() == AFFINE.total([(v | 1, v) for v in x.tolist()])


@pytest.mark.parametrize(("monoid", "most"), [(SUM, 29_000), (AFFINE, 15_000), (ENDS, 5000)], ids=name_of)
def test_scans(random, monoid, most):
    function = entry(
        """
        __host__ void f(long n, const T x[n], T through[n], T before[n]) {
          std::inclusive_scan(n, x, through, op);
          std::exclusive_scan(n, x, before, kIdentity, op);
        }""",
        monoid,
    )
    for n in lengths(random, most):
        x = monoid.draw(random, n)
        through, before = np.zeros_like(x), np.zeros_like(x)
        function(x=x, through=through, before=before)
        assert through.tolist() == monoid.inclusive(x.tolist())
        assert before.tolist() == monoid.exclusive(x.tolist())


def test_op_meets_no_zero_padding(random):
    function = entry(f"""
        __host__ void f(long n, const int x[n], const bool heads[n], int total[1], int through[n], int before[n],
                        int in_segment[n]) {{
          const auto lcm = {LCM};
          std::reduce(n, x, total, 1, lcm);
          std::inclusive_scan(n, x, through, lcm);
          std::exclusive_scan(n, x, before, 1, lcm);
          std::segmented_inclusive_scan(n, x, heads, in_segment, lcm);
        }}""")
    for n in (1, 333, 12_301):
        x, heads, total = 2 ** random.integers(0, 20, n, "i4"), np.arange(n) == n // 2, np.zeros(1, "i4")
        through, before, in_segment = np.zeros((3, n), "i4")
        function(x=x, heads=heads, total=total, through=through, before=before, in_segment=in_segment)
        want = np.lcm.accumulate(x).tolist()
        assert (total.item(), through.tolist(), before.tolist()) == (want[-1], want, [1, *want[:-1]])
        assert in_segment.tolist() == want[: n // 2] + np.lcm.accumulate(x[n // 2 :]).tolist()


def test_look_back_past_tiles_that_have_no_prefix_yet(random):
    """The board is filled by hand, since no schedule is sure to leave so many tiles unfinished."""
    function = entry(
        """
        __global__ void f(long tiles, uint64_t board[tiles][8], T y[1]) @ {block == 1, thread == 32} {
          const T before = std::detail::combine_posts<T>(tiles, board, tiles, op);
          if (__threadId == 0) y[0] = before;
        }""",
        AFFINE,
    )
    for tiles, last_prefix in [(1, 0), (32, 0), (33, 0), (100, 3), (100, 67), (100, 68), (100, 99)]:
        posts, y = AFFINE.draw(random, tiles), AFFINE.draw(random, 1)
        states = np.where(np.arange(tiles) <= last_prefix, 2, 1).astype("u8")
        words = posts.view("u4").reshape(tiles, 2) | states[:, None] << 32
        function(board=np.tile(words, 4), y=y)
        assert y.item() == AFFINE.total(posts[last_prefix:].tolist())


@pytest.mark.parametrize(("monoid", "key"), [(SUM, "v"), (AFFINE, "int(v.a % 19) - 9")], ids=name_of)
def test_filter(random, monoid, key):
    function = entry(
        f"""
        __host__ void f(long n, const T x[n], T y[n], long count[1], int least) {{
          std::filter(n, x, y, count, [=](T v) {{ return {key} >= least; }});
        }}""",
        monoid,
    )
    for n, least in [*((n, 0) for n in lengths(random, 19_000)), (1500, -99), (1500, 99)]:
        x, y, count = monoid.draw(random, n), monoid.draw(random, n), np.full(1, -1)
        kept = x[(x if monoid is SUM else x["a"].astype(int) % 19 - 9) >= least]
        want = np.concatenate([kept, y[len(kept) :]])
        function(x=x, y=y, count=count, least=least)
        assert count.item() == len(kept) and np.array_equal(y, want)


def test_histogram(random):
    function = entry("""
        __host__ void f(long n, const int x[n], int bins, long counts[bins]) {
          std::histogram(n, x, bins, counts, [](int v) { return v - 2; });
        }""")
    for n, bins in [(0, 3), (1, 0), (9000, 256), (3000, 257), (3000, 8193)] + [
        (n, 7) for n in lengths(random, 999)[2:]
    ]:
        x, counts = random.integers(0, bins + 4, n, "i4"), np.full(bins, -1)
        function(x=x, counts=counts)
        assert np.array_equal(counts, np.bincount(x, minlength=bins + 4)[2:-2])


@pytest.mark.parametrize(
    "call",
    [
        "histogram(n, floats, 4, counts)",
        "histogram(n, ints, 4, counts, [](int v) { return v * 0.5; })",
        "histogram(n, ints, 4, counts, [](int v) { return half(v); })",
        "gather(n, ints, n, floats, y)",
        "permute(n, ints, floats, y)",
        "segmented_reduce(n, floats, n, ints, y, 0, std::detail::plus)",
        "segmented_inclusive_scan(n, floats, n, ints, y, std::detail::plus)",
        "spmv(n, floats, n, ints, ints, n, ints, y)",
        "spmv(n, ints, n, floats, ints, n, ints, y)",
    ],
)
def test_a_float_is_no_bin_and_no_index(call):
    with pytest.raises(safecuda.CompileError, match="integer"):
        entry(f"""
            __host__ void f(long n, const float floats[n + 1], const int ints[n + 1], int y[n], int counts[4]) {{
              std::{call};
            }}""")


@pytest.mark.parametrize("monoid", [SUM, ENDS], ids=name_of)
def test_transpose(random, monoid):
    function = entry(
        "__host__ void f(long m, long n, const T a[m][n], T b[n][m]) { std::transpose(m, n, a, b); }", monoid
    )
    for m, n in [(0, 5), (1, 1), (64, 128), random.integers(65, 150, 2)]:
        a, b = monoid.draw(random, m * n).reshape(m, n), np.zeros((n, m), monoid.dtype)
        function(a=a, b=b)
        assert np.array_equal(b, a.T)
