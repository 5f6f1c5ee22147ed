import socket
import subprocess
import sys
from pathlib import Path

import pytest
import safecuda

torch = pytest.importorskip("torch")
from safecuda.torch import custom_op  # noqa: E402

EXAMPLES = Path(__file__).parents[2] / "examples/python"


def floats(*shape, device, **options):
    return torch.randint(-9, 9, shape, device=device).float().requires_grad_(options.get("grad", False))


@pytest.fixture(scope="module")
def row_totals(kernels):
    return custom_op("tests::row_totals", kernels.row_totals, backward=kernels.row_totals_backward)


@pytest.fixture(scope="module")
def scale_and_square(kernels):
    return custom_op(
        "tests::scale_and_square", kernels.scale_and_square, backward=kernels.scale_and_square_backward
    )


def compiled(function, device, **options):
    # Inductor would spend a minute compiling C++ for the CPU.
    return torch.compile(
        function, fullgraph=True, backend="inductor" if device == "cuda" else "aot_eager", **options
    )


def test_views_and_parameters(kernels, device):
    a = torch.nn.Parameter(floats(9, 40, device=device))[2:, 1::3].T
    out = torch.zeros(20, device=device)
    kernels.row_totals(a, out[3:16])
    assert out.tolist() == [0] * 3 + a.sum(1).tolist() + [0] * 4


@pytest.mark.parametrize("name", ["float16", "bfloat16", "float8_e4m3fn", "float8_e5m2", "int64", "bool"])
def test_element_types(kernels, device, name):
    dtype = getattr(torch, name)
    x = torch.linspace(-3, 3, 50, device=device)
    narrow, wide = torch.empty_like(x, dtype=dtype), torch.empty_like(x)
    kernels.convert[float, dtype](x, narrow)
    kernels.convert[dtype, float](narrow, wide)
    assert wide.tolist() == x.to(dtype).float().tolist()


@pytest.mark.parametrize(
    "wrong",
    [
        lambda x: x.double(),
        lambda x: x.to(torch.complex64),
        lambda x: x.to("meta"),
        lambda x: x.to_sparse(),
        lambda x: x[:1].expand(4),
        lambda x: x[0],
    ],
)
def test_a_wrong_tensor_is_refused_by_name(kernels, device, wrong):
    with pytest.raises(safecuda.LaunchError, match="refused: `x"):
        kernels.axpy(1, wrong(floats(4, device=device)), floats(4, device=device))


def test_a_tensor_whose_storage_is_gone_is_refused(kernels, device):
    x = floats(4, device=device)
    x.untyped_storage().resize_(0)
    with pytest.raises(safecuda.LaunchError, match="refused: `x"):
        kernels.axpy(1, x, floats(4, device=device))


def test_a_host_function(kernels, device):
    table, out = floats(2, 3, device=device)
    want = out + 2 * table.flip(0)
    kernels.look_up_twice(torch.tensor([2, 1, 0], dtype=torch.int32, device=device), table, out)
    assert out.tolist() == want.tolist()
    with pytest.raises(safecuda.LaunchError, match="77"):
        kernels.look_up_twice(torch.tensor([2, 1, 77], dtype=torch.int32, device=device), table, out)
        safecuda.synchronize()


def test_an_operator_has_gradients(row_totals, device):
    a = floats(5, 7, device=device, grad=True)
    out = row_totals(a.T)
    out.sum().backward()
    assert out.tolist() == a.sum(0).tolist()
    assert a.grad.tolist() == [[1] * 7] * 5


def test_operators_pass_pytorch_s_own_checks(row_totals, scale_and_square, device):
    torch.library.opcheck(row_totals, (floats(5, 7, device=device, grad=True),))
    torch.library.opcheck(scale_and_square, (3.0, floats(6, device=device, grad=True)))


def test_one_compiled_graph_serves_every_shape(row_totals, scale_and_square, device):
    def loss(a):
        scaled, squared = scale_and_square(3.0, x=row_totals(a * 2))
        return (scaled + squared).sum()

    torch._dynamo.reset()  # The graph for another device would count as a first compilation.
    fast = compiled(loss, device, dynamic=True)
    with torch._dynamo.config.patch(error_on_recompile=True):
        for shape in [(5, 7), (9, 4)]:
            a = floats(*shape, device=device, grad=True)
            totals = (a * 2).sum(1)
            want = (3 * totals + totals**2).sum()
            got = fast(a)
            assert got.item() == want.item()
            assert torch.equal(*(torch.autograd.grad(value, a)[0] for value in (got, want)))


def test_an_operator_in_place(kernels, device):
    axpy = custom_op(f"tests::axpy_{device}", kernels.axpy, in_place=["y"])
    x, y = floats(2, 6, device=device)
    y = y.clone()
    want = y + 2 * x
    assert compiled(lambda x, y: (axpy(2.0, x, y), y + 1)[1], device)(x, y).tolist() == (want + 1).tolist()
    assert y.tolist() == want.tolist()


def test_an_output_starts_as_zeros_and_may_have_any_extent(kernels, device):
    tally = custom_op(f"tests::tally_{device}", kernels.tally)
    x = torch.tensor([2, 0, 2], dtype=torch.int32, device=device)
    assert tally(3, x).tolist() == compiled(lambda x: tally(3, x), device)(x).tolist() == [1, 0, 2, 0]


def test_a_tuned_operator(kernels, device):
    tuned = safecuda.autotune(kernels.increment, [(16, 0), (32, 0)])
    x = torch.zeros(5, dtype=torch.int32, device=device)
    custom_op(f"tests::increment_{device}", tuned, in_place=["x"])(x.view(torch.uint32))
    assert x.tolist() == [1] * 5


def test_kernels_that_make_no_operator(kernels):
    with pytest.raises(ValueError, match="reads `grad_out`"):
        custom_op("tests::a", kernels.scale_and_square, backward=kernels.row_totals_backward)
    with pytest.raises(ValueError, match="no writable array `x`"):
        custom_op("tests::b", kernels.axpy, in_place=["x"])
    with pytest.raises(ValueError, match="reads no array"):
        custom_op("tests::c", kernels.count_up)


def test_data_parallel_training(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    monkeypatch.setenv("RES_OPTIONS", "attempts:0")  # PyTorch would ask a name server about each peer.
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    torchrun += ["--master-addr=127.0.0.1", f"--master-port={port}"]
    done = subprocess.run(
        [*torchrun, EXAMPLES / "data_parallel.py", "--device=cpu"],
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    assert "2 processes agree" in done.stdout
