"""Latch kernels on data that changes at each launch, so that a stale part or a row left full gives a wrong sum."""

from pathlib import Path

import pytest
import safecuda

torch = pytest.importorskip("torch")

needs_gpu = pytest.mark.skipif(
    safecuda.gpu_name() is None or not torch.cuda.is_available(), reason="there is no GPU"
)
# One size for each way in which a group meets: alone, in part of a warp, in memory, in a warp, and by name.
KERNELS = ["by_blocks", "in_two_levels", *(f"by_groups<{size}>" for size in (1, 8, 24, 32, 64))]
LAUNCHES = 10_000


@pytest.fixture(scope="module")
def module(no_cache):
    return safecuda.load(Path(__file__).with_name("latches.scu"))


class Sums:
    """Counts wrong elements on the device, so that launches follow one another with no wait."""

    def __init__(self, kernel, device, rows, splits):
        self.kernel = kernel
        self.x = torch.randint(-99, 99, (rows, splits, 64), dtype=torch.int32, device=device)
        self.parts, self.y = torch.zeros_like(self.x), torch.zeros_like(self.x[:, 0])
        self.wrong = torch.zeros((), dtype=torch.int64, device=device)

    def launch(self):
        self.x += 1
        self.kernel(self.x, self.parts, self.y)
        self.wrong += (self.y != self.x.sum(dim=1)).sum()


@pytest.mark.parametrize("name", KERNELS)
def test_a_latch_is_empty_at_each_launch(module, name):
    sums = Sums(module[name], "cpu", 3, 2)
    for _ in range(2):
        sums.launch()
    assert sums.wrong == 0


@needs_gpu
@pytest.mark.parametrize("name", KERNELS)
def test_many_launches_on_two_streams(module, name):
    both = [(torch.cuda.Stream(), Sums(module[name], "cuda", *shape)) for shape in ((50, 37), (7, 300))]
    torch.cuda.synchronize()
    for _ in range(LAUNCHES // 2):
        for stream, sums in both:
            with torch.cuda.stream(stream):
                sums.launch()
    torch.cuda.synchronize()
    assert [int(sums.wrong) for _, sums in both] == [0, 0]


@needs_gpu
@pytest.mark.parametrize("name", KERNELS)
def test_many_replays_of_a_graph(module, name):
    sums = Sums(module[name], "cuda", 50, 37)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        sums.launch()
    for _ in range(LAUNCHES):
        graph.replay()
    assert sums.wrong == 0
