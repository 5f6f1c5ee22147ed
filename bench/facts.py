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


def _replay_of(kernel: str, a: object, out: torch.Tensor, launches: int) -> Callable[[], None]:
    entry = load("bench/facts.scu")[kernel]
    out.zero_()
    entry(a=a, out=out)
    safecuda.synchronize()
    assert out.all(), f"`{kernel}` did not run"
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(launches):
            entry(a=a, out=out)
    return graph.replay  # type: ignore[no-any-return]


def _microseconds(kernel: str, a: object, count: int, launches: int) -> tuple[float, float]:
    """For a launch in a graph that writes `count` elements: with the kernel's fact, and without."""
    out = torch.empty(count, dtype=torch.int32, device="cuda")
    times = time_in_turn({name: _replay_of(name, a, out, launches) for name in (kernel, "none")})
    safecuda.synchronize()
    ours, bare = (statistics.median(seconds) / launches * 1e6 for seconds in times.values())
    return ours, bare


def _numbers(n: int) -> torch.Tensor:
    return torch.arange(n, dtype=torch.int32, device="cuda")


def small_arrays() -> list[Cost]:
    rows = []
    for fact, kernel in KERNELS.items():
        cases = [(f"{n:,} elements", _numbers(n), LIMIT_MICROSECONDS[fact]) for n in (256, SMALL)]
        cases.append((f"{SMALL:,} frozen elements", safecuda.frozen(_numbers(SMALL)), NOISE_MICROSECONDS))
        for name, a, added in cases:
            ours, bare = _microseconds(kernel, a, len(a), LAUNCHES_IN_A_GRAPH)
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
        load("bench/facts.scu").no_repeats(a=a, out=out)
        return float(torch.cuda.max_memory_allocated() - before) / 1e6

    name = "`distinct` on 2^20 multiples of 2,048"
    spread, adjacent = (_microseconds("no_repeats", a, SMALL, 4)[0] for a in arrays)
    time = Cost(name, spread, "adjacent values", adjacent, "us", 1.1 * adjacent, machine())
    spread, adjacent = map(megabytes, arrays)
    return [time, Cost(f"memory for {name}", spread, "adjacent values", adjacent, "MB", adjacent, machine())]


COSTS = {"facts, small": small_arrays, "facts, large": large_arrays, "facts, hostile": hostile_values}
