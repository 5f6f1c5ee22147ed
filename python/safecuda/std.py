"""The standard library's whole-array algorithms, on PyTorch, CuPy and NumPy arrays.

An operator is a name ("add", "mul", "min", "max", "and", "or", "xor") or an expression of `a` and `b`. A function of
one element is an expression of `x`. Each combination of types and expressions is compiled when it is first used.
Results are new arrays of the input's library, on its device. They carry no gradient, so a tensor that needs one is
refused.
"""

import contextlib
import functools
import math
import sys
from typing import Any

from ._errors import ArgumentError
from ._expressions import KEEPS_FRACTIONS, expression, holds, is_float, promoted, range_of, require
from ._frozen import Frozen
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
    "min": "a != a ? a : b != b ? b : min(a, b)",
    "max": "a != a ? a : b != b ? b : max(a, b)",
    "and": "a & b",
    "or": "a | b",
    "xor": "a ^ b",
}
_SPELLED_OUT = {"a+b": "add", "b+a": "add", "a*b": "mul", "b*a": "mul"}


def _library(array: Array) -> Any:
    for name, kind in ("numpy", "ndarray"), ("torch", "Tensor"), ("cupy", "ndarray"):
        if (library := sys.modules.get(name)) and isinstance(array, getattr(library, kind)):
            return library
    raise ArgumentError(f"a `{type(array).__name__}` is no array of PyTorch, CuPy or NumPy")


def _is_tensor(array: Array) -> bool:
    return bool(_library(array).__name__ == "torch")


@functools.cache
def _name(dtype: Any) -> str:
    """The name of a type, on which the libraries agree."""
    return str(dtype).removeprefix("torch.")


def _type(array: Array) -> str:
    if not isinstance(array, Frozen):
        _library(array)
    return _name(array.dtype)


def _is_float(array: Array) -> bool:
    return is_float(_type(array))


def _empty(like: Array, shape: Any = None, dtype: Any = None) -> Array:
    """By default of the same shape and type. `dtype` is of the array's library, or else its name there."""
    library = _library(like)
    shape, dtype = like.shape if shape is None else shape, like.dtype if dtype is None else dtype
    if _is_tensor(like):
        return like.new_empty(shape, dtype=getattr(library, dtype) if isinstance(dtype, str) else dtype)
    with like.device if library.__name__ == "cupy" else contextlib.nullcontext():
        return library.empty(shape, dtype)


def _refuse_masked(array: Array) -> None:
    masked = sys.modules.get("numpy.ma")
    if hasattr(array, "get_mask") or (masked and masked.is_masked(array)):
        raise ArgumentError(
            "`std` would ignore a masked array's mask: fill in the masked elements, or leave them out"
        )


def _refuse_gradient(array: Array) -> None:
    if not (torch := sys.modules.get("torch")) or not isinstance(array, torch.Tensor):
        return
    has_tangent = torch.autograd.forward_ad.unpack_dual(array).tangent is not None
    if has_tangent or (array.requires_grad and torch.is_grad_enabled()):
        raise ArgumentError(
            "`std` has no gradients, and a tensor needs one: pass its `.detach()`, or call under `torch.no_grad()`"
        )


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


def _run(
    parameters: str,
    body: str,
    inputs: tuple[Array, ...],
    *results: Array,
    requires: str = "true",
    **scalars: Number,
) -> None:
    """`parameters` lists the inputs before the results."""
    has_float_result = any(_is_float(result) for result in results)
    for array in inputs:
        _refuse_masked(array)
        if has_float_result:
            _refuse_gradient(array)
    dtypes = tuple(getattr(array, "dtype", type(array)) for array in inputs + results)
    _entry(parameters, requires, body, dtypes)(*inputs, *results, **scalars)


def _total_type(x: Array, op: str, value: str | None) -> str | None:
    """The type in which values of that type are summed or multiplied, unless it is that of `x`."""
    if value is None or is_float(value):
        return None
    is_count = op.replace(" ", "") in _SPELLED_OUT and (value == "bool" or _is_float(x))
    if op not in ("add", "mul") and not is_count:
        return None
    return "uint64" if value == "uint64" or (value.startswith("uint") and not _is_tensor(x)) else "int64"


