"""Every tile operation against NumPy. One kernel has many outputs, and runs before and after lowering, or on the GPU."""

import json
import math
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

COMMAND = Path(os.getenv("SAFECUDA_BUILD", Path(__file__).parents[2] / "build")).resolve() / "bin/safecuda"
CPU = ["--device", "cpu", "--arch", "sm_90"]
DEVICES = (
    [["--device", "cuda"]] if os.getenv("SAFECUDA_TEST_DEVICE") == "cuda" else [CPU, [*CPU, "--lowered"]]
)

INTEGERS = {
    "int8_t": "i1",
    "uint8_t": "u1",
    "int16_t": "i2",
    "uint16_t": "u2",
    "int": "i4",
    "unsigned": "u4",
    "long": "i8",
    "uint64_t": "u8",
}
FP8 = ["fp8_e4m3", "fp8_e5m2"]
# NumPy lacks the narrow floats. Their inputs are halves up to 4, which they all hold exactly.
DTYPES = {"bool": "?", **INTEGERS, **dict.fromkeys([*FP8, "half", "bfloat16", "float"], "f4"), "double": "f8"}
TOLERANCES = {"half": 2e-3, "bfloat16": 2e-2, "float": 2e-6, "double": 1e-14}
ROWS, COLUMNS = 6, 20


def is_float(kind):
    return DTYPES[kind][0] == "f"


def promoted(kind):
    return kind if is_float(kind) or np.dtype(DTYPES[kind]).itemsize >= 4 else "int"


def summed(kind):
    return "float" if DTYPES[kind] == "f4" else promoted(kind)


def draw(kind, shape, seed=0):
    values = np.random.default_rng(seed).integers(-8, 9, shape)
    if is_float(kind):
        return (values / 2).astype(DTYPES[kind])
    return (values > 0 if kind == "bool" else np.abs(values) if DTYPES[kind][0] == "u" else values).astype(
        DTYPES[kind]
    )


def extents(array):
    return "".join(f"[{extent}]" for extent in array.shape)


class Kernel:
    def __init__(self, threads):
        self.threads = threads
        self.parameters = []
        self.lines = []
        self.inputs = {}
        self.wanted = {}

    def array(self, name, kind, values):
        self.parameters.append(f"const {kind} {name}{extents(values)}")
        self.inputs[name] = values.astype("f2") if kind == "half" else values
        return values

    def tile(self, name, kind, values):
        self.array(f"{name}_array", kind, values)
        shape = ", ".join(map(str, values.shape))
        self.lines.append(f"const auto {name} = load<{shape}>({name}_array{', 0' * values.ndim});")
        return values

    def writes(self, statement, kind, want, tolerance=0):
        """The statement leaves `want` in OUT, which starts as zeros."""
        name = f"out{len(self.wanted)}"
        self.parameters.append(f"{kind} {name}{extents(want)}")
        self.lines.append(statement.replace("OUT", name))
        self.wanted[name] = (statement, want.astype(DTYPES[kind]), tolerance)

    def gives(self, expression, kind, want, tolerance=0):
        """The expression has this element type, and the shape and values of `want`."""
        want = np.asarray(want)
        whole = f"tile<{kind}, {', '.join(map(str, want.shape))}>" if want.ndim else kind
        put = (
            f"store(OUT{', 0' * want.ndim}, result)" if want.ndim else "if (__threadId == 0) OUT[0] = result"
        )
        statement = (
            f"{{ auto result = {expression}; static_assert(is_same_v<decltype(result), {whole}>); {put}; }}"
        )
        self.writes(statement, kind, np.atleast_1d(want), tolerance)

    def check(self, folder):
        source = folder / "kernel.scu"
        head = f"__global__ void k({', '.join(self.parameters)}) @ {{block == 1, thread == {self.threads}}}"
        source.write_text("\n".join([head + " {", *self.lines, "}"]))
        for name, values in self.inputs.items():
            np.save(folder / f"{name}.npy", values)
        arguments = [f"{name}={folder / name}.npy" for name in self.inputs]
        for device in DEVICES:
            line = [COMMAND, "run", source, "--format", "json", *device, *arguments]
            done = subprocess.run(line, capture_output=True, encoding="utf-8", timeout=600)
            assert done.returncode == 0, f"{device}: {done.stderr}"
            results = json.loads(done.stdout)
            for name, (statement, want, tolerance) in self.wanted.items():
                got = np.array(results[name], want.dtype)
                if tolerance:
                    np.testing.assert_allclose(
                        got, want, tolerance, tolerance, err_msg=f"{device}: {statement}"
                    )
                else:
                    np.testing.assert_array_equal(got, want, f"{device}: {statement}")


