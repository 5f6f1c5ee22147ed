"""Compares the time and memory that safecuda and nvcc take to turn the row sums into PTX."""

import argparse
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
RUNS = 11


def run_once(command: list[str]) -> tuple[float, float]:
    """Gives seconds, and the peak megabytes of the largest process."""
    start = time.perf_counter()
    _, status, usage = os.wait4(os.posix_spawnp(command[0], command, os.environ), 0)
    if status != 0:
        raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), command)
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--safecuda", default=ROOT / "build/bin/safecuda")
    options = parser.parse_args()
    commands = {
        "safecuda": [
            str(options.safecuda),
            "build",
            str(ROOT / "examples/row_sums.scu"),
            "--arch=sm_90",
            "--variant=aligned",
        ],
        "nvcc -ptx": ["nvcc", "-ptx", str(ROOT / "bench/row_sums.cu"), "-arch=sm_90"],
    }
    with tempfile.TemporaryDirectory() as folder:
        for name, command in commands.items():
            runs = [run_once([*command, "-o", f"{folder}/out.ptx"]) for _ in range(RUNS)]
            seconds, megabytes = zip(*runs, strict=True)
            print(f"{name:10} {statistics.median(seconds) * 1e3:6.0f} ms {max(megabytes):6.0f} MB")


if __name__ == "__main__":
    main()