@functools.cache
def _combining(op: str, type: str, is_default: bool) -> str:
    """The lambda of `op`, for a result of that type. `is_default` says that no `dtype` was given."""
    if op in _OPERATORS:
        return f"[](S a, S b) {{ return S({_OPERATORS[op]}); }}"
    value = expression(op, a=type, b=type)
    # These pick an operand, which a double holds exactly.
    picks = op.replace(" ", "") in ("fmin(a,b)", "fmax(a,b)") and not type.endswith("64")
    return value.function(
        KEEPS_FRACTIONS if is_default and not is_float(type) and not picks else "", "S(value)"
    )


class _Fold:
    """A reduction's or a scan's result, and the text that computes it. It works in the type `S`."""

    def __init__(self, x: Array, shape: Any, op: str, map: str, dtype: Any) -> None:
        if op not in _OPERATORS and op.isidentifier() and op not in ("a", "b"):
            raise ArgumentError(
                f"`{op}` is none of {', '.join(_OPERATORS)}, and no expression of `a` and `b`"
            )
        self.op, self.map = op, expression(map, x=_type(x))
        self.result = _empty(x, shape, _total_type(x, op, self.map.type) if dtype is None else dtype)
        self.type = _name(self.result.dtype)
        # A narrow float is rounded once, at the end, so that is where it may not fit.
        self.widens = op in _OPERATORS and is_float(self.type) and self.result.dtype.itemsize < 4
        check = self.map.check_fits(self.type) if dtype is None else ""
        self.check_each, self.check_total = ("", check) if self.widens else (check, "")
        self.has_start = False
        self.combine = _combining(op, self.type, dtype is None)

    def identity(self, given: Number | None) -> Number:
        if self.op not in _OPERATORS and given is None:
            raise ArgumentError(f"`{self.op}` is none of {', '.join(_OPERATORS)}, so it needs an `identity`")
        op = _SPELLED_OUT.get(self.op.replace(" ", ""), self.op)
        if op not in _OPERATORS and given is not None:
            return given
        least, greatest = (-math.inf, math.inf) if is_float(self.type) else range_of(self.type)
        number = {"mul": 1, "min": greatest, "max": least, "and": -1 if least < 0 else greatest}.get(op, 0)
        if given is None or (given == number and not is_float(self.type)):
            return bool(number) if self.type == "bool" else number
        # It is combined any number of times, to which only the other operators are blind.
        if op in ("add", "mul", "xor") and given != number:
            raise ArgumentError(
                f"the identity of `{self.op}` is {number}, and not {given}: it is no starting value"
            )
        self.has_start = given != number
        return given

    def _element(self) -> str:
        """A starting value is combined with each element, which makes it an identity of them all."""
        if not self.has_start:
            return self.map.function(self.check_each)
        start = f"{self.check_each}const S a = identity, b = S(value); "
        return self.map.function(start, f"S({_OPERATORS[self.op]})", "=")

    def run(self, parameters: str, call: str, length: str, *inputs: Array, **scalars: Any) -> Array:
        """`call` is the library's function with its arguments up to the result, which has that length."""
        type = f"T{len(inputs)}"
        sum = "float" if self.widens else type
        parameters += f", {type} y[{length}]" + "".join(f", {sum} {name}" for name in scalars)
        arguments = ["sums" if self.widens else "y", *scalars, self.combine, self._element()]
        body = f"std::{call}, {', '.join(arguments)})"
        if self.widens:
            rounding = f"std::map({length}, sums, y, [](S value) {{ {self.check_total}return value; }})"
            body = f"S sums[{length}] = unwritten;\n  {body};\n  {rounding}"
        _run(parameters, f"using S = {sum};\n  {body}", inputs, self.result, **scalars)
        return self.result


