"""Runs transformer_block.scu, on a GPU if there is one, and checks it against PyTorch's own layers."""

from pathlib import Path

import safecuda
import torch
from torch.nn import functional

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
BATCH, LENGTH, HEADS = (4, 1000, 16) if DEVICE == "cuda" else (2, 37, 2)
WIDTH, HIDDEN = 64 * HEADS, 256 * HEADS

kernels = safecuda.load(Path(__file__).with_suffix(".scu"), deny_unsafe=True)
Weights = dict[str, torch.Tensor]


def by_head(tokens: torch.Tensor) -> torch.Tensor:
    """A view as (batch, heads, length, 64)."""
    return tokens.unflatten(0, (BATCH, LENGTH)).unflatten(2, (HEADS, 64)).transpose(1, 2)


def block(x: torch.Tensor, w: Weights) -> torch.Tensor:
    qkv, mixed, y = x.new_empty(len(x), 3 * WIDTH), torch.empty_like(x), torch.empty_like(x)
    kernels.project(x, w["first_gain"], w["qkv"], qkv)
    kernels.attend(*map(by_head, qkv.chunk(3, 1)), by_head(mixed))
    kernels.finish(x, mixed, w["out"], w["second_gain"], w["shift"], w["up"], w["bias"], w["down"], y)
    return y


def block_in_pytorch(x: torch.Tensor, w: Weights) -> torch.Tensor:
    qkv = functional.rms_norm(x, (WIDTH,), w["first_gain"], 1e-5) @ w["qkv"].T
    q, k, v = map(by_head, qkv.chunk(3, 1))
    mixed = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
    x = x + mixed.transpose(1, 2).reshape(x.shape) @ w["out"].T
    normal = functional.layer_norm(x, (WIDTH,), w["second_gain"], w["shift"])
    return x + functional.gelu(normal @ w["up"].T + w["bias"]) @ w["down"].T


def random(*shape: int) -> torch.Tensor:
    return torch.randn(shape, device=DEVICE, dtype=torch.bfloat16)


torch.manual_seed(0)
matrices = {"qkv": (3 * WIDTH, WIDTH), "out": (WIDTH, WIDTH), "up": (HIDDEN, WIDTH), "down": (WIDTH, HIDDEN)}
weights = {name: random(*shape) / shape[1] ** 0.5 for name, shape in matrices.items()}
weights |= {name: random(WIDTH) for name in ("first_gain", "second_gain", "shift")} | {"bias": random(HIDDEN)}
inputs = random(BATCH * LENGTH, WIDTH)

wanted = block_in_pytorch(inputs.float(), {name: weight.float() for name, weight in weights.items()})
error = float((block(inputs, weights) - wanted).norm() / wanted.norm())
print(f"relative error against PyTorch in float: {error:.4f}")
assert error < 0.01
