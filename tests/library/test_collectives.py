"""Compares each collective with a plain reference, in groups of many shapes."""

import numpy as np
import pytest
import safecuda
from support import AFFINE, ENDS, GREATEST, SUM, by_segment, entry, joined, name_of

# The group's size, the threads of the block that come before and after it, and the items of a thread.
SHAPES = [
    (1, 0, 0, 3, AFFINE),
    (8, 8, 16, 2, ENDS),
    (32, 32, 0, 4, SUM),
    (32, 16, 16, 1, AFFINE),  # As large as a warp, but astride two.
    (96, 0, 32, 3, AFFINE),
    (256, 0, 0, 1, GREATEST),
    (None, 3, 1, 5, ENDS),  # A random size.
]
shapes = pytest.mark.parametrize(("threads", "before", "after", "items", "monoid"), SHAPES, ids=name_of)


def in_group(parameters, body, threads, before, after, items, monoid):
    """Runs `body` in one group. It has `x`, a thread's items from `a`, and `put(row, items)` to write `out`."""
    others = [f"at(thread:{count}) other{i};" if count else "" for i, count in enumerate((before, after))]
    return entry(
        f"""
        constexpr int N = {items}, kCount = {threads} * N;
        __global__ void f(const T a[kCount], int rows, T out[rows][kCount]{parameters})
            @ {{block == 1, thread == {before + threads + after}}} {{
          thread:1 auto mine <> out;
          {others[0]} at(thread:{threads}) group; {others[1]}
          invoke(group) {{
            const int me = rank(thread);
            T x[N];
            const auto get = [&]() {{ for (int i = 0; i < N; i++) x[i] = a[me * N + i]; }};
            const auto put = [&](int row) {{
              for (int i = 0; i < N; i++) if (row < rows) mine[row][me * N + i] = x[i];
            }};
            {body}
          }}
        }}""",
        monoid,
    )


def size_of(threads, random):
    return threads or int(random.integers(2, 100))


@shapes
def test_reduce_and_scans(random, threads, before, after, items, monoid):
    threads = size_of(threads, random)
    if items == 1:
        calls = ["x[0] = std::inclusive_scan(x[0], op)", "x[0] = std::exclusive_scan(x[0], kIdentity, op)"]
        calls.append("x[0] = std::reduce(x[0], op)")
    else:
        calls = ["std::inclusive_scan(x, op)", "std::exclusive_scan(x, kIdentity, op)"]
        calls.append("const T total = std::reduce(x, op); for (int i = 0; i < N; i++) x[i] = total")
    body = "".join(f"get(); {call}; put({row});" for row, call in enumerate(calls))
    a = monoid.draw(random, threads * items)
    out = np.zeros((3, len(a)), a.dtype)
    in_group("", body, threads, before, after, items, monoid)(a=a, out=out)
    values = a.tolist()
    assert out.tolist() == [
        monoid.inclusive(values),
        monoid.exclusive(values),
        [monoid.total(values)] * len(a),
    ]


@shapes
def test_segmented_forms(random, threads, before, after, items, monoid):
    threads = size_of(threads, random)
    calls = ["inclusive_scan({}, op)", "exclusive_scan({}, kIdentity, op)", "reduce({}, op)"]
    target, operands = ("x[0] = ", "x[0], h[0]") if items == 1 else ("", "x, h")
    body = "bool h[N]; for (int i = 0; i < N; i++) h[i] = heads[me * N + i];" + "".join(
        f"get(); {target}std::segmented_{call.format(operands)}; put({row});"
        for row, call in enumerate(calls)
    )
    function = in_group(", const bool heads[kCount]", body, threads, before, after, items, monoid)
    for density in (0, 0.03, 0.5):
        a = monoid.draw(random, threads * items)
        heads, out = random.random(len(a)) < density, np.zeros((3, len(a)), a.dtype)
        function(a=a, heads=heads, out=out)
        starts = sorted({0, len(a), *np.flatnonzero(heads)})
        references = (monoid.inclusive, monoid.exclusive, lambda part: [monoid.total(part)] * len(part))
        assert out.tolist() == [joined(by_segment(each, a.tolist(), starts)) for each in references]


@shapes
def test_sort_is_stable(random, threads, before, after, items, monoid):
    threads = size_of(threads, random)
    less = "[](T p, T q) { return p.a % 16 < q.a % 16; }"
    call = f"x[0] = std::sort(x[0], {less})" if items == 1 else f"std::sort(x, {less})"
    a = AFFINE.draw(random, threads * items)
    out = np.zeros((1, len(a)), a.dtype)
    in_group("", f"get(); {call}; put(0);", threads, before, after, items, AFFINE)(a=a, out=out)
    assert out[0].tolist() == sorted(a.tolist(), key=lambda item: item[0] % 16)