_ONE = "long n, const T0 x[n]"
_ONE_TO_ONE = f"{_ONE}, T1 y[n]"
_ROWS = f"long rows, {_ONE}, const T1 starts[rows + 1]"


def _count_rows(starts: Array) -> tuple[int]:
    return (max(len(starts) - 1, 0),)


@functools.cache
def _mapping(function: str, first: str, second: str | None, is_default: bool, is_tensor: bool) -> str:
    """The lambda of `map`, for arrays of those types. `is_default` says that no `dtype` was given."""
    if second is None:
        value = expression(function, x=first)
    else:
        types = promoted(first, second, is_tensor), promoted(second, first, is_tensor)
        value = expression(function, x=types[0], y=types[1])
        if is_default and types == (first, second) and not holds(first, second):
            fits = "is_same_v<decltype(value), T0> || is_same_v<decltype(value), bool>"
            return value.function(require(fits, "`y` makes this wider than `x`, whose type the result has"))
    return value.function(value.check_fits(first) if is_default else "")


def map(x: Array, function: str, y: Array = None, *, dtype: Any = None) -> Array:
    """`function` of each element `x`, or of each `x` and `y` where a second array is given."""
    result = _empty(x, dtype=dtype)
    if y is None:
        each = _mapping(function, _name(x.dtype), None, dtype is None, False)
        _run(_ONE_TO_ONE, f"std::map(n, x, y, {each})", (x,), result)
        return result
    each = _mapping(function, _name(x.dtype), _type(y), dtype is None, _is_tensor(x))
    body = f"std::map(n, a, b, result, {each})"
    _run("long n, const T0 a[n], const T1 b[n], T2 result[n]", body, (x, y), result)
    return result


def reduce(
    x: Array, op: str = "add", *, identity: Number | None = None, map: str = "x", dtype: Any = None
) -> Array:
    """`op` over `map` of all the elements, as an array with no dimensions."""
    fold = _Fold(x, (1,), op, map, dtype)
    return fold.run(_ONE, "reduce(n, x", "1", x, identity=fold.identity(identity)).reshape(())


def inclusive_scan(x: Array, op: str = "add", *, map: str = "x", dtype: Any = None) -> Array:
    return _Fold(x, None, op, map, dtype).run(_ONE, "inclusive_scan(n, x", "n", x)


def exclusive_scan(
    x: Array, op: str = "add", *, identity: Number | None = None, map: str = "x", dtype: Any = None
) -> Array:
    fold = _Fold(x, None, op, map, dtype)
    return fold.run(_ONE, "exclusive_scan(n, x", "n", x, identity=fold.identity(identity))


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
    fold = _Fold(x, _count_rows(starts), op, map, dtype)
    call = "segmented_reduce(rows, starts, n, x"
    return fold.run(_ROWS, call, "rows", x, starts, identity=fold.identity(identity))


def segmented_inclusive_scan(
    x: Array, starts: Array, op: str = "add", *, map: str = "x", dtype: Any = None
) -> Array:
    call = "segmented_inclusive_scan(rows, starts, n, x"
    return _Fold(x, None, op, map, dtype).run(_ROWS, call, "n", x, starts)


def segmented_exclusive_scan(
    x: Array,
    starts: Array,
    op: str = "add",
    *,
    identity: Number | None = None,
    map: str = "x",
    dtype: Any = None,
) -> Array:
    fold = _Fold(x, None, op, map, dtype)
    call = "segmented_exclusive_scan(rows, starts, n, x"
    return fold.run(_ROWS, call, "n", x, starts, identity=fold.identity(identity))


def filter(x: Array, keep: str) -> Array:
    """The elements for which `keep` holds, in their order. It waits for the GPU, to learn how many there are."""
    y, count = _empty(x), _empty(x, (1,), "int64")
    body = f"std::filter(n, x, y, count, {expression(keep, x=_type(x)).function()})"
    _run(f"{_ONE_TO_ONE}, long count[1]", body, (x,), y, count)
    return y[: count.item()]


