"""Holds `safecuda report` against a GPU: its sectors and bank conflicts against Nsight Compute's counters, and its
predicted times against measured ones."""

import argparse
import csv
import json
import re
import statistics
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from .report import table

ROOT = Path(__file__).resolve().parents[1]
RECORDED = ROOT / "bench/model.json"
GENERATED = re.compile(r"(?<=<!-- model -->\n).*(?=<!-- end of model -->)", re.DOTALL)

LINE = {"n": 2**26}
SQUARE = {"height": 8192, "width": 8192}
ROWS = {"m": 16384, "n": 4096}
PRODUCT = {"m": 2048, "n": 2048, "k": 2048}
CUBE = {"nz": 256, "ny": 512, "nx": 512}
# The prediction's constants were fitted to these,
FITTED: dict[str, Mapping[str, float]] = {
    "add": LINE,
    "saxpy": LINE | {"alpha": 0.5},
    "row_sums": ROWS,
    "dot_product": LINE,
    "softmax": ROWS,
    "layer_norm": ROWS | {"epsilon": 1e-5},
    "max_pool": {"channels": 64, "h": 1024, "w": 1024},
    "black_scholes": {"n": 2**25, "rate": 0.02, "volatility": 0.3},
    "transpose_naive": SQUARE,
    "transpose_tiled": SQUARE,
    "transpose_padded": SQUARE,
    "transpose_swizzled": SQUARE,
    "stencil_1d": LINE,
    "stencil_2d": {"ny": 8192, "nx": 8192},
    "stencil_3d": CUBE,
    "stencil_3d_marching": CUBE,
    "red_black_relaxation": {"ny": 8192, "nx": 8192, "colour": 0},
    "convolution_rows": {"h": 8192, "w": 8192},
    "convolution_columns": {"h": 8192, "w": 8192},
    "reduce_2_strided": LINE,
    "reduce_3_sequential": LINE,
    "reduce_6_unrolled": LINE,
    "reduce_7_grid_stride": LINE | {"blocks": 2048},
    "scan_brent_kung": LINE,
    "scan_blelloch": LINE,
    "scan_blelloch_padded": LINE,
    "scan_warp_shuffle": LINE,
    "fft_stockham": {"batch": 65536},
    "fft_stockham_pass": {"n": 2**25, "span": 4},
    "matmul_tiled": PRODUCT,
    "sgemm/1_naive": PRODUCT,
    "sgemm/3_register_tiles": PRODUCT,
}

# and not to these.
UNSEEN: dict[str, Mapping[str, float]] = {
    "reduce_1_divergent": {"n": 50_000_017},
    "reduce_4_add_on_load": {"n": 90_000_001},
    "scan_kogge_stone": {"n": 40_000_003},
    "bitonic_sort_step": {"n": 2**26, "j": 1024, "k": 4096},
    "floyd_warshall": {"n": 7001, "k": 77},
    "gaussian_elimination": {"n": 7001, "k": 77},
    "game_of_life": {"height": 10_001, "width": 12_003},
    "histogram": {"n": 2**28},
    "tiles/add": {"n": 70_000_001},
    "tiles/softmax": {"m": 70_000, "n": 1000},
    "tiles/layer_norm": {"m": 70_000, "n": 999, "epsilon": 1e-5},
    "tiles/rms_norm": {"m": 300_000, "n": 512, "epsilon": 1e-5},
    "tiles/matmul_bias_gelu": {"m": 4096, "n": 4096, "k": 4096},
}
EXAMPLES = FITTED | UNSEEN
SHOWN = """add saxpy row_sums softmax transpose_naive transpose_tiled transpose_padded stencil_2d convolution_rows
reduce_2_strided""".split()
FIGURES, TOLERANCES = ("Sectors", "Conflicts", "Time"), (0.1, 0.1, 0.25)