@pytest.mark.parametrize(
    ("threads", "items", "monoid"), [(32, 4, SUM), (50, 1, AFFINE), (64, 6, GREATEST)], ids=name_of
)
def test_load_and_store_with_ragged_ends(random, threads, items, monoid):
    count = threads * items
    function = entry(
        f"""
        __global__ void f(int n, const T a[n], T b[n], T seen[{count}], long first)
            @ {{block == 1, thread == {threads}}} {{
          T x[{items}];
          std::load(x, n, a, first, kIdentity);
          for (int i = 0; i < {items}; i++) seen[__threadId * {items} + i] = x[i];
          std::store(x, n, b, first);
        }}""",
        monoid,
    )
    for n, first in [
        (0, 0),
        (count, 0),
        (count + 9, 5),
        (count, -7),
        (40, 13),
        (9, 2**63 - 1),
        (9, -(2**63)),
    ]:
        a, b, seen = monoid.draw(random, n), monoid.draw(random, n), monoid.draw(random, count)
        stored = [(a if first <= i < first + count else b)[i].item() for i in range(n)]
        function(a=a, b=b, seen=seen, first=first)
        assert seen.tolist() == [
            a[i].item() if 0 <= i < n else monoid.identity for i in range(first, first + count)
        ]
        assert b.tolist() == stored


@pytest.mark.parametrize(("threads", "operand"), [(32, "x[0]"), (75, "x")])
def test_histogram(random, threads, operand):
    function = entry(f"""
        __global__ void f(const int a[{threads}][3], int bins, int counts[bins]) @ {{block == 1, thread == {threads}}} {{
          int x[3];
          for (int i = 0; i < 3; i++) x[i] = a[__threadId][i];
          std::histogram({operand}, bins, counts);
        }}""")
    for bins in (0, 1, 100):
        a, counts = random.integers(-2, bins + 2, (threads, 3), "i4"), np.full(bins, 7, "i4")
        function(a=a, counts=counts)
        counted = a if operand == "x" else a[:, 0]
        assert counts.tolist() == [(counted == b).sum() for b in range(bins)]


def test_histogram_refuses_floats():
    with pytest.raises(safecuda.CompileError, match="bin must be an integer"):
        entry("""
            __global__ void f(const float a[32], int counts[4]) @ {block == 1, thread == 32} {
              std::histogram(a[__threadId], 4, counts);
            }""")


@pytest.mark.parametrize(("threads", "item"), [(5, "true"), (288, "uint8_t(1)")])
def test_results_have_the_type_of_op(threads, item):
    function = entry(f"""
        __global__ void f(float y[{threads}][7]) @ {{block == 1, thread == {threads}}} {{
          const auto add = [](float p, float q) {{ return p + q; }};
          const auto x = {item};
          decltype({item}) items[2] = {{x, x}};
          y[__threadId][0] = std::reduce(x, add);
          y[__threadId][1] = std::reduce(items, add);
          y[__threadId][2] = std::segmented_reduce(x, false, add);
          y[__threadId][3] = std::inclusive_scan(x, add);
          y[__threadId][4] = std::segmented_inclusive_scan(x, false, add);
          y[__threadId][5] = std::exclusive_scan(x, 0, add);
          y[__threadId][6] = std::segmented_exclusive_scan(x, false, 0, add);
        }}""")
    y = np.zeros((threads, 7), "f4")
    function(y=y)
    assert y.tolist() == [[threads, 2 * threads, threads, i + 1, i + 1, i, i] for i in range(threads)]


@pytest.mark.parametrize("call", ["load(x, 64, a, __threadId * 8, 0)", "store(x, 64, a, __threadId * 8)"])
def test_first_must_be_uniform(call):
    with pytest.raises(safecuda.CompileError, match="first` must be the same"):
        entry(f"__global__ void f(int a[64]) @ {{block == 1, thread == 4}} {{ int x[8]; std::{call}; }}")


@pytest.mark.parametrize("const", ["const", ""])
@pytest.mark.parametrize("call", ["reduce(x, op)", "histogram(x, 4, y)", "store(x, 4, y, 0)"])
def test_items_are_a_threads_own(call, const):
    with pytest.raises(safecuda.CompileError, match="`items`"):
        entry(
            f"__global__ void f({const} int x[4], int y[4]) @ {{block == 1, thread == 4}} {{ std::{call}; }}"
        )