def _place(indices: Array, length: str) -> str:
    """A function from an index to its place, where a negative one counts from the end. One outside stays as it is."""
    if not _type(indices).startswith(("int", "uint")):
        raise ArgumentError(f"`indices` must hold integers, but holds {_type(indices)}")
    if _type(indices) == "uint8" and str(indices.dtype).startswith("torch."):
        raise ArgumentError(
            "PyTorch takes uint8 indices for a mask: convert them to bool or to a wider integer"
        )
    if _type(indices).startswith("uint"):
        return "[](T1 i) { return i; }"
    return f"[=](long i) {{ return i < 0 && i >= -{length} ? i + {length} : i; }}"


def gather(x: Array, indices: Array) -> Array:
    """`x[indices]`, for integers or for a mask, with which it waits for the GPU."""
    if _type(indices) == "bool":
        _refuse_masked(indices)
        if indices.ndim != 1 or tuple(indices.shape) != tuple(x.shape):
            raise ArgumentError(
                f"a mask has one bool for each element, but its shape is {list(indices.shape)} "
                f"and that of `x` is {list(x.shape)}"
            )
        (indices,) = _library(indices).where(indices)
    y = _empty(x, indices.shape)
    body = f"std::gather(m, x, n, indices, y, {_place(indices, 'm')})"
    _run("long m, long n, const T0 x[m], const T1 indices[n], T2 y[n]", body, (x, indices), y)
    return y


def permute(x: Array, indices: Array) -> Array:
    """The array y with `y[indices] == x`, where `indices` is a permutation. A place that it leaves out is 0."""
    y = _empty(x)
    body = "std::tabulate(n, y, [](long i) { return T2{}; });\n  "
    body += f"std::permute(n, x, indices, y, {_place(indices, 'n')})"
    _run("long n, const T0 x[n], const T1 indices[n], T2 y[n]", body, (x, indices), y)
    return y


def histogram(x: Array, bins: int, *, map: str = "x") -> Array:
    """How often `map` of an element is 0, 1, ... `bins - 1`, as int64. `map` must give an integer."""
    counts = _empty(x, (bins,), "int64")
    if map == "x" and _is_float(x):
        raise ArgumentError(
            f"a bin must be an integer, but `x` is {x.dtype}: give a `map` to its bin's number"
        )
    body = f"std::histogram(n, x, bins, counts, {expression(map, x=_type(x)).function()})"
    _run("long n, int bins, const T0 x[n], long counts[bins]", body, (x,), counts)
    return counts


def sort(x: Array, *, descending: bool = False) -> Array:
    """A NaN is greater than any number."""
    y = _empty(x)
    body = "std::sort<T0, true>(n, x, y, descending)"
    _run(f"{_ONE_TO_ONE}, bool descending", body, (x,), y, descending=descending)
    return y


def sort_pairs(keys: Array, values: Array, *, descending: bool = False) -> tuple[Array, Array]:
    """The sorted keys and their values. Equal keys keep their order."""
    results = _empty(keys), _empty(values)
    parameters = "long n, const T0 keys[n], const T1 values[n], T2 x[n], T3 y[n], bool descending"
    body = "std::sort_pairs<T0, T1, true>(n, keys, values, x, y, descending)"
    _run(parameters, body, (keys, values), *results, descending=descending)
    return results


def transpose(a: Array) -> Array:
    b = _empty(a, tuple(a.shape)[::-1])
    _run("long m, long n, const T0 a[m][n], T1 b[n][m]", "std::transpose(m, n, a, b)", (a,), b)
    return b


def spmv(starts: Array, columns: Array, values: Array, x: Array) -> Array:
    """The product of a matrix in compressed sparse rows and the vector `x`."""
    y = _empty(x, _count_rows(starts))
    parameters = (
        "long rows, long n, long width, const T0 starts[rows + 1], const T1 columns[n], const T2 values[n], "
        "const T2 x[width], T2 y[rows]"
    )
    body = "std::spmv(rows, starts, n, columns, values, width, x, y)"
    _run(parameters, body, (starts, columns, values, x), y)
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


