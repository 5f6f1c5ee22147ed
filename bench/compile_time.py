"""Compares the time and memory that safecuda and nvcc take to turn the row sums into PTX."""

import argparse
import statistics
import tempfile
from pathlib import Path

from .cost import run_once

ROOT = Path(__file__).resolve().parent.parent
RUNS = 11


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
            seconds, _, megabytes = zip(*runs, strict=True)
            print(f"{name:10} {statistics.median(seconds) * 1e3:6.0f} ms {max(megabytes):6.0f} MB")


if __name__ == "__main__":
    main()
