"""PyTorch stays right about calls that it cannot see into, or they are refused."""

import numpy as np
import pytest
import safecuda

torch = pytest.importorskip("torch")
from safecuda.torch import custom_op  # noqa: E402
from torch._subclasses import FakeTensorMode  # noqa: E402
from torch.autograd import forward_ad  # noqa: E402
from torch.fx.experimental.proxy_tensor import make_fx  # noqa: E402
from torch.utils.flop_counter import FlopCounterMode  # noqa: E402

PARTIAL = """
__global__ void both(int n, const float x[n], const float w[n], float y[n], float z[n]) @ {block == 1, thread == 1} {
  for (int i = 0; i < n; i++) { y[i] = x[i] * w[i]; z[i] = 3 * x[i]; }
}
__global__ void back(int n, const float w[n], const float grad_y[n], float grad_x[n]) @ {block == 1, thread == 1} {
  for (int i = 0; i < n; i++) grad_x[i] = w[i] * grad_y[i];
}"""


@pytest.fixture
def new(device):
    return lambda grad=False: torch.randn(4, device=device, requires_grad=grad)


@pytest.fixture(scope="module")
def axpy(kernels):
    return custom_op("autograd_tests::axpy", kernels.axpy, in_place=["y"])


@pytest.fixture(scope="module")
def partial():
    module = safecuda.compile(PARTIAL)
    return custom_op("autograd_tests::partial", module.both, backward=module.back)


@pytest.fixture(params=["kernel", "host function", "operator"])
def add_twice(request, kernels, axpy):
    """y += 2 * x"""
    return {
        "kernel": lambda x, y: kernels.axpy(2, x, y),
        "host function": lambda x, y: kernels.look_up_twice(torch.arange(4, device=x.device).int(), x, y),
        "operator": lambda x, y: axpy(2.0, x, y),
    }[request.param]


def doubled(kernels, x):
    y = torch.zeros_like(x)
    kernels.axpy(2, x, y)
    return y


@pytest.mark.parametrize("alias", [lambda w: w, lambda w: w[:], lambda w: w.detach()])
def test_a_write_to_a_saved_tensor_stops_backward(add_twice, new, alias):
    x, w, read = new(True), new(), new()
    loss, untouched = (x * w).sum(), (x * read).sum()
    add_twice(read, alias(w))
    untouched.backward()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_only_a_call_that_may_have_written_bumps_the_version(kernels, device):
    x, noise = (
        torch.zeros(5, dtype=torch.uint32, device=device),
        torch.zeros(1, dtype=torch.uint32, device=device),
    )
    tuned = safecuda.autotune(kernels.increment, [(16, 0), (32, 0)])
    tuned.choose(x, noise)
    with pytest.raises(safecuda.LaunchError, match="refused"):
        kernels.increment[1024, 0](x, noise)
    assert x._version == 0
    tuned(x, noise)
    assert x._version == 1

    index, out = torch.tensor([0, 77], dtype=torch.int32, device=device), torch.zeros(2, device=device)
    with pytest.raises(safecuda.LaunchError, match="77"):
        kernels.look_up(index, torch.ones(3, device=device), out)
        safecuda.synchronize()
    assert (index._version, out._version) == (0, 1)


def test_inference_tensors(kernels, new):
    with torch.inference_mode():
        x, y = new(), new()
        want = y + 4 * x
        kernels.axpy(2, x, y)
    kernels.axpy(2, x, y)
    torch.testing.assert_close(y, want)
    with pytest.raises(safecuda.LaunchError, match="writes an inference tensor"):
        kernels.axpy(2, new(True), y)


@pytest.mark.parametrize("case", ["input", "written", "view"])
def test_a_gradient_that_reaches_a_call_is_an_error(add_twice, new, case):
    x = new(True)
    y = x.clone() if case == "written" else new()
    add_twice(new() if case == "written" else x, y[:] if case == "view" else y)
    torch.testing.assert_close(torch.autograd.grad((x + y.detach()).sum(), x)[0], torch.ones_like(x))
    with pytest.raises(RuntimeError, match="has no derivative"):
        torch.autograd.grad((x + y).sum(), x)


