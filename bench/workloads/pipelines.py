"""The library's GEMM and attention against cuBLAS, torch.compile and cuDNN."""

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import gelu, scaled_dot_product_attention

from ..harness import Contest, launch, load, workload
from .tiles import normal

SOURCE = "bench/workloads/pipelines.scu"
OTHER_SHAPES = "GEMM, bf16, other shapes"


@workload("GEMM, bf16, 4096^3", floor=1.0, m=4096, n=4096, k=4096)
@workload("GEMM, bf16, 8192^3", floor=1.0, m=8192, n=8192, k=8192)
@workload("GEMM, bf16, 2048^3", m=2048, n=2048, k=2048, floor=0.92, mean=OTHER_SHAPES)
@workload("GEMM, bf16, 4000 x 4104 x 4040", m=4000, n=4104, k=4040, floor=0.92, mean=OTHER_SHAPES)
@workload("GEMM, bf16, 8192 x 14336 x 4096", m=8192, n=14336, k=4096, floor=0.92, mean=OTHER_SHAPES)
@workload("GEMM, bf16, 512 x 4096 x 14336", m=512, n=4096, k=14336, floor=0.92, mean=OTHER_SHAPES)
def gemm(m: int, n: int, k: int, mean: str = "") -> Contest:
    a, b, c = normal(m, k), normal(k, n), normal(m, n)
    return Contest(
        ours=launch(load(SOURCE).gemm[a.dtype], c, a, b, c),
        peers={"cuBLAS": lambda: torch.mm(a, b, out=c)},
        reference=lambda: a.float() @ b.float(),
        tolerance=4e-3,
        flops=2 * m * n * k,
        mean=mean,
    )


@workload("GEMM with bias and GELU, bf16, 4096^3", floor=1.0, n=4096)
def gemm_bias_gelu(n: int) -> Contest:
    a, b, bias, c = normal(n, n), normal(n, n) / n**0.5, normal(n), normal(n, n)

    def layer(a: torch.Tensor, b: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
        return gelu(torch.addmm(bias, a, b))

    plain, tuned = torch.compile(layer), torch.compile(layer, mode="max-autotune-no-cudagraphs")
    return Contest(
        ours=launch(load(SOURCE).gemm_bias_gelu[a.dtype], c, a, b, bias, c),
        peers={
            "torch.compile": lambda: plain(a, b, bias),
            "torch.compile, autotuned": lambda: tuned(a, b, bias),
        },
        reference=lambda: layer(a.float(), b.float(), bias.float()),
        tolerance=6e-3,
        flops=2 * n**3,
    )


@workload("attention, bf16, 4 x 16 x 4096 x 128", floor=0.9, shape=(4, 16, 4096, 128), causal=False)
@workload("attention, causal, bf16, 4 x 16 x 4096 x 128", floor=0.9, shape=(4, 16, 4096, 128), causal=True)
def attention(shape: tuple[int, int, int, int], causal: bool) -> Contest:
    q, k, v, out = (normal(*shape) for _ in range(4))
    batch, heads, n, size = shape

    def cudnn() -> torch.Tensor:
        with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
            return scaled_dot_product_attention(q, k, v, is_causal=causal)

    return Contest(
        ours=launch(load(SOURCE).attention[size, causal], out, q, k, v, out),
        peers={"cuDNN": cudnn},
        reference=lambda: scaled_dot_product_attention(q.float(), k.float(), v.float(), is_causal=causal),
        tolerance=6e-3,
        flops=(2 if causal else 4) * batch * heads * n * n * size,
    )
