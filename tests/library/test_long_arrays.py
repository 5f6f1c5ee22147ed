"""Runs the whole-array algorithms on more than 2^31 elements, which takes a GPU with 20 GB."""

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


def test_transpose(x):
    a = x[: N // 1000 * 1000].view(1000, -1)
    assert torch.equal(std.transpose(a), a.T)


def test_segmented_reduce(x):
    starts = torch.tensor([0, 5, N - 3, N], device="cuda")
    total, last = sum(v * occurrences(v) for v in range(PERIOD)), x[-3:].sum().item()
    assert std.segmented_reduce(x, starts, dtype=torch.int64).tolist() == [10, total - 10 - last, last]


def test_a_float_sum_has_the_same_bits_in_every_run():
    x = torch.randn(50_000_001, device="cuda")
    assert len({std.reduce(x).item() for _ in range(20)}) == 1
