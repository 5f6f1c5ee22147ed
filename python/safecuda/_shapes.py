"""Finds an entry point's shapes by arithmetic that works on `torch.compile`'s symbolic integers too."""

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from ._parameters import Formula, Parameter


def _divide(a: Any, b: Any) -> Any:
    return a // b if a >= 0 else -(-a // b)


OPERATIONS: dict[str, Callable[[Any, Any], Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": _divide,
    "ceil_div": lambda a, b: (a + b - 1) // b,
    "min": min,
    "max": max,
}


def names_in(formula: Formula) -> Iterator[str]:
    if isinstance(formula, str):
        yield formula
    elif isinstance(formula, tuple):
        yield from names_in(formula[1])
        yield from names_in(formula[2])


def evaluate(formula: Formula, values: Mapping[str, Any]) -> Any:
    """None where a value is missing, or the formula is beyond this file."""
    if isinstance(formula, str):
        return values.get(formula)
    if not isinstance(formula, tuple):
        return formula
    name, a, b = formula[0], evaluate(formula[1], values), evaluate(formula[2], values)
    if a is None or b is None or name not in OPERATIONS or (name.endswith("div") and b <= 0):
        return None
    return OPERATIONS[name](a, b)


def solve(formula: Formula, target: Any, values: dict[str, Any]) -> None:
    """Adds to `values` the one unknown of a formula such as n, n + 1 or 2 * n."""
    match formula:
        case str(name):
            values.setdefault(name, target)
        case ("add", inner, int(constant)) | ("add", int(constant), inner):
            solve(inner, target - constant, values)
        case ("sub", inner, int(constant)):
            solve(inner, target + constant, values)
        case ("mul", inner, int(constant)) | ("mul", int(constant), inner) if constant > 0:
            solve(inner, target // constant, values)


def scalars(parameters: Sequence[Parameter], known: Mapping[str, Any]) -> dict[str, Any]:
    """The numbers that are known, and those that follow from the shapes that are."""
    values = {p.name: known[p.name] for p in parameters if not p.extents and p.name in known}
    for array in parameters:
        for formula, extent in zip(
            array.extents, known.get(array.name, ()) if array.extents else (), strict=False
        ):
            solve(formula, extent, values)
    return values


def derive(parameters: Sequence[Parameter], known: Mapping[str, Any]) -> dict[str, list[Any]] | None:
    """Every array's shape, from the numbers and shapes that are known. The launcher checks them later."""
    values = scalars(parameters, known)
    arrays = [parameter for parameter in parameters if parameter.extents]
    shapes = {a.name: list(known.get(a.name) or (evaluate(e, values) for e in a.extents)) for a in arrays}
    if any(extent is None or extent < 0 for shape in shapes.values() for extent in shape):
        return None
    return shapes
