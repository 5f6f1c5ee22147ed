"""`arrive` against CUDA's fence and atomic, in blocks that do little else. It needs nvcc."""

import torch

from ..harness import Contest, launch, load, workload
from .library import peer


@workload("last-block sums, 4096 rows of 16 blocks", floor=0.99, rows=4096, splits=16)
@workload("last-block sums, 8 rows of 16 blocks", rows=8, splits=16)
def last_block_sums(rows: int, splits: int) -> Contest:
    x = torch.randn(rows, splits, 1024, device="cuda")
    parts, y = torch.empty(rows, splits, 256, device="cuda"), torch.empty(rows, 256, device="cuda")
    by_hand = peer("last_block_sums", y, x, parts, y, rows, splits, source="latches_peers.cu")
    return Contest(
        ours=launch(load("bench/workloads/latches.scu").last_block_sums, y, x, parts, y),
        peers={"fence and atomic": by_hand},
        reference=lambda: x.double().view(rows, -1, 256).sum(dim=1),
        tolerance=1e-5,
        moved_bytes=x.nbytes + parts.nbytes + y.nbytes,
    )
