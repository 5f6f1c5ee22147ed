"""Facts about arrays, and frozen arrays, on each device. What needs streams or graphs needs a GPU."""

import contextlib
import copy
import gc
import re
from pathlib import Path

import numpy as np
import pytest
import safecuda
import safecuda.std

torch = pytest.importorskip("torch")
from safecuda.torch import custom_op  # noqa: E402

HAS_GPU = safecuda.gpu_name() is not None and torch.cuda.is_available()
on_gpu = pytest.mark.skipif(not HAS_GPU, reason="there is no GPU")

TYPES = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]
# On a GPU: tested by the kernel's own blocks, by one block before it, and by many.
SIZES = [2, 100, 4096, 4097, 100_003]
# Keeps a stream busy for long enough that work on another would overtake it.
DELAY_CYCLES = 200_000_000


@pytest.fixture(scope="module")
def m(no_cache):
    return safecuda.load(Path(__file__).with_name("facts.scu"))


def ints(values, device="cuda", dtype="int32"):
    return torch.from_numpy(np.array(values, dtype)).to(device)


@contextlib.contextmanager
def fails(words):
    """A GPU's failure may be raised by any statement after the launch."""
    with pytest.raises(safecuda.LaunchError, match=re.escape(words)):
        yield
        safecuda.synchronize()
    safecuda.synchronize()


@pytest.mark.parametrize("dtype", TYPES)
def test_each_type_and_size(m, device, dtype):
    least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
    ran = ints([0], device)
    for n in SIZES:
        values = np.full(n, 5, dtype)
        values[0], values[-1] = least, most
        m.in_order[np.dtype(dtype)](ints(values, device, dtype), 2, ran)
        values[-2:] = most, least
        with fails(f"`ascending(a)` is false: a[{n - 2}] is {most}, and a[{n - 1}] is {least}"):
            m.in_order[np.dtype(dtype)](ints(values, device, dtype), 2, ran)

        values[:] = 5
        m.in_range[np.dtype(dtype)](ints([values], device, dtype), 5, 6, 2, ran)
        values[-1] = most
        with fails(f"element {n - 1} is {most}, outside [-7, 6)"):
            m.in_range[np.dtype(dtype)](ints([values], device, dtype), -7, 6, 2, ran)

        values = np.array([most - i for i in range(min(n, most + 1))], dtype)
        m.no_repeats[np.dtype(dtype)](ints(values, device, dtype), ran)
        values[-1] = most
        with fails(f"a[0] and a[{len(values) - 1}] are both {most}"):
            m.no_repeats[np.dtype(dtype)](ints(values, device, dtype), ran)
    assert ran.item() == 3 * len(SIZES)


def test_strides_padding_and_nothing(m, device):
    ran = ints([0], device)
    a = ints([[i, -1, 9] for i in range(50)], device)
    m.in_order(a[:, 0], 1, ran)
    m.no_repeats(a[:, 1], ran)
    m.in_range(a[:, 1:].T, -1, 10, 1, ran)
    m.in_range(a[:0], 1, 0, 1, ran)
    with fails("are both 9"):
        m.no_repeats(a[0, 2].expand(2), ran)
    with fails("element 49 is 49"):
        m.in_range(a.T, -1, 49, 1, ran)
    assert ran.item() == 4


