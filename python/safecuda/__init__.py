"""GPU kernels with no races and no stray accesses, on PyTorch, CuPy and NumPy arrays."""

from . import _native
from ._autotune import Tuned, autotune
from ._errors import ArgumentError, CompileError, Diagnostic, Error, InternalError, KernelWarning, LaunchError
from ._frozen import Frozen, frozen
from ._module import Entry, Module, Options, compile, load
from ._native import gpu_name
from ._parameters import Parameter
from ._session import synchronize

__version__ = _native.version

__all__ = [
    "ArgumentError",
    "CompileError",
    "Diagnostic",
    "Entry",
    "Error",
    "Frozen",
    "InternalError",
    "KernelWarning",
    "LaunchError",
    "Module",
    "Options",
    "Parameter",
    "Tuned",
    "autotune",
    "compile",
    "frozen",
    "gpu_name",
    "load",
    "synchronize",
]
