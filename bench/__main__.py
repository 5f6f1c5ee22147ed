"""Checks and times safecuda's kernels beside their peers. It needs a GPU, and PyTorch built for it."""

import argparse
import re
import sys
import traceback
from pathlib import Path

import torch

from . import harness, overheads, report
from .results import Results


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument(
        "pattern", nargs="?", type=re.compile, default="", help="runs only the names that match"
    )
    parser.add_argument("--list", action="store_true", help="prints the names, and runs nothing")
    parser.add_argument(
        "--out", type=Path, default=harness.ROOT / "build/bench", help="for the JSON and the plot"
    )
    parser.add_argument("--record", action="store_true", help="also updates the table and the plot in docs/")
    parser.add_argument(
        "--from", dest="earlier", type=Path, metavar="JSON", help="takes an earlier run's results"
    )
    return parser.parse_args()


def run(pattern: re.Pattern[str], path: Path) -> tuple[Results, list[str]]:
    """Also gives the names that failed. One failure, or a run cut short, does not lose the rest."""
    workloads = {workload.name: workload for workload in harness.all_workloads()}
    names = [name for name in [*workloads, *overheads.COSTS] if pattern.search(name)]
    if not names:
        sys.exit(f"bench: no name matches `{pattern.pattern}`: --list prints them")
    if not torch.cuda.is_available():
        sys.exit("bench: it needs a GPU, and PyTorch built for CUDA")
    path.parent.mkdir(parents=True, exist_ok=True)
    results, failed = Results(), []
    for name in names:
        print(name, file=sys.stderr, flush=True)
        try:
            if name in workloads:
                results.speeds.append(harness.measure(workloads[name]))
            else:
                results.costs += overheads.COSTS[name]()
        except Exception:
            traceback.print_exc(limit=-3)
            failed.append(name)
        torch.cuda.empty_cache()
        results.write(path)
    return results, failed


def main() -> None:
    options = parse()
    if options.list:
        print(*(workload.name for workload in harness.all_workloads()), *overheads.COSTS, sep="\n")
        return
    failed: list[str] = []
    if options.earlier:
        results = Results.read(options.earlier)
    else:
        results, failed = run(options.pattern, options.out / "results.json")
        if results.speeds:
            report.plot(results, options.out / "performance.svg")
    print(report.tables(results), end="")
    if options.record:
        report.record(results, harness.ROOT)
    if failed:
        sys.exit(f"bench: failed: {'; '.join(failed)}")


if __name__ == "__main__":
    main()