SECTORS = [f"l1tex__t_sectors_pipe_lsu_mem_global_op_{op}.sum" for op in ("ld", "st", "red", "atom")]
PASSES, LEAST_PASSES = "memory_l1_wavefronts_shared", "memory_l1_wavefronts_shared_ideal"
# These only help to find out why a figure is off.
DETAILS = [
    *(f"l1tex__t_requests_pipe_lsu_mem_global_op_{op}.sum" for op in ("ld", "st")),
    *(f"l1tex__data_bank_conflicts_pipe_lsu_mem_shared_op_{op}.sum" for op in ("ld", "st")),
    "dram__bytes_read.sum",
    "dram__bytes_write.sum",
    "lts__t_sectors.sum",
    "smsp__inst_executed.sum",
    "launch__grid_size",
    "launch__registers_per_thread",
]


def launcher(example: str, device: str, values: Mapping[str, float]) -> Any:
    """Launches the example's one kernel on random arrays."""
    import safecuda
    import torch
    from safecuda._parameters import TYPES
    from safecuda._shapes import evaluate

    path = ROOT / f"examples/{example}.scu"
    kernel = safecuda.load(path)[re.findall(r"__global__ void (\w+)", path.read_text())[0]]
    dtypes = {ours: getattr(torch, theirs) for theirs, ours in TYPES.items()}
    arrays = {}
    for array in (parameter for parameter in kernel.parameters if parameter.extents):
        numbers = torch.rand([evaluate(extent, values) for extent in array.extents], device=device)
        dtype = dtypes[array.type]
        arrays[array.name] = (numbers if dtype.is_floating_point else 100 * numbers).to(dtype)
    return lambda: kernel(**values, **arrays)


def launch_each_once() -> None:
    import torch

    for example, values in EXAMPLES.items():
        launch = launcher(example, "cuda", values)
        torch.cuda.synchronize()
        torch.cuda.profiler.start()
        launch()
        torch.cuda.synchronize()
        torch.cuda.profiler.stop()


def parse_counters(log: str) -> list[dict[str, float]]:
    """For each launch, from Nsight Compute's raw page. Its second row holds the units."""
    rows = list(csv.DictReader(line for line in log.splitlines() if line.startswith('"')))[1:]
    names = [*SECTORS, PASSES, LEAST_PASSES, *DETAILS]
    return [
        {name: float(row[name].replace(",", "")) for name in names if re.match(r"\d", row.get(name, ""))}
        for row in rows
    ]


def measure(path: Path) -> None:
    """The times are saved first, since not every machine lets the counters be read."""
    import torch

    from .harness import time_in_turn

    rows: dict[str, dict[str, Any]] = {}
    for example, values in EXAMPLES.items():
        seconds = statistics.median(time_in_turn({"": launcher(example, "cuda", values)})[""])
        rows[example] = {"values": values, "us": round(seconds * 1e6, 1)}
    measured = {"gpu": torch.cuda.get_device_name(), "examples": rows}
    path.write_text(json.dumps(measured, indent=1) + "\n")

    log = path.with_suffix(".csv")
    metrics = ",".join([*SECTORS, PASSES, LEAST_PASSES, *DETAILS])
    options = "--profile-from-start off --clock-control none --csv --page raw --print-units base".split()
    child = [sys.executable, "-c", "from bench.model import launch_each_once; launch_each_once()"]
    subprocess.run(["ncu", *options, "--metrics", metrics, "--log-file", log, *child], cwd=ROOT, check=True)
    for row, counters in zip(rows.values(), parse_counters(log.read_text()), strict=True):
        row["counters"] = counters
    path.write_text(json.dumps(measured, indent=1) + "\n")


class Pair(NamedTuple):
    reported: float
    measured: float

    @property
    def error(self) -> float:
        return (self.reported - self.measured) / max(self.measured, 1)

    def cells(self, unit: float) -> list[str]:
        return [f"{self.measured / unit:.4g}", f"{round(self.error * 100):+d}%" if any(self) else ""]


