"""The first two examples, which do little but move memory."""

import torch

from ..harness import Contest, launch, load, workload


@workload("add, float, 2^28", floor=0.99, n=2**28)
@workload("add, float, 2^28 + 3", n=2**28 + 3)
def add(n: int) -> Contest:
    a, b, out = (torch.randn(n, device="cuda") for _ in range(3))
    return Contest(
        ours=launch(load("examples/add.scu").add, out, a, b, out),
        peers={"torch.add": lambda: torch.add(a, b, out=out)},
        reference=lambda: a + b,
        moved_bytes=3 * a.nbytes,
    )


@workload("row sums, float, 16384 x 16384", floor=1.0, m=16384, n=16384)
@workload("row sums, float, 16383 x 16385", m=16383, n=16385)
def row_sums(m: int, n: int) -> Contest:
    a, out = torch.randn(m, n, device="cuda"), torch.empty(m, device="cuda")
    return Contest(
        ours=launch(load("examples/row_sums.scu").row_sums, out, a, out),
        peers={"torch.sum": lambda: torch.sum(a, dim=1, out=out)},
        reference=lambda: a.double().sum(dim=1),
        tolerance=1e-5,
        moved_bytes=a.nbytes + out.nbytes,
    )