def add_accesses(k, kind, a):
    one = a.dtype.type(1)
    k.gives("load<4, 24>(a_array, 3, -2)", kind, np.pad(a, ((0, 1), (2, 2)))[3:])
    k.gives("load<24>(a_array, 5, 1, 1)", kind, np.pad(a[5, 1:], (0, 5), constant_values=one))
    shifted = np.pad(a, ((0, 1), (3, 0)))[1:, :COLUMNS]
    k.writes("store(OUT, -1, 3, a);", kind, shifted)
    k.writes("atomic_store(OUT, -1, 3, a);", kind, shifted)

    rows = k.tile("rows", "int", np.array([[5], [-1], [0], [6], [2]], "i4"))
    columns = k.tile("columns", "long", np.array([19, 2**40, 0, 7, -3, 20, 4], "i8"))
    inside = (rows >= 0) & (rows < ROWS) & (columns >= 0) & (columns < COLUMNS)
    gathered = np.where(inside, a[rows % ROWS, columns % COLUMNS], 0)
    k.gives("gather(a_array, rows, columns)", kind, gathered)
    places = tuple(np.broadcast_to(index, inside.shape)[inside] for index in (rows, columns))
    scattered = np.zeros_like(a)
    scattered[places] = a[:5, :7][inside]
    k.writes("atomic_store(OUT, rows, columns, extract<5, 7>(a, 0, 0));", kind, scattered)
    if kind != "bool" and kind not in FP8:
        k.writes("atomic_add(OUT, -1, 3, a); atomic_add(OUT, -1, 3, a);", kind, 2 * shifted)
        k.writes("atomic_add(OUT, iota<20>() % 5, a);", kind, a.reshape(-1, 5).sum(0))


def add_shapes(k, kind, a, b):
    k.gives(f"zeros<{kind}, 3, 5>()", kind, np.zeros((3, 5)))
    k.gives(f"full<{kind}, 2, 3, 4>(1)", kind, np.ones((2, 3, 4)))
    k.gives("transpose(a)", kind, a.T)
    k.gives("permute<2, 0, 1>(reshape<3, 8, 5>(a))", kind, a.reshape(3, 8, 5).transpose(2, 0, 1))
    k.gives("broadcast_to<2, 3, 20>(extract<20>(a, 4, 0))", kind, np.broadcast_to(a[4], (2, 3, COLUMNS)))
    k.gives("cat<0>(a, b)", kind, np.concatenate([a, b]))
    k.gives("cat<1>(extract<6, 3>(a, 0, 9), b)", kind, np.concatenate([a[:, 9:12], b], 1))
    own = k.tile("own", kind, draw(kind, (k.threads, 3), 3))
    k.gives("to_tile(own_array[__threadId][1])", kind, own[:, 1])
    k.gives("to_tile(own_array[__threadId])", kind, own)
    k.writes(
        f"OUT[__threadId] = from_tile(load<{k.threads}>(a_array, 0, 0));",
        kind,
        np.pad(a[0], (0, k.threads - COLUMNS)),
    )
    k.writes(f"{{ {kind} x[3]; x = from_tile(own); OUT[__threadId] = x[2]; }}", kind, own[:, 2])


