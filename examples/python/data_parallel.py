"""Trains a small network with a safecuda activation, on one process for each GPU.

    torchrun --standalone --nproc-per-node=gpu examples/python/data_parallel.py
    torchrun --standalone --nproc-per-node=2 examples/python/data_parallel.py --device=cpu

It checks the weights against one process that sees every batch and uses PyTorch's own activation.
"""

import argparse
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import safecuda
import torch
import torch.distributed as distributed
from safecuda.torch import custom_op

STEPS, BATCH, FEATURES, HIDDEN = 20, 16, 4, 24

kernels = safecuda.load(Path(__file__).with_name("swish.scu"))
swish = custom_op("example::swish", kernels.swish, backward=kernels.swish_backward, zeroed=False)


class Network(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, activation: Callable[[torch.Tensor], torch.Tensor]) -> None:
        super().__init__()
        torch.manual_seed(0)
        self.first = torch.nn.Linear(FEATURES, HIDDEN)
        self.activation = activation
        self.second = torch.nn.Linear(HIDDEN, 1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.second(self.activation(self.first(x)))


def train(network: Any, batches: torch.Tensor) -> float:
    """Fits the sine of each row's sum, and gives the last loss."""
    optimizer = torch.optim.SGD(network.parameters(), lr=0.1)
    for x in batches:
        optimizer.zero_grad()
        loss = torch.nn.functional.mse_loss(network(x), x.sum(1, keepdim=True).sin())
        loss.backward()
        optimizer.step()
    return float(loss.detach())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--device", choices=["cpu", "cuda"], default="cuda" if torch.cuda.is_available() else "cpu"
    )
    device = parser.parse_args().device
    if device == "cuda":
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    distributed.init_process_group("nccl" if device == "cuda" else "gloo")
    rank, processes = distributed.get_rank(), distributed.get_world_size()

    network = Network(swish).to(device)
    batches = torch.rand(STEPS, processes, BATCH, FEATURES).to(device)
    loss = train(torch.nn.parallel.DistributedDataParallel(network), batches[:, rank])
    safecuda.synchronize()

    reference = Network(torch.nn.functional.silu).to(device)
    train(reference, batches.flatten(1, 2))
    torch.testing.assert_close(network.state_dict(), reference.state_dict())
    distributed.barrier()
    if rank == 0:
        print(f"{processes} processes agree with PyTorch alone; the loss is {loss:.4f}")
    distributed.destroy_process_group()


if __name__ == "__main__":
    main()
