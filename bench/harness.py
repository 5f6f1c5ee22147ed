"""Checks safecuda and its peers against a reference, and times them in turn."""

import functools
import importlib
import math
import pkgutil
import statistics
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safecuda
import torch

from .results import OURS, Speed

ROOT = Path(__file__).resolve().parents[1]
ROUNDS = 15
BATCH_SECONDS = 3e-3
MAX_BATCH = 50
CYCLES_PER_SECOND = 2e9

# Queues its work on PyTorch's current stream, and gives the tensor, or the tuple of them, that it writes.
Run = Callable[[], Any]


@dataclass
class Contest:
    ours: Run
    peers: Mapping[str, Run]
    reference: Run  # Best in a wider type.
    tolerance: float = 0  # On the norm of the error over the reference's. Integers must be equal.
    moved_bytes: float = 0  # Either this, held against a copy,
    flops: float = 0  # or this, held against a bfloat16 product if it uses `tensor_cores`.
    tensor_cores: bool = True
    reset: Callable[[], object] | None = None  # Before each check, where a run reads what it writes.
    note: str = ""
    mean: str = ""  # These two are as in Speed.
    mean_floor: float | None = None


@dataclass
class Workload:
    name: str
    make: Callable[[], Contest]
    floor: float | None  # The least speed over the fastest peer's that is acceptable.


class WrongResult(Exception):
    pass


_workloads: list[Workload] = []
Maker = Callable[..., Contest]


def workload(name: str, /, *, floor: float | None = None, **arguments: object) -> Callable[[Maker], Maker]:
    """Registers a call, with these arguments, of the function that it decorates. It may be stacked."""

    def register(make: Maker) -> Maker:
        same = [i for i, other in enumerate(_workloads) if getattr(other.make, "func", None) is make]
        # Stacked decorators apply from the bottom up.
        _workloads.insert(
            min(same, default=len(_workloads)), Workload(name, functools.partial(make, **arguments), floor)
        )
        return make

    return register


def all_workloads() -> list[Workload]:
    for module in pkgutil.iter_modules([str(ROOT / "bench/workloads")]):
        importlib.import_module(f"bench.workloads.{module.name}")
    return _workloads


@functools.cache
def load(path: str, arch: str | None = None) -> safecuda.Module:
    """A file of the project, which may not use `unsafe`."""
    return safecuda.load(ROOT / path, arch=arch, deny_unsafe=True)


def launch(entry: Callable[..., object], result: Any, /, *args: object, **kwargs: object) -> Run:
    """The run that calls `entry` with these arguments, and so writes `result`."""

    def run() -> Any:
        entry(*args, **kwargs)
        return result

    return run


def _tensors(result: Any) -> Sequence[torch.Tensor]:
    return [
        torch.from_dlpack(r) if not torch.is_tensor(r) else r
        for r in (result if isinstance(result, tuple) else (result,))
    ]


def check(contest: Contest) -> None:
    """Raises WrongResult unless every contestant writes the reference's result over poison."""
    reset = contest.reset or (lambda: None)
    reset()
    wanted = [tensor.clone() for tensor in _tensors(contest.reference())]
    for name, run in {OURS: contest.ours, **contest.peers}.items():
        for tensor in _tensors(run()):
            tensor.fill_(math.nan if tensor.is_floating_point() else 113)
        reset()
        for got, want in zip(_tensors(run()), wanted, strict=True):
            _compare(name, got, want, contest.tolerance)
    safecuda.synchronize()


def _compare(name: str, got: torch.Tensor, want: torch.Tensor, tolerance: float) -> None:
    if got.shape != want.shape:
        raise WrongResult(f"{name} gave the shape {list(got.shape)}, not {list(want.shape)}")
    if not got.is_floating_point():
        if wrong := int((got.long() != want.long()).sum()):
            raise WrongResult(f"{name} got {wrong} of {got.numel()} elements wrong")
        return
    error, size = (float(torch.linalg.vector_norm(x)) for x in (got.double() - want.double(), want.double()))
    if not error <= tolerance * size:
        raise WrongResult(f"{name} is off by {error:.3g} in a result of norm {size:.3g}")


def _time_batch(run: Run, count: int, head_start: float) -> tuple[float, float]:
    """The GPU's and the host's seconds for a run. The GPU first idles, so that it never waits for the host."""
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    torch.cuda._sleep(int(head_start * CYCLES_PER_SECOND))
    began = time.perf_counter()
    run()
    start.record()
    for _ in range(count):
        run()
    end.record()
    queued = time.perf_counter()
    end.synchronize()
    return start.elapsed_time(end) / 1e3 / count, (queued - began) / (count + 1)


def time_in_turn(runs: Mapping[str, Run]) -> dict[str, list[float]]:
    """Each round times a batch of every run, and starts with a different one."""
    warm_ups = [_time_batch(run, 2, 0) for run in [*runs.values()] * 2][len(runs) :]
    count = max(2, min(MAX_BATCH, round(BATCH_SECONDS / min(gpu for gpu, _ in warm_ups))))
    head_start = min(2 * count * max(host for _, host in warm_ups), 2 * BATCH_SECONDS)
    names = list(runs)
    times: dict[str, list[float]] = {name: [] for name in names}
    for first in range(ROUNDS):
        for name in names[first % len(names) :] + names[: first % len(names)]:
            times[name].append(_time_batch(runs[name], count, head_start)[0])
    return times


def fastest(candidates: Mapping[str, Run]) -> Run:
    """Tunes: the timing that counts is made afresh, so the choice flatters nobody."""
    medians = {name: statistics.median(times) for name, times in time_in_turn(candidates).items()}
    for name, seconds in medians.items():
        print(f"  {name}: {seconds * 1e6:.1f} us", file=sys.stderr)
    return candidates[min(medians, key=medians.__getitem__)]


def _median_seconds(run: Run) -> float:
    return statistics.median(time_in_turn({"": run})[""])


@functools.cache
def copy_ceiling() -> float:
    """In GB/s, read and written."""
    source = torch.randn(2**28, device="cuda")
    copy = torch.empty_like(source)
    return float(2 * source.nbytes / 1e9 / _median_seconds(lambda: copy.copy_(source)))


@functools.cache
def tensor_core_ceiling() -> float:
    """In TFLOP/s."""
    n = 8192
    a, b, c = torch.randn(3, n, n, device="cuda", dtype=torch.bfloat16)
    return 2 * n**3 / 1e12 / _median_seconds(lambda: torch.mm(a, b.T, out=c))


def machine() -> str:
    return f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}"


def measure(workload: Workload) -> Speed:
    contest = workload.make()
    check(contest)
    times = time_in_turn({OURS: contest.ours, **contest.peers})
    safecuda.synchronize()
    low, middle, high = statistics.quantiles(times[OURS])
    if contest.flops:
        work, unit, ceiling = (
            contest.flops / 1e12,
            "TFLOP/s",
            tensor_core_ceiling() if contest.tensor_cores else None,
        )
    else:
        work, unit, ceiling = contest.moved_bytes / 1e9, "GB/s", copy_ceiling()
    medians = {name: statistics.median(seconds) for name, seconds in times.items()}
    return Speed(
        workload.name,
        medians,
        (high - low) / middle,
        work,
        unit,
        ceiling,
        workload.floor,
        machine(),
        contest.note,
        contest.mean,
        contest.mean_floor,
    )
