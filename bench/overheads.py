"""What it costs to use a kernel from Python: a launch, a load, and memory over a long run."""

import gc
import os
import secrets
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from unittest import mock

import safecuda
import torch

from . import facts
from .harness import ROOT, ROUNDS, load, machine
from .results import Cost

LAUNCHES_IN_A_BATCH = 500
LOADS = 7
# An allocator takes memory in steps of about this size.
NOISE_MEGABYTES = 2.1


def launch_cost() -> list[Cost]:
    add = load("examples/add.scu").add
    a, b, out = torch.randn(3, 1024, device="cuda")
    add(a=a, b=b, out=out)
    torch.testing.assert_close(out, a + b)

    def microseconds(call: Callable[[], object]) -> float:
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(LAUNCHES_IN_A_BATCH):
            call()
        return (time.perf_counter() - start) / LAUNCHES_IN_A_BATCH * 1e6

    calls = (lambda: add(a=a, b=b, out=out), lambda: torch.add(a, b, out=out))
    rounds = [[microseconds(call) for call in calls] for _ in range(3 * ROUNDS)]
    ours, theirs = map(statistics.median, zip(*rounds, strict=True))
    return [Cost("a launch, on 1,024 floats", ours, "torch.add(out=)", theirs, "us", theirs, machine())]


def _fresh_row_sums() -> str:
    """Its code is new to the driver's cache as well as to ours."""
    return (
        (ROOT / "examples/row_sums.scu").read_text().replace("void row_sums", f"void k{secrets.token_hex(8)}")
    )


def _use(text: str, a: torch.Tensor, out: torch.Tensor, cache: bool) -> safecuda.Module:
    module = safecuda.compile(text, cache=cache)
    module[dir(module)[0]](a=a, out=out)
    safecuda.synchronize()
    return module


def load_cost() -> list[Cost]:
    a, out = torch.randn(8, 64, device="cuda"), torch.empty(8, device="cuda")

    def milliseconds(text: str) -> float:
        out.zero_()
        start = time.perf_counter()
        module = _use(text, a, out, cache=True)
        elapsed = time.perf_counter() - start
        del module
        torch.testing.assert_close(out, a.sum(1))
        return elapsed * 1e3

    with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ, SAFECUDA_CACHE=folder):
        pairs = [
            (milliseconds(text), milliseconds(text)) for text in (_fresh_row_sums() for _ in range(LOADS))
        ]
    cold, cached = map(statistics.median, zip(*pairs, strict=True))
    return [
        Cost("a cached load of the row sums, and a launch", cached, "cold", cold, "ms", cold / 10, machine())
    ]


def _megabytes_in_use() -> tuple[float, float]:
    """The process's resident memory, and the whole GPU's."""
    gc.collect()
    torch.cuda.synchronize()
    free, total = torch.cuda.mem_get_info()
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / 1e6, (total - free) / 1e6


def _growth(name: str, step: Callable[[], object], count: int) -> list[Cost]:
    def after(steps: int) -> tuple[float, float]:
        for _ in range(steps):
            step()
        return _megabytes_in_use()

    sizes = zip(("host", "GPU"), after(count // 20), after(count), strict=True)
    return [
        Cost(
            f"{where} memory after {count:,} {name}",
            end,
            "before",
            start,
            "MB",
            start + NOISE_MEGABYTES,
            machine(),
        )
        for where, start, end in sizes
    ]


def memory_growth() -> list[Cost]:
    a, out = torch.randn(8, 64, device="cuda"), torch.empty(8, device="cuda")
    row_sums, text = load("examples/row_sums.scu").row_sums, _fresh_row_sums()
    return [
        *_growth("launches", lambda: row_sums(a=a, out=out), 100_000),
        *_growth("rounds of compile, launch and drop", lambda: _use(text, a, out, cache=False), 1000),
    ]


COSTS = {"launch cost": launch_cost, "load cost": load_cost, "memory growth": memory_growth} | facts.COSTS
