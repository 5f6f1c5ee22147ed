"""The standard library's whole-array algorithms, on PyTorch, CuPy and NumPy arrays.

An operator is a name ("add", "mul", "min", "max", "and", "or", "xor") or an expression of `a` and `b`. A function of
one element is an expression of `x`. Each combination of types and expressions is compiled when it is first used.
Results are new arrays of the input's library, on its device.
"""

import contextlib
import functools
import math
import sys
from typing import Any

from ._errors import ArgumentError
from ._module import Entry, compile
from ._parameters import type_of

__all__ = [
    "attention",
    "exclusive_scan",
    "filter",
    "gather",
    "gemm",
    "histogram",
    "inclusive_scan",
    "layer_norm",
    "map",
    "permute",
    "reduce",
    "rms_norm",
    "segmented_exclusive_scan",
    "segmented_inclusive_scan",
    "segmented_reduce",
    "sort",
    "sort_pairs",
    "spmv",
    "transpose",
]

Array = Any
Number = bool | int | float

_OPERATORS = {
    "add": "a + b",
    "mul": "a * b",
    "min": "min(a, b)",
    "max": "max(a, b)",
    "and": "a & b",
    "or": "a | b",
    "xor": "a ^ b",
}


def _empty(like: Array, shape: Any = None, dtype: Any = None) -> Array:
    """By default of the same shape and type. `dtype` is of the array's library, or else its name there."""
    is_tensor = hasattr(like, "new_empty")
    library = sys.modules["torch" if is_tensor else type(like).__module__.partition(".")[0]]
    if not hasattr(library, "empty_like"):
        raise ArgumentError(f"a `{type(like).__name__}` is no array of PyTorch, CuPy or NumPy")
    shape, dtype = like.shape if shape is None else shape, like.dtype if dtype is None else dtype
    if is_tensor:
        return like.new_empty(shape, dtype=getattr(library, dtype) if isinstance(dtype, str) else dtype)
    with like.device if library.__name__ == "cupy" else contextlib.nullcontext():
        return library.empty(shape, dtype)


@functools.cache
def _entry(parameters: str, requires: str, body: str, dtypes: tuple[Any, ...]) -> Entry:
    """`parameters` and `body` call the types T0, T1 and so on."""
    try:
        aliases = "".join(f"using T{i} = {type_of(dtype)};\n" for i, dtype in enumerate(dtypes))
    except TypeError as error:
        raise ArgumentError(str(error)) from None
    return compile(
        f"import std;\n{aliases}__host__ void run({parameters}) requires({requires}) {{\n  {body};\n}}\n",
        "<safecuda.std>",
    ).run


def _run(parameters: str, body: str, *arrays: Array, requires: str = "true", **scalars: Number) -> None:
    _entry(parameters, requires, body, tuple(getattr(array, "dtype", type(array)) for array in arrays))(
        *arrays, **scalars
    )


def _function(expression: str) -> str:
    return f"[](T0 x) {{ return {expression}; }}"


def _operator(op: str, type: str) -> str:
    if op not in _OPERATORS and op.isidentifier() and op not in ("a", "b"):
        raise ArgumentError(f"`{op}` is none of {', '.join(_OPERATORS)}, and no expression of `a` and `b`")
    expression = _OPERATORS.get(op, op)
    return f"[]({type} a, {type} b) {{ return {type}({expression}); }}"


def _identity(op: str, identity: Number | None, result: Array) -> Number:
    if identity is not None:
        return identity
    if op not in _OPERATORS:
        raise ArgumentError(f"`{op}` is none of {', '.join(_OPERATORS)}, so it needs an `identity`")
    name, values = str(result.dtype).removeprefix("torch."), 256**result.dtype.itemsize
    least, greatest = -math.inf, math.inf
    if name.startswith("int"):
        least, greatest = -values // 2, values // 2 - 1
    elif name.startswith(("uint", "bool")):
        least, greatest = 0, 1 if name == "bool" else values - 1
    number = {"mul": 1, "min": greatest, "max": least, "and": -1 if least < 0 else greatest}.get(op, 0)
    return bool(number) if name == "bool" else number


_ONE_TO_ONE = "long n, const T0 x[n], T1 y[n]"
_ROWS = "long rows, long n, const T0 x[n], const T1 starts[rows + 1]"


def map(x: Array, function: str, y: Array = None, *, dtype: Any = None) -> Array:
    """`function` of each element `x`, or of each `x` and `y` where a second array is given."""
    result = _empty(x, dtype=dtype)
    if y is None:
        _run(_ONE_TO_ONE, f"std::map(n, x, y, {_function(function)})", x, result)
    else:
        body = f"std::map(n, a, b, result, [](T0 x, T1 y) {{ return {function}; }})"
        _run("long n, const T0 a[n], const T1 b[n], T2 result[n]", body, x, y, result)
    return result