def test_a_loop_of_calls_does_not_grow_the_graph(kernels, new):
    w, a, b = new(True), new(), new()
    nodes = []
    for _ in range(4):
        kernels.axpy(1, w[:], a)
        kernels.axpy(1, a, b)
        kernels.axpy(1, b, a)
        nodes.append((a.grad_fn, b.grad_fn))
    assert nodes[0] == nodes[-1]


def test_a_leaf_can_be_updated_but_not_from_what_has_a_gradient(add_twice, new):
    w, step, other = new(True), new(), new(True)
    want = w.detach() + 2 * step + 2 * other.detach()
    add_twice(step, w)
    with pytest.raises(safecuda.LaunchError, match="writes a leaf"):
        add_twice(other, w)
    with torch.no_grad():
        add_twice(other, w)
    assert w.is_leaf
    torch.testing.assert_close(w.detach(), want)


def test_calls_inside_a_function_and_without_grad(kernels, new):
    class Double(torch.autograd.Function):
        forward = backward = jvp = staticmethod(lambda ctx, x: doubled(kernels, x.contiguous()))

    x, other = new(True), new()
    Double.apply(x).backward(other)
    assert torch.equal(x.grad, 2 * other)
    assert torch.equal(torch.jit.trace(lambda x: Double.apply(x), new())(other), 2 * other)
    with forward_ad.dual_level():
        assert torch.equal(
            forward_ad.unpack_dual(Double.apply(forward_ad.make_dual(new(), other)))[1], 2 * other
        )
    with torch.no_grad():
        assert not doubled(kernels, x).requires_grad


def without_storage(x):
    whole = x.repeat(2)
    view = whole[4:]
    whole.untyped_storage().resize_(0)
    return view


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda x: torch._neg_view(x), "negative bit"),
        (lambda x: torch.complex(x, x).conj().imag, "negative bit"),
        (lambda x: torch._efficientzerotensor(4, device=x.device), "has no memory"),
        (lambda x: torch._efficientzerotensor(8, device=x.device)[4:], "has no memory"),
        (without_storage, "has no memory"),
        (lambda x: torch._to_functional_tensor(x), "stand-in"),
        (lambda x: FakeTensorMode().from_tensor(x), "`FakeTensor`"),
    ],
)
def test_a_tensor_whose_memory_is_not_its_value_is_refused(kernels, new, make, words):
    with pytest.raises(safecuda.LaunchError, match=f"refused: `x` .*{words}"):
        kernels.axpy(1, make(new()), new())


def test_an_operator_resolves_the_negative_bit_and_lazy_zeros(partial, new):
    x, y = new(), new()
    assert torch.equal(partial(torch._neg_view(x), y)[1], -3 * x)
    assert not partial(torch._efficientzerotensor(4, device=x.device), y)[1].any()


def test_an_operator_in_place_resolves_the_negative_bit(axpy, new):
    x, y = new(), new()
    z = torch.complex(x, y)
    axpy(2.0, x, z.conj().imag)
    torch.testing.assert_close(z, torch.complex(x, y - 2 * x))
    want = y - 2 * x
    axpy(2.0, torch._neg_view(x), y)
    torch.testing.assert_close(y, want)


def test_an_operator_refuses_a_tensor_for_a_scalar(axpy, new):
    x, y, alpha = new(), new(), new(True)[0]
    for call in (
        lambda: axpy(alpha, x, y),
        lambda: axpy(x=x, y=y, alpha=alpha.detach()),
        lambda: axpy(2.0, x, y, torch.tensor(4)),
        lambda: torch.jit.trace(lambda alpha: (axpy(alpha, x, y), y)[1], alpha.detach()),
        lambda: torch.compile(lambda alpha: axpy(alpha, x, y), backend="aot_eager")(alpha.detach()),
    ):
        with pytest.raises(safecuda.LaunchError, match="`(alpha|n)` is a scalar.*item"):
            call()