class Comparison(NamedTuple):
    sectors: Pair
    conflicts: Pair
    microseconds: Pair
    bound: float
    limit: str  # What the report says takes longest.

    @property
    def errors(self) -> tuple[float, float, float]:
        return self.sectors.error, self.conflicts.error, self.microseconds.error


def compare(command: Path, gpu: str, example: str, row: dict[str, Any]) -> Comparison:
    values = [f"{name}={value}" for name, value in row["values"].items()]
    key = re.findall(r"[A-Z]\d00|\d090", gpu)[0]
    line = [command, "report", ROOT / f"examples/{example}.scu", *values, "--gpu", key, "--format=json"]
    (kernel,) = json.loads(subprocess.run(line, check=True, stdout=subprocess.PIPE).stdout)["kernels"]

    def total(figure: str) -> float:
        # The counters leave TMA out.
        accesses = [access for access in kernel["accesses"] if access["engine"] != "TMA"]
        return float(sum(access.get(figure, 0) * access["requests"] for access in accesses))

    counters, time = row["counters"], kernel["time"]
    return Comparison(
        Pair(total("sectors"), sum(counters[name] for name in SECTORS)),
        Pair(total("bank_conflicts"), counters.get(PASSES, 0) - counters.get(LEAST_PASSES, 0)),
        Pair(time["predicted_us"], row["us"]),
        time["bound_us"],
        next(iter(time["demands_us"])),
    )


def tabulate(comparisons: dict[str, Comparison]) -> str:
    rows = [
        [
            "Example",
            "Sectors, M",
            "Error",
            "Conflicts, M",
            "Error",
            "Time, us",
            "Error",
            "Bound, us",
            "Mostly for",
        ]
    ]
    for example, (sectors, conflicts, time, bound, limit) in comparisons.items():
        rows.append(
            [example, *sectors.cells(1e6), *conflicts.cells(1e6), *time.cells(1), f"{bound:.0f}", limit]
        )
    return table(rows)


def summarise(comparisons: dict[str, Comparison]) -> str:
    """How many of each set are within the tolerances, and which are not."""
    rows = [
        ["Examples", *(f"{name} within {most:.0%}" for name, most in zip(FIGURES, TOLERANCES, strict=True))]
    ]
    for title, examples in ("Those that the times were fitted to", FITTED), ("Others", UNSEEN):
        found = {example: comparisons[example] for example in examples if example in comparisons}
        cells = []
        for index, most in enumerate(TOLERANCES):
            errors = {example: comparison.errors[index] for example, comparison in found.items()}
            missed = [f"{example} {error:+.0%}" for example, error in errors.items() if abs(error) > most]
            cells.append(
                f"{len(found) - len(missed)} of {len(found)}" + (f"; {', '.join(missed)}" if missed else "")
            )
        if found:
            rows.append([title, *cells])
    return table(rows)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.model", description=__doc__)
    parser.add_argument(
        "--measure", action="store_true", help="writes JSON anew, with a GPU, PyTorch and ncu"
    )
    parser.add_argument("--record", action="store_true", help="updates the table in docs/")
    parser.add_argument("--command", type=Path, default=ROOT / "build/bin/safecuda")
    parser.add_argument(
        "json", nargs="?", type=Path, default=RECORDED, metavar="JSON", help="the measurements"
    )
    options = parser.parse_args()
    if options.measure:
        return measure(options.json.resolve())
    measured = json.loads(options.json.read_text())
    comparisons = {
        example: compare(options.command, measured["gpu"], example, row)
        for example, row in measured["examples"].items()
    }
    print(tabulate(comparisons), summarise(comparisons), sep="\n", end="")
    if options.record:
        shown = tabulate({example: comparisons[example] for example in SHOWN})
        text = f"\nOn {measured['gpu']}:\n\n{shown}\n{summarise(comparisons)}\n"
        page = ROOT / "docs/report.md"
        page.write_text(GENERATED.sub(lambda _: text, page.read_text()))


if __name__ == "__main__":
    main()
