"""Times examples/add.scu and examples/row_sums.scu against PyTorch, on one GPU and in one process.

It needs PyTorch and CuPy. Each result is checked first.
"""

import argparse
import statistics
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

import cupy  # type: ignore[import-not-found]
import numpy
import torch

ROOT = Path(__file__).resolve().parent.parent
THREADS = 256
SHARED_BYTES = 128
ROUNDS = 15
LAUNCHES = 20

Work = Callable[[], object]


def load(safecuda: Path, source: Path, kernel: str, blocks: int, *arguments: object) -> Work:
    """Gives a launch of the kernel's aligned variant, on the default stream, which PyTorch uses too."""
    with tempfile.NamedTemporaryFile(suffix=".ptx") as ptx:
        subprocess.run([safecuda, "build", source, "--variant", "aligned", "-o", ptx.name], check=True)
        function = cupy.RawModule(path=ptx.name).get_function(kernel)
    values = tuple(numpy.uint64(a.data_ptr()) if isinstance(a, torch.Tensor) else a for a in arguments)
    return lambda: function((blocks,), (THREADS,), values, shared_mem=SHARED_BYTES)


def seconds_of(work: Work) -> float:
    start, end = (cupy.cuda.Event() for _ in range(2))
    work()  # Keeps the GPU busy while the first timed launch is queued.
    start.record()
    for _ in range(LAUNCHES):
        work()
    end.record()
    end.synchronize()
    return float(cupy.cuda.get_elapsed_time(start, end)) / 1e3 / LAUNCHES


def compare(name: str, moved_bytes: int, ours: Work, theirs: Work) -> None:
    rounds = [(seconds_of(ours), seconds_of(theirs)) for _ in range(ROUNDS)]
    our_rate, their_rate = (
        moved_bytes / statistics.median(times) / 1e9 for times in zip(*rounds, strict=True)
    )
    print(f"{name:10} {our_rate:5.0f} GB/s, PyTorch {their_rate:5.0f} GB/s: {our_rate / their_rate:.3f}")


def add(safecuda: Path, source: Path) -> None:
    n = 2**28
    a, b = (torch.randn(n, device="cuda") for _ in range(2))
    out = torch.full_like(a, torch.nan)
    ours = load(safecuda, source, "add", n // 1024, numpy.int64(n), a, b, out)
    ours()
    torch.testing.assert_close(out, a + b, rtol=0, atol=0)
    compare(source.stem, 3 * a.nbytes, ours, lambda: torch.add(a, b, out=out))


def row_sums(safecuda: Path, source: Path) -> None:
    n = 16384
    a = torch.randn(n, n, device="cuda")
    out = torch.full((n,), torch.nan, device="cuda")
    ours = load(safecuda, source, "row_sums", n, numpy.int32(n), numpy.int32(n), a, out)
    ours()
    torch.testing.assert_close(out.double(), a.double().sum(dim=1), rtol=0, atol=1e-3)
    compare(source.stem, a.nbytes + out.nbytes, ours, lambda: torch.sum(a, dim=1, out=out))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--safecuda", type=Path, default=ROOT / "build/bin/safecuda")
    options = parser.parse_args()
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}")
    add(options.safecuda, ROOT / "examples/add.scu")
    row_sums(options.safecuda, ROOT / "examples/row_sums.scu")


if __name__ == "__main__":
    main()
