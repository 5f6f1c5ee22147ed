"""Runs the whole-array algorithms on more than 2^31 elements, which takes a GPU with 40 GB."""

import itertools

import pytest
from support import ON_GPU

if not ON_GPU:
    pytest.skip("it needs a GPU", allow_module_level=True)

import torch
from safecuda import std

N = 2**31 + 12_345
PERIOD = 251


@pytest.fixture(scope="module")
def x():
    """0, 1, ... 250, again and again."""
    return torch.arange(PERIOD, dtype=torch.uint8, device="cuda").repeat(N // PERIOD + 1)[:N]


def occurrences(value):
    return len(range(value, N, PERIOD))


def test_map_and_reduce(x):
    assert torch.equal(std.map(x, "x + 1"), x + 1)
    assert std.reduce(x, dtype=torch.int64).item() == sum(v * occurrences(v) for v in range(PERIOD))


def test_scan(x):
    y = std.inclusive_scan(x)
    assert y[0] == 0 and torch.equal(y[1:] - y[:-1], x[1:])


def test_filter(x):
    y = std.filter(x, "x != 7")
    assert len(y) == N - occurrences(7)
    assert torch.equal(std.filter(x, "true"), x)


def test_histogram(x):
    assert std.histogram(x, PERIOD).tolist() == [occurrences(v) for v in range(PERIOD)]


def test_sort(x):
    parts = std.sort(x).split([occurrences(v) for v in range(PERIOD)])
    assert all((part == v).all() for v, part in enumerate(parts))


def test_sort_pairs(x):
    values = torch.arange(256, device="cuda").to(torch.uint8).repeat(N // 256 + 1)[:N]
    sizes = [occurrences(v) for v in range(PERIOD)]
    keys, moved = (result.split(sizes) for result in std.sort_pairs(x, values))
    assert all((keys[v] == v).all() and torch.equal(moved[v], values[v::PERIOD]) for v in range(PERIOD))


def test_gather_and_permute(x):
    places = torch.arange(5, N + 5, device="cuda")
    places[-5:] -= N
    assert torch.equal(std.gather(x, places), torch.cat([x[5:], x[:5]]))
    assert torch.equal(std.permute(x, places), torch.cat([x[-5:], x[:-5]]))
    del places
    torch.cuda.empty_cache()


def test_transpose(x):
    a = x[: N // 1000 * 1000].view(1000, -1)
    assert torch.equal(std.transpose(a), a.T)


def test_segmented_reduce(x):
    starts = torch.tensor([0, 5, N - 3, N], device="cuda")
    total, last = sum(v * occurrences(v) for v in range(PERIOD)), x[-3:].sum().item()
    assert std.segmented_reduce(x, starts, dtype=torch.int64).tolist() == [10, total - 10 - last, last]


def test_segmented_scans(x):
    starts = torch.tensor([0, 5, N - 3, N], device="cuda")
    through, before = std.segmented_inclusive_scan(x, starts), std.segmented_exclusive_scan(x, starts)
    assert torch.equal(through, before + x)
    for start, end in itertools.pairwise(starts.tolist()):
        assert before[start] == 0 and torch.equal(before[start + 1 : end], through[start : end - 1])


def test_a_float_sum_has_the_same_bits_in_every_run():
    x = torch.randn(50_000_001, device="cuda")
    assert len({std.reduce(x).item() for _ in range(20)}) == 1
