"""An entry point's parameters, and the names of their types."""

import keyword
from dataclasses import dataclass
from typing import TypeAlias

# A number, a parameter's name, or an operation such as ("add", "n", 1). None is anything more involved.
Formula: TypeAlias = "int | str | tuple[str, Formula, Formula] | None"

# From the names that PyTorch, CuPy and NumPy share to the language's.
TYPES = {
    "bool": "bool",
    "int8": "int8_t",
    "uint8": "uint8_t",
    "int16": "int16_t",
    "uint16": "uint16_t",
    "int32": "int",
    "uint32": "unsigned",
    "int64": "long",
    "uint64": "uint64_t",
    "float8_e4m3fn": "fp8_e4m3",
    "float8_e5m2": "fp8_e5m2",
    "float16": "half",
    "bfloat16": "bfloat16",
    "float32": "float",
    "float64": "double",
}


@dataclass(frozen=True)
class Parameter:
    name: str
    type: str  # Of the scalar or of an element.
    extents: tuple[Formula, ...]  # Empty for a scalar.
    strides: tuple[Formula, ...]  # Empty unless they are declared.
    writable: bool
    is_size: bool  # Some array's extents or strides use it.


def python_name(name: str) -> str:
    return f"{name}_" if keyword.iskeyword(name) else name


def type_of(dtype: object) -> str:
    """The language's name for one of PyTorch's, CuPy's or NumPy's types."""
    name = dtype.__name__.rstrip("_") if isinstance(dtype, type) else str(dtype).removeprefix("torch.")
    if name not in TYPES:
        raise TypeError(f"safecuda has no type for {dtype!r}")
    return TYPES[name]
