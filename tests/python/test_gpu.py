import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import safecuda

if safecuda.gpu_name() is None:
    pytest.skip("there is no GPU", allow_module_level=True)
torch = pytest.importorskip("torch")
if not torch.cuda.is_available():
    pytest.skip("this PyTorch has no CUDA", allow_module_level=True)

KERNELS = Path(__file__).with_name("kernels.scu")
# Keeps a stream busy for long enough that work on another would overtake it.
DELAY_CYCLES = 200_000_000


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy")


def ones(n):
    return torch.ones(n, device="cuda")


def look_up(module, *index):
    out = ones(len(index))
    module.look_up(torch.tensor(index, dtype=torch.int32, device="cuda"), 5 * ones(3), out)
    return out


def test_a_side_stream(kernels):
    x, y = ones(100), ones(100)
    kernels.axpy(0, x, y)
    x.fill_(1)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(DELAY_CYCLES)
        x.fill_(3)
        kernels.axpy(2, x, y)
        assert y.tolist() == [7] * 100


def test_a_graph_captures_even_a_first_launch():
    module = safecuda.load(KERNELS)
    x, y = ones(100), ones(100)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        module.axpy(2, x, y)
    del module
    assert y.tolist() == [1] * 100
    x.fill_(3)
    graph.replay()
    graph.replay()
    assert y.tolist() == [13] * 100


def test_a_graph_captures_a_host_function_s_scratch(kernels):
    index, table, out = torch.zeros(4, dtype=torch.int32, device="cuda"), ones(3), ones(4)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        kernels.look_up_twice(index, table, out)
    graph.replay()
    graph.replay()
    assert out.tolist() == [5] * 4


def test_cupy_on_a_side_stream_and_in_a_graph(kernels, cupy):
    with cupy.cuda.Stream(non_blocking=True) as stream:
        a = cupy.arange(54, dtype="float32").reshape(6, 9)[::2, 1:].T
        out = cupy.zeros(8, "float32")
        stream.begin_capture()
        kernels.row_totals(a, out)
        graph = stream.end_capture()
        assert out.tolist() == [0] * 8
        graph.launch(stream)
        assert out.tolist() == a.sum(axis=1).tolist()
        kernels.axpy(-1, a.sum(axis=1), out)
        assert out.tolist() == [0] * 8


def test_a_launch_waits_for_another_library_s_stream(kernels, cupy):
    x, y = cupy.ones(100, "float32"), ones(100)
    kernels.axpy(0, x, y.fill_(1))
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(DELAY_CYCLES)
        y.fill_(3)
        kernels.axpy(2, x, y)
    safecuda.synchronize()
    assert y.tolist() == [5] * 100


def test_host_and_gpu_arrays_do_not_mix(kernels):
    for x in (np.ones(4, np.float32), torch.ones(4)):
        with pytest.raises(safecuda.LaunchError, match="`x` is in host memory, but the launch is on GPU 0"):
            kernels.axpy(1, x, ones(4))


def test_many_threads(kernels):
    def work(alpha):
        with torch.cuda.stream(torch.cuda.Stream()):
            x, y = ones(50), ones(50)
            for _ in range(200):
                kernels.axpy(alpha, x, y)
            return y[49].item()

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, range(8))) == [1 + 200 * alpha for alpha in range(8)]


def test_synchronize_raises_a_failed_check_once_and_pytorch_goes_on(kernels):
    with torch.cuda.stream(torch.cuda.Stream()):
        out = look_up(kernels, 1, 77)
    with pytest.raises(safecuda.LaunchError, match="(?s)run-time check failed.*77"):
        safecuda.synchronize()
    assert (out + 1).tolist() == [6, 1]
    assert look_up(kernels, 2).tolist() == [5]
    safecuda.synchronize()


def test_the_next_launch_raises_a_failed_check(kernels):
    look_up(kernels, 77).tolist()
    with pytest.raises(safecuda.LaunchError, match="77"):
        look_up(kernels, 0)
    safecuda.synchronize()


def test_a_dropped_module_s_failed_check_is_raised(kernels):
    look_up(safecuda.load(KERNELS), 77)
    with pytest.raises(safecuda.LaunchError, match="77"):
        kernels.axpy(1, ones(1), ones(1))


def test_a_check_that_fails_in_a_graph_is_raised(kernels):
    index, table, out = torch.zeros(1, dtype=torch.int32, device="cuda"), ones(3), ones(1)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        kernels.look_up(index, table, out)
    index.fill_(77)
    graph.replay()
    with pytest.raises(safecuda.LaunchError, match="77"):
        safecuda.synchronize()


def test_a_failed_check_that_nothing_raised_is_printed_at_exit():
    code = "import safecuda, test_gpu as t; m = safecuda.load(t.KERNELS); t.look_up(m, 77)"
    done = subprocess.run([sys.executable, "-c", code], cwd=KERNELS.parent, capture_output=True, text=True)
    assert done.stderr.count("run-time check failed") == 1


def test_autotune_leaves_gpu_arrays_as_one_call_would_and_keeps_an_earlier_failure(kernels):
    tuned = safecuda.autotune(kernels.increment, [(32, 20000), (4096, 0), (32, 0)])
    x = torch.zeros(9, dtype=torch.int32, device="cuda")
    arrays = x[1:6].view(torch.uint32), x[8:].view(torch.uint32)
    look_up(kernels, 77)
    tuned.choose(*arrays)
    with pytest.raises(safecuda.LaunchError, match="77"):
        safecuda.synchronize()
    tuned(*arrays)
    assert x.tolist() == [0, 1, 1, 1, 1, 1, 0, 0, 0]
    assert len(tuned.seconds) == 2