def reduce(
    x: Array, op: str = "add", *, identity: Number | None = None, map: str = "x", dtype: Any = None
) -> Array:
    """`op` over `map` of all the elements, as an array with no dimensions."""
    y = _empty(x, (1,), dtype)
    body = f"std::reduce(n, x, y, identity, {_operator(op, 'T1')}, {_function(map)})"
    _run("long n, const T0 x[n], T1 y[1], T1 identity", body, x, y, identity=_identity(op, identity, y))
    return y.reshape(())


def inclusive_scan(x: Array, op: str = "add", *, map: str = "x", dtype: Any = None) -> Array:
    y = _empty(x, dtype=dtype)
    _run(_ONE_TO_ONE, f"std::inclusive_scan(n, x, y, {_operator(op, 'T1')}, {_function(map)})", x, y)
    return y


def exclusive_scan(
    x: Array, op: str = "add", *, identity: Number | None = None, map: str = "x", dtype: Any = None
) -> Array:
    y = _empty(x, dtype=dtype)
    body = f"std::exclusive_scan(n, x, y, identity, {_operator(op, 'T1')}, {_function(map)})"
    _run(f"{_ONE_TO_ONE}, T1 identity", body, x, y, identity=_identity(op, identity, y))
    return y


def segmented_reduce(
    x: Array,
    starts: Array,
    op: str = "add",
    *,
    identity: Number | None = None,
    map: str = "x",
    dtype: Any = None,
) -> Array:
    """One result for each row. Row r is `x[starts[r]:starts[r + 1]]`."""
    y = _empty(x, (max(len(starts) - 1, 0),), dtype)
    body = f"std::segmented_reduce(rows, starts, n, x, y, identity, {_operator(op, 'T2')}, {_function(map)})"
    _run(f"{_ROWS}, T2 y[rows], T2 identity", body, x, starts, y, identity=_identity(op, identity, y))
    return y


def segmented_inclusive_scan(
    x: Array, starts: Array, op: str = "add", *, map: str = "x", dtype: Any = None
) -> Array:
    y = _empty(x, dtype=dtype)
    body = f"std::segmented_inclusive_scan(rows, starts, n, x, y, {_operator(op, 'T2')}, {_function(map)})"
    _run(f"{_ROWS}, T2 y[n]", body, x, starts, y)
    return y


def segmented_exclusive_scan(
    x: Array,
    starts: Array,
    op: str = "add",
    *,
    identity: Number | None = None,
    map: str = "x",
    dtype: Any = None,
) -> Array:
    y = _empty(x, dtype=dtype)
    functions = f"{_operator(op, 'T2')}, {_function(map)}"
    body = f"std::segmented_exclusive_scan(rows, starts, n, x, y, identity, {functions})"
    _run(f"{_ROWS}, T2 y[n], T2 identity", body, x, starts, y, identity=_identity(op, identity, y))
    return y


def filter(x: Array, keep: str) -> Array:
    """The elements for which `keep` holds, in their order. It waits for the GPU, to learn how many there are."""
    y, count = _empty(x), _empty(x, (1,), "int64")
    _run(f"{_ONE_TO_ONE}, long count[1]", f"std::filter(n, x, y, count, {_function(keep)})", x, y, count)
    return y[: count.item()]


def gather(x: Array, indices: Array) -> Array:
    """`x[indices]`, where no index is negative."""
    y = _empty(x, indices.shape)
    _run(
        "long m, long n, const T0 x[m], const T1 indices[n], T2 y[n]",
        "std::gather(m, x, n, indices, y)",
        x,
        indices,
        y,
    )
    return y


def permute(x: Array, indices: Array) -> Array:
    """The array y with `y[indices] == x`, where `indices` is a permutation. A place that it leaves out is 0."""
    y = _empty(x)
    body = "std::tabulate(n, y, [](long i) { return T2{}; });\n  std::permute(n, x, indices, y)"
    _run("long n, const T0 x[n], const T1 indices[n], T2 y[n]", body, x, indices, y)
    return y


def histogram(x: Array, bins: int, *, map: str = "x") -> Array:
    """How often `map` of an element is 0, 1, ... `bins - 1`, as int64. `map` must give an integer."""
    counts = _empty(x, (bins,), "int64")
    if map == "x" and "float" in str(x.dtype):
        raise ArgumentError(
            f"a bin must be an integer, but `x` is {x.dtype}: give a `map` to its bin's number"
        )
    body = f"std::histogram(n, x, bins, counts, {_function(map)})"
    _run("long n, int bins, const T0 x[n], long counts[bins]", body, x, counts)
    return counts


def sort(x: Array, *, descending: bool = False) -> Array:
    y = _empty(x)
    _run(f"{_ONE_TO_ONE}, bool descending", "std::sort(n, x, y, descending)", x, y, descending=descending)
    return y


def sort_pairs(keys: Array, values: Array, *, descending: bool = False) -> tuple[Array, Array]:
    """The sorted keys and their values. Equal keys keep their order."""
    results = _empty(keys), _empty(values)
    parameters = "long n, const T0 keys[n], const T1 values[n], T2 x[n], T3 y[n], bool descending"
    body = "std::sort_pairs(n, keys, values, x, y, descending)"
    _run(parameters, body, keys, values, *results, descending=descending)
    return results


