"""Compares the library's products, attention and norms with PyTorch's, at ragged sizes."""

import pytest
import safecuda
from safecuda import std
from support import ON_GPU

torch = pytest.importorskip("torch")
functional = torch.nn.functional
DEVICE = "cuda" if ON_GPU else "cpu"


def whole(*shape, dtype):
    """Small integers, whose products and sums are exact."""
    return torch.randint(-3, 4, shape, device=DEVICE).to(dtype)


def normal(*shape, dtype=torch.bfloat16):
    return torch.randn(shape, device=DEVICE).to(dtype)


def assert_near(got, wanted):
    assert (got.float() - wanted).norm() <= 6e-3 * wanted.norm()
    torch.testing.assert_close(got.float(), wanted, atol=0.03, rtol=0.02)


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


PRODUCTS = [(1, 1, 1), (130, 72, 80), (9, 7, 5), (16, 16, 0)]
if ON_GPU:
    PRODUCTS += [(2000, 3008, 528), (2049, 2051, 131), (4000, 4104, 4040), (512, 4096, 1024)]


@pytest.mark.parametrize(
    ("dtype", "turn_a", "turn_b"),
    [
        (torch.bfloat16, False, False),
        (torch.bfloat16, True, True),
        (torch.float16, True, False),
        (torch.float8_e4m3fn, False, True),
        (torch.float8_e5m2, True, False),
    ],
    ids=str,
)
def test_gemm(dtype, turn_a, turn_b):
    for m, n, k in PRODUCTS:
        a = whole(k, m, dtype=dtype).T if turn_a else whole(m, k, dtype=dtype)
        b = whole(n, k, dtype=dtype).T if turn_b else whole(k, n, dtype=dtype)
        assert torch.equal(std.gemm(a, b, dtype=torch.float32), a.float() @ b.float()), (m, n, k)


def test_gemm_names_an_operand_that_is_strided():
    square, strided = whole(8, 8, dtype=torch.float16), whole(8, 16, dtype=torch.float16)[:, ::2]
    for name, operands in ("a", (strided, square)), ("b", (square, strided.T)):
        with pytest.raises(safecuda.ArgumentError, match=f"neither `{name}` nor its transpose"):
            std.gemm(*operands)


def test_gemm_with_a_bias_and_an_epilogue():
    for m, n, k in PRODUCTS:
        a, b, bias = (whole(*shape, dtype=torch.bfloat16) for shape in ((m, k), (k, n), (n,)))
        wanted = (a.float() @ b.float() + bias).relu().bfloat16()
        assert torch.equal(std.gemm(a, b, bias, map="max(x, 0)"), wanted), (m, n, k)


@pytest.mark.parametrize(("size", "causal"), [(64, False), (64, True), (128, False), (128, True)])
def test_attention(size, causal):
    lengths = [(1, 1), (130, 130), (5, 261)] + ([(1000, 1000), (777, 2049)] if ON_GPU else [])
    for queries, keys in lengths:
        q = normal(1, queries, 4, size).transpose(1, 2)
        k, v = normal(2, 1, 2, keys, size)
        seen = torch.ones(queries, keys, dtype=torch.bool, device=DEVICE).tril(
            keys - queries if causal else keys
        )
        wanted = functional.scaled_dot_product_attention(
            q.float(), k.float(), v.float(), seen, enable_gqa=True
        )
        assert_near(std.attention(q, k, v, causal=causal), wanted)


def test_attention_refuses_heads_that_do_not_divide():
    q, k = normal(1, 3, 8, 64), normal(1, 2, 8, 64)
    with pytest.raises(safecuda.LaunchError, match="heads % groups == 0"):
        std.attention(q, k, k)


@pytest.mark.parametrize("n", [1, 1000, 4096, 9001])
def test_norms(n):
    x, weight, bias = normal(3, n) + 2, normal(n), normal(n)
    assert_near(
        std.layer_norm(x, weight, bias), functional.layer_norm(x.float(), (n,), weight.float(), bias.float())
    )
    assert_near(std.rms_norm(x, weight), functional.rms_norm(x.float(), (n,), weight.float(), 1e-5))


@pytest.mark.parametrize("arch", ["sm_80", "sm_86", "sm_89", "sm_100", "sm_120"])
def test_every_target_gets_a_tile_that_fits(arch):
    source = """
        import std;
        __host__ void f(const half a[999][512], const half b[512][9999], half c[999][9999],
                        const half q[1][1][512][128], half out[1][1][512][128]) {
          std::gemm(999, 9999, 512, a, b, c);
          std::attention<128, true>(1, 1, 1, 512, 512, q, q, q, out, 1);
        }"""
    assert "f" in safecuda.compile(source, arch=arch, deny_unsafe=True)


@pytest.mark.skipif(not ON_GPU, reason="only a GPU's schedule varies")
def test_a_thousand_repeats_give_the_same_bits():
    a, b, (q, k, v) = normal(2000, 1032), normal(1032, 3000), normal(3, 2, 8, 1500, 128)
    for run in (
        lambda: std.gemm(a, b),
        lambda: std.attention(q, k, v),
        lambda: std.attention(q, k, v, causal=True),
    ):
        first = run()
        assert not sum((run() != first).any() for _ in range(1000))