def test_torch_ops_refuses_a_tensor_for_a_float(axpy, new):
    x, y, alpha = new(), new(), new(True)[0]
    want = y.clone()
    packet = torch.ops.autograd_tests.axpy
    for call in (
        lambda: packet(alpha, x, y),
        lambda: packet.default(alpha, x, y),
        lambda: packet(x=x, y=y, alpha=alpha),
        lambda: torch.compile(lambda alpha: packet(alpha, x, y), backend="aot_eager", fullgraph=True)(alpha),
    ):
        with pytest.raises(RuntimeError, match="alpha"):
            call()
    assert torch.equal(y, want)
    packet(2.0, x, y)
    packet(1, x, y)
    axpy(np.float32(0.5), x, y)
    axpy(alpha=np.int32(4), x=x, y=y)
    torch.testing.assert_close(y, want + 7.5 * x)


def test_a_write_leaves_a_lazy_clone_s_original_alone(kernels, new):
    x = new()
    want = x.clone()
    kernels.axpy(1, new(), x._lazy_clone())
    assert torch.equal(x, want)


def with_tangent(function, x):
    with forward_ad.dual_level():
        return function(forward_ad.make_dual(x, x.clone()))


TRACERS = {
    "make_fx": lambda f, x: make_fx(f)(x),
    "fake make_fx": lambda f, x: make_fx(f, tracing_mode="fake")(x),
    "early make_fx": lambda f, x: make_fx(f, pre_dispatch=True)(x),
    "jit": lambda f, x: torch.jit.trace(f, x),
}
TRANSFORMS = {
    "vmap": lambda f, x: torch.vmap(f)(x[None]),
    "grad": lambda f, x: torch.func.grad(lambda x: f(x).sum())(x),
    "functionalize": lambda f, x: torch.func.functionalize(f)(x),
}
FORWARD_MODES = {"dual": with_tangent, "jvp": lambda f, x: torch.func.jvp(f, (x,), (x,))}


@pytest.mark.parametrize("name", TRACERS | TRANSFORMS | FORWARD_MODES)
def test_a_plain_call_refuses_what_cannot_see_it(kernels, new, name):
    with pytest.raises(safecuda.LaunchError, match="custom_op|jvp"):
        (TRACERS | TRANSFORMS | FORWARD_MODES)[name](lambda x: doubled(kernels, x), new())


@pytest.mark.parametrize("name", TRACERS)
def test_an_operator_is_traced(partial, new, name):
    x = new()
    assert torch.equal(TRACERS[name](lambda x: partial(x, x)[1], new())(x), 3 * x)


@pytest.mark.parametrize("name", FORWARD_MODES)
def test_an_operator_refuses_a_tangent(partial, new, name):
    with pytest.raises(RuntimeError, match="no forward-mode derivative"):
        FORWARD_MODES[name](lambda x: partial(x, x)[0], new())


def test_a_plain_call_runs_under_what_does_not_trace_it(kernels, new, device):
    x = new()
    for mode in (FlopCounterMode(display=False), torch.device(device), forward_ad.dual_level()):
        with mode:
            assert torch.equal(doubled(kernels, x), 2 * x)
    assert torch.equal(
        torch.compile(lambda x: doubled(kernels, x + 1) + 1, backend="aot_eager")(x), 2 * (x + 1) + 1
    )


@pytest.mark.parametrize(
    "wrap", [lambda f: f, lambda f: torch.compile(f, backend="aot_eager", fullgraph=True)]
)
def test_an_operator_gives_only_the_gradients_that_its_kernel_covers(partial, new, wrap):
    torch._dynamo.reset()
    both, x, w = wrap(lambda x, w: partial(x, w)), new(True), new()
    assert torch.equal(torch.autograd.grad(both(x, w)[0].sum(), x)[0], w)
    with pytest.raises(RuntimeError, match="`back` does not read `grad_z`"):
        both(x, w)[1].sum().backward()
    with pytest.raises(RuntimeError, match="`back` does not write `grad_w`"):
        both(x, new(True))[0].sum().backward()


def test_an_unused_output_s_gradient_is_zero(kernels, new):
    operator = custom_op(
        "autograd_tests::two", kernels.scale_and_square, backward=kernels.scale_and_square_backward
    )
    x = new(True)
    assert torch.equal(torch.autograd.grad(operator(3.0, x)[1].sum(), x)[0], 2 * x)
