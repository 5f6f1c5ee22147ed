"""Times `safecuda check` over the examples against `nvcc -ptx`, and shows how it grows with a kernel's length."""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from .cost import Cost, median, run_once

ROOT = Path(__file__).resolve().parent.parent
GRID = "@ {block == ceil_div(n, 256), thread == 256}"


def shared_exchanges(length: int) -> str:
    """Straight-line code on one shared array. Each step has one written barrier, and needs one inserted."""
    steps = "".join(
        f"s[t] = x; __syncthreads(); x += s[(t + {step % 255 + 1}) % 256];\n" for step in range(length)
    )
    return f"""__global__ void k(int n, float a[n]) {GRID} {{
      int t = threadIdx.x, i = blockIdx.x * 256 + t;
      float x = i < n ? a[i] : 0;
      invoke(block) {{ SHARED float s[256]; {steps} }}
      if (i < n) a[i] = x;
    }}"""


def global_accesses(length: int) -> str:
    """Reads and writes of one global array, with no barrier to part them."""
    steps = "".join(f"a[{step + 1}][i] += a[{step}][i];\n" for step in range(length))
    return f"""__global__ void k(int n, float a[{length + 1}][n]) {GRID} {{
      int i = blockIdx.x * 256 + threadIdx.x;
      if (i < n) {{ {steps} }}
    }}"""


def calls(length: int) -> str:
    """Calls to a block's reduction, whose shared memory each one reuses."""
    steps = "".join(f"x = total(x + {step});\n" for step in range(length))
    return f"""__device__ float total(float x) @ {{block == 1, thread == 256}} {{
      SHARED float s[256];
      s[threadIdx.x] = x;
      for (int d = 128; d > 0; d /= 2)
        if (threadIdx.x < d) s[threadIdx.x] += s[threadIdx.x + d];
      return s[0];
    }}
    __global__ void k(int n, float a[n]) {GRID} {{
      int i = blockIdx.x * 256 + threadIdx.x;
      float x = i < n ? a[i] : 0;
      {steps}
      if (i < n) a[i] = x;
    }}"""


def loops(length: int) -> str:
    """Grid-stride loops that all update one array."""
    steps = "".join(
        f"for (long i = rank(thread); i < n; i += size(thread)) a[i] = a[i] * b[i] + {step};\n"
        for step in range(length)
    )
    return f"__global__ void k(int n, float a[n], const float b[n]) @ {{block >= 1}} {{ {steps} }}"


SHAPES: list[Callable[[int], str]] = [shared_exchanges, global_accesses, calls, loops]


class Bench(NamedTuple):
    safecuda: Path
    runs: int
    folder: Path

    def measure(self, *command: str | Path) -> Cost:
        return median([run_once(list(map(str, command))) for _ in range(self.runs)])

    def check(self, file: Path) -> Cost:
        return self.measure(self.safecuda, "check", file, "--arch=sm_90")

    def examples(self) -> None:
        nvcc = self.measure(
            "nvcc", "-ptx", "-arch=sm_90", ROOT / "bench/row_sums.cu", "-o", self.folder / "out.ptx"
        )
        costs = {file.stem: self.check(file) for file in sorted((ROOT / "examples").glob("*.scu"))}
        rows = sorted(costs.items(), key=lambda row: row[1].cpu_seconds)
        rows += [(f"median of {len(costs)}", median(list(costs.values()))), ("nvcc -ptx", nvcc)]
        for name, cost in rows:
            print(f"{name:28} {cost}   {ratios(cost, nvcc)}")

    def growth(self, shape: Callable[[int], str], length: int) -> None:
        file = self.folder / "long.scu"
        costs = []
        for steps in (length, 10 * length):
            file.write_text(shape(steps))
            costs.append(self.check(file))
            print(
                f"{f'{shape.__name__} x {steps}':28} {costs[-1]}   {ratios(costs[-1], costs[0])}", flush=True
            )


def ratios(cost: Cost, base: Cost) -> str:
    return " ".join(f"{mine / theirs:7.2f}" for mine, theirs in zip(cost, base, strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--safecuda", type=Path, default=ROOT / "build/bin/safecuda")
    parser.add_argument("--runs", type=int, default=5, help="each figure is the median of this many")
    parser.add_argument("--length", type=int, default=5, help="steps in the shorter kernel of each shape")
    options = parser.parse_args()
    print(f"{'':28} {'wall ms':>8} {'CPU ms':>8} {'MB':>8}   the same, over nvcc's or the shorter kernel's")
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(options.safecuda, options.runs, Path(folder))
        bench.examples()
        for shape in SHAPES:
            bench.growth(shape, options.length)


if __name__ == "__main__":
    main()