def add_folds(k, kind, a):
    for argument, axis in (("", None), ("<0>", 0), ("<1>", 1)):
        keeps = {"axis": axis, "keepdims": axis is not None}
        k.gives(f"sum{argument}(a)", summed(kind), a.sum(**keeps))
        k.gives(f"min{argument}(a)", kind, a.min(**keeps))
        k.gives(f"max{argument}(a)", kind, a.max(**keeps))
    k.gives("all(a)", "bool", a.all())
    k.gives("any<0>(a)", "bool", a.any(0, keepdims=True))
    k.gives("argmax(a)", "int", a.argmax())
    k.gives("argmax<1>(a)", "int", a.argmax(1, keepdims=True))
    k.gives("argmin<0>(a)", "int", a.argmin(0, keepdims=True))
    k.gives("cumsum<0>(a)", summed(kind), a.cumsum(0))
    k.gives("cumsum<-1>(a)", summed(kind), a.cumsum(1))
    k.gives("sort<0>(a)", kind, np.sort(a, 0))
    k.gives("sort<1>(a)", kind, np.sort(a, 1))

    # The last element that is not zero: associative, but it does not commute.
    k.lines.append(f"const auto later = []({kind} x, {kind} y) {{ return y ? y : x; }};")
    later = np.frompyfunc(lambda x, y: y if y else x, 2, 1)
    k.gives("reduce(a, later)", kind, later.reduce(a.ravel().astype(object)))
    k.gives("reduce<0>(a, later)", kind, later.reduce(a.astype(object), 0, keepdims=True))
    k.gives("scan<1>(a, later)", kind, later.accumulate(a.astype(object), 1))


def add_conversions(k, kind, a, b):
    for other, dtype in DTYPES.items():
        # A negative float saturates at 0 on its way to an unsigned type.
        k.gives(f"cast<{other}>(a)", other, np.maximum(a, 0) if is_float(kind) and dtype[0] == "u" else a)
    k.gives("where(iota<20>() % 3, a, b)", kind, np.where(np.arange(COLUMNS) % 3, a, b))
    k.gives(
        "map([](float x, float y, int i) { return x * y + i; }, a, b, iota<20>())",
        "float",
        a.astype("f4") * b + np.arange(COLUMNS),
    )


def add_arithmetic(k, kind, a, b):
    wide = promoted(kind)
    a, b = a.astype(DTYPES[wide]), b.astype(DTYPES[wide])
    for text, want in {"a + b": a + b, "a - b": a - b, "a * b": a * b, "-a": -a, "abs(a)": abs(a)}.items():
        k.gives(text, wide, want)
    k.gives(
        "min(a, b) + max(a, 1) * clamp(b, 1, 2)", wide, np.minimum(a, b) + np.maximum(a, 1) * b.clip(1, 2)
    )
    k.gives("a - extract<6, 1>(b, 0, 2) * extract<20>(b, 1, 0)", wide, a - b[:, 2:3] * b[1])
    k.gives(
        "(a < b) + 2 * (a <= b) + 4 * (a > b) + 8 * (a >= b)",
        "int",
        (a < b) + 2 * (a <= b) + 4 * (a > b) + 8 * (a >= b),
    )
    k.gives("a == b || (a != 1 && !b)", "bool", (a == b) | ((a != 1) & (b == 0)))
    divisor = abs(b) + 1
    if is_float(kind):
        k.gives("a / (abs(b) + 1)", kind, a / divisor, TOLERANCES[kind])
        k.gives("fma(exp(a), 0.5, sqrt(abs(b)))", kind, np.exp(a) * 0.5 + np.sqrt(abs(b)), TOLERANCES[kind])
        return
    k.gives("a / (abs(b) + 1)", wide, np.trunc(a / divisor))
    k.gives("a % (abs(b) + 1)", wide, np.fmod(a, divisor))
    k.gives("(a & b) + 2 * (a | b) + 4 * (a ^ ~b)", wide, (a & b) + 2 * (a | b) + 4 * (a ^ ~b))
    k.gives("(a << abs(b)) + (a >> 1)", wide, (a << abs(b)) + (a >> 1))


@pytest.mark.parametrize("kind", DTYPES)
def test_operations(kind, tmp_path):
    k = Kernel(threads=32 * (1 + list(DTYPES).index(kind) % 4))
    a = k.tile("a", kind, draw(kind, (ROWS, COLUMNS), 1))
    b = k.tile("b", kind, draw(kind, (ROWS, COLUMNS), 2))
    add_accesses(k, kind, a)
    add_shapes(k, kind, a, b)
    add_folds(k, kind, a)
    add_conversions(k, kind, a, b)
    if kind not in FP8:
        add_arithmetic(k, kind, a, b)
    k.check(tmp_path)