@pytest.mark.parametrize("dtype", ["int8", "int32", "uint64"])
@pytest.mark.parametrize("start", range(4))
def test_a_witness_is_found_at_any_place_and_alignment(m, device, dtype, start):
    ran = ints([0], device)
    for n in 2, 3, 7, 14, 2051:
        for place in sorted({*range(min(n, 8)), *range(max(n - 8, 0), n), n // 2} - {0}):
            around = np.full(n + 8, 99, dtype)
            around[start : start + n] = 5
            m.in_order[np.dtype(dtype)](ints(around, device, dtype)[start : start + n], 1, ran)
            m.in_range[np.dtype(dtype)](ints(around, device, dtype)[None, start : start + n], 5, 6, 1, ran)
            around[start + place] = 4
            a = ints(around, device, dtype)[start : start + n]
            with fails(f"a[{place - 1}] is 5, and a[{place}] is 4"):
                m.in_order[np.dtype(dtype)](a, 1, ran)
            with fails(f"element {place} is 4"):
                m.in_range[np.dtype(dtype)](a[None], 5, 6, 1, ran)


def test_a_grid_that_is_empty_wide_or_cooperative(m, device):
    ran = ints([0], device)
    for blocks in 0, 100_000 if device == "cuda" else 3:
        with fails("a[0] is 1, and a[1] is 0"):
            m.in_order(ints([1, 0], device), blocks, ran)
    for values in [2, 1], [1, 1]:
        with fails("is false"):
            m.whole_grid(ints(values, device), ran)
    m.whole_grid(ints([1, 2], device), ran)
    assert ran.item() == 1


def test_a_host_function_stops_what_relies_on_a_false_fact(m, device):
    ran = ints([0], device)
    m.before_and_after(ints([0, 1, 2], device), 7, ran)
    with fails("a[0] and a[2] are both 2"):
        m.before_and_after(ints([0, 1, 2], device), 2, ran)
    with fails("a[1] is 77"):
        m.read_on_the_host(ints([0, 77], device), ran)
    with fails("`ascending(a)` is false"):
        m.nothing_relies(ints([1, 0], device))
    assert ran.item() == 4


def test_an_operator_and_a_tuned_template(m, device):
    tuned = safecuda.autotune(m.scatter, [32, 64])
    operator = custom_op(f"facts::scatter_on_{device}", tuned)
    x = torch.tensor([1.0, 2.0, 3.0], device=device)
    with fails("`within(to, 0, n)` is false"):
        operator(ints([2, 0, 3], device), x)
    assert operator(ints([2, 0, 1], device), x).tolist() == [2, 3, 1]
    with fails("`distinct(to)` is false"):
        operator(ints([2, 0, 2], device), x)

    y = torch.zeros(2, device=device)
    tuned(safecuda.frozen(ints([1, 0], device)), x[:2], y)
    assert y.tolist() == [2, 1] and len(tuned.seconds) == 2


def test_a_frozen_array_is_a_private_copy(m, device):
    source, ran = ints([[0, 9], [1, 9], [2, 9]], device), ints([0], device)
    column, whole = safecuda.frozen(source[:, 0]), safecuda.frozen(source)
    source.fill_(77)
    assert (whole.shape, len(whole), whole.dtype) == ((3, 2), 3, torch.int32)
    assert safecuda.frozen(whole) is whole
    m.no_repeats(column, ran)
    m.in_range(whole, 0, 10, 1, ran)
    m.in_order(safecuda.frozen(source[:0, 0]), 1, ran)
    with pytest.raises(safecuda.LaunchError, match="`a` is written, but was given a frozen array"):
        m.before_and_after(column, 1, ran)
    for export in np.from_dlpack, torch.from_dlpack, memoryview, copy.copy:
        with pytest.raises((TypeError, AttributeError, RuntimeError)):
            export(whole)
    assert ran.item() == 3
    assert safecuda.std.gather(torch.arange(5.0, 9.0, device=device), column).tolist() == [5, 6, 7]


def test_a_frozen_array_remembers_only_what_was_tested(m, device):
    a, ran = safecuda.frozen(ints([[3, 5]], device)), ints([0], device)
    for _ in range(3):
        m.in_range(a, 3, 6, 1, ran)
        m.in_range(a, 0, 9, 1, ran)
        with fails("element 1 is 5, outside [3, 5)"):
            m.in_range(a, 3, 5, 1, ran)
    assert ran.item() == 6


def test_what_cannot_be_frozen():
    assert safecuda.frozen(np.arange(6)[::-2]).shape == (3,)
    for array, words in (np.ones(2), "holds double"), (np.ones(2, bool), "holds bool"), ([1], "DLPack"):
        with pytest.raises(safecuda.ArgumentError, match=words):
            safecuda.frozen(array)


@on_gpu
@pytest.mark.parametrize("n", SIZES)
def test_a_graph_tests_at_each_replay(m, n):
    a, ran = ints(range(n)), ints([0])
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        m.in_order(a, 2, ran)
        m.no_repeats(a, ran)
    for _ in range(2):
        graph.replay()
        a[:2] = ints([1, 0])
        with fails("ascending(a)"):
            graph.replay()
        a[0] = 0
        with fails("distinct(a)"):
            graph.replay()
        a[1] = 1
    assert ran.item() == 2 * (2 + 1 + 1)


@on_gpu
@pytest.mark.parametrize("holds", [True, False])
def test_another_stream_waits_for_a_frozen_array_s_copy_and_verdict(m, holds):
    a, first, second = ints([0, 1, 2 if holds else 1]), ints([0]), ints([0])
    m.no_repeats(a[:2], first)  # Loading a module may wait for the GPU.
    safecuda.synchronize()
    with contextlib.nullcontext() if holds else fails("a[1] and a[2] are both 1"):
        with torch.cuda.stream(torch.cuda.Stream()):
            torch.cuda._sleep(DELAY_CYCLES)
            frozen = safecuda.frozen(a)
            torch.cuda._sleep(DELAY_CYCLES)
            m.no_repeats(frozen, first)
        with torch.cuda.stream(torch.cuda.Stream()):
            m.no_repeats(frozen, second)
        safecuda.synchronize()
    assert (first.item(), second.item()) == (1 + holds, holds)


@on_gpu
def test_a_test_that_was_only_captured_has_not_run(m):
    frozen, ran = safecuda.frozen(ints([1, 1])), ints([0])
    graphs = [torch.cuda.CUDAGraph() for _ in range(3)]
    for graph in graphs[:2]:
        with torch.cuda.graph(graph):
            m.no_repeats(frozen, ran)
            m.no_repeats(frozen, ran)
    with fails("are both 1"):
        graphs[1].replay()
    with fails("are both 1"):
        m.no_repeats(frozen, ran)
    with torch.cuda.graph(graphs[2]):
        m.no_repeats(frozen, ran)
    del frozen
    gc.collect()
    others = [torch.zeros(1032, dtype=torch.int32, device="cuda") for _ in range(100)]
    for graph in graphs:
        with fails("are both 1"):
            graph.replay()
    assert ran.item() == 0 and not any(other.any() for other in others)


@on_gpu
def test_a_graph_freezes_afresh_at_each_replay(m):
    a, ran = ints([0, 1]), ints([0])
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        frozen = safecuda.frozen(a)
        for _ in range(32):
            m.no_repeats(frozen, ran)
    graph.replay()
    m.no_repeats(frozen, ran)
    safecuda.synchronize()
    a[0] = 1
    with fails("are both 1"):
        graph.replay()
    with fails("are both 1"):
        m.no_repeats(frozen, ran)
    assert ran.item() == 33


@on_gpu
def test_a_dropped_frozen_array_lasts_for_another_stream(m):
    frozen, x, y = (
        safecuda.frozen(ints([2, 0, 1])),
        torch.arange(3.0, device="cuda"),
        torch.zeros(3, device="cuda"),
    )
    m.scatter(frozen, x, y)
    y.zero_()
    safecuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(DELAY_CYCLES)
        m.scatter(frozen, x, y)
    del frozen
    others = [torch.zeros(1032, dtype=torch.int32, device="cuda") for _ in range(100)]
    safecuda.synchronize()
    assert y.tolist() == [1, 2, 0] and not others[0].any()


@on_gpu
def test_distinct_takes_pytorch_s_memory_by_the_length_alone(m):
    n, ran = 1 << 20, ints([0])
    a = torch.arange(n, device="cuda") << 42
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    m.no_repeats[torch.int64](a, ran)
    assert 16 * n <= torch.cuda.max_memory_allocated() - before < 20 * n
    assert ran.item() == 1
