"""What it costs to test a fact about an array at each launch."""

import statistics
from collections.abc import Callable

import safecuda
import torch

from .harness import copy_ceiling, load, machine, time_in_turn
from .results import Cost

KERNELS = {"ascending": "in_order", "within": "in_range", "distinct": "no_repeats"}
LIMIT_MICROSECONDS = {"ascending": 1, "within": 1, "distinct": 4}
NOISE_MICROSECONDS = 0.1
LAUNCHES_IN_A_GRAPH = 100
SMALL, LARGE = 4096, 2**26
SHARE_OF_A_COPY = 0.8


def _replay_of(entry: safecuda.Entry, a: object, out: torch.Tensor, launches: int) -> Callable[[], None]:
    out.zero_()
    entry(a=a, out=out)
    safecuda.synchronize()
    assert out.all(), f"`{entry.name}` did not run"
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(launches):
            entry(a=a, out=out)
    return graph.replay  # type: ignore[no-any-return]


def _microseconds(
    kernel: str, a: object, count: int, launches: int, threads: int = 256
) -> tuple[float, float]:
    """For a launch in a graph that writes `count` elements: with the kernel's fact, and without."""
    out = torch.empty(count, dtype=torch.int32, device="cuda")
    entries = [load("bench/facts.scu")[f"{name}<{threads}>"] for name in (kernel, "none")]
    times = time_in_turn({entry.name: _replay_of(entry, a, out, launches) for entry in entries})
    safecuda.synchronize()
    ours, bare = (statistics.median(seconds) / launches * 1e6 for seconds in times.values())
    return ours, bare


def _numbers(n: int) -> torch.Tensor:
    return torch.arange(n, dtype=torch.int32, device="cuda")


def small_arrays() -> list[Cost]:
    rows = []
    for fact, kernel in KERNELS.items():
        limit, frozen = LIMIT_MICROSECONDS[fact], safecuda.frozen(_numbers(SMALL))
        for name, a, written, threads, added in (
            ("256 elements", _numbers(256), 256, 256, limit),
            (f"{SMALL:,} elements", _numbers(SMALL), SMALL, 256, limit),
            (f"{SMALL:,} elements, in blocks of 64", _numbers(SMALL), SMALL, 64, limit),
            (f"{SMALL:,} elements, in 1,024 blocks", _numbers(SMALL), 1024 * 256, 256, limit),
            (f"{SMALL:,} elements, in 16,384 blocks", _numbers(SMALL), 16384 * 256, 256, limit),
            (f"{SMALL:,} frozen elements", frozen, SMALL, 256, NOISE_MICROSECONDS),
        ):
            ours, bare = _microseconds(kernel, a, written, LAUNCHES_IN_A_GRAPH, threads)
            name = f"a launch in a graph, with `{fact}` on {name}"
            rows.append(Cost(name, ours, "no fact", bare, "us", bare + added, machine()))
    return rows


def large_arrays() -> list[Cost]:
    a = _numbers(LARGE)
    as_a_copy = a.nbytes / copy_ceiling() / 1e3
    rows = []
    for fact in "ascending", "within":
        ours, bare = _microseconds(KERNELS[fact], a, SMALL, 4)
        limit = as_a_copy / SHARE_OF_A_COPY
        rows.append(
            Cost(
                f"`{fact}` on 2^26 ints", ours - bare, "at a copy's speed", as_a_copy, "us", limit, machine()
            )
        )
    return rows


def hostile_values() -> list[Cost]:
    """Values that are far apart, and alike in their low bits, cost `distinct` no more than adjacent ones."""
    n, out = 2**20, torch.empty(SMALL, dtype=torch.int32, device="cuda")
    arrays = _numbers(n) << 11, _numbers(n)

    def megabytes(a: torch.Tensor) -> float:
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        load("bench/facts.scu").no_repeats[256](a=a, out=out)
        return float(torch.cuda.max_memory_allocated() - before) / 1e6

    name = "`distinct` on 2^20 multiples of 2,048"
    spread, adjacent = (_microseconds("no_repeats", a, SMALL, 4)[0] for a in arrays)
    time = Cost(name, spread, "adjacent values", adjacent, "us", 1.1 * adjacent, machine())
    spread, adjacent = map(megabytes, arrays)
    return [time, Cost(f"memory for {name}", spread, "adjacent values", adjacent, "MB", adjacent, machine())]


COSTS = {"facts, small": small_arrays, "facts, large": large_arrays, "facts, hostile": hostile_values}