@pytest.mark.parametrize("kind", DTYPES)
def test_products(kind, tmp_path):
    k = Kernel(threads=64)
    total = summed(kind)
    a = k.tile("a", kind, draw(kind, (20, 32), 1)).astype(DTYPES[total])
    b = k.tile("b", kind, draw(kind, (32, 24), 2)).astype(DTYPES[total])
    c = k.tile("c", total, draw(total, (20, 24), 3))
    k.lines.append(
        f"SHARED {kind} left[20][32], right[24][32]; store(left, 0, 0, a); store(right, 0, 0, transpose(b));"
    )
    k.gives("mma(a, b, c)", total, a @ b + c)
    k.gives("mma(left, transpose(right), c)", total, a @ b + c)
    if kind == "float":
        k.gives("mma_tf32(a, b, c)", total, a @ b + c)
        # This takes more than the ten bits of fraction that `mma_tf32` keeps.
        k.gives(
            "mma(full<float, 16, 8>(4097), full<float, 8, 8>(1), zeros<float, 16, 8>())",
            total,
            np.full((16, 8), 8 * 4097),
        )
    k.check(tmp_path)


def test_math(tmp_path):
    k = Kernel(threads=32)
    x = k.tile("x", "float", np.linspace(0.05, 0.95, 40, dtype="f4"))
    same = [
        "exp",
        "exp2",
        "expm1",
        "log",
        "log2",
        "log10",
        "log1p",
        "sqrt",
        "cbrt",
        "sin",
        "cos",
        "tan",
        "sinh",
        "cosh",
        "tanh",
    ]
    for name in [*same, "floor", "ceil", "trunc", "rint"]:
        k.gives(f"{name}(x)", "float", getattr(np, name)(x), 2e-6)
    for name in ["exp", "exp2", "log2", "tanh"]:
        k.gives(f"fast::{name}(x)", "float", getattr(np, name)(x), 1e-3)
    k.gives("fast::rcp(x) + fast::rsqrt(x) + rsqrt(x)", "float", 1 / x + 2 / np.sqrt(x), 1e-5)
    k.gives(
        "pow(x, 2.5) + atan2(1, x) + fmod(x, 0.25)",
        "float",
        x**2.5 + np.arctan2(1, x) + np.fmod(x, 0.25),
        2e-6,
    )
    k.gives("map(erf, x)", "float", [math.erf(value) for value in x], 2e-6)
    k.gives("bit_cast<int>(x)", "int", x.view("i4"))
    k.gives(
        "popcount(iota<40>()) + ceil_div(iota<40>(), 7)",
        "int",
        [i.bit_count() - (-i // 7) for i in range(40)],
    )
    k.gives("iota<5, 8>()", "int", np.arange(40).reshape(5, 8))
    k.check(tmp_path)


def test_corners(tmp_path):
    k = Kernel(threads=64)
    rows = [[1, np.nan, 7, -np.inf, 7], [np.nan] * 5, [-np.inf] * 5, [np.inf, 3e9, -3e9, np.nan, -0.5]]
    x = k.tile("x", "float", np.array(rows, "f4"))
    k.gives("max<1>(x)", "float", np.fmax.reduce(x, 1, keepdims=True))
    k.gives("min<1>(x)", "float", np.fmin.reduce(x, 1, keepdims=True))
    k.gives("argmax<1>(x)", "int", [[2], [0], [0], [0]])
    k.gives("argmin<1>(x)", "int", [[3], [0], [0], [2]])
    k.gives("sort<1>(x)", "float", np.sort(x, 1))
    k.gives("isnan(x)", "bool", np.isnan(x))
    k.gives("cast<int>(extract<5>(x, 3, 0))", "int", [2**31 - 1, 2**31 - 1, -(2**31), 0, 0])
    k.gives("sum(full<int8_t, 100>(127))", "int", 12700)
    k.gives("sum(full<half, 3000>(33))", "float", 99000)
    k.gives("sum(full<int, 3>(INT_MAX))", "int", 2**31 - 3)
    k.gives("cast<int8_t>(iota<3>() + 127)", "int8_t", [127, -128, -127])
    k.gives("(iota<2>() + INT_MIN) / -1", "int", [-(2**31), 2**31 - 1])
    k.check(tmp_path)
