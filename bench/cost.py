"""Measures the time and memory that a command takes."""

import os
import statistics
import subprocess
import time
from typing import NamedTuple


class Cost(NamedTuple):
    wall_seconds: float
    cpu_seconds: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.wall_seconds * 1e3:8.0f} {self.cpu_seconds * 1e3:8.0f} {self.megabytes:8.0f}"


def run_once(command: list[str]) -> Cost:
    """The CPU time includes that of child processes, and the memory is the largest process's peak."""
    environment = {**os.environ, "SAFECUDA_CACHE": "off"}
    quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
    start = time.perf_counter()
    _, status, usage = os.wait4(os.posix_spawnp(command[0], command, environment, file_actions=quiet), 0)
    if status != 0:
        raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), command)
    return Cost(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6)


def median(costs: list[Cost]) -> Cost:
    return Cost(*map(statistics.median, zip(*costs, strict=True)))