def transpose(a: Array) -> Array:
    b = _empty(a, tuple(a.shape)[::-1])
    _run("long m, long n, const T0 a[m][n], T1 b[n][m]", "std::transpose(m, n, a, b)", a, b)
    return b


def spmv(starts: Array, columns: Array, values: Array, x: Array) -> Array:
    """The product of a matrix in compressed sparse rows and the vector `x`."""
    y = _empty(x, (max(len(starts) - 1, 0),))
    parameters = (
        "long rows, long n, long width, const T0 starts[rows + 1], const T1 columns[n], const T2 values[n], "
        "const T2 x[width], T2 y[rows]"
    )
    _run(
        parameters, "std::spmv(rows, starts, n, columns, values, width, x, y)", starts, columns, values, x, y
    )
    return y


def _is_contiguous(a: Array) -> bool:
    return bool(a.is_contiguous() if hasattr(a, "is_contiguous") else a.flags.c_contiguous)


def _is_transposed(a: Array, name: str) -> bool:
    """Whether a matrix is stored column by column, as `.T` leaves it, and not row by row."""
    if not _is_contiguous(a) and not _is_contiguous(a.T):
        raise ArgumentError(
            f"neither `{name}` nor its transpose is contiguous: give `gemm` a contiguous copy"
        )
    return not _is_contiguous(a)


def gemm(a: Array, b: Array, bias: Array = None, *, map: str = "x", dtype: Any = None) -> Array:
    """`map` of each element `x` of `a @ b + bias`. Either operand may be the transpose of a contiguous matrix."""
    if a.ndim != 2 or b.ndim != 2:
        raise ArgumentError(f"`gemm` takes matrices, but the shapes are {list(a.shape)} and {list(b.shape)}")
    c = _empty(a, (a.shape[0], b.shape[1]), dtype)
    turn_a, turn_b = _is_transposed(a, "a"), _is_transposed(b, "b")
    parameters = (
        f"int m, int n, int k, const T0 a{'[k][m]' if turn_a else '[m][k]'}, "
        f"const T0 b{'[n][k]' if turn_b else '[k][n]'}, T2 c[m][n]{'' if bias is None else ', const T3 bias[n]'}"
    )
    operands = "a, b" if bias is None else "a, b, bias"
    body = f"std::gemm<{turn_a:d}, {turn_b:d}>(m, n, k, {operands}, c, [](float x) {{ return {map}; }})"
    arrays = (a.T if turn_a else a, b.T if turn_b else b, c, *(() if bias is None else (bias,)))
    _run(parameters, body, *arrays, requires="m <= 1 << 30 && n <= 1 << 30 && k <= 1 << 30")
    return c


def attention(q: Array, k: Array, v: Array, *, causal: bool = False, scale: float | None = None) -> Array:
    """Each is (batch, heads, positions, size), and only its last dimension need be contiguous."""
    if q.ndim != 4:
        raise ArgumentError(f"`q` is (batch, heads, positions, size), but its shape is {list(q.shape)}")
    out, size = _empty(q), q.shape[3]
    forms = {"q": "heads][queries", "k": "groups][keys", "v": "groups][keys", "out": "heads][queries"}
    strides = {name: f"{name}_item, {name}_head, {name}_position" for name in forms}
    parameters = "int batch, int heads, int groups, int queries, int keys, float scale"
    for name, form in forms.items():
        parameters += ", long " + strides[name].replace(", ", ", long ")
        parameters += f", {'' if name == 'out' else 'const '}T0 {name}[batch][{form}][{size}] stride({strides[name]}, 1)"
    body = f"std::attention<{size}, {causal:d}>(batch, heads, groups, queries, keys, q, k, v, out, scale)"
    requires = "groups >= 1 && heads >= groups && heads % groups == 0 && keys >= 1 && keys <= 1 << 30"
    requires += " && queries <= keys" if causal else " && queries <= 1 << 30"
    _run(parameters, body, q, k, v, out, requires=requires, scale=size**-0.5 if scale is None else scale)
    return out


def layer_norm(x: Array, weight: Array, bias: Array, *, epsilon: float = 1e-5) -> Array:
    """Normalises each row of a matrix."""
    y = _empty(x)
    parameters = (
        "int m, int n, const T0 x[m][n], const T1 weight[n], const T1 bias[n], T0 y[m][n], float epsilon"
    )
    body = "std::layer_norm(m, n, x, weight, bias, y, epsilon)"
    _run(parameters, body, x, weight, bias, y, requires="n <= 1 << 30", epsilon=epsilon)
    return y


def rms_norm(x: Array, weight: Array, *, epsilon: float = 1e-5) -> Array:
    y = _empty(x)
    parameters = "int m, int n, const T0 x[m][n], const T1 weight[n], T0 y[m][n], float epsilon"
    _run(
        parameters,
        "std::rms_norm(m, n, x, weight, y, epsilon)",
        x,
        weight,
        y,
        requires="n <= 1 << 30",
        epsilon=epsilon,
    )
    return y