def _epilogue(map: str, inputs: tuple[Array, ...], result: str, is_default: bool) -> str:
    """The library chooses the type of `x`. A stand-in of the same kind shows which parts of `map` are bools."""
    sums_floats = is_float(result) or any(_is_float(array) for array in inputs)
    text = expression(map, x="float32" if sums_floats else "int64").text
    check = KEEPS_FRACTIONS if is_default and not is_float(result) else ""
    if is_default and result == "bool" and map != "x":
        check = require("is_same_v<decltype(value), bool>", "this is a number, but the result holds bools")
    return f"[](auto x) {{ const auto value = ({text}); {check}return value; }}"


def gemm(a: Array, b: Array, bias: Array = None, *, map: str = "x", dtype: Any = None) -> Array:
    """`map` of each element `x` of `a @ b + bias`. Either operand may be the transpose of a contiguous matrix."""
    if a.ndim != 2 or b.ndim != 2:
        raise ArgumentError(f"`gemm` takes matrices, but the shapes are {list(a.shape)} and {list(b.shape)}")
    c = _empty(a, (a.shape[0], b.shape[1]), dtype)
    turn_a, turn_b = _is_transposed(a, "a"), _is_transposed(b, "b")
    inputs = (a.T if turn_a else a, b.T if turn_b else b, *(() if bias is None else (bias,)))
    parameters = (
        f"int m, int n, int k, const T0 a{'[k][m]' if turn_a else '[m][k]'}, "
        f"const T0 b{'[n][k]' if turn_b else '[k][n]'}, {'' if bias is None else 'const T2 bias[n], '}"
        f"T{len(inputs)} c[m][n]"
    )
    operands = "a, b" if bias is None else "a, b, bias"
    function = _epilogue(map, inputs, _type(c), dtype is None)
    body = f"std::gemm<{turn_a:d}, {turn_b:d}>(m, n, k, {operands}, c, {function})"
    _run(parameters, body, inputs, c, requires="m <= 1 << 30 && n <= 1 << 30 && k <= 1 << 30")
    return c


def attention(q: Array, k: Array, v: Array, *, causal: bool = False, scale: float | None = None) -> Array:
    """Each is (batch, heads, positions, size), and only its last dimension need be contiguous."""
    if q.ndim != 4:
        raise ArgumentError(f"`q` is (batch, heads, positions, size), but its shape is {list(q.shape)}")
    if _type(q) not in ("float16", "bfloat16", "float32"):
        raise ArgumentError(f"`attention` takes float16, bfloat16 or float32, but `q` is {_type(q)}")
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
    _run(parameters, body, (q, k, v), out, requires=requires, scale=size**-0.5 if scale is None else scale)
    return out


def _normalize(function: str, x: Array, factors: dict[str, Array], epsilon: float) -> Array:
    y = _empty(x)
    if not _is_float(x):
        raise ArgumentError(f"`{function}` takes floats, but `x` is {_type(x)}")
    parameters = ", ".join(f"const T1 {name}[n]" for name in factors)
    parameters = f"int m, int n, const T0 x[m][n], {parameters}, T0 y[m][n], double epsilon"
    body = f"std::{function}(m, n, x, {', '.join(factors)}, y, epsilon)"
    _run(parameters, body, (x, *factors.values()), y, requires="n <= 1 << 30", epsilon=epsilon)
    return y


def layer_norm(x: Array, weight: Array, bias: Array, *, epsilon: float = 1e-5) -> Array:
    """Normalises each row of a matrix."""
    return _normalize("layer_norm", x, {"weight": weight, "bias": bias}, epsilon)


def rms_norm(x: Array, weight: Array, *, epsilon: float | None = 1e-5) -> Array:
    """Normalises each row of a matrix. An `epsilon` of None is PyTorch's default, which is far below this one's."""
    if epsilon is None:
        epsilon = 2.0**-52 if _type(x) == "float64" else 2.0**-23
    return _normalize("rms_norm", x, {"weight": weight}, epsilon)
